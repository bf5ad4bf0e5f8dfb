"""--container, with a real Podman and a real Apptainer."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from support.hosts import run
from support.images import make_root, podman_variables
from support.launcher import parent_of, python, wait_until, wait_until_gone

ROOT = Path(__file__).parent.parent.parent
IMAGE = "localhost/train:1"
IMPORT = ["import", "-q", "--change=ENV PATH=/opt/py/bin:/bin", "--change=ENV FLAVOUR=image"]
IMPORT += ["--change=USER 1234", "--change=ENTRYPOINT /no/such/program"]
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


@pytest.fixture(scope="module")
def podman(archive):
    (folder := archive.parent / "podman").mkdir()
    variables = podman_variables(folder)
    subprocess.run(["podman", *IMPORT, archive, IMAGE], env=os.environ | variables, check=True)
    return variables


class Containers:
    def __init__(self, lab, image):
        self.lab = lab
        self.options = ["--container", image]

    def start(self, *arguments):
        return self.lab.start("run", *self.options, *arguments)

    def left(self):
        listed = subprocess.run(["podman", "ps", "-aq"], env=self.lab.launcher.env, capture_output=True)
        agents = subprocess.run(["pgrep", "-f", "--", "--in-container"], capture_output=True)
        return listed.stdout.split() + agents.stdout.split()


@pytest.fixture(params=["podman", pytest.param("apptainer", marks=pytest.mark.full)])
def containers(request, lab, podman, archive):
    lab.launcher.env |= podman
    if request.param == "podman":
        return Containers(lab, IMAGE)
    lab.launcher.env["PATH"] += f":{ROOT}/.venv-apptainer/bin"
    image = archive.with_name("train.sif")
    if not image.exists():
        recipe = archive.with_name("train.def")
        recipe.write_text(
            f"Bootstrap: localimage\nFrom: {archive.parent}/root\n"
            "%environment\nexport PATH=/opt/py/bin:/bin FLAVOUR=image\n"
        )
        subprocess.run(["apptainer", "-q", "build", image, recipe], env=lab.launcher.env, check=True)
    return Containers(lab, str(image))


def test_workers_get_the_images_software_and_the_hosts_surroundings(lab, containers, tmp_path):
    lab.equip(head=1, a=1)
    (data := lab.cluster.folder / "data").mkdir()
    (data / "set").write_text("linked")
    (lab.folder / "data").symlink_to(data)
    lab.launcher.env |= {"FLAVOUR": "host", "TOKEN": "secret", "CONDA_PREFIX": "/opt/conda"}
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
    result = containers.start("-eSET=1", *python(script)).finish()
    assert result.code == 0, result.err
    for rank, host in enumerate(["head", "a"]):
        assert result.lines_of(rank) == [f"/opt/py/bin/python3 image secret 1 False 0 {host} cuda0 linked"]
        assert (lab.folder / f"made{rank}").exists()
    assert "from-container" in lab.cluster.hosts["a"].run("ls", "/dev/shm")
    assert containers.left() == []


def pids_in(text):
    return [int(pid) for pid in text.partition("pids ")[2].split()[:2]]


def test_a_job_claims_shows_its_stacks_and_saves_when_stopped(lab, containers):
    lab.equip(a=1)
    lab.launcher.write("train.py", WAITS)
    job = containers.start("--", "python3", "train.py")
    pids = pids_in(job.wait_for("\n"))
    assert lab.ps("train")["workers"][0]["pid"] == pids[0]
    assert lab.run("run", "--free", "--", "true").code != 0
    wait_until(lambda: "train.py:7" in lab.succeed("stacks", "train").out)
    lab.succeed("stop", "train")
    assert "saved" in job.finish().out
    wait_until_gone(pids)
    assert containers.left() == []


def test_the_cause_is_named_and_restarts_use_the_same_container(lab, containers):
    script = """
import os, signal
print(os.getppid())
if os.environ["RANK"] == "1":
    os.kill(os.getpid(), signal.SIGSEGV)
signal.pause()
"""
    options = ["--cpu", "-n2", "--max-restarts=1", "--preload=json", "--snapshot"]
    result = containers.start(*options, *python(script)).finish()
    assert result.code == 1
    assert "rank 1" in lab.launcher.record()["outcome"]["failures"][0]["message"]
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
def test_no_container_is_left_after_a_kill(lab, containers, victims):
    job = containers.start("--cpu", *python(WAITS))
    pids = pids_in(job.wait_for("\n"))
    found = {"launcher": lab.launcher.record()["launcher_pid"], "inner_agent": parent_of(pids[0])}
    found["inner_keeper"] = parent_of(found["inner_agent"])
    for name, parent in (("keeper", "launcher"), ("agent", "keeper"), ("runtime", "agent")):
        found[name] = int(run("pgrep", "--oldest", "-P", found[parent], *(["platoon"] * (name != "runtime"))))
    for name in victims.split():
        os.kill(found[name], signal.SIGKILL)
    assert job.finish().code != 0
    wait_until_gone(pids)
    wait_until(lambda: containers.left() == [])


def test_a_missing_image_or_runtime_is_named_with_its_host(lab, podman):
    a, _ = lab.cluster.add("a", "b")
    lab.launcher.env |= podman
    for name in ("podman", "docker"):
        if Path(f"/usr/bin/{name}").exists():
            a.replace(f"/usr/bin/{name}", "")
    result = lab.run("run", "--cpu", "-Ha,b", "--container=absent", "--", "true")
    assert result.code == 2
    assert "a: there is no docker, podman or apptainer" in result.err
    assert "b: the image absent does not start: podman said: " in result.err
    result = lab.run("run", "--cpu", "-Hb", "--container=absent.sif", "--", "true")
    assert f"b: there is no image {lab.folder}/absent.sif" in result.err
    result = lab.run("run", "--cpu", "-Hb", "--container", IMAGE, "--", "rsync")
    assert "b: there is no program rsync in PATH" in result.err


def test_doctor_looks_into_the_image_and_arguments_reach_the_runtime(lab, podman):
    lab.launcher.env |= podman
    options = ["--cpu", "--container", IMAGE]
    (host,) = json.loads(lab.run("doctor", "--json", *options).out)["hosts"]
    assert "3.11" in json.dumps(host)
    more = ["--container-args", "-e 'SAID=two words'"]
    result = lab.succeed("run", *options, *more, "--", "sh", "-c", "echo $SAID")
    assert result.lines_of(0) == ["two words"]
    assert "two words" not in (lab.launcher.logs() / "job.json").read_text()
