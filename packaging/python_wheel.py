"""Makes a wheel: that of `pip wheel .`, with the bundled libraries and no second build."""

import contextlib
import io
import re
import shutil
import sys
from pathlib import Path

from scikit_build_core.build import prepare_metadata_for_build_wheel

from bundle import OPTIONAL
from licences import add_nanobind_licences
from staging import ROOT, Build, run, set_run_path


def _add_package(build: Build, built: Path, prefix: Path, package: Path) -> Path:
    """Returns the native module."""
    shutil.copytree(built, package, ignore=shutil.ignore_patterns("__pycache__"))
    inner = package / "_prefix"
    for folder in "bin", "libexec", "lib/platoon", "share/platoon":
        shutil.copytree(prefix / folder, inner / folder)
    shutil.copy(prefix / "lib/libplatoon.so.0", inner / "lib")  # a wheel can hold no links

    (module,) = package.glob("_native.*.so")
    run(build.strip, module)
    set_run_path(module, inner / "lib")
    return module


def _add_metadata(build: Build, prefix: Path, module: Path, tree: Path) -> Path:
    with contextlib.chdir(ROOT), contextlib.redirect_stdout(io.StringIO()):
        info: Path = tree / prepare_metadata_for_build_wheel(str(tree))
    if module.name == "_native.abi3.so":
        tag = "cp312-abi3"  # nanobind has the stable ABI from this version
    else:
        version = module.name.split("-")[1]  # as in _native.cpython-311-x86_64-linux-gnu.so
        tag = f"cp{version}-cp{version}"
    (info / "WHEEL").write_text(
        "Wheel-Version: 1.0\nGenerator: scripts/package\nRoot-Is-Purelib: false\n"
        f"Tag: {tag}-linux_{build.machine}\n"
    )
    shutil.copytree(prefix / "share/doc/platoon/licences", info / "licenses", dirs_exist_ok=True)
    add_nanobind_licences(info / "licenses")
    return info


def make_wheel(build: Build, package: Path, prefix: Path, work: Path, output: Path) -> Path:
    """`package` is one of the build's Python packages, and `prefix` is the tarball's."""
    tree = work / "tree"
    module = _add_package(build, package, prefix, tree / "platoon")
    info = _add_metadata(build, prefix, module, tree)
    # pip puts these under the environment's own prefix, where man and the shells look.
    for folder in "share/man", "share/bash-completion", "share/zsh":
        shutil.copytree(prefix / folder, info.with_suffix(".data") / "data" / folder)
    run(sys.executable, "-m", "wheel", "pack", "--dest-dir", work, tree)

    # Nothing is left to bundle. auditwheel checks that, and finds the oldest platform that will do.
    excluded = [f"--exclude={name}" for name in OPTIONAL]
    repair = [sys.executable, "-m", "auditwheel", "repair", "--patcher=none", *excluded]
    run(*repair, "--wheel-dir", work / "tagged", *work.glob("*.whl"))
    (wheel,) = work.glob("tagged/*.whl")
    if build.sysroot:
        if min(int(minor) for minor in re.findall(r"manylinux_2_(\d+)", wheel.name)) > 28:
            sys.exit(f"scripts/package: {wheel.name} needs a newer system than glibc 2.28")
        # It may happen to need less, but nothing older has been built for or tested.
        retag = ["tags", "--remove", f"--platform-tag=manylinux_2_28_{build.machine}", wheel]
        wheel = wheel.with_name(run(sys.executable, "-m", "wheel", *retag).strip())
    return Path(shutil.move(wheel, output / wheel.name))
