"""Gathers the licences of others' code in a package, from the packages that it came from."""

import re
import shutil
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from staging import ROOT, run

# One file of each library whose code is compiled or linked into Platoon's own binaries. Boost's
# licence asks for no notice with binaries.
BUILT_IN = (
    "/usr/include/stdio.h",
    "/usr/lib/*/libstdc++.so.6",
    "/usr/include/fmt/core.h",
    "/usr/include/ini.h",
    "/usr/include/nlohmann/json.hpp",
    "/usr/include/zmq.hpp",
    "/usr/include/elfutils/libdw.h",
    "/usr/include/zlib.h",
    "/usr/include/lzma.h",
    "/usr/include/bzlib.h",
    "/usr/include/zstd.h",
    "/usr/include/xxhash.h",
)


def _sources(libraries: Iterable[Path] = ()) -> dict[str, tuple[str, str]]:
    """Each source package's name, with its version and one of its binary packages."""
    # dpkg may know a library under /lib or under /usr/lib.
    patterns = [*BUILT_IN, *(f"*/{path.parent.name}/{path.name}" for path in libraries)]
    owners = re.findall(r"^(\S+): /", run("dpkg-query", "--search", *patterns), re.MULTILINE)
    fields = "${source:Package} ${source:Version} ${Package}\n"
    rows = (line.split() for line in run("dpkg-query", "-Wf", fields, *owners).splitlines())
    return {source: (version, package) for source, version, package in sorted(rows)}


def built_using() -> str:
    return ", ".join(f"{source} (= {version})" for source, (version, _) in _sources().items())


def write_licences(folder: Path, libraries: Iterable[Path] = ()) -> None:
    """One file for each source of the built-in code and of `libraries`, and an index."""
    folder.mkdir(parents=True)
    index = "This package holds code from these Debian source packages. For the source of one:\n"
    index += "apt-get source NAME=VERSION\n\n"
    for source, (version, package) in _sources(libraries).items():
        index += f"{source}={version}\n"
        shutil.copyfile(Path("/usr/share/doc", package, "copyright"), folder / source)
    _finish_index(folder, index)


def copy_licences(folder: Path, sysroot: Path) -> None:
    """The same for a portable build, whose licences packaging/make-sysroot has gathered."""
    shutil.copytree(sysroot / "licences", folder)
    index = "This package holds code from these packages of Debian 12 and of conda-forge. For the\n"
    index += "source of one of Debian's: apt-get source NAME=VERSION\n"
    index += "conda-forge's recipes name theirs. sysroot is glibc, and gcc is libstdc++.\n\n"
    _finish_index(folder, index + (folder / "README").read_text())


def _finish_index(folder: Path, index: str) -> None:
    # py-spy comes as its makers have built it. Its SBOM lists the Rust code within, with licences.
    (py_spy,) = ROOT.glob(".venv-py-spy/lib/*/site-packages/py_spy-*.dist-info")
    index += f"\nIt also holds {py_spy.stem}, from PyPI.\n"
    shutil.copyfile(py_spy / "licenses/LICENSE", folder / "py-spy")
    shutil.copyfile(py_spy / "sboms/py-spy.cyclonedx.json", folder / "py-spy.cyclonedx.json")
    (folder / "README").write_text(index)


def add_common_licences(folder: Path) -> None:
    """Debian's files only point to the longer licences, which another system may not have."""
    text = "".join(path.read_text() for path in folder.iterdir())
    for common in Path("/usr/share/common-licenses").iterdir():
        if re.search(re.escape(str(common)) + r"(?![-\w]|\.\d)", text):
            shutil.copyfile(common, folder / common.name)


def add_nanobind_licences(folder: Path) -> None:
    """The Python module holds nanobind, and the hash map that comes with that."""
    nanobind = metadata.distribution("nanobind")
    (folder / "nanobind").write_text(str(nanobind.read_text("licenses/LICENSE")))
    header = Path(str(nanobind.locate_file("nanobind/ext/robin_map/include/tsl/robin_map.h")))
    (folder / "robin-map").write_text("".join(header.read_text().partition("*/\n")[:2]))
