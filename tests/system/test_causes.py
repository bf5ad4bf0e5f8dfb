"""The report names the first failure, however late it is heard of, and says what to do."""

import os
import re
import signal
import subprocess

import pytest

from support.launcher import parent_of, python


def report_of(result):
    return result.err[result.err.index("platoon: the job failed") :]


PEERS = """
import atexit, os, signal, sys
rank = int(os.environ["RANK"])
if rank != 3:
    with open(f"wire{rank}") as wire:
        wire.read()
    raise ConnectionResetError(104, "Connection reset by peer")
wires = [open(f"wire{peer}", "w") for peer in range(3)]
"""


def wire_up(launcher):
    """The other ranks of PEERS die as soon as rank 3 lets go of its wires."""
    for rank in range(3):
        os.mkfifo(launcher.folder / f"wire{rank}")


def test_a_slow_exit_is_blamed_and_not_the_peers_that_died_of_it(launcher, cluster):
    cluster.add("h1", "h2")
    wire_up(launcher)
    script = f"""{PEERS}
atexit.register(signal.pause)
for wire in wires:
    atexit.register(wire.close)
def step():
    raise ValueError("bad shape")
step()
"""
    result = launcher.run("-H", "h1:2,h2:2", "--cpu", *python(script))
    assert result.code == 1
    first, *rest = report_of(result).splitlines()
    assert "rank 3 on h2 (cpu1) failed first, and was still exiting" in first
    assert rest[0] == "  | Traceback (most recent call last):"
    assert "  | ValueError: bad shape" in rest
    assert any(line.startswith("  failed as a consequence: rank") for line in rest)
    assert rest[-1].endswith("/h2/worker_cpu1.err")

    cause = launcher.record()["outcome"]["failures"][0]
    assert (cause["kind"], cause["host"], cause["rank"]) == ("worker", "h2", 3)
    assert (cause["device"], cause["log"]) == ("cpu1", "h2/worker_cpu1.err")
    assert cause["last_lines"][-1] == "ValueError: bad shape"


def test_a_killed_agent_is_blamed_and_not_the_peers_of_its_workers(launcher, cluster):
    cluster.add("h1", "h2")
    wire_up(launcher)
    script = PEERS + "print('pid', os.getpid())\nsignal.pause()"
    job = launcher.start("-H", "h1:3,h2", "--cpu", *python(script))
    agent = parent_of(int(job.wait_for("\n").split()[-1]))
    # The keeper holds the link open, so the peers' news comes first.
    keeper = parent_of(agent)
    os.kill(keeper, signal.SIGSTOP)
    os.kill(agent, signal.SIGKILL)
    job.wait_for("on h1 failed; stopping", stream="stderr")
    os.kill(keeper, signal.SIGCONT)
    result = job.finish()
    assert result.code == 3
    assert "the job failed: h2: the agent was killed by SIGKILL" in result.err
    assert "lost with the host: rank 3" in result.err


@pytest.mark.parametrize(
    ("end", "words"), [("os._exit(3)", "exited with code 3"), ("os.abort()", "SIGABRT")]
)
def test_a_rank_that_was_dead_before_the_stop_is_blamed_however_late(launcher, cluster, end, words):
    cluster.add("h1", "h2")
    wire_up(launcher)
    # Its agent gets to the launcher's Stop before it can reap the rank.
    script = f"{PEERS}print(os.getppid())\nopen('go').read()\n{end}"
    os.mkfifo(launcher.folder / "go")
    job = launcher.start("-H", "h1:3,h2", "--cpu", *python(script))
    agent = int(job.wait_for("\n").split()[-1])
    os.kill(agent, signal.SIGSTOP)
    (launcher.folder / "go").write_text("")
    job.wait_for("on h1 failed; stopping", stream="stderr")
    os.kill(agent, signal.SIGCONT)
    assert re.match(f".*failed: rank 3 on h2 .*{words}", report_of(job.finish()))


