"""A worker that checks platoon.ops. Its argument names the check; three ranks run it."""

import sys
import warnings

import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.testing import assert_allclose, assert_array_equal
from pytensor.graph.replace import graph_replace, vectorize_graph

import platoon
from platoon.ops import AllReduceMax, AllReduceMin, AllReduceProd, AllReduceSum

warnings.filterwarnings("error", "Numba will use object mode")
worker = platoon.Worker()
rank = worker.global_rank
REDUCTIONS = {
    AllReduceSum: np.sum,
    AllReduceProd: np.prod,
    AllReduceMax: np.max,
    AllReduceMin: np.min,
}


def refuses(call):
    try:
        call()
    except TypeError:
        return True
    return False


def values():
    table = np.arange(1, 19).reshape(3, 2, 3) % 5 + 1
    matrix, number = pt.fmatrix(), pt.lscalar()
    outputs = [reduce(src) for reduce in REDUCTIONS for src in (matrix, matrix.T, number)]
    results = iter(pytensor.function([matrix, number], outputs)(table[rank].astype("f4"), rank + 2))
    for reference in REDUCTIONS.values():
        whole = reference(table, axis=0).astype("f4")
        for expected in whole, whole.T, np.asarray(reference([2, 3, 4])):
            assert_array_equal(next(results), expected, strict=True)

    # As the Python Platoon's scripts call it.
    src, dest = pytensor.shared(np.ones(2)), pytensor.shared(np.zeros(2))
    updates = [(dest, AllReduceSum(src, dest, worker)), (src, AllReduceSum(src, src) / 2)]
    step = pytensor.function([], [], updates=updates, accept_inplace=True)
    step()
    step()
    assert_array_equal([src.get_value(), dest.get_value()], [[2.25] * 2, [4.5] * 2])
    assert refuses(lambda: AllReduceSum(src, pytensor.shared(np.zeros(2, "i4"))))
    assert refuses(lambda: AllReduceSum(src, worker="me"))


def finite_differences(function, point):
    """Of the sum over the ranks of function(point), for each element of this rank's point."""
    slopes = np.zeros_like(point)
    for mover, index in np.ndindex(3, point.size):
        step = 1e-6 * np.eye(point.size)[index] * (rank == mover)
        change = worker.all_reduce(function(point + step) - function(point - step), "sum")
        if rank == mover:
            slopes[index] = change / 2e-6
    return slopes


def gradients():
    random = np.random.default_rng(rank)
    x, weights = pt.dvector(), random.normal(size=5)
    smooth = random.normal(size=5)
    with_zeros = smooth * [rank != 0, rank == 0, 0, 1, 1]
    for reduce in REDUCTIONS:
        cost = (weights * pt.sin(reduce(x) + x)).sum()
        gradient = pytensor.grad(cost, x)
        of_gradient = (weights * gradient**2).sum()
        outputs = [cost, gradient, of_gradient, pytensor.grad(of_gradient, x)]
        run = pytensor.function([x], outputs)
        cases = [(smooth, 0), (smooth, 2), *[(with_zeros, 0)] * (reduce is AllReduceProd)]
        for point, place in cases:
            slopes = finite_differences(lambda at, run=run, place=place: run(at)[place], point)
            assert_allclose(run(point)[place + 1], slopes, rtol=1e-5, atol=1e-6)

    x = pt.fvector()
    shares = [pytensor.grad(reduce(x).sum(), x) for reduce in REDUCTIONS]
    assert {share.dtype for share in shares} == {"float32"}
    *_, of_max, of_min = pytensor.function([x], shares)(np.float32([1, rank > 0]))
    assert_array_equal([of_max, of_min], [[1, 1.5 * (rank > 0)], [1, 3 * (rank == 0)]])


def rewrites():
    x, ones = pt.dvector(), np.ones(2)

    def check(outputs, expected):
        assert_allclose(pytensor.function([x], outputs)(ones), np.outer(expected, ones))
        assert_array_equal(ones, 1)

    # On rank 0 alone, the inputs become equal, and the last result is not needed.
    check(
        [AllReduceSum(x * rank), AllReduceSum(x * (2 * rank)), rank * AllReduceSum(x)],
        [3, 6, 3 * rank],
    )
    # On rank 0 alone, the input is a constant.
    run = pytensor.function([x], AllReduceSum(x.sum() if rank else 5.0 * np.ones(())) + x)
    assert_array_equal([run(ones), run(2 * ones)], [[10, 10], [15, 15]])
    # Each rank lists the outputs in another order, and rank 1 needs only the shape of one.
    sums = [AllReduceSum(x * factor) for factor in (1, 2, 3)]
    check([*sums[rank:], *sums[:rank]], np.roll([3, 6, 9], -rank))
    check([pt.ones_like(sums[0]) if rank == 1 else sums[0], sums[1]], [1 if rank == 1 else 3, 6])
    # The ranks' costs have their terms in different orders.
    terms = [(factor * one).sum() for factor, one in zip((1, 10, 100), sums, strict=True)]
    check([pytensor.grad(sum(terms[rank:] + terms[:rank]), x)], [963])
    # Intermediate values, which PyTensor may overwrite, are used before and after a reduction.
    inner = pt.exp(x - 1)
    first = AllReduceSum(inner)
    check([AllReduceSum(first * 2 + inner) + first, inner + 1, first, x], [24, 2, 3, 1])
    # A later reduction becomes the input of an earlier one.
    check([graph_replace(sums[0], {x: sums[2]})], [27])

    batch = pt.dmatrix()
    assert_array_equal(vectorize_graph(sums[1], {x: batch}).eval({batch: np.eye(2)}), 6 * np.eye(2))


def loops():
    x = pt.dvector()

    def step(state, fixed):
        of_rank = rank * AllReduceSum(state * 5) - rank * AllReduceSum(state * 5)
        return AllReduceSum(state) + of_rank + 0 * rank * AllReduceSum(fixed)

    before = AllReduceSum(x * 7)
    states = pytensor.scan(step, outputs_info=x, non_sequences=x, n_steps=3, return_updates=False)
    outputs = [before, states[-1], pytensor.grad(states[-1].sum(), x)]
    results = pytensor.function([x], outputs[rank:] + outputs[:rank])(np.ones(2))
    assert_allclose(results, np.outer(np.roll([21, 27, 27], -rank), [1, 1]))

    total = AllReduceSum(x)
    branch = pytensor.ifelse(pt.gt(x[0], 0), total, x)
    assert_array_equal(branch.eval({x: [rank]}), [3 if rank else 0])


globals()[sys.argv[1]]()
worker.barrier()
print("checked")
