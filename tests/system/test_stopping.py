"""However a job ends, all of it ends, and the launcher says why."""

import os
import re
import select
import signal
from pathlib import Path

import pytest

from support.launcher import PATIENCE, parent_of, still_running, wait_until, wait_until_gone

# Starts a plain child, one in a session of its own and one deaf to SIGTERM, then does as its rank's
# pipe says.
FAMILY = """
sleep infinity & plain=$!
setsid sleep infinity & detached=$!
trap '' TERM; sleep infinity & deaf=$!; trap - TERM
mkfifo order$RANK
echo "pids $$ $plain $detached $deaf ready"
read -r order < order$RANK
eval "$order"
"""


class Family:
    """A job of four workers on this host and two others, each with children."""

    def __init__(self, launcher, cluster, *options, **more):
        cluster.add("h1", "h2")
        self.folder = launcher.folder
        options = ["-H", "localhost,h1:2,h2", "--cpu", "--grace", "0.2", *options]
        self.job = launcher.start(*options, "--", "sh", "-c", FAMILY, **more)
        found = re.findall(r":(\d)\] pids (.*) ready", self.job.wait_for("ready", 4))
        by_rank = [[int(pid) for pid in pids.split()] for _, pids in sorted(found)]
        self.workers = [pids[0] for pids in by_rank]
        self.agents = [parent_of(worker) for worker in self.workers]
        self.keepers = [parent_of(agent) for agent in self.agents]
        self.job_process = parent_of(self.keepers[0])
        self.everything = sum(by_rank, self.agents + self.keepers + [self.job_process])

    def order(self, rank, command):
        (self.folder / f"order{rank}").write_text(command + "\n")

    def finish(self):
        result = self.job.finish()
        assert still_running(self.everything) == []
        return result


def test_success_leaves_no_child_behind(launcher, cluster):
    family = Family(launcher, cluster)
    for rank in range(4):
        family.order(rank, "exit 0")
    assert family.finish().code == 0


def test_a_failed_worker_stops_the_job_and_is_named(launcher, cluster):
    family = Family(launcher, cluster)
    family.order(0, "exit 0")
    wait_until_gone(family.workers[:1])
    family.order(2, "echo ValueError: bad shape >&2; exit 5")
    result = family.finish()
    assert result.code == 1
    assert re.search(
        r"platoon: the job failed: rank 2 on h1 \(cpu1\) exited with code 5\n"
        r"  \| ValueError: bad shape\n"
        r"  stopped by Platoon: ranks 1, 3\n"
        r"  its log: .*/h1/worker_cpu1.err\n$",
        result.err,
    ), result.err
    (failure,) = launcher.record()["outcome"]["failures"]
    assert (failure["host"], failure["rank"]) == ("h1", 2)


def test_a_killed_worker_is_named_with_its_signal(launcher, cluster):
    family = Family(launcher, cluster)
    os.kill(family.workers[3], signal.SIGKILL)
    result = family.finish()
    assert result.code == 1
    assert "rank 3 on h2 (cpu0) was killed by SIGKILL, which Platoon did not send" in result.err


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_the_job_and_then_the_launcher(launcher, cluster, stop):
    family = Family(launcher, cluster, start_new_session=True)
    os.killpg(family.job.process.pid, stop)  # as a terminal would
    assert family.finish().code == -stop
    assert launcher.record()["state"] == "stopped"


def test_a_killed_front_end_takes_the_job_with_it(launcher, cluster):
    family = Family(launcher, cluster)
    family.job.process.kill()
    wait_until_gone(family.everything)
    assert launcher.record()["state"] == "stopped"


def test_agents_clean_up_after_a_killed_job_process(launcher, cluster):
    family = Family(launcher, cluster)
    os.kill(family.job_process, signal.SIGKILL)
    wait_until_gone(family.everything)
    result = family.finish()
    assert result.code == 4
    assert "the job process was killed by SIGKILL" in result.err


@pytest.mark.parametrize("level", ["agents", "keepers"])
@pytest.mark.parametrize(("rank", "host"), [(0, "head"), (3, "h2")])
def test_either_level_of_an_agent_cleans_up_after_the_other(launcher, cluster, level, rank, host):
    family = Family(launcher, cluster)
    os.kill(getattr(family, level)[rank], signal.SIGKILL)
    wait_until_gone(family.everything)
    result = family.finish()
    assert result.code == 3
    assert f"the job failed: {host}: the agent" in result.err
    assert len(launcher.record()["outcome"]["failures"]) == 1


@pytest.mark.parametrize("rank", [0, 3])
def test_the_launcher_cleans_up_after_both_levels_of_an_agent(launcher, cluster, rank):
    family = Family(launcher, cluster)
    # Frozen first, so that neither sees the other end.
    for sent in (signal.SIGSTOP, signal.SIGKILL):
        os.kill(family.agents[rank], sent)
        os.kill(family.keepers[rank], sent)
    assert family.finish().code == 3


