"""`platoon ps`, and the names by which a job goes."""

import json
import os
import shutil
import signal
import termios
import time
from pathlib import Path

import pytest

from support.gpus import AMD, NVIDIA, Gpu
from support.hosts import run
from support.launcher import python, wait_until
from support.long_jobs import PUPPETS, kill_launcher
from support.terminal import TerminalJob

# Rank 1 keeps the others waiting.
STRAGGLING = """
print("joined")
if rank == 1:
    signal.pause()
worker.all_reduce(np.ones(10), "sum")
"""


def each(description, field):
    return [worker[field] for worker in description["workers"]]


def detach_on_login_host(launcher, cluster, *command):
    (login,) = cluster.add("login")
    start = ["env", "-C", launcher.folder, f"HOME={launcher.env['HOME']}", launcher.program]
    return login.run(*start, "--cpu", "--detach", *command).strip()


def test_it_lists_running_and_ended_jobs_from_any_folder_the_latest_first(launcher, jobs):
    assert jobs.ps() == []
    launcher.succeed("--cpu", "--name", "good", "--", "true")
    launcher.run("--cpu", "--name", "bad", *python("1 / 0"))
    kill_launcher(jobs.ps(jobs.detach("--name", "killed")))
    running = jobs.detach("--name", "long", "-n", "2")

    listed = [(job["name"], job["state"], job["exit_code"]) for job in jobs.ps()]
    assert listed == [
        ("long", "running", None),
        ("killed", "lost", None),
        ("bad", "failed", 1),
        ("good", "succeeded", 0),
    ]
    titles, first, *others = (line.split() for line in jobs.succeed("ps").out.splitlines())
    assert titles == ["ID", "NAME", "STATE", "STARTED", "TIME", "WORKERS", "HOSTS", "COMMAND"]
    assert first[:3] + first[6:10] == [running, "long", "running", "2", "head", "sh", "-c"]
    assert [row[2] for row in others] == ["lost", "failed", "succeeded"]
    cause, error = jobs.succeed("ps", "bad").out.splitlines()[1:3]
    assert cause.startswith("cause: rank 0 on head")
    assert error == "  | ZeroDivisionError: division by zero"


def test_a_job_that_ended_with_its_terminal_says_so(jobs):
    terminal = jobs.on_terminal("run", "--cpu", *PUPPETS)
    jobs.tell(0, "echo ready")
    terminal.wait_for("ready")
    terminal.hang_up()
    assert "its terminal closed" in jobs.succeed("ps", "latest").out


def test_completion_offers_jobs_and_for_stop_only_those_that_run(launcher, jobs):
    launcher.succeed("--cpu", "--name", "over", "--", "true")
    job = jobs.detach("--name", "train")
    for command, more in ("stop", []), ("logs", ["latest", "over"]):
        offers = jobs.succeed("__complete", command, "").out.splitlines()[2:]
        assert {offer.split("\t")[0] for offer in offers} == {job, "train", *more}
    assert jobs.succeed("__complete", "logs", "./").out.startswith("folders")


def test_a_long_job_is_not_crowded_out_by_short_ones(launcher, jobs):
    old = jobs.detach()
    for _ in range(205):
        launcher.succeed("--cpu", "--", "true")
    assert len(jobs.ps()) == 202
    assert len(jobs.succeed("ps", "--all").out.splitlines()) == 203
    table = jobs.succeed("ps").out.splitlines()
    assert (len(table), table[-2].split()[0]) == (13, old)

    jobs.tell(0, "exit 1")
    assert jobs.run("attach", old).code == 1
    *_, row, rest = jobs.succeed("ps").out.splitlines()
    assert (row.split()[:3:2], rest.startswith("... and ")) == ([old, "failed"], True)


