"""--fetch and `platoon fetch`, between hosts that share no folder."""

import json
import os
import signal
import subprocess
import time

import pytest

from support.launcher import wait_until

# Each rank writes a file of its own, one that is equal on all, and one that is not.
WRITES = """mkdir -p out/empty && cd out && echo "$RANK" >"rank$RANK" && echo same >same
echo "log of $RANK" >log && ln -sf same latest"""


def shell(script):
    return ["--cpu", "--", "sh", "-ec", script]


def files_in(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text().strip() for path in paths}


@pytest.mark.parametrize("hosts", ["a,b", "localhost,b", "a,localhost"])
def test_the_hosts_files_are_merged(bare, hosts):
    bare.add("a", "b")
    second = hosts.split(",")[1].replace("localhost", "head")
    result = bare.succeed("run", "-H", hosts, "--fetch", "out/", *shell(WRITES))
    expected = {"rank0": "0", "rank1": "1", "same": "same", "latest": "same", "log": "log of 0"}
    expected[f"log.from-{second}"] = "log of 1"
    assert files_in(bare.folder / "out") == expected
    assert (bare.folder / "out/latest").is_symlink()
    assert (bare.folder / "out/empty").is_dir()
    assert f"kept as out/log.from-{second}" in result.err

    again = bare.succeed("fetch", "latest", "out")
    assert again.err == "platoon: there is nothing new to fetch\n"
    assert files_in(bare.folder / "out") == expected


def test_a_shared_folder_is_left_as_it_is(launcher, cluster):
    cluster.add("a", "b")
    result = launcher.succeed(
        "-H", "a,b", "--fetch", "out", *shell("mkdir -p out; echo >out/$RANK")
    )
    assert "fetch" not in result.err
    assert sorted(files_in(launcher.folder / "out")) == ["0", "1"]


def test_a_newer_file_at_home_is_kept(bare):
    bare.add("a")
    bare.succeed("run", *shell("echo theirs >notes; echo theirs >stale"))
    os.utime(bare.launcher.write("stale", "mine"), (1, 1))
    os.utime(bare.on("a", "notes"), (time.time() - 0.5,) * 2)
    bare.launcher.write("notes", "mine")
    result = bare.succeed("fetch", "latest", "notes", "stale")
    assert "newer here, and so not replaced: notes" in result.err
    found = files_in(bare.folder)
    assert [found[name] for name in ("notes", "notes.from-a", "stale")] == [
        "mine",
        "theirs",
        "theirs",
    ]


def test_paths_of_every_form_are_found(bare, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    bare.add("a", hidden=[outside])
    bare.launcher.write(".platoonrc", "[platoon]\nfetch = *.pt, 'a b', ~/log, absent\n")
    script = f"mkdir -p real; ln -s real 'a b'; touch 1.pt 2.pt 3.txt real/x ~/log {outside}/far"
    result = bare.succeed("run", *shell(script))
    assert "no host has absent to fetch" in result.err
    assert [name for name in files_in(bare.folder) if "PLATOON" not in name] == [
        ".platoonrc",
        "1.pt",
        "2.pt",
        "a b/x",
    ]
    assert (tmp_path / "log").exists()
    bare.succeed("fetch", "latest", outside / "far", bare.folder / "3.txt")
    assert (outside / "far").exists()
    assert (bare.folder / "3.txt").exists()
    assert bare.run("fetch", "latest", "absent").code == 2
    assert "name the files or folders" in bare.run("fetch", "latest", ".").err


@pytest.mark.parametrize("ending", ["exit 1", "echo ready; exec sleep 1000"])
def test_results_come_however_the_job_ends(bare, ending):
    bare.add("a")
    job = bare.start("run", "--fetch=saved", *shell(f"echo 1 >saved; {ending}"))
    if "ready" in ending:
        job.wait_for("ready")
        job.process.send_signal(signal.SIGINT)
    assert job.finish().code != 0
    assert (bare.folder / "saved").read_text() == "1\n"


def test_a_host_that_shuts_down_is_fetched_from_first(bare):
    bare.add("a")
    job = bare.start("run", "--fetch=saved", *shell("echo 1 >saved; echo $PPID; exec sleep 1000"))
    os.kill(int(job.wait_for("\n").split()[-1]), signal.SIGTERM)
    assert job.finish().code == 3
    assert (bare.folder / "saved").read_text() == "1\n"


def test_a_link_that_has_moved_on_does_not_harm_its_old_target(bare):
    bare.add("a")
    bare.succeed(
        "run", "--fetch=out", *shell("mkdir out; echo 1 >out/1.pt; ln -s 1.pt out/last.pt")
    )
    bare.succeed(
        "run", *shell("cd out; rm 1.pt; echo 2 >2.pt; touch -d -1sec 2.pt; ln -sf 2.pt last.pt")
    )
    for path in ("out/*.pt", "out/last.pt"):
        bare.succeed("fetch", "latest", path)
        assert files_in(bare.folder / "out") == {"1.pt": "1", "2.pt": "2", "last.pt": "2"}


def test_restarts_lose_no_ranks_file_and_bring_no_other_jobs(bare, tmp_path):
    bare.add("a", "b")
    bare.on("a", "input").write_text("the host's\n")
    os.utime(bare.on("a", "input"), (1, 1))
    bare.launcher.write("input", "another job's\n")
    script = f"""n=$TORCHELASTIC_RESTART_COUNT; echo $RANK.$n >>log; touch {tmp_path}/$RANK.$n
    until [ -e {tmp_path}/0.$n ] && [ -e {tmp_path}/1.$n ]; do sleep 0.02; done; [ $n = 1 ]"""
    bare.succeed("run", "--fetch=log", "--fetch=input", "--max-restarts=1", *shell(script))
    assert bare.on("a", "input").read_text() == "the host's\n"
    logs = [path.read_text().split() for path in sorted(bare.folder.glob("log*"))]
    assert logs == [["0.0", "0.1"], ["1.0"], ["0.0", "1.1"]]


def test_a_job_whose_results_cannot_be_written_fails_and_says_what_to_do(bare):
    bare.add("a")
    (bare.folder / "out").mkdir()
    subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", bare.folder / "out"], check=True
    )
    result = bare.run("run", "--fetch=out", *shell("mkdir out; head -c 5000000 /dev/zero >out/big"))
    assert result.code == 3
    assert "cannot fetch from a: cannot write" in result.err
    assert f"platoon fetch {bare.launcher.record()['id']} out" in result.err
    assert list((bare.folder / "out").iterdir()) == []
    subprocess.run(["umount", bare.folder / "out"], check=True)
    bare.succeed("fetch", "latest", "out")
    assert (bare.folder / "out/big").stat().st_size == 5_000_000


