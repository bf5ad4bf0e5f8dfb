"""What people and their tools do to a live job's files harms neither it nor any other job."""

import json
import os
import shutil
import socket
import struct
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

from support.hosts import run
from support.launcher import still_running
from support.long_jobs import PUPPETS

NOBODY = 65534

ROTATE = """printf '"%s"/*.* {\\n rotate 2\\n su root root\\n OPTIONS\\n}\\n' "$PWD" >~/rotation
/usr/sbin/logrotate --force --state /dev/null ~/rotation"""

# Each runs in the job's folder.
CHORES = {
    "rm -rf": "rm -rf ../../../PLATOON_LOGS",
    "rm *": "rm ./*",
    "git clean": "cd ../../.. && git init -q && git clean -fdxq PLATOON_LOGS",
    "mv the folder": "mv ../../../PLATOON_LOGS ~/archive",
    "mv to another disk": "cp -a ../../../PLATOON_LOGS ~/archive && rm -r ../../../PLATOON_LOGS",
    "truncate": "truncate -s 0 ./*",
    "logrotate create": ROTATE.replace("OPTIONS", "create"),
    "logrotate copytruncate": ROTATE.replace("OPTIONS", "copytruncate\\n compress"),
    "gzip": "gzip ./*",
    "an editor's save": "sed -i s/nothing/changed/ ./*",
}
QUICK_CHORES = {"rm -rf", "mv the folder", "logrotate create", "logrotate copytruncate"}


def do_chore(launcher, chore):
    subprocess.run(
        ["sh", "-ec", chore], cwd=launcher.logs().resolve(), env=launcher.env, check=True
    )


@pytest.mark.parametrize(
    "chore",
    [
        pytest.param(chore, id=name, marks=[] if name in QUICK_CHORES else [pytest.mark.full])
        for name, chore in CHORES.items()
    ],
)
def test_later_output_and_the_outcome_are_found(launcher, jobs, chore):
    job = jobs.detach("--max-restarts", "1")
    follower = jobs.start("attach")
    jobs.tell(0, "echo before")
    follower.wait_for("before")
    do_chore(launcher, chore)
    jobs.tell(0, "echo afterwards")
    follower.wait_for("afterwards")
    assert jobs.succeed("logs").lines_of(0) in (["afterwards"], ["before", "afterwards"])

    jobs.tell(0, "echo dying; exit 1")
    follower.wait_for("restart 1 of 1", stream="stderr")
    jobs.tell(0, "echo restarted; exit 0")
    result = follower.finish()
    assert (result.code, result.lines_of(0)) == (0, ["before", "afterwards", "dying", "restarted"])
    assert jobs.succeed("logs", job).lines_of(0) == ["restarted"]
    assert jobs.succeed("logs", job, "--attempt", "0").lines_of(0)[-1] == "dying"
    assert [(seen["id"], seen["state"]) for seen in jobs.ps()] == [(job, "succeeded")]


def test_a_folder_that_is_removed_just_before_a_restart_is_made_again(launcher, jobs):
    jobs.detach("--max-restarts", "1")
    shutil.rmtree(launcher.folder / "PLATOON_LOGS")
    follower = jobs.start("logs", "-f")
    follower.wait_for("were moved or removed", stream="stderr")
    jobs.tell(0, "exit 1")
    follower.wait_for("restart 1 of 1", stream="stderr")
    jobs.tell(0, "echo restarted")
    follower.wait_for("restarted")
    assert jobs.succeed("logs", launcher.logs()).lines_of(0) == ["restarted"]
    assert launcher.record()["attempt"] == 1


def test_no_line_is_lost_or_repeated_by_renaming_a_busy_log(launcher, jobs):
    jobs.detach()
    follower = jobs.start("attach")
    jobs.tell(0, "n=0; while [ ! -e stop ]; do echo line $((n += 1)); sleep 0.002; done; exit")
    for number in range(3):
        follower.wait_for("\n", follower.wait_for("\n").count("\n") + 5)
        log = launcher.logs() / "worker_cpu0.out"
        log.rename(launcher.folder / f"part{number}")
        jobs.wait_until("latest", lambda _, log=log: log.exists())
    launcher.write("stop", "")
    follower.finish()
    parts = [*sorted(launcher.folder.glob("part*")), log]
    lines = "".join(part.read_text() for part in parts if part.exists()).splitlines()
    assert lines == [f"line {number + 1}" for number in range(len(lines))]


def test_logs_says_when_it_has_nothing_left_to_print(launcher, jobs):
    launcher.succeed("--cpu", "-n", "2", "--", "printenv", "RANK")
    do_chore(launcher, "gzip worker_cpu0.out")
    result = jobs.succeed("logs")
    assert (result.out, "worker_cpu0.out was moved" in result.err) == ("[head:1] 1\n", True)
    do_chore(launcher, "rm worker*")
    assert jobs.run("logs").code == 3


