"""Checks of GPUs before each attempt, --health-check, and leaving unfit hosts out."""

import json
import os
import re

import pytest

from support.gpus import AMD, NVIDIA, Gpu, User, xid_line
from support.launcher import wait_until, wait_until_gone

# Each worker says where it is, and then runs until a file gives it an exit code.
WORKER = """
echo "attempt $TORCHELASTIC_RESTART_COUNT: $RANK on $(hostname)"
end=end_${TORCHELASTIC_RESTART_COUNT}_$(hostname)
until [ -s $end ]; do sleep 0.02; done
echo "$ERROR" >&2
exit $(cat $end)
"""
UNFIT_BY_FILE = '! cat "unfit_$(hostname)" 2>/dev/null'


class Attempts:
    def __init__(self, launcher, *options):
        self.launcher = launcher
        self.job = launcher.start(*options, "--", "sh", "-c", WORKER)
        self.number = 0

    def hosts(self, count):
        """Those of the present attempt, in rank order."""
        self.job.wait_for(f"attempt {self.number}: ", count)
        lines = self.job.wait_for("\n")
        return [host for _, host in sorted(re.findall(rf"{self.number}: (\d) on (\S+)", lines))]

    def end(self, code, *hosts):
        for host in hosts:
            self.launcher.write(f"end_{self.number}_{host}", str(code))
        self.number += 1

    def succeed(self, *hosts):
        self.end(0, *hosts)
        result = self.job.finish()
        assert result.code == 0, result.err
        return result


def t4(**facts):
    return Gpu(NVIDIA, "Tesla T4", 15360, **facts)


@pytest.mark.parametrize(
    ("gpu", "words", "runs"),
    [
        (t4(), None, 3),
        (t4(health={"gpu_recovery_action": "Reset"}), "needs the recovery action Reset", 3),
        (t4(health={"remapped_rows.failure": "Yes"}), "has failed to remap a row", 3),
        (t4(uncorrected_errors=2, driver_version=550), "has had 2 uncorrected memory errors", 4),
        (t4(health={"remapped_rows.pending": "Yes"}, driver_version=470), "needs a reset to", 5),
        (Gpu(AMD, "MI300X", 196608, uuid="GPU-1f", uncorrected_errors=1), "has had 1 uncorr", 3),
    ],
)
def test_a_suspect_gpu_is_used_with_a_warning_if_there_is_no_other_host(
    launcher, hardware, gpu, words, runs
):
    hardware.give(gpu)
    result = launcher.succeed("--", "true")
    if words:
        assert re.search(rf"using head for want of another host, though \w+0 {words}", result.err)
    else:
        assert "warning" not in result.err
    assert sum(call.startswith("nvidia-smi") for call in hardware.calls("head")) == runs


def test_a_job_that_needs_only_some_gpus_passes_over_a_suspect_one(launcher, hardware):
    hardware.give(t4(uncorrected_errors=1), t4())
    result = launcher.succeed("-n1", "--", "printenv", "PLATOON_DEVICE")
    assert result.lines_of(0) == ["cuda1"]
    assert "leaving out cuda0, which has had 1 uncorrected memory error" in result.err


def test_the_queue_hands_out_a_suspect_gpu_last(lab):
    lab.equip(head=2)
    lab.gpus["head"][0].uncorrected_errors = 1
    lab.update("head")
    result = lab.succeed("run", "--gpus=1", "--", "printenv", "PLATOON_DEVICE")
    assert result.lines_of(0) == ["cuda1"]


