"""What the GPU check does when its cases fail, hang or run out of time."""

import re
import signal
from pathlib import Path

import pytest

from support.launcher import still_running, wait_until_gone

SUITE = Path(__file__).with_name("suite")
BENCH = Path(__file__).parents[2] / "bench/gpu"
# What gpu_worker says when a chain is right, on any path.
RIGHT = "echo 'GPU collectives of all use NCCL' >&2; echo right"
DEADLINE = "5"


def table(result):
    """Each case's result and detail. The table must be the end of the output."""
    _, rows = re.split(r"(?m)^RESULT .*\n", result.out)
    *rows, summary = rows.splitlines()
    assert re.match(r"\d+ passed, \d+ failed", summary)
    return {row[9:40].strip(): (row[:7].strip(), row[47:]) for row in rows}


def logs(result):
    return Path(result.out.rpartition("The logs are in ")[2].strip())


@pytest.fixture
def worker(launcher):
    """The variable that puts a shell script in the place of gpu_worker."""

    def write(script):
        path = launcher.write("worker", f"#!/bin/sh\n{script}\n", executable=True)
        return {"PLATOON_TEST_WORKER": str(path)}

    return write


def test_it_goes_on_after_a_failure_and_keeps_every_log(suite, worker, tmp_path):
    script = f"""
        case $1-$2 in
          tiny-sweep) echo 'error: out of luck'; exit 5 ;;
          small-sweep) echo wrong ;;
          *) {RIGHT} ;;
        esac"""
    result = suite("^alone", OUT=str(tmp_path / "out"), **worker(script))
    assert result.code == 1
    assert table(result) == {
        "alone sweep": ("FAILED", "exit code 1: error: out of luck"),
        "alone larger sweep": ("FAILED", "0 lines, not 1, have 'right': wrong"),
        "alone chain": ("ok", "NCCL"),
    }
    assert logs(result) == tmp_path / "out"
    assert result.out.endswith((tmp_path / "out/table.txt").read_text())
    said = re.findall(r"(?m)^\[\S+\] (error|wrong|right)", (tmp_path / "out/cases.log").read_text())
    assert said == ["error", "wrong", "right"]


def test_another_path_than_the_one_asked_for_fails(suite, worker):
    result = suite("ipc-2 chain", **worker(RIGHT))
    assert result.code == 1
    assert table(result) == {"ipc-2 chain": ("FAILED", "the log lacks ' use CUDA IPC': NCCL")}


@pytest.mark.parametrize(
    ("python", "detail"), [("python3", "No module named 'cupy'"), ("python0", "python0: not found")]
)
def test_what_the_machine_lacks_fails_the_check(suite, worker, python, detail):
    result = suite("python cupy|alone chain", PYTHON=python, **worker(RIGHT))
    assert result.code == 1
    assert [row[0] for row in table(result).values()] == ["FAILED", "ok"]
    assert detail in table(result)["python cupy arrays"][1]


def test_only_what_the_hardware_cannot_do_is_skipped(suite, worker):
    result = suite("^gpus|alone chain", CUDA_VISIBLE_DEVICES="0", **worker(RIGHT))
    assert result.code == 0
    assert table(result)["gpus"] == ("skipped", "the cases for several GPUs: this machine has one")
    assert suite("^gpus", CUDA_VISIBLE_DEVICES="0").code == 1


def test_a_hang_leaves_stacks_and_its_path_goes_last(suite, worker, launcher):
    launcher.write("numpy.py", "import time\ndef stuck():\n    time.sleep(1000)\nstuck()\n")
    result = suite(
        "python dlpack|(alone|nccl-3) chain",
        PYTHONPATH=str(launcher.folder),
        PLATOON_TEST_PATIENCE=DEADLINE,
        **worker(RIGHT),
    )
    assert result.code == 1
    assert [row[0] for row in table(result).values()] == ["HUNG", "ok", "ok"]
    assert result.out.index("nccl-3 chain") < result.out.index("alone chain")
    log = (logs(result) / "cases.log").read_text()
    for rank in range(3):
        assert re.search(rf":{rank}\] +File .*numpy.py.*, line 3 in stuck", log), log
    assert len(re.findall(r"(?m)^#\d+ .* Py_RunMain", log)) == 3, log


def test_the_budget_ends_even_a_stubborn_job_and_fails_the_rest(suite, worker):
    stubborn = worker("trap '' TERM; exec sleep infinity")
    result = suite("^alone", PLATOON_TEST_BUDGET=DEADLINE, **stubborn)
    assert result.code == 1
    assert [row[0] for row in table(result).values()] == ["CUT OFF", "NOT RUN", "NOT RUN"]
    assert "0 passed, 3 failed" in result.out
    log = (logs(result) / "cases.log").read_text()
    (pid,) = re.findall(r"--- rank 0, process (\d+)\nthread \d+ \(sleep\): S", log)
    assert still_running([pid]) == []


def test_an_interrupted_check_ends_its_job_and_gives_its_table(
    launcher, simulator, worker, build_dir
):
    pipe = launcher.folder / "pid"
    launcher.succeed(pipe, program="mkfifo")
    env = worker(f"[ $2 = chain ] || {{ {RIGHT}; exit; }}; echo $$ >{pipe}; exec sleep infinity")
    job = launcher.start(build_dir, "^alone", program=SUITE, env=env)
    pid = int(pipe.read_text())
    job.process.send_signal(signal.SIGTERM)
    result = job.finish()
    assert result.code == 1
    assert [row[0] for row in table(result).values()] == ["ok", "ok", "NOT RUN"]
    wait_until_gone([pid])


@pytest.mark.parametrize(
    ("microseconds", "code", "row"),
    [
        (10, 0, ("ok", "3.00x to 6.00x the speed of staging through the host; target 3x")),
        (12, 3, ("MISSED", "2.50x to 5.00x the speed of staging through the host; target 3x")),
    ],
)
def test_the_lowest_ratio_at_the_targets_sizes_decides(
    launcher, simulator, build_dir, tmp_path, microseconds, code, row
):
    prefix = tmp_path / "prefix"
    for program, times in {
        "libexec/platoon/platoon-bench": [100, microseconds, microseconds],
        "tests/bin/gpu_bench": [1, 60, 30],
    }.items():
        sizes = zip((1 << 20, 4 << 20, 16 << 20), times, strict=True)
        lines = "".join(f"echo {size} {size // 4} {time} ok\n" for size, time in sizes)
        (prefix / program).parent.mkdir(parents=True)
        launcher.write(prefix / program, f"#!/bin/sh\n[ $RANK = 0 ] || exit 0\n{lines}", True)
    (prefix / "bin").symlink_to(build_dir / "bin")
    result = launcher.run(prefix, program=BENCH, env={"PLATOON_TEST_CASES": "ipc-2"})
    assert (result.code, table(result)) == (code, {"speed ipc-2": row})
