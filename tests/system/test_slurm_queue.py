"""`submit` and `sweep` handed over to a real Slurm with --slurm."""

import json
import os
import signal
import time
from pathlib import Path

import pytest

from support.launcher import wait_until
from support.slurm_lab import await_slurm, marks, saver

pytestmark = pytest.mark.full


@pytest.fixture
def user(slurm_user):
    return slurm_user


def states(user, sweep):
    lines = Path(user.ps(sweep)["logs"], "runs.jsonl").read_text().splitlines()
    return {run["number"]: run["state"] for run in map(json.loads, lines)}


def details(site, user, job):
    return site.ask("scontrol", "show", "job", user.ps(job)["slurm_job"])


def hook(user):
    return ["--notify", f'sleep 0.3; echo "$PLATOON_MESSAGE" >>{user.board}/notices']


def notices(user):
    wait_until((user.board / "notices").exists)
    return (user.board / "notices").read_text().splitlines()


def replace_tool(user, name, script):
    user.launcher.write(user.launcher.tools / name, f"#!/bin/sh\n{script}\n", executable=True)
    return user.launcher.tools / name


def restart_requeued(site, number):
    """Slurm would hold it for minutes. A start within the second of the requeue can fail."""
    second = int(time.time())
    wait_until(lambda: int(time.time()) > second)
    site.ask("scontrol", "update", f"job={number}", "StartTime=now")


def test_a_job_runs_its_snapshot_on_the_hosts_that_slurm_gives(site, user):
    user.launcher.env["PLATOON_HOSTS"] = "h3"
    user.launcher.write(".platoonrc", "[platoon]\nexclude = h1\n")
    script = user.launcher.write("train.sh", 'echo "old $KEY $CUDA_VISIBLE_DEVICES"\n')
    options = ["--slurm", "--hold -w n1", "--time-limit", "10m", "-e", "KEY=s3cret", *hook(user)]
    job = user.succeed("submit", *options, "--name", "50%j", "--", "sh", "train.sh").out.strip()
    script.write_text("echo new\n")
    queued = user.ps(job)
    assert queued["state"] == "queued"
    assert "(JobHeldUser)" in queued["waits_for"]
    told = details(site, user, job)
    assert "JobName=50%j" in told
    assert "TimeLimit=00:13:00" in told
    told += site.ask("scontrol", "write", "batch_script", queued["slurm_job"], "-")
    assert "s3cret" not in told
    assert "train.sh" not in told
    attached = user.start("attach", job)
    attached.wait_for("is queued", stream="stderr")
    site.ask("scontrol", "release", queued["slurm_job"])
    result = attached.finish()
    assert (result.code, result.out) == (0, "[h1:0] old s3cret 0\n")
    assert user.succeed("logs", job).out == result.out
    assert user.record(job)["slurm_job"] == queued["slurm_job"]
    assert notices(user) == [f"50%j ({job}) succeeded"]


@pytest.mark.parametrize(
    ("options", "slurm", "hosts", "workers"),
    [
        (["--gpus", 6], "", 2, 6),
        (["-n", 2], "-N2", 2, 4),
        (["--cpu", "-n", 3], "", 1, 3),
        (["--cpu"], "-n 2", 1, 2),
        ([], "--gres=gpu:3", 1, 3),
    ],
)
@pytest.mark.parametrize(
    "verb", [["submit"], ["sweep", "--detach", "--each", "n=1", "-e", "N={n}"]]
)
def test_options_become_a_request_that_the_users_own_overrides(
    user, verb, options, slurm, hosts, workers
):
    user.end("a")
    user.launcher.env["PLATOON_HOSTS"] = "h3:1"
    job = user.succeed(*verb, *options, "--slurm", slurm, *user.job("a")).out.strip()
    user.succeed("wait", job)
    places = set(user.places("a"))
    assert (len({place[:2] for place in places}), len(places)) == (hosts, workers)


def test_a_sweep_is_an_array_and_its_rerun_one_of_the_runs_that_failed(site, user):
    for n in (1, 2, 3, 4):
        user.end(f"r{n}", code=1 - n % 2)
    options = ["--slurm", "", "--max-parallel", 2, "--each", "n=1,2,3,4", *hook(user)]
    result = user.run("sweep", *options, *user.job("r{n}"))
    assert result.code == 1, result.err
    (first,) = user.ps()
    assert "ArrayTaskThrottle=2" in details(site, user, first["id"])
    assert states(user, first["id"]) == {1: "succeeded", 2: "failed", 3: "succeeded", 4: "failed"}
    await_slurm(site)
    assert len(notices(user)) == 1
    assert "2 of 4 runs did not succeed" in notices(user)[0]
    for n in (2, 4):
        user.end(f"r{n}")
    user.succeed("rerun", first["id"])
    assert states(user, "latest") == {2: "succeeded", 4: "succeeded"}
    assert len(user.starts()) == 6


