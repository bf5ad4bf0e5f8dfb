"""Copies the libraries that a prefix needs into it, for the tarball and the wheel."""

import re
import shutil
from pathlib import Path

from staging import dynamic_binaries, run, set_run_path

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


def _needs(binary: Path) -> dict[str, Path]:
    """The libraries to bundle that `binary` itself names, and where this machine has them."""
    found = dict(re.findall(r"(\S+) => (/.*) \(0x", run("ldd", binary)))
    return {
        name: Path(found[name])
        for name in run("patchelf", "--print-needed", binary).split()
        if not (SYSTEM.fullmatch(name) or name in OPTIONAL or name.startswith("libplatoon."))
    }


def _ucx() -> dict[str, Path]:
    """No binary names these: libplatoon opens UCX at run time, and UCX the modules beside it."""
    folder = Path(run("pkg-config", "--variable=libdir", "ucx").strip())
    files = [folder / "libucp.so.0", *folder.glob("ucx/*.so.0")]
    return {str(path.relative_to(folder)): path for path in files}


def bundle_libraries(prefix: Path) -> list[Path]:
    """Returns the originals of the libraries that it copied."""
    folder = prefix / LIBRARY_FOLDER
    pending = dynamic_binaries(prefix)
    originals: dict[Path, Path] = {}

    def add(name: str, original: Path) -> None:
        copy = folder / _private_name(name)
        if original.resolve() not in originals.values():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, copy)
            run("patchelf", "--set-soname", copy.name, copy)
            originals[copy] = original.resolve()
            pending.append(copy)

    for name, original in _ucx().items():
        add(name, original)
    while pending:
        binary = pending.pop()
        for name, original in _needs(originals.get(binary, binary)).items():
            add(name, original)
            run("patchelf", "--replace-needed", name, _private_name(name), binary)
        if binary in originals:
            set_run_path(binary, *dict.fromkeys([binary.parent, folder]))
        elif binary.name == "platoon-pmix":
            set_run_path(binary)  # it is sent to other hosts by itself
        else:
            set_run_path(binary, folder, prefix / "lib")
    return list(originals.values())
