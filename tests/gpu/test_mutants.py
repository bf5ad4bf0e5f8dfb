"""Puts faults into the GPU code, one at a time, and expects the simulator to show each."""

import re
import subprocess
from pathlib import Path

import pytest

SOURCES = Path(__file__).parent.parent.parent / "src/collectives"

# The file, a wait, what takes its place, and the cases that should then fail.
WAITS = [
    ("cuda/ipc_algorithms.cpp", r"arena_\.barrier\(group_\)", "++group_.rounds", "ipc-4 chain"),
    ("cuda/arena.cpp", r"signals_\.await\(.*\)", "(void)0", "ipc-4 chain"),
    ("cuda/signals.cpp", r"if \(waits_on_cpu\(\)\) queue_\.wait_until.*;", "", "ipc-cpu-3 chain"),
    ("cuda/signals.cpp", r"static_cast<std::int32_t>.* >= 0", "true", "ipc-cpu-3 chain"),
    (
        "gpu/gpu_transfers.cpp",
        r"cuda::driver\(\)\.EventQuery\(.*?get\(\)\)",
        "CUDA_SUCCESS",
        "nccl-3 sweep",
    ),
    (
        "gpu/nccl_pair.cpp",
        r"cuda::driver\(\)\.StreamQuery\(stream_\)",
        "CUDA_SUCCESS",
        "nccl-3 sweep",
    ),
    ("gpu/backend.cpp", r"driver\(\)\.StreamWaitEvent\(.*, 0\)", "CUDA_SUCCESS", "ipc-2 chain"),
    ("gpu/backend.cpp", r"driver\(\)\.EventQuery\(.*?get\(\)\)", "CUDA_SUCCESS", "ipc-2 sweep"),
]


def mutants():
    for name, wait, instead, cases in WAITS:
        text = (SOURCES / name).read_text()
        found = list(re.finditer(wait, text))
        assert found, f"{name} no longer has {wait}"
        for match in found:
            line = text.count("\n", 0, match.start()) + 1
            changed = text[: match.start()] + instead + text[match.end() :]
            yield pytest.param(changed, cases, id=f"{name}:{line}", marks=pytest.mark.full)


def build_mutant(build_dir, source):
    (build_dir / "tests/gpu/mutant.cpp").write_text(source)
    subprocess.run(["cmake", "--build", build_dir, "--target", "gpu_mutant"], check=True)


@pytest.fixture
def run_mutant(suite, build_dir):
    def run(source, cases):
        build_mutant(build_dir, source)
        return suite(cases, PLATOON_TEST_WORKER="tests/bin/gpu_mutant", PLATOON_TEST_PATIENCE="30")

    return run


@pytest.mark.parametrize(("source", "cases"), mutants())
def test_the_suite_fails_without_this_wait(run_mutant, source, cases):
    result = run_mutant(source, cases)
    symptoms = "simulator violation|] wrong|a wrong result|read wrong data"
    assert result.code == 1
    assert re.search(symptoms, result.out, re.DOTALL), result.out


def test_a_copy_passes_until_its_waits_are_taken_out(run_mutant):
    source = (SOURCES / "cuda/arena.cpp").read_text()
    assert run_mutant(source, "ipc-2 chain").code == 0
    result = run_mutant(source.replace("signals_.await(group.peers);", ""), "ipc-2 chain")
    assert result.code == 1
    # The trial as the group connects may be the first to meet the race.
    symptoms = "simulator violation: a race|read wrong data|CUDA IPC does not work"
    assert re.search(symptoms, result.out), result.out


HANGS = "got SIGTERM"

# The file, its code, what takes its place, the machine's quirk, the scenario, and the symptom.
PRECAUTIONS = {
    "blocking communicators": (
        "nccl/communicator.cpp",
        "Config config;",
        "Config config{.blocking = 0};",
        "old-nccl",
        "sum",
        "NCCL starts a thread",
    ),
    "sends pass collectives": (
        "gpu/backend.cpp",
        "let_sends_pass(operation);",
        "",
        "one-queue",
        "messages ahead",
        HANGS,
    ),
    "arrival before connecting": (
        "gpu/backend.cpp",
        "may_connect || ",
        "",
        "one-queue",
        "mismatch operation",
        "an abort while",
    ),
    "detection without CUDA": (
        "gpu/operation.cpp",
        "return test_();",
        "int v; cuda::driver().DriverGetVersion(&v); return test_();",
        "driver-lock",
        "leave-in-driver",
        HANGS,
    ),
    "MIG": (
        "gpu/path.cpp",
        "return through_host(split_card_)",
        "{}",
        "mig",
        "sum",
        "Duplicate GPU",
    ),
    "relayed abort word": (
        "cuda/queue.cpp",
        "is_relayed_ || blocks > 1 ?",
        "false ?",
        "",
        "chain 1 20",
        "across the bus",
    ),
}


@pytest.mark.full
@pytest.mark.parametrize("precaution", PRECAUTIONS)
def test_a_job_fails_without_this_precaution(launcher, simulator, build_dir, precaution):
    name, code, instead, quirk, scenario, symptom = PRECAUTIONS[precaution]
    source = (SOURCES / name).read_text()
    assert source.count(code) == 1
    preamble = f"""
        #include "collectives/cuda/driver.hpp"
        #define PLATOON_FATBIN "{build_dir}/src/collectives/kernels.fatbin"
    """
    build_mutant(build_dir, preamble + source.replace(code, instead))
    path = "auto" if quirk else "ipc"
    worker = [build_dir / "tests/bin/gpu_mutant", "small", *scenario.split()]
    words = ["-k", "5", "10", launcher.program, "--gpu-path", path, "--", *worker]
    result = launcher.run(*words, program="timeout", env={"PLATOON_SIM_QUIRKS": quirk})
    assert re.search(symptom, result.out + result.err), result