def test_a_silent_host_is_given_up_by_both_sides(launcher, cluster):
    family = Family(launcher, cluster, "--host-timeout", "3")
    cluster.hosts["h2"].unplug()
    wait_until_gone(family.everything)
    result = family.finish()
    assert result.code == 3
    assert "the job failed: h2: no answer for" in result.err


def test_a_suspended_front_end_stops_no_heartbeat(launcher):
    job = launcher.start("--cpu", "--host-timeout", "2", "--", "sh", "-c", "echo $$; sleep 3.5")
    worker = int(job.wait_for("\n").split()[-1])
    job.process.send_signal(signal.SIGSTOP)
    wait_until_gone([worker])
    job.process.send_signal(signal.SIGCONT)
    assert job.finish().code == 0


SAVER = """
import os, signal, sys
if os.environ["RANK"] == "1":
    print("ready")
    sys.exit(open("fail").read())
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print("ready")
signal.sigwait([signal.SIGTERM])
print("saving")
print(open("save").read())
"""


def start_saver(launcher, workers, **options):
    for name in ("fail", "save"):
        os.mkfifo(launcher.folder / name)
    job = launcher.start(
        "--cpu", "-n", workers, "--grace", "1000", "--", "python3", "-c", SAVER, **options
    )
    job.wait_for("ready", workers)
    return job


@pytest.mark.parametrize("cause", ["Ctrl-C", "a peer's failure"])
def test_a_worker_gets_its_grace_to_save(launcher, cause):
    job = start_saver(launcher, 2)
    if cause == "Ctrl-C":
        job.process.send_signal(signal.SIGINT)
    else:
        (launcher.folder / "fail").write_text("failing")
    job.wait_for("saving")
    (launcher.folder / "save").write_text("saved")
    assert job.finish().lines_of(0) == ["ready", "saving", "saved"]


def test_a_later_sigint_kills_at_once(launcher):
    job = start_saver(launcher, 1)
    job.process.send_signal(signal.SIGINT)
    job.wait_for("saving")
    # Those of the first second count as the same request.
    wait_until(lambda: job.process.send_signal(signal.SIGINT) or job.process.poll() is not None)
    assert job.finish().code == -signal.SIGINT
    assert launcher.record()["hosts"][0]["workers"][0]["signal"] == "SIGKILL"


def test_a_signal_that_the_caller_ignores_stays_ignored(launcher):
    def as_nohup_does():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    job = start_saver(launcher, 1, preexec_fn=as_nohup_does)
    job.process.send_signal(signal.SIGHUP)
    job.process.send_signal(signal.SIGTERM)
    (launcher.folder / "save").write_text("saved")
    assert job.finish().code == -signal.SIGTERM


def test_ctrl_c_does_not_wait_for_a_host_that_is_still_connecting(launcher, cluster):
    (silent,) = cluster.add("silent")
    silent.unplug()
    job = launcher.start("-H", "silent", "--cpu", "--host-timeout", "1000", "--", "true")
    job.wait_for("silent does not answer", stream="stderr")
    job.process.send_signal(signal.SIGINT)
    assert job.finish().code == -signal.SIGINT


@pytest.mark.parametrize("rank", [pytest.param(0, marks=pytest.mark.full), 3])
def test_a_frozen_agent_is_cleaned_up_by_its_keeper(launcher, cluster, rank):
    family = Family(launcher, cluster, "--host-timeout", "2")
    os.kill(family.agents[rank], signal.SIGSTOP)
    wait_until_gone(family.everything)
    result = family.finish()
    assert result.code == 3
    assert f"the job failed: {'h2' if rank else 'head'}: " in result.err


def test_a_frozen_keeper_does_not_stay_behind(launcher, cluster):
    family = Family(launcher, cluster)
    os.kill(family.keepers[3], signal.SIGSTOP)
    family.job.process.terminate()
    assert family.finish().code == -signal.SIGTERM


@pytest.mark.parametrize("rank", [pytest.param(0, marks=pytest.mark.full), 3])
def test_a_frozen_keeper_cleans_up_though_no_agent_is_left_to_wake_it(launcher, cluster, rank):
    family = Family(launcher, cluster, "--host-timeout", "2")
    os.kill(family.keepers[rank], signal.SIGSTOP)
    os.kill(family.agents[rank], signal.SIGKILL)
    wait_until_gone(family.everything)
    assert family.finish().code == 3


@pytest.mark.full
def test_a_host_that_pauses_is_warned_of_and_survives(launcher, cluster):
    family = Family(launcher, cluster)
    os.kill(family.agents[3], signal.SIGSTOP)
    family.job.wait_for("warning: h2 does not answer", stream="stderr")
    os.kill(family.agents[3], signal.SIGCONT)
    for rank in range(4):
        family.order(rank, "exit 0")
    assert family.finish().code == 0


