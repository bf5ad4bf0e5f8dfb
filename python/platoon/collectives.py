"""The collectives. A Worker is the Group of all the job's workers."""

from __future__ import annotations

import collections
import contextlib
import math
import threading
from collections.abc import Iterable, Sequence
from typing import Any, Generic, TypeVar

from . import _native
from ._arrays import NOTHING, Array, Operands, empty_like, value_of
from .util import PlatoonError

__all__ = ["Group", "Handle", "Operations"]

_OPS = {
    name: op
    for op, names in {
        _native.Op.sum: "+ sum add",
        _native.Op.product: "* prod product mul",
        _native.Op.max: "max maximum",
        _native.Op.min: "min minimum",
        _native.Op.average: "mean average",
    }.items()
    for name in names.split()
}

Result = TypeVar("Result")
Counts = Sequence[int] | None


def _op(name: str) -> _native.Op:
    try:
        return _OPS[name.lower()]
    except (KeyError, AttributeError):
        raise ValueError(f"{name!r} is no reduction; use one of {' '.join(_OPS)}") from None


def _elements(counts: Counts, shape: Sequence[int]) -> list[int]:
    return [] if counts is None else [rows * math.prod(shape[1:]) for rows in counts]


class Handle:
    """An operation that runs in the background. Leave its arrays alone until it is done."""

    # An operation goes on if its Handle is dropped, so this list keeps it and its arrays alive.
    _started: collections.deque[Handle] = collections.deque()

    def __init__(self, native: _native.Handle, operands: Operands, result: Array) -> None:
        self._native = native
        self._operands = operands
        self._result = result
        self._ending = threading.Lock()
        self._started.append(self)

    def wait(self, timeout: float | None = None) -> Array:
        """Returns what the blocking form would. TimeoutError leaves the operation running."""
        if not self._wait(timeout):
            raise TimeoutError(f"an operation is still running after {timeout} s")
        return self._result

    def done(self) -> bool:
        return self._wait(0)

    def _wait(self, timeout: float | None) -> bool:
        if not self._native.wait(timeout):
            return False
        with self._ending:
            self._operands.end(has_finished=True)
        with contextlib.suppress(ValueError):
            self._started.remove(self)
        return True

    @classmethod
    def _forget_finished(cls) -> None:
        """Checks two old handles for each new one, so that the list shrinks at a constant cost."""
        for _ in range(2):
            with contextlib.suppress(IndexError, ValueError):
                oldest = cls._started[0]
                try:
                    if not oldest.done():
                        cls._started.rotate(-1)
                except PlatoonError:  # not raised here, since it may be another group's
                    cls._started.remove(oldest)


def _result_or_handle(started: _native.Handle | None, operands: Operands, result: Array) -> Any:
    """The result of an operation that has ended, or else its Handle."""
    if started is None:
        operands.end()
        return result
    handle = Handle(started, operands, result)
    Handle._forget_finished()
    return handle


