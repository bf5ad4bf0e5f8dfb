"""Jobs that wait: their order, what they wait for, and what becomes of them after a crash."""

import json
import os
import shlex
import shutil
import signal
import stat
from pathlib import Path

from support.gpus import User
from support.launcher import wait_until, wait_until_gone
from support.terminal import TerminalJob


def reason(user, job):
    return user.ps(job)["waits_for"] or ""


def test_jobs_start_in_order_over_one_login_and_the_queue_leaves(lab):
    lab.equip(h1=2)
    ids = {name: lab.submit(name) for name in "abcd"}
    assert lab.places("a") + lab.places("b") == ["h1:cuda0", "h1:cuda1"]
    waiting = lab.ps(ids["d"])
    assert (waiting["state"], waiting["launcher_pid"]) == ("queued", None)
    assert f"1 free GPU, behind root's job c ({ids['c']})" in waiting["waits_for"]
    lab.end("b", code=7)
    assert lab.places("c") == ["h1:cuda1"]
    lab.end("a")
    assert lab.places("d") == ["h1:cuda0"]
    assert (lab.cluster.hosts["h1"].folder / "sshd.log").read_text().count("Accepted") == 1

    (queue,) = lab.queue_pids()
    lab.end("c")
    lab.end("d")
    wait_until_gone([queue])
    assert [lab.ps(ids[name])["state"] for name in "ab"] == ["succeeded", "failed"]
    events = Path(lab.ps(ids["d"])["logs"], "events.jsonl").read_text().splitlines()
    assert [json.loads(line)["event"] for line in events[:2]] == ["job_queued", "job_started"]


def test_a_large_job_is_not_starved_and_other_hosts_stay_in_use(lab):
    lab.equip(h1=2, h2=1)
    lab.submit("first", "-H", "h1")
    lab.places("first")
    lab.submit("large", "-H", "h1", "--gpus=2")
    lab.submit("small", "-H", "h1")
    lab.submit("elsewhere")
    assert lab.places("elsewhere") == ["h2:cuda0"]
    taken = lab.run("run", "-H", "h1", "--free", "--", "true")
    assert "kept for root's job large" in taken.err
    lab.end("first")
    lab.places("large", 2)
    assert lab.started() == ["first", "elsewhere", "large"]


def test_a_colleagues_job_does_not_wait_for_a_whole_sweep(lab):
    lab.equip(h1=2)
    ada = lab.add_user("ada")
    lab.succeed("sweep", "--detach", "--each", "n=1..6", *lab.job("s{n}"))
    lab.places("s1")
    lab.places("s2")
    job = ada.submit("hers")
    assert "in use by root's job" in reason(ada, job)
    wait_until(lambda: "behind ada's job hers" in reason(lab, "sh"))
    lab.end("s1")
    lab.places("hers")
    lab.end("hers")
    lab.places("s3")
    assert lab.started()[2:] == ["hers", "s3"]


def test_wait_takes_the_named_gpus_or_any_on_each_host(lab):
    lab.equip(h1=3, h2=3)
    lab.detach("holder", "-H", "h1", "-D", "cuda0")
    each = lab.start("run", "--wait", "-n2", *lab.job("each"))
    assert lab.places("each", 4) == ["h1:cuda1", "h1:cuda2", "h2:cuda0", "h2:cuda1"]
    named = lab.start("run", "--wait", "-H", "h1", "-D", "cuda0", *lab.job("named"))
    named.wait_for("waiting for 1 free GPU; in use by root's job holder", stream="stderr")
    assert lab.queue_pids() == []
    lab.end("each")
    assert each.finish().code == 0
    assert lab.ps("named")["state"] == "queued"
    lab.end("holder")
    assert lab.places("named") == ["h1:cuda0"]
    lab.end("named", code=3)
    assert named.finish().code == 1


