"""--container, with a real Podman and a real Apptainer, run by an ordinary user."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support.hosts import run
from support.images import STORE, make_root, podman_variables
from support.lab import Member
from support.launcher import parent_of, python, wait_until, wait_until_gone

ROOT = Path(__file__).parent.parent.parent
IMAGE = "localhost/train:1"
IMPORT = ["import", "-q", "--change=ENV PATH=/opt/py/bin:/bin", "--change=ENV FLAVOUR=image"]
IMPORT += ["--change=USER 1234", "--change=ENTRYPOINT /no/such/program"]
# The /dev of a host with stand-in GPUs is the test's own, and lacks some of the usual nodes.
# With no cgroups to be seen, Podman does without them, and leaves this machine's alone.
PREPARE = """mount --bind "$1" /etc/subuid; mount --bind "$1" /etc/subgid
mount --bind "$3" /etc/group
mknod -m 666 /dev/full c 1 7; mknod -m 666 /dev/fuse c 10 229; mknod -m 666 /dev/tty c 5 0
mount -t tmpfs tmpfs /sys/fs/cgroup; mkdir -p /dev/mqueue; install -d -m 700 -o ada "$2"
"""
WAITS = """
import os, signal, subprocess, sys
signal.signal(signal.SIGTERM, lambda *_: sys.exit(print("saved")))
child = subprocess.Popen(["setsid", "sleep", "1000"])
print("pids", os.getpid(), child.pid)
def train():
    signal.pause()
train()
"""


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    make_root(folder / "root")
    run("tar", "-C", folder / "root", "-cf", folder / "image.tar", ".")
    return folder / "image.tar"


class Containers:
    """The hosts head and a, each with a stand-in GPU, and a user who has the image on both."""

    def __init__(self, lab, archive, runtime):
        lab.equip(head=1, a=1)
        self.lab = lab
        self.user = lab.add_user("ada")
        self.runtime = runtime
        for folder in (archive.parent, *archive.parents[1:3]):
            folder.chmod(0o755)
        (ids := archive.with_name("subuid")).write_text("ada:100000:65536\n")
        (groups := archive.with_name("group")).write_text("root:x:0:\nada:x:2001:\n")
        self.user.env |= podman_variables(archive.parent)
        variables = [
            f"{name} = {value}" for name, value in podman_variables(archive.parent).items()
        ]
        (self.user.folder / ".platoonrc").write_text("\n".join(["[env]", *variables, ""]))
        self.enter = {"head": [], "a": lab.cluster.hosts["a"].command()}
        self.hosts = []
        self.archive = archive
        self.image = IMAGE if runtime == "podman" else self.build_file()
        for enter in self.enter.values():
            run(*enter, "sh", "-ec", PREPARE, "sh", ids, STORE, groups)

    def build_file(self):
        self.lab.launcher.env["PATH"] += f":{ROOT}/.venv-apptainer/bin"
        image, recipe = (self.archive.with_name(name) for name in ("train.sif", "train.def"))
        if not image.exists():
            recipe.write_text(
                f"Bootstrap: localimage\nFrom: {self.archive.parent}/root\n"
                "%environment\nexport PATH=/opt/py/bin:/bin FLAVOUR=image\n"
            )
            self.lab.launcher.succeed("-q", "build", image, recipe, program="apptainer")
        return image

    def podman(self, host, *words):
        user = Member(
            self.lab,
            [*self.enter[host], *self.user.command[:-1], "podman"],
            self.user.env,
            self.user.folder,
        )
        return user.succeed(*words).out

    def on(self, *hosts):
        """The options of a job there."""
        for host in hosts if self.runtime == "podman" else ():
            self.podman(host, *IMPORT, self.archive, IMAGE)
            self.hosts.append(host)
        return ["-H", ",".join(hosts), "--container", self.image]

    def left(self):
        agents = subprocess.run(["pgrep", "-f", "--", "--in-container"], capture_output=True)
        return [
            *agents.stdout.split(),
            *filter(None, (self.podman(host, "ps", "-aq") for host in self.hosts)),
        ]

    def close(self):
        for host in self.hosts:
            self.podman(host, "system", "migrate")  # ends the process that holds its namespace
        run("umount", "/etc/subuid", "/etc/subgid", "/etc/group", "/sys/fs/cgroup")
        run("sh", "-c", f"rm -rf {STORE} /dev/shm/libpod* /dev/shm/from-container")


@pytest.fixture(params=["podman", pytest.param("apptainer", marks=pytest.mark.full)])
def containers(request, lab, archive):
    containers = Containers(lab, archive, request.param)
    yield containers
    containers.close()


only_podman = pytest.mark.parametrize("containers", ["podman"], indirect=True)


def test_workers_get_the_images_software_and_the_hosts_surroundings(lab, containers):
    user = containers.user
    (data := lab.home / "data").mkdir()
    (data / "set").write_text("linked")
    (lab.home / "mount").mkdir()
    (lab.home / "mount/data").symlink_to("../data")
    (user.folder / "data").symlink_to(lab.home / "mount/data")
    user.env |= {"FLAVOUR": "host", "TOKEN": "secret", "CONDA_PREFIX": "/opt/conda"}
    script = """
