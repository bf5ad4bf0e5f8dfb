"""Reaching hosts through a real sshd, and refusing to start when one is not fit."""

import contextlib
import os
import shlex
import shutil
import signal
import socket
import subprocess
import time

import pytest

from support.hosts import run
from support.launcher import parent_of, wait_until_gone
from support.logins import (
    MARK,
    assert_reached,
    assert_refused,
    connections,
    connections_to,
)


@pytest.mark.parametrize(
    "level", ["LogLevel QUIET", "LogLevel DEBUG3\nLogVerbose *"], ids=["quiet", "debug"]
)
def test_settings_for_streams_and_messages_change_nothing(launcher, cluster, level):
    cluster.add("h1")
    (cluster.ssh / "config").write_text(
        f"{level}\nStdinNull yes\nSessionType none\nForkAfterAuthentication yes\nEscapeChar p\n"
        "RequestTTY force\nPermitLocalCommand yes\nLocalCommand cat\nRemoteCommand tmux\n"
        "VisualHostKey yes\nTunnel yes\nExitOnForwardFailure yes\nRemoteForward 22 head:22\n"
    )
    assert_reached(launcher, "ssh")
    (cluster.ssh / "authorized_keys").write_text("")
    result = launcher.run("-H", "h1", "--cpu", "--", "hostname")
    assert_refused(launcher, result, 3, "h1: root@h1: Permission denied (publickey).\n")


@pytest.mark.full
def test_server_alive_messages_do_not_cut_the_host_timeout_short(launcher, cluster):
    (host,) = cluster.add("h1")
    settings = "HostKeyAlias h1\nServerAliveInterval 1\nServerAliveCountMax 1\n"
    (cluster.ssh / "config").write_text(settings)
    job = launcher.start("-H", "h1", "--cpu", "--", "sh", "-c", "echo up; exec sleep infinity")
    job.wait_for("up")
    host.unplug()
    job.wait_for("h1 does not answer", stream="stderr")
    job.process.terminate()


def test_a_master_connection_outlives_one_job_and_serves_the_next(launcher, cluster):
    cluster.add("h1")
    (cluster.ssh / "config").write_text(
        "ControlMaster auto\nControlPath /run/master-%h\nControlPersist yes\n"
    )
    assert_reached(launcher, "ssh")
    (cluster.ssh / "authorized_keys").write_text("")
    assert_reached(launcher, "ssh")
    run("ssh", "-O", "exit", "h1")


@pytest.mark.parametrize("jump", ["none", "gate", "outer,root@10.77.1.2:22"])
def test_a_job_that_ends_cuts_no_other_jobs_connection(launcher, cluster, jump):
    """Without ControlPersist, the first ssh would carry the second's session too."""
    cluster.add("h1", "gate", "outer")
    sharing = "Host * !outer\nControlMaster auto\nControlPath /run/shared-%h\n"
    (cluster.ssh / "config").write_text(f"{sharing}Host h1\nProxyJump {jump}\n")
    jobs = {}
    for name in ("first", "second"):
        run("mkfifo", launcher.folder / name)
        jobs[name] = launcher.start("-H", "h1", "--cpu", "--", "sh", "-c", f"echo up; cat {name}")
        jobs[name].wait_for("up")
    for name, job in jobs.items():
        with open(launcher.folder / name, "r+b", buffering=0) as gate:
            gate.write(b"done\n")
            job.wait_for("done")
        assert job.finish().code == 0


SHARING = "ControlMaster auto\nControlPath /run/jumped-%h\nControlPersist yes\n"


