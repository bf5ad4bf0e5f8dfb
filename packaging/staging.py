"""The build that the packages are made from, and the tools that act on its installed files."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def run(*command: object, cwd: Path | None = None) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, cwd=cwd, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{result.stderr}scripts/package: this failed: {shlex.join(words)}")
    return result.stdout


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())


def dynamic_binaries(folder: Path) -> list[Path]:
    """Programs and libraries, less the static ones, which are sent to hosts."""
    binaries = [path for path in files_in(folder) if path.read_bytes().startswith(b"\x7fELF")]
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
        self.python_package = folder / "python/platoon"
        if not any(self.python_package.glob("_native.*.so")):
            sys.exit(
                f"scripts/package: {folder} has no Python module; "
                "configure it with -DPLATOON_BUILD_PYTHON=ON, and build it"
            )
        cache = (folder / "CMakeCache.txt").read_text()
        settings = dict(re.findall(r"^(\w+):\w+=(.*)$", cache, re.MULTILINE))
        if settings["CMAKE_INSTALL_LIBDIR"] != "lib":
            sys.exit(f"scripts/package: configure {folder} with -DCMAKE_INSTALL_LIBDIR=lib")
        self.version: str = settings["CMAKE_PROJECT_VERSION"]

    def install(self, prefix: Path) -> None:
        # The one component is everything. Naming it spares the manifest of the user's own install.
        everything = ["--component", "Unspecified"]
        run("cmake", "--install", self.folder, *everything, "--strip", "--prefix", prefix)
        # CMake strips only what it has built.
        run("strip", prefix / "libexec/platoon/py-spy")
