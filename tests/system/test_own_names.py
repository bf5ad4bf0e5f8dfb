"""The launcher's machine under other names. It has no sshd, so a login to it would fail."""

import json

import pytest


@pytest.fixture
def names(cluster):
    with (cluster.folder / "hosts").open("a") as hosts:
        hosts.write(f"{cluster.address} master head.lab.test # storage\n")
        hosts.write("10.77.9.9 head.other.test storage\n")


def is_local(launcher, name):
    return json.loads(launcher.succeed("--dry-run", "--json", "-H", name).out)["hosts"][0]["local"]


def test_the_launchers_address_in_a_hostfile_needs_no_login(launcher, cluster):
    (other,) = cluster.add("h1")
    hostfile = launcher.write("hosts", f"{cluster.address} slots=1\n{other.address} slots=1\n")
    result = launcher.succeed("--hostfile", hostfile, "--cpu", "--", "hostname")
    assert result.lines_of(0) + result.lines_of(1) == ["head", "h1"]
    assert launcher.record()["hosts"][0]["connection"] == "local"


def test_a_name_is_this_host_if_its_address_is(launcher, names):
    tried = ["MASTER", "head.lab.test", "head.other.test", "storage", "10.77.0.2"]
    assert [name for name in tried if is_local(launcher, name)] == tried[:2]


@pytest.mark.parametrize(
    ("setting", "local"),
    [
        ("Compression yes", True),
        ("HostName 127.0.0.1", True),
        ("HostName 10.77.9.9", False),
        ("Port 2222", False),
        ("User nobody", False),
        ("ProxyJump storage", False),
    ],
)
def test_ssh_settings_can_lead_the_name_elsewhere(launcher, cluster, names, setting, local):
    (cluster.ssh / "config").write_text(f"Host master\n{setting}\n")
    assert is_local(launcher, "master") == local
