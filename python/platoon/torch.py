"""Importing this makes "platoon" a back end of torch.distributed."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
import torch.distributed as dist
import torch.utils.dlpack

from . import _native, _torch_cuda, _torch_monitor, _torch_sparse
from ._arrays import NOTHING, Operands
from ._torch_compile import never_compiled
from ._torch_team import Team
from ._torch_work import (
    CoalescedWork,
    CollectiveWork,
    MessageWork,
    ReceiveWork,
    Start,
    Work,
    keep_for_ddp,
    profiled,
)
from .util import PlatoonError

__all__: list[str] = []

Tensor: TypeAlias = Any
Tensors: TypeAlias = list[Tensor]

_ANY_RANK = -1
_is_profiling = torch.autograd._profiler_enabled

_OPS = (
    (dist.ReduceOp.SUM, _native.Op.sum),
    (dist.ReduceOp.AVG, _native.Op.average),
    (dist.ReduceOp.MAX, _native.Op.max),
    (dist.ReduceOp.MIN, _native.Op.min),
    (dist.ReduceOp.PRODUCT, _native.Op.product),
    (dist.ReduceOp.BAND, _native.Op.bit_and),
    (dist.ReduceOp.BOR, _native.Op.bit_or),
    (dist.ReduceOp.BXOR, _native.Op.bit_xor),
)


def _op(options: Any) -> _native.Op:
    if options is None:
        return _native.Op.sum
    wanted = getattr(options, "reduceOp", options)
    for theirs, ours in _OPS:
        if wanted == theirs:
            return ours
    raise NotImplementedError(
        "the platoon back end reduces with SUM, AVG, MAX, MIN, PRODUCT, BAND, BOR or BXOR"
    )


def _plain_view(tensor: Tensor) -> _native.View | None:
    """A writable view of a tensor on the CPU, unless it needs what Operands does."""
    if tensor.is_cuda or tensor.layout is not torch.strided or tensor.dtype is torch.bool:
        return None
    if not tensor.is_contiguous() or tensor.is_conj() or tensor.is_neg():
        return None
    return _native.View(torch.utils.dlpack.to_dlpack(tensor), True, 0, False)


def _root(options: Any) -> int:
    root: int = getattr(options, "rootRank", options or 0)
    return root


def _listed(tensors: Tensors | Tensor) -> Tensors:
    """A group's own methods take one tensor as well as a list of one."""
    return tensors if isinstance(tensors, list) else [tensors]


def _counts(tensors: Tensors) -> list[int]:
    """Counts are always passed, since a rank cannot tell whether the others' sizes are equal."""
    return [tensor.numel() for tensor in tensors]