def test_a_job_goes_by_name_id_or_folder(launcher, jobs):
    older, newer, last = (jobs.detach("--name", name) for name in ("train", "train", "my run"))
    folder = launcher.folder / "PLATOON_LOGS/train/latest"
    names = ["train", older, older[:8], "latest", "my run", folder]
    assert [jobs.ps(name)["id"] for name in names] == [newer, older, older, last, last, newer]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["stop", "trian"], "did you mean 'train'?"),
        (["logs", "unheard-of"], "`platoon ps` lists them"),
        (["stop", ""], "is empty"),
        (["stop", "train", "other"], "takes one job"),
        (["stop", "train", "--all"], "--all means every job"),
        (["wait"], "needs a job"),
        (["wait", "train", "trian"], "did you mean 'train'?"),
        (["ps", "/tmp"], "has no job.json"),
        (["ps", "--wach"], "did you mean --watch?"),
        (["stop", "--force"], "did you mean --now?"),
        (["run", "ps"], "did you mean `platoon ps`?"),
        (["run", "-d", "--", "true"], "did you mean --detach"),
        (["logs", "--rank", "1"], "its last is 0"),
        (["logs", "--attempt", "1"], "its latest is 0"),
    ],
)
def test_a_slip_gets_advice_and_does_nothing(jobs, arguments, advice):
    jobs.detach("--name", "train")
    result = jobs.run(*arguments)
    assert (result.code, result.out) == (2, "")
    assert advice in result.err
    assert jobs.ps()[0]["state"] == "running"


@pytest.mark.parametrize("command", ["logs", "attach", "stop"])
def test_with_no_job_there_is_no_latest(jobs, command):
    result = jobs.run(command)
    assert (result.code, "no running or recent job" in result.err) == (2, True)


@pytest.mark.parametrize("damage", ["", "{", "[]", '{"format_version": 1, "id": 3, "hosts": 3}'])
def test_a_job_whose_record_is_damaged_is_left_out(launcher, jobs, damage):
    launcher.succeed("--cpu", "--", "true")
    (launcher.logs() / "job.json").write_text(damage)
    assert jobs.ps() == []


def test_a_job_whose_logs_are_removed_is_forgotten(launcher, jobs):
    launcher.succeed("--cpu", "--", "true")
    shutil.rmtree(launcher.folder / "PLATOON_LOGS")
    assert jobs.ps() == []


def test_a_job_of_another_login_host_is_not_taken_for_lost(launcher, jobs, cluster):
    detach_on_login_host(launcher, cluster, *PUPPETS)
    assert "running on login" in jobs.succeed("ps").out
    attached = jobs.start("attach")
    attached.wait_for("following", stream="stderr")
    jobs.tell(0, "echo far; exit")
    result = attached.finish()
    assert (result.code, result.lines_of(0)) == (0, ["far"])


def test_a_job_of_another_host_yields_to_one_here_and_is_lost_once_it_stays_away(
    launcher, jobs, cluster
):
    mine = jobs.detach()
    theirs = detach_on_login_host(launcher, cluster, "--", "sleep", "infinity")
    assert jobs.ps("latest")["id"] == mine
    kill_launcher(jobs.ps(theirs))
    # Only a command about that job asks its host.
    assert [job["state"] for job in jobs.ps() if job["id"] == theirs] == ["running"]
    assert jobs.ps(theirs)["state"] == "lost"
    (link,) = Path(launcher.env["HOME"]).glob(f".local/state/platoon/jobs/*-{theirs}")
    link.rename(link.with_name(f"{time.time_ns() - 11 * 60 * 10**9:020}-{theirs}"))
    assert [job["state"] for job in jobs.ps() if job["id"] == theirs] == ["lost"]
    assert jobs.run("attach", theirs).code == 4


@pytest.mark.full
def test_a_running_job_renews_its_listing(launcher, jobs):
    jobs.detach()
    (link,) = Path(launcher.env["HOME"]).glob(".local/state/platoon/jobs/*")
    link.unlink()
    jobs.wait_until("latest", lambda _: any(link.parent.iterdir()))


def test_a_job_that_dies_of_a_full_disk_has_failed_and_is_not_lost(launcher, jobs, request):
    disk = launcher.folder / "PLATOON_LOGS"
    disk.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk)
    request.addfinalizer(lambda: run("umount", "--lazy", disk))
    jobs.detach()
    jobs.tell(0, "cat /dev/zero >PLATOON_LOGS/checkpoint; exit 1")
    assert jobs.run("attach").code == 1
    assert jobs.ps("latest")["state"] == "failed"
    assert "No space left" in jobs.run("logs").err


def test_a_job_whose_folder_is_moved_still_gets_its_outcome(launcher, jobs):
    jobs.detach()
    moved = launcher.logs().resolve().rename(launcher.folder / "moved")
    attached = jobs.start("attach", moved)
    jobs.tell(0, "echo here; exit")
    assert attached.finish().lines_of(0) == ["here"]
    assert jobs.ps(moved)["state"] == "succeeded"


