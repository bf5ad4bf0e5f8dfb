"""What a person sees of a job: colours, progress bars, --show and --quiet."""

import re
import subprocess
from pathlib import Path

import pytest

from support.launcher import python
from support.long_jobs import PUPPETS
from support.terminal import TerminalJob

# Without Platoon's own first line.
BARE = ["--cpu", "--quiet", "--show=all"]
TALK = ["--", "sh", "-c", "echo out $RANK; echo err $RANK >&2"]

# Takes a step for each line that it is told.
BAR = """if True:
    import os, sys, tqdm
    orders = open("orders" + os.environ["RANK"], "r+b", buffering=0)
    for step in tqdm.trange(2, mininterval=0, desc="epoch", bar_format="{desc} {n}/{total}"):
        if text := orders.readline().decode().strip():
            tqdm.tqdm.write(text)
"""


def shows(*expected):
    return lambda rows: rows == list(expected)


@pytest.mark.parametrize("command", ["run", "logs"])
def test_each_host_has_a_colour_of_its_own(jobs, cluster, command):
    cluster.add("h1", "h2")
    terminal = jobs.on_terminal("run", *BARE, "-H", "h1:2,h2:1", *TALK)
    if command == "logs":
        terminal.finish()
        terminal = jobs.on_terminal("logs")
    assert terminal.finish() == 0
    one, same, other = map(terminal.colour_of, ["[h1:0] out", "[h1:1] err", "[h2:2] out"])
    assert one == same
    assert len({one, other, "default"}) == 3
    assert terminal.colour_of("out 0") == "default"


@pytest.mark.parametrize("variables", [{"NO_COLOR": "1"}, {"TERM": "dumb"}])
def test_colour_can_be_refused(launcher, variables):
    terminal = TerminalJob(launcher, *BARE, *TALK, env=variables)
    assert terminal.finish() == 0
    assert sorted(terminal.rows) == ["[head:0] err 0", "[head:0] out 0"]
    assert not re.search("\033\\[[0-9;]*m", terminal.screen)


def test_a_file_stays_plain_beside_a_terminal(launcher):
    with (launcher.folder / "out").open("w") as file:
        terminal = TerminalJob(launcher, *BARE, *TALK, stdout=file)
    assert terminal.finish() == 0
    assert (launcher.folder / "out").read_text() == "[head:0] out 0\n"
    assert terminal.colour_of("[head:0] err") != "default"


@pytest.mark.parametrize("attaches", [False, True])
def test_each_workers_bar_keeps_a_row_below_the_lines(jobs, attaches):
    if attaches:
        jobs.detach("-n", "2", command=python(BAR))
        terminal = jobs.on_terminal("logs", "-f")
    else:
        terminal = jobs.on_terminal("run", *BARE, "-n", "2", *python(BAR))
    terminal.wait_until(shows("[head:0] epoch 0/2", "[head:1] epoch 0/2"))
    jobs.tell(1, "")
    terminal.wait_until(shows("[head:0] epoch 0/2", "[head:1] epoch 1/2"))
    jobs.tell(0, "loss 0.5")
    terminal.wait_until(shows("[head:0] loss 0.5", "[head:0] epoch 1/2", "[head:1] epoch 1/2"))
    jobs.tell(1, "")
    terminal.wait_until(shows("[head:0] loss 0.5", "[head:1] epoch 2/2", "[head:0] epoch 1/2"))
    jobs.tell(0, "")
    assert terminal.finish() == 0
    assert terminal.rows == ["[head:0] loss 0.5", "[head:1] epoch 2/2", "[head:0] epoch 2/2"]


@pytest.mark.full
def test_a_rich_progress_bar_moves(jobs):
    script = """if True:
        import rich.progress
        orders = open("orders0", "r+b", buffering=0)
        with rich.progress.Progress("{task.description} {task.completed}") as progress:
            tasks = [progress.add_task(name) for name in ("epoch", "batch")]
            while text := orders.readline().decode().strip():
                print(text)
                for task in tasks:
                    progress.advance(task)
    """
    with_rich = Path(__file__).parents[2] / ".venv-tools/bin/python"
    terminal = jobs.on_terminal("run", *BARE, "--", with_rich, "-c", script)
    for step in range(3):
        bars = [f"[head:0] {name} {step}" for name in ("epoch", "batch")]
        terminal.wait_until(lambda rows, bars=bars: rows[-2:] == bars)
        jobs.tell(0, f"loss {step}" if step < 2 else "")
    assert terminal.finish() == 0
    assert terminal.rows[-4:] == ["[head:0] loss 0", "[head:0] loss 1", *bars]


def test_rich_is_told_of_a_terminal_only_if_there_is_one_and_the_user_has_not_said(launcher):
    command = [*BARE, "--", "sh", "-c", "echo =$TTY_COMPATIBLE"]
    assert launcher.succeed(*command).lines_of(0) == ["="]
    for env, value in [({}, "1"), ({"TTY_COMPATIBLE": "0"}, "0")]:
        terminal = TerminalJob(launcher, *command, env=env)
        assert (terminal.finish(), terminal.rows) == (0, [f"[head:0] ={value}"])


