"""Failures of real PyTorch jobs."""

import os
import re

import pytest

pytestmark = pytest.mark.full

# With STOP_AT set, the first attempt waits at that step, some way past its last checkpoint.
TRAIN = """
import hashlib, os, signal, socket
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank, attempt = dist.get_rank(), int(os.environ["TORCHELASTIC_RESTART_COUNT"])
torch.manual_seed(0)
layers = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
optimizer = torch.optim.SGD(layers.parameters(), lr=0.05, momentum=0.9)
path, first_step = os.environ["PLATOON_JOB_ID"] + ".pt", 0
if os.path.exists(path):
    saved = torch.load(path)
    layers.load_state_dict(saved["layers"])
    optimizer.load_state_dict(saved["optimizer"])
    first_step = saved["step"]
model = torch.nn.parallel.DistributedDataParallel(layers)
print("from", first_step, "on", socket.gethostname())

for step in range(first_step, 40):
    if attempt == 0 and str(step) == os.environ.get("STOP_AT"):
        print("midway")
        signal.pause()
    batch = torch.randn(16, 8, generator=torch.Generator().manual_seed(2 * step + rank))
    optimizer.zero_grad()
    (model(batch) - batch.sum(1, keepdim=True).sin()).square().mean().backward()
    optimizer.step()
    if rank == 0 and step % 10 == 9:
        state = {"layers": layers.state_dict(), "optimizer": optimizer.state_dict()}
        torch.save(state | {"step": step + 1}, path + ".new")
        os.replace(path + ".new", path)

weights = torch.nn.utils.parameters_to_vector(layers.parameters()).detach()
print(hashlib.sha256(weights.numpy().tobytes()).hexdigest())
dist.barrier()
dist.destroy_process_group()
"""


def test_training_that_loses_a_host_ends_on_a_spare_with_the_same_weights(launcher, cluster):
    h1, _, _ = cluster.add("h1", "h2", "spare")
    launcher.write("train.py", TRAIN)
    options = ["-H", "h1,h2,spare", "--spares", "1", "--max-restarts", "1", "--host-timeout", "4"]
    command = [*options, "--cpu", "--", "python3", "train.py"]
    (_, undisturbed) = launcher.succeed(*command).lines_of(0)

    job = launcher.start(*command, env={"STOP_AT": "25"})
    job.wait_for("midway", 2)
    h1.unplug()
    result = job.finish()
    assert result.code == 0, result.err
    assert "attempt 0 failed: h1: no answer" in result.err
    assert result.lines_of(0) == ["from 0 on h1", "midway", "from 20 on spare", undisturbed]
    assert result.lines_of(1) == ["from 0 on h2", "midway", "from 20 on h2", undisturbed]


SLOW_EXIT = """
import atexit, contextlib, signal, socket
import torch
import torch.distributed as dist

# Gloo aborts if its descriptors are closed, or its listening socket is shut down.
def hang_up():
    for fd in range(3, 1000):
        with contextlib.suppress(OSError):
            connection = socket.fromfd(fd, socket.AF_INET, socket.SOCK_STREAM)
            connection.getpeername()
            connection.shutdown(socket.SHUT_RDWR)

dist.init_process_group("gloo")
dist.barrier()
if dist.get_rank() == 2:
    atexit.register(signal.pause)
    atexit.register(hang_up)
    torch.ones(2) @ torch.ones(3)
dist.all_reduce(torch.ones(1))
"""

CURRENT_RELEASE = os.path.join(os.path.dirname(__file__), "../../.venv-full/bin/python")


@pytest.mark.parametrize("python", ["python3", pytest.param(CURRENT_RELEASE, id="current")])
def test_gloo_s_errors_are_known_for_consequences(launcher, python):
    launcher.write("train.py", SLOW_EXIT)
    result = launcher.run("--cpu", "-n", "3", "--", python, "train.py")
    report = result.err[result.err.index("the job failed") :]
    assert report.startswith("the job failed: rank 2 "), result.err
    assert re.search(r"\| .*RuntimeError: inconsistent tensor size", report)
    assert "failed as a consequence: rank" in report, result.err


LATE_GROUP = """
import os, select
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
pid = torch.tensor(os.getpid())
dist.broadcast(pid, 0)
first = os.pidfd_open(pid.item())
dist.barrier()
if dist.get_rank() != 0:
    select.select([first], [], [])
    dist.new_group([1, 2])
"""


@pytest.mark.parametrize("python", ["python3", pytest.param(CURRENT_RELEASE, id="current")])
def test_a_store_that_ended_with_rank_0_is_explained(launcher, python):
    launcher.write("train.py", LATE_GROUP)
    result = launcher.run("--cpu", "-n", "3", "--", python, "train.py")
    assert result.code == 1
    assert "hint: it needed PyTorch's store, which ended when rank 0 exited" in result.err
