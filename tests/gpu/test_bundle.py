"""The bundle of scripts/gpu-check, on machines that lack the build and Platoon's dependencies."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.gpus import NVIDIA, Gpu
from support.hosts import run
from support.minimal_debian import MinimalDebian

ROOT = Path(__file__).parents[2]
CHECK = ROOT / "scripts/gpu-check"
# Python 3.12, with a PyTorch for the stand-ins to extend.
PYTHON_3_12 = ROOT / ".venv-torch"
QUICK_BENCHMARK = {"PLATOON_TEST_LARGEST": "4096", "PLATOON_TEST_MILLISECONDS": "1"}


@pytest.fixture
def pack(launcher, build_dir, tmp_path):
    def pack(**env):
        env["BUILD"] = str(build_dir)
        launcher.succeed("--bundle", tmp_path / "packed", program=CHECK, env=env, timeout=600)
        bundle = (tmp_path / "packed").rename(tmp_path / "moved here")
        assert sum(path.stat().st_size for path in bundle.rglob("*")) < 50 << 20
        assert [*bundle.rglob("libcuda*"), *bundle.rglob("libnccl*")] == []
        return bundle

    return pack


def cases_that_ran(result):
    """The simulator's speed is nothing to go by, so a target may be missed."""
    rows = re.findall(r"(?m)^(ok|MISSED) +(.*?) +\d+  ", result.out.partition("\nRESULT ")[2])
    missed = any(verdict == "MISSED" for verdict, _ in rows)
    assert result.code == (3 if missed else 0), result.out + result.err
    return [name for _, name in rows]


@pytest.mark.parametrize("libc", ["the machine's", pytest.param("its own", marks=pytest.mark.full)])
def test_it_runs_from_any_folder(launcher, simulator, build_dir, tmp_path, pack, libc):
    bundle = pack(PYTHON=sys.executable)
    driver = shutil.copytree(build_dir / "tests/simulator", tmp_path / "driver")
    libraries = subprocess.check_output(["ldd", launcher.program], text=True).split()
    wanted = ("libzmq", "libssh2", "libfmt") + (("libstdc++",) if libc == "its own" else ())
    hidden = [word for word in libraries if "/" in word and Path(word).name.startswith(wanted)]
    hide = """
        mount -t tmpfs tmpfs "$1"; check=$2; shift 2
        for library; do mount --bind /dev/null "$library"; done
        exec "$check"
    """
    env = QUICK_BENCHMARK | {
        "LD_LIBRARY_PATH": str(driver),
        "PLATOON_TEST_CASES": "two-levels chain|platoon bench|dlpack|speed",
        "OUT": str(tmp_path / "logs"),
    }
    words = ["--mount", "sh", "-ec", hide, "sh", build_dir, bundle / "scripts/gpu-check", *hidden]
    result = launcher.run(*words, program="unshare", env=env)
    assert cases_that_ran(result) == [
        "python dlpack arrays", "two-levels chain", "platoon bench", "speed kernel", "speed ipc-2",
        "speed ipc-4", "speed nccl-2", "speed gpus-default", "speed gpus-ipc",
    ]  # fmt: skip
    assert result.out.count("        4096 ") == 5
    assert list(launcher.folder.iterdir()) == []


def test_there_is_no_bundle_without_python(launcher, build_dir, tmp_path):
    env = {"BUILD": str(build_dir), "PYTHON": "python0"}
    result = launcher.run("--bundle", tmp_path / "packed", program=CHECK, env=env)
    assert result.code == 2
    assert "cannot build the bundle's Python package for python0" in result.err
    assert not (tmp_path / "packed").exists()


@pytest.fixture
def machine(launcher, cluster, simulator, build_dir, tmp_path):
    """One H100 and a Python 3.12 with pip's NCCL, on a system with no sshd, compiler or network."""
    simulator.give(Gpu(NVIDIA, "NVIDIA H100 80GB HBM3", 81559))
    machine = MinimalDebian(launcher, cluster)
    machine.outside(PYTHON_3_12).mkdir(parents=True)
    run("mount", "--bind", "-o", "ro", PYTHON_3_12, machine.outside(PYTHON_3_12))

    driver, site = tmp_path / "driver", tmp_path / "site"
    shutil.copytree(Path(__file__).with_name("stand_ins"), site)
    for folder in driver / "simulator", site / "nvidia/nccl/lib":
        folder.mkdir(parents=True)
    shutil.copy(build_dir / "tests/simulator/libnccl.so.2", site / "nvidia/nccl/lib")
    for file in (
        build_dir / "tests/simulator/libcuda.so.1",
        ROOT / "tests/support/vendor_tools.py",
        *simulator.folder.glob("*.json"),
    ):
        shutil.copy(file, driver)
    there = machine.home / "driver"
    tool = f'#!/bin/sh\nexec python3 -IS {there}/vendor_tools.py {there} nvidia-smi "$@"\n'
    launcher.write(driver / "nvidia-smi", tool, executable=True)
    machine.env |= {
        "PATH": f"{there}:/usr/bin:/bin:{PYTHON_3_12}/bin",
        "LD_LIBRARY_PATH": machine.give(driver),
        "PYTHONPATH": machine.give(site),
        "PLATOON_SIM_DIR": there / "simulator",
    }
    yield machine
    machine.close()


@pytest.mark.full
def test_the_whole_check_passes_on_a_bare_system(machine, pack):
    bundle = machine.give(pack())
    lacking = machine.run("bash", "-c", "type -P sshd ssh gdb eu-stack cc pytest")
    assert lacking.out == ""
    # The simulator is slower than a GPU, and shares its cores with other tests.
    machine.env |= QUICK_BENCHMARK | {"PLATOON_TEST_PATIENCE": 240, "PLATOON_TEST_BUDGET": 1000}
    result = machine.run(bundle / "scripts/gpu-check", timeout=1100)
    print(result.out)
    ran = cases_that_ran(result)
    assert "\nPython 3.12." in result.out
    assert ran[:2] == ["ddp platoon ipc", "ddp gloo"]
    assert {"fashion-mnist nccl", "python torch back end", "python jax arrays"} <= set(ran)
    assert ran[-1] == "speed nccl-2"
    assert set(re.findall(r"(?m)^skipped +(\D*?) +\d", result.out)) == {
        "gpus",
        "example",
        "speed gpus",
    }
    (log,) = machine.home.glob("gpu-check-logs/*/cases.log")
    assert "/site/nvidia/nccl/lib/libnccl.so.2" in log.read_text()
