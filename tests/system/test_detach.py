"""--detach, `platoon attach` and `platoon stop`."""

import os
import re
import shutil
import signal
import subprocess

import pytest

from support.hosts import run
from support.launcher import python, still_running, wait_until_gone
from support.long_jobs import PUPPETS, kill_launcher
from support.terminal import TerminalJob


def pids_of(description):
    return [worker["pid"] for worker in description["workers"]]


def test_it_returns_the_id_once_all_workers_run_and_keeps_no_pipe_open(launcher, jobs, cluster):
    cluster.add("h1", "h2")
    result = launcher.succeed("--cpu", "--detach", "-H", "h1:1,h2:2", *PUPPETS)
    record = launcher.record()
    assert result.out == record["id"] + "\n"
    assert "platoon ps" in result.err
    pids = [worker["pid"] for host in record["hosts"] for worker in host["workers"]]
    assert (record["state"], len(still_running(pids))) == ("running", 3)


def test_it_returns_the_error_if_the_workers_do_not_start(launcher, jobs, cluster):
    cluster.add("h1")[0].stop()
    refused = launcher.run("--cpu", "--detach", "--name=a", "--", "./missing")
    assert (refused.code, refused.out) == (2, "")
    assert "there is no program" in refused.err
    unreached = launcher.run(
        "--cpu", "--detach", "--name=b", "-H", "h1", "--host-timeout=1", "--", "true"
    )
    assert (unreached.code, unreached.out) == (3, "")
    assert "h1" in unreached.err
    assert [job["state"] for job in jobs.ps()] == ["failed", "failed"]


def test_a_program_that_cannot_be_executed_is_an_error_too(launcher, jobs):
    launcher.write("train", "#!/no/such/interpreter\n", executable=True)
    result = launcher.run("--cpu", "--detach", "-n", "2", "--", "./train")
    assert result.code != 0
    assert (result.out, "train" in result.err) == ("", True)


def test_a_worker_that_fails_at_once_is_reported_in_place_of_the_id(launcher, jobs):
    # The launcher waits only a moment for that, which a busy machine can miss.
    tries = (launcher.run("--cpu", "--detach", "--", "sh", "tarin.sh") for _ in range(5))
    result = next(result for result in tries if result.code != 0)
    assert (result.code, result.out, "tarin.sh" in result.err) == (1, "", True)


def test_it_keeps_none_of_the_callers_other_descriptors(launcher, jobs):
    reader, writer = os.pipe()
    launcher.succeed("--cpu", "--detach", *PUPPETS, pass_fds=[writer])
    os.close(writer)
    os.set_blocking(reader, False)
    with open(reader, "rb") as pipe:
        assert pipe.read() == b""


def test_sigusr1_still_reaches_the_workers(jobs):
    script = """if True:
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        print("ready")
        print(signal.sigwait([signal.SIGUSR1]).name)
    """
    job = jobs.ps(jobs.detach(command=python(script)))
    attached = jobs.start("attach")
    attached.wait_for("ready")
    os.kill(job["launcher_pid"], signal.SIGUSR1)
    assert attached.finish().lines_of(0) == ["ready", "SIGUSR1"]


def test_a_job_survives_the_hang_up_of_its_terminal(launcher, jobs):
    shell = TerminalJob(launcher, "--norc", "-O", "huponexit", program="/bin/bash")
    launcher.write("worker", "#!/bin/sh\nexec sh <>orders0\n", executable=True)
    shell.type(f"{launcher.program} --cpu --detach -- ./worker; echo returned $?\n")
    shell.wait_for("returned 0")
    shell.hang_up()
    jobs.tell(0, "echo still here; exit")
    assert jobs.succeed("attach").lines_of(0) == ["still here"]


def test_a_job_survives_the_ssh_login_that_started_it(launcher, jobs, cluster):
    (login, _) = cluster.add("login", "h1")
    launcher.write("worker", "#!/bin/sh\nexec sh <>orders0\n", executable=True)
    launcher.write(
        "start", f"cd {launcher.folder}; {launcher.program} -H h1 --cpu --detach -- ./worker"
    )
    run("ssh", "-tt", "login", "sh", launcher.folder / "start")
    jobs.tell(0, "echo still here; exit")
    assert "[h1:0] still here" in run("ssh", login.name, jobs.program, "attach")


def test_attach_follows_and_returns_the_exit_code_with_the_report(jobs):
    jobs.detach("-n", "2")
    attached = jobs.start("attach")
    jobs.tell(0, "echo zero")
    attached.wait_for("[head:0] zero\n")
    jobs.tell(1, "echo ValueError: bad >&2; exit 7")
    result = attached.finish()
    assert result.code == 1
    assert result.err.index("[head:1] ValueError: bad") < result.err.index("exit")
    assert re.search(r"rank 1 on head.* 7", result.err)

    again = jobs.run("attach")
    assert (again.code, again.lines_of(0)) == (1, ["zero"])
    assert re.search(r"rank 1 on head.* 7", again.err)


def test_attach_shows_the_ranks_that_the_job_was_to_show(jobs):
    jobs.detach("-n", "3", "--show", "1", command=["--", "printenv", "RANK"])
    assert jobs.succeed("attach").out == "[head:1] 1\n"
    assert len(jobs.succeed("attach", "--rank", "all").out.splitlines()) == 3


def test_attach_starts_with_the_last_lines(jobs):
    jobs.detach(command=["--", "seq", "1000"])
    jobs.wait_until("latest", lambda job: job["state"] == "succeeded")
    assert jobs.succeed("attach").lines_of(0) == [str(number) for number in range(991, 1001)]


