"""One request to stop, however it arrives, lets a script save in the way that it already does."""

import os
import signal
import time
from pathlib import Path

import pytest

from support.launcher import parent_of, python, still_running, wait_until
from support.terminal import TerminalJob

ROOT = Path(__file__).parent.parent.parent
TOOLS = ROOT / ".venv-tools"
PATIENT = ["--cpu", "--grace", "1000"]
full = pytest.mark.full

# Saves in the way that its argument names, through a helper that must still be there. The save
# lasts until the test ends it.
SAVER = """
import atexit, os, signal, subprocess, sys, time
helper = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
def save(*_):
    open("saving", "a").write("x")
    while not os.path.exists("finish"):
        time.sleep(0.01)
    helper.stdin.write(b"saved\\n")
    print(helper.stdout.readline().decode(), end="")
    sys.exit()
way = sys.argv[1]
if way == "atexit":
    atexit.register(save)
elif way != "except":
    signal.signal(getattr(signal, way), save)
try:
    with open("pid", "w") as file:
        print(os.getpid(), file=file)
    while True:
        time.sleep(0.1)
except KeyboardInterrupt:
    if way == "except":
        save()
"""


def wait_until_ready(launcher):
    """Returns the script's pid."""
    file = launcher.folder / "pid"
    wait_until(lambda: file.exists() and file.read_text())
    return int(file.read_text())


def start_saver(launcher, *command):
    launcher.write("save.py", SAVER)
    job = launcher.start(*PATIENT, "--", *command)
    wait_until_ready(launcher)
    return job


def wait_until_saving(launcher):
    wait_until((launcher.folder / "saving").exists)


def let_save(launcher, job):
    wait_until_saving(launcher)
    launcher.write("finish", "")
    result = job.finish()
    assert "saved" in result.lines_of(0), result.err
    assert (launcher.folder / "saving").read_text() == "x"
    return result


@pytest.mark.parametrize(
    ("way", "stop"),
    [
        ("except", signal.SIGINT),
        ("atexit", signal.SIGINT),
        ("SIGINT", signal.SIGINT),
        ("SIGTERM", signal.SIGINT),
        ("SIGTERM", signal.SIGHUP),
    ],
)
def test_a_script_saves_with_its_helper(launcher, way, stop):
    job = start_saver(launcher, "python3", "save.py", way)
    job.process.send_signal(stop)
    assert let_save(launcher, job).code == -stop


WRAPPERS = {
    "loop": ["bash", "-c", 'for run in 1 2; do "$@"; echo went on; done', "bash"],
    "tee": ["sh", "-c", '"$@" | tee log', "sh"],
    "trap": ["bash", "-c", 'trap "rm finish" EXIT; trap : TERM; "$@"', "bash"],
    "time": ["env", "time", "timeout", "1000"],
    "python": ["python3", "-c", "import os, sys; os.system(' '.join(sys.argv[1:]))"],
    "uv": [TOOLS / "bin/uv", "run", "--offline", "--no-project"],
    "conda": [TOOLS / "bin/conda", "run", "--prefix", TOOLS],
}
QUICK_WRAPPERS = ["loop", "tee", "trap", "time", "python"]


@pytest.mark.parametrize(
    "wrapper", [*QUICK_WRAPPERS, pytest.param("uv", marks=full), pytest.param("conda", marks=full)]
)
@pytest.mark.parametrize(
    ("way", "stop"),
    [
        ("except", signal.SIGINT),
        ("SIGTERM", signal.SIGTERM),
        pytest.param("SIGTERM", signal.SIGINT, marks=full),
    ],
)
def test_a_script_behind_a_wrapper_gets_the_signal_once(launcher, wrapper, way, stop):
    job = start_saver(launcher, *WRAPPERS[wrapper], "python3", "save.py", way)
    job.process.send_signal(stop)
    assert "went on" not in let_save(launcher, job).out


def test_make_starts_no_further_step(launcher):
    launcher.write("Makefile", "all:\n\t@cd . && python3 save.py except\n\t@touch next\n")
    job = start_saver(launcher, "make")
    job.process.send_signal(signal.SIGINT)
    let_save(launcher, job)
    assert not (launcher.folder / "next").exists()


