"""Unchanged scripts of each framework train one model on two hosts."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.full

ROOT = Path(__file__).parent.parent.parent
PROGRAMS = ROOT / "tests/programs/frameworks"


def python_of(environment):
    return ROOT / f".venv-{environment}/bin/python"


def train(launcher, cluster, environment, script, *options, hosts="h1:1,h2:2", size=3, words=()):
    cluster.add("h1", "h2")
    command = [python_of(environment), PROGRAMS / script, *words]
    result = launcher.succeed("-H", hosts, "--cpu", *options, "--", *command, timeout=600)
    reports = [
        line.split()[1:]
        for rank in range(size)
        for line in result.lines_of(rank)
        if line.startswith("result ")
    ]
    weights = reports[0][2:]
    assert reports == [[str(rank), str(size), *weights] for rank in range(size)]
    assert [float(weight) for weight in weights] == pytest.approx([1] * 4, abs=0.1)
    assert "platoon: warning" not in result.err
    return result


@pytest.mark.parametrize("layout", ["given", "plain"])
def test_lightning(launcher, cluster, layout):
    """It refuses hosts of unequal size."""
    train(
        launcher, cluster, "torch", "with_lightning.py", hosts="h1:2,h2:2", size=4, words=[layout]
    )


def test_accelerate(launcher, cluster):
    train(launcher, cluster, "torch", "with_accelerate.py")


def test_deepspeed(launcher, cluster):
    train(launcher, cluster, "torch", "with_deepspeed.py")


def test_jax(launcher, cluster):
    train(launcher, cluster, "jax", "with_jax.py", "--framework", "jax")


def test_jax_does_not_dial_a_proxy_for_the_jobs_addresses(launcher, cluster):
    """Nothing listens at the proxy's port."""
    launcher.env |= {"https_proxy": "http://127.0.0.1:9", "no_proxy": "h1,h2"}
    train(launcher, cluster, "jax", "with_jax.py", "--framework", "jax")


def test_tensorflow(launcher, cluster):
    train(launcher, cluster, "tensorflow", "with_tensorflow.py", "--framework", "tensorflow")


@pytest.mark.parametrize("options", [["--framework", "horovod"], []], ids=["named", "found"])
def test_horovod(launcher, cluster, options):
    result = train(
        launcher, cluster, "horovod", "with_horovod.py", "-e", "UCX_TLS=tcp,self", *options
    )
    assert [result.lines_of(rank)[0] for rank in range(3)] == [
        "local 0 1",
        "local 0 2",
        "local 1 2",
    ]


HOROVOD_HANG = """
import signal, torch
import horovod.torch as hvd

hvd.init()
signal.pause() if hvd.rank() == 1 else hvd.allreduce(torch.ones(1))
"""


def test_horovods_reminders_do_not_put_off_the_stall_timeout(launcher):
    launcher.write("train.py", HOROVOD_HANG)
    options = ["--cpu", "-n", 2, "--stall-timeout", 30, "-e", "HOROVOD_STALL_CHECK_TIME_SECONDS=2"]
    result = launcher.run(*options, "--", python_of("horovod"), "train.py")
    assert "Missing ranks:" in result.err
    assert "no output and no collective progress for 30s" in result.err


def test_every_variable_of_torchrun_is_set(launcher, cluster):
    """The cluster lets torchrun look up this host's name."""
    launcher.write("show.py", "import json, os; print(json.dumps(list(os.environ)))")
    python = python_of("torch")
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2"]
    theirs = launcher.succeed(*torchrun, "show.py", program=python).out
    ours = launcher.succeed("--cpu", "--", python, "show.py").lines_of(0)[0]
    missing = set(json.JSONDecoder().raw_decode(theirs)[0]) - set(json.loads(ours))
    assert missing == {"TORCHELASTIC_SIGNALS_TO_HANDLE"}  # which only torchrun itself reads


RECORDED = """
import os
from torch.distributed.elastic.multiprocessing.errors import record

@record
def main():
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    raise ValueError("the loss is not a number")

main()
"""


@pytest.mark.parametrize("python", ["python3", pytest.param(python_of("torch"), id="current")])
def test_a_recorded_error_is_reported_though_it_was_never_printed(launcher, cluster, python):
    cluster.add("h1")
    launcher.write("train.py", RECORDED)
    result = launcher.run("-H", "h1", "--cpu", "--", python, "train.py")
    assert result.code == 1
    assert "| ValueError: the loss is not a number" in result.err
