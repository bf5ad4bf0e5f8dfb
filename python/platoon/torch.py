"""Importing this makes "platoon" a back end of torch.distributed."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import torch
import torch.distributed as dist
import torch.utils.dlpack

from . import _native
from ._arrays import NOTHING, Loan
from ._torch_cuda import finish_current_stream, on_stream
from ._torch_work import Work, on_host
from .channel import Worker
from .util import PlatoonError

__all__: list[str] = []

Tensor: TypeAlias = Any
Tensors: TypeAlias = list[Tensor]
# Starts an operation with the blocking or the nonblocking calls, and lends it its tensors.
Start: TypeAlias = Callable[[Any, Loan], Any]

_OPS = (
    (dist.ReduceOp.SUM, _native.Op.sum),
    (dist.ReduceOp.AVG, _native.Op.average),
    (dist.ReduceOp.MAX, _native.Op.max),
    (dist.ReduceOp.MIN, _native.Op.min),
    (dist.ReduceOp.PRODUCT, _native.Op.product),
)


def _op(options: Any) -> _native.Op:
    wanted = getattr(options, "reduceOp", dist.ReduceOp.SUM if options is None else options)
    for theirs, ours in _OPS:
        if wanted == theirs:
            return ours
    raise NotImplementedError("the platoon back end reduces with SUM, AVG, MAX, MIN or PRODUCT")


def _root(options: Any) -> int:
    root: int = getattr(options, "rootRank", options or 0)
    return root


def _counts(tensors: Tensors) -> list[int]:
    """Always given, since a rank cannot tell whether the others' tensors are all of one size."""
    return [tensor.numel() for tensor in tensors]


