"""The layout of docs/architecture.md: who may include whom, and what the binaries need."""

import graphlib
import re
from pathlib import Path

import pytest

from support.hosts import run

ROOT = Path(__file__).parent.parent.parent

# Each folder of src/, and the others that it may include.
MAY_INCLUDE = {
    "base": set(),
    "config": {"base"},
    "link": {"base"},
    "controller": {"base", "link", "collectives"},
    "collectives": {"base"},
    "agent": {"base", "link"},
    "pmix": {"base", "link"},
    "stacks": {"base", "link"},
    "launcher": {"base", "config", "link", "controller"},
    "worker": {"base", "link", "controller", "collectives"},
    "bench": {"base", "config", "collectives"},
}

# The layers within a folder, lowest first. Each may include those before it. "." stands for the
# files beside the folders.
LAYERS = {
    "agent": "processes gpus claims mpi preload files services health snapshots stacks workers"
    " container .",
    "collectives": "elements common calls shm ucx waiting in_host cluster engine cuda nccl gpu .",
    "config": ". help rc hosts schedulers sweep torchrun planning",
    "launcher": ". terminal hosts transfer snapshot hangs watch report job queue slurm commands",
}

# The headers of each dependency, and the folders that include them.
DOORS = {
    r"boost/asio": "base",
    r"boost/program_options": "config",
    r"ini\.h": "config",
    r"libssh2": "launcher/hosts/transports",
    r"pmix\w*\.h": "pmix",
    r"elfutils/|dwarf\.h|gelf\.h": "stacks",
    r"zmq": "controller",
    r"xxhash": "link/files",
    r"zstd": "(link/files|launcher/transfer)",
    r"uc[mpst]/": "collectives/ucx",
    r"cuda\w*\.h|nvml\.h|nvrtc\.h": "collectives/(cuda|nccl|gpu)",
    r"nccl": "collectives/nccl",
}


def includes(folder):
    """Every (file, header) below `folder`, with the file's path relative to it."""
    found = [
        (path.relative_to(folder), header)
        for path in sorted(folder.rglob("*"))
        if path.suffix in (".cpp", ".hpp", ".cu", ".cuh", ".h")
        for header in re.findall(r'^\s*#\s*include\s*[<"](.*?)[>"]', path.read_text(), re.MULTILINE)
    ]
    assert found
    return found


def test_includes_between_folders_point_one_way():
    graphlib.TopologicalSorter(MAY_INCLUDE).prepare()  # raises on a cycle
    for path, header in includes(ROOT / "src"):
        folder, other = path.parts[0], header.partition("/")[0]
        assert folder in MAY_INCLUDE, f"give src/{folder} its place in MAY_INCLUDE"
        assert other != "..", f"{path} must name {header} from src/"
        if other in MAY_INCLUDE and other != folder:
            assert other in MAY_INCLUDE[folder], f"{path} includes {header}"


@pytest.mark.parametrize("folder", LAYERS)
def test_includes_within_a_folder_point_one_way(folder):
    def height(path):
        return LAYERS[folder].split().index(path.parts[0] if len(path.parts) > 1 else ".")

    for path, header in includes(ROOT / "src" / folder):
        if header.startswith(f"{folder}/"):
            other = Path(header).relative_to(folder)
            assert height(other) <= height(path), f"{path} includes {header}"


def test_the_controller_takes_only_arithmetic_from_the_collectives():
    for path, header in includes(ROOT / "src/controller"):
        assert not re.match("collectives/(?!elements/)", header), f"{path} includes {header}"


@pytest.mark.parametrize(("headers", "folder"), DOORS.items())
def test_each_dependency_sits_behind_one_folder(headers, folder):
    """Nor does it leak out through one of that folder's own headers."""
    graph = includes(ROOT / "src")
    users = {path for path, header in graph if re.match(headers, header)}
    while more := {path for path, header in graph if Path(header) in users} - users:
        users |= more
    assert [path for path in users if not re.match(f"{folder}/", str(path))] == []


def test_public_headers_need_only_the_standard_library():
    for path, header in includes(ROOT / "include"):
        is_standard = re.fullmatch("[a-z_]+", header)
        assert is_standard or (ROOT / "include" / header).is_file(), f"{path} includes {header}"


@pytest.mark.parametrize("name", ["platoon-agent", "platoon-stacks"])
def test_what_is_sent_to_hosts_is_fully_static(build_dir, name):
    agent = build_dir / "libexec/platoon" / name
    segments = run("readelf", "--program-headers", "--dynamic", agent)
    assert "LOAD" in segments
    assert "INTERP" not in segments
    assert "NEEDED" not in segments
    # Even in a static program, glibc's name lookups would load the host's own libraries.
    assert not re.findall(r" (getaddrinfo|gethostby\w+|getpw\w+|getgr[gn]\w+)\n", run("nm", agent))


def test_the_library_exports_only_its_own_names(build_dir):
    library = build_dir / "lib/libplatoon.so"
    names = run("nm", "--dynamic", "--defined-only", "--demangle", "-j", library).splitlines()
    assert "platoon::Worker::Worker()" in names
    own = re.compile(r"((typeinfo|typeinfo name|vtable|VTT) for )?platoon::")
    assert [name for name in names if not own.match(name)] == []


def test_the_library_exports_nothing_private(build_dir):
    names = run("nm", "--dynamic", "--defined-only", "--demangle", build_dir / "lib/libplatoon.so")
    assert re.findall(r".*(?:::State|::Access|::collectives::|::worker::).*", names) == []


@pytest.mark.parametrize("binary", ["lib/libplatoon.so", "bin/platoon-launcher"])
def test_ucx_cuda_and_nccl_are_not_linked(build_dir, binary):
    libraries = [line.split()[0] for line in run("ldd", build_dir / binary).splitlines()]
    assert "libc.so.6" in libraries
    assert [name for name in libraries if re.match(r"lib(uc[mpst]\.|cuda|nccl|nv)", name)] == []


def test_a_job_on_one_host_loads_neither_zeromq_nor_libssh2(launcher):
    job = launcher.start("--cpu", "--", "sh", "-c", "echo; exec sleep infinity")
    job.wait_for("\n")
    (job_process,) = run("pgrep", "-P", job.process.pid).split()
    maps = Path(f"/proc/{job_process}/maps").read_text()
    assert "libc.so" in maps and not re.search("libzmq|libssh2|libcrypto", maps)