@pytest.mark.parametrize(
    ("shell", "script"),
    [
        ("sh", "python3 save.py SIGUSR1; echo ended"),
        ("bash", "trap 'echo ended' EXIT; python3 save.py SIGUSR1"),
        (
            "bash",
            "trap 'echo ended' EXIT; trap 'kill -USR2 $!; wait' SIGUSR1\n"
            "python3 save.py SIGUSR2 & wait; exit 0",
        ),
    ],
    ids=["no trap", "trap on EXIT", "traps on EXIT and USR1"],
)
def test_a_user_signal_reaches_the_script_behind_a_wrapper(launcher, shell, script):
    job = start_saver(launcher, shell, "-c", script)
    job.process.send_signal(signal.SIGUSR1)
    result = let_save(launcher, job)
    assert (result.code, result.lines_of(0)) == (0, ["saved", "ended"])


RUNS = "for run in 1 2; do python3 save.py except; echo went on; done"


@pytest.mark.parametrize(
    ("shell", "script", "last_lines"),
    [
        ("bash", f"trap 'echo INT; exit' INT\n{RUNS}", ["INT"]),
        ("sh", f"# it's this:\ntrap '\n  echo INT\n  exit\n' 2\n{RUNS}", ["INT"]),
        ("zsh", f"trap 'echo INT; exit' INT\n{RUNS}", ["INT"]),
        ("bash", f"trap 'echo EXIT' EXIT; trap 'echo INT; exit' SIGINT\n{RUNS}", ["INT", "EXIT"]),
        ("bash", f"trap 'echo INT; exit' INT; trap 'echo TERM; exit' TERM\n{RUNS}", ["TERM"]),
        ("bash", f"trap 'echo INT; exit' INT\n({RUNS})", ["INT"]),
        ("bash", f"trap : INT\ntrap - INT\n# trap : INT\n: bootstrap x 2\n{RUNS}", []),
        ("bash", f"trap 'echo INT; exit' INT\n{RUNS}\ntrap - INT", ["INT"]),
        ("bash", f"{RUNS}\ntrap : INT", []),
    ],
    ids=[
        "bash",
        "sh",
        "zsh",
        "and EXIT",
        "and TERM",
        "subshell",
        "removed",
        "removed later",
        "set later",
    ],
)
def test_a_wrappers_trap_on_int_runs_after_the_save(launcher, shell, script, last_lines):
    launcher.write("run.sh", script)
    job = start_saver(launcher, shell, "run.sh")
    job.process.send_signal(signal.SIGINT)
    assert let_save(launcher, job).lines_of(0) == ["saved", *last_lines]


@pytest.mark.parametrize("trapped", ["INT", "TERM"])
def test_a_shell_script_saves_in_its_trap(launcher, trapped):
    script = f"trap 'echo saved; exit' {trapped}; sed -u 's/^/ready/' <(echo; exec sleep infinity)"
    job = launcher.start(*PATIENT, "--", "bash", "-c", script)
    job.wait_for("ready")
    job.process.send_signal(signal.SIGINT)
    assert job.finish().lines_of(0) == ["ready", "saved"]


def test_a_shell_that_blocks_sigterm_has_no_trap_on_it(launcher):
    # bash blocks SIGTERM while it starts a command. Here it does so throughout.
    command = "env --default-signal sh -c 'echo ready; exec sleep infinity'"
    script = f"trap 'echo saved; exit' INT; {command}"
    job = launcher.start(*PATIENT, "--", "env", "--block-signal=TERM", "bash", "-c", script)
    job.wait_for("ready")
    job.process.send_signal(signal.SIGINT)
    assert job.finish().lines_of(0) == ["ready", "saved"]


def test_a_command_that_lost_its_signal_as_it_started_gets_another(launcher):
    command = "(trap 'exec sleep infinity' TERM; echo ready; while :; do :; done)"
    job = launcher.start(*PATIENT, "--", "sh", "-c", f"trap 'echo saved; exit' TERM; {command}; :")
    job.wait_for("ready")
    job.process.terminate()
    assert job.finish().lines_of(0) == ["ready", "saved"]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_shells_trap_may_choose_the_signal_for_its_background_command(launcher, stop):
    script = f"python3 save.py SIGUSR1 & trap 'sleep 0.1; kill -USR1 $!; wait' {stop.name}; wait"
    job = start_saver(launcher, "bash", "-c", script)
    job.process.send_signal(stop)
    let_save(launcher, job)


