"""platoon.launch from a script: what travels, its keywords, its errors, and how it stops."""

import json
import os
import re
import signal
import socket
import sys
from pathlib import Path

import pytest

from support.callers import PRELUDE, Callers
from support.launcher import parent_of, wait_until, wait_until_gone
from support.python_jobs import ROOT
from support.terminal import TerminalJob

OTHER_PYTHON = ROOT / ".venv-bundle/bin/python"
NOBODY = 65534

WAITING = """
def wait():
    try:
        print("pid", os.getpid())
        signal.pause()
    except KeyboardInterrupt:
        print("saved")
platoon.launch(wait, cpu=True, {})
"""


@pytest.fixture
def callers(python_jobs):
    return Callers(python_jobs)


def pids_of(job, count=2):
    job.wait_for("] pid ", count)
    return [int(pid) for pid in re.findall(r"pid (\d+)", job.wait_for("\n", count))]


def test_a_script_without_a_guard_runs_on_hosts_that_lack_its_files(callers, launcher):
    callers.add_separate_hosts("h1", "h2")
    script = """
    import dataclasses, enum, inspect, multiprocessing, pickle, random
    print("top")
    UNIT = "m"
    Colour = enum.Enum("Colour", "RED BLUE")

    @dataclasses.dataclass
    class Length:
        value: int
        def text(self):
            return f"{self.value} {UNIT}"

    def square(number):
        return Length(number**2)

    def make(offset):
        def work(blob, colour):
            assert not os.path.exists(__file__) and "number**2" in inspect.getsource(square)
            # A rank starts as a script does, without the library, its threads or a child.
            assert "libplatoon" not in pathlib.Path("/proc/self/maps").read_text()
            assert pathlib.Path("/proc/thread-self/children").read_text() == ""
            with multiprocessing.Pool(1) as pool:
                length = pool.apply(square, [rank() + offset])
            print("at", os.uname().nodename)
            return length, colour, blob[::-1], sys.executable, sys.argv
        return work

    blob = b"MARK" + random.randbytes(17 << 20) + b"KRAM"
    results = platoon.launch(make(2), (blob, Colour.BLUE), hosts="h1,h2", cpu=True, workdir="~")
    same = (Colour.BLUE, blob[::-1], sys.executable, sys.argv)
    assert results == [(Length(4), *same), (Length(9), *same)]
    UNIT = "km"
    assert results[0][0].text() == Length(4).text() == "4 km"
    """
    result = callers.succeed(script)
    assert sorted(result.out.splitlines()) == ["[h1:0] at h1", "[h2:1] at h2", "top"]
    assert launcher.record()["name"] == "work"
    home = Path(launcher.env["HOME"])
    written = [*launcher.folder.parent.rglob("*"), *home.glob(".local/**/*")]
    for path in written:
        if path.is_file() and path.name != "caller.py":
            assert path.stat().st_size < 1 << 16 and b"MARK" not in path.read_bytes(), path


def test_sync_brings_the_callers_modules_and_the_ranks_may_use_platoon(callers, launcher):
    callers.add_separate_hosts("h1")
    (launcher.folder / "src").mkdir()
    text = "import platoon\ndef total():\n    return int(platoon.Worker().all_reduce(2, 'sum'))\n"
    launcher.write("src/model.py", text)
    script = """
    sys.path.append(os.path.abspath("src"))
    from model import total
    error = error_of(total, hosts="h1")
    assert "h1: cannot enter the folder" in str(error), error

    error = error_of(total, hosts="h1", workdir="/")
    assert "on h1 could not load the function or its arguments: ModuleNotFound" in str(error), error
    assert "on h1 lacks the module model" in str(error) and error.__cause__.name == "model"

    assert platoon.launch(total, hosts="h1:2", cpu=True, sync=True, workdir="~/copy") == [4, 4]
    """
    callers.succeed(script)


