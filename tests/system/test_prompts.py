"""ssh's questions and the progress line, on a real terminal."""

import signal

import pytest

from support.hosts import run
from support.terminal import TerminalJob

JOB = ["--cpu", "--", "hostname"]
PASSPHRASE = "Enter passphrase for key"
PASSWORDS = "PasswordAuthentication yes\nPubkeyAuthentication no"


@pytest.fixture
def locked_key(cluster):
    run("ssh-keygen", "-p", "-a", "1", "-P", "", "-N", "sesame", "-f", cluster.ssh / "id_ed25519")


def test_a_passphrase_is_asked_once_for_all_hosts_and_not_shown(launcher, cluster, locked_key):
    cluster.add("h1", "h2", "h3")
    job = TerminalJob(launcher, "-H", "h1,h2,h3", *JOB)
    job.answer(PASSPHRASE, "wrong\n")
    job.answer(PASSPHRASE, "sesame\n")
    assert job.finish() == 0, job.screen
    assert job.screen.count(PASSPHRASE) == 2
    assert "[h3:2] h3" in job.rows
    assert "sesame" not in job.screen


def test_passwords_come_one_at_a_time(launcher, cluster):
    cluster.set_password("sesame")
    cluster.add("h1", "h2", sshd_options=PASSWORDS)
    job = TerminalJob(launcher, "-H", "h1,h2", *JOB)
    for asked in (1, 2):
        job.wait_for("'s password: ")
        assert job.screen.count("password") == asked
        job.answer("", "sesame\n")
    assert job.finish() == 0, job.screen
    assert "root@h1's password" in job.screen
    assert "root@h2's password" in job.screen


def test_a_jump_hosts_password_is_asked_once(launcher, cluster):
    cluster.set_password("sesame")
    cluster.add("gate", sshd_options=PASSWORDS)
    cluster.add("h1", "h2")
    (cluster.ssh / "config").write_text("Host h?\n ProxyJump gate\n")
    job = TerminalJob(launcher, "-H", "h1,h2", *JOB)
    job.answer("root@gate's password: ", "sesame\n")
    assert job.finish() == 0, job.screen
    assert job.screen.count("'s password") == 1


@pytest.mark.parametrize(("answer", "code"), [("yes", 0), ("no", 3)])
def test_a_new_host_key_is_the_users_to_accept(launcher, cluster, answer, code):
    cluster.add("h1")
    (cluster.ssh / "known_hosts").write_text("")
    job = TerminalJob(launcher, "-H", "h1", *JOB)
    job.answer("(yes/no/[fingerprint])? ", answer + "\n")
    assert job.finish() == code, job.screen
    assert f")? {answer}\r\n" in job.screen
    assert bool((cluster.ssh / "known_hosts").read_text()) == (code == 0)


@pytest.mark.full
def test_time_at_a_prompt_is_not_the_hosts_silence(launcher, cluster, locked_key):
    cluster.add("h1")
    job = TerminalJob(launcher, "-H", "localhost,h1", "--host-timeout", "3", *JOB)
    job.wait_for(PASSPHRASE)
    run("sleep", "5")
    job.answer("", "sesame\n")
    assert job.finish() == 0, job.screen


def test_ctrl_c_at_a_prompt_leaves_the_terminal_as_it_was(launcher, cluster, locked_key):
    cluster.add("h1")
    job = TerminalJob(launcher, "-H", "h1", *JOB)
    job.answer(PASSPHRASE, "\x03")
    assert job.finish() == -signal.SIGINT
    assert job.echoes


@pytest.mark.parametrize("config", ["", "Host h1\n ProxyJump gate\n"], ids=["direct", "jump"])
def test_without_a_terminal_a_password_is_an_error(launcher, cluster, config):
    cluster.add("gate", "h1", sshd_options=PASSWORDS)
    (cluster.ssh / "config").write_text(config)
    hang = launcher.write("askpass", "#!/bin/sh\nsleep infinity\n", executable=True)
    result = launcher.run("-H", "h1", *JOB, env={"DISPLAY": ":0", "SSH_ASKPASS": str(hang)})
    assert result.code == 3
    assert "Permission denied" in result.err


def test_the_users_own_askpass_is_kept(launcher, cluster, locked_key):
    cluster.add("h1")
    program = launcher.write("askpass", "#!/bin/sh\necho sesame\n", executable=True)
    env = {"SSH_ASKPASS": str(program), "SSH_ASKPASS_REQUIRE": "force"}
    assert launcher.succeed("-H", "h1", *JOB, env=env).out == "[h1:0] h1\n"


def test_one_line_names_the_hosts_that_are_awaited_and_then_goes(launcher, cluster):
    cluster.add("h1", "h2")
    run("mkfifo", cluster.home / "gate")
    (cluster.home / ".bashrc").write_text('[ "$HOSTNAME" != h2 ] || read -r <~/gate\n')
    job = TerminalJob(launcher, "-H", "h1,h2", "--host-timeout", "100", *JOB)
    job.wait_for("waiting for 1 of 2 hosts: connecting to h2")
    assert "\n" not in job.screen
    (cluster.home / "gate").write_text("go\n")
    assert job.finish() == 0
    assert not any("waiting for" in row for row in job.rows)
