"""The PyTorch back end's operations on CUDA tensors, which are ordered by streams."""

from __future__ import annotations

import datetime
import functools
from collections.abc import Callable
from typing import Any

import torch

from ._arrays import Loan
from ._torch_work import Work


class _StreamWork(Work):
    """Waiting makes the current stream wait, and not the CPU."""

    def __init__(self, outputs: list[Any], stream: Any) -> None:
        super().__init__(outputs)
        self._device = stream.device
        self._ended = stream.record_event()
        # It records events of its own in the current stream, which is `stream`.
        self._future = torch.futures.Future(devices=[stream.device])
        self._future.set_result(outputs)

    def wait(self, timeout: datetime.timedelta | None = None) -> bool:
        torch.cuda.current_stream(self._device).wait_event(self._ended)
        return super().wait()

    def is_completed(self) -> bool:
        return bool(self._ended.query())


@functools.cache
def _side_stream(device: Any) -> Any:
    return torch.cuda.Stream(device)


def on_stream(
    start: Callable[[Loan], object], tensors: list[Any], outputs: list[Any], in_background: bool
) -> Work:
    """Runs a blocking call on CUDA tensors; in the background, beside the current stream."""
    stream = current = torch.cuda.current_stream(tensors[0].device)
    if in_background:
        stream = _side_stream(current.device)
        stream.wait_stream(current)
        for tensor in tensors:
            tensor.record_stream(stream)  # or the allocator could reuse it too early
    with torch.cuda.stream(stream):
        with Loan() as loan:
            start(loan)
        return _StreamWork(outputs, stream).keep_until_claimed()


def finish_current_stream() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.current_stream().synchronize()