def test_stop_gives_the_chance_to_save_unless_it_is_now(user):
    slow = user.succeed("submit", "--slurm", "", *saver(user, "slow", 25)).out.strip()
    quick = user.succeed("submit", "--slurm", "-N2", *saver(user, "quick")).out.strip()
    wait_until(lambda: len(marks(user, "ready")) == 2)
    assert user.ps(quick)["state"] == "running"
    user.succeed("stop", quick)
    user.succeed("stop", "--now", slow)
    assert marks(user, "saved") == ["quick"]
    assert [job["state"] for job in user.ps()] == ["stopped", "stopped"]


def test_one_run_can_be_stopped_and_ctrl_c_cancels_the_rest(site, user):
    options = ["--slurm", "", "--max-parallel", 2, "--each", "n=1,2,3,4,5", *hook(user)]
    following = user.start("sweep", *options, *saver(user, "{n}"))
    wait_until(lambda: marks(user, "ready") == ["1", "2"])
    sweep = user.ps()[0]["id"]
    user.succeed("stop", f"{sweep}.3")
    user.succeed("stop", f"{sweep}.1")
    wait_until(lambda: marks(user, "ready") == ["1", "2", "4"])
    assert states(user, sweep) == dict(
        enumerate(["stopped", "running", "stopped", "running", "queued"], 1)
    )
    following.process.send_signal(signal.SIGINT)
    assert following.finish().code == -signal.SIGINT
    assert marks(user, "saved") == ["1", "2", "4"]
    assert user.ps()[0]["sweep"]["runs"] == {"stopped": 5}
    await_slurm(site)
    assert len(notices(user)) == 1


def test_jobs_cancelled_before_they_ran_are_found_with_one_call_of_squeue(site, user):
    held = [user.submit(name, "--slurm", "--hold", *hook(user)) for name in "ab"]
    user.succeed("sweep", "--detach", "--slurm", "--hold", "--each", "n=1,2", *user.job("r{n}"))
    site.ask("scancel", "--user=root")
    counter = f'#!/bin/sh\necho >>{user.board}/calls\nexec /usr/bin/squeue "$@"\n'
    user.launcher.write(user.launcher.tools / "squeue", counter, executable=True)
    for _ in range(2):
        assert [job["state"] for job in user.ps()] == ["stopped"] * 3
    assert (user.board / "calls").read_text() == "\n"
    assert "was cancelled before Platoon ran" in user.run("wait", held[0]).err
    wait_until(lambda: len(notices(user)) == 2)


def test_a_job_stays_queued_while_squeue_does_not_answer(user):
    job = user.submit("a", "--slurm", "--hold")
    user.launcher.write(user.launcher.tools / "squeue", "#!/bin/sh\nsleep 600\n", executable=True)
    assert user.ps()[0]["waits_for"].endswith("but squeue does not answer")
    (user.launcher.tools / "squeue").unlink()
    user.succeed("stop", "--all")
    assert user.ps(job)["state"] == "stopped"


@pytest.mark.parametrize("code", [0, 1])
def test_after_becomes_a_dependency(user, code):
    first = user.submit("a", "--slurm", "")
    second = user.submit("b", "--slurm", "", "--after", first)
    wait_until(lambda: "(Dependency)" in user.ps(second)["waits_for"])
    user.end("b")
    user.end("a", code)
    result = user.run("wait", second)
    assert result.code == code, result.err
    assert user.started() == (["a"] if code else ["a", "b"])
    assert code == 0 or "after a job that did not succeed" in result.err


def test_slurm_cannot_wait_for_a_job_that_is_not_its_own(user):
    first = user.submit("a", "--cpu")
    result = user.run("submit", "--slurm", "", "--after", first, *user.job("b"))
    assert result.code == 2
    assert f"run `platoon wait {first}`" in result.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["submit", "--slurm", "-p nowhere"], "invalid partition specified: nowhere"),
        (["submit", "--slurm", "--array=1-3"], "cannot have '--array=1-3'"),
        (["submit", "--slurm", "--cluster=test"], "cannot have '--cluster=test'"),
        (["submit", "--slurm", "--cluster test"], "cannot have '--cluster'"),
        (["submit", "--slurm", "job.sh"], "takes options of sbatch"),
        (["submit", "--slurm", "", "-H", "h1"], "leave --hosts out"),
        (
            ["sweep", "--slurm", "", "--each", "n=" + ",".join(map(str, range(21)))],
            "21 runs, but Slurm's MaxArraySize is 20",
        ),
    ],
)
def test_a_refusal_says_why_and_leaves_no_job(user, arguments, words):
    result = user.run(*arguments, *user.job("r{n}"))
    assert result.code == 2
    assert words in result.err
    assert user.ps() == []
    assert not list(user.home.glob(".local/state/platoon/submissions/*"))