def test_a_traceback_on_standard_output_counts_and_names_that_log(launcher):
    wire_up(launcher)
    script = f"""import os
os.dup2(1, 2)
{PEERS}
atexit.register(signal.pause)
for wire in wires:
    atexit.register(wire.close)
raise ValueError("bad shape")
"""
    report = report_of(launcher.run("--cpu", "-n", "4", *python(script)))
    assert "failed: rank 3 " in report and "| ValueError: bad shape" in report
    assert report.endswith("/worker_cpu3.out\n")


def test_a_rank_that_left_early_is_named_to_those_who_missed_it(launcher):
    wire_up(launcher)
    script = PEERS + "os._exit(0)"
    result = launcher.run("--cpu", "-n", "4", *python(script))
    assert "hint: it lost a peer, and rank 3 had exited with code 0" in report_of(result)


def test_an_exception_that_was_only_logged_takes_no_blame(launcher):
    os.mkfifo(launcher.folder / "logged")
    script = """
import logging, os, signal
def load():
    try:
        1 / 0
    except ZeroDivisionError:
        logging.exception("skipping a sample")
if os.environ["RANK"] == "1":
    open("logged").read()
    os._exit(9)
load()
open("logged", "w").close()
signal.pause()
"""
    result = launcher.run("--cpu", "-n", "2", *python(script))
    assert re.search(r"failed: rank 1 on .* exited with code 9", report_of(result))


def test_a_kill_is_put_down_to_memory_where_the_kernel_counted_one(launcher, cluster):
    (host,) = cluster.add("h1")
    counters = launcher.write("vmstat", "pgfault 5\noom_kill 7\n")
    host.run("mount", "--bind", counters, "/proc/vmstat")
    options = ["-H", "h1", "--cpu", "--", "sh", "-c"]

    report = report_of(launcher.run(*options, "kill -KILL $$"))
    assert "was killed by SIGKILL, which Platoon did not send" in report
    assert "hint: a limit on memory is the likely cause" in report

    report = report_of(launcher.run(*options, "sed s/7/8/ vmstat > new; cp new vmstat; kill -9 $$"))
    assert "hint: out of memory: the kernel of h1 has just killed a process" in report


def test_a_bus_error_comes_with_the_state_of_dev_shm(launcher, cluster):
    (host,) = cluster.add("h1")
    host.run("mount", "-o", "remount,size=2m", "/dev/shm")
    script = """
import mmap
with open("/dev/shm/batch", "w+b") as file:
    file.truncate(4 << 20)
    mmap.mmap(file.fileno(), 0).write(bytes(4 << 20))
"""
    report = report_of(launcher.run("-H", "h1", "--cpu", *python(script)))
    assert "was killed by SIGBUS" in report
    assert "hint: /dev/shm on h1 is 100% full (2 MiB of 2 MiB); free or enlarge it" in report


@pytest.mark.parametrize("script", ["open('/dev/shm/none')", "raise OSError('/dev/shm/x is gone')"])
def test_a_file_that_is_missing_in_dev_shm_gets_no_hint(launcher, script):
    assert "hint" not in report_of(launcher.run("--cpu", *python(script)))


def test_a_kill_is_not_explained_by_an_old_warning(launcher, jobs):
    job = launcher.start("--cpu", "--", "sh", "-c", "echo Warning: old >&2; exec sleep infinity")
    job.wait_for("Warning: old", stream="stderr")
    seen = jobs.wait_until("latest", lambda seen: seen["workers"][0]["silent_seconds"] > 1.2)
    os.kill(seen["workers"][0]["pid"], signal.SIGKILL)
    report = report_of(job.finish())
    assert "Warning: old" not in report and "it had printed nothing for" in report


def test_the_hint_for_a_breakpoint_on_all_ranks_works(launcher):
    def debug(line):
        command = ["--cpu", "-n", "2", "--stdin", "0", *python(f"import os\n{line}\nprint('on')")]
        return launcher.start(*command, stdin=subprocess.PIPE)

    job = debug("breakpoint()")
    job.wait_for("the job failed", stream="stderr")
    (advice,) = re.findall(r"hint: only rank 0 has your input.* `(.*)`", report_of(job.finish()))
    job = debug(advice)
    job.wait_for("[head:0] (Pdb)")
    job.process.stdin.write(b"continue\n")
    assert job.finish().code == 0


