"""Rules for Worker.sync_params, by which each worker syncs with one central copy."""

import functools

from . import _native
from ._arrays import Array, Operands, value_of

__all__ = ["ASGD", "EASGD", "ParamSyncRule"]


class ParamSyncRule:
    def update_params(self, local_params: list[Array], master_params: list[Array]) -> None:
        """Changes both lists of NumPy arrays in place."""
        raise NotImplementedError(f"{type(self).__name__} must define update_params")

    def _rebase(self, local_params: list[Array]) -> None:
        """Sees the local parameters at the start, and after each copy to or from the central."""


class EASGD(ParamSyncRule):
    """d = alpha (local - central); local -= d; central += d"""

    def __init__(self, alpha: float) -> None:
        self.set_alpha(alpha)

    def get_alpha(self) -> float:
        return self.alpha

    def set_alpha(self, alpha: float) -> None:
        self.alpha = alpha

    def update_params(self, local_params: list[Array], master_params: list[Array]) -> None:
        with Operands() as operands:
            local, central = operands.write_all(local_params), operands.write_all(master_params)
            _native.easgd(local, central, float(value_of(self.alpha)))


class ASGD(ParamSyncRule):
    """central += local - (local after the last sync); local = central"""

    # Made on first use: subclasses written for the original Platoon call no base constructor.
    @functools.cached_property
    def _rule(self) -> _native.Asgd:
        return _native.Asgd()

    def update_params(self, local_params: list[Array], master_params: list[Array]) -> None:
        with Operands() as operands:
            self._rule.update(operands.write_all(local_params), operands.write_all(master_params))

    def _rebase(self, local_params: list[Array]) -> None:
        with Operands() as operands:
            self._rule.rebase(operands.read_all(local_params))
