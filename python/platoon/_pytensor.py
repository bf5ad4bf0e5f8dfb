"""The PyTensor operation behind platoon.ops, and the rewrite that keeps the ranks' calls in step.

Each rank compiles its own graph, perhaps with constants of its own, and PyTensor takes every
operation for a pure function. So one rank could drop, merge or reorder what another does not.
"""

from __future__ import annotations

import graphlib
import heapq
import itertools
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.compile.mode import optdb
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import HasInnerGraph, Op
from pytensor.graph.replace import _vectorize_node
from pytensor.graph.rewriting.basic import GraphRewriter
from pytensor.link.numba.dispatch import basic as numba_dispatch

from .channel import Worker

Order = tuple[int, ...]


def _all_reduce(array: Any, reduction: str) -> Any:
    return Worker().all_reduce(np.asarray(array), reduction)


class AllReduce(Op):
    """No two are equal, so none are merged. `order` is the same on all ranks."""

    __props__ = ("reduction", "serial")
    _serials = itertools.count()
    _latest_of_user = 0

    def __init__(self, reduction: str, gradient_of: AllReduce | None = None) -> None:
        self.reduction = reduction
        self.serial = next(self._serials)
        self.order: Order = (self.serial,)
        if gradient_of is None:
            AllReduce._latest_of_user = self.serial
        else:
            # `grad` comes to the reductions in an order that depends on the rest of the graph.
            self.order = (self._latest_of_user, -gradient_of.serial, self.serial)

    def make_node(self, src: Any) -> Apply:
        src = pt.as_tensor_variable(src)
        return Apply(self, [src], [src.type()])

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        outputs[0][0] = _all_reduce(inputs[0], self.reduction)

    def infer_shape(self, *arguments: Any) -> Any:
        return arguments[-1]  # the inputs' shapes; older releases pass the graph first

    def do_constant_folding(self, fgraph: FunctionGraph, node: Apply) -> bool:
        return False

    def pullback(
        self, inputs: list[Variable], outputs: list[Variable], cotangents: list[Variable]
    ) -> list[Variable]:
        (src,), (result,), (cotangent,) = inputs, outputs, cotangents

        def count(condition: Variable) -> Variable:
            return AllReduce("sum", self)(condition.astype("int32"))

        total = AllReduce("sum", self)(cotangent)
        if self.reduction == "sum":
            return [total]
        if self.reduction == "prod":
            is_zero = pt.eq(src, 0)
            factor = pt.switch(is_zero, 1, src)
            of_others = AllReduce("prod", self)(factor) / factor
            return [pt.switch(count(is_zero) > is_zero, 0, total * of_others)]
        is_chosen = pt.eq(src, result)
        return [total * is_chosen / count(is_chosen).astype(total.dtype)]


def check_same_type(src: Variable, dest: Any) -> None:
    dest = pt.as_tensor_variable(dest)
    if (dest.dtype, dest.ndim) != (src.dtype, src.ndim):
        raise TypeError(f"src is a {src.type}, but dest is a {dest.type}")


class After(Op):
    """Its first input, once the others have been computed."""

    __props__ = ()
    view_map = {0: [0]}

    def make_node(self, value: Variable, *earlier: Variable) -> Apply:
        return Apply(self, [value, *earlier], [value.type()])

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        outputs[0][0] = inputs[0]

    def infer_shape(self, *arguments: Any) -> Any:
        return arguments[-1][:1]


class ChainReductions(GraphRewriter):
    """Makes each reduction an input of the next, and the last an input of the graph's output."""

    def apply(self, fgraph: FunctionGraph) -> None:
        nodes = _reducing_nodes(fgraph)
        if not nodes:
            return
        output = fgraph.get_output_client(0)[0]
        for earlier, node in itertools.pairwise([*nodes, output]):
            waiting = After()(node.inputs[0], *earlier.outputs)
            fgraph.change_node_input(node, 0, waiting, reason="chain_reductions")


def _order_of(op: Op) -> Order | None:
    """None unless it is a reduction, or holds one as a loop may."""
    if isinstance(op, AllReduce):
        return op.order
    inner = op.fgraph.toposort() if isinstance(op, HasInnerGraph) else []
    return min(filter(None, (_order_of(node.op) for node in inner)), default=None)


def _reducing_nodes(fgraph: FunctionGraph) -> list[Apply]:
    """By their `order`, as far as their inputs allow. Users can put a later one before another."""
    nodes = fgraph.toposort()
    orders = [_order_of(node.op) or () for node in nodes]
    if not any(orders):
        return []
    places = {node: place for place, node in enumerate(nodes)}
    sorter = graphlib.TopologicalSorter(
        {places[node]: [places[one.owner] for one in node.inputs if one.owner] for node in nodes}
    )
    sorter.prepare()
    ready: list[tuple[Order, int]] = []
    found = []
    while sorter.is_active():
        for place in sorter.get_ready():
            heapq.heappush(ready, (orders[place], place))
        order, place = heapq.heappop(ready)
        if order:
            found.append(nodes[place])
        sorter.done(place)
    return found


def _vectorize(op: AllReduce, node: Apply, batch: Variable) -> Apply:
    return op.make_node(batch)


def _numba_all_reduce(op: AllReduce, node: Apply, **_: Any) -> tuple[Any, str]:
    """As PyTensor's fallback, but without its warning, and the compiled graph can be cached."""
    reduction = op.reduction
    result_type = numba_dispatch.get_numba_type(node.outputs[0].type, layout="C")

    def all_reduce(array: Any) -> Any:
        with numba.objmode(result=result_type):
            result = _all_reduce(array, reduction)
        return result

    output = node.outputs[0]
    key = f"platoon_all_reduce_1_{reduction}_{output.dtype}_{output.ndim}"
    return numba_dispatch.numba_njit(all_reduce), key


def _numba_after(op: After, **_: Any) -> Any:
    def after(value: Any, *earlier: Any) -> Any:
        return value

    return numba_dispatch.numba_njit(after)


_vectorize_node.register(AllReduce, _vectorize)
numba_dispatch.register_funcify_and_cache_key(AllReduce)(_numba_all_reduce)
numba_dispatch.register_funcify_default_op_cache_key(After)(_numba_after)
# After inner graphs are inlined (-0.01) and work is moved out of loops (0.05), both of which go by
# the graph's structure, and before any rewrite that looks at values or shapes (0.1).
optdb.register(
    "platoon_chain_reductions",
    ChainReductions(),
    "fast_run",
    "fast_compile",
    "minimum_compile",
    position=0.08,
)