def test_escape_codes_in_names_stay_text(launcher, jobs):
    name = "\033]0;x\a\x9b2J"
    (launcher.folder / name).symlink_to("/bin/sleep")
    hung = ["--stall-timeout", "0.2", "--host-timeout", "2", "--", f"./{name}", "1000"]
    results = [
        launcher.run("--cpu", "--", f"missing{name}"),
        launcher.run("--cpu", "--workdir", f"/{name}", "--", "true"),
        launcher.run("--cpu", "--log-dir", f"logs{name}", *hung),
        jobs.run("logs"),
        jobs.run("ps", "latest"),
    ]
    for result in results:
        assert not set("\033\a\x9b") & set(result.out + result.err), result
    assert all(r"\x1b]0;x\x07\xc2\x9b2J" in result.err for result in results[:3])


def test_nested_bars_overwrite_nobodys_lines(launcher):
    script = """if True:
        import os, tqdm
        options = dict(mininterval=0, bar_format="{desc} {n}/{total}")
        if os.environ["RANK"] == "0":
            for _ in tqdm.trange(3, desc="epoch", **options):
                for _ in tqdm.trange(50, desc="batch", leave=False, **options):
                    pass
        else:
            for line in range(10):
                print("line", line)
    """
    terminal = TerminalJob(launcher, *BARE, "-n", "2", *python(script))
    assert terminal.finish() == 0
    lines = [f"[head:1] line {line}" for line in range(10)]
    # Until the first inner bar, nothing tells that the outer one is not finished.
    assert sorted(terminal.rows) == ["[head:0] epoch 0/3", "[head:0] epoch 3/3", *lines]


def test_bars_that_are_too_wide_and_too_many_leave_no_trail(launcher):
    script = """if True:
        import signal, sys
        for step in range(200):
            sys.stderr.write(f"\\r{step} " + "█" * 100)
        signal.pause()
    """
    terminal = TerminalJob(launcher, *BARE, "-n", "8", *python(script), size=(10, 40))
    bars = [f"[head:{rank}] 199 ".ljust(39, "█") + ">" for rank in range(4)]
    terminal.wait_until(shows(*bars, "... and 4 more"))
    terminal.type("\x03")
    terminal.finish()


def test_bars_wait_for_a_pipelines_next_program_to_print(jobs):
    terminal = jobs.on_terminal("run", *BARE, *python(BAR), stdout=subprocess.PIPE)
    terminal.wait_until(shows("[head:0] epoch 0/2"))
    jobs.tell(0, "loss 0.5")
    terminal.wait_until(shows())
    assert terminal.process.stdout.readline() == b"[head:0] loss 0.5\n"
    terminal.wait_until(shows("[head:0] epoch 1/2"))


def test_ctrl_z_takes_the_bars_off_the_screen_and_fg_brings_them_back(launcher, jobs):
    launcher.write("bar.py", BAR)
    launcher.write(
        "go", f"stty noflsh; exec {launcher.program} {' '.join(BARE)} -n 2 -- python3 bar.py"
    )
    shell = TerminalJob(launcher, "--norc", program="/bin/bash", env={"PS1": "$ "})
    shell.type("sh go\n")
    for step in range(2):
        shell.wait_until(
            lambda rows, n=step: rows[-2:] == [f"[head:0] epoch {n}/2", "[head:1] epoch 0/2"]
        )
        shell.type("\x1a")
        shell.wait_until(lambda rows: rows[-1:] == ["$"])
        assert not any("epoch" in row for row in shell.rows)
        shell.type("fg\n")
        shell.wait_until(lambda rows: "sh go" in rows[-3:])
        jobs.tell(0, "")
    shell.hang_up()


def test_a_worker_cannot_clear_the_screen(jobs):
    terminal = jobs.on_terminal("run", *BARE, "-n", "2", *PUPPETS)
    jobs.tell(0, "echo kept; exit")
    terminal.wait_for("kept")
    jobs.tell(1, r"printf '\033[H\033[2J\033[31mred\033[0m\n'; exit")
    assert terminal.finish() == 0
    assert terminal.rows == ["[head:0] kept", "[head:1] red"]
    assert terminal.colour_of("red") == "red"


@pytest.mark.parametrize(
    ("options", "ranks"),
    [
        (["--show", "0,2-3"], [0, 2, 3]),
        (["--show", "none"], []),
        (["--quiet"], []),
        (["-q", "--show", "1"], [1]),
        (["--show", "0", "--stdin", "2"], [0, 2]),
    ],
)
def test_ranks_that_are_not_shown_are_still_logged(launcher, options, ranks):
    result = launcher.succeed("--cpu", "-n", "4", *options, *TALK)
    assert sorted(result.out.splitlines()) == [f"[head:{rank}] out {rank}" for rank in ranks]
    assert sorted(map(int, re.findall(r"] err (\d)", result.err))) == ranks
    assert ("platoon: starting" in result.err) == (options[0] == "--show")
    assert (launcher.logs() / "worker_cpu3.out").read_text() == "out 3\n"


def test_a_quiet_job_still_says_why_it_failed(launcher):
    result = launcher.run("--cpu", "--quiet", *python("print('chatter'); 1 / 0"))
    assert (result.code, result.out) == (1, "")
    assert "ZeroDivisionError" in result.err


def test_showing_only_ranks_that_the_job_lacks_gets_a_warning(launcher):
    result = launcher.succeed("--cpu", *TALK, env={"PLATOON_SHOW": "4"})
    assert "PLATOON_SHOW" in result.err
    assert result.out == ""