@pytest.mark.full
@pytest.mark.parametrize(
    ("master", "options"), [("h1", []), ("inner", []), ("h1", ["--rsh", "ssh {host}"])]
)
def test_giving_up_a_host_leaves_a_master_behind_a_jump_host(launcher, cluster, master, options):
    cluster.add("outer", "inner", "h1")
    jumps = "Host h1\nProxyJump inner\nHost inner\nProxyJump outer\n"
    (cluster.ssh / "config").write_text(f"{jumps}Host {master}\n{SHARING}")
    run("mkfifo", launcher.folder / "gate")
    options = ["-H", "h1", "--cpu", *options]
    first = launcher.start(*options, "--", "sh", "-c", "echo $PPID; exec sleep infinity")
    agent = int(first.wait_for("\n").split()[-1])
    second = launcher.start(*options, "--", "sh", "-c", "echo up; cat gate")
    second.wait_for("up")

    # With its agent frozen and its keeper too, the first job can only kill its ssh.
    frozen = [parent_of(agent), agent]
    for pid in frozen:
        os.kill(pid, signal.SIGSTOP)
    first.process.send_signal(signal.SIGINT)
    first.wait_for("SIGINT", stream="stderr")
    first.process.send_signal(signal.SIGQUIT)
    first.finish()
    for pid in frozen:
        # The keeper wakes the agent, which may be gone by its turn.
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)
    wait_until_gone(frozen)

    with open(launcher.folder / "gate", "r+b", buffering=0) as gate:
        gate.write(b"done\n")
        second.wait_for("done")
    assert second.finish().code == 0
    run("ssh", "-O", "exit", master)


def test_a_jump_host_goes_through_ssh(launcher, cluster):
    cluster.add("gate", "h1")
    (cluster.ssh / "config").write_text("Host h1\n ProxyJump gate\n")
    assert_reached(launcher, "ssh")


@pytest.mark.parametrize("shell", ["bash", "tcsh", "dash", "zsh", "fish"])
def test_any_login_shell_and_its_chatter(launcher, cluster, shell):
    (cluster.home / "banner").write_text("Authorised users only\n")
    cluster.add("h1", sshd_options=f"Banner {cluster.home}/banner")
    cluster.set_login_shell(f"/bin/{shell}")
    (cluster.home / ".config/fish").mkdir(parents=True)
    for script in (".bashrc", ".tcshrc", ".zshenv", ".config/fish/config.fish"):
        (cluster.home / script).write_text("echo Welcome; printf 'no newline'\n")
    assert_reached(launcher, "libssh2")


@pytest.mark.parametrize(
    ("way_in", "options"), [("libssh2", ""), ("libssh2", "RekeyLimit 1M"), ("ssh", "")]
)
def test_much_data_crosses_the_link_both_ways(launcher, cluster, way_in, options):
    cluster.add("h1", sshd_options=options)
    if way_in == "ssh":
        (cluster.ssh / "config").write_text("HostKeyAlias h1\n")
    large = {f"LARGE{i}": "x" * 100_000 for i in range(10)}
    script = "env | grep ^LARGE | wc -c >&2; seq 3000000"
    launcher.succeed("-H", "h1", "--cpu", "--", "sh", "-c", script, env=large)
    assert connections(launcher) == {"h1": way_in}
    assert (launcher.logs() / "worker_cpu0.err").read_text() == "1000080\n"
    assert (launcher.logs() / "worker_cpu0.out").read_text() == run("seq", "3000000")


def test_a_refused_login_says_how_to_set_one_up(launcher, cluster):
    (host,) = cluster.add("h1", sshd_options="LogLevel VERBOSE")
    (cluster.ssh / "authorized_keys").write_text("")
    result = launcher.run("-H", "h1", *MARK)
    assert_refused(launcher, result, 3, "Permission denied", "ssh-copy-id h1")
    assert connections_to(host) == 1


@pytest.mark.parametrize("reason", ["Access denied: no job", ""])
def test_a_login_that_pam_denies_is_not_tried_again(launcher, cluster, reason):
    """As on a cluster's node where the user has no job. sshd hangs up, as it does under load."""
    (host,) = cluster.add("h1", sshd_options="UsePAM yes")
    rules = f"account optional pam_echo.so {reason}\n" if reason else ""
    host.replace("/etc/pam.d/sshd", f"{rules}account required pam_deny.so\n")
    result = launcher.run("-H", "h1", "--host-timeout", "1000", *MARK)
    assert_refused(launcher, result, 3, f"h1: {reason or 'Connection closed by'}")


