"""Installing from source: with CMake, in a prefix that works wherever it is moved, and with pip."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from support.hosts import run
from support.minimal_debian import WHEELS

ROOT = Path(__file__).parents[2]
CONSUMER = ROOT / "tests/consumer"


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    # The one component is everything. Naming it spares the manifest of the user's own install.
    run("cmake", "--install", build_dir, "--component", "Unspecified", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


def assert_sums(launcher, prefix, program):
    """Runs `program` by hand and as a job, and checks that it took the prefix's library."""
    assert str(prefix) in run("ldd", program)
    assert run(program) == "1\n"
    job = launcher.succeed(
        "--cpu", "-n", "3", "--", program, program=prefix / "bin/platoon-launcher"
    )
    assert [job.lines_of(rank) for rank in range(3)] == [["6"]] * 3


def test_a_job_runs_from_the_prefix_here_and_over_ssh(launcher, cluster, prefix):
    cluster.add("h1")
    show_agent = ["sh", "-c", "readlink /proc/$PPID/exe"]
    result = launcher.succeed(
        "run", "-H", "localhost,h1", "--cpu", "--", *show_agent, program=prefix / "bin/platoon"
    )
    agent = prefix / "libexec/platoon/platoon-agent"
    assert result.lines_of(0) == [str(agent)]
    assert Path(*result.lines_of(1)).read_bytes() == agent.read_bytes()


def test_no_installed_file_points_back_at_the_build(prefix, build_dir):
    programs = [*prefix.glob("bin/*"), *prefix.glob("libexec/*/*"), *prefix.glob("lib*/*.so")]
    texts = [run("readelf", "--dynamic", path) for path in programs]
    texts += [path.read_text() for kind in ("cmake", "pc") for path in prefix.rglob(f"*.{kind}")]
    for text in texts:
        assert str(build_dir) not in text
        assert str(prefix.with_name("first")) not in text


def test_a_build_takes_no_library_from_the_working_folder(launcher):
    launcher.write("libstdc++.so.6", "not a library")
    launcher.succeed(
        "bench", "--cpu", "--", "--max-bytes", "8", program=launcher.program.with_name("platoon")
    )


def test_a_prefix_without_the_pmix_server_serves_mpich_alone(launcher, prefix, tmp_path):
    shutil.copytree(prefix, tmp_path / "lean", ignore=shutil.ignore_patterns("platoon-pmix"))
    launcher.program = tmp_path / "lean/bin/platoon-launcher"
    job = ("--cpu", "-n", "2", "--", "printenv", "PMI_RANK")
    refused = launcher.run("--framework", "openmpi", *job)
    assert (refused.code, refused.out) == (3, "")
    served = launcher.succeed("--framework", "horovod", *job)
    assert served.lines_of(1) == ["1"]
    assert all("build it with libpmix" in result.err for result in (refused, served))


def test_a_cmake_project_finds_it(launcher, prefix):
    build = launcher.folder / "build"
    run("cmake", "-S", CONSUMER, "-B", build, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)
    assert_sums(launcher, prefix, build / "sum")


def test_pkg_config_finds_it(launcher, prefix):
    (description,) = prefix.rglob("platoon.pc")
    flags = subprocess.check_output(
        ["pkg-config", "--cflags", "--libs", "platoon"],
        env=os.environ | {"PKG_CONFIG_PATH": str(description.parent)},
        text=True,
    )
    program = launcher.folder / "sum"
    run("c++", "-std=c++20", CONSUMER / "sum.cpp", "-o", program, *shlex.split(flags))
    assert_sums(launcher, prefix, program)


@pytest.fixture
def repository(tmp_path):
    """The checkout as it would be committed now."""
    folder = tmp_path / "platoon.git"
    run("git", "init", "--quiet", "--bare", folder)
    git = ["git", f"--git-dir={folder}", f"--work-tree={ROOT}", "-C", ROOT]
    run(*git, "add", "--all")
    run(*git, "-c", "user.name=Test", "-c", "user.email=test@test.invalid", "commit", "-m", "Test")
    return folder


@pytest.mark.full
def test_pip_builds_it_from_a_git_url(launcher, cluster, repository, tmp_path):
    venv = tmp_path / "venv"
    run("/usr/bin/python3", "-m", "venv", venv)
    # pip clones into a new folder each time. With these, ccache still sees the same commands.
    cached = [f"TMPDIR={tmp_path}", f"CCACHE_BASEDIR={tmp_path}", "SKBUILD_BUILD_DIR=build"]
    cached += ["CXX=c++", "CMAKE_ARGS=-DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DPLATOON_WERROR=ON"]
    offline = ["--no-index", "--no-cache-dir", "--find-links", WHEELS]
    run("env", *cached, venv / "bin/pip", "install", *offline, f"git+file://{repository}")

    script = """if True:
        import numpy, platoon
        print(platoon.Worker().all_reduce(numpy.ones(1000, int), "sum")[-1], platoon.__file__)
    """
    cluster.add("h1")
    launcher.program = venv / "bin/platoon"
    launcher.env["PATH"] = f"{venv}/bin:/usr/bin"
    job = launcher.succeed("run", "--cpu", "-H", "localhost:1,h1:1", "--", "python", "-c", script)
    (package,) = venv.glob("lib/*/site-packages/platoon")
    assert job.lines_of(0) == job.lines_of(1) == [f"2 {package}/__init__.py"]
    launcher.succeed("bench", "--cpu", "-n", "2", "--", "--max-bytes", "8")
    for name in "man/man1/platoon.1", "bash-completion/completions/platoon":
        assert (venv / "share" / name).is_file()


def test_setup_names_what_to_install_on_a_system_without_apt(launcher):
    for tool in "cat", "dirname", "id":
        (launcher.tools / tool).symlink_to(shutil.which(tool))
    result = launcher.run(program=ROOT / "scripts/setup", env={"PATH": str(launcher.tools)})
    assert result.code == 1 and "which this system lacks" in result.err
    for need in "C++20", "CMake 3.25", "ZeroMQ", "libssh2", "UCX", "docs/install.md":
        assert need in result.err