def test_a_job_that_waits_can_be_stopped(lab):
    lab.equip(head=1)
    lab.submit("holder")
    queued = lab.submit("queued")
    watched = lab.start("run", "--wait", *lab.job("watched"))
    watched.wait_for("waiting for", stream="stderr")
    watched.process.send_signal(signal.SIGINT)
    assert watched.finish().code == -signal.SIGINT
    lab.succeed("stop", queued)
    assert [lab.ps(job)["state"] for job in (queued, "watched")] == ["stopped"] * 2
    lab.submit("last")
    os.kill(lab.ps("holder")["launcher_pid"], signal.SIGTERM)
    lab.places("last")
    assert lab.started() == ["holder", "last"]
    assert lab.ps("holder")["state"] == "stopped"


def test_a_gpu_that_is_used_without_platoon_is_waited_for(lab):
    lab.equip(h1=1)
    lab.submit("first")
    lab.places("first")
    lab.gpus["h1"][0].users = [User(os.getpid(), "python", 900)]
    lab.update("h1")
    job = lab.submit("second")
    lab.end("first")
    wait_until(lambda: "a program outside Platoon on h1" in reason(lab, job))
    lab.gpus["h1"][0].users = []
    lab.update("h1")
    lab.places("second")


def test_hosts_that_are_down_or_unhealthy_are_passed_over_and_used_again(lab):
    lab.equip(h1=1, h2=1, h3=1)
    lab.launcher.env["PLATOON_HOST_TIMEOUT"] = "2"
    lab.cluster.hosts["h1"].unplug()
    lab.update("h2", **{"nvidia-smi": (9, "NVIDIA-SMI has failed")})
    for name in "abc":
        last = lab.submit(name)
    assert lab.places("a") == ["h3:cuda0"]
    wait_until(lambda: "not available: h1 (no answer for" in reason(lab, last))
    lab.cluster.hosts["h1"].plug_in()
    assert lab.places("b") == ["h1:cuda0"]
    lab.update("h2")
    assert lab.places("c") == ["h2:cuda0"]


def test_a_host_that_lacks_the_program_is_passed_over_unless_all_do(lab):
    lab.equip(h1=1, h2=1)
    tools = lab.home / "own"
    tools.mkdir()
    (tools / "true").symlink_to("/bin/true")
    lab.cluster.hosts["h1"].hide(tools)
    lab.succeed("submit", "--name=found", "--", tools / "true")
    lab.wait_for_state("found", "succeeded")
    assert lab.ps("found")["hosts"] == ["h2"]
    lab.succeed("submit", "--name=typo", "--", tools / "treu")
    lab.wait_for_state("typo", "failed")
    assert "treu" in lab.ps("typo")["cause"]


def test_a_queued_job_restarts_on_its_own_gpu_after_losing_its_agent(lab):
    lab.equip(h1=1)
    job = lab.submit("train", "--max-restarts=1")
    lab.submit("next")
    lab.places("train")
    worker = lab.ps(job)["workers"][0]["pid"]
    os.kill(int(Path(f"/proc/{worker}/stat").read_text().split()[3]), signal.SIGKILL)
    lab.places("train", 2)
    assert lab.started() == ["train"]


def test_after_waits_for_success_and_says_why_a_job_never_starts(lab):
    lab.equip(head=4)
    good, bad = lab.submit("good"), lab.detach("bad", "--cpu")
    child = lab.submit("child", "--after", "good")
    orphan = lab.submit("orphan", "--after", bad)
    lab.submit("grandchild", "--after", orphan)
    watched = lab.start("run", "--cpu", "--after", "child", "--", "echo", "last")
    assert reason(lab, "child") == f"the job good ({good}) to succeed"
    lab.end("bad", code=1)
    lab.wait_for_state("grandchild", "failed")
    assert lab.ps(orphan)["cause"].endswith(f"did not succeed: bad ({bad}) failed")
    assert "did not succeed" in lab.run("logs", orphan).err
    lab.end("good")
    lab.end("child")
    result = watched.finish()
    assert f"waiting for the job child ({child}) to succeed" in result.err
    assert result.out.endswith("last\n")
    assert sorted(lab.started()) == ["bad", "child", "good"]
    assert "no job goes by" in lab.run("submit", "--after", "nosuch", "--", "true").err


