"""The PyTorch back end's operations on CUDA tensors, which are ordered by streams."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import torch

from . import _native
from ._arrays import Operands
from ._torch_compile import never_compiled
from ._torch_work import Work


@never_compiled
class _StreamWork(Work):
    """As with NCCL, waiting makes the current stream wait, and the CPU only if given a timeout."""

    def __init__(self, group: _native.Team, outputs: list[Any], stream: Any) -> None:
        super().__init__(outputs)
        self._group = group
        self._has_succeeded = False
        self._device = stream.device
        self._ended = stream.record_event()
        # The future records events of its own in the current stream, which is `stream`.
        self._future = torch.futures.Future(devices=[stream.device])
        self._future.set_result(outputs)

    def is_completed(self) -> bool:
        return bool(self._ended.query())

    def _has_ended(self, seconds: float | None) -> bool:
        deadline = time.monotonic() + (seconds or 0)
        while not (has_ended := self.is_completed()) and time.monotonic() < deadline:
            time.sleep(0.0005)
        self._check_group()
        self._has_succeeded = has_ended
        return has_ended

    def _check_group(self) -> None:
        if not self._has_succeeded:
            self._group.check_not_failed()

    def _wait_for(self, seconds: float | None) -> None:
        self.synchronize()
        if seconds is None:
            self._check_group()
        else:
            super()._wait_for(seconds)

    def synchronize(self) -> None:
        torch.cuda.current_stream(self._device).wait_event(self._ended)


class Streams:
    """One group's side streams. Groups that shared one would wait for each other's collectives."""

    def __init__(self, group: _native.Team) -> None:
        self._group = group
        self._of_device: dict[Any, Any] = {}

    def _side_stream(self, device: Any) -> Any:
        if device not in self._of_device:
            # PyTorch hands out streams in turn from a pool for each priority. Futures' callbacks
            # use the pool of normal priority, and would sooner or later get the same stream from
            # it.
            self._of_device[device] = torch.cuda.Stream(device, priority=-1)
        return self._of_device[device]

    def run(
        self,
        start: Callable[[Operands], object],
        tensors: list[Any],
        outputs: list[Any],
        in_background: bool,
    ) -> Work:
        """Queues a call in the current stream or, with `in_background`, in the side stream."""
        stream = current = torch.cuda.current_stream(tensors[0].device)
        if in_background:
            stream = self._side_stream(current.device)
            stream.wait_stream(current)
            for tensor in tensors:
                tensor.record_stream(stream)  # or the allocator could reuse it too early
        with torch.cuda.stream(stream):
            with Operands() as operands:
                start(operands)
            return _StreamWork(self._group, outputs, stream)


def finish_current_stream() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.current_stream().synchronize()
