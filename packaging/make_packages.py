"""Turns finished builds into packages. scripts/package runs it."""

import itertools
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bundle import bundle_libraries
from deb import make_deb
from licences import add_common_licences, copy_licences, write_licences
from python_wheel import make_wheel
from staging import ROOT, Build, run

SENT_TO_HOSTS = ("platoon-agent", "platoon-stacks", "py-spy", "platoon-pmix")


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


def stage(build: Build, work: Path) -> Path:
    """Returns the tarball's prefix."""
    system = "glibc2.28" if build.sysroot else "linux"
    prefix = work / f"platoon-{build.version}-{system}-{build.machine}"
    build.install(prefix)
    add_manual(prefix)
    libraries = bundle_libraries(build, prefix)
    licences = prefix / "share/doc/platoon/licences"
    if build.sysroot:
        copy_licences(licences, build.sysroot)
    else:
        write_licences(licences, libraries)
    add_common_licences(licences)
    return prefix


def carry_other_agents(prefixes: dict[Build, Path]) -> None:
    for (_, prefix), (other, source) in itertools.permutations(prefixes.items(), 2):
        folder = prefix / f"libexec/platoon/for-{other.machine}"
        folder.mkdir()
        for name in SENT_TO_HOSTS:
            shutil.copy(source / "libexec/platoon" / name, folder)


def make_packages(builds: list[Build], work: Path, output: Path) -> Iterator[Path]:
    prefixes = {build: stage(build, work) for build in builds}
    carry_other_agents(prefixes)
    for build, prefix in prefixes.items():
        if not build.sysroot:
            build.install(work / "deb/usr")
            add_manual(work / "deb/usr")
            yield make_deb(work / "deb", build.version, output)
        yield make_tarball(prefix, output)
        for package in build.python_packages:
            yield make_wheel(build, package, prefix, Path(tempfile.mkdtemp(dir=work)), output)


def main() -> None:
    output, *folders = (Path(word).resolve() for word in sys.argv[1:])
    builds = [Build(folder) for folder in folders]
    output.mkdir(parents=True, exist_ok=True)
    os.umask(0o022)
    with tempfile.TemporaryDirectory() as work:
        for package in make_packages(builds, Path(work), output):
            print(f"{package} ({package.stat().st_size / 1e6:.1f} MB)")


if __name__ == "__main__":
    main()