class Operations(Generic[Result]):
    """Every rank makes the same calls in the same order.

    A result goes to `dest`, or else to a new array like `src`, and is returned. Blocks of ranks lie
    along the first axis; `counts` gives the rows of each where they differ.
    """

    def __init__(self, group: _native.Group, operations: _native.Operations[Any]) -> None:
        self._group = group
        self._operations = operations

    def _done(
        self, started: _native.Handle | None, operands: Operands, result: Array = None
    ) -> Result:
        outcome: Result = _result_or_handle(started, operands, result)
        return outcome

    def _joined(self, src: Array, counts: Counts) -> Array:
        rows, *rest = src.shape or (1,)
        return empty_like(src, (rows * self._group.size if counts is None else sum(counts), *rest))

    def _share_of(self, src: Array, counts: Counts) -> Array:
        rows, *rest = src.shape or (1,)
        if counts is not None:
            return empty_like(src, (counts[self._group.rank], *rest))
        if rows % self._group.size != 0:
            raise ValueError(f"{self._group.size} ranks cannot share {rows} rows; give counts")
        return empty_like(src, (rows // self._group.size, *rest))

    def barrier(self) -> Result:
        return self._done(self._operations.barrier(), Operands())

    def broadcast(self, array: Array, root: int = 0) -> Result:
        """In place."""
        operands = Operands()
        view = operands.read(array) if root == self._group.rank else operands.write(array)
        return self._done(self._operations.broadcast(view, root), operands, array)

    def all_reduce(self, src: Array, op: str, dest: Array = None) -> Result:
        """`dest` may be `src`."""
        operands = Operands()
        if dest is None:
            src = value_of(src)
            dest = empty_like(src, src.shape)
        out = operands.write(dest)
        started = self._operations.all_reduce(
            out if dest is src else operands.read(src), out, _op(op)
        )
        return self._done(started, operands, dest)

    def reduce(self, src: Array, op: str, root: int = 0, dest: Array = None) -> Result:
        """Ranks other than the root get None."""
        operands, src = Operands(), value_of(src)
        if root != self._group.rank:
            dest = None
        elif dest is None:
            dest = empty_like(src, src.shape)
        view, out = operands.read(src), NOTHING if dest is None else operands.write(dest)
        return self._done(self._operations.reduce(view, out, _op(op), root), operands, dest)

    def all_gather(self, src: Array, dest: Array = None, counts: Counts = None) -> Result:
        operands, src = Operands(), value_of(src)
        dest = self._joined(src, counts) if dest is None else dest
        sizes = _elements(counts, src.shape)
        return self._done(
            self._operations.all_gather(operands.read(src), operands.write(dest), sizes),
            operands,
            dest,
        )

    def gather(
        self, src: Array, root: int = 0, dest: Array = None, counts: Counts = None
    ) -> Result:
        """Ranks other than the root get None."""
        operands, src = Operands(), value_of(src)
        if root != self._group.rank:
            dest = None
        elif dest is None:
            dest = self._joined(src, counts)
        view, out = operands.read(src), NOTHING if dest is None else operands.write(dest)
        started = self._operations.gather(view, out, root, _elements(counts, src.shape))
        return self._done(started, operands, dest)

    def reduce_scatter(
        self, src: Array, op: str, dest: Array = None, counts: Counts = None
    ) -> Result:
        operands, src = Operands(), value_of(src)
        dest = self._share_of(src, counts) if dest is None else dest
        sizes = _elements(counts, src.shape)
        started = self._operations.reduce_scatter(
            operands.read(src), operands.write(dest), _op(op), sizes
        )
        return self._done(started, operands, dest)

    def scatter(
        self, src: Array, root: int = 0, dest: Array = None, counts: Counts = None
    ) -> Result:
        """Ranks other than the root may pass None for `src`, if they give `dest`."""
        operands = Operands()
        if src is None and (dest is None or root == self._group.rank):
            raise TypeError("scatter needs src on the root, and src or dest on other ranks")
        dest = self._share_of(value_of(src), counts) if dest is None else dest
        view, out = (
            operands.read(src) if root == self._group.rank else NOTHING,
            operands.write(dest),
        )
        started = self._operations.scatter(view, out, root, _elements(counts, out.shape))
        return self._done(started, operands, dest)

    def all_to_all(
        self, src: Array, dest: Array = None, counts: Counts = None, dest_counts: Counts = None
    ) -> Result:
        operands, src = Operands(), value_of(src)
        if dest is None:
            dest = (
                empty_like(src, src.shape)
                if dest_counts is None
                else self._joined(src, dest_counts)
            )
        sent, got = _elements(counts, src.shape), _elements(dest_counts, src.shape)
        return self._done(
            self._operations.all_to_all(operands.read(src), operands.write(dest), sent, got),
            operands,
            dest,
        )

    def grouped_broadcast(self, arrays: Iterable[Array], root: int = 0) -> Result:
        """In place, on arrays of any sizes and types. Small ones travel together."""
        operands, arrays = Operands(), list(arrays)
        views = (
            operands.read_all(arrays) if root == self._group.rank else operands.write_all(arrays)
        )
        return self._done(self._operations.grouped_broadcast(views, root), operands, arrays)

    def grouped_all_reduce(self, arrays: Iterable[Array], op: str) -> Result:
        """In place, on arrays of any sizes and types. Small ones travel together."""
        operands, arrays = Operands(), list(arrays)
        return self._done(
            self._operations.grouped_all_reduce(operands.write_all(arrays), _op(op)),
            operands,
            arrays,
        )

    def send(self, array: Array, destination: int) -> Result:
        """May wait for its receive, so two ranks that swap arrays start one side nonblocking."""
        operands = Operands()
        return self._done(self._operations.send(operands.read(array), destination), operands)

    def receive(self, array: Array, source: int) -> Result:
        operands = Operands()
        return self._done(self._operations.receive(operands.write(array), source), operands, array)


class Group(Operations[Array]):
    """Workers that run collectives together. On GPU arrays a call waits in the current stream."""

    def __init__(self, group: _native.Group) -> None:
        super().__init__(group, group)
        #: The same operations, each of which returns a Handle at once.
        self.nonblocking: Operations[Handle] = Operations(group, group.nonblocking())

    @property
    def rank(self) -> int:
        return self._group.rank

    @property
    def size(self) -> int:
        return self._group.size

    def split(self, color: int, key: int = 0) -> Group:
        """A collective. Ranks of one color form a group, ordered by key and then by rank."""
        return Group(self._group.split(color, key))