def test_keywords_take_pythons_values(callers, launcher):
    launcher.write(".platoonrc", "[platoon]\ntimestamps = yes\npython = /nowhere\n")
    launcher.write("check", '#!/bin/sh\necho "$1" >checked\n', executable=True)
    script = """
    import datetime
    def variables():
        print("here")
        return [os.environ[name] for name in ("TEXT", "NUMBER", "FLAG", "PLACE")]
    env = {"TEXT": " a,b ;'c'\\n=", "NUMBER": 1.5, "FLAG": True, "PLACE": pathlib.Path("/x y")}
    results = platoon.launch(
        variables, hosts=["localhost"], devices=("cpu0", "cpu1", "cpu2"), exclude=[], env=env,
        gpus=None, timestamps=False, detach=False, show=range(1, 3), preload=["json", "csv"],
        time_limit=datetime.timedelta(hours=1, seconds=0.5), ports=(50000, 50100), name="-odd",
        log_dir=pathlib.Path("PLATOON_LOGS"), health_check=["./check", "two words"],
    )
    assert results == [[env["TEXT"], "1.5", "1", "/x y"]] * 3, results
    """
    result = callers.succeed(script)
    assert sorted(result.out.splitlines()) == ["[head:1] here", "[head:2] here"]
    assert "warning" not in result.err
    assert (launcher.folder / "checked").read_text() == "two words\n"
    options = json.dumps(launcher.record()["options"])
    assert all(value in options for value in ("3600.5", "50000-50100", "json,csv"))


def test_mistakes_are_refused_before_a_job_starts(callers, launcher):
    script = """
    lock = threading.Lock()
    for kind, words, args, options in [
        (TypeError, "did you mean 'max_restarts'?", [rank], {"max_restart": 1}),
        (TypeError, "as args=(...). The other keywords are accelerator,", [rank], {"lr": 1}),
        (TypeError, "does not take detach=, because it waits", [rank], {"detach": True}),
        (TypeError, "does not take controller=", [rank], {"controller": "mine.py"}),
        (TypeError, "gpus= takes one value, N, not a list", [rank], {"gpus": [0, 1]}),
        (TypeError, "gpus= cannot take a value of type bool", [rank], {"gpus": True}),
        (TypeError, "sync= takes True or False, not 'no'", [rank], {"sync": "no"}),
        (TypeError, "env= cannot take a value of type NoneType", [rank], {"env": {"A": None}}),
        (ValueError, "cannot hold '='", [rank], {"env": {"A=B": "C"}}),
        (ValueError, "null character", [rank], {"name": "a\\0--detach"}),
        (ValueError, "hosts= is empty", [rank], {"hosts": []}),
        (ValueError, "'soon' is not a time", [rank], {"grace": "soon"}),
        (TypeError, "without calling train", [None], {}),
        (TypeError, "write args=(value,)", [rank, {"lr": 1}], {}),
        (TypeError, "cannot be pickled: cannot pickle '_thread.lock'", [lambda: lock], {}),
    ]:
        error = error_of(*args, kind=kind, **options)
        assert words in str(error), error
    """
    assert callers.succeed(script).err == ""
    assert not (launcher.folder / "PLATOON_LOGS").exists()


def test_the_exception_of_the_rank_that_failed_first_is_the_cause(callers):
    script = """
    class Diverged(ValueError):
        def __init__(self, step, loss):
            super().__init__(f"loss {loss} at step {step}")
            self.step = step

    def step():
        try:
            {}["loss"]
        except KeyError as missing:
            raise Diverged(7, "nan") from missing

    def train():
        worker = platoon.Worker()
        if rank() == 1:
            step()
        worker.barrier()

    error = error_of(train, per_host=3)
    assert str(error).startswith("rank 1 on head raised Diverged: loss nan at step 7\\n"), error
    cause = error.__cause__
    assert type(cause) is Diverged and cause.step == 7 and type(cause.__cause__) is KeyError
    frames = [(frame.name, frame.line) for frame in traceback.extract_tb(cause.__traceback__)]
    assert frames == [("train", "step()"), ("step", 'raise Diverged(7, "nan") from missing')]
    raise error
    """
    result = callers.run(script)
    assert result.code == 1
    assert "\n    raise Diverged(7" in result.err.partition("its log:")[2], result.err
    assert "\nplatoon.util.PlatoonError: rank 1 on head raised Diverged" in result.err


