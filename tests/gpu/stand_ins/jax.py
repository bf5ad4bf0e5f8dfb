"""Stands in for JAX on a GPU: arrays that cannot change, and one hidden stream for each device.

XLA reuses a buffer in that stream as soon as its array and its DLPack tensors have gone.
"""

import types

import cuda_driver
import numpy as np
from driver_array import DeviceArray, private_stream

__version__ = "0+simulated"

config = types.SimpleNamespace(jax_enable_x64=False)
config.update = lambda name, value: setattr(config, name, value)

_NARROWED = {"int64": "i4", "uint64": "u4", "float64": "f4", "complex128": "c8"}


class Array(DeviceArray):
    def __array__(self, dtype=None, copy=None):
        return np.asarray(self._download(private_stream(self._index)), dtype)

    # Whatever the version asked for, its capsule is of the kind that cannot say "read-only".
    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        return self._export(private_stream(self._index), stream)


def devices(backend=None):
    count = cuda_driver.device_count()
    return [types.SimpleNamespace(id=index, platform="gpu") for index in range(count)]


def device_put(x, device=None):
    values = np.asarray(x)
    if not config.jax_enable_x64:
        values = values.astype(_NARROWED.get(values.dtype.name, values.dtype))
    return Array._upload(values, private_stream(device.id if device else 0))
