"""What the PyTorch back end returns for an operation."""

from __future__ import annotations

import concurrent.futures
import datetime
from typing import Any

import torch
import torch.distributed as dist

from . import _native
from ._arrays import Loan
from .collectives import Handle, _conclude
from .util import PlatoonError

# Each pending future has a thread, because its callbacks may wait for a later one.
_waiters = concurrent.futures.ThreadPoolExecutor(max_workers=256, thread_name_prefix="platoon")

# In older releases of PyTorch, C++ that holds a Work does not keep its Python half alive. It waits
# for each before it has started this many more.
_MOST_UNCLAIMED = 64
_unclaimed: dict[int, Work] = {}


def _is_exiting() -> bool:
    """Python has no public hook that runs before it joins threads, but then pools refuse work."""
    try:
        _waiters.submit(int)
    except RuntimeError:
        return True
    return False


class Work(dist._Work):
    def __init__(self, outputs: list[Any], handle: Handle | None = None) -> None:
        super().__init__()
        self._outputs = outputs
        self._handle = handle
        self._future: Any = None

    def keep_until_claimed(self) -> Work:
        _unclaimed[id(self)] = self
        if len(_unclaimed) > _MOST_UNCLAIMED:
            _unclaimed.pop(next(iter(_unclaimed)), None)
        return self

    def wait(self, timeout: datetime.timedelta | None = None) -> bool:
        _unclaimed.pop(id(self), None)
        if self._handle is not None:
            self._handle.wait(timeout.total_seconds() if timeout else None)
        return True

    def is_completed(self) -> bool:
        return self._handle is None or self._handle.done()

    def result(self) -> list[Any]:
        return self._outputs

    def get_future(self) -> Any:
        _unclaimed.pop(id(self), None)
        if self._future is None:
            ended = torch.futures.Future()
            # C++ sees a failure only if a callback raises it; set_exception would be a value to it.
            self._future = ended.then(lambda _: self._outcome())
            if self._handle is None:
                ended.set_result(None)
            else:
                _waiters.submit(ended.set_result, None)
        return self._future

    def _outcome(self) -> list[Any]:
        # Python joins the waiters as it exits, and they must not keep a crashed worker alive.
        while self._handle is not None and not self._handle._wait(0.25):
            if _is_exiting():
                raise PlatoonError("this worker is exiting, and an operation has not ended")
        return self._outputs


def on_host(started: _native.Handle | None, loan: Loan, outputs: list[Any]) -> Work:
    """For an operation that the CPU waits for. With `started` None, it has ended."""
    return Work(outputs, _conclude(started, loan, None)).keep_until_claimed()