ENDINGS = {
    "os.kill(os.getpid(), signal.SIGKILL)": (".*rank 1 on head .*SIGKILL.*\n  hint: ", "NoneType"),
    "sys.exit(3)": ("rank 1 on head raised SystemExit: 3\n", "SystemExit"),
    "os._exit(0)": ("rank 1 exited with code 0, but without returning", "NoneType"),
    "return threading.Lock()": ("rank 1 on head could not pickle its result: Type", "TypeError"),
    "return Unloadable()": ("the result of rank 1 cannot be loaded here: invalid", "ValueError"),
    "raise KeyError('a', threading.Lock())": ("rank 1 on head raised KeyError: .'a'", "KeyError"),
    "raise KeyError('a', Unloadable())": ("rank 1 on head raised KeyError: .'a'", "KeyError"),
}


@pytest.mark.parametrize("statement", ENDINGS)
def test_other_ways_to_fail_are_named(callers, statement):
    script = f"""
    class Unloadable:
        def __reduce__(self):
            return int, ("one",)
    def end():
        if rank() == 1:
            {statement}
    error = error_of(end)
    print(type(error.__cause__).__name__, error)
    """
    message, cause = ENDINGS[statement]
    assert re.match(f"{cause} {message}", out := callers.succeed(script).out), out


def test_restarts_call_again_and_only_the_last_attempt_counts(callers):
    script = """
    def attempt():
        return int(os.environ["TORCHELASTIC_RESTART_COUNT"])

    def train(seen):
        seen.append(attempt())
        if rank() == 0 and attempt() == 0:
            raise ValueError("first")
        if rank() == 0 and attempt() == 1:
            os._exit(5)
        return seen if rank() < 2 else sys.exit()

    assert platoon.launch(train, [[]], cpu=True, per_host=3, max_restarts=2) == [[2], [2], None]
    error = error_of(train, [[]], max_restarts=1)
    assert "exited with code 5" in str(error) and error.__cause__ is None, error
    """
    callers.succeed(script)


def test_a_module_that_launches_as_it_is_imported_does_not_launch_again(callers, launcher):
    text = "import platoon\ndef train():\n    pass\nplatoon.launch(train, cpu=True)\n"
    launcher.write("experiment.py", text)
    result = callers.run("import experiment")
    assert "arguments: PlatoonError: platoon.launch was called inside one of its own" in result.err
    assert len(list(launcher.folder.glob("PLATOON_LOGS/*/2*"))) == 1


def test_a_python_without_the_package_is_named(callers):
    script = """
    error = error_of(rank, env={"PYTHONPATH": ""})
    assert "the workers' Python on head lacks the module platoon" in str(error), error
    """
    callers.succeed(script)


@pytest.mark.full
def test_a_host_with_another_python_is_named(callers, cluster):
    _, h2 = cluster.add("h1", "h2")
    h2.replace(os.path.realpath(sys.executable), f'#!/bin/sh\nexec {OTHER_PYTHON} "$@"\n')
    h2.run("chmod", "+x", sys.executable)
    out = callers.succeed("print(error_of(rank, hosts='h1,h2', per_host=1))").out
    assert out.startswith("the job failed: rank 1 on h2")
    assert "is Python 3.12 here, but the caller of platoon.launch runs Python 3.11" in out


def test_calls_from_threads_each_get_their_own_outcome(callers):
    script = """
    from concurrent.futures import ThreadPoolExecutor
    def fail(number):
        raise ValueError(number)
    with ThreadPoolExecutor() as pool:
        errors = pool.map(lambda number: error_of(fail, [number], per_host=1), range(3))
    assert [error.__cause__.args for error in errors] == [(0,), (1,), (2,)]
    """
    callers.succeed(script)


