"""The suite that scripts/gpu-check runs on real GPUs, on simulated ones."""

import re

import pytest


def test_every_case_of_the_library(suite):
    result = suite("!^(ddp|fashion-mnist|python)")
    assert result.code == 0, result.out
    assert set(re.findall(r"(?m)^skipped +(\S+)", result.out)) == {"example"}


def test_fashion_mnist_learns_through_ipc_and_nccl_as_on_the_cpu(suite):
    result = suite("fashion-mnist")
    assert result.code == 0, result.out
    for path in "CUDA IPC", "NCCL":
        found = re.search(rf"accuracy (.*)%, against (.*)% on the CPU; {path}", result.out)
        assert float(found[2]) >= 84
        assert float(found[1]) == pytest.approx(float(found[2]), abs=0.3)


@pytest.mark.parametrize(
    ("variables", "cases"),
    [
        ({"PLATOON_SIM_QUIRKS": "one-queue"}, "(ipc-4|two-levels) (sweep|chain|killed)"),
        ({"PLATOON_SIM_QUIRKS": "fatal-exporter"}, "ipc-2 (sweep|killed|peer)"),
        ({"PLATOON_SIM_QUIRKS": "no-memops"}, "ipc-2 (chain|killed)"),
        ({"PLATOON_SIM_QUIRKS": "no-register"}, "ipc-2 (chain|killed)"),
        ({"NCCL_COMM_BLOCKING": "0"}, "nccl-3 chain"),
    ],
    ids=lambda value: next(iter(value.values())) if isinstance(value, dict) else "",
)
def test_on_machines_that_differ(suite, variables, cases):
    result = suite(cases, PLATOON_SIM_SEED="2", **variables)
    assert result.code == 0, result.out


@pytest.mark.full
@pytest.mark.parametrize("seed", [3, 4])
def test_with_other_seeds(suite, seed):
    result = suite("sweep|chain", PLATOON_SIM_SEED=str(seed))
    assert result.code == 0, result.out
