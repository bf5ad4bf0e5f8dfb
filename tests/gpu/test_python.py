"""Python's GPU code on the simulator, with the stand-ins for CuPy, JAX and PyTorch's CUDA."""

import gzip
import re
import shutil
import types
from pathlib import Path

import pytest

from support.gpus import NVIDIA, Gpu
from support.python_jobs import NEWEST_PYTORCH, ROOT

HERE = Path(__file__).parent
ARRAYS, STREAMS = HERE / "arrays.py", HERE / "backend_streams.py"
INTERRUPTED = HERE / "interrupted.py"
BACK_END = ROOT / "tests/programs/torch/backend.py"
PACKAGE = ROOT / "python/platoon"

# The GPUs of three workers that take each path.
PATHS = {"CUDA IPC": ["cuda1"] * 3, "NCCL": ["cuda0", "cuda1", "cuda2"]}


class Jobs:
    def __init__(self, launcher, package, traces):
        self.launcher, self.package, self.traces = launcher, package, traces

    def run(self, path, *script, python="python3"):
        return self.launcher.run(
            *("-D", *PATHS[path], "--", python, HERE / "trace_lines.py", self.traces, *script),
            env={"PYTHONPATH": f"{self.package.parent}:{HERE / 'stand_ins'}"},
            timeout=400,
        )

    def check(self, path, *script, python="python3", last_line="right"):
        result = self.run(path, *script, python=python)
        assert result.code == 0, result.err
        assert [result.lines_of(rank)[-1] for rank in range(3)] == [last_line] * 3
        assert f"ranks 0-2 use {path}" in result.err

    def lines_not_run(self, module, matching=""):
        source = (PACKAGE / f"{module}.py").read_text()
        reached = {line for trace in self.traces.iterdir() for line in trace.read_text().split()}
        lines = source.split("\n")
        return [
            f"{module}.py:{number}: {lines[number - 1]}"
            for number in sorted(lines_of(compile(source, module, "exec")))
            if f"platoon.{module}:{number}" not in reached
            and re.search(matching, lines[number - 1], re.IGNORECASE)
        ]

    def take_out(self, module, pattern):
        """Later jobs get a copy of the package in which the matching statements do nothing."""
        self.package = shutil.copytree(self.package, self.launcher.folder / "changed/platoon")
        file = self.package / f"{module}.py"
        changed, count = re.subn(rf"(?m)^( +)\S*{pattern}.*$", r"\1pass", file.read_text())
        assert count, f"{module} no longer has {pattern}"
        file.write_text(changed)


def lines_of(code):
    inner = [lines_of(item) for item in code.co_consts if isinstance(item, types.CodeType)]
    return {number for _, _, number in code.co_lines() if number}.union(*inner)


def slow(*values, **options):
    return pytest.param(*values, marks=pytest.mark.full, **options)


@pytest.fixture
def gpu_jobs(launcher, simulator, build_dir, tmp_path):
    simulator.give(*(Gpu(NVIDIA, "NVIDIA H100", 81559) for _ in range(3)))
    launcher.env["OMP_NUM_THREADS"] = "1"
    (tmp_path / "traces").mkdir()
    return Jobs(launcher, build_dir / "python/platoon", tmp_path / "traces")


@pytest.mark.parametrize("path", PATHS)
def test_every_line_for_gpu_arrays_runs_and_is_right(gpu_jobs, path):
    for library in "dlpack", "jax", "cupy", "torch":
        gpu_jobs.check(path, ARRAYS, library)
    gpu_jobs.check(path, INTERRUPTED)
    assert gpu_jobs.lines_not_run("_gpu_arrays") == []
    assert gpu_jobs.lines_not_run("_arrays", matching="gpu|cuda|cupy|jax") == []


@pytest.mark.full
def test_arrays_of_the_newest_pytorch(gpu_jobs):
    gpu_jobs.check("CUDA IPC", ARRAYS, "torch", python=NEWEST_PYTORCH)


# The newest PyTorch loads the real NCCL, which Platoon then uses and the simulator cannot run.
@pytest.mark.parametrize(
    ("path", "python"),
    [("CUDA IPC", "python3"), ("NCCL", "python3"), slow("CUDA IPC", NEWEST_PYTORCH, id="newest")],
)
def test_every_line_of_the_back_end_for_cuda_runs_and_is_right(gpu_jobs, path, python):
    gpu_jobs.check(path, BACK_END, "cuda", python=python, last_line="all checked")
    gpu_jobs.check(path, STREAMS, python=python)
    assert gpu_jobs.lines_not_run("_torch_cuda") == []


def test_the_back_end_where_the_cpu_waits_for_peers(gpu_jobs, launcher):
    launcher.env["PLATOON_GPU_PATH"] = "ipc-cpu"
    result = gpu_jobs.run("CUDA IPC", BACK_END, "cuda")
    assert result.code == 0, result.err
    assert "use CUDA IPC, waiting on the CPU" in result.err


@pytest.mark.parametrize(
    ("module", "wait", "script"),
    [
        ("_gpu_arrays", "wait_for_stream", (ARRAYS, "jax")),
        ("_gpu_arrays", "synchronize", (ARRAYS, "cupy")),
        ("_gpu_arrays", "_abandoned.update", (INTERRUPTED,)),
        slow("_gpu_arrays", "synchronize", (ARRAYS, "torch")),
        slow("_torch_cuda", "wait_stream", (STREAMS,)),
        slow("_torch_cuda", "wait_event", (STREAMS,)),
        slow("_torch_cuda", "record_stream", (STREAMS,)),
    ],
)
def test_a_job_fails_without_this_wait(gpu_jobs, module, wait, script):
    gpu_jobs.take_out(module, wait)
    result = gpu_jobs.run("CUDA IPC", *script)
    assert result.code != 0
    # A worker that reads too early can fail its check before the write that it races with has run.
    assert re.search("simulator violation: a race|are not (close|equal)", result.err), result.err


@pytest.fixture
def fewer_pictures(launcher, tmp_path):
    """A fifth of Fashion-MNIST's training set, since a simulated step is slow."""
    folder = shutil.copytree("/usr/share/datasets/fashion-mnist", tmp_path / "fashion")
    labels = folder / "train-labels-idx1-ubyte.gz"
    labels.write_bytes(gzip.compress(gzip.decompress(labels.read_bytes())[: 8 + 12000]))
    launcher.env["FASHION_MNIST"] = str(folder)


@pytest.mark.full
@pytest.mark.usefixtures("fewer_pictures")
def test_the_ddp_example_learns_as_it_does_on_the_cpu(gpu_jobs, launcher):
    def accuracy(result):
        assert result.code == 0, result.err
        return float(re.search(r"epoch 1: test accuracy ([\d.]+)%", result.out)[1])

    script = ROOT / "examples/python/ddp_worker.py", "--epochs", 1, "--checkpoint"
    env = {"PYTHONPATH": str(gpu_jobs.package.parent)}
    on_cpu = accuracy(launcher.run("--cpu", "-n", 3, "--", "python3", *script, "cpu.pt", env=env))
    assert on_cpu > 70
    for path in PATHS:
        result = gpu_jobs.run(path, *script, f"{path}.pt")
        assert accuracy(result) == pytest.approx(on_cpu, abs=0.5)
        assert f"ranks 0-2 use {path}" in result.err