def test_a_state_folder_that_the_nodes_lack_is_named(site, user):
    state = user.home / "state"
    state.mkdir()
    node = site.cluster.hosts["h1"]
    node.run("mount", "-t", "tmpfs", "tmpfs", state)
    user.launcher.env["XDG_STATE_HOME"] = str(state)
    result = user.run("wait", user.submit("a", "--slurm", "-w n1"))
    node.run("umount", state)
    assert result.code == 1
    assert "set XDG_STATE_HOME to a folder that the nodes share" in result.err


@pytest.mark.parametrize(
    "verb", [["submit"], ["sweep", "--detach", "--each", "n=1", "-e", "N={n}"]]
)
def test_a_requeued_job_keeps_its_record_and_its_logs(site, user, verb):
    script = f'echo "start ${{SLURM_RESTART_COUNT:-0}}"; echo >>{user.board}/up; '
    script += '[ "$SLURM_RESTART_COUNT" ] || sleep 600'
    job = user.succeed(*verb, "--slurm", "", "--", "sh", "-c", script).out.strip()
    waiting = user.start("wait", job)
    wait_until((user.board / "up").exists)
    number = user.ps(job)["slurm_job"]
    site.ask("scontrol", "requeue", number)
    wait_until(lambda: "BeginTime" in (user.ps(job)["waits_for"] or ""))
    restart_requeued(site, number)
    assert waiting.finish().code == 0
    lines = user.succeed("logs", job).out.splitlines()
    assert [line.rpartition("] ")[2] for line in lines] == ["start 0", "start 1"]
    assert len(list(Path(user.ps(job)["logs"]).rglob("job.before_requeue_1.json"))) == 1


def test_a_job_whose_launcher_is_killed_on_its_node_ends_with_slurms_word(site, user):
    job = user.submit("a", "--slurm", "")
    user.places("a")
    os.kill(user.record(job)["launcher_pid"], signal.SIGKILL)
    result = user.run("wait", job)
    assert result.code == 1
    assert "ended as FAILED on n1 before Platoon could record its end" in result.err


def test_a_missing_sbatch_is_named(user):
    (user.home / "empty").touch()
    hide = 'mount --bind "$0" /usr/bin/sbatch && exec "$@"'
    submit = [user.program, "submit", "--slurm", "", *user.job("a")]
    result = user.launcher.run(
        "--mount", "sh", "-c", hide, user.home / "empty", *submit, program="unshare"
    )
    assert result.code == 3
    assert "there is no sbatch on head" in result.err
    assert user.ps() == []


def test_the_queue_follows_a_run_of_an_array_and_so_does_slurm(user):
    sweep = ["sweep", "--detach", "--slurm", "", "--each", "n=1,2", *user.job("r{n}")]
    second_run = user.succeed(*sweep).out.strip() + ".2"
    later = [user.submit("a", "--cpu", "--after", second_run)]
    later.append(user.submit("b", "--slurm", "", "--after", second_run))
    for name in ("a", "b", "r2"):
        user.end(name)
    user.succeed("wait", *later)
    assert states(user, second_run[:-2]) == {1: "running", 2: "succeeded"}


def test_an_array_whose_first_runs_all_fail_stops_early(site, user):
    values = "n=" + ",".join(map(str, range(20)))
    options = ["--slurm", "", "--max-parallel", 2, "--each", values, "-e", "N={n}", *hook(user)]
    result = user.run("sweep", *options, "--", "false")
    assert result.code == 1
    assert "stopped early" in result.err
    await_slurm(site)
    runs = user.ps()[0]["sweep"]["runs"]
    assert runs in ({"failed": 5, "skipped": 15}, {"failed": 6, "skipped": 14})
    assert len(notices(user)) == 1


def test_tasks_that_end_together_lose_no_run_even_without_the_users_variables(site, user):
    user.launcher.env["XDG_STATE_HOME"] = str(user.home / "state")
    export = f"--export=SLURM_CONF,HOME,PATH={user.launcher.env['PATH']}"
    values = "n=" + ",".join(map(str, range(12)))
    options = ["--detach", "--cpu", "--slurm", export, "--each", values, "-e", "N={n}", *hook(user)]
    sweep = user.succeed("sweep", *options, *user.job("r")).out.strip()
    user.places("r", 12)
    user.end("r")
    await_slurm(site)
    assert len(notices(user)) == 1
    assert user.record(sweep)["sweep"]["runs"] == {"succeeded": 12}


