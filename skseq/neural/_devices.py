"""Where torch computes, and how."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch


def check_device(device: Any) -> torch.device:
    """Require a device that torch can use here."""
    try:
        (probe := torch.zeros(1, device=torch.device(device))).item()
    except (AssertionError, ImportError, RuntimeError, TypeError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"device is {device!r}, which torch cannot use: {reason}") from None
    return probe.device


@contextmanager
def plain_torch() -> Iterator[None]:
    """Set aside a caller's mixed precision and switched-off gradients."""
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        yield
