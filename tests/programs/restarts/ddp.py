"""ddp.py FOLDER SECONDS [STEPS]: DDP with a checkpoint at every step, which takes SECONDS at least.

The pause stands for a GPU's work, so that test hosts can share a few cores. Rank 0 notes each step.
"""

import hashlib
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

folder, pause = Path(sys.argv[1]), float(sys.argv[2])
last_step = int(sys.argv[3]) if len(sys.argv) > 3 else sys.maxsize
dist.init_process_group("gloo")
rank = dist.get_rank()
(folder / f"pid{rank}").write_text(f"{os.getpid()} {os.uname().nodename}")

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(32, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1))
optimizer = torch.optim.AdamW(model.parameters())
step = 0
if (folder / "checkpoint").exists():
    step, weights, moments = torch.load(folder / "checkpoint")
    model.load_state_dict(weights)
    optimizer.load_state_dict(moments)
# DDP otherwise reorders its buckets after a process's first step, and with that the sums.
parallel = torch.nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)

while step < last_step:
    began = time.monotonic()
    torch.manual_seed(1000 * step + rank)
    inputs = torch.randn(16, 32)
    optimizer.zero_grad()
    (parallel(inputs) - inputs.sum(1, keepdim=True)).square().mean().backward()
    optimizer.step()
    time.sleep(pause)
    step += 1
    if rank == 0:
        torch.save((step, model.state_dict(), optimizer.state_dict()), folder / "next")
        os.replace(folder / "next", folder / "checkpoint")
        with (folder / "steps").open("a") as steps:
            print(os.getpid(), step, began, time.monotonic(), file=steps)

if rank == 0:
    weights = torch.cat([one.detach().flatten() for one in model.parameters()])
    (folder / "weights").write_text(hashlib.sha256(weights.numpy().tobytes()).hexdigest())
dist.destroy_process_group()
