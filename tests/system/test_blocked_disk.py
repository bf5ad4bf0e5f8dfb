"""A log disk that blocks or is slow ends no job, and delays no restart."""

import json
import os
import re
import signal

import pytest

from support.disk import Disk
from support.launcher import wait_until
from support.long_jobs import PUPPETS
from support.memory import peak_megabytes_in, status_of

NOTIFY = ["--notify", 'echo "told of $PLATOON_EVENT"; echo "$PLATOON_EVENT" >>told']


@pytest.fixture
def mount(launcher, jobs, tmp_path):
    """Puts the logs and the index of jobs on one disk."""
    disks = []

    def mount(**options):
        disks.append(Disk(tmp_path / "nfs", tmp_path / "server", **options))
        launcher.env["PLATOON_LOG_DIR"] = str(tmp_path / "nfs/logs")
        launcher.env["XDG_STATE_HOME"] = str(tmp_path / "nfs/state")
        return disks[0]

    yield mount
    disks[0].unblock()
    jobs.run("stop", "--all", "--now")
    disks[0].close()


def events_in(folder):
    return [json.loads(line)["event"] for line in (folder / "events.jsonl").open()]


def record_in(folder):
    return json.loads((folder / "job.json").read_text())


def told(launcher):
    path = launcher.folder / "told"
    return path.read_text().split() if path.exists() else []


def test_a_controller_starts_without_a_look_at_the_folders_that_it_is_given(launcher, mount):
    disk = mount()
    disk.block()
    controller = launcher.write("controller", "#!/bin/sh\n", executable=True)
    elsewhere = {"PLATOON_LOG_DIR": "", "XDG_STATE_HOME": ""}
    options = ["--controller", controller, "-c", disk.path / "logs"]
    launcher.succeed("--cpu", *options, "--", "true", env=elsewhere)


def test_a_job_restarts_and_answers_while_its_disk_blocks_and_loses_nothing(launcher, jobs, mount):
    disk = mount()
    logs = disk.behind / "logs/sh/latest"
    job = launcher.start("--cpu", "--host-timeout", "3", "--max-restarts", "1", *NOTIFY, *PUPPETS)
    jobs.tell(0, "echo before")
    job.wait_for("before")
    wait_until(lambda: record_in(logs)["state"] == "running")
    job_id = record_in(logs)["id"]
    disk.block()

    jobs.tell(0, "echo during; exit 1")
    job.wait_for("restart 1 of 1", stream="stderr")
    wait_until(lambda: told(launcher) == ["restart"])
    job.wait_for("attempt_1", stream="stderr")
    jobs.tell(0, "echo restarted")
    job.wait_for("restarted")
    # This comes no sooner than the hosts would have given up on a launcher that had blocked.
    job.wait_for("has not answered for 3 s", stream="stderr")
    seen = jobs.ps(job_id)
    assert (seen["state"], seen["attempt"], seen["workers"][0]["state"]) == (
        "running",
        1,
        "running",
    )
    assert not (logs / "attempt_1").exists()

    disk.unblock()
    job.wait_for("the disk of the logs is back", stream="stderr")
    jobs.tell(0, "exit 0")
    assert job.finish().code == 0
    assert (logs / "worker_cpu0.out").read_text() == "before\nduring\n"
    assert (logs / "attempt_1/worker_cpu0.out").read_text() == "restarted\n"
    assert events_in(logs)[3:] == (
        ["worker_ended", "failure", "restart", "worker_started", "worker_ended", "job_ended"]
    )
    assert "attempt 0 failed" in (logs / "launcher.log").read_text()
    wait_until(lambda: (logs / "notify.log").read_text() == "told of restart\ntold of job_ended\n")
    assert jobs.ps(job_id)["state"] == "succeeded"


