"""platoon doctor, on test hosts with real faults and stand-in GPUs."""

import json
import os
import platform
import shutil
import sys

import pytest

from support.gpus import NVIDIA, Gpu, User
from support.hosts import run
from support.networks import firewall


@pytest.fixture
def doctor(launcher, build_dir):
    return lambda *words: launcher.run("doctor", *words, program=build_dir / "bin/platoon")


@pytest.fixture
def hosts(cluster):
    """Starts hosts with room to spare, however small this machine is."""

    def add(*names):
        for host in cluster.add(*names):
            for folder in ("/dev/shm", "/mnt"):
                host.run("mount", "-t", "tmpfs", "-o", "size=8g", "tmpfs", folder)
        return [cluster.hosts[name] for name in names]

    return add


def problems(result):
    """By host and check. Each must come with a fix."""
    assert result.code == 3, result.err
    found = {}
    for host in json.loads(result.out)["hosts"]:
        for problem in host["problems"]:
            assert problem["fix"], problem
            key = f"{host['name']} {problem['check']}"
            found[key] = found.get(key, "") + problem["what"]
    return found


def test_healthy_hosts(launcher, doctor, hosts):
    hosts("h1", "h2")
    launcher.write(".platoonrc", "[platoon]\nhosts = h1, h2\ncpu = yes\nworkdir = /mnt\n")
    result = doctor()
    assert result.code == 0, result.out + result.err
    header, first, _, _, verdict = result.out.splitlines()
    assert header.split()[:4] == ["HOST", "LOGIN", "FOLDER", "PYTHON"]
    assert first.split()[:4] == ["h1", "libssh2", "ok", platform.python_version()]
    assert first.endswith("eth0 10.77.1.1  1 of 1")
    assert verdict == "No problems."
    report = json.loads(doctor("--json").out)
    assert report["ok"]
    assert report["hosts"][1]["reaches"] == ["h1"]
    assert report["hosts"][1]["shm_free_bytes"] == 8 << 30
    assert not (launcher.folder / "PLATOON_LOGS").exists()


def test_every_fault_is_found_in_one_run(launcher, cluster, doctor, hosts):
    good, tight, walled, bare = hosts("good", "tight", "walled", "bare")
    cluster.add("closed", sshd_options="Port 2222")
    for host in (good, tight, walled):
        host.run("mkdir", "/mnt/work")
    for folder in ("/dev/shm", "/mnt/work"):
        tight.run("mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", folder)
    tight.run("mount", "-t", "tmpfs", "tmpfs", "/sys/class")
    tight.run("mkdir", "-p", "/sys/class/infiniband/mlx5_0")
    (cluster.home / ".bashrc").write_text('[ "$HOSTNAME" != tight ] || ulimit -n 256 -l 64\n')
    firewall(walled, f"ip saddr {good.address} reject with tcp reset")
    launcher.write(".platoonrc", "[env bare]\nPATH = /mnt\n")

    options = ["-H", "good,tight,walled,bare,closed", "--cpu", "--workdir", "/mnt/work"]
    result = doctor("--json", *options)
    found = problems(result)
    expected = {
        "tight shm": "64 MiB free",
        "tight disk": "64 MiB free",
        "tight limits": "only 256 filesonly 64 KiB of memory may be locked",
        "walled network": f"good cannot reach walled at {walled.address} port",
        "bare folder": "cannot enter the folder /mnt/work",
        "bare python": "there is no python3",
        "closed login": "Connection refused",
    }
    assert found.keys() == expected.keys()
    for key, words in expected.items():
        assert words in found[key]
    assert json.loads(result.out)["hosts"][0]["cannot_reach"] == ["walled"]
    table = doctor(*options).out
    assert "!64 MiB" in table
    assert "\n  fix: check that `ssh closed` works\n" in table


def test_a_copy_needs_rsync_and_no_folder(doctor, hosts):
    _, h2 = hosts("h1", "h2")
    h2.run("mount", "--bind", "/dev/null", "/usr/bin/rsync")
    found = problems(doctor("--json", "-H", "h1,h2", "--cpu", "--sync", "--workdir", "/mnt/new"))
    assert list(found) == ["h2 folder"]
    assert "rsync" in found["h2 folder"]


def test_doctor_and_run_both_find_the_rsync_of_the_users_environment(launcher, doctor, hosts):
    (host,) = hosts("h1")
    shutil.copy("/usr/bin/rsync", launcher.tools)
    host.run("mount", "--bind", "/dev/null", "/usr/bin/rsync")
    launcher.write("go", "#!/bin/sh\n", executable=True)
    options = ["-H", "h1", "--cpu", "--sync", "--workdir", "/mnt/new", "--", "./go"]
    assert doctor(*options).code == 0
    assert host.run("ls", "/mnt") == ""
    launcher.succeed(*options)


