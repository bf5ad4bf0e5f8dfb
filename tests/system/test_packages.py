"""What scripts/package makes, installed on a Debian that has no build tools."""

import fcntl
import json
import re
import sys
import zipfile
from pathlib import Path

import pytest

from support.hosts import run
from support.minimal_debian import WHEELS, MinimalDebian

pytestmark = pytest.mark.full

ROOT = Path(__file__).parents[2]
PROGRAMS = ROOT / "tests/programs"


@pytest.fixture(scope="module")
def packages(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    run(ROOT / "scripts/package", folder, build_dir)
    return {package.suffix: package for package in folder.iterdir()}


@pytest.fixture
def debian(launcher, cluster):
    debian = MinimalDebian(launcher, cluster)
    yield debian
    debian.close()


def build_consumer(debian, *options):
    build = debian.home / "consumer"
    run("cmake", "-S", ROOT / "tests/consumer", "-B", build, "-GNinja", *options)
    run("cmake", "--build", build)
    return build / "sum"


def assert_sums(debian, hosts, *program):
    """Three workers add up their ranks, counted from one."""
    job = debian.succeed("platoon-launcher", "--cpu", "-H", hosts, "--", *program)
    assert [job.lines_of(rank) for rank in range(3)] == [["6"]] * 3


def assert_detaches(debian, *program):
    with (debian.home / "gate").open("w") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)  # the workers wait until it is closed
        options = ["--detach", "--cpu", "-n", "3"]
        started = debian.succeed("platoon", "run", *options, "--", "flock", "-s", "gate", *program)
        jobs = json.loads(debian.succeed("platoon", "ps", "--json").out)
        assert [job["id"] for job in jobs if job["state"] == "running"] == started.out.split()
        attached = debian.start("platoon", "attach")
        attached.wait_for("following", stream="stderr")
    job = attached.finish()
    assert job.code == 0, job.err
    assert [job.lines_of(rank) for rank in range(3)] == [["6"]] * 3


def assert_has_manual(debian):
    debian.install("man-db")
    for page in "platoon", "platoon-run", "platoonrc":
        assert "Platoon Manual" in debian.succeed("man", page).out


def assert_completes(debian, prefix=None):
    """The shells are told of a `prefix` as the manual says, and find /usr by themselves."""
    debian.install("bash-completion", "zsh")
    bashrc, zshrc = "source /etc/bash_completion", ""
    if prefix:
        bashrc = f"source '{prefix}/share/bash-completion/completions/platoon'"
        zshrc = f"fpath+=('{prefix}/share/zsh/site-functions')"
    version = debian.succeed("platoon", "--version").out.strip()
    for shell, start_up in ("bash", bashrc), ("zsh", f"{zshrc}\nautoload -U compinit; compinit"):
        (debian.home / f".{shell}rc").write_text(f"{start_up}\nPS1='ready> '\n")
        terminal = debian.on_terminal(shell)
        terminal.answer("ready> ", "platoon --vers\t; exit\r")
        assert terminal.finish() == 0, terminal.screen
        assert version in terminal.screen


def assert_runs_jobs(debian, *program):
    assert_sums(debian, "localhost:3", *program)
    assert_detaches(debian, *program)
    debian.succeed("platoon", "bench", "--cpu", "-n", "2", "--", "--max-bytes", "8")
    debian.add_hosts("h1", "h2")
    assert_sums(debian, "h1:1,h2:2", *program)


def lacking(debian, folder):
    """Each library that a binary under `folder` cannot find."""
    binaries = [path for path in folder.rglob("*") if path.is_file() and is_elf(path)]
    static = {"platoon-agent", "platoon-stacks", "py-spy"}
    assert static < {path.name for path in binaries}
    dynamic = [path for path in binaries if path.name not in static]
    return set(re.findall(r"(\S+) => not found", debian.succeed("ldd", *dynamic).out))


def is_elf(path):
    return path.read_bytes().startswith(b"\x7fELF")


def test_the_deb_runs_jobs_and_a_cmake_project_and_leaves_nothing(debian, packages):
    debian.install(debian.give(packages[".deb"]))
    assert debian.as_root("dpkg", "--verify", "platoon") == ""
    usual_places = [
        f"-DCMAKE_FIND_ROOT_PATH={debian.root}",
        "-DCMAKE_FIND_ROOT_PATH_MODE_PACKAGE=ONLY",
    ]
    assert_runs_jobs(debian, build_consumer(debian, *usual_places))
    assert_has_manual(debian)
    assert_completes(debian)

    debian.as_root("apt-get", "remove", "-qq", "platoon")
    places = ["/usr", "/etc", "/var/lib"]
    assert debian.as_root("find", *places, "-iname", "*platoon*") == ""


def test_the_tarball_runs_jobs_and_a_cmake_project_wherever_it_is_put(debian, packages):
    prefix = debian.home / "moved here"
    debian.succeed("mkdir", prefix)
    debian.succeed("tar", "-xf", debian.give(packages[".gz"]), "--strip-components=1", "-C", prefix)
    debian.env["PATH"] += f":{prefix}/bin"
    for_open_mpi, for_rdma = {"libpmix.so.2"}, {"libibverbs.so.1", "libmlx5.so.1", "librdmacm.so.1"}
    assert lacking(debian, prefix) == for_open_mpi | for_rdma
    assert_runs_jobs(debian, build_consumer(debian, f"-DCMAKE_PREFIX_PATH={prefix}"))
    assert_has_manual(debian)
    assert_completes(debian, prefix)