def test_other_jobs_are_untouched_and_no_socket_or_file_stays(launcher):
    def traces():
        sockets = Path("/proc/net/unix").read_text().splitlines()
        names = {line.split()[-1] for line in sockets if "platoon" in line}
        return names | {*Path("/dev/shm").iterdir(), *Path(os.environ["TMPDIR"]).iterdir()}

    other = launcher.start("--cpu", "--", "sh", "-c", "echo $$; exec sleep infinity")
    bystander = int(other.wait_for("\n").split()[-1])
    before = traces()
    job = launcher.start("--cpu", "--", "sh", "-c", "echo $$; exec sleep infinity")
    worker = int(job.wait_for("\n").split()[-1])
    keeper = parent_of(parent_of(worker))
    assert traces() > before
    job_process = parent_of(keeper)
    os.kill(job_process, signal.SIGKILL)
    wait_until_gone([worker, keeper, job_process])
    assert traces() == before
    assert still_running([bystander]) == [bystander]


def test_a_process_that_cannot_be_killed_is_reported(launcher):
    # Without CAP_KILL, root cannot signal another user's process, just as nobody else can.
    script = "setpriv --reuid=1 sh -c 'echo $$; exec sleep infinity' & read -r _ < go"
    os.mkfifo(launcher.folder / "go")
    command = [launcher.program, "--cpu", "--grace", "0", "--", "sh", "-c", script]
    job = launcher.start("--bounding-set=-kill", *command, program="setpriv")
    survivor = int(job.wait_for("\n").split()[-1])
    (launcher.folder / "go").write_text("\n")
    result = job.finish()
    os.kill(survivor, signal.SIGKILL)
    assert result.code == 0
    assert f"warning: process {survivor} on head could not be killed" in result.err


def test_user_signals_reach_each_worker_and_stop_nothing(launcher, cluster):
    cluster.add("h1")
    script = """
import signal, subprocess
child = subprocess.Popen(["sleep", "infinity"])
wanted = [signal.SIGUSR1, signal.SIGUSR2]
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready")
for _ in wanted:
    print(signal.sigwait(wanted).name)
print(child.poll())
"""
    job = launcher.start("-H", "localhost,h1", "--cpu", "--", "python3", "-c", script)
    job.wait_for("ready", 2)
    for user_signal in (signal.SIGUSR2, signal.SIGUSR1):
        job.process.send_signal(user_signal)
        job.wait_for(user_signal.name, 2)
    result = job.finish()
    assert result.code == 0
    assert result.lines_of(0) == result.lines_of(1) == ["ready", "SIGUSR2", "SIGUSR1", "None"]


def test_a_script_s_input_is_left_for_the_script(launcher, cluster):
    cluster.add("h1")
    loop = 'seq 2 | while read -r word; do "$0" -H localhost,h1 --cpu -- cat; echo $word; done'
    assert launcher.succeed("-c", loop, launcher.program, program="sh").out == "1\n2\n"


def test_job_control_works_on_a_terminal(launcher):
    """In the background it does not stop for input; Ctrl-Z, fg and Ctrl-C do as usual."""
    terminal, shell_side = os.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], shell_side)
    env = {"PS1": "prompt> ", "TERM": "dumb"}
    shell = launcher.start("--ctty", "bash", "--norc", "-i", program="setsid", env=env, **streams)

    def answer(keys, pattern):
        os.write(terminal, keys.encode())
        seen = ""
        while not (found := re.search(pattern, seen)):
            assert select.select([terminal], [], [], PATIENCE)[0], seen
            seen += os.read(terminal, 4096).decode()
        return found

    launcher.write("work", "trap 'echo poked' USR1; echo pid $$; while :; do sleep 1 & wait; done")
    worker = int(answer(f"{launcher.program} --cpu -- sh work &\n", r"pid (\d+)\r")[1])
    front_end = parent_of(parent_of(parent_of(parent_of(worker))))

    def bring_forward():
        answer("fg\n", "sh work")
        wait_until(lambda: os.tcgetpgrp(terminal) == front_end)
        os.kill(front_end, signal.SIGUSR1)
        answer("", "poked")

    bring_forward()
    answer("\x1a", r"(?s)Stopped.*prompt> ")
    assert still_running([worker]) == [worker]
    bring_forward()
    answer("\x03", r"(?s)stopped by SIGINT.*prompt> ")
    answer("echo code $?\n", "code 130")
    assert still_running([worker]) == []
    os.write(terminal, b"exit 0\n")
    assert shell.finish().code == 0
    os.close(terminal)
    os.close(shell_side)