import os, socket, sys
e = os.environ
place = e["MASTER_ADDR"], int(e["MASTER_PORT"])
if e["RANK"] == "0":
    socket.create_server(place).accept()
while e["RANK"] == "1" and socket.socket().connect_ex(place):
    pass
open("/dev/shm/from-container", "w"), open("made" + e["RANK"], "w")
print(sys.executable, e["FLAVOUR"], e["TOKEN"], e["SET"], "CONDA_PREFIX" in e, os.getuid(),
      socket.gethostname(), e["PLATOON_DEVICE"], open("data/set").read())
"""
    result = user.succeed("run", *containers.on("head", "a"), "-eSET=1", *python(script))
    for rank, host in enumerate(["head", "a"]):
        assert result.lines_of(rank) == [
            f"/opt/py/bin/python3 image secret 1 False 2001 {host} cuda0 linked"
        ]
        assert (user.folder / f"made{rank}").owner() == "ada"
    assert "from-container" in lab.cluster.hosts["a"].run("ls", "/dev/shm")
    assert containers.left() == []


def pids_in(text):
    return [int(pid) for pid in text.partition("pids ")[2].split()[:2]]


def test_a_job_claims_shows_its_stacks_and_saves_when_stopped(lab, containers):
    user = containers.user
    (user.folder / "train.py").write_text(WAITS)
    job = user.start("run", *containers.on("a"), "--", "python3", "train.py")
    pids = pids_in(job.wait_for("\n"))
    assert user.ps("train")["workers"][0]["pid"] == pids[0]
    assert lab.run("run", "-Ha", "--free", "--", "true").code != 0
    wait_until(lambda: "train.py:7" in user.succeed("stacks", "train").out)
    user.succeed("stop", "train")
    assert "saved" in job.finish().out
    wait_until_gone(pids)
    assert containers.left() == []


def test_the_cause_is_named_and_restarts_use_the_same_container(containers):
    script = """
import os, signal
print(os.getppid())
if os.environ["RANK"] == "1":
    os.kill(os.getpid(), signal.SIGSEGV)
signal.pause()
"""
    options = ["--cpu", "-n2", "--max-restarts=1", "--preload=json", "--snapshot"]
    result = containers.user.run("run", *containers.on("head"), *options, *python(script))
    assert result.code == 1
    assert "rank 1" in containers.user.record("latest")["outcome"]["failures"][0]["message"]
    assert "SIGSEGV" in result.err
    assert "cold" not in result.err
    first, second = result.lines_of(1)
    assert first == second


@pytest.mark.parametrize(
    "victims",
    [
        "launcher",
        "agent keeper",
        "inner_agent inner_keeper",
        *(
            pytest.param(victims, marks=pytest.mark.full)
            for victims in ("agent", "keeper", "runtime", "inner_agent", "inner_keeper")
        ),
        pytest.param("agent keeper runtime inner_agent inner_keeper", marks=pytest.mark.full),
    ],
)
def test_no_container_is_left_after_a_kill(containers, victims):
    job = containers.user.start("run", *containers.on("head"), *python(WAITS))
    pids = pids_in(job.wait_for("\n"))
    found = {
        "launcher": containers.user.ps("latest")["launcher_pid"],
        "inner_agent": parent_of(pids[0]),
    }
    found["inner_keeper"] = parent_of(found["inner_agent"])
    for name, parent in (("keeper", "launcher"), ("agent", "keeper"), ("runtime", "agent")):
        found[name] = int(
            run("pgrep", "--oldest", "-P", found[parent], *(["platoon"] * (name != "runtime")))
        )
    for name in victims.split():
        os.kill(found[name], signal.SIGKILL)
    assert job.finish().code != 0
    wait_until_gone(pids)
    wait_until(lambda: containers.left() == [])


@only_podman
def test_a_missing_image_or_runtime_is_named_with_its_host(lab, containers):
    user = containers.user
    for name in ("podman", "docker"):
        if path := shutil.which(name):
            lab.cluster.hosts["a"].replace(path, "")
    result = user.run("run", "--container=absent", "--", "true")
    containers.hosts.append("head")
    assert result.code == 2
    assert "a: there is no docker, podman or apptainer" in result.err
    assert "head: the image absent does not start: podman said: " in result.err
    result = user.run("run", "-Ha", "--container=absent.sif", "--", "true")
    assert f"a: there is no image {user.folder}/absent.sif" in result.err


@only_podman
def test_the_checks_look_into_the_image_and_arguments_reach_the_runtime(containers):
    user, options = containers.user, containers.on("head")
    assert "head: there is no program rsync in PATH" in user.run("run", *options, "--", "rsync").err
    (host,) = json.loads(user.run("doctor", "--json", *options).out)["hosts"]
    assert (host["python"][:2], host["torch"]) == ("3.", None)
    more = ["--container-args", "-e 'SAID=two words'"]
    result = user.succeed("run", *options, *more, "--", "sh", "-c", "echo $SAID")
    assert result.lines_of(0) == ["two words"]
    assert "two words" not in json.dumps(user.record("latest"))