def test_a_running_job_goes_by_its_folder_without_its_record(launcher, jobs):
    job = jobs.detach()
    (launcher.logs() / "job.json").unlink()
    assert jobs.ps(launcher.logs())["id"] == job


@pytest.mark.parametrize("options", [[], ["--log-dir", ".", "--name", "src"]])
def test_git_shows_no_logs_and_still_shows_the_users_files(launcher, options):
    git = ["git", "-C", launcher.folder]
    run(*git, "init", "-q")
    (launcher.folder / "src").mkdir()
    launcher.write("src/train.py", "")
    for _ in range(2):
        launcher.succeed("--cpu", *options, "--", "true")
    assert run(*git, "status", "--porcelain", "-uall") == "?? src/train.py\n"


@pytest.fixture
def nobody(launcher, jobs, build_dir):
    """Runs `platoon` as a user without privileges, from a folder that this user can reach."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        home = Path(name)
        os.chown(home, NOBODY, NOBODY)
        home.chmod(0o755)
        (home / "prefix").mkdir()
        run("mount", "--bind", build_dir, home / "prefix")
        os.mkfifo(home / "orders0", 0o666)
        os.chown(home / "orders0", NOBODY, NOBODY)
        (launcher.folder / "orders0").unlink()
        (launcher.folder / "orders0").symlink_to(home / "orders0")

        def start(*arguments):
            return launcher.start(
                *arguments,
                program=home / "prefix/bin/platoon",
                env={"HOME": name, "PATH": "/usr/bin:/bin"},
                cwd=home,
                user=NOBODY,
            )

        try:
            job = start("run", "--cpu", "--detach", *PUPPETS).finish()
            assert job.code == 0, job.err
            yield start, home / "PLATOON_LOGS/sh/latest"
        finally:
            start("stop", "--now").finish()
            run("umount", "--lazy", home / "prefix")


def test_a_job_whose_files_are_made_read_only_keeps_its_output_and_outcome(jobs, nobody):
    start, folder = nobody
    run("chmod", "-R", "a-w", folder.resolve())
    (folder / "worker_cpu0.err").chmod(0)
    attached = start("attach")
    attached.wait_for("worker_cpu0.err: Permission denied", stream="stderr")
    jobs.tell(0, "echo still written; exit 0")
    result = attached.finish()
    assert (result.code, result.lines_of(0)) == (0, ["still written"])
    assert json.loads(start("ps", "--json").finish().out)[0]["state"] == "succeeded"


def test_another_users_job_is_running_and_cannot_be_stopped(jobs, nobody):
    _, folder = nobody
    assert "is running as the user nobody" in jobs.succeed("ps", folder).out
    (worker,) = jobs.ps(folder)["workers"]
    assert worker["state"] == "running"
    refused = jobs.run("stop", folder)
    assert (refused.code, "only that user can stop it" in refused.err) == (3, True)
    assert still_running([worker["pid"]])

    attached = jobs.start("attach", folder)
    attached.wait_for("following", stream="stderr")
    jobs.tell(0, "echo seen; exit 0")
    result = attached.finish()
    assert (result.code, result.lines_of(0)) == (0, ["seen"])


def test_a_record_that_is_no_file_affects_no_other_job(launcher, jobs):
    launcher.succeed("--cpu", "--", "true")
    (launcher.logs() / "job.json").unlink()
    os.mkfifo(launcher.logs() / "job.json")
    job = jobs.detach()
    assert [seen["id"] for seen in jobs.ps()] == [job]


def test_a_status_that_cannot_be_read_affects_no_other_job(jobs):
    job = jobs.detach()
    visitors = []

    def serve(door):
        for _ in range(2):
            visitors.append(door.accept()[0])
            visitors[-1].sendall(struct.pack("<I", 17 << 20) + b"a status of over 16 MiB")

    with socket.socket(socket.AF_UNIX) as door:
        door.bind(f"\0platoon-job-{os.geteuid()}-0123456789ab")
        door.listen()
        threading.Thread(target=serve, args=[door], daemon=True).start()
        states = {seen["id"]: seen["state"] for seen in jobs.ps()}
        assert states == {job: "running", "0123456789ab": "unresponsive"}
        jobs.succeed("stop", job)
    for visitor in visitors:
        visitor.close()


@pytest.mark.full
def test_the_record_of_many_restarts_is_bounded(launcher, jobs):
    # Quick failures make Platoon wait ever longer, so each attempt leaves as much as it can.
    script = 'yes "$(printf %01000d 0 | tr 0 "\\1")" | head -n 10 >&2; exit 1'
    result = launcher.run("--cpu", "--quiet", "--max-restarts", "7", "--", "sh", "-c", script)
    assert result.code == 1
    assert (launcher.logs() / "job.json").stat().st_size < 400 << 10
    kept = [failed["attempt"] for failed in launcher.record()["failed_attempts"]]
    assert (kept[0], kept[-2:], len(kept) < 8) == (0, [6, 7], True)
    assert [event["event"] for event in launcher.events()].count("failure") == 8
    assert jobs.ps("latest")["state"] == "failed"
