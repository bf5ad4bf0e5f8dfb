"""--linger: later launches use the first one's logins and imports, and nothing stays for longer."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support.gpus import NVIDIA, Gpu
from support.launcher import parent_of, wait_until, wait_until_gone
from support.terminal import TerminalJob

HOSTS = ["-H", "h1,h2", "--cpu"]
LINGER = ["--linger", "10m"]
FOR_EVER = ["--", "sh", "-c", "echo $$; exec sleep infinity"]


def platoons():
    """The ids of Platoon's processes, in the test's own namespace."""
    found = subprocess.run(["pgrep", "-r", "D,R,S,T", "^platoon"], capture_output=True, text=True)
    return [int(pid) for pid in found.stdout.split()]


def queue_process():
    return int(subprocess.check_output(["pgrep", "-r", "D,R,S,T", "-x", "platoon-queue"]))


@pytest.fixture
def jobs(launcher, cluster):
    """Runs `platoon`. Nothing may stay after `--linger 0`."""
    launcher.program = launcher.program.with_name("platoon")
    yield launcher
    launcher.succeed("run", "--cpu", "--linger", "0", "--", "true")
    wait_until(lambda: not platoons())


@pytest.fixture
def logins(cluster):
    """Counts those of h1 and h2."""
    hosts = cluster.add("h1", "h2")
    return lambda: sum((one.folder / "sshd.log").read_text().count("Accepted") for one in hosts)


def test_later_launches_need_no_login_and_bring_their_own_variables_and_folder(
    jobs, launcher, logins
):
    show = ["--", "sh", "-c", 'echo "${ONE:-} ${TWO:-} $PWD"']
    first = jobs.succeed("run", *HOSTS, *LINGER, "-e", "ONE=1", *show)
    assert first.lines_of(1) == [f"1  {launcher.folder}"]
    assert {host["connection"] for host in launcher.record()["hosts"]} == {"libssh2"}
    (other := launcher.folder.with_name("other")).mkdir()
    for options in LINGER, [], ["--wait"], ["--linger", "0"]:
        result = jobs.succeed("run", *HOSTS, *options, "-e", "TWO=2", *show, cwd=other)
        assert result.lines_of(1) == [f" 2 {other}"]
    assert logins() == 2
    wait_until(lambda: not platoons())
    jobs.succeed("run", *HOSTS, *show)
    assert logins() == 4


def test_each_launch_is_checked_anew(jobs, launcher, logins):
    program = launcher.write("train", "#!/bin/sh\n", executable=True)
    jobs.succeed("run", *HOSTS, *LINGER, "--", "./train")
    program.unlink()
    result = jobs.run("run", *HOSTS, *LINGER, "--", "./train")
    assert result.code == 2 and "h1, h2" in result.err and "no worker was started" in result.err
    assert logins() == 2


def test_the_time_counts_from_the_jobs_end_and_then_all_is_gone(jobs, launcher, logins):
    job = jobs.start("run", *HOSTS, "--linger", "0.01", "--", "sh", "-c", "sleep 0.5; echo alive")
    assert job.finish().lines_of(1) == ["alive"]
    wait_until(lambda: not platoons())
    assert "platoon" not in Path("/proc/net/unix").read_text()


@pytest.mark.parametrize("verb", [["submit"], ["sweep", "--each", "n=1,2", "-eN={n}"]])
def test_the_queues_own_jobs_leave_their_links_too(jobs, logins, verb):
    job = jobs.succeed(*verb, *HOSTS, *LINGER, "--detach", "--", "true").out.strip()
    jobs.succeed("wait", job)
    jobs.succeed("run", *HOSTS, "--", "true")
    assert logins() == 2


def test_gpus_are_claimed_and_freed_by_each_launch(jobs, hardware, cluster):
    hardware.give(*[Gpu(NVIDIA, "Tesla T4", 15360) for _ in range(2)], host=cluster.add("h1")[0])
    jobs.env["PLATOON_HOSTS"] = "h1"
    show = ["--", "sh", "-c", "echo $PLATOON_DEVICE"]
    holder = jobs.start("run", "--gpus", "1", *LINGER, *FOR_EVER)
    holder.wait_for("\n")
    assert jobs.succeed("run", "--gpus", "1", *LINGER, *show).lines_of(0) == ["cuda1"]
    holder.process.terminate()
    holder.finish()
    assert jobs.succeed("run", "--gpus", "2", "--wait", *LINGER, *show).lines_of(0) == ["cuda0"]


def test_a_password_is_asked_once_however_long_the_answer_takes(jobs, cluster):
    cluster.set_password("sesame")
    cluster.add("gate", sshd_options="PasswordAuthentication yes\nPubkeyAuthentication no")
    cluster.add("h1", "h2")
    (cluster.ssh / "config").write_text("Host h?\n ProxyJump gate\n")
    words = ["run", *HOSTS, *LINGER, "--host-timeout", "3", "--", "hostname"]
    job = TerminalJob(jobs, *words)
    job.wait_for("root@gate's password: ")
    subprocess.run(["sleep", "4"])  # longer than the host timeout
    job.answer("", "sesame\n")
    assert job.finish() == 0, job.screen
    assert jobs.succeed(*words).lines_of(1) == ["h2"]


def test_ctrl_c_at_a_prompt_leaves_nothing(jobs, cluster):
    cluster.add("h1", sshd_options="PasswordAuthentication yes\nPubkeyAuthentication no")
    job = TerminalJob(jobs, "run", "-H", "h1", "--cpu", *LINGER, "--", "true")
    job.answer("password: ", "\x03")
    assert job.finish() == -signal.SIGINT
    wait_until(lambda: not platoons())


def test_a_failed_login_is_reported_as_without_it(jobs, cluster, logins):
    (cluster.ssh / "authorized_keys").write_text("")
    result = jobs.run("run", *HOSTS, *LINGER, "--", "true")
    assert result.code == 3 and "Permission denied" in result.err
    wait_until(lambda: not platoons())


def test_a_host_whose_agent_has_gone_is_logged_in_to_again(jobs, logins):
    jobs.succeed("run", *HOSTS, *LINGER, "--", "true")
    queue = queue_process()
    for pid in set(platoons()) - {queue}:
        with contextlib.suppress(ProcessLookupError):  # a keeper ends with its agent
            os.kill(pid, signal.SIGKILL)
    assert jobs.succeed("run", *HOSTS, *LINGER, "--", "hostname").lines_of(1) == ["h2"]


def test_a_killed_launcher_takes_its_workers_and_leaves_the_links(jobs, logins):
    job = jobs.start("run", *HOSTS, *LINGER, *FOR_EVER)
    workers = [int(line.split()[-1]) for line in job.wait_for("\n", 2).splitlines()]
    (job_process,) = (
        pid for pid in platoons() if parent_of(pid) == job.process.pid and pid != queue_process()
    )
    os.kill(job_process, signal.SIGKILL)
    wait_until_gone(workers)
    job.finish()
    before = logins()
    jobs.succeed("run", *HOSTS, "--", "true")
    assert logins() == before


def test_a_job_says_so_if_the_queue_process_ends(jobs, logins):
    job = jobs.start("run", *HOSTS, *LINGER, "--host-timeout", "3", *FOR_EVER)
    workers = [int(line.split()[-1]) for line in job.wait_for("\n", 2).splitlines()]
    os.kill(queue_process(), signal.SIGTERM)
    result = job.finish()
    assert result.code != 0 and "platoon-queue" in result.err
    wait_until_gone(workers)


def test_a_failed_attempt_restarts_over_the_same_links(jobs, logins):
    flaky = ["--max-restarts", "1", "--", "sh", "-c", "[ $TORCHELASTIC_RESTART_COUNT = 1 ]"]
    jobs.succeed("run", *HOSTS, *LINGER, *flaky)
    assert logins() == 2


@pytest.mark.parametrize("host", ["localhost", "h1"])
def test_imports_are_kept_until_a_package_or_a_variable_changes(jobs, launcher, cluster, host):
    cluster.add("h1")
    site = Path(launcher.env["HOME"], "site-packages")
    site.mkdir()
    module = "import os\nPID, VALUE = os.getpid(), os.environ['READ'] + '{}'\n"
    (site / "heavy.py").write_text(module.format("a"))
    options = ["-H", host, "--cpu", "--preload", "heavy", *LINGER, "-e", f"PYTHONPATH={site}"]

    def launch(read, suffix=""):
        launcher.write("train.py", f"import heavy\nprint(heavy.PID, heavy.VALUE + '{suffix}')")
        result = jobs.succeed("run", *options, "-e", f"READ={read}", "--", "python3", "train.py")
        assert "warning" not in result.err
        return result.lines_of(0)[0].split()

    launch(1)
    server, value = launch(1)
    assert launch(1, " edited") == [server, "1a", "edited"]
    (site / "heavy.py").write_text(module.format("bb"))
    (site / "heavy-2.dist-info").mkdir()
    assert launch(1)[1] == "1bb"
    assert launch(2)[1] == "2bb"
    assert launch(2) == launch(2)


def test_a_link_is_kept_for_its_own_user_alone(jobs, logins):
    jobs.succeed("run", "-H", "root@h1", "--cpu", *LINGER, "--", "true")
    result = jobs.run("run", "-H", "nobody@h1", "--cpu", "--", "true")
    assert result.code == 3 and "Permission denied" in result.err


def test_linger_0_ends_what_any_launch_has_asked_for(jobs, logins):
    os.mkfifo(jobs.folder / "go")
    job = jobs.succeed("submit", "-H", "h1", "--cpu", *LINGER, "--", "cat", "go").out.strip()
    jobs.succeed("run", "-H", "h2", "--cpu", "--rsh", "ssh {host}", *LINGER, "--", "true")
    jobs.succeed("run", "--cpu", "--linger", "0", "--", "true")
    (jobs.folder / "go").write_text("")
    jobs.succeed("wait", job)
    wait_until(lambda: not platoons())


def test_a_running_job_is_asked_neither_for_a_lost_host_nor_for_anothers(jobs, cluster):
    cluster.set_password("sesame")
    cluster.add("h1")
    cluster.add("h2", "h3", sshd_options="PasswordAuthentication yes\nPubkeyAuthentication no")
    script = "echo attempt $TORCHELASTIC_RESTART_COUNT on $(hostname) $PPID; exec sleep infinity"
    options = ["--min-hosts=1", "--max-restarts=3", "--host-timeout=3"]
    job = TerminalJob(jobs, "run", *HOSTS, *LINGER, *options, "--", "sh", "-c", script)
    job.answer("password: ", "sesame\n")
    job.wait_until(lambda rows: re.search(r"attempt 0 on h2 \d+\s", job.screen))
    other = jobs.run("run", "-H", "h3", "--cpu", *LINGER, "--host-timeout=3", "--", "true")
    assert other.code == 3 and "Permission denied" in other.err
    agent = int(re.search(r"attempt 0 on h2 (\d+)", job.screen)[1])
    os.kill(parent_of(parent_of(agent)), signal.SIGKILL)  # the queue's agent there
    job.wait_for("attempt 1 on h1")
    assert job.screen.count("password: ") == 1
    job.type("\x03")
    job.finish()