def test_the_wheel_runs_jobs(debian, packages):
    debian.install("python3-venv")
    debian.succeed("python3", "-m", "venv", "venv")
    debian.env["PATH"] = f"{debian.home}/venv/bin:/usr/bin"
    offline = ["--no-index", "--no-compile", "--find-links", debian.give(WHEELS)]
    debian.succeed("pip", "install", *offline, debian.give(packages[".whl"]))
    script = """if True:
        import numpy, platoon
        worker = platoon.Worker()
        print(worker.all_reduce(numpy.full(1000, worker.global_rank + 1), "sum")[-1])
    """
    assert_runs_jobs(debian, "python", "-c", script)
    assert_has_manual(debian)
    assert_completes(debian, debian.home / "venv")

    for program in (PROGRAMS / "original").glob("*.py"):
        debian.give(program)
    with_controller = ["sum", "--cpu", "-H", "h1:1,h2:1", "-c", "--batches 2 --scale 1"]
    assert f"total {sum(range(48))}.0" in debian.succeed("platoon", "run", *with_controller).out

    debian.succeed("pip", "uninstall", "--yes", "platoon")
    assert debian.succeed("find", "venv", "-iname", "*platoon*").out == ""


@pytest.fixture(scope="module")
def site_packages(packages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site-packages")
    for wheel in packages[".whl"], *WHEELS.glob("pyzmq-*"):
        run(sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "-t", folder, wheel)
    return folder


@pytest.mark.parametrize("first", ["torch, zmq", "platoon._native"])
def test_the_wheel_shares_a_process_with_pytorch_and_other_zeromqs(
    launcher, cluster, site_packages, first
):
    script = f"""if True:
        import {first}
        import ctypes, platoon, torch, zmq
        worker = platoon.Worker()
        with zmq.Context() as context, context.socket(zmq.PAIR) as socket:
            socket.bind("inproc://test")
        ctypes.CDLL("libzmq.so.5")
        print(int(worker.all_reduce(torch.ones(1000), "sum")[-1]))
        print(open("/proc/self/maps").read())
    """
    cluster.add("h1")
    launcher.program = site_packages / "bin/platoon-launcher"
    launcher.env["PYTHONPATH"] = str(site_packages)
    job = launcher.succeed("--cpu", "-H", "localhost:1,h1:1", "--", sys.executable, "-c", script)
    total, *maps = job.lines_of(1)
    files = {line.split()[-1] for line in maps if ".so" in line}
    assert total == "2"
    assert len([path for path in files if "/libzmq" in path]) == 3
    assert len([path for path in files if "/libstdc++" in path]) == 1
    assert len([path for path in files if "/libucs." in path]) == 1
    # This machine has the RDMA libraries, so UCX has taken its module for them.
    assert any("/libuct_ib." in path for path in files)


@pytest.fixture(scope="module")
def unpacked(packages, tmp_path_factory):
    folders = {kind: tmp_path_factory.mktemp("unpacked") for kind in packages}
    run("dpkg-deb", "--extract", packages[".deb"], folders[".deb"])
    run("tar", "-xf", packages[".gz"], "-C", folders[".gz"])
    with zipfile.ZipFile(packages[".whl"]) as wheel:
        wheel.extractall(folders[".whl"])
    return folders


@pytest.mark.parametrize("kind", [".deb", ".gz", ".whl"])
def test_binaries_are_stripped_and_search_only_their_own_package(unpacked, build_dir, kind):
    binaries = [path for path in unpacked[kind].rglob("*") if path.is_file() and is_elf(path)]
    assert {"platoon", "platoon-agent", "platoon-pmix"} < {path.name for path in binaries}
    for binary in binaries:
        description = run("readelf", "--sections", "--dynamic", binary)
        assert ".symtab" not in description, binary
        for run_path in re.findall(r"Library r(?:un)?path: \[(.*)\]", description):
            assert all(entry.startswith("$ORIGIN") for entry in run_path.split(":")), binary

    (library,) = unpacked[kind].rglob("libplatoon.so.0")
    has_kernels = any(build_dir.glob("src/collectives/*.fatbin"))
    assert (b"libcuda.so.1" in library.read_bytes()) == has_kernels


def test_open_mpi_starts_with_the_hosts_own_libpmix(launcher, cluster, unpacked):
    (launcher.program,) = unpacked[".gz"].glob("*/bin/platoon-launcher")
    for host in cluster.add("h1", "h2"):
        host.hide(unpacked[".gz"])
    run("mpicc.openmpi", PROGRAMS / "mpi/ranks.c", "-o", launcher.folder / "ranks")
    job = launcher.succeed("--cpu", "-H", "h1:1,h2:2", "-e", "UCX_TLS=tcp,self", "--", "./ranks")
    assert job.lines_of(2) == ["2 of 3, 1 of 2 here, sum 3"]


@pytest.mark.parametrize("kind", [".gz", ".whl"])
def test_bundled_libraries_come_with_their_licences(unpacked, kind):
    (index,) = unpacked[kind].rglob("licen[cs]es/README")
    sources = re.findall(r"^(\S+)=\d", index.read_text(), re.MULTILINE)
    assert {"glibc", "libssh2", "openssl", "ucx", "zeromq3"} < set(sources)
    for name in *sources, "Apache-2.0", "LGPL-2.1":
        assert "copyright" in index.with_name(name).read_text().lower()
