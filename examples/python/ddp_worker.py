"""PyTorch's DistributedDataParallel on Platoon. Started again, it goes on from its checkpoint.

platoon-launcher ddp --cpu -n 4 --max-restarts 3 -w "--epochs 4"
"""

import argparse
import os

import fashion
import torch
import torch.distributed as dist

import platoon.torch

BATCH = 120  # of the whole job

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=4)
parser.add_argument("--checkpoint", default="checkpoint.pt")
args = parser.parse_args()

dist.init_process_group("platoon")
worker = platoon.Worker()
rank, size = dist.get_rank(), dist.get_world_size()
device = torch.device(f"cuda:{worker.device_index}" if "cuda" in worker.device else "cpu")
if device.type == "cuda":
    torch.cuda.set_device(device)

torch.manual_seed(1)
model = torch.nn.Sequential(torch.nn.Linear(784, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10))
model.to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.03, momentum=0.9)

# Only rank 0 touches the file, so the hosts need share no disk.
saved = [
    torch.load(args.checkpoint, "cpu") if rank == 0 and os.path.exists(args.checkpoint) else {}
]
dist.broadcast_object_list(saved)
if checkpoint := saved[0]:
    model.load_state_dict(checkpoint["model"])
    optimizer.load_state_dict(checkpoint["optimizer"])
ddp = torch.nn.parallel.DistributedDataParallel(model)

images, labels = fashion.load("train")
for epoch in range(checkpoint.get("epoch", 0) + 1, args.epochs + 1):
    # The order depends on the epoch alone, so a run that was interrupted learns the same.
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(epoch))
    for batch in order.split(BATCH):
        mine = batch[rank::size].numpy()
        scores = ddp(torch.from_numpy(fashion.inputs(images[mine])).to(device))
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(
            scores, torch.from_numpy(labels[mine]).long().to(device)
        ).backward()
        optimizer.step()

    dist.barrier()  # raises if a peer has failed, which on a GPU leaves wrong gradients behind
    if rank == 0:
        state = {"epoch": epoch, "model": model.state_dict(), "optimizer": optimizer.state_dict()}
        torch.save(state, args.checkpoint + ".new")
        os.replace(args.checkpoint + ".new", args.checkpoint)  # so it is never half written
        test_images, test_labels = fashion.load("t10k")
        guesses = model(torch.from_numpy(fashion.inputs(test_images)).to(device)).argmax(1).cpu()
        print(f"epoch {epoch}: test accuracy {(guesses.numpy() == test_labels).mean():.2%}")

dist.destroy_process_group()
