"""A worker that trains on Fashion-MNIST with DistributedDataParallel, on CUDA tensors.

Its argument is the back end. The weights must end as those of a copy that trains alone on the
whole of each batch, and be the same on every rank. It needs examples/python in PYTHONPATH.
"""

import copy
import os
import sys

import fashion
import torch
import torch.distributed as dist
from torch.testing import assert_close

BATCH, STEPS = 120, 50

backend = sys.argv[1]
if backend == "platoon":
    import platoon.torch  # noqa: F401

device = torch.device("cuda", int(os.environ["PLATOON_DEVICE_INDEX"]))
torch.cuda.set_device(device)
torch.set_float32_matmul_precision("highest")
dist.init_process_group(backend)
rank, size = dist.get_rank(), dist.get_world_size()


def load(part, count):
    images, labels = (array[:count] for array in fashion.load(part))
    inputs = torch.from_numpy(fashion.inputs(images))
    return inputs.to(device), torch.from_numpy(labels).long().to(device)


def train(model, share):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.03, momentum=0.9)
    for inputs, labels in zip(*(tensor.split(BATCH) for tensor in training), strict=True):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs[share]), labels[share]).backward()
        optimizer.step()


# Each rank draws other weights, for DDP to replace. With ReLU, rounding errors could grow by jumps.
torch.manual_seed(rank)
model = torch.nn.Sequential(
    torch.nn.Linear(784, 128), torch.nn.Tanh(),
    torch.nn.Linear(128, 64), torch.nn.Tanh(), torch.nn.Linear(64, 10),
).to(device)  # fmt: skip
# Several buckets, so that all-reduces run beside the backward pass.
ddp = torch.nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.01)
alone = copy.deepcopy(model)
training = load("train", BATCH * STEPS)
train(ddp, slice(rank, None, size))
train(alone, slice(None))

assert_close(model.state_dict(), alone.state_dict(), rtol=0, atol=1e-4)
weights = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
dist.broadcast(first := weights.clone(), 0)
assert torch.equal(weights, first)

inputs, labels = load("t10k", 10000)
print(f"test accuracy {(model(inputs).argmax(1) == labels).float().mean().item():.2%}")
dist.destroy_process_group()
print("right")
