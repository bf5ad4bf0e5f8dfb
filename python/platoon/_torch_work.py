"""What the PyTorch back end returns for an operation, and its event in PyTorch's profiler."""

from __future__ import annotations

import collections
import concurrent.futures
import contextlib
import datetime
import functools
import time
from collections.abc import Callable
from typing import Any, TypeAlias

import torch
import torch.distributed as dist

from . import _native
from ._arrays import Operands
from ._torch_compile import never_compiled
from ._torch_order import wait_unless_exiting, waiters
from ._torch_team import Team
from .collectives import Handle, _result_or_handle
from .util import PlatoonError

# Starts an operation, given the blocking or the nonblocking calls and Operands for its tensors.
Start: TypeAlias = Callable[[Any, Operands], Any]

# When only C++ holds a Work, its Python object can be freed, and C++ then waits for ever. PyTorch
# 2.10 fixes this for operations that C++ starts. For older releases, the latest Works are kept here
# until they are waited for, which C++ does before it has started this many more.
_MUST_KEEP = torch.__version__ < (2, 10)
_MOST_UNCLAIMED = 64
_unclaimed: dict[int, Work] = {}
# In every release, DDP's join() starts an all-reduce of one number in Python and hands its Work to
# C++, which in the backward pass waits for it and then asks for its future.
_ddp_join_works: collections.deque[Work] = collections.deque(maxlen=256)


class WaitTimeout(PlatoonError, TimeoutError):
    """A RuntimeError, as PyTorch's back ends raise, and a TimeoutError, as a Handle does."""


@never_compiled
class Work(dist._Work):
    """An operation that has ended. Subclasses are for those that may not have."""

    _future: Any = None
    # Ends the profiler's event. Waits include it, or a profile could stop short of the event's end.
    _recording: concurrent.futures.Future[None] | None = None

    def __init__(self, outputs: list[Any]) -> None:
        super().__init__()
        self._outputs = outputs
        if _MUST_KEEP:
            _unclaimed[id(self)] = self
            if len(_unclaimed) > _MOST_UNCLAIMED:
                _unclaimed.pop(next(iter(_unclaimed)), None)

    def _has_ended(self, seconds: float | None) -> bool:
        """Waits up to `seconds`, or without limit for None. Raises the operation's failure."""
        return True

    def _complete_later(self, complete: Callable[[], object]) -> None:
        waiters.run(complete)

    def _claim(self) -> None:
        if _MUST_KEEP:
            _unclaimed.pop(id(self), None)

    def _wait_for(self, seconds: float | None) -> None:
        if not self._has_ended(seconds):
            raise WaitTimeout(f"an operation is still running after its timeout of {seconds:g} s")

    def wait(self, timeout: datetime.timedelta | None = None) -> bool:
        self._claim()
        self._wait_for(timeout.total_seconds() if timeout else None)
        if self._recording is not None:
            self._recording.result()
        return True

    def synchronize(self) -> None:
        """Orders the current stream after an operation on CUDA tensors."""

    def is_completed(self) -> bool:
        try:
            return self._has_ended(0)
        except Exception:
            return True

    def exception(self) -> Exception | None:
        try:
            self._has_ended(0)
        except Exception as failure:
            return failure
        return None

    def is_success(self) -> bool:
        return self.exception() is None

    def result(self) -> list[Any]:
        return self._outputs

    def _source_rank(self) -> int:
        raise PlatoonError("only the Work of a receive has a source rank")

    def source_rank(self) -> int:
        return self._source_rank()

    def get_future(self) -> Any:
        self._claim()
        if self._future is None:
            ended = torch.futures.Future()
            # C++ sees a failure only if a callback raises it; set_exception would be a value to it.
            self._future = ended.then(lambda _: self._outcome())
            if self.is_completed():
                ended.set_result(None)
            else:
                self._complete_later(lambda: ended.set_result(None))
        return self._future

    def _outcome(self) -> list[Any]:
        wait_unless_exiting(self._has_ended)
        if self._recording is not None:
            self._recording.result()
        return self._outputs


def keep_for_ddp(work: Work) -> Work:
    """Keeps `work` alive if it may be the all-reduce of DDP's join()."""
    if len(outputs := work._outputs) == 1 and outputs[0].shape == (1,):
        # DDP's tensor is no view and has no graph. Either would keep much more memory alive.
        is_view, has_graph = outputs[0]._base is not None, outputs[0].requires_grad
        if not is_view and not has_graph:
            _ddp_join_works.append(work)
    return work


