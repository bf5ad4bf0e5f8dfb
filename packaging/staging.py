"""The build that the packages are made from, and the tools that act on its installed files."""

import os
import platform
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PORTABLE = ROOT / ".cache/portable"


def run(*command: object, cwd: Path | None = None) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, cwd=cwd, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{result.stderr}scripts/package: this failed: {shlex.join(words)}")
    return result.stdout


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())


def dynamic_binaries(folder: Path) -> list[Path]:
    """Programs and libraries, less the static ones and others' py-spy, which are sent to hosts."""
    binaries = [path for path in files_in(folder) if path.read_bytes().startswith(b"\x7fELF")]
    binaries = [path for path in binaries if path.name != "py-spy"]
    return [path for path in binaries if "(NEEDED)" in run("readelf", "--dynamic", path)]


def set_run_path(binary: Path, *folders: Path) -> None:
    """Has the loader search `folders` and no others, wherever they and the binary are moved."""
    run("patchelf", "--remove-rpath", binary)
    if folders:
        relative = (os.path.relpath(folder, binary.parent) for folder in folders)
        run("patchelf", "--set-rpath", ":".join(f"$ORIGIN/{path}" for path in relative), binary)


class Build:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        modules = sorted(folder.glob("python*/platoon/_native.*.so"))
        cache = (folder / "CMakeCache.txt").read_text() if modules else ""
        settings = dict(re.findall(r"^(\w+):\w+=(.*)$", cache, re.MULTILINE))
        self.machine: str = settings.get("PLATOON_MACHINE", platform.machine())
        # What packaging/make-sysroot has gathered, if this is a build of packaging/build-portable.
        self.sysroot = PORTABLE / self.machine if "PLATOON_MACHINE" in settings else None
        self.python_packages = [
            module.parent for module in modules if self.sysroot or module.parts[-3] == "python"
        ]
        if not self.python_packages:
            sys.exit(
                f"scripts/package: {folder} has no Python module; "
                "configure it with -DPLATOON_BUILD_PYTHON=ON, and build it"
            )
        if settings["CMAKE_INSTALL_LIBDIR"] != "lib":
            sys.exit(f"scripts/package: configure {folder} with -DCMAKE_INSTALL_LIBDIR=lib")
        self.version: str = settings["CMAKE_PROJECT_VERSION"]
        self.strip: str = settings["CMAKE_STRIP"]
        # The prefix of the shared libraries that it has been linked with.
        self.conda_prefix = PORTABLE / f"{self.machine}-libraries" if self.sysroot else None

    def find_library(self, name: str) -> Path:
        if self.conda_prefix:
            return self.conda_prefix / "lib" / name
        return Path(os.path.normpath(run("c++", f"-print-file-name={name}").strip()))

    def install(self, prefix: Path) -> None:
        # The one component is everything. Naming it spares the manifest of the user's own install.
        everything = ["--component", "Unspecified"]
        run("cmake", "--install", self.folder, *everything, "--strip", "--prefix", prefix)
        # CMake strips only what it has built.
        run(self.strip, prefix / "libexec/platoon/py-spy")
