"""All-reduce of PyTorch's sparse tensors: every rank gathers all entries, and adds them up."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import torch

from . import _native
from ._arrays import Loan
from ._torch_team import Team
from .util import PlatoonError

_MOST_DIMENSIONS = 16
# The entries come from sparse tensors of the same shape. Unless told so, newer releases warn.
_UNCHECKED = {"check_invariants": False} if torch.__version__ >= (2, 0) else {}
# PyTorch 2.11 warns even then.
warnings.filterwarnings("ignore", "Sparse invariant checks", module=__name__)


def _gather_rows(team: Team, mine: Any, rows: list[int]) -> Any:
    whole = mine.new_empty(sum(rows), *mine.shape[1:])
    counts = [count * mine.shape[1:].numel() for count in rows]
    with Loan() as loan:
        team.finish(team.nonblocking.all_gather(loan.read(mine), loan.write(whole), counts))
    return whole


def _count_entries(team: Team, mine: Any) -> list[int]:
    """Of each rank. All of them raise if their shapes differ."""
    shape = [*mine.shape, *[-1] * _MOST_DIMENSIONS][:_MOST_DIMENSIONS]
    outline = torch.tensor([[mine._nnz(), mine.sparse_dim(), *shape]], device="cpu")
    outlines = _gather_rows(team, outline, [1] * team.blocking.size)
    if not (outlines[:, 1:] == outline[:, 1:]).all():
        raise PlatoonError(
            "ranks disagree about the shape of a sparse tensor in all_reduce; the group's rank "
            f"{team.blocking.rank} has {tuple(mine.shape)}, sparse in {mine.sparse_dim()} of them"
        )
    counts: list[int] = outlines[:, 0].tolist()
    return counts


def all_reduce(team: Team, tensor: Any, op: _native.Op) -> Callable[..., None]:
    """The whole operation, which goes through host memory since its sizes depend on its data."""
    if op is not _native.Op.sum:
        raise PlatoonError("a sparse tensor can be reduced only with SUM; call to_dense() first")

    def run(*_: object) -> None:
        mine = tensor.detach().cpu().coalesce()
        counts = _count_entries(team, mine)
        indices = _gather_rows(team, mine.indices().T, counts).T
        values = _gather_rows(team, mine.values(), counts)
        total = torch.sparse_coo_tensor(indices, values, mine.shape, device="cpu", **_UNCHECKED)
        with torch.no_grad():
            tensor.copy_(total.coalesce().to(tensor.device))

    return run
