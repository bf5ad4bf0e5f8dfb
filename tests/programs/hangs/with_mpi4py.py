import faults
from mpi4py import MPI

MPI.COMM_WORLD.Barrier()
print("training", flush=True)
for step in range(100_000):
    if step == 3:
        faults.strike("step")
    MPI.COMM_WORLD.allreduce(step)
