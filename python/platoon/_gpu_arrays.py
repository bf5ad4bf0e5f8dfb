"""The part of _arrays for GPU memory, where a call returns before the GPU has run it.

PyTorch and CuPy report their current stream, and reuse memory only in the order of that stream, so
a call is queued in it. Any other library's arrays are called foreign here. They are used in the
default stream, and the CPU waits for that stream.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from ._native import View

# Foreign arrays of calls that raised or were interrupted, which the GPU may still use. They are
# kept until a later call has waited for the default stream.
_abandoned: set[View] = set()


def is_cupy(value: object) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(value, cupy.ndarray)


def view_in_stream(array: Any, writable: bool, stream: int) -> View:
    # The array's library orders its pending work before this stream. To DLPack, 1 is the default
    # one.
    try:
        capsule = array.__dlpack__(stream=stream or 1, max_version=(1, 0))
    except TypeError:  # before DLPack 1.0
        capsule = array.__dlpack__(stream=stream or 1)
    return View(capsule, writable, stream, False)


@contextlib.contextmanager
def _using(choice: Any, previous: Any) -> Iterator[None]:
    """Makes a CuPy device or stream current. CuPy's own `with` would undo the caller's `use`."""
    choice.use()
    try:
        yield
    finally:
        previous.use()


def _on_device_of(array: Any) -> contextlib.AbstractContextManager[None]:
    """CuPy allocates, copies and finds streams on the current device, whichever an array is on."""
    return _using(array.device, sys.modules["cupy"].cuda.Device())


def cupy_view(array: Any, writable: bool) -> View:
    with _on_device_of(array):
        return view_in_stream(array, writable, sys.modules["cupy"].cuda.get_current_stream().ptr)


def cupy_empty(like: Any, shape: Sequence[int]) -> Any:
    with _on_device_of(like):
        return sys.modules["cupy"].empty(tuple(shape), like.dtype)


def cupy_copy(array: Any) -> Any:
    with _on_device_of(array):
        return array.copy(order="C")


def _copy_back(array: Any, result: Any) -> None:
    if is_cupy(array):
        with _on_device_of(array):
            array[...] = result
    else:
        array.detach().copy_(result)


def _copy_back_and_wait(array: Any, result: Any) -> None:
    """Copies in a new stream, since the caller's may be blocked in a later collective."""
    if is_cupy(array):
        cuda = sys.modules["cupy"].cuda
        with _on_device_of(array):
            stream = cuda.Stream(non_blocking=True)
            with _using(stream, cuda.get_current_stream()):
                _copy_back(array, result)
    else:
        cuda = sys.modules["torch"].cuda
        with cuda.stream(stream := cuda.Stream(array.device)):
            _copy_back(array, result)
    stream.synchronize()


class GpuOperands:
    """The part of Operands that only GPU arrays need."""

    def __init__(self) -> None:
        # Arrays whose library does not know the call's stream, and could free or read them too
        # early.
        self.foreign_views: list[View] = []
        # Each array of PyTorch or CuPy that is not contiguous, and the copy that takes its result.
        self.copies: list[tuple[Any, Any]] = []

    def __del__(self) -> None:
        _abandoned.update(self.foreign_views)

    def end_in_stream(self) -> None:
        """Ends a blocking call, whose stream is still the current one."""
        for array, result in self.copies:
            _copy_back(array, result)
        if self.foreign_views:
            earlier = _abandoned.copy()
            self.foreign_views[0].wait_for_stream()  # they all have the default stream
            _abandoned.difference_update(earlier)
            self.foreign_views.clear()

    def end_finished(self) -> None:
        """Ends a call whose Handle is done, from any thread. Any stream may then use the arrays."""
        for array, result in self.copies:
            _copy_back_and_wait(array, result)
        self.foreign_views.clear()
