"""Arrays in GPU memory that need only the driver. The stand-ins for CuPy and JAX build on them."""

import functools
import math

import cuda_driver
import numpy as np

_pool = cuda_driver.Pool()


class DeviceArray:
    """Its layout is a NumPy array at the device's address, whose elements are never touched."""

    def __init__(self, layout, index):
        self._layout, self._index = layout, index
        self.shape, self.dtype = layout.shape, layout.dtype

    @classmethod
    def _empty(cls, shape, dtype, stream):
        memory = _pool.allocate(math.prod(shape) * np.dtype(dtype).itemsize, stream)
        return cls(np.ndarray(shape, dtype, memory), stream.index)

    @classmethod
    def _upload(cls, values, stream):
        values = np.array(values, order="C")
        array = cls._empty(values.shape, values.dtype, stream)
        _copy(array._layout, values, stream)
        return array

    def _download(self, stream):
        values = np.empty(self.shape, self.dtype)
        _copy(values, self._layout, stream)
        stream.synchronize()
        return values

    def _assign(self, source, stream):
        _copy(self._layout, source._layout, stream)

    def _export(self, producer, consumer, **options):
        """Orders the stream numbered `consumer` after the work so far in `producer`."""
        if consumer is not None and (type(consumer) is not int or consumer == 0 or consumer < -1):
            raise ValueError(f"DLPack has no CUDA stream {consumer!r}")
        if consumer != -1:
            ready = cuda_driver.Event().record(producer)
            cuda_driver.Stream(self._index, consumer or 1).wait_event(ready)
        return cuda_driver.label_as_cuda(self._layout.__dlpack__(**options), self._index)

    def __dlpack_device__(self):
        return cuda_driver.DLPACK_CUDA, self._index


def _copy(to, source, stream):
    assert to.shape == source.shape and to.dtype == source.dtype
    if to.flags.c_contiguous and source.flags.c_contiguous:
        stream.copy(to.ctypes.data, source.ctypes.data, to.nbytes)
        return
    for place in np.ndindex(to.shape):
        stream.copy(to[*place, ...].ctypes.data, source[*place, ...].ctypes.data, to.itemsize)


# A library that works in a stream of its own, which its users never see.
private_stream = functools.cache(cuda_driver.Stream)


class DriverArray(DeviceArray):
    """Of a library that Platoon does not know, and that has DLPack as it was before 1.0."""

    @classmethod
    def of(cls, values, index):
        return cls._upload(values, private_stream(index))

    def get(self):
        return self._download(private_stream(self._index))

    def __dlpack__(self, stream=None):
        return self._export(private_stream(self._index), stream)
