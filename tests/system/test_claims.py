"""Every job claims its GPUs, so that jobs which want free ones never share."""

import os
import signal

from support.gpus import User
from support.launcher import parent_of, wait_until, wait_until_gone


def is_free(lab, *options):
    return lab.run("run", "--free", *options, "--", "true").code == 0


def test_launches_at_the_same_time_get_different_gpus(lab):
    lab.equip(head=4)
    launches = [lab.start("run", "--free", "-n1", *lab.job(f"j{i}")) for i in range(12)]
    wait_until(lambda: sum(launch.process.poll() is None for launch in launches) == 4)
    wait_until(lambda: len(lab.starts()) == 4)
    assert sorted(gpu for _, _, gpu, _ in lab.starts()) == [f"cuda{i}" for i in range(4)]
    for name in lab.started():
        lab.end(name)
    results = [launch.finish() for launch in launches]
    assert sorted(result.code for result in results) == [0] * 4 + [2] * 8
    assert all("there is no free GPU" in result.err for result in results if result.code)


def test_claims_hold_between_users_and_launchers_hosts(lab):
    lab.equip(h1=2)
    lab.cluster.add("login")
    ada = lab.add_user("ada", host="login")
    job = ada.detach("train", "--free", "-n1")
    assert lab.places("train") == ["h1:cuda0"]
    result = lab.succeed("run", "--free", "--", "printenv", "PLATOON_DEVICE")
    assert result.out.split()[-1] == "cuda1"
    assert f"leaving out cuda0, which is in use by ada's job train ({job})" in result.err


def test_a_job_that_names_a_busy_gpu_runs_with_a_warning_and_claims_it_too(lab):
    lab.equip(head=1)
    first = lab.detach("first", "--free")
    second = lab.start("run", "-D", "cuda0", *lab.job("second"))
    second.wait_for(f"cuda0 is already in use by root's job first ({first})", stream="stderr")
    lab.places("second")
    lab.succeed("stop", first)
    assert not is_free(lab)
    lab.end("second")
    assert second.finish().code == 0
    assert is_free(lab)


def test_a_claim_lasts_through_a_restart(lab):
    lab.equip(head=1)
    job = lab.start("run", "--max-restarts=9", "--", "false")
    job.wait_for("since attempts keep failing at once", stream="stderr")
    assert not is_free(lab)
    job.process.terminate()
    job.finish()
    assert is_free(lab)


def test_a_claim_ends_however_its_job_does(lab):
    lab.equip(h1=1)
    for number, victim in enumerate(["job process", "agent", "keeper"]):
        job = lab.ps(lab.detach(f"j{number}", "--free"))
        worker = job["workers"][0]["pid"]
        agent = parent_of(worker)
        pids = {"job process": job["launcher_pid"], "agent": agent, "keeper": parent_of(agent)}
        os.kill(pids[victim], signal.SIGKILL)
        wait_until_gone([worker, *pids.values()])
        assert is_free(lab), victim


def test_workers_do_not_inherit_a_claim(lab):
    lab.equip(head=1)
    script = "grep platoon-g1/ /proc/net/unix | cut -d' ' -f7-; echo; ls -l /proc/$$/fd"
    claims, _, descriptors = "\n".join(
        lab.succeed("run", "--free", "--", "sh", "-c", script).lines_of(0)
    ).partition("\n\n")
    inodes = [line.split()[0] for line in claims.splitlines()]
    assert inodes
    assert [inode for inode in inodes if f"[{inode}]" in descriptors] == []


def test_gpus_takes_any_free_ones_on_as_few_hosts_as_possible(lab):
    lab.equip(h1=2, h2=4, h3=4)
    lab.gpus["h2"][0].users = [User(os.getpid(), "python", 900)]
    lab.update("h2")

    def shares(count):
        lab.succeed("run", "--gpus", count, "--name=any", "--", "true")
        hosts = lab.record("any")["hosts"]
        return {host["name"]: [w["device"][-1] for w in host["workers"]] for host in hosts}

    assert shares(2) == {"h1": ["0", "1"]}
    assert shares(4) == {"h3": ["0", "1", "2", "3"]}
    assert shares(6) == {"h2": ["1", "2", "3"], "h3": ["0", "1", "2"]}
    assert {name: len(gpus) for name, gpus in shares(9).items()} == {"h1": 2, "h2": 3, "h3": 4}

    busy = lab.run("run", "--gpus=10", "--", "true")
    assert busy.code == 2
    assert "a program outside Platoon on h2" in busy.err
    assert "--wait" in busy.err
    for command in (["run"], ["run", "--wait"], ["submit"]):
        never = lab.run(*command, "--gpus=11", "--", "true")
        assert never.code == 2
        assert "11 GPUs were asked for (command line), but the hosts have only 10" in never.err
