import faults
import jax
import numpy as np
from jax.experimental import multihost_utils

jax.distributed.initialize()
mesh = jax.sharding.Mesh(np.array(jax.devices()), "data")
split = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("data"))
mean = jax.jit(lambda batch: batch.mean())
multihost_utils.sync_global_devices("start")
print("training", flush=True)
for step in range(6 if faults.SECONDS else 100_000):
    batch = jax.make_array_from_process_local_data(split, np.ones(4, np.float32))
    if step == 3:
        faults.strike("step")
    loss = float(mean(batch))
    if step == 3:
        faults.strike("gather")
    multihost_utils.process_allgather(np.float32(loss))
