"""How a sweep's runs are made, packed, stopped and run again."""

import json
import signal
from pathlib import Path

from support.launcher import wait_until


def runs_of(lab, sweep="latest"):
    """The last line of each run in runs.jsonl."""
    lines = Path(lab.ps(sweep)["logs"], "runs.jsonl").read_text().splitlines()
    return {run["number"]: run for run in map(json.loads, lines)}


def states_of(lab, sweep):
    return [run["state"] for run in runs_of(lab, sweep).values()]


def test_each_combination_runs_once_and_values_stay_text(lab):
    lab.equip(h1=2)
    script = 'printf "%s|%s|%s\\n" "$1" "$SEED" "$2" >>"$0"'
    command = ["sh", "-c", script, lab.board / "out", "{v}", "{other} {}"]
    each = ["--each", "v=a b,$(touch x);'", "--each", "seed=1..2"]
    lab.succeed("sweep", *each, "-e", "SEED={seed}", "--", *command)
    assert sorted((lab.board / "out").read_text().splitlines()) == sorted(
        f"{v}|{seed}|{{other}} {{}}" for v in ("a b", "$(touch x);'") for seed in (1, 2)
    )
    sweep = lab.record("sh")
    assert sweep["sweep"] == {"names": ["v", "seed"], "runs": {"succeeded": 4}}
    run = json.loads(Path(lab.ps("sh")["logs"], "run_2/job.json").read_text())
    assert run["id"] == f"{sweep['id']}.2"
    assert run["run"]["values"] == {"v": "a b", "seed": "2"}


def test_mistakes_are_refused_before_anything_starts(lab):
    for arguments, message in [
        (["--each=lr=1,2", "--", "echo", "{rl}"], "is never used"),
        (["--each=a=1..1000", "--each=b=1..1000", "--", "echo", "{a}{b}"], "past the limit"),
        (["--", "true"], "a sweep needs values"),
    ]:
        result = lab.run("sweep", "--cpu", *arguments)
        assert result.code == 2
        assert message in result.err
    assert lab.ps() == []


def test_a_failed_run_stops_no_other_and_rerun_takes_only_those(lab):
    script = 'echo $1 >>"$0/ran"; [ $(($1 % 3)) != 0 ] || [ -n "$MENDED" ]'
    command = ["--", "sh", "-c", script, lab.board, "{n}"]
    assert lab.run("sweep", "--cpu", "--each=n=1..7", *command).code == 1
    assert [n for n, run in runs_of(lab, "sh").items() if run["state"] == "failed"] == [3, 6]
    (lab.board / "ran").unlink()
    lab.succeed("rerun", "sh", env={"MENDED": "1"})
    assert sorted((lab.board / "ran").read_text().split()) == ["3", "6"]
    assert "there is none to rerun" in lab.succeed("rerun", "sh").err


def test_a_run_is_never_rerun_both_alone_and_with_its_sweep(lab):
    for name in ("r1", "r2"):
        lab.end(name, code=1)
    first = lab.succeed("sweep", "--detach", "--cpu", "--each=n=1,2", *lab.job("r{n}")).out.strip()
    lab.run("wait", first)
    alone = lab.succeed("rerun", f"{first}.2").out.strip()
    rest = lab.succeed("rerun", first)
    assert f"leaving out run 2, which has been rerun as {alone}" in rest.err
    assert "has been rerun with its sweep" in lab.run("rerun", f"{first}.1").err
    lab.run("wait", alone, rest.out.strip())
    assert sorted(name for name, *_ in lab.starts()) == ["r1", "r1", "r2", "r2"]


def test_a_signal_for_the_workers_reaches_every_run(lab):
    script = 'trap exit USR1; echo $1 a b c >>"$0/starts"; sleep 1000 & wait'
    command = ["--", "sh", "-c", script, lab.board, "{n}"]
    sweep = lab.start("sweep", "--cpu", "-Hlocalhost:2", "--each=n=1,2", *command)
    wait_until(lambda: len(lab.starts()) == 2)
    sweep.wait_for("queued", stream="stderr")
    wait_until(lambda: Path(f"/proc/{sweep.process.pid}/task").stat().st_nlink > 3)
    sweep.process.send_signal(signal.SIGUSR1)
    sweep.finish()
    assert "stopped" not in states_of(lab, "sh")


