"""Turns a finished build into the three packages. scripts/package runs it."""

import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path

from bundle import bundle_libraries
from deb import make_deb
from licences import add_common_licences, write_licences
from python_wheel import make_wheel
from staging import ROOT, Build, run


def add_manual(prefix: Path) -> None:
    folder = prefix / "share/doc/platoon"
    shutil.copytree(ROOT / "docs", folder / "docs", copy_function=shutil.copyfile)
    (folder / "docs").chmod(0o755)  # whatever the checkout's is
    for name in "README.md", "LICENSE":
        shutil.copyfile(ROOT / name, folder / name)


def make_tarball(prefix: Path, output: Path) -> Path:
    tarball = output / f"{prefix.name}.tar.gz"
    anonymous = ["--owner=0", "--group=0", "--numeric-owner", "--mode=u=rwX,go=rX"]
    run("tar", "-czf", tarball, "--sort=name", *anonymous, "-C", prefix.parent, prefix.name)
    return tarball


def make_packages(build: Build, work: Path, output: Path) -> list[Path]:
    system = work / "deb"
    build.install(system / "usr")
    add_manual(system / "usr")

    portable = work / f"platoon-{build.version}-linux-{platform.machine()}"
    shutil.copytree(system / "usr", portable, symlinks=True)
    licences = portable / "share/doc/platoon/licences"
    write_licences(licences, bundle_libraries(portable))
    add_common_licences(licences)

    return [
        make_deb(system, build.version, output),
        make_tarball(portable, output),
        make_wheel(build, portable, work / "wheel", output),
    ]


def main() -> None:
    build_folder, output = (Path(word).resolve() for word in sys.argv[1:])
    build = Build(build_folder)
    output.mkdir(parents=True, exist_ok=True)
    os.umask(0o022)
    with tempfile.TemporaryDirectory() as work:
        for package in make_packages(build, Path(work), output):
            print(f"{package} ({package.stat().st_size / 1e6:.1f} MB)")


if __name__ == "__main__":
    main()