def test_a_gpu_that_falls_off_the_bus_is_blamed_and_its_host_replaced_and_taken_back(lab):
    lab.equip(h1=1, h2=1, h3=1)
    attempts = Attempts(lab.launcher, "--spares=1", "--max-restarts=2")
    assert attempts.hosts(2) == ["h1", "h2"]
    (gpu,) = lab.gpus["h1"]
    gpu.trouble = "reset"
    lab.update("h1")
    lab.hardware.log_xid("h1", gpu, 119)
    attempts.end(1, "h1")
    assert attempts.hosts(2) == ["h3", "h2"]
    shown = lab.add_user("ada").succeed("gpus", "-H", "h1").out
    assert re.search(r"left out of root's job \w+: cuda0 is broken \(GPU requires reset\)", shown)

    gpu.trouble = ""
    lab.update("h1")
    lab.gpus["h2"][0].works = False
    lab.gpus["h2"].append(t4(bus="0000:7a:00.0"))
    lab.update("h2")
    attempts.end(1, "h2")
    assert attempts.hosts(2) == ["h3", "h1"]
    result = attempts.succeed("h3", "h1")
    assert "warning: going on without h1: cuda0 is broken" in result.err
    assert "warning: going on without h2: cuda0 is no longer listed by its driver" in result.err
    assert "using h1 for want of another host, though cuda0 has logged Xid 119" in result.err
    assert lab.launcher.record()["failed_attempts"][0]["failures"][0]["hints"][0].startswith(
        "the likely cause is bad hardware, not your program: on h1, cuda0 is broken"
        " (GPU requires reset), and cuda0 has logged Xid 119"
    )


@pytest.mark.parametrize(
    ("xid", "source", "words"),
    [
        (31, "kmsg", "the likely cause is the program, not the hardware: on head, cuda0 has"),
        (48, "journal", "the likely cause is bad hardware, not your program: on head, cuda0 has"),
        (None, "kmsg", "the GPUs of head show no hardware fault"),
    ],
)
def test_the_report_tells_bad_hardware_from_a_bad_program(launcher, hardware, xid, source, words):
    own, other = hardware.give(t4(), t4())
    hardware.log_xid("head", own, 79)  # before the job, so no concern of it
    if source == "journal":
        hardware.kernel_log("head").unlink()
        script = f"#!/bin/sh\necho '{xid_line(own, xid)}'\n"
        launcher.write(launcher.tools / "journalctl", script, executable=True)
    attempts = Attempts(launcher, "-n1", "-e", "ERROR=RuntimeError: CUDA error: launch failure")
    attempts.hosts(1)
    if source == "kmsg":
        hardware.log_xid("head", other, 95)
        hardware.log_xid("head", own, xid or 45)
    attempts.end(1, "head")
    result = attempts.job.finish()
    assert result.code == 1
    assert words in result.err
    assert re.findall(r"Xid (\d+)", result.err) == ([str(xid)] if xid else [])


@pytest.mark.full
def test_a_tool_that_hangs_after_a_failure_is_reported_and_fails_nothing(launcher, hardware):
    gpus = hardware.give(t4())
    attempts = Attempts(launcher, "--max-restarts=1", "--host-timeout=5")
    attempts.hosts(1)
    hardware.tell(gpus, "head", {"nvidia-smi": (None, "")})
    attempts.end(1, "head")
    attempts.hosts(1)
    err = attempts.succeed("head").err
    assert "hint: the GPUs of head do not answer" in err
    assert "though its GPUs cannot be checked: nvidia-smi did not answer within 15 s" in err


def test_memory_from_the_last_attempt_is_awaited_within_a_bound(launcher, hardware):
    neighbour = User(os.getpid(), "notebook", 4000)
    (gpu,) = hardware.give(t4())
    attempts = Attempts(launcher, "--max-restarts=2", "--host-timeout=3")

    def fail_and_leave(*users):
        attempts.hosts(1)
        gpu.users = list(users)
        hardware.tell([gpu], "head", {})
        attempts.end(1, "head")

    fail_and_leave(neighbour, User(4_000_000, "python", 9000))
    attempts.job.wait_for("cuda0 still holds 9000 MiB from the last attempt; wait", stream="stderr")
    gpu.users = [neighbour]
    hardware.tell([gpu], "head", {})
    fail_and_leave(neighbour, User(4_000_001, "python", 8000))
    attempts.hosts(1)
    err = attempts.succeed("head").err
    assert re.findall(r"for want of another host, though cuda0 still holds (\d+)", err) == ["8000"]