def test_a_restart_is_shown_from_the_failure_on_and_keeps_its_cause(jobs):
    job = jobs.detach("-n", "2", "--max-restarts", "1", "--grace", "100000")
    jobs.tell(0, "trap '' TERM; echo deaf")
    jobs.start("attach").wait_for("deaf")
    jobs.tell(1, "exit 5")
    jobs.wait_until(job, lambda seen: seen["state"] == "restarting")
    jobs.tell(0, "exit")
    jobs.wait_until(job, lambda seen: (seen["state"], seen["attempt"]) == ("running", 1))
    assert "last failure: rank 1 on head" in jobs.succeed("ps", job).out


def test_a_frozen_launcher_does_not_hang_the_list(jobs):
    pid = jobs.ps(jobs.detach())["launcher_pid"]
    os.kill(pid, signal.SIGSTOP)
    try:
        assert [job["state"] for job in jobs.ps()] == ["unresponsive"]
    finally:
        os.kill(pid, signal.SIGCONT)


def test_each_worker_has_its_place_state_and_use(jobs, cluster):
    cluster.add("h1", "h2")
    job = jobs.detach("-H", "h1:2,h2:2")
    hog = (
        "import sys; held = b'x' * (200 << 20); print('held'); sys.stdout.flush()\nwhile True: pass"
    )
    jobs.launcher.write("hog.py", hog)
    jobs.tell(0, "python3 hog.py")
    jobs.start("attach").wait_for("held")
    jobs.tell(2, "exit 0")
    jobs.tell(3, "kill -STOP $$")
    seen = jobs.wait_until(
        job,
        lambda seen: (
            each(seen, "state") == ["running", "running", "exited", "suspended"]
            and seen["workers"][0]["cpu_percent"] > 0
        ),
    )
    assert each(seen, "host") == ["h1", "h1", "h2", "h2"]
    assert each(seen, "device") == ["cpu0", "cpu1", "cpu0", "cpu1"]
    busy, idle, ended, suspended = seen["workers"]
    assert idle["memory_mib"] < 20 < 200 < busy["memory_mib"] < 260
    assert (idle["cpu_percent"], idle["silent_seconds"], idle["gpu_percent"]) == (0, None, None)
    assert busy["silent_seconds"] >= 0
    assert (ended["exit_code"], ended["cpu_percent"]) == (0, None)
    assert "holds it" in suspended["straggler"]


def test_it_names_the_collective_and_the_rank_for_which_the_others_wait(jobs, python_jobs):
    python_jobs.succeed(STRAGGLING, hosts="h1:1,h2:2", options=["--detach"])
    seen = jobs.wait_until(
        "job",
        lambda seen: (
            each(seen, "waits_in") == ["all_reduce", None, "all_reduce"]
            and each(seen, "wait_percent") == [100, 0, 100]
        ),
    )
    assert each(seen, "straggler") == [None, "the others wait for it", None]

    table = jobs.succeed("ps", "job").out
    rows = table.splitlines()[-4:]
    assert [row.split()[0] for row in rows] == ["0", "1*", "2", "*"]
    assert rows[0].endswith("all_reduce 100%")
    assert "\033" not in table


def test_the_controller_has_a_row(jobs, python_jobs):
    serving = "sys.exit(platoon.Controller().serve())"
    python_jobs.succeed("signal.pause()", serving, options=["--detach"])
    jobs.wait_until("job", lambda seen: seen["controller"]["state"] == "running")
    assert "\ncontroller " in jobs.succeed("ps", "job").out


def test_a_silent_host_is_shown_beside_the_others(jobs, cluster):
    _, far = cluster.add("h1", "h2")
    job = jobs.detach("-H", "h1,h2", "--host-timeout", "300")
    far.unplug()
    seen = jobs.ps(job)
    assert each(seen, "state") == ["running", "unreachable"]


def test_gpu_use_is_that_of_each_workers_own_gpu(launcher, jobs, cluster, hardware):
    green, red = cluster.add("green", "red")
    nvidia = [
        Gpu(NVIDIA, "Tesla T4", 15360, busy=busy, unseen_memory=busy * 100) for busy in (5, 97)
    ]
    hardware.give(*nvidia, host=green)
    amd = Gpu(AMD, "", 65536, uuid="GPU-1234", device=0x74A1, busy=40, unseen_memory=512)
    hardware.give(amd, host=red)
    launcher.write(".platoonrc", "[devices]\ngreen = cuda1 cuda0\n")
    launcher.succeed("-H", "green,red", "--detach", *python("import signal; signal.pause()"))
    seen = jobs.wait_until("latest", lambda seen: None not in each(seen, "gpu_percent"))
    assert each(seen, "gpu_percent") == [97, 5, 40]
    assert each(seen, "gpu_memory_mib") == [9700, 500, 512]


