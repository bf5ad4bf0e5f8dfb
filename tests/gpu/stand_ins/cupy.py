"""Stands in for CuPy: its arrays, and each thread's current device and current streams.

As in CuPy, new arrays are made on the current device, and belong to its current stream's pool.
"""

import threading
import types

import cuda_driver
import numpy as np
from driver_array import DeviceArray

__version__ = "0+simulated"


class _Current(threading.local):
    def __init__(self):
        self.device = 0
        self.streams = {}
        self.entered = {Device: [], Stream: []}


class _Selectable:
    """A block's end restores the outer block's choice or the default, and never that of `use`.

    CuPy's streams do so, and so did its devices in version 10.
    """

    def __enter__(self):
        _current.entered[type(self)].append(self)
        return self.use()

    def __exit__(self, *failure):
        entered = _current.entered[type(self)]
        entered.pop()
        (entered[-1] if entered else self._default()).use()


class Device(_Selectable):
    def __init__(self, device=None):
        self.id = _current.device if device is None else device

    def use(self):
        _current.device = self.id
        return self

    def _default(self):
        return Device(0)


class Stream(cuda_driver.Stream, _Selectable):
    def __init__(self, null=False, non_blocking=False):
        assert null or non_blocking, "streams that wait for the default one are not simulated"
        super().__init__(_current.device, 0 if null else None)
        self.ptr = self.handle

    def use(self):
        if self.index != _current.device:
            raise RuntimeError(f"a stream of GPU {self.index} on GPU {_current.device}")
        _current.streams[self.index] = self
        return self

    def _default(self):
        return Stream(null=True)


_current = _Current()


def get_current_stream():
    return _current.streams.get(_current.device) or Stream(null=True)


cuda = types.SimpleNamespace(
    Device=Device,
    Stream=Stream,
    get_current_stream=get_current_stream,
    runtime=types.SimpleNamespace(getDeviceCount=cuda_driver.device_count),
)


class ndarray(DeviceArray):
    @property
    def device(self):
        return Device(self._index)

    @property
    def flags(self):
        return types.SimpleNamespace(c_contiguous=self._layout.flags.c_contiguous)

    @property
    def T(self):
        return ndarray(self._layout.T, self._index)

    def get(self):
        return self._download(_current.streams.get(self._index, cuda_driver.Stream(self._index, 0)))

    def copy(self, order="C"):
        assert order == "C"
        result = empty(self.shape, self.dtype)
        result._assign(self, get_current_stream())
        return result

    def __setitem__(self, where, value):
        assert where is ...
        if self._index != _current.device:
            raise ValueError(f"an array of GPU {self._index}, while {_current.device} is current")
        self._assign(value, get_current_stream())

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        can_have_version = np.lib.NumpyVersion(np.__version__) >= "2.1.0"
        options = {"max_version": max_version} if can_have_version else {}
        return self._export(get_current_stream(), stream, **options)


def empty(shape, dtype=float):
    return ndarray._empty(shape, dtype, get_current_stream())


def asarray(values):
    return ndarray._upload(values, get_current_stream())
