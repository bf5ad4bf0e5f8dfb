"""Opens and closes the libplatoon communicator (a team) behind one PyTorch process group."""

from __future__ import annotations

import contextlib
import os
import secrets
import sys
import weakref
from typing import Any

from . import _native
from ._torch_order import Order, Queue, wait_unless_exiting
from .channel import Worker, _stop
from .util import PlatoonError

# A group's timeout is for its operations, and can be too short to connect in.
_LEAST_SECONDS_TO_CONNECT = 60.0
# How long an exit waits for unfinished collectives. Python does not tell exit handlers the exit
# code, and a worker that calls sys.exit(1) must not stay for the group's whole timeout.
_SECONDS_AT_EXIT = 10.0


def _find_members(store: Any, rank: int, size: int, global_rank: int) -> tuple[str, list[int]]:
    """A name that is new to the job, and the members' ranks in the job."""
    # A store can outlive its groups, and PyTorch then gives their prefixes to new ones.
    generation = store.add(f"platoon/{size}/generation/{rank}", 1)
    prefix = f"platoon/{size}/{generation}"
    store.set(f"{prefix}/{rank}", f"{global_rank} {secrets.token_hex(8)}")
    entries = [store.get(f"{prefix}/{member}").decode().split() for member in range(size)]
    return f"torch-{entries[0][1]}", [int(member) for member, _ in entries]


class _PendingCalls:
    """What a Team's finalizer needs. A finalizer that held the Team would keep it alive."""

    def __init__(self, native: _native.Team) -> None:
        self.native = native
        #: The last collective that was started in the background. They end in order.
        self.latest: _native.Handle | None = None
        self._process = os.getpid()

    def is_communicating(self) -> bool:
        try:
            return self.latest is not None and not self.latest.wait(0)
        except PlatoonError:
            return False

    def close(self) -> None:
        """As with Gloo, collectives that nobody waited for still finish."""
        if os.getpid() != self._process:
            return
        if self.latest is not None:
            with contextlib.suppress(PlatoonError):
                wait_unless_exiting(self.latest.wait)
            if not hasattr(sys, "last_value"):  # which an uncaught exception sets
                with contextlib.suppress(PlatoonError):
                    self.latest.wait(_SECONDS_AT_EXIT)
        self.native.close()


class Team:
    """A group's communicator. It closes when dropped, which is how older PyTorch ends a group."""

    def __init__(self, store: Any, rank: int, size: int, timeout: float) -> None:
        _stop.exit_on_stop()
        global_rank, global_size = _native.job_place()
        if size > global_size:
            raise PlatoonError(
                f"PyTorch asks for a group of {size}, but Platoon's job has {global_size}; "
                "start the script with `platoon run`"
            )
        name, members = _find_members(store, rank, size, global_rank)
        if size == global_size:
            Worker()  # every rank is here to join, so that a later Worker() on one cannot hang
        self.blocking = _native.open_team(name, members, max(timeout, _LEAST_SECONDS_TO_CONNECT))
        self.nonblocking = self.blocking.nonblocking()
        self.pending = _PendingCalls(self.blocking)
        self.outermost_queue = Queue()
        self.order = Order(self.outermost_queue, self.pending.is_communicating)
        self.set_timeout(timeout)
        self._close = weakref.finalize(self, self.pending.close)

    def set_timeout(self, seconds: float) -> None:
        self.timeout = seconds
        self.blocking.set_timeout(seconds)

    def finish(self, started: _native.Handle) -> None:
        """Waits for one of several collectives that make up an operation."""
        self.pending.latest = started
        wait_unless_exiting(started.wait)

    def barrier_within(self, seconds: float) -> None:
        if self.pending.latest is not None:
            wait_unless_exiting(self.pending.latest.wait)  # under the timeout that it started with
        self.blocking.set_timeout(seconds)
        try:
            self.finish(self.nonblocking.barrier())
        finally:
            self.blocking.set_timeout(self.timeout)

    def close(self) -> None:
        self.order.queue.drain()
        self._close()

    def abort(self, reason: str) -> None:
        self.blocking.abort(reason)