def test_children_save_for_a_script_that_only_waits_for_them(launcher):
    script = """if True:
        import multiprocessing, runpy, signal
        for target, args in [(runpy.run_path, ["save.py"]), (signal.pause, [])]:
            multiprocessing.Process(target=target, args=args, daemon=not args).start()
        signal.pause()
    """
    job = start_saver(launcher, "python3", "-c", script, "SIGTERM")
    job.process.send_signal(signal.SIGINT)
    let_save(launcher, job)


def test_a_detached_helper_outlives_the_save(launcher):
    script = "(setsid sleep infinity & echo $!); exec python3 save.py SIGTERM"
    job = start_saver(launcher, "sh", "-c", script)
    helper = int(job.wait_for("\n").split()[-1])
    job.process.terminate()
    wait_until_saving(launcher)
    assert still_running([helper]) == [helper]
    let_save(launcher, job)
    assert still_running([helper]) == []


def test_the_report_names_the_ranks_whose_grace_ran_out(launcher):
    script = "[ $RANK = 0 ] || trap '' TERM; echo ready; exec sleep infinity"
    job = launcher.start("--cpu", "-n", "2", "--grace", "0.5", "--", "sh", "-c", script)
    job.wait_for("ready", 2)
    job.process.terminate()
    assert "any save was cut short: rank 1\n" in job.finish().err


def wait_for_signals(launcher, count):
    wait_until(lambda: sum("signal_received" in str(event) for event in launcher.events()) >= count)


def test_a_wrapper_that_repeats_ctrl_c_takes_no_grace_away(launcher):
    launcher.write("save.py", SAVER)
    terminal = TerminalJob(launcher, *PATIENT, "--", "python3", "save.py", "except")
    wait_until_ready(launcher)
    terminal.type("\x03")
    terminal.wait_for("stopping the job")
    terminal.process.send_signal(signal.SIGINT)
    wait_for_signals(launcher, 2)
    launcher.write("finish", "")
    terminal.wait_for("saved")
    assert terminal.finish() == -signal.SIGINT


def test_timeout_signals_twice_and_counts_once(launcher):
    launcher.write("save.py", SAVER)
    command = [launcher.program, *PATIENT, "--", "python3", "save.py", "except"]
    job = launcher.start("--signal=INT", "1000", *command, program="timeout")
    wait_until_ready(launcher)
    job.process.send_signal(signal.SIGALRM)  # its time is up
    assert let_save(launcher, job).code == 124


def test_ctrl_c_typed_twice_kills_at_once(launcher):
    launcher.write("save.py", SAVER)
    terminal = TerminalJob(launcher, *PATIENT, "--", "python3", "save.py", "except")
    wait_until_ready(launcher)
    terminal.type("\x03")
    wait_until_saving(launcher)
    terminal.type("\x03")
    assert terminal.finish() == -signal.SIGINT
    assert launcher.record()["hosts"][0]["workers"][0]["signal"] == "SIGKILL"


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_every_process_leaves_the_collectives_working(python_jobs, stop):
    """As from systemd or pkill. The save outlasts the time in which an agent alone would fail."""
    worker = """
        try:
            print("ready", os.getpid())
            time.sleep(1000)
        finally:
            worker.barrier()
            time.sleep(0.7)
            worker.barrier()
            print("saved")
    """
    job = python_jobs.start(worker, hosts="localhost:2", options=["--grace", "1000"])
    agent = parent_of(int(job.wait_for("\n", 2).split()[-1]))
    keeper = parent_of(agent)
    for pid in (agent, keeper, parent_of(keeper), job.process.pid):
        os.kill(pid, stop)
    result = job.finish()
    assert (result.code, result.out.count("saved")) == (-stop, 2), result.err
    assert python_jobs.launcher.record()["state"] == "stopped"


@pytest.mark.parametrize(
    ("caught", "stop"),
    [
        ("KeyboardInterrupt", signal.SIGINT),
        ("SystemExit", signal.SIGINT),
        ("SystemExit", signal.SIGTERM),
    ],
)
def test_the_python_package_raises_once_and_a_collective_saves(python_jobs, caught, stop):
    worker = f"""
        try:
            print("ready")
            time.sleep(1000)
        except {caught}:
            pass
        signal.raise_signal(signal.SIGTERM)
        worker.barrier()
        print("saved")
    """
    job = python_jobs.start(worker, hosts="localhost:2", options=["--grace", "1000"])
    job.wait_for("ready", 2)
    job.process.send_signal(stop)
    result = job.finish()
    assert result.out.count("saved") == 2, result.err


