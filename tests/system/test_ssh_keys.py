"""The user's keys and the hosts' keys: libssh2 takes and refuses what ssh would."""

import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from support.hosts import make_key, run
from support.logins import (
    MARK,
    assert_reached,
    assert_refused,
    connections,
    connections_to,
    logins_to,
)

NEW_OPENSSH = Path(__file__).parents[2] / ".venv-openssh/bin"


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


def test_an_ecdsa_key_goes_through_libssh2(launcher, cluster):
    cluster.add("h1")
    (cluster.ssh / "authorized_keys").write_text(make_key(cluster.ssh / "id_ecdsa", "ecdsa"))
    assert_reached(launcher, "libssh2")


def test_a_key_with_a_passphrase_needs_an_agent_and_never_prompts(launcher, cluster, agent):
    cluster.add("h1")
    key = cluster.ssh / "id_ed25519"
    agent(key)
    run("ssh-keygen", "-p", "-a", "1", "-P", "", "-N", "passphrase", "-f", key)
    without_agent = launcher.run("-H", "h1", *MARK, env={"SSH_AUTH_SOCK": ""})
    assert_refused(launcher, without_agent, 3, "ssh-add")
    shutil.rmtree(launcher.folder / "PLATOON_LOGS")
    assert_reached(launcher, "libssh2")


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