def test_each_attempt_finds_the_last_ones_files_on_every_host(bare, tmp_path):
    bare.add("a", "b", "spare")
    (bare.folder / "out").mkdir()
    bare.launcher.write("out/earlier_job", "")
    (board := tmp_path / "board").mkdir()
    script = f"""n=$TORCHELASTIC_RESTART_COUNT; mkdir -p out
    echo "$n $(hostname)" $(cd out && grep -H . * </dev/null)
    [ $n = 3 ] && exit
    echo $n >out/state$RANK
    if [ $RANK = 0 ]; then rm -f out/step*; echo $n >out/step$n; fi
    touch {board}/$n$RANK; echo waits
    until [ $n$RANK != 20 ] && [ $RANK = 0 ] && [ -e {board}/${{n}}1 ]; do sleep 0.02; done
    exit 1"""
    job = bare.start("run", "--fetch=out", "--spares=1", "--max-restarts=3", *shell(script))
    job.wait_for("waits", 6)
    agent = json.loads((bare.launcher.logs() / "job.json").read_text())["hosts"][1]["workers"][0]
    bare.cluster.hosts["b"].stop()
    with open(f"/proc/{agent['pid']}/stat") as stat:
        os.kill(int(stat.read().split()[3]), signal.SIGKILL)
    result = job.finish()
    assert result.code == 0, result.err
    seen = {line for rank in (0, 1) for line in result.lines_of(rank)}
    assert {"1 a state0:0 state1:0 step0:0", "1 b state0:0 state1:0 step0:0"} <= seen
    assert "2 a state0:1 state1:1 step1:1" in seen
    # What b wrote in its last attempt is lost with it.
    assert {"3 a state0:2 state1:1 step2:2", "3 spare state0:2 state1:1 step2:2"} <= seen
    assert not list(bare.folder.glob("out/*.from-*"))


def test_the_runs_of_a_sweep_bring_their_results_out_of_their_copies(bare, lab):
    bare.add("a", "b")
    sweep = ["sweep", "--each=n=1..4", "--fetch=r{n}"]
    bare.succeed(*sweep, *shell("echo {n} >r{n}; echo {n} >late{n}"))
    assert [(bare.folder / f"r{n}").read_text() for n in range(1, 5)] == [
        "1\n",
        "2\n",
        "3\n",
        "4\n",
    ]
    assert "fetched 4 files" in bare.succeed("fetch", "latest", "late*").err


def test_a_host_that_cannot_be_reached_is_named_and_the_rest_is_fetched(bare):
    _, b = bare.add("a", "b")
    bare.succeed("run", *shell(WRITES))
    with open(f"/proc/{b.sshd.pid}/ns/net"):
        b.stop()
        result = bare.run("fetch", "latest", "out")
    assert result.code == 3
    assert "cannot fetch from b: " in result.err
    assert "refused" in result.err
    assert (bare.folder / "out/rank0").exists()


def test_a_second_interrupt_gives_the_copy_up(bare):
    (a,) = bare.add("a")
    a.run(
        "tc",
        "qdisc",
        "add",
        "dev",
        "eth0",
        "root",
        "tbf",
        "rate",
        "4mbit",
        "burst",
        "32k",
        "limit",
        "64k",
    )
    job = bare.start("run", "--fetch=big", *shell("head -c 100000000 /dev/zero >big"))
    wait_until(lambda: list(bare.folder.glob(".platoon-part-*")))
    job.process.send_signal(signal.SIGINT)
    job.wait_for("fetching the results first", stream="stderr")
    bare.succeed("stop", "--now")
    assert "the results are not all here" in job.finish().err
    assert [path.name for path in bare.folder.iterdir()] == ["PLATOON_LOGS"]


def test_a_synced_copy_of_the_last_jobs_result_is_not_taken_for_a_new_one(bare):
    bare.add("a", "b")
    for value in "first", "second", "third":
        script = f"mkdir -p out; echo {value} >out/$RANK"
        bare.succeed("run", "--sync", "--fetch", "out", *shell(script))
        assert files_in(bare.folder / "out") == {"0": value, "1": value}
