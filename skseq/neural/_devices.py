"""The `device` parameter."""

from typing import Any

import torch


def check_device(device: Any) -> torch.device:
    """Require a device that torch can use here."""
    try:
        return torch.zeros(1, device=torch.device(device)).device
    except (AssertionError, RuntimeError, TypeError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"device is {device!r}, which torch cannot use: {reason}") from None