@pytest.mark.parametrize("leaving", ["ctrl-c", "hang-up"])
def test_leaving_does_not_stop_the_job(jobs, leaving):
    jobs.detach()
    attached = jobs.on_terminal("attach")
    attached.wait_for("Ctrl-C leaves it running")
    if leaving == "ctrl-c":
        attached.type("\x03")
        assert attached.finish() == -signal.SIGINT
    else:
        attached.hang_up()
    jobs.tell(0, "exit 0")
    assert "succeeded" in jobs.succeed("attach").err


def test_a_follower_that_reads_nothing_does_not_hold_the_job(jobs):
    jobs.detach()
    stalled = jobs.start("attach")
    stalled.wait_for("following", stream="stderr")
    jobs.tell(0, "seq 3000000; exit")
    jobs.wait_until("latest", lambda job: job["state"] == "succeeded")
    assert stalled.finish().lines_of(0)[-1] == "3000000"


def test_attach_tells_of_a_launcher_that_is_killed(jobs):
    job = jobs.ps(jobs.detach())
    attached = jobs.start("attach")
    attached.wait_for("following", stream="stderr")
    kill_launcher(job)
    result = attached.finish()
    assert (result.code, "is lost" in result.err) == (4, True)
    wait_until_gone(pids_of(job))


def test_stop_gives_the_grace_until_told_now_and_leaves_nothing(launcher, jobs, cluster):
    cluster.add("h1")
    script = """if True:
        import os, signal, sys
        def save(*_):
            print("saved")
            sys.exit()
        signal.signal(signal.SIGTERM, save if os.environ["RANK"] == "0" else signal.SIG_IGN)
        print("ready")
        signal.pause()
    """
    job = jobs.ps(jobs.detach("-H", "h1:2", "--grace", "100000", command=python(script)))
    attached = jobs.start("attach")
    attached.wait_for("ready", 2)
    patient = jobs.start("stop")
    patient.wait_for("--now", stream="stderr")
    jobs.wait_until(
        "latest",
        lambda seen: (seen["state"], seen["workers"][0]["state"]) == ("stopping", "exited"),
    )
    jobs.succeed("stop", "--now")
    assert patient.finish().code == 0
    assert still_running(pids_of(job)) == []
    assert launcher.record()["state"] == "stopped"
    assert [worker["signal"] for worker in jobs.ps("latest")["workers"]] == [None, "SIGKILL"]
    result = attached.finish()
    assert (result.code, result.lines_of(0)) == (128 + signal.SIGTERM, ["ready", "saved"])
    assert "was stopped" in jobs.succeed("stop").err


def test_a_name_looks_past_an_ended_namesake_but_stop_seeks_no_other_job(launcher, jobs):
    job = jobs.detach("--name", "train")
    launcher.run("--cpu", "--name", "train", "--", "false")
    assert jobs.run("stop", "latest").code == 2
    refused = jobs.run("stop")
    assert (refused.code, job in refused.err, jobs.ps(job)["state"]) == (2, True, "running")
    listed = jobs.succeed("ps", "train")
    assert (job in listed.out, "passing over a later job" in listed.err) == (True, True)
    jobs.succeed("stop", "train")
    assert jobs.ps(job)["state"] == "stopped"


def test_stop_reaches_a_job_in_the_foreground_and_starts_no_restart(launcher, jobs):
    job = launcher.start("--cpu", "--max-restarts", "3", *PUPPETS)
    jobs.tell(0, "echo up")
    job.wait_for("up")
    jobs.succeed("stop")
    assert job.finish().code == -signal.SIGTERM
    assert launcher.record()["attempt"] == 0


def test_stop_takes_the_job_that_is_named_and_mentions_its_namesakes(jobs):
    first, second, other = (jobs.detach("--name", name) for name in ("train", "train", "other"))
    assert first in jobs.succeed("stop", "train").err
    states = {job["id"]: job["state"] for job in jobs.ps()}
    assert states == {first: "running", second: "stopped", other: "running"}


def test_a_job_can_be_stopped_once_its_logs_are_removed(launcher, jobs):
    job = jobs.ps(jobs.detach())
    shutil.rmtree(launcher.folder / "PLATOON_LOGS")
    assert "moved or removed" in jobs.run("logs").err
    jobs.succeed("stop", job["id"])
    assert still_running(pids_of(job)) == []


def test_a_job_without_a_home_is_found_while_it_runs(launcher, jobs):
    result = launcher.succeed("--cpu", "--detach", *PUPPETS, env={"HOME": "/proc"})
    assert "only while it runs" in result.err
    assert [job["id"] for job in jobs.ps()] == [result.out.strip()]


def test_another_user_can_neither_see_nor_reach_a_job(jobs):
    job = jobs.detach()
    # The frames are a request to stop, which works when its owner sends it.
    knock = f"""if True:
        import socket, struct
        with socket.socket(socket.AF_UNIX) as door:
            door.connect("\\0platoon-job-{os.geteuid()}-{job}")
            try:
                door.sendall(struct.pack("<IBB", 2, 0, 0))
                print(len(door.makefile("rb").read()) > 0)
            except ConnectionError:
                print(False)
    """
    visit = ["/usr/bin/python3", "-c", knock]
    assert subprocess.check_output(visit, user=4321, cwd="/") == b"False\n"
    assert jobs.ps(job)["state"] == "running"
    assert subprocess.check_output(visit) == b"True\n"
    assert jobs.ps(job)["state"] == "stopped"
