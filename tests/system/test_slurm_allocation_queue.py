"""`submit` and `sweep` inside an allocation of a real Slurm."""

import shlex

import pytest

from support.launcher import wait_until
from support.slurm_lab import await_slurm, marks, saver

pytestmark = pytest.mark.full


@pytest.fixture
def user(slurm_user):
    return slurm_user


def batch(user, request, *arguments, start="exec", end=""):
    command = shlex.join(map(str, [user.program, *arguments]))
    user.launcher.write("job.sh", f"#!/bin/sh\n{start} {command} >out 2>err\n{end}\n")
    result = user.launcher.succeed("--parsable", *request.split(), "job.sh", program="sbatch")
    return result.out.strip()


@pytest.mark.parametrize("tool", ["salloc", "sbatch"])
@pytest.mark.parametrize(
    ("asked", "options"), [("-N2 --gres=gpu:2", []), ("-N2 --ntasks-per-node=2", ["--cpu"])]
)
def test_a_sweep_packs_its_runs_into_the_allocation(site, user, tool, asked, options):
    sweep = ["sweep", *options, "--each", "n=1,2,3,4,5,6", *user.job("r{n}")]
    if tool == "salloc":
        user.launcher.start(*asked.split(), user.program, *sweep, program="salloc")
    else:
        batch(user, asked, *sweep)
    places = [user.places(f"r{n}")[0] for n in range(1, 5)]
    assert sorted(place[:2] for place in places) == ["h1", "h1", "h2", "h2"]
    assert options or len(set(places)) == 4
    assert site.ask("squeue", "-hs", "-o", "%j").split().count("platoon") == 2
    assert len(user.started()) == 4
    for n in range(1, 7):
        user.end(f"r{n}")
    await_slurm(site)
    assert user.ps()[0]["sweep"]["runs"] == {"succeeded": 6}


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("end", ["scancel", "time limit"])
def test_runs_save_when_slurm_ends_their_allocation(site, user, nodes, end):
    sweep = ["sweep", "--each", "n=1,2,3", *saver(user, "{n}")]
    job = batch(user, f"-N{nodes} --gres=gpu:{2 // nodes} --time=5", *sweep)
    wait_until(lambda: len(marks(user, "ready")) == 2)
    if end == "scancel":
        site.ask("scancel", job)
    else:
        site.ask("scontrol", "update", f"job={job}", "EndTime=now+1")
    await_slurm(site)
    assert marks(user, "saved") == ["1", "2"]
    (ended,) = user.ps()
    assert (ended["state"], ended["sweep"]["runs"]) == ("stopped", {"stopped": 3})


def test_a_batch_script_is_told_to_wait_for_what_it_submits(site, user):
    user.end("a")
    wait = f'{user.program} wait "$(cat out)"'
    batch(user, "-N2 --gres=gpu:1", "submit", "--gpus", 2, *user.job("a"), start="", end=wait)
    await_slurm(site)
    assert "end the script with `platoon wait" in (user.folder / "err").read_text()
    assert user.ps("a")["state"] == "succeeded"
    assert [place[:2] for place in user.places("a")] == ["h1", "h2"]


def test_a_detached_sweep_stops_with_the_allocation_of_salloc(site, user):
    sweep = [user.program, "sweep", "--detach", "--each", "n=1,2,3", *saver(user, "{n}")]
    script = f'"$@"; until [ -e {user.board}/ready_1 ]; do sleep 0.1; done'
    user.launcher.succeed("--gres=gpu:1", "sh", "-c", script, "sh", *sweep, program="salloc")
    assert user.run("wait", "latest").code == 1
    assert marks(user, "ready") == ["1"]
    assert user.ps()[0]["state"] == "stopped"


def test_a_sweep_that_still_waits_stops_with_the_allocation_of_salloc(user):
    first = user.submit("a", "--cpu")
    sweep = [
        user.program,
        "sweep",
        "--detach",
        "--after",
        first,
        "--each",
        "n=1",
        *user.job("r{n}"),
    ]
    job = user.launcher.succeed("--gres=gpu:1", *sweep, program="salloc").out.strip()
    assert user.run("wait", job).code == 1
    assert user.ps(job)["state"] == "stopped"


def test_runs_save_when_the_allocation_of_salloc_is_cancelled(site, user):
    sweep = [user.program, "sweep", "--each", "n=1,2,3", *saver(user, "{n}")]
    salloc = user.launcher.start("-N2", "--gres=gpu:1", *sweep, program="salloc")
    wait_until(lambda: len(marks(user, "ready")) == 2)
    site.ask("scancel", "--user=root")
    salloc.finish()
    assert marks(user, "saved") == marks(user, "ready") == ["1", "2"]
    assert user.ps()[0]["sweep"]["runs"] == {"stopped": 3}
