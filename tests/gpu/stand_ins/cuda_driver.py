"""Streams, events and a caching allocator over CUDA's driver, the real one or the simulator.

Streams, events and segments of memory last as long as the process.
"""

import collections
import ctypes as c
import functools
import threading
import time
import weakref

_VERSIONS = {
    "cuCtxPushCurrent": 4000,
    "cuCtxPopCurrent": 4000,
    "cuDeviceGet": 2000,
    "cuDevicePrimaryCtxRetain": 7000,
    "cuEventCreate": 2000,
    "cuEventQuery": 2000,
    "cuEventRecord": 2000,
    "cuInit": 2000,
    "cuMemAlloc": 3020,
    "cuMemAllocManaged": 6000,
    "cuMemcpyAsync": 4000,
    "cuStreamCreateWithPriority": 5050,
    "cuStreamQuery": 2000,
    "cuStreamSynchronize": 2000,
    "cuStreamWaitEvent": 3020,
    "cuThreadExchangeStreamCaptureMode": 10010,
}
_INVALID_DEVICE, _NOT_READY = 101, 600
_NON_BLOCKING, _DISABLE_TIMING, _ATTACH_GLOBAL, _CAPTURE_RELAXED = 1, 2, 1, 2
DLPACK_CUDA = 2


@functools.cache
def _function(name, arity):
    found = c.c_void_p()
    c.CDLL("libcuda.so.1").cuGetProcAddress_v2(
        name.encode(), c.byref(found), _VERSIONS[name], c.c_uint64(0), None
    )
    assert found.value, f"the driver lacks {name}"
    return c.CFUNCTYPE(c.c_int, *[c.c_void_p] * arity)(found.value)


def _call(name, *arguments, unless=None):
    """Returns False for the result `unless`, and raises for any other failure."""
    result = _function(name, len(arguments))(*arguments)
    if result not in (0, unless):
        raise RuntimeError(f"{name} failed with CUDA error {result}")
    return result == 0


@functools.cache
def device_count():
    _call("cuInit", 0)
    count = 0
    while _call("cuDeviceGet", c.byref(c.c_int()), count, unless=_INVALID_DEVICE):
        count += 1
    return count


@functools.cache
def _context(device):
    handle, context = c.c_int(), c.c_void_p()
    _call("cuInit", 0)
    _call("cuDeviceGet", c.byref(handle), device)
    _call("cuDevicePrimaryCtxRetain", c.byref(context), handle.value)
    return context


def _call_on(device, name, *arguments, unless=None):
    """Leaves no context current, so that Platoon cannot come to rely on one."""
    _call("cuCtxPushCurrent", _context(device))
    try:
        return _call(name, *arguments, unless=unless)
    finally:
        _call("cuCtxPopCurrent", c.byref(c.c_void_p()))


def _make(device, name, *arguments):
    made = c.c_void_p()
    _call_on(device, name, c.byref(made), *arguments)
    return made.value


class Event:
    def __init__(self):
        self.handle = self._device = None

    def record(self, stream):
        self._device = stream.index
        self.handle = self.handle or _make(stream.index, "cuEventCreate", _DISABLE_TIMING)
        _call_on(stream.index, "cuEventRecord", self.handle, stream.handle)
        return self

    def query(self):
        if self.handle is None:
            return True
        # The simulator holds every caller to Platoon's rule, that a query spoils no capture.
        mode = c.byref(c.c_int(_CAPTURE_RELAXED))
        _call_on(self._device, "cuThreadExchangeStreamCaptureMode", mode)
        reached = _call_on(self._device, "cuEventQuery", self.handle, unless=_NOT_READY)
        _call_on(self._device, "cuThreadExchangeStreamCaptureMode", mode)
        return reached

    def synchronize(self):
        while not self.query():
            time.sleep(0.0005)


class Stream:
    """On the GPU with that index. A new one does not wait for the default stream, which is 0."""

    def __init__(self, index, handle=None):
        self.index = index
        if handle is None:
            handle = _make(index, "cuStreamCreateWithPriority", _NON_BLOCKING, 0)
        self.handle = handle

    def __eq__(self, other):
        return isinstance(other, Stream) and hash(self) == hash(other)

    def __hash__(self):
        return hash((self.index, self.handle))

    def copy(self, to, source, size):
        _call_on(self.index, "cuMemcpyAsync", to, source, size, self.handle)

    def wait_event(self, event):
        if event.handle is not None:
            _call_on(self.index, "cuStreamWaitEvent", self.handle, event.handle, 0)

    def query(self):
        return _call_on(self.index, "cuStreamQuery", self.handle, unless=_NOT_READY)

    def synchronize(self):
        _call_on(self.index, "cuStreamSynchronize", self.handle)


class Block:
    def __init__(self, address, size, stream):
        self.address, self.size, self.stream = address, size, stream
        # Other streams whose work must end before the block is used again.
        self.users = set()


class Pool:
    """Like the allocators of PyTorch, CuPy and JAX, it gives a freed block out again at once.

    That is safe only for work in the stream that the block was allocated for.
    """

    _SEGMENT, _ALIGNMENT = 4 << 20, 512

    def __init__(self, managed=False):
        self._allocation = ("cuMemAllocManaged", _ATTACH_GLOBAL) if managed else ("cuMemAlloc",)
        self._lock = threading.RLock()
        self._rest_of_segment = collections.defaultdict(lambda: range(0))
        self._free = collections.defaultdict(list)
        # Finalizers run anywhere, a forked child included, so all they do is add to this.
        self._dropped = collections.deque()
        self._draining = []
        self.blocks = {}

    def allocate(self, size, stream):
        """A ctypes array, which the CPU may touch only if it is managed. It owns its block."""
        rounded = max(1, -(-size // self._ALIGNMENT)) * self._ALIGNMENT
        with self._lock:
            self._reclaim()
            free = self._free[stream, rounded]
            block = free.pop() if free else self._carve(rounded, stream)
        memory = (c.c_char * rounded).from_address(block.address)
        weakref.finalize(memory, self._dropped.append, block).atexit = False
        return memory

    def _reclaim(self):
        while self._dropped:
            block = self._dropped.popleft()
            self._draining.append((block, [Event().record(user) for user in block.users]))
            block.users.clear()
        draining, self._draining = self._draining, []
        for block, events in draining:
            if all(event.query() for event in events):
                self._free[block.stream, block.size].append(block)
            else:
                self._draining.append((block, events))

    def _carve(self, size, stream):
        rest = self._rest_of_segment[stream.index]
        if len(rest) < size:
            name, *flags = self._allocation
            start = _make(stream.index, name, max(size, self._SEGMENT), *flags)
            rest = range(start, start + max(size, self._SEGMENT))
        self._rest_of_segment[stream.index] = rest[size:]
        self.blocks[rest.start] = Block(rest.start, size, stream)
        return self.blocks[rest.start]


_capsule_name = c.PYFUNCTYPE(c.c_char_p, c.py_object)(("PyCapsule_GetName", c.pythonapi))
_capsule_pointer = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(
    ("PyCapsule_GetPointer", c.pythonapi)
)


def label_as_cuda(capsule, device):
    """Changes the device that a DLPack capsule names, and returns the capsule."""
    name = _capsule_name(capsule)
    offset = {b"dltensor": 8, b"dltensor_versioned": 40}[name]
    (c.c_int32 * 2).from_address(_capsule_pointer(capsule, name) + offset)[:] = DLPACK_CUDA, device
    return capsule
