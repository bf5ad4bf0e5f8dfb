"""--timestamps, for a job as it runs and for its saved logs."""

import re
import subprocess
import time
from datetime import UTC, datetime

import pytest

from support.launcher import python, wait_until
from support.releases import RELEASES
from support.terminal import TerminalJob

TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"
DASHES = "---------- --:--:--"


@pytest.fixture(autouse=True)
def in_utc(launcher):
    launcher.env["TZ"] = "UTC"


def times_in(output):
    """Each line's text and time."""
    found = [re.fullmatch(rf"({TIME}) \[.*?\] (.*)", line) for line in output.splitlines()]
    assert all(found), output
    return {m[2]: datetime.fromisoformat(m[1]).replace(tzinfo=UTC).timestamp() for m in found}


def print_in_a_new_second(jobs, log, text):
    """Returns the seconds in which the launcher can have got it."""
    last = int(time.time())
    wait_until(lambda: int(time.time()) > last)
    jobs.tell(0, f"echo {text}")
    wait_until(lambda: log.exists() and log.read_text().endswith(f"{text}\n"))
    return range(last + 1, int(time.time()) + 1)


def test_run_prints_the_time_before_every_line_and_keeps_the_logs_exact(launcher):
    start = int(time.time())
    script = "echo one; echo two >&2; printf end; exit 3"
    result = launcher.run("--cpu", "-n1", "--timestamps", "--", "sh", "-c", script)
    times = times_in(result.out)
    assert list(times) == ["one", "end"]
    assert start <= times["one"] <= times["end"] <= time.time()
    assert re.search(rf"(?m)^{TIME} platoon: .*exited with code 3", result.err)
    assert all(re.match(TIME, line) for line in result.err.splitlines())
    assert (launcher.logs() / "worker_cpu0.out").read_text() == "one\nend"


def test_logs_gives_each_lines_own_time_without_the_job_having_asked(launcher, jobs):
    jobs.detach("-n1")
    log = launcher.logs() / "worker_cpu0.out"
    assert not (launcher.logs() / "times.txt").exists()
    seconds = {text: print_in_a_new_second(jobs, log, text) for text in ("one", "two")}
    follower = jobs.start("attach", "--timestamps")
    follower.wait_for("two\n")
    seconds["three"] = print_in_a_new_second(jobs, log, "three")
    jobs.tell(0, "exit")
    saved = follower.finish().out
    assert saved == jobs.succeed("logs", "--timestamps").out
    assert [text for text, at in times_in(saved).items() if at in seconds[text]] == list(seconds)
    assert jobs.succeed("logs", "--timestamps", "--tail=2").out == saved.split("\n", 1)[1]
    assert jobs.succeed("logs", "--timestamps", env={"TZ": "EAST-2"}).out != saved


@pytest.mark.parametrize("rotate", ["mv worker_cpu0.out old", "truncate -s0 worker_cpu0.out"])
def test_the_same_line_in_a_rotated_log_gets_its_new_time(launcher, jobs, rotate):
    jobs.detach("-n1")
    log = launcher.logs() / "worker_cpu0.out"
    print_in_a_new_second(jobs, log, "step")
    subprocess.run(rotate.split(), cwd=log.parent, check=True)
    seconds = print_in_a_new_second(jobs, log, "step")
    assert times_in(jobs.succeed("logs", "--timestamps").out)["step"] in seconds


def test_an_edited_log_and_an_earlier_releases_get_a_notice_and_no_times(launcher, jobs):
    launcher.succeed("--cpu", "-n1", "--", "echo", "one")
    (launcher.logs() / "worker_cpu0.out").write_text("two\n")
    (old,) = RELEASES[0].glob("home/logs/succeeded/*")
    for job in "latest", old:
        result = jobs.succeed("logs", "--timestamps", job)
        assert {line[: len(DASHES)] for line in result.out.splitlines()} == {DASHES}
        assert result.err.count("whose time is not on record") == 1


@pytest.mark.parametrize("own", ["--timestamps", "--no-timestamps"])
def test_the_flag_outranks_the_variable_and_that_the_jobs_setting(launcher, jobs, own):
    def has_times(*arguments, **env):
        return bool(re.match(TIME, jobs.succeed(*arguments, env=env).out))

    launcher.succeed("--cpu", "-n1", own, "--", "echo", "one")
    assert has_times("logs") == has_times("attach") == (own == "--timestamps")
    assert has_times("logs", PLATOON_TIMESTAMPS="yes")
    assert not has_times("logs", PLATOON_TIMESTAMPS="no")
    assert has_times("logs", "--timestamps", PLATOON_TIMESTAMPS="no")
    result = jobs.run("logs", env={"PLATOON_TIMESTAMPS": "often"})
    assert (result.code, "PLATOON_TIMESTAMPS" in result.err) == (2, True)


def test_each_attempt_and_each_run_of_a_sweep_has_its_times(lab):
    script = 'echo "$0 $TORCHELASTIC_RESTART_COUNT"; [ $TORCHELASTIC_RESTART_COUNT = 1 ]'
    lab.succeed(
        "sweep", "--cpu", "--max-restarts=1", "--each=n=a,b", "--", "sh", "-c", script, "{n}"
    )
    for attempt in 0, 1:
        times = times_in(lab.succeed("logs", "--timestamps", f"--attempt={attempt}").out)
        assert list(times) == [f"a {attempt}", f"b {attempt}"]


def test_a_bar_keeps_its_row_and_a_prompt_its_line(launcher):
    script = """
import sys
sys.stderr.write("\\r10%\\r20%")
print("got", input("name? "))
"""
    job = TerminalJob(launcher, "--cpu", "-n1", "--timestamps", "--stdin=0", *python(script))
    job.answer("name? ", "ada\n")
    assert job.finish() == 0
    rows = [re.fullmatch(rf"{TIME} \[head:0\] (.*)", row) for row in job.rows if "[head" in row]
    assert sorted(row[1] for row in rows) == ["20%", "got ada", "name? ada"]
