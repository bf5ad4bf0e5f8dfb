"""What a snapshot holds, how it reaches the hosts, and where a job's files end up."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.launcher import wait_until

# The start of a script that stays until the test lets it go on.
PAUSE = 'touch "$BOARD/paused"; until [ -e "$BOARD/go" ]; do sleep 0.02; done; '


class Project:
    """A git repository, and jobs with a snapshot of it."""

    def __init__(self, lab):
        self.lab = lab
        self.top = lab.folder = lab.home / "code" / "model"
        self.state = lab.home / ".local/state/platoon"
        self.top.mkdir(parents=True)
        lab.env["BOARD"] = str(lab.board)
        self.git("init", "-q")

    def git(self, *words, folder=None):
        who = ["-c", "user.name=t", "-c", "user.email=t@localhost"]
        command = ["git", "-C", folder or self.top, *who, *words]
        return subprocess.check_output(command, env=self.lab.launcher.env, text=True).strip()

    def write(self, files):
        for name, text in files.items():
            (self.top / name).parent.mkdir(parents=True, exist_ok=True)
            (self.top / name).write_text(text)

    def commit(self, folder=None):
        self.git("add", "-A", folder=folder)
        self.git("commit", "-qm", "Work", folder=folder)

    def run(self, script, *options, **how):
        return self.lab.succeed("run", "--cpu", "--snapshot", *options, *shell(script), **how)

    def submit_held(self, *arguments):
        """The job starts at `finish`."""
        first = self.lab.detach("first", "--cpu")
        return self.lab.succeed("submit", "--cpu", "--after", first, *arguments).out.strip()

    def finish(self, job):
        """Waits for the job's success, and returns what its workers have printed."""
        self.lab.end("first")
        wait_until(lambda: self.lab.ps(job)["state"] in ("succeeded", "failed"))
        logs = Path(self.lab.ps(job)["logs"])
        assert self.lab.ps(job)["state"] == "succeeded", (logs / "launcher.log").read_text()
        return "".join(path.read_text() for path in sorted(logs.rglob("*.out")))

    def stored(self, folder="snapshots/taken"):
        return sorted((self.state / folder).iterdir())


@pytest.fixture
def project(lab):
    return Project(lab)


def shell(script):
    return ["--", "sh", "-ec", script]


def make_old(path, days):
    os.utime(path, (time.time() - days * 86400,) * 2)


def test_a_queued_job_runs_the_files_as_they_were_submitted(project, lab):
    odd = "-odd \n\udcff*"
    project.write({".gitignore": "*.cfg\n", "kept.cfg": "tracked ", "gone": "gone ", "lib/a": "a "})
    project.write({"main": '#!/bin/sh\ncat "$@" kept.cfg gone lib/a near far outside ./-odd*\n'})
    (project.top / "main").chmod(0o755)
    project.git("add", "-f", "kept.cfg")
    project.git("init", "-q", "lib")
    project.commit(project.top / "lib")
    project.commit()
    project.write({"new": "untracked ", odd: "odd", "../beside": "beside "})
    (project.top / "near").symlink_to("lib/a")
    (project.top / "far").symlink_to(project.top / "lib/a")
    (project.top / "outside").symlink_to("../beside")
    job = project.submit_held("-e", "TOKEN=hush", "--", project.top / "main", project.top / "new")
    project.write(dict.fromkeys(["main", "kept.cfg", "new", "lib/a", odd], "later"))
    (project.top / "gone").unlink()
    assert project.finish(job) == "untracked tracked gone a a a beside odd"

    record = lab.record(job)
    (file,) = project.stored()
    commit = project.git("rev-parse", "HEAD")
    assert record["code"] == {
        "commit": commit,
        "dirty": True,
        "snapshot": file.name,
        "folder": None,
    }
    assert "hush" not in json.dumps(record)
    assert project.stored("copies") == []
    for private in (file, project.state / "snapshots", project.state / "copies"):
        assert private.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("has_git", [True, False])
