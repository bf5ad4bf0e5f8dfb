"""--max-restarts, --spares and --min-hosts."""

import os
import re
import signal

import pytest

from support.launcher import parent_of, still_running, wait_until_gone

# Says where it is. The first attempt then waits to be disturbed, and later ones succeed.
SEAT = """
echo "attempt $TORCHELASTIC_RESTART_COUNT: $RANK/$WORLD_SIZE on $(hostname) pid $$"
[ $TORCHELASTIC_RESTART_COUNT != 0 ] || exec sleep infinity
"""


def seats(result, attempt):
    return sorted(re.findall(rf"attempt {attempt}: (\S+ on \S+)", result.out))


def start_seated(launcher, workers, *options):
    """Returns the job, and its workers' process ids by host."""
    job = launcher.start("--cpu", *options, "--", "sh", "-c", SEAT)
    found = re.findall(r"on (\S+) pid (\d+)\n", job.wait_for("\n", workers))
    return job, {host: int(pid) for host, pid in found}


def crash(host, worker):
    """The host takes no connection from now on, and its link breaks."""
    host.stop()
    os.kill(parent_of(worker), signal.SIGKILL)


def test_a_restart_keeps_the_agents_and_the_logs_and_renews_the_rest(launcher, cluster):
    cluster.add("h1")
    script = """
    echo $TORCHELASTIC_RESTART_COUNT $TORCHELASTIC_MAX_RESTARTS $MASTER_PORT $PPID
    [ $TORCHELASTIC_RESTART_COUNT != 2 ] || exit 0
    if [ $RANK = 0 ]; then read -r _ < spoke; echo "error: try again" >&2; exit 4; fi
    echo > spoke; exec sleep infinity"""
    os.mkfifo(launcher.folder / "spoke")
    options = ["-H", "localhost,h1", "--cpu", "--max-restarts", "5"]
    result = launcher.succeed(*options, "--", "sh", "-c", script)
    for rank in range(2):
        attempts, limits, ports, agents = zip(*map(str.split, result.lines_of(rank)), strict=True)
        assert (attempts, set(limits)) == (("0", "1", "2"), {"5"})
        assert (len(set(ports)), len(set(agents))) == (3, 1)
    assert "attempt 1 failed: rank 0 on head (cpu0) exited with code 4\n  | error:" in result.err
    assert "platoon: restart 2 of 5\n" in result.err

    for attempt, folder in enumerate([".", "attempt_1", "attempt_2"]):
        log = launcher.logs() / folder / "h1/worker_cpu0.out"
        assert log.read_text() == result.lines_of(1)[attempt] + "\n"
    record = launcher.record()
    assert (record["state"], record["attempt"]) == ("succeeded", 2)
    assert [failed["failures"][0]["log"] for failed in record["failed_attempts"]] == [
        "head/worker_cpu0.err",
        "attempt_1/head/worker_cpu0.err",
    ]
    assert [event["event"] for event in launcher.events()].count("host_connected") == 2


def test_restarts_back_off_and_keep_to_their_limit(launcher):
    result = launcher.run("--cpu", "--max-restarts", "3", "--", "sh", "-c", "echo ran; exit 1")
    assert (result.code, result.lines_of(0)) == (1, ["ran"] * 4)
    assert "restart 3 of 3 in 1 s, since attempts keep failing at once" in result.err
    assert "after 3 restarts, the job failed: rank 0" in result.err


def test_a_signal_ends_the_restarts(launcher):
    job = launcher.start("--cpu", "--max-restarts", "100", "--", "false")
    job.wait_for("keep failing", stream="stderr")
    job.process.send_signal(signal.SIGINT)
    assert job.finish().code == -signal.SIGINT


def test_the_library_starts_afresh_in_each_attempt(launcher, cluster, build_dir):
    cluster.add("h1", "h2")
    script = '[ $TORCHELASTIC_RESTART_COUNT = 1 ] && exec "$0" introduce; exec "$0" leave kill'
    program = build_dir / "tests/bin/collectives_worker"
    options = ["-H", "h1:2,h2", "--cpu", "--max-restarts", "1", "-e", "UCX_TLS=tcp,self"]
    result = launcher.succeed(*options, "--", "sh", "-c", script, program)
    assert "attempt 0 failed: rank 2 on h2 (cpu0) was killed by SIGKILL" in result.err
    assert all(result.lines_of(rank)[-1].endswith("sum 6") for rank in range(3))


