"""--ship-env and `platoon envs`, with hosts that have no Python."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support.bare_hosts import SYSTEM_PYTHON, activate, make_venv
from support.hosts import run
from support.launcher import python, wait_until

ROOT = Path(__file__).parent.parent.parent
SHIP = ["run", "--cpu", "--ship-env"]
SHOW = python("import installed, sqlite3, ssl, sys; print(installed.VALUE, sys.prefix)")


@pytest.fixture
def site(bare):
    site = make_venv(bare.folder / ".venv")
    activate(bare.launcher, bare.folder / ".venv")
    (site / "installed.py").write_text("VALUE = 1\n")
    bare.launcher.write(".gitignore", ".venv\n")
    return site


def copied(result):
    return re.findall(r"copying (.*) of the environment .* to (\w+)", result.err)


def test_it_is_copied_once_and_then_only_its_changes(bare, site):
    bare.add("a", "b", has_python=False)
    assert bare.run("run", "--cpu", *SHOW).code == 2
    first = bare.succeed(*SHIP, *SHOW)
    assert sorted(host for _, host in copied(first)) == ["a", "b"]
    assert first.lines_of(1)[0].startswith(f"1 {bare.cache}/platoon/environments/")

    (site / "__pycache__").mkdir()
    (site / "__pycache__/other.pyc").write_text("compiled")
    assert copied(bare.succeed(*SHIP, *SHOW)) == []

    # With the same size and time, as another version of a conda package may have.
    before = (site / "installed.py").stat()
    (site / "installed.py").write_text("VALUE = 2\n")
    os.utime(site / "installed.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    changed = bare.succeed(*SHIP, *SHOW)
    assert {size for size, _ in copied(changed)} == {"1 KiB"}
    assert changed.lines_of(0)[0].startswith("2 ")
    assert changed.lines_of(0)[0].split()[1] != first.lines_of(0)[0].split()[1]


def test_every_way_to_name_its_python_leads_to_the_copy(bare, site):
    bare.add("a", has_python=False)
    tool = bare.folder / ".venv/bin/tool"
    tool.write_text(f"#!{bare.folder}/.venv/bin/python\nimport installed; print('ran')\n")
    tool.chmod(0o755)
    bare.launcher.write("lstm_worker.py", "import installed; print('ran')")
    code = "import installed; print('ran')"
    script = f'python -c "{code}" && test -x "$VIRTUAL_ENV/bin/tool"'
    for command in (["lstm"], ["--", "tool"], ["--", "sh", "-c", script]):
        assert bare.succeed(*SHIP, "--sync", *command).lines_of(0) == ["ran"]
    inactive = {"PATH": "/usr/bin:/bin", "VIRTUAL_ENV": ""}
    for command in ([".venv/bin/python", "-c", code], ["./.venv/bin/tool"]):
        assert bare.succeed(*SHIP, "--", *command, env=inactive).lines_of(0) == ["ran"]
    assert len(bare.environments()["a"]) == 1


def test_editable_packages_come_without_their_projects_data(bare, site):
    library = bare.folder.parent / "library"
    for path in ("pyproject.toml", "shared/__init__.py", "data/large.bin"):
        (library / path).parent.mkdir(parents=True, exist_ok=True)
        (library / path).write_text("")
    (bare.folder / "src").mkdir()
    (site / "editable.pth").write_text(f"{library}\n{bare.folder}/src\n")
    bare.add("a", has_python=False)
    show = python(
        "import own, os, shared\n"
        "print(own.VALUE, os.path.dirname(own.__file__), *os.listdir(shared.__path__[0] + '/..'))"
    )
    there = bare.cache / "project"
    for value in (1, 22):
        bare.launcher.write("src/own.py", f"VALUE = {value}")
        result = bare.succeed(*SHIP, "--sync", f"--workdir={there}", *show)
        assert result.lines_of(0) == [f"{value} {there}/src shared"]
    assert copied(result) == []
    assert "/copies/" in bare.succeed(*SHIP, "--snapshot", *show).lines_of(0)[0]
    assert "/environments/" in bare.succeed(*SHIP, *show).lines_of(0)[0]


def test_a_library_that_the_host_lacks_comes_too(bare, site):
    a, _ = bare.add("a", "b", has_python=False)
    (library,) = Path("/usr/lib").glob("*/libsqlite3.so.0")
    a.replace(str(library.resolve()), "")
    show = python(
        "import sqlite3\n"
        "line = next(line for line in open('/proc/self/maps') if 'libsqlite3' in line)\n"
        "print('/environments/' in line)"
    )
    result = bare.succeed(*SHIP, *show)
    assert (result.lines_of(0), result.lines_of(1)) == (["True"], ["False"])


def test_a_host_that_sees_the_environment_uses_it_in_place(bare, site, cluster):
    cluster.add("shares")
    result = bare.succeed(*SHIP, "-H", "shares,localhost", *SHOW)
    assert result.lines_of(0) == result.lines_of(1) == [f"1 {bare.folder}/.venv"]


def test_hosts_that_share_a_home_get_one_copy(bare, site, cluster):
    for host in cluster.add("a", "b", "c"):
        host.hide(bare.folder / ".venv")
    assert len(copied(bare.succeed(*SHIP, "-H", "a,b,c", *SHOW))) == 1


def test_a_host_that_cannot_run_or_hold_it_is_named_before_any_worker_starts(bare, site):
    _, b = bare.add("a", "b", has_python=False)
    with (site / "weights").open("w") as sparse:
        sparse.truncate(100 << 20)
    b.run("mount", "-o", "remount,size=60m", bare.cache)
    full = bare.run(*SHIP, *SHOW)
    assert (full.code, full.out) == (3, "")
    assert re.search(
        r"b: --ship-env failed: it needs \d+ MiB in .*, where \d+ MiB is free", full.err
    )

    program = Path("/bin/true").read_bytes()
    (site / "new.so").write_bytes(program.replace(b"GLIBC_2.34", b"GLIBC_2.99"))
    for command in (SHIP, ["doctor", "--cpu", "--ship-env"]):
        old = bare.run(*command, *SHOW)
        assert old.code != 0
        assert re.search(r"new.so needs glibc 2.99, and it has 2.\d\d", old.out + old.err)
    (site / "new.so").unlink()
    other = bare.run(*SHIP, "-Ha", "--rsh=sh -c 'exec ssh {host} setarch i686 $0'", *SHOW)
    assert "that is for x86_64, and its processor is i686" in other.err


def test_a_copy_that_is_cut_short_is_not_used_but_resumed(bare, site):
    (a,) = bare.add("a", has_python=False)
    bare.succeed("run", "--cpu", "--", "true")
    (site / "a_first").write_bytes(os.urandom(3 << 20))
    (site / "b_second").write_bytes(os.urandom(30 << 20))
    limit = ["dev", a.link, "root", "tbf", "rate", "40mbit", "burst", "64k", "limit", "256k"]
    run("tc", "qdisc", "add", *limit)
    job = bare.start(*SHIP, *SHOW)
    store = bare.on("a", bare.cache / "platoon/environments")
    wait_until(lambda: list(store.glob(f"*.draft/root{site}/b_second")))
    job.process.send_signal(signal.SIGINT)
    stopped = job.finish()
    assert stopped.out == ""
    run("tc", "qdisc", "delete", *limit[:3])
    assert [one["from"] for one in bare.environments()["a"]] == [None]
    ((whole, _),) = copied(stopped)
    result = bare.succeed(*SHIP, *SHOW)
    assert int(copied(result)[0][0].split()[0]) <= int(whole.split()[0]) - 3
    (copy,) = store.glob(f"*/root{site}/b_second")
    assert copy.read_bytes() == (site / "b_second").read_bytes()


def test_clearing_spares_what_a_job_is_using_and_old_versions_go(bare, site, jobs):
    bare.add("a", has_python=False)
    assert "No host has" in bare.succeed("envs").out
    assert bare.run("doctor", "--cpu", "--ship-env", *SHOW).code == 0
    job = bare.succeed(*SHIP, "--detach", "--", "sleep", "1000").out.strip()
    for value in range(4):
        (site / "installed.py").write_text(f"VALUE = {value + 2}\n")
        bare.succeed(*SHIP, *SHOW)
    wait_until(lambda: len(bare.environments()["a"]) == 4)
    assert f"head:{bare.folder}/.venv" in bare.succeed("envs").out
    states = [one["state"] for one in bare.environments("--clear")["a"]]
    assert states == ["removed"] * 3 + ["in use"]
    bare.succeed("stop", job)
    bare.succeed("envs", "--clear")
    assert list(bare.on("a", bare.cache / "platoon/environments").iterdir()) == []


def test_an_image_and_an_environment_exclude_each_other(bare):
    assert "give one" in bare.run("run", "--dry-run", "--ship-env", "--container=x").err
    bare.launcher.write(".platoonrc", "[platoon]\nship-env = yes\n")
    assert re.search(r"ship-env +false", bare.succeed("run", "--dry-run", "--container=x").out)


@pytest.mark.full
def test_a_venv_over_condas_python(bare):
    tools = (ROOT / ".venv-tools").resolve()
    (make_venv(bare.folder / ".venv", tools / "bin/python") / "installed.py").write_text(
        "VALUE = 1"
    )
    activate(bare.launcher, bare.folder / ".venv")
    bare.add("a", hidden=[tools], has_python=False)
    assert bare.succeed(*SHIP, *SHOW).lines_of(0)[0].startswith("1 ")


@pytest.mark.full
@pytest.mark.parametrize("link_mode", ["copy", "symlink"])
def test_an_environment_of_uvs_with_an_editable_package(bare, link_mode):
    tools = (ROOT / ".venv-tools").resolve()
    library = bare.folder.parent / "library"
    (library / "shared").mkdir(parents=True)
    (library / "shared/__init__.py").write_text("VALUE = 7\n")
    (library / "pyproject.toml").write_text('[project]\nname = "other-name"\nversion = "1"\n')
    env = os.environ | {"UV_CACHE_DIR": str(bare.folder.parent / "cache"), "UV_OFFLINE": "1"}
    uv = [tools / "bin/uv", "--quiet", "--directory", bare.folder]
    subprocess.run([*uv, "venv", "--python", SYSTEM_PYTHON], env=env, check=True)
    (site,) = bare.folder.glob(".venv/lib/*/site-packages")
    for name in ("setuptools*", "_distutils_hack"):
        for package in tools.glob(f"lib/python3.??/site-packages/{name}"):
            shutil.copytree(package, site / package.name)
    install = [*uv, "pip", "install", "--no-build-isolation", f"--link-mode={link_mode}"]
    subprocess.run([*install, "-e", library], env=env, check=True)
    subprocess.run([*install, *ROOT.glob(".cache/wheels/numpy-*-cp311-*.whl")], env=env, check=True)
    activate(bare.launcher, bare.folder / ".venv")
    bare.add("a", hidden=[tools], has_python=False)
    result = bare.succeed(*SHIP, *python("import numpy, shared; print(shared.VALUE)"))
    assert result.lines_of(0) == ["7"]


@pytest.mark.full
def test_a_conda_environment_works_from_its_new_place(bare):
    prefix = (ROOT / ".venv-tools").resolve()
    bare.add("a", hidden=[prefix], has_python=False)
    env = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "CONDA_PREFIX": str(prefix)}
    # conda has written this path into a library.
    script = "import os, ssl; assert os.path.isfile(ssl.get_default_verify_paths().cafile)"
    bare.succeed(*SHIP, *python(script), env=env)
    assert "usage" in bare.succeed(*SHIP, "--", "conda-pack", "--help", env=env).out


def test_torchruns_own_arguments_lead_into_the_copy_too(bare, site):
    (site / "tool.py").write_text("import sys; print(sys.argv[1])")
    bare.add("a", has_python=False)
    line = ["torchrun", "--cpu", "--ship-env", "--nproc-per-node=2", site / "tool.py"]
    assert bare.succeed(*line, "${local_rank}").lines_of(1) == ["1"]