def test_a_flood_on_a_blocked_disk_costs_a_marked_gap_and_little_memory(launcher, jobs, mount):
    disk = mount()
    logs = disk.behind / "logs/sh/latest"
    job = launcher.start("--cpu", "--show", "none", *PUPPETS)
    job.wait_for("starting", stream="stderr")
    wait_until(lambda: record_in(logs)["state"] == "running")
    disk.block()
    os.mkfifo(launcher.folder / "flooded")
    jobs.tell(0, f"head -c {150 << 20} /dev/zero; echo >flooded")
    (launcher.folder / "flooded").read_text()
    assert peak_megabytes_in(status_of(record_in(logs)["launcher_pid"], job.process.pid)) < 100

    disk.unblock()
    job.wait_for("is back after", stream="stderr")
    jobs.tell(0, "echo afterwards; exit 0")
    result = job.finish()
    lost = int(re.search(r"warning: (\d+) bytes could not be written to .*out", result.err)[1])
    kept = (logs / "worker_cpu0.out").read_bytes()
    assert kept.count(0) + lost == 150 << 20
    assert kept.count(0) > 31 << 20
    marks = f"\nplatoon: {lost} bytes are missing here\nafterwards\n"
    assert (result.code, kept.replace(b"\0", b"").decode()) == (0, marks)


def test_a_slow_disk_slows_the_workers_and_loses_nothing(launcher, mount):
    disk = mount(bytes_per_second=30e6)
    log = disk.behind / "logs/sh/latest/worker_cpu0.out"
    script = f"head -c {48 << 20} /dev/zero; stat -c %s {log} >written"
    result = launcher.succeed("--cpu", "--quiet", "--", "sh", "-c", script)
    assert int((launcher.folder / "written").read_text()) > 40 << 20
    assert (log.stat().st_size, result.err) == (48 << 20, "")


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_job_ends_without_its_disk_and_says_what_is_missing(launcher, jobs, mount, is_stopped):
    disk = mount()
    logs = disk.behind / "logs/sh/latest"
    job = launcher.start("--cpu", "--host-timeout", 600 if is_stopped else 2, *NOTIFY, *PUPPETS)
    job.wait_for("starting", stream="stderr")
    wait_until(lambda: record_in(logs)["state"] == "running")
    disk.block()
    jobs.tell(0, "echo 12345678")
    job.wait_for("12345678")
    jobs.succeed("stop", record_in(logs)["id"]) if is_stopped else jobs.tell(0, "exit 7")
    result = job.finish()
    assert result.code == (-signal.SIGTERM if is_stopped else 1)
    assert "9 bytes of output were not written, nor were the last events and the" in result.err
    wait_until(lambda: told(launcher) == ["job_ended"])


def test_a_queue_keeps_its_jobs_while_the_disk_blocks(launcher, jobs, cluster, mount):
    cluster.add("h1")
    disk = mount()
    options = ["-H", "h1:2", "--cpu", "--host-timeout", "2", "--no-snapshot", "--name", "tune"]
    script = 'exec sh <>"orders{n}"'
    each = ["--detach", "--each", "n=0..2", "-n", "1"]
    sweep = jobs.succeed(
        "sweep", *options, *each, "--", "sh", "-c", script, cwd=launcher.folder
    ).out.strip()
    for number in 1, 2:
        wait_until(lambda n=number: jobs.ps(f"{sweep}.{n}")["state"] == "running")
    disk.block()
    jobs.tell(0, "exit 1")

    # The queue waits for longer than the host timeout before it refuses this one.
    home = {"XDG_STATE_HOME": str(launcher.folder / "state")}
    refused = jobs.run("submit", *options, "--", "true", cwd=launcher.folder, env=home)
    assert (refused.code, "does not answer; try again" in refused.err) == (3, True), refused.err
    os.mkfifo(launcher.folder / "alive")
    jobs.tell(1, "echo >alive")
    (launcher.folder / "alive").read_text()

    disk.unblock()
    for rank in 1, 2:
        jobs.tell(rank, "exit 0")
    assert jobs.run("wait", sweep).code == 1
    assert [run["state"] for run in jobs.ps(sweep)["runs"]] == ["failed", "succeeded", "succeeded"]
    assert [job["id"] for job in jobs.ps() if not job["run"]] == [sweep]