def test_an_ignored_file_that_runs_overwrite_is_named(lab):
    lab.launcher.write(".gitignore", "*.pt\n")
    lab.launcher.write("model.pt", "by hand")
    result = lab.succeed("sweep", "--cpu", "--each=n=1", "--", "sh", "-c", "echo {n} >model.pt")
    assert "have changed while it ran: model.pt" in result.err


def test_a_sweep_whose_first_runs_fail_alike_stops_early(lab):
    script = "echo \"ModuleNotFoundError: no module 'tourch' in run $0\" >&2; exit 1"
    result = lab.run("sweep", "--cpu", "--each=n=1..50", "--", "sh", "-c", script, "{n}")
    assert result.code == 1
    cause = lab.ps("sh")["cause"]
    assert "stopped early" in cause
    assert "tourch" in cause
    assert states_of(lab, "sh").count("skipped") >= 30


def test_quick_failures_do_not_stop_a_sweep_whose_first_run_goes_well(lab):
    lab.equip(head=2)
    for n in range(2, 8):
        lab.end(f"r{n}", code=1)
    lab.end("r8")
    sweep = lab.succeed("sweep", "--detach", "--each=n=1..8", *lab.job("r{n}")).out.strip()
    wait_until(lambda: states_of(lab, sweep).count("failed") >= 5)
    lab.end("r1")
    lab.wait_for_state(sweep, "failed")
    assert states_of(lab, sweep) == ["succeeded"] + ["failed"] * 6 + ["succeeded"]


def test_runs_that_reach_their_time_limit_do_not_stop_a_sweep(lab):
    options = ["--cpu", "-Hlocalhost:5", "--time-limit=0.1", "--each=n=101..112"]
    assert lab.run("sweep", *options, "--", "sleep", "{n}").code == 1
    assert states_of(lab, "sleep") == ["failed"] * 12


def test_runs_span_hosts_and_restart(lab):
    lab.equip(h1=1, h2=1)
    script = '[ "$TORCHELASTIC_RESTART_COUNT" = 1 ] && echo $1 $RANK $(hostname) >>"$0/ran"'
    options = ["--gpus=2", "--max-restarts=1", "--each=n=a,b"]
    lab.succeed("sweep", *options, "--", "sh", "-c", script, lab.board, "{n}")
    ran = sorted((lab.board / "ran").read_text().splitlines())
    assert ran == ["a 0 h1", "a 1 h2", "b 0 h1", "b 1 h2"]


def test_runs_on_cpus_share_the_hosts_workers_up_to_max_parallel(lab):
    lab.cluster.add("h1", "h2")
    options = ["--detach", "--cpu", "-H", "h1:4,h2:3", "-n2", "--each=n=1..5"]
    sweep = lab.succeed("sweep", *options, *lab.job("r{n}")).out.strip()
    wait_until(lambda: len(lab.starts()) == 6)
    assert sorted(host for _, host, *_ in lab.starts()) == ["h1"] * 4 + ["h2"] * 2
    assert lab.ps(sweep)["waits_for"] == "room for 2 workers"
    lab.succeed("stop", sweep)
    assert states_of(lab, sweep) == ["stopped"] * 5

    sweep = lab.succeed("sweep", *options, "--max-parallel=1", *lab.job("m{n}")).out.strip()
    lab.places("m1", 2)
    assert states_of(lab, sweep) == ["running"] + ["queued"] * 4
    assert lab.ps(sweep)["waits_for"] == "one of its runs to end"


def test_a_sweep_notifies_once(lab):
    hook = 'echo "$PLATOON_MESSAGE" >>said'
    lab.run("sweep", "--cpu", "--each=c=0,0,1", "--notify", hook, "--", "sh", "-c", "exit {c}")
    said = lab.folder / "said"
    wait_until(lambda: said.exists() and said.read_text())
    assert said.read_text() == f"sh ({lab.ps('sh')['id']}) failed: 1 of 3 runs did not succeed\n"
