"""All-reduce of PyTorch's sparse tensors: every rank gathers all entries, and adds them up."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import torch

from . import _native
from ._arrays import Operands
from ._torch_team import Team
from .util import PlatoonError

_MOST_DIMENSIONS = 16
# The entries come from valid tensors of the same shape, and need no check. Newer releases of
# PyTorch warn unless the caller chooses.
_UNCHECKED = {"check_invariants": False} if torch.__version__ >= (2, 0) else {}
# PyTorch 2.11 warns even then.
warnings.filterwarnings("ignore", "Sparse invariant checks", module=__name__)


def _gather_rows(team: Team, mine: Any, rows: list[int]) -> Any:
    whole = mine.new_empty(sum(rows), *mine.shape[1:])
    counts = [count * mine.shape[1:].numel() for count in rows]
    with Operands() as operands:
        team.finish(team.nonblocking.all_gather(operands.read(mine), operands.write(whole), counts))
    return whole


def _count_entries(team: Team, mine: Any) -> list[int]:
    """The number of entries on each rank. Every rank raises if the shapes differ."""
    shape = [*mine.shape, *[-1] * _MOST_DIMENSIONS][:_MOST_DIMENSIONS]
    header = torch.tensor([[mine._nnz(), mine.sparse_dim(), *shape]], device="cpu")
    headers = _gather_rows(team, header, [1] * team.blocking.size)
    if not (headers[:, 1:] == header[:, 1:]).all():
        raise PlatoonError(
            "ranks disagree about the shape of a sparse tensor in all_reduce; the group's rank "
            f"{team.blocking.rank} has {tuple(mine.shape)}, sparse in {mine.sparse_dim()} of them"
        )
    counts: list[int] = headers[:, 0].tolist()
    return counts


def all_reduce(team: Team, tensor: Any, op: _native.Op) -> Callable[..., None]:
    """A function that runs the all-reduce, in host memory since the sizes depend on the data."""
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
