"""The collectives. A Worker is the Group of all the job's workers."""

from __future__ import annotations

import collections
import contextlib
import math
import threading
from collections.abc import Iterable, Sequence
from typing import Any, Generic, TypeVar

from . import _native
from ._arrays import NOTHING, Array, Loan, empty_like, value_of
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

    # An operation goes on if its handle is dropped, so these keep its arrays alive.
    _started: collections.deque[Handle] = collections.deque()

    def __init__(self, native: _native.Handle, loan: Loan, result: Array) -> None:
        self._native = native
        self._loan = loan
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
            self._loan.end(has_finished=True)
        with contextlib.suppress(ValueError):
            self._started.remove(self)
        return True

    @classmethod
    def _forget_finished(cls) -> None:
        """Looks at two for each that starts, which keeps up at a constant cost."""
        for _ in range(2):
            with contextlib.suppress(IndexError, ValueError):
                oldest = cls._started[0]
                try:
                    if not oldest.done():
                        cls._started.rotate(-1)
                except PlatoonError:  # which may be of another group than the caller's
                    cls._started.remove(oldest)


def _conclude(started: _native.Handle | None, loan: Loan, result: Array) -> Any:
    """The result of an operation that has ended, or else its Handle."""
    if started is None:
        loan.end()
        return result
    handle = Handle(started, loan, result)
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

    def _done(self, started: _native.Handle | None, loan: Loan, result: Array = None) -> Result:
        outcome: Result = _conclude(started, loan, result)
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
        return self._done(self._operations.barrier(), Loan())

    def broadcast(self, array: Array, root: int = 0) -> Result:
        """In place."""
        loan = Loan()
        view = loan.read(array) if root == self._group.rank else loan.write(array)
        return self._done(self._operations.broadcast(view, root), loan, array)

    def all_reduce(self, src: Array, op: str, dest: Array = None) -> Result:
        """`dest` may be `src`."""
        loan = Loan()
        if dest is None:
            src = value_of(src)
            dest = empty_like(src, src.shape)
        out = loan.write(dest)
        started = self._operations.all_reduce(out if dest is src else loan.read(src), out, _op(op))
        return self._done(started, loan, dest)

    def reduce(self, src: Array, op: str, root: int = 0, dest: Array = None) -> Result:
        """Ranks other than the root get None."""
        loan, src = Loan(), value_of(src)
        if root != self._group.rank:
            dest = None
        elif dest is None:
            dest = empty_like(src, src.shape)
        view, out = loan.read(src), NOTHING if dest is None else loan.write(dest)
        return self._done(self._operations.reduce(view, out, _op(op), root), loan, dest)

    def all_gather(self, src: Array, dest: Array = None, counts: Counts = None) -> Result:
        loan, src = Loan(), value_of(src)
        dest = self._joined(src, counts) if dest is None else dest
        sizes = _elements(counts, src.shape)
        return self._done(
            self._operations.all_gather(loan.read(src), loan.write(dest), sizes), loan, dest
        )

    def gather(
        self, src: Array, root: int = 0, dest: Array = None, counts: Counts = None
    ) -> Result:
        """Ranks other than the root get None."""
        loan, src = Loan(), value_of(src)
        if root != self._group.rank:
            dest = None
        elif dest is None:
            dest = self._joined(src, counts)
        view, out = loan.read(src), NOTHING if dest is None else loan.write(dest)
        started = self._operations.gather(view, out, root, _elements(counts, src.shape))
        return self._done(started, loan, dest)

    def reduce_scatter(
        self, src: Array, op: str, dest: Array = None, counts: Counts = None
    ) -> Result:
        loan, src = Loan(), value_of(src)
        dest = self._share_of(src, counts) if dest is None else dest
        sizes = _elements(counts, src.shape)
        started = self._operations.reduce_scatter(loan.read(src), loan.write(dest), _op(op), sizes)
        return self._done(started, loan, dest)

    def scatter(
        self, src: Array, root: int = 0, dest: Array = None, counts: Counts = None
    ) -> Result:
        """Ranks other than the root may pass None for `src`, if they give `dest`."""
        loan = Loan()
        if src is None and (dest is None or root == self._group.rank):
            raise TypeError("scatter needs src on the root, and src or dest on other ranks")
        dest = self._share_of(value_of(src), counts) if dest is None else dest
        view, out = loan.read(src) if root == self._group.rank else NOTHING, loan.write(dest)
        started = self._operations.scatter(view, out, root, _elements(counts, out.shape))
        return self._done(started, loan, dest)

    def all_to_all(
        self, src: Array, dest: Array = None, counts: Counts = None, dest_counts: Counts = None
    ) -> Result:
        loan, src = Loan(), value_of(src)
        if dest is None:
            dest = (
                empty_like(src, src.shape)
                if dest_counts is None
                else self._joined(src, dest_counts)
            )
        sent, got = _elements(counts, src.shape), _elements(dest_counts, src.shape)
        return self._done(
            self._operations.all_to_all(loan.read(src), loan.write(dest), sent, got), loan, dest
        )

    def grouped_broadcast(self, arrays: Iterable[Array], root: int = 0) -> Result:
        """In place, on arrays of any sizes and types. Small ones travel together."""
        loan, arrays = Loan(), list(arrays)
        views = loan.read_all(arrays) if root == self._group.rank else loan.write_all(arrays)
        return self._done(self._operations.grouped_broadcast(views, root), loan, arrays)

    def grouped_all_reduce(self, arrays: Iterable[Array], op: str) -> Result:
        """In place, on arrays of any sizes and types. Small ones travel together."""
        loan, arrays = Loan(), list(arrays)
        return self._done(
            self._operations.grouped_all_reduce(loan.write_all(arrays), _op(op)), loan, arrays
        )

    def send(self, array: Array, destination: int) -> Result:
        """May wait for its receive, so two ranks that swap arrays start one side nonblocking."""
        loan = Loan()
        return self._done(self._operations.send(loan.read(array), destination), loan)

    def receive(self, array: Array, source: int) -> Result:
        loan = Loan()
        return self._done(self._operations.receive(loan.write(array), source), loan, array)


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
