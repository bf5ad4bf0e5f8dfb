"""What `scripts/package --portable` makes: on glibc 2.28, on three Pythons, and on aarch64."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.bare_hosts import FINE_TUNE
from support.hosts import run
from support.launcher import Job, Starter, wait_until
from support.minimal_debian import CHROOT, UID, USER, WHEELS
from support.virtual_machine import boot_command, busybox

pytestmark = pytest.mark.full

ROOT = Path(__file__).parents[2]
PORTABLE = ROOT / ".cache/portable"
SUM = """
import numpy, platoon
worker = platoon.Worker()
print(worker.all_reduce(numpy.full(100000, worker.global_rank + 1), "sum")[-1])
"""
# On Python 3.14, signal.pause() would miss a signal that came during the print.
SAVES = """
import platoon, time
platoon.Worker()
try:
    print("ready", flush=True)
    while True:
        time.sleep(0.1)
except KeyboardInterrupt:
    print("saved")
"""


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(ROOT / "scripts/package", "--portable", folder)
    return folder


def unpack(dist, machine, prefix):
    prefix.mkdir()
    (tarball,) = dist.glob(f"*-{machine}.tar.gz")
    run("tar", "-xf", tarball, "--strip-components=1", "-C", prefix)
    return prefix


def make_old_system(machine, root):
    """glibc 2.28, BusyBox, and the few libraries that manylinux lets a wheel count on."""
    toolchain = PORTABLE / f"compilers/{machine}-conda-linux-gnu"
    for folder in "bin", "lib64", "etc", "dev", "proc", "sys", "tmp", "home", "python", "usr":
        (root / folder).mkdir(parents=True)
    (root / "lib").symlink_to("lib64")
    (root / "usr/bin").symlink_to("/bin")
    (root / "tmp").chmod(0o1777)
    for library in (toolchain / "sysroot/lib64").glob("*.so.*"):
        shutil.copy(library, root / "lib64")
    for name in "libstdc++.so.6", "libgcc_s.so.1", "libz.so.1":
        shutil.copy(PORTABLE / f"{machine}-python3.12/lib" / name, root / "lib64")
    shutil.copy(busybox(machine), root / "bin")
    for tool in run(busybox("x86_64"), "--list").split():
        if tool != "busybox":
            (root / "bin" / tool).symlink_to("busybox")
    (root / "etc/passwd").write_text(f"{USER}:*:{UID}:{UID}::/home:/bin/sh\n")
    os.chown(root / "home", UID, UID)


class OldSystem(Starter):
    """Runs commands as an ordinary user."""

    def __init__(self, launcher, root):
        self.launcher, self.root = launcher, root
        make_old_system("x86_64", root)
        for folder in "dev", "proc", "sys":
            run("mount", "--rbind", f"/{folder}", root / folder)

    def start(self, *command):
        variables = ["HOME=/home", "PATH=/home/venv/bin:/home/platoon/bin:/bin"]
        enter = ["/bin/env", "-i", *variables, "sh", "-c", 'cd; exec "$@"', "sh"]
        login = [f"--userspec={UID}:{UID}", self.root, *enter]
        return self.launcher.start(*login, *command, program=CHROOT)


@pytest.fixture
def old_system(launcher, tmp_path):
    root = tmp_path / "root"
    root.mkdir()
    run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", root)
    system = OldSystem(launcher, root)
    assert "version 2.28" in system.succeed("/lib64/libc.so.6").out
    yield system
    run("umount", "--lazy", root)


def test_auditwheel_accepts_a_wheel_for_each_python_and_processor(dist):
    """scripts/package fails if auditwheel cannot give a wheel its tag."""
    assert {wheel.name.split("-", 2)[2] for wheel in dist.glob("*.whl")} == {
        f"{python}-manylinux_2_28_{machine}.whl"
        for python in ("cp310-cp310", "cp311-cp311", "cp312-abi3")
        for machine in ("x86_64", "aarch64")
    }


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_a_tarball_needs_no_new_library_and_names_its_licences(dist, tmp_path, machine):
    prefix = unpack(dist, machine, tmp_path / "platoon")
    files = [path for path in prefix.rglob("*") if path.is_file()]
    for binary in (path for path in files if path.read_bytes().startswith(b"\x7fELF")):
        needs = run("readelf", "--version-info", "--dynamic", binary)
        assert all(int(minor) <= 28 for minor in re.findall(r"GLIBC_2\.(\d+)", needs)), binary
        assert "GLIBCXX" not in needs, binary
        for run_path in re.findall(r"Library r(?:un)?path: \[(.*)\]", needs):
            assert all(entry.startswith("$ORIGIN") for entry in run_path.split(":")), binary
    for library in (prefix / "lib/platoon").rglob("*.so*"):
        assert bytes(PORTABLE) not in library.read_bytes(), library
    index = prefix / "share/doc/platoon/licences/README"
    sources = re.findall(r"^(\S+)=\d", index.read_text(), re.MULTILINE)
    assert {"elfutils", "libsodium", "libssh2", "openssl", "xxhash", "zeromq3"} < set(sources)
    for name in sources:
        assert "copyright" in index.with_name(name).read_text().lower(), name


def test_the_tarball_runs_jobs_and_shows_stacks_on_glibc_2_28(old_system, dist):
    unpack(dist, "x86_64", old_system.root / "home/platoon")
    old_system.succeed("platoon", "bench", "--cpu", "-n", "2", "--", "--max-bytes", "1M")
    old_system.succeed("platoon", "sweep", "--cpu", "--each", "n=1..3", "--", "echo", "{n}")
    old_system.succeed("platoon", "run", "--cpu", "--detach", "--", "sleep", "1000")
    assert "(busybox)" in old_system.succeed("platoon", "stacks").out
    old_system.succeed("platoon", "stop")


@pytest.mark.parametrize(
    "python",
    [PORTABLE / "x86_64-python3.10", PORTABLE / "x86_64-python3.11", ROOT / ".venv-newest"],
    ids=["3.10", "3.11", "3.14"],
)
def test_pip_picks_a_wheel_that_runs_on_glibc_2_28(old_system, dist, python):
    root = old_system.root
    run("mount", "--bind", python, root / "python")
    shutil.copytree(dist, root / "wheels")
    for wheel in *WHEELS.glob("numpy-*"), *WHEELS.glob("cloudpickle-*"):
        shutil.copy(wheel, root / "wheels")
    (root / "wheels").chmod(0o755)
    old_system.succeed("/python/bin/python", "-m", "venv", "venv")
    old_system.succeed("pip", "install", "--no-index", "--no-compile", "-f", "/wheels", "platoon")
    for options in [], ["--preload", "numpy"]:
        job = old_system.succeed(
            "platoon", "run", "--cpu", "-n3", *options, "--", "python", "-c", SUM
        )
        assert [job.lines_of(rank) for rank in range(3)] == [["6"]] * 3
        assert "warning" not in job.err
    job = old_system.start("platoon", "run", "--cpu", "--", "python", "-c", SAVES)
    job.wait_for("ready")
    job.process.send_signal(signal.SIGINT)
    assert "saved" in job.finish().out
    launch = "import platoon; print(platoon.launch(lambda: 42, cpu=True, per_host=2))"
    assert "[42, 42]" in old_system.succeed("python", "-c", launch).out


def test_the_bundled_libraries_reach_hosts_and_share_exceptions(launcher, cluster, dist, tmp_path):
    prefix = unpack(dist, "x86_64", tmp_path / "platoon")
    launcher.program = prefix / "bin/platoon-launcher"
    build = tmp_path / "consumer"
    run("cmake", "-S", ROOT / "tests/consumer", "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build, "--target", "sum", "unwinding")
    cluster.add("h1", "h2")
    job = launcher.succeed("--cpu", "-H", "h1:1,h2:2", "--", build / "sum")
    assert job.lines_of(2) == ["6"]
    assert {host["connection"] for host in launcher.record()["hosts"]} == {"libssh2"}
    job = launcher.run("--cpu", "-n2", "--", build / "unwinding")
    assert job.lines_of(0) == [
        "the user's own, with 0 in flight",
        "the library's, with 0 in flight",
    ]
    run("mpicc.openmpi", ROOT / "tests/programs/mpi/ranks.c", "-o", launcher.folder / "ranks")
    job = launcher.succeed("--cpu", "-H", "h1:1,h2:2", "-e", "UCX_TLS=tcp,self", "--", "./ranks")
    assert job.lines_of(2) == ["2 of 3, 1 of 2 here, sum 3"]


PORT = 2222
# A shell for each connection, which is all that a transport needs.
SERVE = """
export PATH=/python/bin:/platoon/bin:/bin HOME=/tmp PYTHONPATH=/packages
mkdir /dev/shm; mount -t tmpfs none /dev/shm; ln -s /proc/self/fd /dev/fd
ldconfig -X -C /tmp/ld.so.cache /lib64
hostname arm; ip address add 10.0.2.15/24 dev eth0; ip link set eth0 up
nc -ll -p 22 -e /bin/sh &
until netstat -ltn | grep -q :22; do sleep 0.1; done
echo booted; wait
"""


@pytest.fixture(scope="module")
def arm_machine(dist, tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm")
    root = folder / "root"
    make_old_system("aarch64", root)
    run("cp", "-a", f"{PORTABLE}/aarch64-python3.12/.", root / "python")
    unpack(dist, "aarch64", root / "platoon")
    target = ["--platform=manylinux_2_28_aarch64", "--python-version=3.12", "--only-binary=:all:"]
    offline = ["--no-index", "--no-compile", "--ignore-requires-python", "-f", dist, "-f", WHEELS]
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        *target,
        *offline,
        "-t",
        root / "packages",
        "platoon",
    )
    shutil.copytree(ROOT / "build-aarch64/tests/bin", root / "tests")
    shutil.copy(PORTABLE / "aarch64-libraries/lib/libsodium.so.26", root / "tests")
    for libraries in (ROOT / ".cache/kernel-aarch64").glob("**/aarch64-linux-gnu"):
        shutil.copytree(libraries, root / "debian", symlinks=True, dirs_exist_ok=True)
    shutil.copy(PORTABLE / "compilers/aarch64-conda-linux-gnu/sysroot/sbin/ldconfig", root / "bin")
    (root / "etc/ld.so.cache").symlink_to("/tmp/ld.so.cache")
    findings = ROOT / "tests/fuzz/findings"
    shutil.copytree(findings, root / findings.relative_to("/"))
    (folder / "files").mkdir()
    network = f"user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:{PORT}-:22"
    command = boot_command("aarch64", root, folder / "files", SERVE, network)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as machine:
        try:
            Job(machine).wait_for("booted")
            yield unpack(dist, "x86_64", folder / "laptop")
        finally:
            machine.kill()


@pytest.fixture
def on_arm(launcher, arm_machine):
    """Options with which an x86_64 launcher reaches the machine."""
    launcher.program = arm_machine / "bin/platoon"
    enter = f"#!/bin/sh\nexec {busybox('x86_64')} nc 127.0.0.1 {PORT}\n"
    rsh = f"{launcher.write('enter', enter, executable=True)} {{host}}"
    return ["run", "--cpu", "--rsh", rsh, "-H", "arm", "--workdir", "/tmp", "--host-timeout", "5m"]


def test_an_x86_launcher_brings_its_agent_and_stack_readers_to_aarch64(launcher, on_arm):
    launcher.env["PATH"] += ":/python/bin"
    script = "import os, signal\ndef train(): print(os.uname().machine); signal.pause()\ntrain()"
    job = launcher.start(*on_arm, "--", "/python/bin/python", "-c", script)
    assert "aarch64" in job.wait_for("\n")
    wait_until(lambda: "> train (<string>:2)" in launcher.run("stacks").out)
    assert "pause (lib" in launcher.succeed("stacks", "--native").out
    launcher.succeed("stop")


def test_the_aarch64_tarball_and_wheel_run_a_job(launcher, on_arm):
    inner = ["run", "--cpu", "-n", "3", "-e", "PYTHONPATH=/packages", "--", "/python/bin/python"]
    job = launcher.succeed(*on_arm, "--", "/platoon/bin/platoon", *inner, "-c", SUM, timeout=600)
    assert sorted(job.lines_of(0)) == [f"[arm:{rank}] 6" for rank in range(3)]


UNITS = "base config link controller collectives launcher devices queue hangs logs transfer fuzz"


@pytest.mark.parametrize("unit", UNITS.split())
def test_the_unit_tests_pass_on_aarch64(launcher, on_arm, unit):
    command = ["env", "LD_LIBRARY_PATH=/tests", f"/tests/{unit}_test"]
    if unit == "collectives":  # with Debian's UCX, which needs Debian's C library
        command = ["/debian/ld-linux-aarch64.so.1", "--library-path", "/debian:/lib64", command[-1]]
    result = launcher.run(*on_arm, "--", *command, timeout=1800)
    assert result.code == 0 and "Status: SUCCESS" in result.out, result.out[-6000:] + result.err


def test_a_user_installs_the_wheel_and_fine_tunes_on_bare_hosts(bare, dist):
    """With one command, through a killed worker, and with the checkpoint at home."""
    conda = (ROOT / ".venv-torch").resolve()
    project = Path("/run/project")
    project.mkdir()
    run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", project)
    try:
        bare.add("a", "b", hidden=[conda, project], has_python=False)
        bare.add_user(USER, UID, project)
        shutil.copytree(ROOT / ".cache/distilgpt2", project / "work/model")
        (project / "work/train.py").write_text(FINE_TUNE)
        (project / "work/.gitignore").write_text("out\n")
        shutil.copytree(dist, project / "wheels")
        shutil.copy(*WHEELS.glob("cloudpickle-*"), project / "wheels")
        run("chown", "-R", f"{UID}:{UID}", project)
        script = f"""set -e
            {conda}/bin/python -m venv --system-site-packages ~/venv
            . ~/venv/bin/activate
            pip install -q --no-index --find-links ~/wheels platoon
            platoon run --cpu --ship-env --sync --fetch out --max-restarts 1 -- python train.py"""
        result = bare.launcher.succeed(
            *(f"--reuid={UID}", f"--regid={UID}", "--clear-groups", "bash", "-c", script),
            program="setpriv",
            env={"HOME": str(project), "PATH": "/usr/bin:/bin"},
            cwd=project / "work",
            timeout=900,
        )
        steps = [line for line in result.lines_of(1) if line.startswith("step")]
        assert steps == [f"step {number}" for number in (1, 2, 3, 3, 4)]
        saved = {path.name for path in (project / "work/out/checkpoint-4").iterdir()}
        assert {"model.safetensors", "rng_state_0.pth", "rng_state_1.pth"} <= saved
        assert "platoon: warning" not in result.err
    finally:
        run("umount", "--lazy", project)
