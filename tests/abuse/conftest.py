"""Every test here runs under caps, so that a hang or a huge allocation fails it."""

import faulthandler
import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _capped():
    if sys.platform != "linux":
        pytest.skip("the cap on memory needs Linux")
    import resource

    before = resource.getrlimit(resource.RLIMIT_AS)
    size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (size + 2**30, before[1]))
    faulthandler.dump_traceback_later(180, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()
    resource.setrlimit(resource.RLIMIT_AS, before)
