"""Passes arrays of NumPy, PyTorch, CuPy and others to libplatoon, without a copy if possible."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _gpu_arrays, _native
from ._gpu_arrays import GpuOperands, is_cupy
from ._native import View

# An array or tensor that supports DLPack, or a variable with get_value and set_value. Only NumPy is
# imported here: a caller that has another library's array has already imported that library.
Array: TypeAlias = Any

NOTHING = View()
_ON_GPU = (2, 13)  # DLPack's CUDA and CUDA managed memory


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def value_of(variable: Array) -> Array:
    """The array that a variable holds. Numbers and lists become NumPy's."""
    value = variable.get_value() if hasattr(variable, "get_value") else variable
    return value if hasattr(value, "__dlpack__") else np.asarray(value)


def empty_like(array: Array, shape: Sequence[int]) -> Array:
    """A new array of the same library, type and device."""
    if isinstance(array, np.ndarray):
        return np.empty(shape, array.dtype.newbyteorder("="))
    if is_tensor(array):
        return array.new_empty(shape)
    if is_cupy(array):
        return _gpu_arrays.cupy_empty(array, shape)
    view = Operands().read(array)
    if view.is_on_gpu:
        raise TypeError(f"Platoon cannot make a new {type(array).__name__}; pass one as dest")
    return np.empty(shape, view.dtype)


def wrap(exposed: _native.Exposed, shape: Sequence[int]) -> Array:
    """The library's memory as a NumPy array or, for the one type that NumPy lacks, a tensor."""
    memory, dtype = exposed
    if dtype != "bfloat16":
        return memory.view(dtype).reshape(shape)
    import torch

    return torch.from_numpy(memory.view(np.int16).reshape(shape)).view(torch.bfloat16)


def _contiguous(array: Array) -> Array:
    """The array if its elements lie in row-major order, or else a copy in which they do."""
    if isinstance(array, np.ndarray):
        if array.flags.c_contiguous and array.dtype.isnative:
            return array
        return np.array(array, array.dtype.newbyteorder("="), order="C")
    if is_tensor(array):
        if array.layout is not sys.modules["torch"].strided:
            raise TypeError("Platoon takes dense tensors only; call to_dense() first")
        if array.is_contiguous() and not (array.is_conj() or array.is_neg()):
            return array
        return array.detach().resolve_conj().resolve_neg().contiguous()
    if is_cupy(array) and not array.flags.c_contiguous:
        return _gpu_arrays.cupy_copy(array)
    return array


def assign(array: Array, value: Array) -> None:
    if is_tensor(array):
        array.detach().copy_(value)
    else:
        array[...] = value


class Operands:
    """The arrays of one operation, which it keeps alive until `end`.

    Where the library has to work on a copy, `end` brings the result back.
    """

    __slots__ = ("_at_end", "_gpu", "_views")

    def __init__(self) -> None:
        self._views: list[View] = []
        self._at_end: list[Callable[[], object]] = []
        self._gpu: GpuOperands | None = None

    def _view(self, array: Array, writable: bool) -> View:
        if isinstance(array, np.ndarray):
            return View(array, writable, 0, False)
        if is_tensor(array):
            torch = sys.modules["torch"]
            stream = torch.cuda.current_stream(array.device).cuda_stream if array.is_cuda else 0
            is_bool = array.dtype is torch.bool
            # Unlike __dlpack__, this takes a tensor that requires a gradient.
            capsule = torch.utils.dlpack.to_dlpack(array.view(torch.uint8) if is_bool else array)
            return View(capsule, writable, stream, is_bool)
        if writable and type(array).__module__.startswith("jax"):
            raise ValueError("a JAX array is read-only, but Platoon must write to it")
        if array.__dlpack_device__()[0] not in _ON_GPU:
            return View(array, writable, 0, False)
        if is_cupy(array):
            return _gpu_arrays.cupy_view(array, writable)
        view = _gpu_arrays.view_in_stream(array, writable, 0)
        self._gpu_part().foreign_views.append(view)
        return view

    def _gpu_part(self) -> GpuOperands:
        self._gpu = self._gpu or GpuOperands()
        return self._gpu

    def read(self, array: Array) -> View:
        view = self._view(_contiguous(value_of(array)), writable=False)
        self._views.append(view)
        return view

    def write(self, array: Array) -> View:
        if hasattr(array, "set_value"):
            value = value_of(array)
            if isinstance(value, np.ndarray) and not value.flags.writeable:
                value = value.copy()
            view = self.write(value)
            self.at_end(lambda: array.set_value(value))
            return view
        if isinstance(array, np.generic) or not hasattr(array, "__dlpack__"):
            raise TypeError(f"Platoon cannot write to a {type(array).__name__}; pass an array")
        if isinstance(array, np.ndarray) and not array.flags.writeable:
            raise ValueError("this array is read-only, but Platoon must write to it")
        contiguous = _contiguous(array)
        view = self._view(contiguous, writable=True)
        if contiguous is not array:
            if view.is_on_gpu:
                self._gpu_part().copies.append((array, contiguous))
            else:
                self.at_end(lambda: assign(array, contiguous))
        self._views.append(view)
        return view

    def read_all(self, arrays: Iterable[Array]) -> list[View]:
        return [self.read(array) for array in arrays]

    def write_all(self, arrays: Iterable[Array]) -> list[View]:
        return [self.write(array) for array in arrays]

    def at_end(self, step: Callable[[], object]) -> None:
        self._at_end.append(step)

    def end(self, has_finished: bool = False) -> None:
        """Call it after a blocking call, or with `has_finished` once a Handle is done."""
        if self._gpu is not None:
            (self._gpu.end_finished if has_finished else self._gpu.end_in_stream)()
            self._gpu = None
        if self._at_end:
            for step in self._at_end:
                step()
            self._at_end.clear()
        self._views.clear()

    def __enter__(self) -> Operands:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            self.end()


def as_list(variables: Array | Iterable[Array]) -> list[Array]:
    """One variable, or any collection of them, such as a model's parameters()."""
    if hasattr(variables, "__dlpack__") or hasattr(variables, "get_value"):
        return [variables]
    return list(variables)