def profiled(name: str, tensors: list[Any], begin: Callable[..., Work], *args: Any) -> Work:
    """Begins an operation within an event that has its tensors' shapes."""
    event = torch.autograd._record_function_with_args_enter(f"platoon:{name}", *tensors)
    work = None
    try:
        work = begin(*args)
    finally:
        # The profiler finds an event's kernels by the thread that launched them.
        if ends_here := work is None or any(tensor.is_cuda for tensor in tensors):
            torch.autograd._record_function_with_args_exit(event)
    if not ends_here:
        ended = torch.futures.Future()
        torch.ops.profiler._call_end_callbacks_on_jit_fut(event, ended)
        work._recording = waiters.run(functools.partial(_watch, work, ended))
    return work


def _watch(work: Work, ended: Any) -> None:
    with contextlib.suppress(Exception):  # Work.wait raises it
        wait_unless_exiting(work._has_ended)
    ended.set_result(None)


class CollectiveWork(Work):
    """A collective on CPU tensors, which starts when its turn in the group's order comes."""

    _handle: Handle | None = None
    _turn: concurrent.futures.Future[None] | None = None

    def __init__(self, team: Team, outputs: list[Any], start: Start, start_waits: bool) -> None:
        super().__init__(outputs)
        # Holding the team itself would keep it open for as long as this Work is kept.
        self._order, self._queue = team.order, team.order.queue
        if start_waits or not self._queue.is_empty():
            self._turn = self._queue.add(lambda: self._start(team, start))
        else:
            self._start(team, start)

    def _start(self, team: Team, start: Start) -> None:
        operands = Operands()
        started = start(team.nonblocking, operands)
        if started is not None:
            team.pending.latest = started
        self._handle = _result_or_handle(started, operands, None)

    def _has_ended(self, seconds: float | None) -> bool:
        if self._turn is not None:
            began = time.monotonic()
            if concurrent.futures.wait([self._turn], seconds).not_done:
                return False
            self._turn.result()
            if seconds is not None:
                seconds -= time.monotonic() - began
        return self._handle is None or self._handle._wait(seconds)

    def _complete_later(self, complete: Callable[[], object]) -> None:
        self._queue.add(lambda: self._order.run_callbacks(complete))


class MessageWork(Work):
    """A send or a receive. As with Gloo, the group's timeout counts from when it is waited for."""

    def __init__(
        self,
        team: Team,
        tensors: list[Any],
        started: _native.Handle,
        operands: Operands,
        awaited: str,
    ) -> None:
        super().__init__(tensors)
        self._team = team
        self._started = started
        self._handle: Handle = _result_or_handle(started, operands, None)
        self._awaited = awaited

    def _has_ended(self, seconds: float | None) -> bool:
        return self._handle._wait(seconds)

    def _give_up(self) -> None:
        """Aborts the group, which is the only way to make libplatoon let go of the buffer."""
        self._team.abort(
            f"reached the group's timeout of {self._team.timeout:g} s waiting for {self._awaited}; "
            "check that its peer makes the matching call, or raise the timeout"
        )

    def _wait_for(self, seconds: float | None) -> None:
        if seconds is None and not self._has_ended(self._team.timeout):
            self._give_up()
        super()._wait_for(seconds)

    def _outcome(self) -> list[Any]:
        deadline = time.monotonic() + self._team.timeout
        wait_unless_exiting(lambda seconds: self._has_ended(seconds) or time.monotonic() > deadline)
        if not self._has_ended(0):
            self._give_up()
        return super()._outcome()


class ReceiveWork(MessageWork):
    def _source_rank(self) -> int:
        if not self._has_ended(0):
            raise PlatoonError("a receive has a source rank only once it has been waited for")
        return self._started.source


class CoalescedWork(Work):
    """The operations between `_start_coalescing` and `_end_coalescing`."""

    def __init__(self, parts: list[Work]) -> None:
        super().__init__([tensor for part in parts for tensor in part.result()])
        self._parts = parts

    def _has_ended(self, seconds: float | None) -> bool:
        return all(part._has_ended(seconds) for part in self._parts)

    def _wait_for(self, seconds: float | None) -> None:
        began = time.monotonic()
        for part in self._parts:
            part._claim()
            part._wait_for(None if seconds is None else max(0, began + seconds - time.monotonic()))

    def synchronize(self) -> None:
        for part in self._parts:
            part.synchronize()

    def _outcome(self) -> list[Any]:
        return [tensor for part in self._parts for tensor in part._outcome()]
