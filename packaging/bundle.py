"""Copies the libraries that a prefix needs into it, for the tarballs and the wheels."""

import re
import shutil
from pathlib import Path

from staging import Build, dynamic_binaries, run, set_run_path

LIBRARY_FOLDER = "lib/platoon"

# Every host has these, and a process must have one of each.
SYSTEM = re.compile(r"ld-linux.*|lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+|z)\.so\..*")

# These must match the host's Open MPI and RDMA drivers. Where they are absent, nothing uses them.
OPTIONAL = ("libpmix.so.2", "libibverbs.so.1", "libmlx5.so.1", "librdmacm.so.1")


def _private_name(name: str) -> str:
    """The loader takes a library that is already loaded for any other of the same name.

    UCX keeps its names: it patches the allocator, so a process should have only one.
    """
    is_ucx = re.search(r"libuc[mpst][._]", name)
    return name if is_ucx else name.replace(".so", "-platoon.so", 1)


def _needs(binary: Path) -> list[str]:
    """The libraries to bundle that `binary` itself names."""
    return [
        name
        for name in run("patchelf", "--print-needed", binary).split()
        if not (SYSTEM.fullmatch(name) or name in OPTIONAL or name.startswith("libplatoon."))
    ]


def _loaded_at_run_time(build: Build) -> dict[str, Path]:
    """No binary names these. The commands open the first two, libplatoon UCX, and UCX its modules.

    conda-forge's UCX for aarch64 is not part of the build, so there the host's is used.
    """
    names = ["libssh2.so.1"] + ([] if build.sysroot else ["libzmq.so.5"])
    found = {name: build.find_library(name) for name in names}
    if (ucx := build.find_library("libucp.so.0")).exists():
        # GPU buffers never pass through UCX.
        modules = [path for path in ucx.parent.glob("ucx/*.so.0") if "cuda" not in path.name]
        found |= {str(path.relative_to(ucx.parent)): path for path in (ucx, *modules)}
    return found


def _without_prefix(content: bytes, prefix: Path) -> bytes:
    """conda has written its prefix into the paths from which libraries load settings and modules.

    On another machine, anybody might own that folder. Each string must keep its length.
    """

    def replace(string: re.Match[bytes]) -> bytes:
        short = string[0].replace(bytes(prefix / "etc"), b"/etc")
        return short.replace(bytes(prefix), b"/nonexistent").ljust(len(string[0]), b"\0")

    return re.sub(re.escape(bytes(prefix)) + b"[^\0]*", replace, content)


def bundle_libraries(build: Build, prefix: Path) -> list[Path]:
    """Returns the originals of the libraries that it copied."""
    folder = prefix / LIBRARY_FOLDER
    pending = dynamic_binaries(prefix)
    originals: dict[Path, Path] = {}

    def add(name: str, original: Path) -> None:
        copy = folder / name
        if copy not in originals:
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, copy)
            if build.conda_prefix:
                run(build.strip, copy)
                copy.write_bytes(_without_prefix(copy.read_bytes(), build.conda_prefix))
            run("patchelf", "--set-soname", copy.name, copy)
            originals[copy] = original.resolve()
            pending.append(copy)

    loaded = _loaded_at_run_time(build)
    for name, original in loaded.items():
        add(name, original)
    while pending:
        binary = pending.pop()
        for name in _needs(binary):
            if f"ucx/{name}" not in loaded:
                add(_private_name(name), build.find_library(name))
            run("patchelf", "--replace-needed", name, _private_name(name), binary)
        if binary in originals:
            set_run_path(binary, *dict.fromkeys([binary.parent, folder]))
        elif binary.name == "platoon-pmix":
            set_run_path(binary)  # it is sent to other hosts by itself
        else:
            set_run_path(binary, folder, prefix / "lib")
    return list(originals.values())
