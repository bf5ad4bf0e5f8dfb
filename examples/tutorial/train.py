"""The script of docs/tutorial.md: plain DistributedDataParallel training, with checkpoints."""

import argparse
import os
import socket
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.functional import mse_loss

STEPS = 400
BATCH = 240  # samples in one step, over all workers
CHECKPOINT = Path("checkpoint.pt")

parser = argparse.ArgumentParser()
parser.add_argument("--fail-at", type=int, metavar="STEP", help="crash the last rank at this step")
args = parser.parse_args()
is_restart = os.environ["TORCHELASTIC_RESTART_COUNT"] != "0"

device = torch.device("cpu")
if torch.cuda.is_available():
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
rank, world_size = dist.get_rank(), dist.get_world_size()

torch.manual_seed(0)
inputs = torch.randn(STEPS, BATCH, 4).to(device)
targets = inputs.sum(-1, keepdim=True).sin()
model = torch.nn.Sequential(torch.nn.Linear(4, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
optimizer = torch.optim.Adam(model.to(device).parameters(), lr=0.01)

# Rank 0 reads the checkpoint for all ranks, so the hosts need not share a folder.
saved = [torch.load(CHECKPOINT, "cpu") if rank == 0 and CHECKPOINT.exists() else None]
dist.broadcast_object_list(saved)
steps_done = 0
if saved[0]:
    model.load_state_dict(saved[0]["model"])
    optimizer.load_state_dict(saved[0]["optimizer"])
    steps_done = saved[0]["step"]
ddp = torch.nn.parallel.DistributedDataParallel(model)
print(f"rank {rank} of {world_size} on {socket.gethostname()} starts after step {steps_done}")

for step in range(steps_done + 1, STEPS + 1):
    if step == args.fail_at and rank == world_size - 1 and not is_restart:
        raise RuntimeError(f"pretend failure at step {step}")
    share = (step - 1, slice(rank, None, world_size))
    optimizer.zero_grad()
    mse_loss(ddp(inputs[share]), targets[share]).backward()
    optimizer.step()

    if rank == 0 and step % 100 == 0:
        # A crash during the write must not spoil the previous checkpoint.
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
        torch.save(state, "checkpoint.tmp")
        os.replace("checkpoint.tmp", CHECKPOINT)
        print(f"step {step}: loss {mse_loss(model(inputs[0]), targets[0]):.4f}, saved")

if rank == 0:
    CHECKPOINT.rename("final.pt")  # the next run then starts from scratch
dist.barrier()
dist.destroy_process_group()
