"""Futures that are made with `devices`, and so order streams and not the CPU."""

import concurrent.futures
import threading

import torch
import torch_streams
import torch_tensors

_waiters = concurrent.futures.ThreadPoolExecutor(64)


class _StreamFuture(torch.futures.Future):
    """To Python it is complete once it has a value, as PyTorch's is.

    PyTorch's C++ knows of no stream to hold, so it sees the value only when the GPU has finished.
    """

    def _begin(self, devices):
        self._devices, self._callbacks = devices, []
        self._lock, self._is_set = threading.Lock(), threading.Event()

    def set_result(self, result):
        self._complete(result, None)

    def set_exception(self, result):
        self._complete(None, result)

    def _complete(self, result, failure):
        with self._lock:
            if self.done():
                raise RuntimeError("this future is already complete")
            self._result, self._failure = result, failure
            self._events = {
                index: torch_streams.current_stream(index).record_event()
                for index in {block.stream.index for block in torch_tensors.blocks_in(result)}
            }
            if not self._events.keys() <= self._devices:
                raise ValueError(f"tensors on GPUs other than the future's {self._devices}")
            self._is_set.set()
        _waiters.submit(self._complete_for_cpp)
        while self._callbacks:
            self.add_done_callback(self._callbacks.pop(0))

    def _complete_for_cpp(self):
        for event in self._events.values():
            event.synchronize()
        torch._C.Future.set_result(self, self._failure or self._result)

    def done(self):
        return self._is_set.is_set()

    def value(self):
        if not self.done():
            raise RuntimeError("this future is not complete")
        if self._failure is not None:
            raise self._failure
        return self._result

    def wait(self):
        self._is_set.wait()
        self._hold_current_streams()
        return self.value()

    def _hold_current_streams(self):
        for index, event in self._events.items():
            torch_streams.current_stream(index).wait_event(event)
        for block in torch_tensors.blocks_in(self._result):
            block.users.add(torch_streams.current_stream(block.stream.index))

    def add_done_callback(self, callback):
        with self._lock:
            if not self.done():
                self._callbacks.append(callback)
                return
        (index,) = self._devices
        with torch_streams.stream(torch_streams.Stream(index)):
            self._hold_current_streams()
            callback(self)

    def then(self, callback):
        child = torch.futures.Future(devices=list(self._devices))

        def complete_child(_):
            try:
                result = callback(self)
            except Exception as failure:
                child.set_exception(failure)
            else:
                child.set_result(result)

        self.add_done_callback(complete_child)
        return child


def install():
    initialise = torch.futures.Future.__init__

    def initialise_with_devices(self, *, devices=None):
        initialise(self)
        if devices:
            self.__class__ = _StreamFuture
            self._begin({torch_streams.index_of(device) for device in devices})

    torch.futures.Future.__init__ = initialise_with_devices
