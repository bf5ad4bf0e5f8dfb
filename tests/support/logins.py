"""Checks on how a launch has logged in to test hosts."""

import re

MARK = ["--cpu", "--", "sh", "-c", "touch started.$RANK"]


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


def logins_to(host):
    """What its sshd has logged of each connection, which needs LogLevel VERBOSE."""
    # Its messages about a connection that has broken have the same words, further along the line.
    return re.split(r"(?m)^Connection from \d", (host.folder / "sshd.log").read_text())[1:]


def connections_to(host):
    return len(logins_to(host))
