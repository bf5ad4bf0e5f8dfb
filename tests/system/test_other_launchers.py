"""Real launchers inside Platoon's command, and around it."""

import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SIZE = "import os\nprint('size', os.environ['WORLD_SIZE'])\n"

# torchrun looks up its host's name.
pytestmark = pytest.mark.usefixtures("cluster")


@pytest.mark.parametrize(
    "inner",
    [
        "mpiexec.mpich -n 2 python train.py",
        *(
            pytest.param(command, marks=pytest.mark.full)
            for command in (
                "torchrun --standalone --nproc-per-node 2 train.py",
                "python -m torch.distributed.run --standalone --nproc_per_node=2 train.py",
                "accelerate launch --cpu --num_processes 2 train.py",
            )
        ),
    ],
)
def test_a_launcher_in_the_command_gets_a_line_that_runs_one_job(launcher, build_dir, inner):
    launcher.write("train.py", SIZE)
    launcher.env["PATH"] = f"{ROOT}/.venv-torch/bin:{launcher.env['PATH']}:{build_dir}/bin"
    warning = launcher.run("--cpu", "-n", "2", "--", *inner.split()).err.splitlines()[0]
    assert "a separate job" in warning

    program, *arguments = shlex.split(warning.partition("place: ")[2])
    result = launcher.succeed(*arguments, program=program)
    assert (result.lines_of(0), result.lines_of(1)) == (["size 2"], ["size 2"])
    assert "warning" not in result.err


@pytest.mark.parametrize(
    "outer",
    [
        "mpiexec.mpich -n 2",
        "mpirun.openmpi --allow-run-as-root --oversubscribe -n 2",
        pytest.param(
            f"{ROOT}/.venv-full/bin/torchrun --standalone --nproc-per-node 2 --no-python",
            marks=pytest.mark.full,
            id="torchrun",
        ),
    ],
)
def test_each_launcher_that_another_starts_says_that_it_runs_alone(launcher, outer):
    program, *arguments = outer.split()
    result = launcher.succeed(*arguments, launcher.program, "--cpu", "--", "true", program=program)
    assert result.err.count("as one of 2 nodes or processes") == 2


def test_a_pod_of_a_pytorch_job_says_that_it_runs_alone(launcher):
    pod = {"WORLD_SIZE": "3", "RANK": "1", "PET_NNODES": "3", "PET_NODE_RANK": "1"}
    result = launcher.succeed("--cpu", "--quiet", "--", "true", env=pod)
    assert "PyTorchJob" in result.err
    assert "this job runs alone" in result.err
