"""Trains a small model with DDP, and resumes from its checkpoint.

With `fail RANK` that rank raises an error in the first attempt, and with `hang RANK` it stays away.
"""

import os
import signal
import sys

import torch
import torch.distributed as dist


def misbehave(how):
    if how == "fail":
        raise ValueError("a bad batch")
    print("staying away")
    signal.pause()  # the line that hangs


dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
first_step = 0
if os.path.exists("checkpoint.pt"):
    first_step, state = torch.load("checkpoint.pt")
    model.load_state_dict(state)
for step in range(first_step, 6):
    if (
        step == 3
        and sys.argv[2:] == [str(rank)]
        and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0"
    ):
        misbehave(sys.argv[1])
    optimizer.zero_grad()
    model(torch.full((2, 4), 0.1 * (rank + step))).square().mean().backward()
    optimizer.step()
    if rank == 0:
        torch.save((step + 1, model.state_dict()), "checkpoint.pt")
    dist.barrier()
print(f"rank {rank} of {dist.get_world_size()} has {model.module.weight.sum().item():.6f}")
dist.destroy_process_group()
