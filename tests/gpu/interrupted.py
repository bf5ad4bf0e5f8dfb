"""Run on three workers. Rank 0 is interrupted in a call on a JAX array, which has yet to be read.

Its peers join that call only after rank 0 has dropped the array and made another.
"""

import signal

import jax
import numpy as np
from driver_array import DriverArray

import platoon


def interrupt_the_wait(number, frame):
    if frame.f_code.co_name == "end_in_stream":
        signal.setitimer(signal.ITIMER_REAL, 0)
        raise KeyboardInterrupt


worker = platoon.Worker()
ones, device = np.ones(100, "f4"), jax.devices()[worker.device_index]
total = DriverArray.of(ones, device.id)
worker.all_reduce(total, "+", total)
if worker.global_rank == 0:
    signal.signal(signal.SIGALRM, interrupt_the_wait)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    with np.testing.assert_raises(KeyboardInterrupt):
        worker.all_reduce(jax.device_put(ones, device), "+", total)
    in_its_place = np.asarray(jax.device_put(-ones, device))
    for peer in 1, 2:
        worker.send(ones, peer)
else:
    worker.receive(ones, 0)
    worker.all_reduce(jax.device_put(ones, device), "+", total)
worker.barrier()
assert (total.get() == 3).all()
worker.all_reduce(total, "+", total)
assert not platoon._gpu_arrays._abandoned
print("right")
