"""Keeps a group's collectives in one order on every rank, although callbacks run on other threads.

A hook such as PowerSGD's starts collectives from the callbacks of one bucket's future, while
autograd's thread starts the next bucket's. So whatever is called after `get_future()` waits in a
queue until that future's callbacks have run. The callbacks' own calls go first, through a queue of
their own, since they can ask for futures too. That is the order that CUDA tensors get from NCCL.
"""

from __future__ import annotations

import concurrent.futures
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from .util import PlatoonError

Result = TypeVar("Result")


class _Pool(concurrent.futures.ThreadPoolExecutor):
    def __init__(self, most_threads: int) -> None:
        super().__init__(most_threads, thread_name_prefix="platoon")

    def run(self, step: Callable[[], Result]) -> concurrent.futures.Future[Result]:
        try:
            return self.submit(step)
        except RuntimeError as refusal:
            raise PlatoonError(
                "this worker is exiting, and an operation has not ended; if another thread "
                "trains, make the main thread join it"
            ) from refusal


# Each pending future has a thread, because its callbacks may wait for a later one.
waiters = _Pool(256)

# Callbacks that stay idle for a whole interval may be waiting for a call that is queued. A thread
# that waits in another group still polls, so a little CPU time counts as idle.
_IDLE_INTERVAL = 0.5
_MOST_CPU_WHEN_IDLE = 0.02 * _IDLE_INTERVAL


def wait_unless_exiting(has_ended: Callable[[float], bool]) -> None:
    """Polls `has_ended` until it is true, and raises PlatoonError if Python starts to exit.

    Python joins a pool's threads as it exits, and they must not keep a crashed worker alive.
    """
    while not has_ended(0.25):
        # Python has no public hook that runs before that join, but by then pools refuse new work.
        waiters.run(int)


class Queue:
    """Runs steps one after another, on a thread of its own."""

    def __init__(self) -> None:
        self._thread = _Pool(1)
        self._last: concurrent.futures.Future[Any] | None = None

    def is_empty(self) -> bool:
        last = self._last
        return last is None or last.done()

    def add(self, step: Callable[[], Result]) -> concurrent.futures.Future[Result]:
        self._last = added = self._thread.run(step)
        return added

    def drain(self) -> None:
        if (last := self._last) is not None:
            last.exception()


class Order(threading.local):
    """The order of one group's calls. `queue` is where those of the current thread wait."""

    def __init__(self, queue: Queue, is_communicating: Callable[[], bool]) -> None:
        self.queue = self._outermost = queue
        self._is_communicating = is_communicating

    def run_callbacks(self, complete: Callable[[], object]) -> None:
        """Holds up a queue until the callbacks that `complete` runs have ended or are idle."""
        inner = Queue()
        clocks: list[int] = []

        def run() -> None:
            clocks.append(time.pthread_getcpuclockid(threading.get_ident()))
            self.queue = inner
            try:
                complete()
            finally:
                self.queue = self._outermost

        running = waiters.run(run)
        idle_at = None  # the callbacks' CPU time at the last check, if no call was running
        while concurrent.futures.wait([running], _IDLE_INTERVAL).not_done:
            if not clocks or not inner.is_empty() or self._is_communicating():
                idle_at = None
                continue
            before, idle_at = idle_at, time.clock_gettime(clocks[0])
            if before is not None and idle_at - before < _MOST_CPU_WHEN_IDLE:
                return
        inner.drain()