def test_ignored_paths_lead_to_the_real_project(project, has_git):
    if not has_git:
        shutil.rmtree(project.top / ".git")
    rules = "data/raw/\ndata\n*.npy\n!small.npy\ncheckpoints/\n/out/plots/\nlogs/*\n"
    rules += "!logs/.gitkeep\n.env\nruns\ntry_*/\ndist/\nresult\n"
    project.write({".gitignore": rules, "logs/.gitkeep": ""})
    project.write(dict.fromkeys(["data/x", "sub/big.npy", "sub/small.npy", "../shared/x"], "old "))
    project.write({"env/pyvenv.cfg": "old "})
    script = """
        cat data/x sub/big.npy sub/small.npy sub/later.npy env/pyvenv.cfg ../shared/x
        python3 -c 'import os; os.makedirs("checkpoints", exist_ok=True)'
        mkdir -p out/plots runs/1 try_1
        for folder in checkpoints out/plots logs runs/1 try_1; do echo made >$folder/file; done
        (cd "$0"; cat checkpoints/file out/plots/file logs/file >/dev/null)
        echo 1 >result; echo 1 >.env; rm result .env
    """
    job = project.submit_held(*shell(script), project.top)
    changed = ["data/x", "sub/big.npy", "sub/small.npy", "sub/later.npy", "env/pyvenv.cfg"]
    project.write(dict.fromkeys(changed, "new "))
    assert project.finish(job) == "new new old new new old "
    for folder in ("checkpoints", "out/plots", "logs", "runs/1", "try_1"):
        assert (project.top / folder / "file").read_text() == "made\n"
    assert not any((project.top / name).exists() for name in ("dist", ".env", "result"))
    assert project.stored("copies") == []


def test_a_folder_that_would_replace_a_result_stays_in_the_copy(project, lab):
    project.write({".gitignore": "runs\n"})
    job = lab.start("run", "--cpu", "--snapshot", *shell(PAUSE + "mkdir runs; echo job >runs/a"))
    wait_until((lab.board / "paused").exists)
    project.write({"runs/a": "other"})
    (lab.board / "go").touch()
    assert ": runs/a" in job.finish().err
    assert (project.top / "runs/a").read_text() == "other"
    assert Path(lab.record("sh")["code"]["folder"], "runs/a").read_text() == "job\n"


def test_written_files_stay_in_the_copy_through_restarts_and_reruns(project, lab):
    project.write({"main": "echo x >>count; [ $(wc -l <count) = 3 ]"})
    failed = lab.run("run", "--cpu", "--snapshot", "--max-restarts=1", *shell(". ./main"))
    copy = Path(lab.record("sh")["code"]["folder"])
    assert failed.code == 1
    assert f"the job wrote 1 file in {copy} on head: count" in failed.err
    project.write({"main": "exit 9"})
    assert str(copy) in lab.succeed("rerun", "sh").err
    assert (copy / "count").read_text() == "x\n" * 3
    assert str(copy) in Path(lab.ps("sh")["logs"], "launcher.log").read_text()
    assert not (project.top / "count").exists()

    project.stored()[0].unlink()
    assert "has been removed; start the job anew" in lab.run("rerun", "sh").err


def test_no_run_of_a_sweep_sees_what_another_has_written(project, lab):
    project.write({"a": "aaa", "b": "bbb"})
    script = """
        [ "$(cat a b)$(ls -I PLATOON_LOGS | xargs)" = "aaabbba b" ] && [ ! -x a ] || exit 1
        case $0 in
          2) printf X 1<>a;; 4) cp -p b a;; 6) rm b;; 7) chmod +x a;; 8) mkdir c;; 9) touch ../up;;
        esac
    """
    result = lab.succeed(
        "sweep", "--cpu", "--max-parallel=1", "--each=n=1..11", *shell(script), "{n}"
    )
    sweep = lab.ps("sh")
    copies = project.stored("copies")
    assert [copy.name for copy in copies] == [f"{sweep['id']}.{n}" for n in (2, 4, 9)]
    assert [(copy / "model/a").read_text() for copy in copies] == ["Xaa", "bbb", "aaa"]
    for copy in copies:
        assert str(copy) in result.err
        assert str(copy) in Path(sweep["logs"], "launcher.log").read_text()
    assert len(project.stored("snapshots/unused")) == 1


def test_hosts_that_share_no_files_get_the_snapshot_once(project, lab):
    project.write({".gitignore": "data/\nout/\n", "sub/value": "old", "sub/big": "x" * 3_000_000})
    hosts = lab.cluster.add("h1", "h2")
    remote_state = lab.cluster.home / ".local"
    remote_state.mkdir()
    for host in hosts:
        host.hide(project.top.parent)
        host.hide(remote_state)
        data = project.top / "data"
        host.run("sh", "-c", 'mkdir -p "$0"; hostname >"$0/name"', data)
    script = '[ $(cat value) = old ] && [ $(cat ../data/name) = $(hostname) ]; cp big out/"$0"'
    options = ["--cpu", "-H", "h1,h2", "--each=n=1..6"]
    lab.succeed("sweep", *options, *shell(script), "{n}", cwd=project.top / "sub")
    results = [host.run("ls", project.top / "sub/out").split() for host in hosts]
    assert sorted(results[0] + results[1]) == list("123456")

    result = project.run("hostname >mine", "-H", "h1,h2")
    copy = lab.record("sh")["code"]["folder"]
    assert f"in {copy} on h1, h2: mine" in result.err
    for host in hosts:
        assert host.run("cat", f"{copy}/mine") == f"{host.name}\n"
        received = host.run("ls", remote_state / "state/platoon/snapshots/received").split()
        assert received == [project.stored()[0].name]


