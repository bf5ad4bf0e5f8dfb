"""A sweep in the foreground, and how the commands that watch a job take a sweep and its runs."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from support.launcher import wait_until
from support.terminal import TerminalJob

NAMED = ["--cpu", "--max-parallel=1", "--each=n=1..3"]


def detach_sweep(lab, *options):
    """Returns its id, once its run r1 has started."""
    sweep = lab.succeed("sweep", "--detach", *(options or NAMED), *lab.job("r{n}")).out.strip()
    lab.places("r1")
    return sweep


def states_of(lab, sweep="latest"):
    return [run["state"] for run in lab.ps(sweep)["runs"]]


def test_a_pipe_gets_a_line_for_each_run_and_a_summary_of_the_causes(lab):
    script = (
        'case $0 in 2|5) echo "no memory at $$" >&2; exit 3;; 4) echo "bad seed"; exit 1;; esac'
    )
    result = lab.run("sweep", "--cpu", "--each=n=1..6", "--", "sh", "-c", script, "{n}")
    sweep = lab.ps("sh")["id"]
    assert (result.code, result.out) == (1, "")
    ends = re.findall(r"(?m)^platoon: run (\d) \(n=\1\) (\w+) after", result.err)
    assert sorted(n for n, state in ends if state == "failed") == ["2", "4", "5"]
    assert len(ends) == 6
    assert re.search(r" sh +failed +\d+s ago", lab.succeed("ps").out)
    for said in result.err, lab.run("wait", sweep).err, lab.run("attach", sweep).err:
        summary = said[said.index("6 runs: 3 succeeded, 3 failed") :].splitlines()
        assert summary[1].startswith("  run 2 (n=2): rank 0 on head")
        assert "no memory" in Path(summary[3].removeprefix("    its log: ")).read_text()
        assert summary[4] == "    1 other run failed in the same way: 5"
        assert summary[6] == "    | bad seed"
        assert summary[-1].endswith(f"the 3 runs that did not succeed: platoon rerun {sweep}")


def test_the_summary_gives_the_reason_for_an_early_stop_even_if_quiet(lab):
    assert lab.succeed("sweep", "--quiet", *NAMED, "--", "true", "{n}").err == ""
    result = lab.run("sweep", "--quiet", "--cpu", "--each=n=1..40", "--", "false", "{n}")
    assert result.code == 1
    assert "the sweep has stopped early" in result.err
    assert re.search(r"40 runs: \d+ failed, \d+ skipped", result.err)
    skipped = lab.run("attach", "false.40")
    assert (skipped.code, "was skipped before it started" in skipped.err) == (1, True)


def test_a_terminal_gets_a_live_table_that_gives_way_to_the_summary(lab):
    options = ["--cpu", "--max-parallel=1", "--each=n=1..30"]
    terminal = TerminalJob(lab.launcher, "sweep", *options, *lab.job("r{n}"), program=lab.program)

    def wait_for_row(*start):
        terminal.wait_until(lambda rows: list(start) in [row.split()[:2] for row in rows])

    wait_for_row("1", "running")
    lab.end("r1", code=1)
    wait_for_row("1", "failed")
    wait_for_row("2", "running")
    wait_for_row("...", "and")
    assert sum(row.startswith("RUN") for row in terminal.rows) == 1
    terminal.type("\x03")
    assert terminal.finish() == -signal.SIGINT
    assert not any(row.startswith("RUN") for row in terminal.rows)
    assert "  30 runs: 1 failed, 29 stopped" in terminal.rows


def test_ctrl_c_reaches_the_runs_as_such_and_a_second_kills_them(lab):
    script = """if True:
        import time
        try: open("up", "w"); time.sleep(999)
        finally: open("saving", "w"); time.sleep(999)
    """
    command = ["sweep", *NAMED, "--grace=999", "--", "python3", "-c", script, "{n}"]
    terminal = TerminalJob(lab.launcher, *command, program=lab.program)
    terminal.wait_for("RUN")
    wait_until(lambda: list(lab.home.rglob("up")))
    terminal.type("\x03")
    wait_until(lambda: list(lab.home.rglob("saving")))
    terminal.answer("Ctrl-C again", "\x03")
    assert terminal.finish() == -signal.SIGINT
    assert (lab.ps("latest")["signal"], states_of(lab)) == ("SIGINT", ["stopped"] * 3)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_sweep_ends_with_its_command(lab, number):
    command = lab.start("sweep", *NAMED, *lab.job("r{n}"))
    lab.end("r1")
    command.wait_for("run 1 (n=1) succeeded", stream="stderr")
    command.process.send_signal(number)
    assert command.finish().code == -number
    assert lab.run("wait", "latest").code == 1
    assert states_of(lab) == ["succeeded", "stopped", "stopped"]


def test_an_ignored_hang_up_and_an_interrupted_attach_leave_it_running(lab):
    def ignore_hang_up():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    command = lab.start("sweep", *NAMED, *lab.job("r{n}"), preexec_fn=ignore_hang_up)
    lab.places("r1")
    attached = lab.start("attach")
    attached.wait_for("following", stream="stderr")
    lab.end("r1")
    command.wait_for("run 1 (n=1) succeeded", stream="stderr")
    command.process.send_signal(signal.SIGHUP)
    attached.process.send_signal(signal.SIGINT)
    assert attached.finish().code == -signal.SIGINT
    lab.end("r2"), lab.end("r3")
    result = command.finish()
    assert (result.code, "3 runs: 3 succeeded" in result.err) == (0, True)
    assert "rerun" not in result.err


def test_the_list_has_one_row_for_a_sweep_and_no_run_drops_out(lab):
    sweep = detach_sweep(lab, "--cpu", "--max-parallel=1", "--each=n=1..300")
    _, row, note = lab.succeed("ps").out.splitlines()
    assert row.split()[:4] == [sweep, "sh", "running", "0/300"]
    assert note == "  300 runs: 1 running, 299 queued; waits for one of its runs to end"
    assert lab.ps()[0]["sweep"] == {"names": ["n"], "runs": {"queued": 299, "running": 1}}
    assert [run["values"]["n"] for run in lab.ps(sweep)["runs"]] == list(map(str, range(1, 301)))
    _, *runs = lab.ps("--all")
    assert [run["id"] for run in runs] == [f"{sweep}.{n}" for n in range(1, 301)]
    assert (runs[0]["world_size"], runs[-1]["command"][-1]) == (1, "r300")
    assert lab.succeed("ps", sweep).out.endswith("... and 261 more, which --all lists\n")
    last = lab.succeed("ps", sweep, "--all").out.splitlines()[-1]
    assert last.split() == ["300", "queued", "-", "-", "300"]


def test_a_run_goes_by_its_number_name_or_folder_whether_or_not_it_has_started(lab):
    sweep = detach_sweep(lab)
    folder = lab.ps(sweep)["logs"]
    for n, state in (1, "running"), (3, "queued"):
        for name in f"{sweep}.{n}", f"{sweep[:4]}.{n}", f"sh.{n}", f"r{n}", f"{folder}/run_{n}/":
            run = lab.ps(name)
            assert (run["id"], run["state"], run["name"]) == (f"{sweep}.{n}", state, f"r{n}")
    assert lab.ps(sweep[:4])["id"] == lab.ps("latest")["id"] == sweep
    refused = lab.run("stop", "sh.4")
    assert (refused.code, "has no run 4" in refused.err) == (2, True)


def test_a_name_that_several_runs_have_is_refused(lab):
    options = ["--detach", *NAMED, "--each=m=1,2", "-e", "M={m}"]
    sweep = lab.succeed("sweep", *options, *lab.job("r{n}")).out.strip()
    refused = lab.run("stop", "r2")
    assert (refused.code, f"such as {sweep}.3" in refused.err) == (2, True)


def test_one_run_is_stopped_awaited_followed_and_repeated(lab):
    sweep = detach_sweep(lab)
    lab.succeed("submit", "--cpu", f"--after={sweep}.3", "--name=next", "--", "true")
    lab.succeed("submit", "--cpu", "--after=r2", "--name=never", "--", "true")
    attached = lab.start("attach", "sh.3")
    attached.wait_for("is queued", stream="stderr")
    lab.succeed("stop", "sh.2")
    assert states_of(lab, sweep) == ["running", "stopped", "queued"]
    assert f"r2 ({sweep}.2) was stopped\n" in lab.run("wait", "never").err
    lab.succeed("stop", "r1")
    lab.places("r3")
    assert lab.ps("next")["state"] == "queued"
    lab.end("r3")
    assert attached.finish().code == 0
    lab.succeed("wait", "next", "sh.3")
    assert states_of(lab, sweep) == ["stopped", "stopped", "succeeded"]
    lab.end("r2")
    lab.succeed("rerun", f"{sweep}.2")
    lab.succeed("wait", "r2")
    assert lab.started() == ["r1", "r3", "r2"]


def test_logs_say_which_run_and_follow_those_that_start_later(lab):
    script = 'echo "out $1"; until [ -e "$0/go" ]; do sleep 0.02; done; printf end; [ $1 != 2 ]'
    lab.succeed("sweep", "--detach", *NAMED, "--", "sh", "-c", script, lab.board, "{n}")
    follower = lab.start("logs", "-f")
    follower.wait_for("out 1")
    assert lab.succeed("logs").out == "[run 1 head:0] out 1\n"
    assert "is queued" in lab.succeed("logs", "sh.3").err
    (lab.board / "go").touch()
    lines = [f"[run {n} head:0] {text}" for n in (1, 2, 3) for text in (f"out {n}", "end")]
    for result in follower.finish(), lab.run("logs", "sh"):
        assert (result.code, result.out.splitlines()) == (0, lines)
        assert "platoon: run 2: the job failed" in result.err
        assert result.err.endswith("platoon: 1 of 3 runs did not succeed\n")
    assert lab.succeed("logs", "sh", "--tail=1").out.splitlines() == lines[1::2]
    assert lab.succeed("logs", "sh.2").lines_of(0) == ["out 2", "end"]


def test_a_lost_sweep_counts_a_run_whose_end_its_queue_never_noted(lab):
    sweep = detach_sweep(lab)
    lab.end("r1")
    lab.places("r2")
    attached = lab.start("attach", sweep)
    attached.wait_for("following", stream="stderr")
    lab.kill_queues()
    assert attached.finish().code == 4
    lab.run("wait", "sh.2")
    index = Path(lab.ps(sweep)["logs"], "runs.jsonl")
    os.truncate(index, index.read_text().index('"succeeded"'))
    first, _, last = states_of(lab, sweep)
    assert (first, last, lab.ps("sh.1")["state"]) == ("succeeded", "lost", "succeeded")
    assert lab.ps()[0]["sweep"]["runs"]["succeeded"] == 1
    result = lab.run("wait", sweep)
    assert (result.code, "3 runs: 1 succeeded" in result.err) == (1, True)


def test_a_dry_run_shows_the_first_runs_and_starts_none(lab):
    command = ["--cpu", "--each=lr=0.1,a b", "--each=n=1..6", "--", "echo", "{lr}", "-{n}"]
    lines = lab.succeed("sweep", "--dry-run", *command).out.splitlines()
    assert lines[-13:-11] == ["Sweep: 12 runs", "RUN  lr   n  COMMAND"]
    assert lines[-2:] == ["10   a b  4  echo 'a b' -4", "... and 2 more, which --json lists"]
    runs = json.loads(lab.succeed("sweep", "--dry-run", "--json", *command).out)["runs"]
    assert (len(runs), runs[-1]["command"]) == (12, ["echo", "a b", "-6"])
    assert lab.ps() == []