def test_the_command_runs_before_each_attempt_as_the_workers_do_and_is_not_stored(launcher):
    folder = launcher.folder / "elsewhere"
    folder.mkdir()
    command = 'echo "$MARK $PLATOON_HEALTH_CHECK" >>checks # hunter2'
    options = ["--cpu", "--max-restarts=1", "--workdir", folder, "-e", "MARK=seen"]
    script = "wc -l <checks; exit 1"
    result = launcher.run(*options, "--", "sh", "-c", script, env={"PLATOON_HEALTH_CHECK": command})
    assert result.lines_of(0) == ["1", "2"]
    assert (folder / "checks").read_text() == "seen \nseen \n"
    assert not any(
        "hunter2" in path.read_text() for path in launcher.logs().iterdir() if path.is_file()
    )


def test_a_command_that_fails_or_hangs_keeps_the_job_from_starting(launcher):
    result = launcher.run("--cpu", "--health-check", "echo no IB port; exit 4", "--", "true")
    assert result.code == 3
    assert "head: --health-check exited with code 4\n    | no IB port\n" in result.err

    command = "sleep infinity & echo $! >pid; wait"
    result = launcher.run("--cpu", "--host-timeout=1", "--health-check", command, "--", "true")
    assert result.code == 3
    assert "head: --health-check did not end within 3 s" in result.err
    wait_until_gone([int((launcher.folder / "pid").read_text())])


def test_a_job_shrinks_for_a_failed_check_says_why_to_all_and_grows_again(lab):
    lab.cluster.add("h1", "h2")
    unfit = lab.launcher.write("unfit_h1", "a secret\n")
    options = ["-H", "h1,h2", "--cpu", "--min-hosts=1", "--max-restarts=1"]
    attempts = Attempts(lab.launcher, *options, "--health-check", UNFIT_BY_FILE)

    def reasons():
        (host,) = json.loads(lab.succeed("gpus", "--json", "-H", "h1").out)["hosts"]
        return [exclusion["reason"] for exclusion in host["left_out"]]

    assert attempts.hosts(1) == ["h2"]
    assert reasons() == ["--health-check exited with code 1"]
    unfit.unlink()
    attempts.end(1, "h2")
    assert attempts.hosts(2) == ["h2", "h1"]
    wait_until(lambda: reasons() == [])
    assert "h1 may take part again" in attempts.succeed("h1", "h2").err
    events = [event["event"] for event in lab.launcher.events() if event.get("host") == "h1"]
    assert events[:3] == ["host_connected", "host_left_out", "host_fit"]


def test_a_restart_waits_for_an_unfit_host_that_it_cannot_do_without(launcher):
    attempts = Attempts(launcher, "--cpu", "--max-restarts=1", "--health-check", UNFIT_BY_FILE)
    attempts.hosts(1)
    unfit = launcher.write("unfit_head", "")
    attempts.end(1, "head")
    attempts.job.wait_for("checking it again for up to 20 s", stream="stderr")
    unfit.unlink()
    assert attempts.hosts(1) == ["head"]
    attempts.succeed("head")


def test_a_host_that_keeps_failing_first_is_left_out_and_a_bug_takes_no_more(launcher, cluster):
    cluster.add("h1", "h2")
    options = ["-H", "localhost,h1,h2", "--cpu", "--min-hosts=1", "--max-restarts=4"]
    attempts = Attempts(launcher, *options)
    for _ in range(3):
        assert attempts.hosts(3) == ["head", "h1", "h2"]
        attempts.end(1, "h1")
    assert attempts.hosts(2) == ["head", "h2"]
    attempts.end(1, "h2")
    assert attempts.hosts(3) == ["head", "h2", "h1"]
    err = attempts.succeed("head", "h1", "h2").err
    assert "going on without h1: it was the first to fail in 3 attempts in a row" in err


