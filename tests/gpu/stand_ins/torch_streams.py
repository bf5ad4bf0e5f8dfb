"""torch.cuda's devices, streams and events, over the simulator's."""

import contextlib
import functools
import itertools
import sys
import threading

import cuda_driver
import torch


class _Current(threading.local):
    def __init__(self):
        self.device = 0
        self.streams = {}


_current = _Current()
_streams = {}
_POOLED_STREAMS = 4  # PyTorch goes round 32, but the simulator has room for 64 in a whole job
_turns = {False: itertools.count(), True: itertools.count()}


def caller_is_pytorch(depth=2):
    """PyTorch's own Python must agree with its C++, to which there is no GPU."""
    module = sys._getframe(depth).f_globals.get("__name__", "")
    return module.partition(".")[0] == "torch"


def index_of(device):
    if isinstance(device, int):
        return device
    device = torch.device("cuda" if device is None else device)
    if device.type != "cuda":
        raise ValueError(f"{device} is not a CUDA device")
    return _current.device if device.index is None else device.index


class Stream(cuda_driver.Stream):
    """There is one object for each stream."""

    def __new__(cls, device=None, priority=0):
        is_urgent = priority < 0  # these have a pool of their own
        number = 1 + next(_turns[is_urgent]) % _POOLED_STREAMS
        return cls._numbered(index_of(device), -number if is_urgent else number)

    def __init__(self, device=None, priority=0):
        pass

    @classmethod
    def _numbered(cls, index, number):
        if (index, number) not in _streams:
            stream = object.__new__(cls)
            cuda_driver.Stream.__init__(stream, index, None if number else 0)
            stream.device, stream.cuda_stream = torch.device("cuda", index), stream.handle
            stream.latest_writes = []
            _streams.setdefault((index, number), stream)
        return _streams[index, number]

    def show_writes(self):
        """Queues a write at each address that the latest operator wrote.

        An operator runs at once on the CPU, but on a GPU it could still be running. This has the
        simulator report a race with any work that is not ordered after it. It is put off until
        another stream can be involved, because the next operator would have to wait for it.
        """
        addresses, self.latest_writes = self.latest_writes, []
        for address in addresses:
            self.copy(address, address, 1)

    def record_event(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_stream(self, stream):
        self.wait_event(stream.record_event())

    def synchronize(self):
        self.latest_writes = []
        super().synchronize()


class Event(cuda_driver.Event):
    def __init__(self, enable_timing=False, blocking=False, interprocess=False):
        super().__init__()

    def record(self, stream=None):
        stream = stream or current_stream()
        stream.show_writes()
        super().record(stream)

    def wait(self, stream=None):
        (stream or current_stream()).wait_event(self)


def all_streams():
    return list(_streams.values())


def default_stream(device=None):
    return Stream._numbered(index_of(device), 0)


def current_stream(device=None):
    return _current.streams.get(index_of(device)) or default_stream(device)


def set_stream(stream):
    _current.device = stream.index
    _current.streams[stream.index] = stream


def set_device(device):
    if not 0 <= index_of(device) < cuda_driver.device_count():
        raise RuntimeError(f"there is no GPU {device}")
    _current.device = default_stream(device).index


def current_device():
    return _current.device


def get_device_capability(device=None):
    return 9, 0


def get_device_name(device=None):
    return "Simulated GPU"


@contextlib.contextmanager
def device(which):
    outer = _current.device
    set_device(which)
    try:
        yield
    finally:
        _current.device = outer


@contextlib.contextmanager
def stream(which):
    with device(which.index):
        outer = current_stream()
        set_stream(which)
        try:
            yield
        finally:
            set_stream(outer)


def synchronize(device=None):
    for one in all_streams():
        if one.index == index_of(device):
            one.synchronize()


def _unless_pytorch_asks(real, simulated):
    @functools.wraps(real)
    def choose(*arguments):
        return (real if caller_is_pytorch() else simulated)(*arguments)

    return choose


def install():
    for replacement in (
        Event, Stream, current_device, current_stream, default_stream, device,
        get_device_capability, get_device_name, set_device, set_stream, stream, synchronize,
    ):  # fmt: skip
        setattr(torch.cuda, replacement.__name__, replacement)
    for name, simulated in {
        "is_available": lambda: cuda_driver.device_count() > 0,
        "is_initialized": lambda: bool(_streams),
        "device_count": cuda_driver.device_count,
    }.items():
        setattr(torch.cuda, name, _unless_pytorch_asks(getattr(torch.cuda, name), simulated))
