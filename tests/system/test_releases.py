"""The two promises: programs written for a release keep working, and what it stored still opens.

support/releases.py describes the folder that each release has.
"""

import inspect
import json
import shutil
import signal
from pathlib import Path

import pytest

from support import releases
from support.hosts import run
from support.launcher import still_running

each_release = pytest.mark.parametrize("release", releases.RELEASES, ids=lambda path: path.name)


def each_command_of(file):
    cases = [
        pytest.param(release, command, id=f"{release.name}: {command[:60]}")
        for release in releases.RELEASES
        for command in releases.read_commands(release / file)
    ]
    assert cases
    return pytest.mark.parametrize(("release", "command"), cases)


def without_additions(new, old):
    """`new`, less the fields that `old` does not have, at any depth."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {name: without_additions(new[name], old[name]) for name in old if name in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return [without_additions(*pair) for pair in zip(new, old, strict=True)]
    return new


@each_command_of("commands.txt")
def test_a_command_answers_as_the_release_did(release, command, build_dir, tmp_path):
    stored = map(json.loads, (release / "answers.jsonl").read_text().splitlines())
    old = {answer["command"]: answer for answer in stored}[command]
    with releases.user_at_home(release, build_dir, tmp_path) as launcher:
        new = releases.answer_to(launcher, command)
    if command.startswith("platoon ps") and "--json" not in command:
        # A table may gain columns, so the old words need only appear in their order.
        old["out"] = old["out"].split()
        words = iter(new["out"].split())
        new["out"] = [word for word in old["out"] if word in words]
    assert without_additions(new, old) == old


def signatures(listing):
    parts = (line.partition("(") for line in listing.splitlines())
    return {
        name: inspect.signature(eval(f"lambda {rest[:-1]}: None")).parameters
        for name, _, rest in parts
    }


def takes_every_call_of(old, new):
    """Whether parameters `new` mean the same as `old` to each call that `old` takes."""
    for position, was in enumerate(old.values()):
        now = new.get(was.name)
        if now is None or now.kind not in (was.kind, was.POSITIONAL_OR_KEYWORD):
            return False
        if was.kind <= was.VAR_POSITIONAL and list(new).index(was.name) != position:
            return False
        if was.default not in (was.empty, now.default):
            return False
    added = (now for now in new.values() if now.name not in old)
    return all(
        now.default is not now.empty or now.kind in (now.VAR_POSITIONAL, now.VAR_KEYWORD)
        for now in added
    )


@each_release
def test_python_keeps_its_names_and_parameters(release, build_dir):
    old = signatures((release / "python-names.txt").read_text())
    new = signatures(releases.python_names(build_dir))
    assert old.keys() - new.keys() == set()
    assert [name for name in old if not takes_every_call_of(old[name], new[name])] == []


@each_release
def test_the_library_keeps_its_symbols(release, build_dir):
    old = (release / "symbols.txt").read_text().splitlines()
    assert set(old) - set(releases.symbols(build_dir)) == set()


@pytest.mark.full
@each_command_of("programs.txt")
def test_a_program_of_the_release_builds_and_runs(release, command, launcher, build_dir, tmp_path):
    source = releases.build_release(release).with_name("source")
    shutil.copytree(source, launcher.folder, dirs_exist_ok=True)
    prefix = tmp_path / "prefix"
    run("cmake", "--install", build_dir, "--component", "Unspecified", "--prefix", prefix)
    launcher.program = prefix / "bin/platoon-launcher"
    launcher.env |= {
        "PREFIX": str(prefix),
        "PKG_CONFIG_PATH": str(next(prefix.rglob("platoon.pc")).parent),
        "PYTHONPATH": str(build_dir / "python"),
        "OMP_NUM_THREADS": "1",
    }
    result = releases.run_in_shell(launcher, command, timeout=600)
    assert result.code == 0, result.out + result.err


@pytest.mark.full
@each_release
def test_a_hosts_library_may_be_older_or_newer_than_the_launcher(
    release, launcher, cluster, build_dir
):
    old = releases.build_release(release, "platoon-launcher", "platoon_python")
    cluster.add("h1", "h2")
    for launchers, librarys in (build_dir, old), (old, build_dir):
        launcher.program = launchers / "bin/platoon-launcher"
        options = ["--cpu", "-H", "h1,h2", "-e", f"PYTHONPATH={librarys}/python"]
        script = "import platoon; print(platoon.Worker().global_size)"
        assert launcher.succeed(*options, "--", "python3", "-c", script).lines_of(1) == ["2"]


@pytest.fixture
def old_job(release, launcher, jobs, cluster):
    """The id of a job that runs under the release, on two hosts. `jobs` has today's commands."""
    launcher.program = releases.build_release(release) / "bin/platoon-launcher"
    cluster.add("h1")
    job = jobs.detach("--name", "old", "-H", "localhost,h1", "--grace", "1000")
    assert Path(f"/proc/{jobs.ps(job)['launcher_pid']}/exe").resolve() == launcher.program
    return job


@pytest.mark.full
@each_release
def test_a_job_of_the_release_is_listed_followed_and_stopped(jobs, old_job):
    assert [(job["id"], job["state"]) for job in jobs.ps()] == [(old_job, "running")]
    assert jobs.succeed("ps").out.splitlines()[1].split()[:3] == [old_job, "old", "running"]
    workers = jobs.ps("old")["workers"]
    assert [(one["host"], one["state"]) for one in workers] == [
        ("head", "running"),
        ("h1", "running"),
    ]
    assert all(one["memory_mib"] is not None for one in workers)

    followers = [jobs.start("logs", "old", "--follow"), jobs.start("attach", "old")]
    jobs.tell(1, "trap 'echo saved; exit' TERM; echo step 1; sleep infinity & wait")
    for follower in followers:
        follower.wait_for("[h1:1] step 1\n")
    assert jobs.succeed("logs", "old").out == "[h1:1] step 1\n"

    jobs.succeed("stop", "old")
    assert still_running([one["pid"] for one in workers]) == []
    assert jobs.ps("old")["state"] == "stopped"
    ends = [follower.finish() for follower in followers]
    assert [end.code for end in ends] == [0, 128 + signal.SIGTERM]
    assert [end.lines_of(1) for end in ends] == [["step 1", "saved"]] * 2


@pytest.mark.full
@each_release
def test_a_job_of_the_release_is_killed_without_its_grace(jobs, old_job):
    follower = jobs.start("attach", old_job)
    jobs.tell(1, "trap '' TERM; echo deaf")
    follower.wait_for("deaf")
    jobs.succeed("stop", old_job, "--now")
    assert jobs.ps(old_job)["workers"][1]["signal"] == "SIGKILL"


@pytest.mark.full
@each_release
def test_a_job_of_the_release_takes_input_from_attach(release, launcher, jobs):
    launcher.program = releases.build_release(release) / "bin/platoon-launcher"
    jobs.detach("--stdin", "0", command=["--", "sh", "-c", "read -r name; echo $name; exit 7"])
    with launcher.write("typed", "ada\n").open() as typed:
        result = jobs.run("attach", stdin=typed)
    assert (result.code, result.lines_of(0)) == (1, ["ada"])