def test_the_python_package_stops_a_script_whose_main_thread_has_ended(python_jobs):
    worker = """
        import atexit, threading
        atexit.register(print, "saved")
        def train():
            while threading.main_thread().is_alive():
                time.sleep(0.01)
            print("ready")
            time.sleep(1000)
        threading.Thread(target=train).start()
    """
    job = python_jobs.start(worker, hosts="localhost:1", options=["--grace", "1000"])
    job.wait_for("ready")
    job.process.send_signal(signal.SIGTERM)
    assert job.finish().lines_of(0) == ["ready", "saved"]


def test_a_script_saves_under_a_driver_that_would_kill_it_on_ctrl_c(launcher):
    driver = """if True:
        import subprocess
        run = subprocess.run(["python3", "save.py", "SIGTERM"], capture_output=True, text=True)
        print(run.stdout, end="")
    """
    job = start_saver(launcher, "python3", "-c", driver)
    job.process.send_signal(signal.SIGINT)
    let_save(launcher, job)


def test_the_python_package_leaves_ctrl_c_to_the_scripts_handler(python_jobs):
    worker = """
        signal.signal(signal.SIGINT, lambda *_: sys.exit(print("saved")))
        print("ready")
        time.sleep(1000)
    """
    job = python_jobs.start(worker, hosts="localhost:1")
    job.wait_for("ready")
    job.process.send_signal(signal.SIGINT)
    assert job.finish().lines_of(0) == ["ready", "saved"]


@full
@pytest.mark.parametrize("way", ["except", "handler"])
def test_a_data_loader_outlives_the_save(launcher, way):
    script = f"""if True:
        import signal, time, torch
        batches = iter(torch.utils.data.DataLoader(range(1000), num_workers=1))
        next(batches)
        if {way == "handler"}:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            print("ready")
            time.sleep(1000)
        except KeyboardInterrupt:
            time.sleep(1.5)
            print("saved", sum(1 for _ in batches))
    """
    job = launcher.start(*PATIENT, "--", "bash", "-c", '"$@"; :', "bash", *python(script)[1:])
    job.wait_for("ready")
    job.process.send_signal(signal.SIGINT)
    result = job.finish()
    assert result.lines_of(0) == ["ready", "saved 999"], result.err


@full
def test_lightning_writes_its_checkpoint_on_ctrl_c(launcher):
    script = """if True:
        import lightning, torch
        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.weight = torch.nn.Parameter(torch.ones(1))
            def training_step(self, batch, number):
                if number == 3:
                    print("ready")
                return (self.weight * batch).sum()
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), lr=0)
        saver = lightning.pytorch.callbacks.OnExceptionCheckpoint(".", "last")
        trainer = lightning.Trainer(callbacks=[saver], logger=False, enable_progress_bar=False)
        trainer.fit(Model(), torch.utils.data.DataLoader(range(10**9), num_workers=1))
    """
    job = launcher.start(*PATIENT, "--", ROOT / ".venv-torch/bin/python", "-c", script)
    job.wait_for("ready")
    job.process.send_signal(signal.SIGINT)
    result = job.finish()
    assert "DataLoader worker" not in result.err
    assert (launcher.folder / "last.ckpt").exists(), result.err


@full
@pytest.mark.parametrize(("seconds_left", "is_killed"), [(120, False), (86400, True)])
def test_a_sigterm_in_a_slurm_job_is_slurms_only_near_its_end(launcher, seconds_left, is_killed):
    """A batch script's trap passes Slurm's warning on, and `timeout` sends the same signal."""
    job_line = f"JobId=7 JobState=RUNNING EndTime={int(time.time()) + seconds_left}"
    scontrol = launcher.tools / "scontrol"
    scontrol.write_text(f"#!/bin/sh\necho {job_line} PreemptTime=None\n")
    scontrol.chmod(0o755)
    script = "trap 'sleep 12; echo saved; exit' TERM; echo ready; sleep infinity & wait"
    job = launcher.start("--cpu", "--", "sh", "-c", script, env={"SLURM_JOB_ID": "7"})
    job.wait_for("ready")
    job.process.terminate()
    result = job.finish()
    assert ("saved" in result.out, "time limit is near" in result.err) == (not is_killed,) * 2
