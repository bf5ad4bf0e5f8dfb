"""Reaching hosts through a real sshd, and refusing to start when one is not fit."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from support.hosts import make_key, run
from support.launcher import parent_of, wait_until_gone

MARK = ["--cpu", "--", "sh", "-c", "touch started.$RANK"]
NEW_OPENSSH = Path(__file__).parents[2] / ".venv-openssh/bin"


def connections(launcher):
    return {host["name"]: host["connection"] for host in launcher.record()["hosts"]}


def assert_reached(launcher, way_in, **options):
    assert launcher.succeed("-H", "h1", "--cpu", "--", "hostname", **options).out == "[h1:0] h1\n"
    assert connections(launcher) == {"h1": way_in}


def assert_refused(launcher, result, code, *words):
    assert result.code == code, result.err
    for word in ("no worker was started", *words):
        assert word in result.err
    assert not list(launcher.folder.glob("started.*"))
    assert "worker_started" not in [event["event"] for event in launcher.events()]
    assert launcher.record()["state"] == "failed"


def test_an_ed25519_key_goes_through_libssh2_and_this_host_needs_no_ssh(launcher, cluster):
    cluster.add("h1", "h2")
    result = launcher.succeed("-H", "h1,localhost,h2", "--cpu", "--", "hostname")
    assert sorted(result.out.splitlines()) == ["[h1:0] h1", "[h2:2] h2", "[head:1] head"]
    assert connections(launcher) == {"h1": "libssh2", "head": "local", "h2": "libssh2"}


def test_an_rsa_key_goes_through_ssh(launcher, cluster):
    cluster.add("h1", "h2")
    (cluster.ssh / "id_ed25519").unlink()
    (cluster.ssh / "authorized_keys").write_text(make_key(cluster.ssh / "id_rsa", "rsa"))
    assert launcher.succeed("-H", "h1,h2", "--cpu", "--", "hostname").lines_of(1) == ["h2"]
    assert connections(launcher) == {"h1": "ssh", "h2": "ssh"}


def logins_to(host):
    """What its sshd has logged of each connection, which needs LogLevel VERBOSE."""
    # Its messages about a connection that has broken have the same words, further along the line.
    return re.split(r"(?m)^Connection from \d", (host.folder / "sshd.log").read_text())[1:]


def connections_to(host):
    return len(logins_to(host))


@pytest.mark.parametrize("accepted", ["rsa", "certificate", "agent", "token in path"])
def test_a_spare_key_causes_no_failed_login(launcher, cluster, tmp_path, accepted):
    """The host refuses id_ed25519, and takes something that only ssh can offer."""
    authority = make_key(tmp_path / "ca")
    (host,) = cluster.add("h1", sshd_options="LogLevel VERBOSE")
    key = cluster.ssh / ("id_rsa" if accepted == "rsa" else "h1.key")
    authorized = make_key(key, "rsa" if accepted == "rsa" else "ed25519")
    command = []
    if accepted == "certificate":
        spare = cluster.ssh / "id_ed25519.pub"
        run("ssh-keygen", "-q", "-s", tmp_path / "ca", "-I", "test", "-n", "root", spare)
        authorized = f"cert-authority {authority}"
    elif accepted == "agent":
        command = ["ssh-agent", "sh", "-c", f'ssh-add -q {key}; exec "$@"', "sh"]
    elif accepted == "token in path":
        files = "IdentityFile ~/.ssh/id_ed25519\nIdentityFile ~/.ssh/%h.key\n"
        (cluster.ssh / "config").write_text(files)
    (cluster.ssh / "authorized_keys").write_text(authorized)
    launcher.succeed(*command, launcher.program, "-H", "h1", *MARK, program="env")
    assert connections_to(host) == 1


def test_a_host_that_is_known_by_its_second_key_takes_one_login(launcher, cluster, tmp_path):
    second = make_key(tmp_path / "second", "ecdsa")
    (host,) = cluster.add("h1", sshd_options=f"LogLevel VERBOSE\nHostKey {tmp_path}/second")
    (cluster.ssh / "known_hosts").write_text(f"h1,{host.address} {second}")
    assert_reached(launcher, "libssh2")
    assert connections_to(host) == 1


def test_a_host_that_turns_libssh2_away_does_so_once(launcher, cluster):
    options = "LogLevel VERBOSE\nKexAlgorithms sntrup761x25519-sha512@openssh.com"
    (host,) = cluster.add("h1", sshd_options=options)
    for count in (2, 3):
        assert_reached(launcher, "ssh")
        assert connections_to(host) == count


@pytest.mark.full
@pytest.mark.parametrize(("accepted", "way_in"), [("id_rsa", "ssh"), ("id_ecdsa", "libssh2")])
def test_a_new_sshd_has_no_reason_to_lock_the_user_out(launcher, cluster, accepted, way_in):
    """Since OpenSSH 9.8, a few failed logins bar their address for a while."""
    launcher.env["PATH"] = f"{NEW_OPENSSH}:{launcher.env['PATH']}"
    (host,) = cluster.add_with_sshd(NEW_OPENSSH / "sshd", "h1", sshd_options="LogLevel VERBOSE")
    (cluster.ssh / "authorized_keys").write_text(make_key(cluster.ssh / accepted, accepted[3:]))
    (cluster.ssh / "config").write_text("StdinNull yes\nChannelTimeout session=1s\n")
    for _ in range(8):
        assert_reached(launcher, way_in)
    assert "penalty" not in (host.folder / "sshd.log").read_text()


@pytest.mark.parametrize("fault", ["mode", "algorithm", "line ends", "public half", "size"])
def test_a_key_that_ssh_refuses_is_refused(launcher, cluster, tmp_path, fault):
    cluster.add("h1", sshd_options="PubkeyAcceptedAlgorithms +ssh-rsa")
    key = cluster.ssh / "id_ed25519"
    if fault == "mode":
        key.chmod(0o644)
    elif fault == "algorithm":
        (cluster.ssh / "config").write_text("PubkeyAcceptedAlgorithms -ssh-ed25519\n")
    elif fault == "line ends":
        key.write_bytes(key.read_bytes().replace(b"\n", b"\r\n"))
    elif fault == "public half":
        key.with_suffix(".pub").write_text(make_key(tmp_path / "other"))
    else:
        (cluster.ssh / "authorized_keys").write_text(make_key(cluster.ssh / "id_rsa", "rsa"))
        (cluster.ssh / "id_rsa.pub").unlink()
        (cluster.ssh / "config").write_text("RequiredRSASize 3072\n")
    assert launcher.run("-o", "BatchMode=yes", "h1", "true", program="ssh").code == 255
    assert_refused(launcher, launcher.run("-H", "h1", *MARK), 3, "Permission denied")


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


def test_an_ecdsa_key_goes_through_libssh2(launcher, cluster):
    cluster.add("h1")
    (cluster.ssh / "authorized_keys").write_text(make_key(cluster.ssh / "id_ecdsa", "ecdsa"))
    assert_reached(launcher, "libssh2")


def test_a_key_with_a_passphrase_needs_an_agent_and_never_prompts(launcher, cluster, tmp_path):
    cluster.add("h1")
    key = cluster.ssh / "id_ed25519"
    address = tmp_path / "agent"
    with subprocess.Popen(["ssh-agent", "-D", "-a", address], stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            run("env", f"SSH_AUTH_SOCK={address}", "ssh-add", "-q", key)
            run("ssh-keygen", "-p", "-a", "1", "-P", "", "-N", "passphrase", "-f", key)
            assert_refused(launcher, launcher.run("-H", "h1", *MARK), 3, "ssh-add")
            shutil.rmtree(launcher.folder / "PLATOON_LOGS")
            assert_reached(launcher, "libssh2", env={"SSH_AUTH_SOCK": str(address)})
        finally:
            agent.kill()


@pytest.fixture
def agent(launcher, tmp_path):
    """Adds key files to a running ssh-agent."""
    address = launcher.env["SSH_AUTH_SOCK"] = str(tmp_path / "agent")
    with subprocess.Popen(["ssh-agent", "-D", "-a", address], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield lambda *keys: run("env", f"SSH_AUTH_SOCK={address}", "ssh-add", "-q", *keys)
        process.kill()


def offered_to(host):
    """The keys that each connection has offered."""
    logins = logins_to(host)
    return [re.findall(r"(?:Failed|Accepted) publickey .* (SHA256:\S+)", one) for one in logins]


@pytest.mark.parametrize("only_listed", ["no", "yes"])
def test_keys_are_offered_in_sshs_order(launcher, cluster, agent, tmp_path, only_listed):
    (host,) = cluster.add("h1", sshd_options="LogLevel VERBOSE")
    for name in "first", "last":
        make_key(tmp_path / name)
    make_key(tmp_path / "listed", "ecdsa")
    agent(tmp_path / "first", tmp_path / "listed", tmp_path / "last")
    files = f"IdentityFile ~/.ssh/id_ed25519\nIdentityFile {tmp_path}/listed\n"
    (cluster.ssh / "config").write_text(f"{files}IdentitiesOnly {only_listed}\n")
    launcher.succeed("h1", "true", program="ssh")
    assert_reached(launcher, "libssh2")
    by_ssh, by_platoon = offered_to(host)
    assert by_platoon == by_ssh and len(by_ssh) == (2 if only_listed == "yes" else 4)


def test_an_agents_key_goes_before_a_file_that_only_ssh_can_use(launcher, cluster, agent):
    (host,) = cluster.add("h1", sshd_options="LogLevel VERBOSE")
    other = make_key(cluster.ssh / "id_rsa", "rsa")
    run("ssh-keygen", "-p", "-P", "", "-N", "", "-m", "PEM", "-f", cluster.ssh / "id_rsa")
    agent(cluster.ssh / "id_ed25519")
    assert_reached(launcher, "libssh2")
    (cluster.ssh / "authorized_keys").write_text(other)
    for count in (3, 4):
        assert_reached(launcher, "ssh")
        assert connections_to(host) == count


def test_an_agent_that_is_empty_or_gone_is_passed_over(launcher, cluster, agent, tmp_path):
    cluster.add("h1")
    assert_reached(launcher, "libssh2")
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(tmp_path / "stale"))
    assert_reached(launcher, "libssh2", env={"SSH_AUTH_SOCK": str(tmp_path / "stale")})


def test_a_key_that_the_agent_keeps_for_certain_hosts_goes_through_ssh(launcher, cluster, agent):
    cluster.add("h1")
    key = cluster.ssh / "id_ed25519"
    agent("-H", cluster.ssh / "known_hosts", "-h", "h1", key)
    key.unlink()
    assert_reached(launcher, "ssh")


@pytest.mark.full
@pytest.mark.parametrize("place", ["file", "agent"])
def test_a_new_libssh2_takes_rsa_keys_that_are_long_enough(launcher, cluster, agent, place):
    (host,) = cluster.add("h1", sshd_options="LogLevel VERBOSE")
    libraries = NEW_OPENSSH.parents[1] / ".cache/portable/x86_64-libraries/lib"
    (launcher.tools / "libssh2.so.1").symlink_to((libraries / "libssh2.so.1").resolve())
    launcher.env["LD_LIBRARY_PATH"] = str(launcher.tools)
    (cluster.ssh / "authorized_keys").write_text(make_key(cluster.ssh / "id_rsa", "rsa"))
    if place == "agent":
        agent(cluster.ssh / "id_rsa")
        (cluster.ssh / "id_rsa").unlink()
    assert_reached(launcher, "libssh2")
    assert connections_to(host) == 1
    (cluster.ssh / "config").write_text("RequiredRSASize 3072\n")
    assert launcher.run("-H", "h1", "--cpu", "--", "hostname").code == 3


@pytest.mark.parametrize(
    ("lines", "is_known"),
    [
        ("h? {own}", True),
        ("*,!h2 {own}@revoked h2 {own}@cert-authority * {other}", True),
        ("h1 {own}other* {other}", True),
        ("h*,!h1 {own}", False),
        ("h* {other}", False),
        ("h* {own}@revoked h* {own}", False),
        ("@cert-authority h* {own}", False),
    ],
)
def test_known_hosts_with_patterns_mean_what_they_do_to_ssh(
    launcher, cluster, tmp_path, lines, is_known
):
    (host,) = cluster.add("h1")
    known = lines.format(own=host.public_key, other=make_key(tmp_path / "other"))
    (cluster.ssh / "known_hosts").write_text(known)
    assert (launcher.run("-oBatchMode=yes", "h1", "true", program="ssh").code == 0) == is_known
    if is_known:
        assert_reached(launcher, "libssh2")
    else:
        assert_refused(launcher, launcher.run("-H", "h1", *MARK), 3, "h1: its host key")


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


@pytest.mark.parametrize("obstacle", ["passphrase", "no known hosts"])
def test_libssh2_does_not_knock_where_it_cannot_enter(launcher, cluster, obstacle):
    """sshd logs a connection that ends without a login, and may hold it against the caller."""
    (host,) = cluster.add("h1", sshd_options="LogLevel VERBOSE")
    if obstacle == "passphrase":
        run("ssh-keygen", "-p", "-a", "1", "-P", "", "-N", "x", "-f", cluster.ssh / "id_ed25519")
    else:
        policy = "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n"
        (cluster.ssh / "config").write_text(policy)
    askpass = launcher.write("askpass", "#!/bin/sh\necho x\n", executable=True)
    assert_reached(launcher, "ssh", env={"SSH_ASKPASS": askpass, "SSH_ASKPASS_REQUIRE": "force"})
    assert connections_to(host) == 1


def test_a_key_exchange_that_libssh2_lacks_is_left_to_ssh(launcher, cluster):
    cluster.add("h1")
    (cluster.ssh / "config").write_text("KexAlgorithms sntrup761x25519-sha512@openssh.com\n")
    assert_reached(launcher, "ssh")


def test_aliases_ports_and_hashed_known_hosts_stay_with_libssh2(launcher, cluster):
    (host,) = cluster.add("h1", sshd_options="Port 2222")
    (cluster.ssh / "id_ed25519").rename(cluster.ssh / "special")
    (cluster.ssh / "config").write_text(
        f"Host box\n HostName {host.address}\n Port 2222\n IdentityFile ~/.ssh/special\n"
    )
    (cluster.ssh / "known_hosts").write_text(f"[{host.address}]:2222 {host.public_key}")
    run("ssh-keygen", "-q", "-H", "-f", cluster.ssh / "known_hosts")
    for spelling in ("box", "ssh://root@box:2222"):
        assert launcher.succeed("-H", spelling, "--cpu", "--", "hostname").out == "[box:0] h1\n"
        assert connections(launcher) == {"box": "libssh2"}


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


def test_a_changed_host_key_is_refused(launcher, cluster, tmp_path):
    h1, _ = cluster.add("h1", "h2")
    other_key = make_key(tmp_path / "other")
    (cluster.ssh / "known_hosts").write_text(f"h1 {h1.public_key}h2 {other_key}")
    result = launcher.run("-H", "h1,h2", *MARK)
    assert_refused(launcher, result, 3, "h2: its host key has changed", "ssh h2")
    assert "h1:" not in result.err


def test_a_revoked_host_key_is_refused(launcher, cluster):
    (host,) = cluster.add("h1")
    with (cluster.ssh / "known_hosts").open("a") as known:
        known.write(f"@revoked * {host.public_key}")
    assert_refused(
        launcher, launcher.run("-H", "h1", *MARK), 3, "h1: its host key has been revoked"
    )


def test_an_unknown_host_key_is_refused(launcher, cluster):
    cluster.add("h1")
    (cluster.ssh / "known_hosts").unlink()
    assert_refused(launcher, launcher.run("-H", "h1", *MARK), 3, "h1: its host key is not known")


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


def test_certificates_for_the_user_and_the_host(launcher, cluster, tmp_path):
    authority = make_key(tmp_path / "ca")
    sign = ["ssh-keygen", "-q", "-s", tmp_path / "ca", "-I", "test", "-n"]
    make_key(tmp_path / "host")
    run(*sign, "h1", "-h", tmp_path / "host.pub")
    run(*sign, "root", cluster.ssh / "id_ed25519.pub")
    options = f"HostKey {tmp_path}/host\nHostCertificate {tmp_path}/host-cert.pub\n"
    cluster.add("h1", sshd_options=f"{options}TrustedUserCAKeys {tmp_path}/ca.pub")
    (cluster.ssh / "authorized_keys").write_text("")
    (cluster.ssh / "known_hosts").write_text(f"@cert-authority * {authority}")
    assert_reached(launcher, "ssh")


def test_the_users_host_key_policy_holds(launcher, cluster):
    cluster.add("h1")
    (cluster.ssh / "known_hosts").unlink()
    (cluster.ssh / "config").write_text("StrictHostKeyChecking accept-new\nRequestTTY force\n")
    assert_reached(launcher, "ssh")
    assert_reached(launcher, "libssh2")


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