def test_a_login_that_ends_at_once_is_quoted(launcher, cluster):
    cluster.add("h1")
    (cluster.home / ".bashrc").write_text("echo Welcome; echo Closed for repairs; exit 1\n")
    result = launcher.run("-H", "h1", *MARK)
    assert_refused(launcher, result, 3, "`ssh h1 true`", "its login printed: Closed for repairs")


@pytest.mark.parametrize(
    ("script", "config"),
    [
        ("exec fish", ""),
        pytest.param("exec fish", "HostKeyAlias h1", marks=pytest.mark.full),
        pytest.param("sleep 1000", "", marks=pytest.mark.full),
        ("exec false", ""),
    ],
)
def test_a_login_script_that_takes_the_session_is_named(launcher, cluster, script, config):
    cluster.add("h1")
    (cluster.ssh / "config").write_text(config)
    (cluster.home / ".bashrc").write_text(script)
    result = launcher.run("-H", "h1", "--host-timeout", "3", *MARK)
    assert_refused(launcher, result, 3, "a login script such as ~/.bashrc")
    assert "the host is up" not in result.err


def test_an_outage_that_only_the_agent_notices_is_named(launcher, cluster):
    """After an outage, TCP may deliver one direction long before the other."""
    (host,) = cluster.add("h1")
    # Once the workers run, this way in delivers nothing more to the host.
    relay = f"sh -c 'echo $$ >relay; exec cat' | {shlex.join(host.command())} $2 | cat"
    launcher.write("enter", f"#!/bin/sh\n{relay}\n", executable=True)
    options = ["-H", "h1", "--cpu", "--rsh", "./enter {host}", "--host-timeout", "2"]
    job = launcher.start(*options, "--", "sh", "-c", "echo up; exec sleep infinity")
    job.wait_for("up")
    os.kill(int((launcher.folder / "relay").read_text()), signal.SIGSTOP)
    result = job.finish()
    assert result.code == 3
    assert "the job failed: h1: the link was down: its agent had no answer for 2 s" in result.err
    assert "raise --host-timeout" in result.err


def test_every_unreachable_host_is_named_in_one_run(launcher, cluster):
    _, silent = cluster.add("h1", "silent")
    cluster.add("closed", sshd_options="Port 2222")
    silent.unplug()
    result = launcher.run("-H", "h1,silent,closed,nameless", "--host-timeout", "3", *MARK)
    assert_refused(
        launcher,
        result,
        3,
        "silent: no answer for",
        "closed: cannot connect to closed port 22: Connection refused",
        "nameless: ssh: Could not resolve hostname nameless",
    )


def test_a_program_that_one_host_lacks(launcher, cluster):
    _, h2 = cluster.add("h1", "h2")
    # h2 still has a touch in its PATH, but not the one that the launcher would run.
    shutil.copy("/usr/bin/touch", launcher.tools)
    h2.hide(launcher.tools)
    result = launcher.run("-H", "h1,h2", "--cpu", "--", "touch", "started.0")
    assert_refused(launcher, result, 3, f"h2: there is no program {launcher.tools}/touch")


def test_a_program_that_no_host_has(launcher, cluster):
    cluster.add("h1", "h2")
    result = launcher.run("-H", "h1,h2", "--cpu", "--", "./trian")
    assert_refused(launcher, result, 2, f"h1, h2: there is no program {launcher.folder}/trian")


def test_a_folder_that_one_host_lacks(launcher, cluster):
    _, h2 = cluster.add("h1", "h2")
    h2.hide(launcher.folder.parent)
    result = launcher.run("-H", "h1,h2", *MARK)
    assert_refused(launcher, result, 3, f"h2: cannot enter the folder {launcher.folder}")