def _rows(tensor: Tensor, splits: Sequence[int] | None, ranks: int) -> list[int]:
    if not splits:
        return [tensor.numel() // ranks] * ranks
    return [rows * tensor.shape[1:].numel() for rows in splits]


def _joined(operands: Operands, tensors: Tensors) -> _native.View:
    return operands.read(torch.cat([tensor.detach().reshape(-1) for tensor in tensors]))


def _to_be_split(operands: Operands, tensors: Tensors) -> _native.View:
    counts = _counts(tensors)
    whole = tensors[0].new_empty(sum(counts))

    def split() -> None:
        for tensor, part in zip(tensors, whole.split(counts), strict=True):
            tensor.detach().copy_(part.view(tensor.shape))

    operands.at_end(split)
    return operands.write(whole)


def _check_like_inputs(outputs: list[Tensors], inputs: Tensors, ranks: int) -> None:
    wanted = [(tensor.shape, tensor.dtype) for tensor in inputs]
    got = [[(tensor.shape, tensor.dtype) for tensor in of_rank] for of_rank in outputs]
    if got != [wanted] * ranks:
        raise PlatoonError(
            f"all_gather_coalesced needs {ranks} lists of outputs, each with the shapes and types "
            "of its inputs"
        )


@never_compiled
class ProcessGroupPlatoon(dist.ProcessGroup):
    """PyTorch calls these methods from Python, and from C++ for DistributedDataParallel."""

    supports_splitting = False
    # Asked by batch_isend_irecv, which then returns a Work for each message, as with Gloo.
    supports_coalescing = False

    def __init__(self, store: Any, rank: int, size: int, timeout: datetime.timedelta) -> None:
        super().__init__(rank, size)
        self._team = Team(store, rank, size, timeout.total_seconds())
        self._streams = _torch_cuda.Streams(self._team.blocking)
        self._coalesced: list[Work] | None = None
        self._name = self._description = ""

    def _issue(self, name: str, tensors: Tensors, begin: Callable[..., Work], *args: Any) -> Work:
        work = profiled(name, tensors, begin, *args) if _is_profiling() else begin(*args)
        if self._coalesced is not None:
            self._coalesced.append(work)
        return work

    def _runs_at_once(self, options: Any) -> bool:
        """Whether `_run` would only make the blocking call, for tensors on the CPU."""
        return (
            not getattr(options, "asyncOp", True)
            and self._coalesced is None
            and not _is_profiling()
            and self._team.outermost_queue.is_empty()
        )

    def _run(
        self,
        name: str,
        options: Any,
        inputs: Tensors,
        outputs: Tensors,
        start: Start,
        start_waits: bool = False,
    ) -> Work:
        """With `start_waits`, the operation has ended by the time that `start` returns."""
        # In older releases of PyTorch, options do not say whether the caller is about to wait.
        in_background = getattr(options, "asyncOp", True)
        if self._coalesced is None and not _is_profiling():  # the usual case, kept short
            return self._begin(inputs, outputs, start, start_waits, in_background)
        return self._issue(
            name, inputs or outputs, self._begin, inputs, outputs, start, start_waits, in_background
        )

    def _begin(
        self,
        inputs: Tensors,
        outputs: Tensors,
        start: Start,
        start_waits: bool,
        in_background: bool,
    ) -> Work:
        team, tensors = self._team, inputs + outputs
        if tensors and tensors[0].is_cuda:
            team.order.queue.drain()
            work = self._streams.run(
                lambda operands: start(team.blocking, operands),
                tensors,
                outputs,
                in_background and not start_waits,
            )
            return keep_for_ddp(work) if in_background else work
        if in_background:
            return keep_for_ddp(CollectiveWork(team, outputs, start, start_waits))
        if team.outermost_queue.is_empty():
            operands = Operands()
            start(team.blocking, operands)
            operands.end()
        else:
            # This also applies inside a callback, so that Order can see why that thread is idle.
            CollectiveWork(team, outputs, start, start_waits).wait()
        return Work(outputs)

    def barrier(self, opts: Any = None, timeout: datetime.timedelta | None = None) -> Work:
        _torch_cuda.finish_current_stream()
        timeout = getattr(opts, "timeout", timeout)
        seconds = timeout.total_seconds() if timeout else 0  # PyTorch's default is negative
        if seconds <= 0:
            return self._run("barrier", opts, [], [], lambda calls, operands: calls.barrier())
        team = self._team
        return self._run(
            "barrier", opts, [], [], lambda *_: team.barrier_within(seconds), start_waits=True
        )

    def monitored_barrier(
        self, timeout: datetime.timedelta | None = None, wait_all_ranks: bool = False
    ) -> None:
        seconds = self._team.timeout if timeout is None else timeout.total_seconds()
        _torch_monitor.monitored_barrier(self, self._team, seconds, wait_all_ranks)

    def broadcast(self, tensors: Tensors | Tensor, opts: Any = None) -> Work:
        (tensor,) = tensors = _listed(tensors)
        return self._run(
            "broadcast",
            opts,
            [],
            tensors,
            lambda calls, operands: calls.broadcast(operands.write(tensor), _root(opts)),
        )

    def allreduce(self, tensors: Tensors | Tensor, opts: Any = None) -> Work:
        (tensor,) = tensors = _listed(tensors)
        op = _op(opts)
        # A loss or a metric is reduced at every step, and `_run` would take most of that time.
        if self._runs_at_once(opts) and (view := _plain_view(tensor)) is not None:
            self._team.blocking.all_reduce(view, view, op)
            return Work(tensors)
        if tensor.is_sparse:
            start = _torch_sparse.all_reduce(self._team, tensor, op)
            return self._run("sparse_all_reduce", opts, [], tensors, start, start_waits=True)

        def start_dense(calls: Any, operands: Operands) -> Any:
            view = operands.write(tensor)
            return calls.all_reduce(view, view, op)

        return self._run("all_reduce", opts, [], tensors, start_dense)

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> Work:
        return self._run(
            "all_reduce",
            opts,
            [],
            tensors,
            lambda calls, operands: calls.grouped_all_reduce(
                operands.write_all(tensors), _op(opts)
            ),
        )

    def reduce(self, tensors: Tensors | Tensor, opts: Any = None) -> Work:
        (tensor,) = tensors = _listed(tensors)

        def start(calls: Any, operands: Operands) -> Any:
            view = operands.write(tensor)
            return calls.reduce(
                view, view if self.rank() == _root(opts) else NOTHING, _op(opts), _root(opts)
            )

        return self._run("reduce", opts, [], tensors, start)

    def allgather(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        (parts,), (mine,) = outputs, inputs
        return self._run(
            "all_gather",
            opts,
            inputs,
            parts,
            lambda calls, operands: calls.all_gather(
                operands.read(mine), _to_be_split(operands, parts), _counts(parts)
            ),
        )

    def allgather_coalesced(
        self, outputs: list[Tensors], inputs: Tensors, opts: Any = None
    ) -> Work:
        """`outputs` has a list like `inputs` for each rank."""
        _check_like_inputs(outputs, inputs, self.size())
        parts = [part for of_rank in outputs for part in of_rank]
        return self._run(
            "all_gather",
            opts,
            inputs,
            parts,
            lambda calls, operands: calls.all_gather(
                _joined(operands, inputs), _to_be_split(operands, parts), []
            ),
        )

    def all_gather_single(self, output: Tensor, mine: Tensor, opts: Any = None) -> Work:
        return self._run(
            "all_gather",
            opts,
            [mine],
            [output],
            lambda calls, operands: calls.all_gather(
                operands.read(mine), operands.write(output), []
            ),
        )

    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        return self._run(
            "all_gather",
            opts,
            inputs,
            outputs,
            lambda calls, operands: calls.grouped_all_gather(
                operands.read_all(inputs), operands.write_all(outputs)
            ),
        )

    def gather(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        (mine,), parts = inputs, outputs[0] if outputs else []

        def start(calls: Any, operands: Operands) -> Any:
            whole = _to_be_split(operands, parts) if parts else NOTHING
            return calls.gather(operands.read(mine), whole, _root(opts), [])

        return self._run("gather", opts, inputs, parts, start)

    def gather_single(self, output: Tensor, mine: Tensor, opts: Any = None) -> Work:
        outputs = [output] if self.rank() == _root(opts) else []

        def start(calls: Any, operands: Operands) -> Any:
            return calls.gather(
                operands.read(mine), operands.write(output) if outputs else NOTHING, _root(opts), []
            )

        return self._run("gather", opts, [mine], outputs, start)

    def scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any = None) -> Work:
        (mine,), parts = outputs, inputs[0] if inputs else []

        def start(calls: Any, operands: Operands) -> Any:
            whole = _joined(operands, parts) if parts else NOTHING
            return calls.scatter(whole, operands.write(mine), _root(opts), [])

        return self._run("scatter", opts, parts, outputs, start)

    def reduce_scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any = None) -> Work:
        (mine,), (parts,) = outputs, inputs
        return self._run(
            "reduce_scatter",
            opts,
            parts,
            outputs,
            lambda calls, operands: calls.reduce_scatter(
                _joined(operands, parts), operands.write(mine), _op(opts), _counts(parts)
            ),
        )

    def reduce_scatter_single(self, mine: Tensor, whole: Tensor, opts: Any = None) -> Work:
        return self._run(
            "reduce_scatter",
            opts,
            [whole],
            [mine],
            lambda calls, operands: calls.reduce_scatter(
                operands.read(whole), operands.write(mine), _op(opts), []
            ),
        )

    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        return self._run(
            "reduce_scatter",
            opts,
            inputs,
            outputs,
            lambda calls, operands: calls.grouped_reduce_scatter(
                operands.read_all(inputs), operands.write_all(outputs), _op(opts)
            ),
        )

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        return self._run(
            "all_to_all",
            opts,
            inputs,
            outputs,
            lambda calls, operands: calls.all_to_all(
                _joined(operands, inputs),
                _to_be_split(operands, outputs),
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
            "all_to_all",
            opts,
            [source],
            [output],
            lambda calls, operands: calls.all_to_all(
                operands.read(source), operands.write(output), sent, received
            ),
        )

    # Messages are matched by peer and tag, and take no turn among the collectives.
    def send(self, tensors: Tensors, destination: int, tag: int = 0) -> Work:
        return self._issue("send", tensors, self._send, tensors, destination, tag)

    def recv(self, tensors: Tensors, source: int, tag: int = 0) -> Work:
        return self._issue("recv", tensors, self._receive, tensors, source, tag)

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> Work:
        return self._issue("recvAnySource", tensors, self._receive, tensors, _ANY_RANK, tag)

    def _send(self, tensors: Tensors, destination: int, tag: int) -> Work:
        (tensor,), operands = tensors, Operands()
        started = self._team.blocking.send_tagged(operands.read(tensor), destination, tag)
        awaited = f"the group's rank {destination} to receive tag {tag}"
        return MessageWork(self._team, tensors, started, operands, awaited)

    def _receive(self, tensors: Tensors, source: int, tag: int) -> Work:
        (tensor,), operands = tensors, Operands()
        started = self._team.blocking.receive_tagged(operands.write(tensor), source, tag)
        sender = "any rank" if source == _ANY_RANK else f"the group's rank {source}"
        return ReceiveWork(self._team, tensors, started, operands, f"{sender} to send tag {tag}")

    # Operations start at once even between these two calls, since none holds up a later message.
    # PyTorch 2 passes a device; before 2.1 it also passes a list of Works to _end_coalescing.
    def _start_coalescing(self, *_: Any) -> None:
        self._coalesced = []

    def _end_coalescing(self, *_: Any) -> Work:
        parts, self._coalesced = self._coalesced or [], None
        return CoalescedWork(parts)

    def set_timeout(self, timeout: datetime.timedelta) -> None:
        self._team.set_timeout(timeout.total_seconds())

    def shutdown(self) -> None:
        self._team.close()

    def abort(self) -> None:
        self._team.abort("aborted a PyTorch process group")
        self._team.close()

    # The names of the same methods in other releases of PyTorch.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single
    _set_default_timeout = set_timeout

    # The base class has a back end for each device. This group is its own back end for all.
    def _get_backend(self, device: Any) -> ProcessGroupPlatoon:
        return self

    get_backend = _get_backend

    @property
    def _device_types(self) -> list[Any]:
        """Checkpoints and monitored_barrier look for the CPU here.

        It is empty while PyTorch makes the group, or PyTorch would attach a C++-only recorder.
        """
        is_made = self in dist.distributed_c10d._world.pg_map
        return [torch.device("cpu"), torch.device("cuda")] if is_made else []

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

    # Older releases, such as 2.4, do not route these through the four methods above.
    group_name, _set_group_name = property(getGroupName), setGroupName
    group_desc, _set_group_desc = property(getGroupDesc), setGroupDesc


_DEVICES = {"devices": ["cpu", "cuda"]} if torch.__version__ >= (2, 1) else {}
dist.Backend.register_backend("platoon", ProcessGroupPlatoon, **_DEVICES)
