"""`platoon logs`."""

import json
import os
import re
import shutil
import subprocess
import time
from datetime import datetime

from support.launcher import python
from support.long_jobs import kill_launcher

TALK = ["--", "sh", "-c", "echo out $RANK; echo err $RANK >&2; printf unfinished"]
FAIL_TWICE = 'echo attempt $TORCHELASTIC_RESTART_COUNT; [ "$TORCHELASTIC_RESTART_COUNT" = 2 ]'


def json_lines(result):
    return [json.loads(line) for line in result.out.split("\n")[:-1]]


def test_it_prints_what_the_launcher_did_on_the_same_streams(launcher, jobs, cluster):
    cluster.add("h1", "h2")
    live = launcher.succeed("--cpu", "-H", "h1:1,h2:2", *TALK)
    saved = jobs.succeed("logs")
    assert sorted(saved.out.splitlines()) == sorted(live.out.splitlines())
    assert saved.out.splitlines()[:3] == ["[h1:0] out 0", "[h1:0] unfinished", "[h2:1] out 1"]
    assert saved.err.splitlines() == ["[h1:0] err 0", "[h2:1] err 1", "[h2:2] err 2"]


def test_ranks_and_a_tail_can_be_chosen(launcher, jobs):
    launcher.succeed("--cpu", "-n", "4", "--", "seq", "100")
    result = jobs.succeed("logs", "--rank", "0,2-3", "--tail", "2")
    assert [result.lines_of(rank) for rank in range(4)] == [["99", "100"], [], *[["99", "100"]] * 2]


def test_the_latest_attempt_is_the_default(launcher, jobs):
    launcher.succeed("--cpu", "--max-restarts", "2", "--", "sh", "-c", FAIL_TWICE)
    assert jobs.succeed("logs").lines_of(0) == ["attempt 2"]
    for attempt in range(3):
        result = jobs.succeed("logs", "--attempt", attempt)
        assert result.lines_of(0) == [f"attempt {attempt}"]
        assert re.findall(r"attempt (\d) failed", result.err) == [["0"], ["1"], []][attempt]


def test_a_bar_is_one_line_of_a_tail_and_is_not_played_again(launcher, jobs):
    script = """if True:
        import logging, tqdm
        for number in range(3):
            logging.warning(number)
        for _ in tqdm.trange(5000, mininterval=0, miniters=1):
            pass
    """
    launcher.succeed("--cpu", "--quiet", *python(script))
    terminal = jobs.on_terminal("logs", "--tail", "3")
    assert terminal.finish() == 0
    assert terminal.rows[:2] == ["[head:0] WARNING:root:1", "[head:0] WARNING:root:2"]
    assert "5000/5000" in terminal.rows[2]
    assert jobs.succeed("logs").err.count("/5000") < 50


def test_following_goes_on_through_a_restart_and_ends_with_the_job(jobs):
    jobs.detach("--max-restarts", "1")
    followers = [jobs.start("logs", "-f", *more) for more in ([], ["--attempt", "0"])]
    jobs.tell(0, "echo first")
    for follower in followers:
        follower.wait_for("first")
    jobs.tell(0, "printf dying; exit 1")
    assert followers[1].finish().lines_of(0) == ["first", "dying"]
    jobs.tell(0, "echo second; exit 0")
    result = followers[0].finish()
    assert (result.code, result.lines_of(0)) == (0, ["first", "dying", "second"])
    assert "restart 1 of 1" in result.err


def test_a_failed_jobs_report_comes_last(launcher, jobs):
    live = launcher.run("--cpu", "--quiet", "--show=all", *python("raise ValueError('bad')"))
    assert jobs.succeed("logs").err == live.err
    assert jobs.succeed("logs", "--tail", "0").err == live.err[live.err.rindex("platoon: ") :]


def test_a_job_that_never_started_has_its_reason(launcher, jobs):
    live = launcher.run("--cpu", "--", "./missing")
    assert jobs.succeed("logs").err == live.err


def test_a_lost_job_has_its_output(jobs):
    job = jobs.detach()
    follower = jobs.start("logs", "-f")
    jobs.tell(0, "echo last words")
    follower.wait_for("last words")
    kill_launcher(jobs.ps(job))
    for result in follower.finish(), jobs.run("logs"):
        assert (result.lines_of(0), "is lost" in result.err) == (["last words"], True)


def test_a_folder_that_was_copied_elsewhere_can_be_read(launcher, jobs, tmp_path):
    launcher.succeed("--cpu", *TALK)
    shutil.copytree(launcher.logs(), tmp_path / "a copy")
    shutil.rmtree(launcher.folder / "PLATOON_LOGS")
    assert jobs.succeed("logs", ".", cwd=tmp_path / "a copy").lines_of(0) == ["out 0", "unfinished"]


def test_a_closed_pipe_ends_it_silently(launcher, jobs):
    launcher.succeed("--cpu", "--", "seq", "100000")
    reader, writer = os.pipe()
    os.close(reader)
    result = jobs.run("logs", stdout=writer, stdin=subprocess.DEVNULL)
    os.close(writer)
    assert (result.code, result.err) == (-13, "")


def test_json_gives_each_line_with_its_origin_and_time(launcher, jobs, cluster):
    cluster.add("h1", "h2")
    start = int(time.time())
    launcher.succeed("--cpu", "-H", "h1:1,h2:1", *TALK)
    result = jobs.succeed("logs", "--json", "--rank=1")
    lines = json_lines(result)
    for line in lines:
        assert start <= datetime.fromisoformat(line.pop("time")).timestamp() <= time.time()
    origin = {"format_version": 1, "run": None, "attempt": 0, "rank": 1, "host": "h2"}
    assert lines == [
        origin | {"stream": "stdout", "text": "out 1"},
        origin | {"stream": "stdout", "text": "unfinished"},
        origin | {"stream": "stderr", "text": "err 1"},
    ]
    assert result.err == ""


def test_json_holds_any_bytes_and_only_the_last_state_of_a_bar(launcher, jobs):
    printed = r"b'dos\r\n\n\xff\0\"\n\r1%\r2%\n' + b'\1' * 500_000 + b'\n3%\r'"
    launcher.run("--cpu", "--quiet", *python(f"import os; os.write(1, {printed}); exit(3)"))
    (launcher.logs() / "times.txt").unlink()
    result = jobs.succeed("logs", "--json")
    texts = ["dos", "", '\ufffd\0"', "2%", "\1" * 500_000, "3%"]
    assert [(line["text"], line["time"]) for line in json_lines(result)] == [
        (text, None) for text in texts
    ]
    assert "exited with code 3" in result.err


def test_json_follows_a_job_through_a_restart(jobs):
    jobs.detach("--max-restarts", "1")
    follower = jobs.start("logs", "-f", "--json")
    jobs.tell(0, "echo first")
    follower.wait_for("first")
    jobs.tell(0, "printf dying; exit 1")
    follower.wait_for("dying")
    jobs.tell(0, "echo second; exit 0")
    lines = [(line["attempt"], line["text"]) for line in json_lines(follower.finish())]
    assert lines == [(0, "first"), (0, "dying"), (1, "second")]


def test_json_names_the_runs_of_a_sweep(launcher, jobs):
    jobs.succeed("sweep", "--cpu", "--each=word=a,b", "--", "echo", "{word}", cwd=launcher.folder)
    for name, expected in ("echo", [(1, "a"), (2, "b")]), ("echo.2", [(2, "b")]):
        lines = json_lines(jobs.succeed("logs", name, "--json"))
        assert [(line["run"], line["text"]) for line in lines] == expected
