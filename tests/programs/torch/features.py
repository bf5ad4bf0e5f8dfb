"""Run on three workers, with PyTorch 2: the parts of PyTorch that are built on a back end."""

import copy
import json
import warnings
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import torch.distributed.checkpoint as checkpoint
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

import platoon.torch  # noqa: F401

dist.init_process_group("platoon")
rank, world = dist.get_rank(), dist.group.WORLD
torch.manual_seed(0)
MODEL = torch.nn.Sequential(
    torch.nn.Linear(8, 600), torch.nn.BatchNorm1d(600), torch.nn.Tanh(),
    torch.nn.Linear(600, 600), torch.nn.Tanh(), torch.nn.Linear(600, 1),
)  # fmt: skip


def new_ddp(group):
    return DistributedDataParallel(copy.deepcopy(MODEL), process_group=group, bucket_cap_mb=1)


def train(model, steps=4):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.002)
    generator = torch.Generator().manual_seed(rank)
    for _ in range(steps):
        optimizer.zero_grad()
        model(torch.randn(16, 8, generator=generator)).square().mean().backward()
        optimizer.step()


def check_compiled_ddp():
    expected, ddp = new_ddp(dist.new_group(backend="gloo")), new_ddp(world)
    train(expected)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Dynamo does not know how to trace")
        train(torch.compile(ddp, backend="aot_eager"))
    assert_close(ddp.state_dict(), expected.state_dict())


def check_collectives_in_a_compiled_function():
    @torch.compile(backend="aot_eager")
    def twice_reduced(tensor):
        tensor = functional.all_reduce(tensor + 1, "sum", world) * 2
        dist.all_reduce(tensor, async_op=True).wait()
        return tensor + 1

    for value in range(3):
        assert twice_reduced(torch.tensor([float(value)])) == 18 * (value + 1) + 1


def check_functional_collectives():
    table = torch.arange(12.0).reshape(6, 2)
    mine = table.split(2)[rank]
    both = functional.all_reduce_coalesced([table, mine], "sum", world)
    results = [
        (functional.all_reduce(table, "max", world), table),
        (functional.broadcast(table * rank, 2, world), 2 * table),
        (functional.all_gather_tensor(mine, 0, world), table),
        (functional.reduce_scatter_tensor(table, "sum", 0, world), 3 * mine),
        (functional.all_to_all_single(table, None, None, world), mine.repeat(3, 1)),
        (both[0], 3 * table),
        (both[1], sum(table.split(2))),
    ]
    for result, expected in reversed(results):
        assert_close(result + 0, expected)


def check_a_checkpoint_saved_during_training():
    ddp, for_saving = new_ddp(world), dist.new_group()
    for folder, group, steps_meanwhile in ("own-group", for_saving, 20), ("default-group", None, 0):
        state = copy.deepcopy(ddp.module.state_dict())
        dist.broadcast_object_list(shared := [state])  # each rank has its own batch statistics
        saving = checkpoint.async_save(shared[0], checkpoint_id=folder, process_group=group)
        train(ddp, steps_meanwhile)
        saving.result()
        loaded = {name: torch.zeros_like(tensor) for name, tensor in state.items()}
        checkpoint.load(loaded, checkpoint_id=folder)
        assert_close(loaded, shared[0])


def check_the_profilers_trace():
    ddp = new_ddp(world)
    with torch.profiler.profile(record_shapes=True) as profile:
        train(ddp, steps=2)
        dist.all_gather_into_tensor(torch.empty(15), torch.ones(5))
    profile.export_chrome_trace(f"trace{rank}.json")
    events = json.loads(Path(f"trace{rank}.json").read_text())["traceEvents"]
    ours = {event["name"]: event for event in events if event["name"].startswith("platoon:")}
    assert ours.keys() == {"platoon:all_reduce", "platoon:broadcast", "platoon:all_gather"}
    assert ours["platoon:all_gather"]["args"]["Input Dims"] == [[5]]
    assert all(event["dur"] > 0 for event in ours.values())


for name, check in list(globals().items()):
    if name.startswith("check_"):
        print(name, flush=True)
        check()
dist.destroy_process_group()
print("all checked")