def test_hosts_that_share_a_home_share_the_copy(project, lab):
    project.write({f"file{n}": "text" for n in range(200)})
    lab.cluster.add("h1", "h2", "h3")
    copies = lab.cluster.home / ".local/state/platoon/copies"
    assert project.run("cat file199", "-H", "h1,h2,h3", "--quiet").err == ""
    assert list(copies.iterdir()) == []
    result = project.run("touch rank$RANK", "-H", "h1,h2,h3")
    assert result.err.count("the job wrote 3 files") == 1
    assert len(list(copies.glob("*/model/rank*"))) == 3


def test_workdir_names_the_project_or_with_sync_its_place(project, lab):
    project.write({".gitignore": "out/\n", "top": "top", "sub/value": "value"})
    script = 'cat value ../top; echo " ${PWD#*/copies/*/}"'
    result = project.run(script, "--workdir", project.top / "sub", cwd=lab.board)
    assert result.lines_of(0) == ["valuetop model/sub"]

    place = lab.home / "place"
    project.run("cp top out/", "--sync", "--workdir", place)
    assert [path.name for path in place.rglob("*")] == ["out", "top"]

    refusal = lab.run("run", "--cpu", "--snapshot", "--workdir=/nowhere", "--", "true")
    assert refusal.code == 2
    assert "add --sync" in refusal.err


def test_the_controller_runs_from_the_snapshot(project, lab):
    note = 'import os; open(os.environ["BOARD"] + "/{}", "w").write(open("value").read())'
    project.write({f"x_{role}.py": note.format(role) for role in ("worker", "controller")})
    project.write({"value": "old"})
    job = project.submit_held("x")
    project.write({"value": "new"})
    (project.top / "x_controller.py").unlink()
    project.finish(job)
    assert [(lab.board / role).read_text() for role in ("worker", "controller")] == ["old", "old"]


EDITABLE_LAYOUTS = {
    "path file": ("src/pkg", "package_dir={'': 'src'}", []),
    "finder": ("lib", "package_dir={'pkg': 'lib'}", []),
    "links": ("pkg", "", ["--config-settings=editable_mode=strict"]),
}


@pytest.mark.parametrize(
    "layout", ["finder", *(pytest.param(x, marks=pytest.mark.full) for x in ("path file", "links"))]
)
def test_an_editable_install_imports_the_snapshot(project, layout):
    folder, where, settings = EDITABLE_LAYOUTS[layout]
    modules = [f"{folder}/__init__.py", f"{folder}/part.py", "extra/helper.py"]
    project.write(dict.fromkeys(modules, "age = 'old'"))
    project.write(
        {
            ".gitignore": "build/\n*.egg-info/\n",
            "pyproject.toml": "[build-system]\nrequires = []\n"
            "build-backend = 'setuptools.build_meta'",
            "setup.py": "from setuptools import setup\n"
            f"setup(name='pkg', packages=['pkg'], {where})",
            "../site/sitecustomize.py": "import builtins; builtins.site_has_run = True",
            "bin/main.py": "import os, pkg.part, helper\n"
            "print(pkg.age, pkg.part.age, helper.age, site_has_run, os.environ['UV_NO_SYNC'])",
        }
    )
    python = project.top / ".venv/bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", python.parents[1]], check=True)
    install = ["pip", "install", "--no-index", "--no-build-isolation", *settings, "-e", project.top]
    tools = {"PYTHONPATH": str(Path(pytest.__file__).parents[1]), "HOME": str(project.lab.home)}
    subprocess.run([python, "-m", *install], env=tools, check=True)

    path = f"PYTHONPATH={project.top}/extra:{project.top.parent}/site"
    job = project.submit_held("-e", path, "--", python, "bin/main.py")
    project.write(dict.fromkeys(modules, "age = 'newer'"))
    if layout != "links":
        shutil.rmtree(project.top / folder)
    assert project.finish(job) == "old old old True 1\n"