def _rows(tensor: Tensor, splits: Sequence[int] | None, ranks: int) -> list[int]:
    if not splits:
        return [tensor.numel() // ranks] * ranks
    return [rows * tensor.shape[1:].numel() for rows in splits]


def _joined(loan: Loan, tensors: Tensors) -> _native.View:
    return loan.read(torch.cat([tensor.detach().reshape(-1) for tensor in tensors]))


def _to_be_split(loan: Loan, tensors: Tensors) -> _native.View:
    counts = _counts(tensors)
    whole = tensors[0].new_empty(sum(counts))

    def split() -> None:
        for tensor, part in zip(tensors, whole.split(counts), strict=True):
            tensor.detach().copy_(part.view(tensor.shape))

    loan.at_end(split)
    return loan.write(whole)


class ProcessGroupPlatoon(dist.ProcessGroup):
    """PyTorch calls these methods from Python, and from C++ for DistributedDataParallel."""

    supports_splitting = False
    supports_coalescing = False

    def __init__(self, store: Any, rank: int, size: int, timeout: datetime.timedelta) -> None:
        super().__init__(rank, size)
        worker = Worker()
        if size > worker.global_size:
            raise PlatoonError(
                f"PyTorch asks for a group of {size}, but Platoon's job has {worker.global_size}; "
                "start the script with `platoon run`"
            )
        store.set(f"platoon/{rank}", str(worker.global_rank))
        members = [int(store.get(f"platoon/{member}")) for member in range(size)]
        self._blocking = worker.group(members)._group
        self._nonblocking = self._blocking.nonblocking()
        self._name = self._description = ""

    def _run(self, options: Any, inputs: Tensors, outputs: Tensors, start: Start) -> Work:
        # In older releases of PyTorch, options do not say whether the caller is about to wait.
        in_background = getattr(options, "asyncOp", True)
        tensors = inputs + outputs
        if tensors and tensors[0].is_cuda:
            return on_stream(
                lambda loan: start(self._blocking, loan), tensors, outputs, in_background
            )
        loan = Loan()
        return on_host(
            start(self._nonblocking if in_background else self._blocking, loan), loan, outputs
        )

    def barrier(self, opts: Any = None) -> Work:
        finish_current_stream()
        return self._run(opts, [], [], lambda calls, loan: calls.barrier())

    def broadcast(self, tensors: Tensors, opts: Any = None) -> Work:
        (tensor,) = tensors
        return self._run(
            opts, [], tensors, lambda calls, loan: calls.broadcast(loan.write(tensor), _root(opts))
        )

    def allreduce(self, tensors: Tensors | Tensor, opts: Any = None) -> Work:
        (tensor,) = tensors if isinstance(tensors, list) else [tensors]

        def start(calls: Any, loan: Loan) -> Any:
            view = loan.write(tensor)
            return calls.all_reduce(view, view, _op(opts))

        return self._run(opts, [], [tensor], start)

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> Work:
        return self._run(
            opts,
            [],
            tensors,
            lambda calls, loan: calls.grouped_all_reduce(loan.write_all(tensors), _op(opts)),
        )

    def reduce(self, tensors: Tensors, opts: Any = None) -> Work:
        (tensor,) = tensors

        def start(calls: Any, loan: Loan) -> Any:
            view = loan.write(tensor)
            return calls.reduce(
                view, view if self.rank() == _root(opts) else NOTHING, _op(opts), _root(opts)
            )

        return self._run(opts, [], tensors, start)

    def allgather(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        (parts,), (mine,) = outputs, inputs
        return self._run(
            opts,
            inputs,
            parts,
            lambda calls, loan: calls.all_gather(
                loan.read(mine), _to_be_split(loan, parts), _counts(parts)
            ),
        )

    def all_gather_single(self, output: Tensor, mine: Tensor, opts: Any = None) -> Work:
        return self._run(
            opts,
            [mine],
            [output],
            lambda calls, loan: calls.all_gather(loan.read(mine), loan.write(output), []),
        )

    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        return self._run(
            opts,
            inputs,
            outputs,
            lambda calls, loan: calls.grouped_all_gather(
                loan.read_all(inputs), loan.write_all(outputs)
            ),
        )

    def gather(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        (mine,), parts = inputs, outputs[0] if outputs else []

        def start(calls: Any, loan: Loan) -> Any:
            whole = _to_be_split(loan, parts) if parts else NOTHING
            return calls.gather(loan.read(mine), whole, _root(opts), [])

        return self._run(opts, inputs, parts, start)

    def gather_single(self, output: Tensor, mine: Tensor, opts: Any = None) -> Work:
        outputs = [output] if self.rank() == _root(opts) else []

        def start(calls: Any, loan: Loan) -> Any:
            return calls.gather(
                loan.read(mine), loan.write(output) if outputs else NOTHING, _root(opts), []
            )

        return self._run(opts, [mine], outputs, start)

    def scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any = None) -> Work:
        (mine,), parts = outputs, inputs[0] if inputs else []

        def start(calls: Any, loan: Loan) -> Any:
            whole = _joined(loan, parts) if parts else NOTHING
            return calls.scatter(whole, loan.write(mine), _root(opts), [])

        return self._run(opts, parts, outputs, start)

    def reduce_scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any = None) -> Work:
        (mine,), (parts,) = outputs, inputs
        return self._run(
            opts,
            parts,
            outputs,
            lambda calls, loan: calls.reduce_scatter(
                _joined(loan, parts), loan.write(mine), _op(opts), _counts(parts)
            ),
        )

    def reduce_scatter_single(self, mine: Tensor, whole: Tensor, opts: Any = None) -> Work:
        return self._run(
            opts,
            [whole],
            [mine],
            lambda calls, loan: calls.reduce_scatter(
                loan.read(whole), loan.write(mine), _op(opts), []
            ),
        )

    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        return self._run(
            opts,
            inputs,
            outputs,
            lambda calls, loan: calls.grouped_reduce_scatter(
                loan.read_all(inputs), loan.write_all(outputs), _op(opts)
            ),
        )

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        return self._run(
            opts,
            inputs,
            outputs,
            lambda calls, loan: calls.all_to_all(
                _joined(loan, inputs),
                _to_be_split(loan, outputs),
                _counts(inputs),
                _counts(outputs),
            ),
        )

    def all_to_all_single(
        self,
        output: Tensor,
        source: Tensor,
        output_splits: Sequence[int] | None,
        source_splits: Sequence[int] | None,
        opts: Any = None,
    ) -> Work:
        sent = _rows(source, source_splits, self.size())
        received = _rows(output, output_splits, self.size())
        return self._run(
            opts,
            [source],
            [output],
            lambda calls, loan: calls.all_to_all(
                loan.read(source), loan.write(output), sent, received
            ),
        )

    # Messages arrive in the order sent, so as with NCCL the tag does not count.
    def send(self, tensors: Tensors, destination: int, tag: int = 0) -> Work:
        (tensor,), loan = tensors, Loan()
        return on_host(self._nonblocking.send(loan.read(tensor), destination), loan, tensors)

    def recv(self, tensors: Tensors, source: int, tag: int = 0) -> Work:
        (tensor,), loan = tensors, Loan()
        return on_host(self._nonblocking.receive(loan.write(tensor), source), loan, tensors)

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> NoReturn:
        raise NotImplementedError("the platoon back end receives from one named rank; give src")

    # Their names in other releases of PyTorch.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    # The base class keeps these in a back end for each device, and this group is its own.
    def _get_backend(self, device: Any) -> ProcessGroupPlatoon:
        return self

    def getBackendName(self) -> str:
        return "platoon"

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description


_DEVICES = {"devices": ["cpu", "cuda"]} if torch.__version__ >= (2, 1) else {}
dist.Backend.register_backend("platoon", ProcessGroupPlatoon, **_DEVICES)
