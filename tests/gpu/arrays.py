"""A worker that runs the Python calls and the rules on GPU arrays, and checks them in NumPy.

Its argument names the arrays: "torch", "cupy", "jax", or "dlpack" for those of
stand_ins/driver_array.py, which need nothing but the driver.
"""

import contextlib
import functools
import os
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal, assert_raises_regex

import platoon
from platoon.training import global_dynamics

library = sys.argv[1]
worker = platoon.Worker()
rank, size = worker.global_rank, worker.global_size


def driver_arrays():
    """Called after any other library is imported, so that no stand-in can pass for that one."""
    sys.path.append(str(Path(__file__).with_name("stand_ins")))
    from driver_array import DriverArray

    return lambda values: DriverArray.of(values, worker.device_index), DriverArray.get


if library == "torch":
    import torch

    torch.cuda.set_device(worker.device_index)
    torch.cuda.set_stream(torch.cuda.Stream())
    upload, download = lambda values: torch.from_numpy(values).cuda(), lambda x: x.cpu().numpy()
    other_stream = torch.cuda.Stream()
    in_other_stream = functools.partial(torch.cuda.stream, other_stream)
elif library == "cupy":
    import cupy

    cupy.cuda.Device(worker.device_index).use()
    (stream := cupy.cuda.Stream(non_blocking=True)).use()
    upload, download = cupy.asarray, cupy.ndarray.get
    other_stream = cupy.cuda.Stream(non_blocking=True)

    @contextlib.contextmanager
    def in_other_stream():
        other_stream.use()
        yield
        assert cupy.cuda.get_current_stream() == other_stream
        stream.use()

elif library == "jax":
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # workers may share the GPU
    import jax

    jax.config.update("jax_enable_x64", True)
    jax_device = jax.devices("gpu")[worker.device_index]
    upload, download = driver_arrays()  # for results, which JAX's arrays cannot take
else:
    upload, download = driver_arrays()

# Small whole numbers and an alpha of 1/2, so that every result is exact.
KINDS = (1500, "f4"), (7, "f2"), (3, "f8"), (5, "c8")
TABLE = np.arange(12, dtype="f4").reshape(3, 4)


def as_input(values):
    return jax.device_put(values, jax_device) if library == "jax" else upload(values)


def values(seed):
    random = np.random.default_rng(seed)
    return [random.integers(-8, 8, count).astype(dtype) for count, dtype in KINDS]


def on_gpu(seed):
    return [upload(array) for array in values(seed)]


def check(arrays, expected):
    for array, wanted in zip(arrays, expected, strict=True):
        assert_array_equal(download(array), wanted)


totals = [sum(arrays) for arrays in zip(*map(values, range(size)), strict=True)]


def check_inputs_that_are_dropped():
    """Each input is freed as its call returns, and its library puts the next one in its place."""
    for calls in worker, worker.nonblocking:
        results = [on_gpu(0) for _ in range(5)]
        started = [
            calls.all_reduce(as_input((step * array).astype(array.dtype)), "+", result)
            for step in range(5)
            for array, result in zip(values(rank), results[step], strict=True)
        ]
        if calls is worker.nonblocking:
            for handle in started:
                handle.wait()
        for step in range(5):
            check(results[step], [step * total for total in totals])


def check_messages():
    got = upload(0 * TABLE)
    receiving = worker.nonblocking.receive(got, (rank - 1) % size)
    worker.send(as_input(TABLE + rank), (rank + 1) % size)
    check([receiving.wait()], [TABLE + (rank - 1) % size])


def check_results_in_place():
    mine = on_gpu(rank)
    worker.all_reduce(mine[0], "+", mine[0])
    check(mine[:1], totals[:1])
    worker.nonblocking.grouped_all_reduce(mine[1:], "+").wait()
    check(mine, totals)


def check_new_results():
    check([worker.all_gather(upload(TABLE))], [np.tile(TABLE, (size, 1))])
    check([worker.all_reduce(upload(TABLE).T, "+")], [size * TABLE.T])


def check_copies_and_streams():
    """Columns go through a copy. Once a handle is done, any stream may use the result."""
    columns = upload(TABLE).T
    check([worker.all_reduce(columns, "+", columns)], [size * TABLE.T])
    for step in range(5):
        columns = upload(TABLE + step).T
        handle = worker.nonblocking.all_reduce(columns, "+", columns)
        with in_other_stream():
            handle.wait()
        check([upload(TABLE), columns], [TABLE, size * (TABLE.T + step)])


def check_another_current_device():
    """CuPy copies to the current device, whichever an array is on."""
    columns = upload(TABLE).T
    other = (worker.device_index + 1) % cupy.cuda.runtime.getDeviceCount()
    cupy.cuda.Device(other).use()
    worker.all_reduce(columns, "+", columns)
    gathered = worker.all_gather(columns)
    assert cupy.cuda.Device().id == other
    cupy.cuda.Device(worker.device_index).use()
    check([columns, gathered], [size * TABLE.T, np.tile(size * TABLE.T, (size, 1))])


def check_refusals():
    with assert_raises_regex(TypeError, "pass one as dest"):
        worker.all_reduce(as_input(TABLE), "+")
    if library == "jax":
        with assert_raises_regex(ValueError, "JAX array is read-only"):
            worker.all_reduce(upload(TABLE), "+", as_input(TABLE))


def check_rules():
    rule = global_dynamics.SumSGD()
    rule.make_rule(mine := on_gpu(rank))
    rule()
    check(mine, totals)

    rule = global_dynamics.EASGD()
    rule.make_rule(mine := on_gpu(rank), central := on_gpu(99), 0.5)
    rule()
    check(mine, [(x + y) / 2 for x, y in zip(values(rank), values(99), strict=True)])
    check(central, [y + (x - size * y) / 2 for x, y in zip(totals, values(99), strict=True)])

    rule = global_dynamics.Downpour()
    rule.make_rule(mine := on_gpu(50), accumulated := on_gpu(rank), central := on_gpu(99))
    rule()
    check(mine + central, 2 * [y + x for x, y in zip(totals, values(99), strict=True)])
    check(accumulated, [0 * total for total in totals])


def check_central_parameters():
    worker.init_shared_params(on_gpu(99), platoon.param_sync.EASGD(0.5))
    worker.barrier()
    worker.init_shared_params(mine := on_gpu(rank), platoon.param_sync.EASGD(0.5))
    if rank == 0:
        worker.sync_params()
    worker.barrier()
    worker.copy_to_local()
    check(mine, [(x + y) / 2 for x, y in zip(values(0), values(99), strict=True)])


check_inputs_that_are_dropped()
check_messages()
check_results_in_place()
if library in ("torch", "cupy"):
    check_new_results()
    check_copies_and_streams()
else:
    check_refusals()
if library == "cupy":
    check_another_current_device()
check_rules()
check_central_parameters()
print("right")
