"""`platoon gpus`: who holds each GPU, and who waits."""

import json
import os
import time
from datetime import datetime

import pytest

from support.gpus import User
from support.hosts import run
from support.launcher import wait_until
from support.terminal import TerminalJob


def test_it_shows_holders_outsiders_faults_and_waiting_jobs(lab):
    lab.equip(h1=4, h2=1, h3=0)
    ada = lab.add_user("ada")
    train = ada.submit("train", "-H", "h1")
    wait_until(lab.started)
    lab.gpus["h1"][1].users = [User(os.getpid(), "notebook", 7680)]
    lab.gpus["h1"][1].busy = 40
    lab.gpus["h1"][2].trouble = "reset"
    lab.update("h1")
    lab.update("h2", **{"nvidia-smi": (9, "NVIDIA-SMI has failed")})
    large = lab.submit("large", "-H", "h1", "--gpus=2")
    lab.cluster.add("h4")[0].unplug()
    options = ["-H", "h1,h2,h3,h4", "--host-timeout=1"]

    report = json.loads(lab.succeed("gpus", "--json", *options).out)
    assert report["format_version"] == 1
    first, second, third, fourth = report["hosts"]
    claimed, outside, broken, kept = first["gpus"]
    assert [(holder["user"], holder["job"]) for holder in claimed["holders"]] == [("ada", train)]
    assert (outside["load_percent"], outside["memory_mib"]) == (40, 15360)
    started = datetime.fromisoformat(outside["processes"][0]["since"]).timestamp()
    assert abs(time.time() - started - int(run("ps", "-o", "etimes=", os.getpid()))) < 3
    assert broken["health"].startswith("broken")
    assert kept["kept_for"]["job"] == large
    assert not any(gpu["free"] for gpu in first["gpus"])
    assert "NVIDIA-SMI has failed" in second["problem"]
    assert third["gpus"] == []
    assert fourth["problem"]
    assert [(job["job"], job["gpus"], job["hosts"]) for job in report["waiting"]] == [
        (large, 2, ["h1"])
    ]

    table = lab.succeed("gpus", *options).out
    rows = table.splitlines()
    assert "\x1b" not in table
    assert f"ada: train ({train}) for " in rows[1]
    assert f"root: notebook (pid {os.getpid()}) for " in rows[2]
    assert [row.split()[0] for row in rows[5:8]] == ["h2", "h3", "h4"]
    assert rows[-1].split()[:4] == [large, "large", "root", "2"]


def test_watching_keeps_its_connections_and_q_leaves(lab):
    lab.equip(h1=2)
    lab.gpus["h1"][0].busy = 50
    lab.update("h1")
    watch = TerminalJob(lab.launcher, "gpus", "--watch", program=lab.program, size=(24, 120))
    watch.wait_until(lambda rows: sum("free" in row for row in rows) == 2)
    assert any("[|||   ] 50%" in row for row in watch.rows)
    assert watch.colour_of("free") == "green"
    lab.detach("train", "-n1")
    watch.wait_until(lambda rows: any("root: train" in row for row in rows))
    assert (lab.cluster.hosts["h1"].folder / "sshd.log").read_text().count("Accepted") == 2
    watch.type("q")
    assert watch.finish() == 0


@pytest.mark.parametrize("command", ["gpus", "envs"])
def test_a_host_without_its_flag_is_refused(lab, command):
    result = lab.run(command, "node1")
    assert (result.code, result.out) == (2, "")
    assert "-H node1" in result.err
