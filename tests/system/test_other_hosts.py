"""`ps`, `stacks` and `stop` on jobs that were launched on other hosts which share the home."""

import json
import os

from support.launcher import python, still_running, wait_until

SLEEP = ["--", "sleep", "infinity"]


def launch_on(host, jobs, *arguments):
    """Returns the job's id."""
    launcher = jobs.launcher
    variables = [f"{name}={value}" for name, value in launcher.env.items()]
    command = ["env", "-C", launcher.folder, *variables, jobs.program, arguments[0]]
    return host.run(*command, "--cpu", "--detach", "--no-snapshot", *arguments[1:]).strip()


def states(jobs):
    return {job["id"]: job["state"] for job in jobs.ps() if not job["run"]}


def test_a_job_is_measured_read_and_stopped(launcher, jobs, cluster):
    (login,) = cluster.add("login")
    os.mkfifo(launcher.folder / "ready")
    script = "import time\ndef train():\n open('ready', 'w').close()\n time.sleep(1e6)\ntrain()"
    job = launch_on(login, jobs, "run", *python(script))
    (launcher.folder / "ready").read_text()

    (worker,) = jobs.ps(job)["workers"]
    assert (worker["state"], worker["memory_mib"] > 0) == ("running", True)
    assert "is running on login; it started" in jobs.succeed("ps", job).out
    stacks = jobs.succeed("stacks", "--json", job)
    assert (len(json.loads(stacks.out)["stacks"]), stacks.err) == (1, "")
    jobs.succeed("stop", job)
    assert not still_running([worker["pid"]])
    assert states(jobs) == {job: "stopped"}


def test_a_sweep_and_each_of_its_runs_can_be_stopped(jobs, cluster):
    (login,) = cluster.add("login")
    options = ["--each", "n=1..4", "-e", "N={n}", "--max-parallel", "1"]
    sweep = launch_on(login, jobs, "sweep", *options, *SLEEP)
    wait_until(lambda: jobs.ps(sweep)["runs"][0]["state"] == "running")
    jobs.succeed("stop", f"{sweep}.2")
    jobs.succeed("stop", f"{sweep}.1")
    wait_until(lambda: jobs.ps(f"{sweep}.3")["state"] == "running")
    seen = [run["state"] for run in jobs.ps(sweep)["runs"]]
    assert seen == ["stopped", "stopped", "running", "queued"]
    jobs.succeed("stop", sweep)
    assert {run["state"] for run in jobs.ps(sweep)["runs"]} == {"stopped"}


def test_a_host_that_is_down_is_named_and_holds_up_no_other_job(launcher, jobs, cluster):
    up, down = cluster.add("up", "down")
    here = jobs.detach(command=SLEEP)
    near, far = (launch_on(host, jobs, "run", *SLEEP) for host in (up, down))
    down.unplug()
    # The list would wait for the host as long as this, if it asked.
    listed = jobs.succeed("ps", env={"PLATOON_HOST_TIMEOUT": "1d"})
    assert ("running on down" in listed.out, listed.err) == (True, "")

    launcher.env["PLATOON_HOST_TIMEOUT"] = "2"
    reason = f"cannot reach down, where sleep ({far}) was launched: "
    shown, stacks, stop = (
        command.finish() for command in [jobs.start(name, far) for name in ("ps", "stacks", "stop")]
    )
    assert (shown.code, stacks.code, stop.code) == (0, 3, 3)
    assert all(reason in result.err for result in (shown, stacks, stop))
    assert "running on down, by its logs" in shown.out
    assert f"log in there and run `platoon stop {far}`" in stop.err

    result = jobs.run("stop", "--all")
    assert (result.code, reason in result.err) == (3, True)
    assert states(jobs) == {here: "stopped", near: "stopped", far: "running"}
    down.plug_in()
    del launcher.env["PLATOON_HOST_TIMEOUT"]
    jobs.succeed("stop", "--all")
    assert states(jobs)[far] == "stopped"


def test_a_record_with_an_odd_host_name_starts_no_login(launcher, jobs, cluster):
    (login,) = cluster.add("login")
    job = launch_on(login, jobs, "run", *SLEEP)
    record = launcher.logs() / "job.json"
    text = record.read_text()
    record.write_text(json.dumps(json.loads(text) | {"launcher_host": "-v login"}))
    refused = jobs.run("stop", job, env={"PLATOON_RSH": f"touch {launcher.folder}/ran {{host}}"})
    assert (refused.code, "was started on -v login" in refused.err) == (3, True)
    assert not (launcher.folder / "ran").exists()
    record.write_text(text)
    jobs.succeed("stop", job)