def test_a_lost_host_is_retried_before_a_spare_is_used(launcher, cluster):
    cluster.add("h1", "h2", "h3")
    options = ["-H", "h1,h2,h3", "--spares", "1", "--max-restarts", "1"]
    job, workers = start_seated(launcher, 2, *options)
    os.kill(parent_of(workers["h1"]), signal.SIGKILL)
    result = job.finish()
    assert (result.code, seats(result, 1)) == (0, ["0/2 on h1", "1/2 on h2"])


def test_new_workers_wait_for_those_of_a_host_s_old_agent(launcher, cluster):
    cluster.add("h1")
    # The first worker has its link given up, and outlives that by the whole grace.
    script = r"""
    [ $TORCHELASTIC_RESTART_COUNT = 0 ] || { ! test -e /proc/$(cat old); exit; }
    trap '' TERM; echo $$ > old; printf '\377\377\377\377' > /proc/$PPID/fd/1
    exec sleep infinity"""
    options = ["-H", "h1", "--cpu", "--max-restarts", "1", "--grace", "2"]
    result = launcher.succeed(*options, "--", "sh", "-c", script)
    assert "attempt 0 failed: h1: " in result.err


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("--spares=1", ["0/2 on h3", "1/2 on h2"]),
        ("--min-hosts=2", ["0/2 on h2", "1/2 on h3"]),
    ],
)
def test_a_host_that_stays_lost_is_replaced_or_dropped(launcher, cluster, option, expected):
    h1, _, _ = cluster.add("h1", "h2", "h3")
    options = ["-H", "h1,h2,h3", option, "--max-restarts", "1", "--host-timeout", "3"]
    job, workers = start_seated(launcher, 2 if "spares" in option else 3, *options)
    crash(h1, workers["h1"])
    result = job.finish()
    assert (result.code, seats(result, 1)) == (0, expected), result.err
    assert "warning: going on without h1: " in result.err
    assert still_running(workers.values()) == []
    assert launcher.record()["failed_attempts"][0]["hosts"][0] == "h1"


@pytest.mark.full
def test_without_enough_hosts_the_job_fails_and_says_why(launcher, cluster):
    h1, _ = cluster.add("h1", "h2")
    options = ["-H", "h1,h2", "--max-restarts", "9", "--host-timeout", "3"]
    job, workers = start_seated(launcher, 2, *options)
    crash(h1, workers["h1"])
    result = job.finish()
    assert (result.code, seats(result, 1)) == (3, [])
    assert "the job failed, and could not be restarted:\n  h1: " in result.err


@pytest.mark.full
def test_a_spare_stands_in_from_the_start_and_its_own_loss_fails_nothing(launcher, cluster):
    down, _, _ = cluster.add("down", "h2", "h3")
    down.stop()
    for hosts, expected in [("down,h2,h3", ["h3", "h2"]), ("h2,h3,down", ["h2", "h3"])]:
        result = launcher.succeed("-H", hosts, "--spares", "1", "--cpu", "--", "hostname")
        assert result.lines_of(0) + result.lines_of(1) == expected


@pytest.mark.full
def test_a_hung_job_is_restarted(launcher):
    job, _ = start_seated(launcher, 1, "--stall-timeout", "1", "--max-restarts", "1")
    result = job.finish()
    assert result.code == 0
    assert "attempt 0 failed: no output and no collective progress" in result.err


def test_a_launcher_that_slept_says_so_and_carries_on(launcher):
    job, workers = start_seated(launcher, 1, "--host-timeout", "2", "--max-restarts", "1")
    (worker,) = workers.values()
    job_process = parent_of(parent_of(parent_of(worker)))
    os.kill(job_process, signal.SIGSTOP)
    wait_until_gone([worker])
    os.kill(job_process, signal.SIGCONT)
    result = job.finish()
    assert result.code == 0
    assert "attempt 0 failed: the launcher did not run for" in result.err