def test_ctrl_c_on_a_terminal_lets_the_ranks_save(callers, launcher):
    launcher.write("caller.py", PRELUDE + WAITING.format("per_host=2"))
    terminal = TerminalJob(launcher, "caller.py", program=sys.executable)
    terminal.wait_for("pid")
    terminal.answer("pid", "\x03")
    assert terminal.finish() == -signal.SIGINT
    assert terminal.screen.count(" saved") == 2 and terminal.screen.count("Traceback") == 1
    assert launcher.record()["state"] == "stopped"


def test_an_interrupt_of_the_caller_alone_is_passed_on(callers):
    job = callers.start(WAITING.format("per_host=2"))
    pids_of(job)
    job.process.send_signal(signal.SIGINT)
    result = job.finish()
    assert (result.code, result.out.count("] saved")) == (-signal.SIGINT, 2)


def test_a_stop_from_outside_is_an_error(callers, jobs):
    job = callers.start(WAITING.format("per_host=2"))
    pids_of(job)
    jobs.succeed("stop", "wait")
    assert "PlatoonError: the job was stopped: the launcher got SIGTERM" in job.finish().err


def test_the_job_stops_when_the_caller_is_killed_and_cannot_be_rerun(callers, launcher, jobs):
    callers.cluster.add("h1")
    job = callers.start(WAITING.format("hosts='localhost,h1', max_restarts=9"))
    pids = pids_of(job)
    job.process.kill()
    wait_until_gone(pids)
    job.finish()
    assert (launcher.record()["state"], launcher.record()["attempt"]) == ("stopped", 0)
    again = jobs.start("rerun", "wait")
    again.wait_for("the call of platoon.launch that started this job is over", stream="stderr")
    again.process.terminate()
    again.finish()


@pytest.mark.full
def test_a_queued_job_leaves_the_queue_when_its_caller_dies(callers, lab):
    lab.equip(head=1)
    lab.detach("first")
    job = callers.start("platoon.launch(rank, gpus=1, wait=True)")
    job.wait_for("waiting for", stream="stderr")
    job.process.kill()
    lab.wait_for_state("rank", "stopped")

    job = callers.start("print(platoon.launch(os.getenv, ['PLATOON_DEVICE'], gpus=1, wait=True))")
    job.wait_for("waiting for", stream="stderr")
    lab.end("first")
    assert job.finish().out == "['cuda0']\n"


def test_another_user_sees_no_secret_and_gets_no_answer(callers, launcher):
    job = callers.start(WAITING.format("per_host=2, env={'TOKEN': 'hunter' + '2'}"))
    pids_of(job)
    wait_until(lambda: launcher.record()["state"] == "running")
    record = launcher.record()
    lines = [path.read_bytes() for path in Path("/proc").glob("[0-9]*/cmdline")]
    assert not any(b"hunter2" in line or b"TOKEN" in line for line in lines)
    assert parent_of(parent_of(record["launcher_pid"])) == job.process.pid

    # The caller turns to the next connection once the job's relay has gone.
    with socket.socket(socket.AF_UNIX) as stranger:
        os.seteuid(NOBODY)
        try:
            stranger.connect("\0" + record["arguments"][-1])
        finally:
            os.seteuid(0)
        os.kill(record["launcher_pid"], signal.SIGSTOP)
        os.kill(record["controller"]["pid"], signal.SIGKILL)
        assert stranger.recv(1) == b""
        assert job.process.poll() is None
        os.kill(record["launcher_pid"], signal.SIGCONT)
    assert "PlatoonError: the job failed: the controller" in job.finish().err


@pytest.mark.full
def test_a_value_of_over_2_gib_travels_both_ways(callers):
    script = """
    import numpy
    values = numpy.arange((1 << 28) + 1000)
    (back,) = platoon.launch(lambda array: array, [values], cpu=True)
    assert numpy.array_equal(back, values)
    """
    callers.succeed(script, timeout=600)