def test_a_user_for_each_host(launcher, cluster):
    cluster.add("h1", "h2")
    with (cluster.folder / "passwd").open("a") as accounts:
        accounts.write(f"ada:*:0:0::{cluster.home}:/bin/sh\n")
    result = launcher.succeed("-H", "ada@h1,h2", "--cpu", "--", "printenv", "LOGNAME")
    assert result.lines_of(0) + result.lines_of(1) == ["ada", "root"]


def test_a_jump_hosts_own_reason_is_given(launcher, cluster):
    cluster.add("gate")
    cluster.add("h1", sshd_options="Port 2222")
    (cluster.ssh / "config").write_text("Host h1\n ProxyJump gate\n")
    assert_refused(launcher, launcher.run("-H", "h1", *MARK), 3, "Connection refused")


@pytest.mark.parametrize("config", ["", "Host h1\n ProxyJump gate\n"], ids=["direct", "jump"])
def test_a_login_that_sshd_sheds_is_tried_again(launcher, cluster, config):
    hosts = cluster.add("h1", "gate", sshd_options="MaxStartups 1\nLogLevel VERBOSE")
    busy = hosts[1] if config else hosts[0]
    (cluster.ssh / "config").write_text(config)
    with socket.create_connection((busy.address, 22)) as other_login:
        other_login.recv(100)
        job = launcher.start("-H", "h1", "--host-timeout", "100", *MARK)
        log = ["tail", "-n+1", "-f", busy.folder / "sshd.log"]
        with subprocess.Popen(log, stdout=subprocess.PIPE, text=True) as tail:
            drops = (line for line in tail.stdout if "drop connection" in line)
            for _ in range(3):
                next(drops)
            tail.kill()
    result = job.finish()
    assert result.code == 0, result.err


def test_32_logins_begin_at_once_and_slow_ones_make_room(launcher):
    launcher.write("enter", "#!/bin/sh\ndate +%s.%N >begun\nexec cat >/dev/null\n", executable=True)
    run("mkfifo", launcher.folder / "begun")
    with open(launcher.folder / "begun", "r+b", buffering=0) as begun:
        start = time.time()
        launcher.start("-H", "n[1-40]", "--rsh", "./enter {host}", "--host-timeout", "100", *MARK)
        times = sorted(float(begun.readline()) for _ in range(40))
    assert times[32] - start >= 2


def test_a_host_that_is_still_starting_is_waited_for(launcher, cluster):
    job = launcher.start("-H", "h1", "--host-timeout", "100", "--cpu", "--", "hostname")
    job.wait_for("cannot find the address of h1 yet", stream="stderr")
    cluster.add("h1")
    assert job.finish().out == "[h1:0] h1\n"


@pytest.mark.parametrize("way", ["ssh -T {host}", "./enter --target={host} --"])
def test_rsh_takes_a_way_in_with_or_without_a_shell(launcher, cluster, way):
    hosts = cluster.add("h1", "h2")
    cases = "".join(f'*={h.name}) shift 2; exec {shlex.join(h.command())} "$@";;' for h in hosts)
    launcher.write("enter", f"#!/bin/sh\ncase $1 in {cases} esac\n", executable=True)
    options = ["--rsh", way, "--sync", "--workdir", cluster.home / "copy"]
    result = launcher.succeed("-H", "h1,h2", "--cpu", *options, "--", "hostname")
    assert result.lines_of(0) + result.lines_of(1) == ["h1", "h2"]
    assert connections(launcher) == {"h1": "rsh", "h2": "rsh"}
    assert (cluster.home / "copy/enter").exists()


def test_a_way_in_that_fails_is_quoted(launcher):
    launcher.write("enter", '#!/bin/sh\necho "no pod $1" >&2; exit 1\n', executable=True)
    result = launcher.run("-H", "pod", "--rsh", "./enter {host}", *MARK)
    assert_refused(launcher, result, 3, "pod: no pod pod", "`./enter pod cat`")
    result = launcher.run("-H", "pod", "--rsh", "entre {host}", *MARK)
    assert_refused(launcher, result, 3, "there is no program entre on the launcher")