def test_a_watch_ends_with_the_job(jobs):
    watch = jobs.start("ps", jobs.detach(), "--watch", "--json")
    watch.wait_for("\n")
    jobs.tell(0, "exit 3")
    result = watch.finish()
    first, *_, last = map(json.loads, result.out.splitlines())
    assert (result.code, first["state"], last["state"]) == (0, "running", "failed")
    assert each(last, "exit_code") == [3]


def test_a_watch_redraws_one_table_and_marks_the_straggler(jobs):
    watch = jobs.on_terminal("ps", jobs.detach("-n", "3"), "--watch")
    watch.wait_until(lambda rows: sum("cpu" in row for row in rows) == 3)
    jobs.tell(1, "kill -STOP $$")
    watch.wait_until(lambda rows: any(row.startswith("* straggler: rank 1") for row in rows))
    assert sum(row.startswith("RANK") for row in watch.rows) == 1
    assert (watch.colour_of("1*"), watch.colour_of("cpu0")) == ("brown", "default")
    watch.type("\x03")
    assert (watch.finish(), watch.echoes) == (-signal.SIGINT, True)
    assert jobs.ps("latest")["state"] == "running"


def test_a_watch_of_more_workers_than_rows_keeps_the_straggler_in_sight(jobs):
    job = jobs.detach("-n", "30", command=["--", "sleep", "infinity"])
    os.kill(jobs.ps(job)["workers"][28]["pid"], signal.SIGSTOP)
    watch = jobs.on_terminal("ps", job, "--watch", size=(15, 60))
    watch.wait_until(lambda rows: any("straggler" in row for row in rows))
    assert job in watch.rows[0]
    assert watch.rows[1].endswith(">")
    assert [row.split()[0] for row in watch.rows[-4:-1]] == ["5", "28*", "..."]


@pytest.mark.parametrize("job", [[], ["latest"]])
def test_q_leaves_a_watch(jobs, job):
    jobs.detach()
    watch = jobs.on_terminal("ps", *job, "--watch")
    watch.answer("running", "xq")
    assert (watch.finish(), watch.echoes) == (0, True)
    assert "xq" not in watch.screen


def test_a_suspended_watch_gives_the_terminal_back_and_takes_it_again(launcher, jobs):
    jobs.detach()
    # Unlike bash, dash leaves the terminal's modes as it finds them.
    script = 'set -m; "$0" ps --watch; echo suspended; read line; fg'
    shell = TerminalJob(launcher, "-c", script, jobs.program, program="/bin/dash")

    def echoes():
        return bool(termios.tcgetattr(shell.keyboard)[3] & termios.ECHO)

    shell.wait_for("running")
    assert not echoes()
    shell.type("\x1a")
    shell.wait_for("suspended")
    assert echoes()
    shell.type("\n")
    wait_until(lambda: not echoes())
    shell.type("q")
    assert (shell.finish(), shell.echoes) == (0, True)


def test_the_list_fits_a_narrow_terminal_and_one_job_has_its_whole_command(jobs):
    command = ["sh", "-c", "sleep infinity\n", "x" * 300]
    job = jobs.detach(command=["--", *command])
    terminal = jobs.on_terminal("ps")
    terminal.finish()
    _, row = terminal.rows
    assert (len(row), row[-1], "sh -c 'sleep" in row) == (80, ">", True)
    assert f"\ncommand: sh -c 'sleep infinity\\x0a' {'x' * 300}\n" in jobs.succeed("ps", job).out
    assert jobs.ps(job)["command"] == command


def test_a_job_shows_its_code_and_passes_on_its_closing_messages(launcher, jobs):
    launcher.run("--cpu", "--", "false")
    code = {"commit": "1234abcd" * 5, "dirty": True, "folder": "/copies/7"}
    (launcher.logs() / "job.json").write_text(json.dumps(launcher.record() | {"code": code}))
    with (launcher.logs() / "launcher.log").open("a") as log:
        log.write("platoon: its files are in /copies/7\n")
    assert jobs.ps("false")["code"] == code
    line = "code: commit 1234abcd1234, with uncommitted changes, copied to /copies/7\n"
    assert line in jobs.succeed("ps", "false").out
    for command in "wait", "attach":
        said = jobs.run(command, "false").err
        assert said.startswith("platoon: the job failed")
        assert "its files are in /copies/7" in said