def doctor_problems(lab, *options):
    result = lab.run("doctor", "--json", *options)
    hosts = json.loads(result.out)["hosts"]
    found = {
        (host["name"], problem["check"]): problem["what"]
        for host in hosts
        for problem in host["problems"]
        if problem["check"] in ("health", "compute", "collectives")
    }
    return hosts, found


def test_doctor_and_gpus_show_what_a_job_would_find(lab):
    lab.equip(head=1)
    lab.gpus["head"][0].uncorrected_errors = 1
    lab.update("head")
    concern = "cuda0 has had 1 uncorrected memory error"
    assert doctor_problems(lab)[1] == {("head", "health"): concern}
    _, row, remark = lab.succeed("gpus").out.splitlines()
    assert "suspect" in row
    assert remark.endswith(concern)
    _, found = doctor_problems(lab, "--cpu", "--health-check", "exit 5")
    assert found == {("head", "health"): "--health-check exited with code 5"}


@pytest.mark.full
def test_doctor_deep_names_the_host_whose_collectives_or_computation_are_wrong(lab, build_dir):
    _, h2, h3 = lab.cluster.add("h1", "h2", "h3")
    bench = build_dir / "libexec/platoon/platoon-bench"
    # As a host with bad memory: the benchmark runs, and finds wrong elements.
    stand_in = lab.launcher.write("bench", "", executable=True)
    real = lab.launcher.write("real", "")
    h2.run("mount", "--bind", bench, real)
    wrong = '{"operation": "all_reduce", "correct": false}'
    script = f'#!/bin/sh\nLD_LIBRARY_PATH={bench.resolve().parents[2]}/lib {real} "$@"\n'
    stand_in.write_text(f"{script}echo '{wrong}'\n")
    h2.run("mount", "--bind", stand_in, bench)
    faults = "import builtins, socket\nif socket.gethostname() == 'h3': builtins.pow = lambda *_: 2"
    lab.launcher.write("sitecustomize.py", faults)

    options = ["-H", "h1,h2,h3", "--cpu", "-e", "UCX_TLS=tcp,self"]
    hosts, found = doctor_problems(lab, "--deep", *options, "-e", f"PYTHONPATH={real.parent}")
    # How fast anything runs here depends on what else does.
    assert {key: what for key, what in found.items() if "slow" not in what} == {
        ("h2", "collectives"): "its collectives gave wrong results",
        (h3.name, "compute"): "cpu0 has computed a wrong result",
    }
    assert [host["computations"][0]["correct"] for host in hosts] == [True, True, False]
    assert any(
        pair["with"] == "h3" and pair["bus_gb_per_s"] > 0 for pair in hosts[0]["collectives"]
    )


def test_doctor_deep_says_that_a_gpu_needs_pytorch(lab):
    lab.equip(head=1)
    lab.launcher.write("torch.py", "raise ImportError('No module named torch')")
    _, found = doctor_problems(lab, "--deep")
    assert "the computation on a GPU needs PyTorch" in found["head", "compute"]


def test_a_fault_on_every_host_takes_no_spare_and_shrinks_no_job(lab):
    lab.equip(h1=1, h2=1, h3=1)
    attempts = Attempts(lab.launcher, "--spares=1", "--min-hosts=1", "--max-restarts=1")
    for host in attempts.hosts(2):
        lab.hardware.log_xid(host, lab.gpus[host][0], 109)
    attempts.end(1, "h1", "h2")
    assert attempts.hosts(2) == ["h1", "h2"]
    attempts.succeed("h1", "h2")


def test_a_tool_that_fails_is_no_sign_of_bad_hardware(launcher, hardware):
    gpus = hardware.give(t4())
    attempts = Attempts(launcher)
    attempts.hosts(1)
    hardware.tell(gpus, "head", {"nvidia-smi": (18, "Driver/library version mismatch")})
    attempts.end(1, "head")
    assert "hint: on head, its GPUs cannot be checked" in attempts.job.finish().err
