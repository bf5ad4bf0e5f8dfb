"""--stdin."""

import hashlib
import random
import subprocess

from support.terminal import TerminalJob

DEBUGGED = """\
import os
secret = 6 * int(os.environ["RANK"]) + 36
if os.environ["RANK"] == "1":
    breakpoint()
    print("went on with", secret)
"""

ASKING = [
    "--",
    "sh",
    "-c",
    """[ $RANK = 0 ] || exec sh <>orders1
    printf 'name? '; read -r name; echo "hello $name" """,
]


def debug(terminal):
    terminal.wait_until(lambda rows: rows[-1:] == ["[h2:1] (Pdb)"])
    terminal.type("p secret\n")
    terminal.wait_until(lambda rows: rows[-2:] == ["[h2:1] 42", "[h2:1] (Pdb)"])
    assert terminal.rows[-3] == "[h2:1] (Pdb) p secret"
    terminal.type("secret = 7\ncontinue\n")
    assert terminal.finish() == 0
    assert any(row.endswith("went on with 7") for row in terminal.rows)


def test_pdb_works_on_a_remote_rank(launcher, cluster):
    cluster.add("h1", "h2")
    launcher.write("train.py", DEBUGGED)
    debug(
        TerminalJob(launcher, "--cpu", "-H", "h1,h2", "--stdin", "1", "--", "python3", "train.py")
    )


def test_pdb_works_after_attaching_and_an_earlier_visit_does_not_end_it(launcher, jobs, cluster):
    cluster.add("h1", "h2")
    launcher.write("train.py", DEBUGGED)
    jobs.detach("-H", "h1,h2", "--stdin", "1", command=["--", "python3", "train.py"])
    earlier = jobs.start("attach")
    earlier.wait_for("(Pdb) ")
    earlier.process.kill()
    debug(jobs.on_terminal("attach"))


def test_a_file_arrives_whole_at_that_rank_alone(launcher, cluster):
    cluster.add("h1")
    data = random.Random(1).randbytes(5 << 20)
    path = launcher.folder / "data"
    path.write_bytes(data)
    with path.open() as file:
        result = launcher.succeed("--cpu", "-H", "h1:2", "--stdin=1", "--", "md5sum", stdin=file)
    sums = [result.lines_of(rank)[0].split()[0] for rank in range(2)]
    assert sums == [hashlib.md5(sent).hexdigest() for sent in (b"", data)]


def test_a_worker_that_stops_reading_holds_up_its_source_and_not_the_end(launcher):
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        result = launcher.succeed("--cpu", "--stdin=0", "--", "head", "-n2", stdin=endless.stdout)
    assert result.lines_of(0) == ["y", "y"]


def test_ctrl_d_ends_the_workers_input(launcher):
    terminal = TerminalJob(launcher, "--cpu", "--stdin", "0", "--", "wc", "-l")
    terminal.type("one\ntwo\n\x04")
    assert terminal.finish() == 0
    assert terminal.rows[-1] == "[head:0] 2"


def test_a_restarted_worker_gets_what_is_typed_next(launcher):
    script = 'echo ready; read -r word; echo "got $word"; [ "$word" = good ]'
    job = launcher.start(
        "--cpu", "--stdin=0", "--max-restarts=1", "--", "sh", "-c", script, stdin=subprocess.PIPE
    )
    for attempt, word in enumerate([b"bad\n", b"good\n"]):
        job.wait_for("ready", attempt + 1)
        job.process.stdin.write(word)
        job.process.stdin.flush()
    result = job.finish()
    assert (result.code, result.lines_of(0)) == (0, ["ready", "got bad", "ready", "got good"])


def test_a_job_in_the_background_leaves_the_keyboard_to_the_shell(launcher):
    launcher.write("worker", '#!/bin/sh\necho "is up"; read -r word; echo "got $word"\n', True)
    shell = TerminalJob(launcher, "--norc", program="/bin/bash")
    shell.type(f"{launcher.program} --cpu --stdin 0 -- ./worker &\n")
    shell.wait_for("is up")
    shell.type("echo $((6 * 7)) $(jobs)\n")
    shell.wait_for("42 [1]+ Running")
    shell.type("fg\n")
    shell.wait_for("./worker\r\n")
    shell.type("this\n")
    shell.wait_for("got this")
    shell.hang_up()


def test_a_rank_that_the_job_lacks_starts_nothing(launcher):
    result = launcher.run("--cpu", "-n", "2", "--stdin", "2", "--", "touch", "started")
    assert (result.code, "last rank is 1" in result.err) == (2, True)
    assert not (launcher.folder / "started").exists()


def test_a_prompt_stays_in_sight_while_other_ranks_print_and_draw(jobs):
    terminal = jobs.on_terminal("run", "-q", "--show=all", "--cpu", "-n2", "--stdin=0", *ASKING)
    terminal.wait_until(lambda rows: rows == ["[head:0] name?"])
    terminal.type("a")
    terminal.wait_until(lambda rows: rows == ["[head:0] name? a"])
    jobs.tell(1, r"echo noise; printf '\r50%%'")
    terminal.wait_until(lambda rows: rows[1:] == ["[head:1] noise", "[head:0] name?"])
    terminal.type("da\n")
    terminal.wait_for("hello")
    jobs.tell(1, "exit")
    assert terminal.finish() == 0
    assert terminal.rows[:3] == ["[head:0] name? a", "[head:1] noise", "[head:0] name? da"]
    assert sorted(terminal.rows[3:]) == ["[head:0] hello ada", "[head:1] 50%"]


def test_input_that_a_detached_job_will_not_read_gets_a_warning(launcher, jobs):
    with launcher.write("data", "text").open() as file:
        result = launcher.succeed("--cpu", "--detach", "--stdin=0", "--", "cat", stdin=file)
    assert "standard input is left unread" in result.err