def test_after_a_crash_the_next_command_says_how_to_resume_and_nothing_runs_twice(lab):
    lab.equip(h1=1)
    sweep = lab.succeed("sweep", "--detach", "--each=n=1..3", *lab.job("s{n}")).out.strip()
    later = lab.submit("later", "--after", sweep, "-e", "TOKEN=hunter2")
    lab.end("s1")
    lab.places("s2")
    lab.kill_queues()

    notice = lab.succeed("ps").err
    assert f"sh ({sweep}) had 2 of 3 runs left" in notice
    assert f"later ({later}) was waiting" in notice
    assert f"to resume: platoon rerun {sweep} {later}\n" in notice
    stored = lab.home / ".local/state/platoon/submissions" / later
    assert stored.read_bytes().startswith(b"platoon submission 1\n")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (stored, stored.parent)] == [0o600, 0o700]
    assert "hunter2" not in json.dumps(lab.record(later))

    resumed = lab.succeed("rerun", sweep, later).out.split()
    again = lab.run("rerun", sweep)
    assert again.code == 2
    assert f"has been rerun as {resumed[0]}" in again.err
    assert "lost" not in lab.succeed("ps").err
    for name in ("s2", "s3", "later"):
        lab.end(name)
    lab.wait_for_state(resumed[1], "succeeded")
    assert [name for name, *_ in lab.starts()] == ["s1", "s2", "s3", "s2", "later"]


def test_rerun_keeps_the_options_and_takes_the_callers_environment(lab):
    rc = lab.launcher.write(".platoonrc", "[platoon]\ncpu = true\n[env]\nFROM_RC = first\n")
    show = ["--name=show", "--", "sh", "-c", "echo $WORLD_SIZE $FROM_RC $OWN $PWD"]
    lab.succeed("run", *show, env={"PLATOON_PER_HOST": "2", "OWN": "old"})
    first = lab.ps("show")["id"]
    rc.write_text("[env]\nFROM_RC = second\n[platoon]\ncpu = false\n")
    again = lab.succeed("rerun", "show", env={"PLATOON_PER_HOST": "3", "OWN": "new"}, cwd="/")
    assert again.lines_of(1) == [f"2 second new {lab.folder}"]
    assert lab.record("show")["rerun_of"] == first


def test_a_rerun_whose_logs_are_gone_does_not_block_its_job(lab):
    lab.succeed("run", "--cpu", "--", "true")
    first = lab.ps("true")["id"]
    lab.succeed("rerun", first)
    shutil.rmtree(lab.ps("true")["logs"])
    assert "nothing is left of the rerun" in lab.succeed("rerun", first).err


def test_a_job_has_the_group_of_the_command_that_submitted_it(lab):
    lab.submit("first", "--cpu")
    job = lab.succeed("submit", "--cpu", "--", "id", "-g", group=4321).out.strip()
    lab.succeed("wait", job)
    assert lab.succeed("logs", job).out.split()[-1] == "4321"


def test_a_plain_job_stores_no_value_of_a_variable(lab):
    lab.succeed("run", "--cpu", "-e", "A=hunter2", "--env=B=b=hunter2", "--", "printenv", "A", "B")
    assert not any(b"hunter2" in path.read_bytes() for path in lab.home.rglob("*/submissions/*"))
    assert "A=VALUE platoon rerun" in lab.run("rerun", "printenv").err
    assert lab.succeed("rerun", "printenv", env={"A": "1", "B": "2"}).lines_of(0) == ["1", "2"]
    lab.succeed("run", "--cpu", "--wait", "-e", "A=kept", "--", "printenv", "A")
    assert lab.succeed("rerun", "printenv").lines_of(0) == ["kept"]


def test_a_job_that_a_job_submits_is_warned_of_and_not_lost_in_silence(lab):
    inner = [lab.program, "submit", "--cpu", "--no-snapshot", *lab.job("inner")]
    outer = lab.succeed("run", "--cpu", "--snapshot", "--name=outer", "--", *inner)
    assert "cannot outlast the job that launches it" in outer.err
    assert "to resume: platoon rerun" in lab.succeed("ps").err