def test_a_missing_module_is_named(launcher):
    result = launcher.run("--cpu", *python("import no_such_package.layers"))
    assert "lacks the module no_such_package; install it there" in report_of(result)
    (hint,) = launcher.record()["outcome"]["failures"][0]["hints"]
    assert "no_such_package" in hint


def test_a_missing_library_is_named(launcher):
    program = launcher.folder / "train"
    with open("/bin/true", "rb") as original:
        program.write_bytes(original.read().replace(b"libc.so.6", b"libq.so.6"))
    program.chmod(0o755)
    assert "lacks the library libq.so.6" in report_of(launcher.run("--cpu", "--", program))


def test_a_hung_job_is_stopped_and_each_process_described(launcher):
    script = "case $RANK in 2) kill -STOP $$;; *) sleep infinity; true;; esac"
    result = launcher.run("--cpu", "-n", "4", "--stall-timeout", "1", "--", "sh", "-c", script)
    assert result.code == 1
    first, odd_one, others, stacks, _ = report_of(result).splitlines()
    assert stacks.endswith("/stacks.txt")
    assert "no output and no collective progress for 1s" in first
    assert re.fullmatch(r"  rank 2 on \S+ \(pid \d+\): sh stopped by a signal", odd_one)
    assert re.fullmatch(r"  ranks 0-1, 3 on \S+: sh asleep.*, sleep asleep.*", others)
    record = launcher.record()
    assert record["outcome"]["failures"][0]["kind"] == "stall"
    assert record["hosts"][0]["workers"][2]["processes"][0]["state"] == "T"


def test_a_hang_s_report_quotes_a_rank_that_failed_and_did_not_exit(launcher):
    script = """
import atexit, os, signal
signal.signal(signal.SIGTERM, lambda *_: {}["an error that the stop causes"])
if os.environ["RANK"] == "0":
    signal.pause()
atexit.register(signal.pause)
raise ValueError("bad shape")
"""
    options = ["--cpu", "-n", "2", "--stall-timeout", "2"]
    report = report_of(launcher.run(*options, *python(script)))
    assert "  | ValueError: bad shape\n" in report
    assert "hint: rank 1 on head printed this error, and had not exited" in report


def test_one_rank_s_output_shows_that_the_job_lives(launcher):
    script = "if [ $RANK = 0 ]; then for i in $(seq 25); do echo; sleep 0.1; done; fi"
    options = ["--cpu", "-n", "2", "--stall-timeout", "1.5", "--host-timeout", "2"]
    launcher.succeed(*options, "--", "sh", "-c", script)


def test_a_library_s_reminders_do_not_show_that_the_job_lives(launcher):
    script = "while echo platoon: rank 0 on head has waited 60 s in barrier >&2; do sleep 0.1; done"
    result = launcher.run("--cpu", "--stall-timeout", "1", "--", "sh", "-c", script)
    assert "no output and no collective progress for 1s" in report_of(result)


def test_a_progress_bar_shows_that_the_job_lives(launcher):
    script = "for i in $(seq 25); do printf .; sleep 0.1; done"
    options = ["--cpu", "--stall-timeout", "1.5", "--host-timeout", "2"]
    launcher.succeed(*options, "--", "sh", "-c", script)


def test_a_hang_in_a_collective_names_the_rank_that_lags(launcher, build_dir):
    program = build_dir / "tests/bin/collectives_worker"
    # The last rank's program leaves after one collective, and its script lives on.
    script = '"$0" leave exit; [ $RANK != 2 ] || exec sleep infinity'
    options = ["--cpu", "-n", "3", "--stall-timeout", "2"]
    result = launcher.run(*options, "--", "sh", "-c", script, program)
    found = re.search(r"lagging: rank 2, with (\d+) of the (\d+) collectives", report_of(result))
    assert int(found[1]) + 1 == int(found[2])