def test_stop_all_goes_on_after_a_job_that_slurm_does_not_cancel(user):
    local = user.submit("a", "--cpu")
    user.places("a")
    held = [user.submit(name, "--slurm", "--hold") for name in "bc"]
    replace_tool(user, "scancel", "echo 'Unable to contact slurm controller' >&2; exit 1")
    result = user.run("stop", "--all")
    assert result.code == 3
    assert f"cannot stop b ({held[0]})" in result.err
    assert f"cannot stop c ({held[1]})" in result.err
    assert [user.ps(job)["state"] for job in (local, *held)] == ["stopped", "queued", "queued"]


@pytest.mark.parametrize(
    "verb", [["submit"], ["sweep", "--detach", "--each", "n=1", "-e", "N={n}"]]
)
def test_another_cluster_with_the_same_home_leaves_a_job_alone(site, user, verb):
    job = user.succeed(*verb, "--slurm", "--hold", *hook(user), *user.job("a")).out.strip()
    before = user.record(job)
    other_cluster = [
        replace_tool(user, "scontrol", "echo 'ClusterName             = other'"),
        replace_tool(user, "squeue", "true"),
    ]
    assert user.ps(job)["waits_for"].endswith("of the cluster test")
    assert "queued on head" in user.succeed("ps").out
    assert "wait for its end" in user.run("rerun", job).err
    refused = [["stop", job], ["stop", "--all"]]
    refused.append(["submit", "--slurm", "", "--after", job, *user.job("b")])
    if "sweep" in verb:
        refused.append(["stop", f"{job}.1"])
    for command in refused:
        result = user.run(*command)
        assert result.code == 3, result.err
        assert "is a job of the Slurm cluster test" in result.err
    replace_tool(user, "scontrol", "exit 1")
    assert user.run("stop", job).code == 3
    assert user.record(job) == before
    assert not (user.board / "notices").exists()
    for tool in other_cluster:
        tool.unlink()
    user.end("a")
    site.ask("scontrol", "release", before["slurm_job"])
    user.succeed("wait", job)


def test_a_cluster_cannot_be_chosen_by_sbatchs_variable(user):
    result = user.run("submit", "--slurm", "", *user.job("a"), env={"SBATCH_CLUSTERS": "test"})
    assert result.code == 2
    assert "cannot be used with SBATCH_CLUSTERS" in result.err
    assert user.ps() == []


@pytest.mark.parametrize(
    ("options", "slurm", "gpus"),
    [
        ([], "--gres=lscratch:100", 1),
        (["-n", 2], "--gres lscratch:100", 2),
        (["--gpus", 2], "-N1 --gres=lscratch:100", 2),
        ([], "--gres=lscratch:100,gpu:3", 3),
        ([], "--gres lscratch:100,gpu", 1),
    ],
)
def test_a_gres_of_the_users_keeps_the_gpus(site, user, options, slurm, gpus):
    job = user.succeed("submit", *options, "--slurm", slurm, "--", "printenv", "SLURM_GPUS_ON_NODE")
    user.succeed("wait", job.out.strip())
    lines = user.succeed("logs", job.out.strip()).out.splitlines()
    assert [line.split()[-1] for line in lines] == [str(gpus)] * gpus
    assert "lscratch:100" in details(site, user, job.out.strip())


@pytest.mark.parametrize("action", ["requeue", "cancel"])
@pytest.mark.parametrize(
    "verb", [["submit"], ["sweep", "--detach", "--each", "n=1", "-e", "N={n}"]]
)
def test_a_stop_is_not_final_if_squeue_fails_on_the_node(site, user, verb, action):
    fail = f'[ -z "$SLURM_JOB_ID" ] || {{ touch {user.board}/refused; exit 1; }}'
    replace_tool(user, "squeue", f'{fail}\nexec /usr/bin/squeue "$@"')
    job = user.succeed(*verb, "--slurm", "", *user.job("a")).out.strip()
    user.places("a")
    number = user.ps(job)["slurm_job"]
    site.ask(*(["scontrol", "requeue"] if action == "requeue" else ["scancel"]), number)
    wait_until(lambda: site.ask("squeue", "-h", "-o", "%T").strip() in ("", "PENDING"))
    assert (user.board / "refused").exists()
    if action == "cancel":
        assert user.ps(job)["state"] == "stopped"
        assert not list(user.home.glob(".local/state/platoon/slurm/*"))
        return
    assert "BeginTime" in (user.ps(job)["waits_for"] or "")
    user.end("a")
    restart_requeued(site, number)
    user.succeed("wait", job)


def test_spares_are_checked_against_the_nodes_that_slurm_gives(user):
    options = ["-n", 1, "--spares", 1, "--min-hosts", 2, "--max-restarts", 1]
    user.end("a")
    user.succeed("wait", user.submit("a", *options, "--slurm", "-N3"))
    assert len({place[:2] for place in user.places("a")}) == 2
    result = user.run("wait", user.submit("b", *options, "--slurm", "-N1"))
    assert result.code != 0
    assert "lower --spares" in result.err