def test_a_snapshot_outlasts_the_folder_that_it_was_submitted_from(lab):
    lab.equip(head=1)
    lab.submit("first")
    (lab.folder / "exp").mkdir()
    lab.launcher.write("exp/note", "kept")
    options = ["--log-dir", lab.home / "logs"]
    lab.succeed("submit", *options, "--", "cat", "note", cwd=lab.folder / "exp")
    shutil.rmtree(lab.folder / "exp")
    lab.end("first")
    lab.succeed("wait", "cat")
    lab.succeed("wait", lab.succeed("rerun", "cat").out.strip())


def test_rsh_may_be_a_relative_path_and_two_names_do_not_double_a_host(lab):
    lab.equip(h1=1)
    enter = shlex.join(lab.cluster.hosts["h1"].command())
    lab.launcher.write("rsh", f'#!/bin/sh\nexec {enter} "$2"\n', executable=True)
    options = ["--rsh", "./rsh {host}", "-H", "one,other"]
    assert "the hosts have only 1" in lab.run("submit", *options, "--gpus=2", "--", "true").err
    lab.submit("job", *options)
    assert lab.places("job") == ["h1:cuda0"]


def test_workers_get_the_jobs_folder_and_not_the_queues_options(lab):
    lab.equip(head=2)
    options = {"PLATOON_GPUS": "1", "PLATOON_WAIT": "1", "PLATOON_TIME_LIMIT": "1h"}
    result = lab.succeed("run", "--", "env", env=options)
    variables = dict(line.split("=", 1) for line in result.lines_of(0))
    assert variables.keys() & options.keys() == set()
    assert variables["PLATOON_JOB_DIR"] == lab.ps("env")["logs"]


def test_a_time_limit_stops_the_job_with_its_grace_and_without_a_restart(lab):
    script = "trap 'echo saved; exit' TERM; sleep 100 & wait"
    result = lab.run("run", "--cpu", "--time-limit=1", "--max-restarts=3", "--", "sh", "-c", script)
    assert (result.code, result.lines_of(0)) == (1, ["saved"])
    assert "it has reached its time limit of 1s" in result.err
    assert lab.record("sh")["outcome"]["failures"][0]["kind"] == "time_limit"


def test_notify_hears_of_hangs_restarts_and_ends_and_delays_nothing(lab):
    hook = 'cat >>events; echo "$PLATOON_EVENT $PLATOON_MESSAGE$PLATOON_NOTIFY" >>said'
    hook += "; exec cat <>orders0"
    options = ["--cpu", "--stall-timeout=1", "--max-restarts=1", "--name=$(touch x)"]
    script = '[ "$TORCHELASTIC_RESTART_COUNT" = 1 ] || sleep 100'
    lab.succeed("run", *options, "--", "sh", "-c", script, env={"PLATOON_NOTIFY": hook})
    said = lab.folder / "said"
    wait_until(lambda: said.exists() and len(said.read_text().splitlines()) == 3)
    job = lab.ps("latest")["id"]
    assert f"job_ended $(touch x) ({job}) succeeded\n" in said.read_text()
    events = [json.loads(line) for line in (lab.folder / "events").open()]
    assert sorted(event["event"] for event in events) == ["hang", "job_ended", "restart"]
    assert {event["job"]["id"] for event in events} == {job}
    assert not (lab.folder / "x").exists()
    assert "orders0" not in json.dumps(lab.record(job))


def test_submit_puts_sshs_questions_to_the_user(lab):
    lab.equip(h1=1)
    (lab.cluster.ssh / "known_hosts").write_text("")
    refused = lab.run("submit", "--", "true")
    assert refused.code == 3
    assert "host key" in refused.err
    submit = TerminalJob(lab.launcher, "submit", *lab.job("asked"), program=lab.program)
    submit.wait_for("continue connecting")
    submit.type("yes\n")
    submit.wait_for("queued asked")
    lab.places("asked")