@pytest.mark.parametrize(
    ("workdir", "command", "words"),
    [
        ("/mnt/new", ["python3", "ignored.py"], "there is no ignored.py in /mnt/new"),
        ("/mnt/new", ["trian"], "there is no program trian"),
        ("/mnt/fixed/new", ["true"], "cannot make /mnt/fixed/new: Read-only file system"),
    ],
)
def test_doctor_foresees_what_fails_after_a_copy(launcher, doctor, hosts, workdir, command, words):
    (host,) = hosts("h1")
    host.run("mount", "--mkdir", "-t", "tmpfs", "-o", "ro", "tmpfs", "/mnt/fixed")
    launcher.write(".gitignore", "ignored.py\n")
    launcher.write("ignored.py", "")
    options = ["-H", "h1", "--cpu", "--sync", "--workdir", workdir, "--", *command]
    assert words in problems(doctor("--json", *options))["h1 folder"]
    assert words in launcher.run(*options).err


def test_a_taken_port_is_no_fault_of_the_login(doctor, hosts):
    hosts("h1")
    options = ["-H", "h1", "--cpu", "--workdir", "/mnt", "--ports", "22-22"]
    assert list(problems(doctor("--json", *options))) == ["h1 network"]
    assert doctor(*options).out.splitlines()[1].split() == ["h1", "libssh2", "!none"]


def test_gpus_their_users_and_versions_that_differ(launcher, doctor, hosts, hardware, tmp_path):
    settings = ""
    for host, driver, nccl, torch in zip(
        hosts("h1", "h2", "h3"),
        ["535.54", "550.90", "550.90"],
        ["2.21.5", "2.18.1", "2.21.5"],
        ["2.5.1", "2.5.1", "2.1.0"],
        strict=True,
    ):
        users = [User(os.getpid(), sys.executable, 900)] if host.name == "h3" else []
        hardware.give(Gpu(NVIDIA, "Tesla T4", 15360, users=users), host=host)
        host.hide("/sys/module")
        host.run("sh", "-c", f"mkdir /sys/module/nvidia; echo {driver} >/sys/module/nvidia/version")
        for name, version in [("nvidia-nccl-cu12", nccl), ("torch", torch)]:
            package = tmp_path / host.name / f"{name.replace('-', '_')}-{version}.dist-info"
            package.mkdir(parents=True)
            (package / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
        settings += f"[env {host.name}]\nPYTHONPATH = {tmp_path / host.name}\n"
    launcher.write(".platoonrc", settings)
    result = doctor("--json", "-H", "h1,h2,h3", "--workdir", "/mnt")
    found = {key: what for key, what in problems(result).items() if not key.endswith("shm")}
    assert "cuda0 is already in use by root's python" in found.pop("h3 gpus")
    assert found == {
        "h1 driver": "it has NVIDIA driver 535.54, and h2 has 550.90",
        "h2 nccl": "it has NCCL 2.18.1, and h1 has 2.21.5",
        "h3 torch": "it has PyTorch 2.1.0, and h1 has 2.5.1",
    }
    (gpu,) = json.loads(result.out)["hosts"][2]["gpus"]
    assert (gpu["name"], gpu["users"][0]["pid"]) == ("Tesla T4", os.getpid())


def test_a_clock_that_is_off(launcher, build_dir, hosts, tmp_path):
    """Test hosts share a clock, so it is the launcher's that is set back."""
    hosts("h1")
    (library,) = run("sh", "-c", "echo /usr/lib/*/faketime/libfaketimeMT.so.1").split()
    env = {"LD_PRELOAD": library, "FAKETIME": "-90", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
    words = ["doctor", "--json", "-H", "h1", "--cpu", "--workdir", "/mnt", "--", "true"]
    result = launcher.run(*words, program=build_dir / "bin/platoon", env=env)
    assert "s ahead of the launcher's" in problems(result)["h1 clock"]
    assert 80_000 < json.loads(result.out)["hosts"][0]["clock_ahead_ms"] < 100_000


def test_two_checks_of_one_host_leave_each_other_alone(launcher, build_dir, doctor):
    os.mkfifo(launcher.folder / "gate")
    slow = launcher.write("slow", f'#!/bin/sh\ncat {launcher.folder}/gate; exec python3 "$@"', True)
    options = ["--cpu", "--json"]
    first = launcher.start("doctor", *options, "--python", slow, program=build_dir / "bin/platoon")
    with (launcher.folder / "gate").open("w"):
        second = doctor(*options)
    for result in first.finish(), second:
        assert json.loads(result.out)["hosts"][0]["reached"], result.out
