"""Rules of synchronous training. Call `make_rule` once, and then the object at each sync.

Each argument of `make_rule` is one variable or a list of them, which the rule changes in place.
"""

import functools
from collections.abc import Callable
from typing import Any

from .. import _native
from .._arrays import Array, Operands, as_list, value_of
from ..channel.worker import Worker

__all__ = ["EASGD", "SGD", "AverageSGD", "Downpour", "GlobalDynamics", "SumSGD"]


class GlobalDynamics:
    """Runs a rule of your own, given to `register_fn`."""

    def __init__(self, worker: Worker | None = None) -> None:
        self._worker = worker
        self._fn: Callable[[], object] | None = None

    @property
    def worker(self) -> Worker:
        return self._worker or Worker()

    @worker.setter
    def worker(self, worker: Worker) -> None:
        self._worker = worker

    def register_fn(self, fun: Callable[[], object]) -> None:
        if not callable(fun):
            raise TypeError(f"a rule is a function of no arguments, not a {type(fun).__name__}")
        self._fn = fun

    def make_rule(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no make_rule; use register_fn")

    def __call__(self) -> None:
        if self._fn is None:
            raise NotImplementedError("there is no rule yet; call make_rule or register_fn first")
        self._fn()


class _BuiltIn(GlobalDynamics):
    @functools.cached_property
    def _rules(self) -> _native.GlobalDynamics:
        return _native.GlobalDynamics(self.worker._group)


class _Reducing(_BuiltIn):
    def __init__(self, average: bool = False, worker: Worker | None = None) -> None:
        super().__init__(worker)
        self.average = average

    @property
    def _op(self) -> _native.Op:
        return _native.Op.average if self.average else _native.Op.sum


class SGD(_Reducing):
    """updates = sum or mean over the workers"""

    def make_rule(self, local_updates: Array) -> None:
        updates = as_list(local_updates)

        def sync() -> None:
            with Operands() as operands:
                self._rules.sgd(operands.write_all(updates), self._op)

        self.register_fn(sync)


def SumSGD(worker: Worker | None = None) -> SGD:
    return SGD(average=False, worker=worker)


def AverageSGD(worker: Worker | None = None) -> SGD:
    return SGD(average=True, worker=worker)


class EASGD(_BuiltIn):
    """d = alpha (local - central); local -= d; central += sum of d over the workers"""

    def make_rule(self, local_particle: Array, central_particle: Array, alpha: Array) -> None:
        """`alpha` is a number, or a variable that is read at each sync."""
        local, central = as_list(local_particle), as_list(central_particle)
        self.alpha = alpha

        def sync() -> None:
            with Operands() as operands:
                self._rules.easgd(
                    operands.write_all(local),
                    operands.write_all(central),
                    float(value_of(self.alpha)),
                )

        self.register_fn(sync)


class Downpour(_Reducing):
    """global += sum or mean of the accumulated updates; local = global; accumulated = 0"""

    def make_rule(
        self, local_particle: Array, local_acc_updates: Array, global_particle: Array
    ) -> None:
        lists = [as_list(part) for part in (local_particle, local_acc_updates, global_particle)]

        def sync() -> None:
            with Operands() as operands:
                local, accumulated, central = map(operands.write_all, lists)
                self._rules.downpour(local, accumulated, central, self._op)

        self.register_fn(sync)
