"""A link that breaks or falls silent goes on over a new connection, unnoticed by the workers."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support.disk import Disk
from support.hosts import run
from support.launcher import parent_of, python, wait_until, wait_until_gone
from support.networks import firewall, reset_connections, silence_connections
from support.python_jobs import TWO_HOSTS
from support.terminal import TerminalJob

# Each worker numbers its lines until the test has seen enough.
COUNTING = python(
    """if True:
    import itertools, os, time
    print("pid", os.getpid())
    for number in itertools.count():
        print(number, "x" * (number % 200))
        if os.path.exists("enough"): break
        time.sleep(0.002)
    print("done")"""
)
RESUMED = "goes on over a new connection"

WAYS_IN = {
    "libssh2": ("", []),
    "ssh": ("ForwardAgent yes\n", []),
    "shared": ("ControlMaster auto\nControlPath /run/shared-%h\nControlPersist 5\n", []),
    "jump": ("Host h1\nProxyJump gate\n", []),
    "rsh": ("", ["--rsh", "ssh {host}"]),
}


def start(launcher, cluster, way="libssh2", *options):
    config, way_options = WAYS_IN[way]
    (cluster.ssh / "config").write_text(config)
    job = launcher.start("--cpu", "-H", "h1:2", *way_options, *options, *COUNTING)
    job.wait_for("] 20 x", 2)
    return job


def assert_nothing_lost(launcher, job):
    launcher.write("enough", "")
    result = job.finish()
    assert result.code == 0, result.err
    for rank in range(2):
        lines = result.lines_of(rank)
        assert lines[1:] == [f"{n} {'x' * (n % 200)}" for n in range(len(lines) - 2)] + ["done"]
        assert (launcher.logs() / f"worker_cpu{rank}.out").read_text().splitlines() == lines
    assert launcher.record()["attempt"] == 0
    return result


def await_resumed(launcher, count=1):
    """By the events, since a job whose output is not being read has to hold its messages back."""
    log = launcher.logs() / "events.jsonl"
    wait_until(lambda: log.read_text().count('"link_resumed"') >= count)


def sessions_of(host):
    children = Path(f"/proc/{host.sshd.pid}/task/{host.sshd.pid}/children")
    return [int(pid) for pid in children.read_text().split()]


def kill_sessions(host):
    for pid in sessions_of(host):
        os.kill(pid, signal.SIGKILL)


def worker_pid(job):
    return int(job.wait_for("pid").partition("pid ")[2].split()[0])


@pytest.mark.parametrize("way", WAYS_IN)
def test_a_broken_connection_loses_no_line(launcher, cluster, way):
    host, gate = cluster.add("h1", "gate")
    job = start(launcher, cluster, way)
    kill_sessions(gate if way == "jump" else host)
    await_resumed(launcher)
    kill_sessions(host) if way == "jump" else reset_connections(host)
    await_resumed(launcher, 2)
    assert assert_nothing_lost(launcher, job).err.count(RESUMED) >= 2
    wait_until(lambda: way == "shared" or not sessions_of(host))


def test_a_spare_that_came_after_the_start_resumes_too(launcher, cluster):
    _, spare = cluster.add("h1", "spare")
    gate = launcher.folder / "gate"
    waits = f'[ "$HOSTNAME" != spare ] || until [ -e {gate} ]; do sleep 0.02; done\n'
    (cluster.home / ".bashrc").write_text(waits)
    job = start(launcher, cluster, "libssh2", "-H", "spare:2", "--spares=1", "--max-restarts=1")
    gate.touch()
    wait_until(lambda: "platoon-link-" in spare.run("cat", "/proc/net/unix"))
    kill_sessions(spare)
    await_resumed(launcher)
    assert_nothing_lost(launcher, job)


def test_a_server_that_is_down_for_a_while_is_tried_until_it_is_back(launcher, cluster):
    (host,) = cluster.add("h1")
    job = start(launcher, cluster)
    firewall(host, "counter reject with tcp reset")
    kill_sessions(host)
    wait_until(
        lambda: int(host.run("nft", "list", "ruleset").partition("packets ")[2].split()[0]) > 1
    )
    host.run("nft", "flush", "ruleset")
    await_resumed(launcher)
    assert_nothing_lost(launcher, job)


@pytest.mark.parametrize("way", ["libssh2", pytest.param("shared", marks=pytest.mark.full)])
def test_the_launcher_may_get_a_new_address(launcher, cluster, way):
    cluster.add("h1")
    job = start(launcher, cluster, way)
    run("ip", "address", "flush", "dev", "bridge0")
    run("ip", "address", "add", "10.77.0.2/16", "dev", "bridge0")
    await_resumed(launcher)
    assert_nothing_lost(launcher, job)


@pytest.mark.full
@pytest.mark.parametrize(("timeout", "outage"), [("20", 14), ("20", 17), ("2m", 110)])
def test_an_outage_may_outlast_tcps_patience(launcher, cluster, timeout, outage):
    (host,) = cluster.add("h1")
    job = start(launcher, cluster, "libssh2", "--host-timeout", timeout)
    host.unplug()
    with subprocess.Popen(["sleep", str(outage)]):  # the length of the fault
        # Without this, a retransmission just after the fault could revive the old connection.
        silence_connections(host)
    host.plug_in()
    await_resumed(launcher)
    assert_nothing_lost(launcher, job)


@pytest.mark.parametrize("way", ["libssh2", "rsh"])
def test_a_dead_agent_is_noticed_at_once_on_a_new_connection(launcher, cluster, way):
    (host,) = cluster.add("h1")
    job = start(launcher, cluster, way, "--host-timeout", "1h")
    kill_sessions(host)
    await_resumed(launcher)
    worker = worker_pid(job)
    os.kill(parent_of(worker), signal.SIGKILL)
    result = job.finish()
    assert result.code == 3
    assert "h1: the agent was killed by SIGKILL" in result.err
    wait_until_gone([worker])


def test_a_host_that_stays_away_is_lost_and_stops_its_workers(launcher, cluster):
    (host,) = cluster.add("h1")
    job = start(launcher, cluster, "libssh2", "--host-timeout", "3")
    worker = worker_pid(job)
    firewall(host, "reject with tcp reset")
    kill_sessions(host)
    result = job.finish()
    assert result.code == 3
    assert "since its connection broke; a new login failed: cannot connect to h1" in result.err
    wait_until_gone([worker])


def test_a_login_that_is_refused_is_not_repeated_and_no_restart_runs_beside_the_host(
    launcher, cluster
):
    (host,) = cluster.add("h1")
    job = start(launcher, cluster, "libssh2", "--host-timeout", "3", "--grace", "0")
    (cluster.ssh / "authorized_keys").write_text("")
    worker = worker_pid(job)
    kill_sessions(host)
    said = job.finish().err
    assert re.search(
        r"for 3\.\d s since its connection broke; a new login failed: .*Permission denied", said
    )
    wait_until_gone([worker])


@pytest.mark.parametrize("way", ["libssh2", "ssh", "rsh"])
def test_the_workers_of_a_job_process_that_is_killed_stop_at_once(launcher, cluster, way):
    cluster.add("h1")
    job = start(launcher, cluster, way, "--host-timeout", "1h")
    worker = worker_pid(job)
    os.kill(launcher.record()["launcher_pid"], signal.SIGKILL)
    wait_until_gone([worker])


def test_stop_ends_the_workers_of_a_lost_job(launcher, jobs, cluster):
    cluster.add("h1")
    launcher.succeed("--cpu", "-H", "h1", "--detach", "--host-timeout", "1h", *COUNTING)
    record = launcher.record()
    os.kill(record["launcher_pid"], signal.SIGKILL)
    wait_until_gone([record["launcher_pid"]])
    jobs.succeed("stop")
    wait_until_gone([record["hosts"][0]["workers"][0]["pid"]])


def test_a_blocked_home_keeps_no_link_from_resuming(launcher, cluster, tmp_path):
    (host,) = cluster.add("h1")
    disk = Disk(tmp_path / "nfs", tmp_path / "server")
    launcher.env["XDG_CACHE_HOME"] = str(disk.path)
    job = start(launcher, cluster)
    disk.block()
    try:
        kill_sessions(host)
        await_resumed(launcher)
    finally:
        disk.close()
    assert_nothing_lost(launcher, job)


def test_a_question_is_withdrawn_when_the_old_connection_comes_back(launcher, cluster):
    cluster.set_password("sesame")
    (host,) = cluster.add("h1", sshd_options="PasswordAuthentication yes\nPubkeyAuthentication no")
    os.mkfifo(launcher.folder / "gate")
    job = TerminalJob(launcher, "--cpu", "-H", "h1", "--", "sh", "-c", "echo up; cat gate")
    job.answer("'s password: ", "sesame\n")
    job.wait_for("up")
    (session,) = sessions_of(host)
    os.kill(session, signal.SIGSTOP)
    job.wait_for("'s password: ")
    os.kill(session, signal.SIGCONT)
    job.wait_for("(no longer needed)")
    (launcher.folder / "gate").write_text("through\n")
    assert job.finish() == 0, job.screen
    assert "[h1:0] through" in job.rows


def test_a_password_is_asked_for_again(launcher, cluster):
    cluster.set_password("sesame")
    (host,) = cluster.add("h1", sshd_options="PasswordAuthentication yes\nPubkeyAuthentication no")
    os.mkfifo(launcher.folder / "gate")
    job = TerminalJob(launcher, "--cpu", "-H", "h1", "--", "sh", "-c", "echo up; cat gate")
    job.answer("'s password: ", "sesame\n")
    job.wait_for("up")
    kill_sessions(host)
    job.answer("'s password: ", "sesame\n")
    job.wait_for(RESUMED)
    (launcher.folder / "gate").write_text("through\n")
    assert job.finish() == 0, job.screen
    assert "[h1:0] through" in job.rows


def test_nobody_else_can_take_up_a_link(launcher, cluster):
    (host,) = cluster.add("h1")
    job = start(launcher, cluster)
    (name,) = {
        word for word in host.run("cat", "/proc/net/unix").split() if "platoon-link-" in word
    }
    guess = f"""if True:
        import socket
        caller = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        caller.connect("\\0{name[1:]}")
        caller.send(b"0" * 32)
        print(caller.recv(100))"""
    assert host.run("python3", "-c", guess) == "b''\n"
    assert_nothing_lost(launcher, job)
    assert "link_resumed" not in [event["event"] for event in launcher.events()]


def test_a_queues_link_resumes_with_the_jobs_that_it_carries(lab):
    lab.equip(h1=2)
    ids = [lab.submit(name) for name in ("a", "b")]
    for name in ("a", "b"):
        lab.places(name)
    old = sessions_of(lab.cluster.hosts["h1"])
    kill_sessions(lab.cluster.hosts["h1"])
    wait_until_gone(old)
    for name in ("a", "b"):
        lab.end(name)
    lab.succeed("wait", *ids)
    assert sorted(lab.started()) == ["a", "b"]


@pytest.mark.parametrize("fault", ["reset", pytest.param("address", marks=pytest.mark.full)])
def test_each_request_to_the_controller_is_carried_out_once(launcher, python_jobs, fault):
    controller = """
        class Counter(platoon.Controller):
            count = 0
            def handle_control(self, req, worker_id, req_info):
                self.count += 1
                time.sleep(0.005)
                return self.count
        Counter().serve()
    """
    worker = """
        print("ready")
        while not os.path.exists("enough"):
            print("count", worker.send_req("next"))
    """
    job = python_jobs.start(worker, controller, hosts=TWO_HOSTS)
    job.wait_for("count", 30)
    if fault == "reset":
        for host in python_jobs.cluster.hosts.values():
            reset_connections(host)
    else:
        run("ip", "address", "flush", "dev", "bridge0")
        run("ip", "address", "add", "10.77.0.2/16", "dev", "bridge0")
    await_resumed(launcher, 2)
    launcher.write("enough", "")
    result = job.finish()
    assert result.code == 0, result.err
    counts = sorted(int(line.split()[-1]) for line in result.out.splitlines() if "count" in line)
    assert counts == list(range(1, len(counts) + 1))


@pytest.mark.parametrize("command", ["run", "submit"])
def test_a_flood_on_a_slow_link_holds_up_no_restart(launcher, jobs, cluster, command):
    (host,) = cluster.add("h1")
    flood = """if True:
        import os, signal, sys
        if os.environ["TORCHELASTIC_RESTART_COUNT"] == "1":
            sys.exit(open("restarted", "w").close())
        if os.environ["RANK"] == "1":
            signal.pause()
        for number in range(5000):
            print(number, "x" * 100, file=sys.stderr)
        raise ValueError("the cause")"""
    host.run("sh", "-c", "tc qdisc add dev eth0 root tbf rate 256kbit burst 16k latency 2s")
    options = ["--cpu", "-H", "h1:2", "--max-restarts", "1", "--no-snapshot", "--detach"]
    job = jobs.succeed(command, *options, *python(flood), cwd=launcher.folder).out.strip()
    wait_until((launcher.folder / "restarted").exists)
    log = launcher.logs() / "worker_cpu0.err"
    assert "4000 x" not in log.read_text()
    host.run("tc", "qdisc", "del", "dev", "eth0", "root")
    jobs.succeed("wait", job)
    said = (launcher.logs() / "launcher.log").read_text()
    assert "  | ValueError: the cause" in said
    assert "of attempt 0's output went to the logs alone" in said
    lines = log.read_text().splitlines()
    assert lines[:5000] == [f"{number} {'x' * 100}" for number in range(5000)]
    assert lines[-1] == "ValueError: the cause"