def test_equal_snapshots_are_stored_once_and_hold_no_logs(project, lab):
    project.write({"main": "code"})
    project.run("true", "--log-dir=first")
    os.utime(project.top / "main", (1, 1))
    project.run("true", "--log-dir=.")
    project.run("true")
    project.run("true")
    assert len(project.stored()) == 1

    (unused,) = project.stored("snapshots/unused")
    make_old(unused, 1)
    project.write({"main": "edit"})
    project.run(f'until [ ! -e "{unused}" ]; do sleep 0.02; done')
    assert len(project.stored()) == 2


def test_a_snapshot_of_the_home_folder_holds_no_hidden_file(project, lab):
    home = lab.home / "own"
    (home / ".ssh").mkdir(parents=True)
    for name, text in {".ssh/key": "hush", ".netrc": "hush", "main": "code"}.items():
        (home / name).write_text(text)
    result = project.run("cat main .netrc", cwd=home, env={"HOME": str(home)})
    assert result.lines_of(0) == ["codehush"]
    (file,) = (home / ".local/state/platoon/snapshots/taken").iterdir()
    assert b"code" in file.read_bytes()
    assert b"hush" not in file.read_bytes()


def test_a_large_snapshot_is_refused_with_its_largest_files(project, lab):
    project.write({"main": "code", "data/huge": "", "weights": ""})
    os.truncate(project.top / "data/huge", 1 << 40)
    os.truncate(project.top / "weights", 300 << 20)
    result = lab.run("submit", "--cpu", "--", "true")
    assert result.code == 2
    assert "limit of 256 MiB" in result.err
    assert result.err.index("data/huge") < result.err.index("300 MiB  weights")
    assert lab.ps() == []
    project.write({".gitignore": "data/\nweights\n"})
    project.run("test -s weights")


def test_old_snapshots_and_abandoned_copies_go_but_results_stay(project, lab):
    project.run("touch result")
    project.run("true")
    (kept,) = project.stored("copies")
    # A job whose agent is killed leaves its copy unexamined.
    for script in ("true", "touch saved"):
        lab.run("run", "--cpu", "--snapshot", *shell(f"{script}; kill -KILL $PPID"))
    assert len(project.stored("copies")) == 3
    (used,) = project.stored()
    old = used.with_name("0" * 16)
    shutil.copy(used, old)
    for path in [
        *project.state.glob("snapshots/**/*"),
        *project.state.glob("copies/*/.platoon/open"),
    ]:
        make_old(path, 100)
    make_old(used, 1)
    project.run("true")
    assert project.stored() == [used]
    assert sorted(path.name for path in project.state.glob("copies/*/model/[rs]*")) == [
        "result",
        "saved",
    ]
    assert len(project.stored("copies")) == 2
    assert kept.exists()


def test_a_job_without_a_snapshot_records_its_commit(project, lab):
    project.write({"main": "code"})
    project.commit()
    for is_dirty in (False, True):
        job = lab.detach(f"job{is_dirty}", "--cpu")
        wait_until(lambda job=job: lab.record(job)["code"]["commit"])
        code = lab.record(job)["code"]
        assert (code["commit"], code["dirty"]) == (project.git("rev-parse", "HEAD"), is_dirty)
        assert code["snapshot"] is None
        project.write({"main": "edit"})


def test_a_stopped_job_names_its_files_and_one_that_cannot_start_leaves_none(project, lab):
    missing = lab.run("run", "--cpu", "--snapshot", "--", "./missing")
    assert missing.code == 2
    assert project.stored("copies") == []

    job = lab.succeed("submit", "--cpu", *shell("touch saved; " + PAUSE)).out.strip()
    wait_until((lab.board / "paused").exists)
    assert Path(lab.record(job)["code"]["folder"], "saved").exists()
    lab.succeed("stop", job)
    assert "on head: saved" in Path(lab.ps(job)["logs"], "launcher.log").read_text()


def test_a_new_agent_goes_on_in_the_same_copy(project, lab):
    lab.cluster.add("h1")
    script = "if [ -e saved ]; then echo resumed; else touch saved; kill -KILL $PPID; fi"
    result = project.run(script, "-H", "h1", "--max-restarts=1")
    assert result.lines_of(0) == ["resumed"]
    assert "on h1: saved" in result.err


def test_a_host_that_cannot_hold_the_copy_is_named(project, lab):
    lab.cluster.add("h1")
    (lab.cluster.home / ".local").touch()
    result = lab.run("run", "--cpu", "--snapshot", "-H", "h1", "--", "true")
    assert result.code == 3
    assert "h1: the job's copy of the project cannot be made" in result.err
    assert "XDG_STATE_HOME" in result.err
