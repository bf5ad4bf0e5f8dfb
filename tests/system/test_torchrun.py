"""`platoon torchrun`: on one host, on several, once on each, and beside the real torchrun."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from support.gpus import NVIDIA, Gpu
from support.hangs import PATIENCE_VARIABLE
from support.launcher import Starter
from support.python_jobs import NEWEST_PYTORCH
from support.slurm import three_nodes

ROOT = Path(__file__).parents[2]
DDP = ROOT / "tests/programs/ddp.py"
TORCHRUN = NEWEST_PYTORCH.with_name("torchrun")

SHOW = """\
import json, os, sys
seen = {"words": sys.orig_argv[1:], "argv": sys.argv, **os.environ}
seen["prefix"] = os.path.realpath(sys.prefix)
with open(f"seen.{os.environ['RANK']}.json", "x") as file:
    json.dump(seen, file)
"""
# Platoon's own, and those that describe torchrun's agent.
NOT_COMPARED = r"PLATOON_.*|TORCHELASTIC_(ERROR_FILE|USE_AGENT_STORE|SIGNALS_TO_HANDLE)"
# What importing torch has left in the environment of torchrun itself.
NOT_COMPARED += r"|KMP_.*|__KMP_.*|TORCHINDUCTOR_CACHE_DIR"
# What torchrun's agent chooses, unless the line has a static address.
CHOSEN = "|MASTER_ADDR|MASTER_PORT"


class Torchrun(Starter):
    def __init__(self, launcher, cluster):
        self.launcher = launcher
        self.cluster = cluster
        self.command = [launcher.program.with_name("platoon"), "torchrun"]
        launcher.write("show.py", SHOW)
        launcher.env["PWD"] = str(launcher.folder)  # as a shell would

    def start(self, line, *more, on=None, command=None, **options):
        words = [*(command or self.command), *shlex.split(line), *more]
        program, *arguments = self.cluster.hosts[on].command(*words) if on else words
        return self.launcher.start(*arguments, program=program, **options)

    def start_copies(self, line, *more, **options):
        """On h1 and h2. {} in the line is the node rank."""
        if not self.cluster.hosts:
            self.cluster.add("h1", "h2")
        in_folder = ["env", "-C", self.launcher.folder, *options.pop("command", self.command)]
        return [
            self.start(line.format(rank), *more, on=host, command=in_folder, **options)
            for rank, host in enumerate(("h1", "h2"))
        ]

    def take_seen(self):
        """What each worker of show.py has seen, by rank."""
        files = sorted(self.launcher.folder.glob("seen.*.json"))
        seen = [json.loads(file.read_text()) for file in files]
        for file in files:
            file.unlink()
        return seen

    def workers(self, line, **options):
        self.succeed(line, **options)
        return self.take_seen()

    def ask(self, host, *arguments):
        """Runs another command of Platoon's on a host."""
        return self.run("", *arguments, on=host, command=self.command[:1])


@pytest.fixture
def torchrun(launcher, cluster):
    return Torchrun(launcher, cluster)


@pytest.fixture
def newest(launcher):
    launcher.env["PATH"] = f"{NEWEST_PYTORCH.parent}:{launcher.env['PATH']}"


def column(workers, name):
    return [worker.get(name) for worker in workers]


def finish_all(copies):
    results = [copy.finish() for copy in copies]
    assert [result.code for result in results] == [0] * len(results), results
    return results


def weights_in(*results):
    """Each rank's place and weight, as ddp.py prints them."""
    text = "".join(result.out for result in results)
    return sorted(re.findall(r"rank (\d) of (\d) has (-?[\d.]+)", text))


def assert_one_world(size, *results):
    found = weights_in(*results)
    assert [(int(rank), int(of)) for rank, of, _ in found] == [(n, size) for n in range(size)]
    assert len({weight for *_, weight in found}) == 1


def test_workers_get_torchruns_arguments_and_variables(torchrun):
    line = "--nproc_per 2 --role=fit --master_port 29876 --rdzv-id 7 show.py -h '${local_rank}$$'"
    workers = torchrun.workers(line, env={"SLURM_PROCID": "0", "RANK": "9"})
    assert column(workers, "words") == [["-u", "show.py", "-h", f"{rank}$"] for rank in (0, 1)]
    expected = {"RANK": "1", "WORLD_SIZE": "2", "ROLE_NAME": "fit", "TORCHELASTIC_RUN_ID": "7"}
    expected |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29876", "OMP_NUM_THREADS": "1"}
    expected |= {"SLURM_PROCID": "0", "CUDA_VISIBLE_DEVICES": None, "GLOO_SOCKET_IFNAME": None}
    assert {name: workers[1].get(name) for name in expected} == expected
    assert column(torchrun.workers("show.py"), "OMP_NUM_THREADS") == [None]


def test_a_preloaded_worker_gets_its_own_arguments(torchrun):
    result = torchrun.succeed("--preload json --nproc-per-node 2 show.py $local_rank")
    assert "cold" not in result.err
    assert column(torchrun.take_seen(), "argv") == [["show.py", "0"], ["show.py", "1"]]


@pytest.mark.parametrize("options", ["cpu", "auto", "auto --cpu"])
def test_each_cpu_gets_a_worker_where_there_is_no_gpu(torchrun, options):
    workers = torchrun.workers(f"--nproc-per-node {options} show.py")
    masks = column(workers, "CUDA_VISIBLE_DEVICES")
    assert masks == ["" if "--cpu" in options else None] * len(os.sched_getaffinity(0))


def test_workers_see_every_gpu_unless_an_option_chooses(torchrun, hardware):
    hardware.give()
    assert "no GPU was found" in torchrun.run("--nproc-per-node gpu show.py").err
    hardware.give(*(Gpu(NVIDIA, "NVIDIA L4", 23034) for _ in range(3)))

    def places(options):
        workers = torchrun.workers(f"{options} show.py")
        names = "PLATOON_DEVICE", "CUDA_VISIBLE_DEVICES", "LOCAL_RANK"
        return [" ".join(worker.get(name, "all") for name in names) for worker in workers]

    assert places("") == ["cuda0 all 0"]
    assert places("--nproc-per-node auto") == ["cuda0 all 0", "cuda1 all 1", "cuda2 all 2"]
    assert places("--nproc-per-node 4")[2:] == ["cuda2 all 2", "cuda0 all 3"]
    assert places("--nproc-per-node 2 --virtual-local-rank") == ["cuda0 0 0", "cuda1 1 0"]
    assert places("-D cuda2,cuda1") == ["cuda2 2,1 0", "cuda1 2,1 1"]
    assert places("--gpus 2") == ["cuda0 0,1 0", "cuda1 0,1 1"]


def test_redirected_and_filtered_output_is_only_in_the_logs(torchrun, launcher):
    line = "--nproc-per-node 3 -r 3 -t 0:1,1:2,2:3 --local-ranks-filter 0,1 --no-python sh -c"
    result = torchrun.succeed(line, "echo out$RANK; echo err$RANK >&2")
    assert (re.findall(r"out\d", result.out), re.findall(r"err\d", result.err)) == (
        ["out0"],
        ["err1"],
    )
    assert (launcher.logs() / "worker_cpu2.err").read_text() == "err2\n"


def test_the_wheels_command_runs_the_script_with_its_own_python(torchrun, launcher, build_dir):
    shutil.copy(ROOT / "python/platoon/_commands.py", launcher.folder)
    (launcher.folder / "_prefix").symlink_to(build_dir)
    command = [sys.executable, "-c", "import _commands; _commands.platoon()", "torchrun"]
    (worker,) = torchrun.workers("show.py", command=command, env={"PATH": "/usr/bin"})
    assert worker["prefix"] == os.path.realpath(sys.prefix) != "/usr"
    assert "_PLATOON_PYTHON" not in worker


def test_exit_codes(torchrun):
    assert torchrun.run("--no-python sh -c 'exit 7'").code == 1
    assert [torchrun.run(line).code for line in ("", "missing.py", "--nnodes x show.py")] == [2] * 3


def test_a_rerun_has_the_same_variables_for_options_and_stores_no_secret(torchrun, launcher, jobs):
    line = "--standalone -e TOKEN=hunter2 --no-python sh -c 'cat /proc/*/cmdline; echo $TOKEN$RANK'"
    result = torchrun.succeed(line, env={"PET_NPROC_PER_NODE": "2"})
    assert "TOKEN=*******" in result.out and "TOKEN=hunter2" not in result.out
    (stored,) = Path(launcher.env["HOME"]).glob(".local/state/platoon/submissions/*")
    assert b"hunter2" not in stored.read_bytes()
    assert "again1\n" in jobs.succeed("rerun", "latest", env={"TOKEN": "again"}).out


def test_one_command_starts_all_hosts(torchrun, cluster):
    h1, _ = cluster.add("h1", "h2")
    workers = torchrun.workers("-H h1,h2 --nnodes 2 --nproc-per-node 2 --rdzv-backend c10d show.py")
    assert column(workers, "GROUP_RANK") == ["0", "0", "1", "1"]
    assert set(column(workers, "MASTER_ADDR")) == {h1.address}


def test_a_copy_shows_its_ranks_by_their_true_numbers(torchrun, launcher, jobs):
    launcher.write(".platoonrc", "[platoon]\nhosts = nowhere1, nowhere2\n")
    launcher.write("idle.py", "import os, signal\nprint(os.environ['RANK'])\nsignal.pause()\n")
    pod = {"PET_NNODES": "3", "PET_NODE_RANK": "1", "PET_MASTER_ADDR": "localhost"}
    job = torchrun.start("--nproc-per-node 2 idle.py", env=pod)
    job.wait_for("\n", 2)
    seen = jobs.ps("idle")
    assert (seen["world_size"], column(seen["workers"], "rank")) == (6, [2, 3])
    assert "part: node 1 of 3" in jobs.succeed("ps", "idle").out
    assert jobs.succeed("logs", "--rank", "3").out.endswith("3\n")
    assert "has only ranks 2-3" in jobs.run("logs", "--rank", "0").err
    (stack,) = json.loads(jobs.succeed("stacks", "--rank", "3", "--json").out)["stacks"]
    assert (stack["ranks"], "idle.py" in json.dumps(stack)) == ([3], True)
    job.process.terminate()
    result = job.finish()
    assert "as ranks 2-3 of 6" in result.err and "warning" not in result.err
    assert (result.lines_of(2), result.lines_of(3)) == (["2"], ["3"])


def test_platoons_library_refuses_a_part_of_the_world(torchrun, launcher, build_dir):
    launcher.write("join.py", "import platoon\nplatoon.Worker()\n")
    env = {"PYTHONPATH": str(build_dir / "python")}
    result = torchrun.run("--nnodes 2 --node-rank 1 join.py", env=env)
    assert result.code == 1 and "needs one launcher for all hosts" in result.err


def test_copies_form_one_world_and_only_one_of_them_blames_a_rank(torchrun):
    line = "--nnodes 2 --rdzv-backend c10d --rdzv-endpoint h1"
    first, second = (copy.finish() for copy in torchrun.start_copies(line, DDP, "fail", "1"))
    assert (first.code, second.code) == (1, 1)
    assert "failed: the cause is probably on another host, since rank 0 on h1" in first.err
    assert "failed: rank 1 on h2 (cpu0) exited with code 1" in second.err
    records = torchrun.launcher.folder.glob("PLATOON_LOGS/ddp/2*/job.json")
    causes = [json.loads(record.read_text())["outcome"]["failures"][0] for record in records]
    assert {(cause["kind"], cause["rank"]) for cause in causes} == {
        ("elsewhere", None),
        ("worker", 1),
    }


@pytest.mark.full
@pytest.mark.usefixtures("newest")
def test_ddp_learns_the_same_however_it_is_started_and_restarted(torchrun, launcher):
    def weights(*results):
        assert_one_world(4, *results)
        (launcher.folder / "checkpoint.pt").unlink()
        return weights_in(*results)

    expected = weights(torchrun.succeed("--standalone --nproc-per-node 4", DDP, command=[TORCHRUN]))
    assert weights(torchrun.succeed("--standalone --nproc-per-node 4", DDP)) == expected
    line = "--nnodes 2 --nproc-per-node 2 --max-restarts 1"
    copies = torchrun.start_copies(line + " --node-rank {} --master-addr h1", DDP, "fail", "3")
    results = finish_all(copies)
    assert all("restart 1 of 1" in result.err for result in results)
    assert weights(*results) == expected
    assert weights(torchrun.succeed(f"-H h1,h2 {line}", DDP, "fail", "2")) == expected


@pytest.mark.full
@pytest.mark.usefixtures("newest")
def test_a_hang_is_blamed_only_by_the_copy_that_has_the_rank(torchrun, launcher):
    launcher.env[PATIENCE_VARIABLE] = "5"
    line = "--nnodes 2 --node-rank {} --master-addr h1 --nproc-per-node 2"
    first, second = torchrun.start_copies(line, DDP, "hang", "3")
    second.wait_for("staying away")
    said = second.wait_for("rank 3 on h2 is in misbehave", stream="stderr")
    assert "seems hung" in said
    first.wait_for("ranks 0-1 on h1 wait in DDP's all_reduce", stream="stderr")
    assert "one on another host may be stuck" in torchrun.ask("h1", "stacks", "ddp").out
    assert "rank 2 waits for it" in torchrun.ask("h2", "stacks", "ddp").out
    for host, stragglers in ("h1", []), ("h2", [3]):
        workers = json.loads(torchrun.ask(host, "ps", "ddp", "--json").out)["workers"]
        assert [worker["rank"] for worker in workers if worker["straggler"]] == stragglers
    report = json.loads(torchrun.ask("h2", "report", "ddp", "--json").out)
    assert [one["rank"] for one in report["samples"][-1]["awaited"]] == [3]
    for copy in first, second:
        copy.process.terminate()
        copy.finish()


def comparable(workers, ignored=""):
    pattern = NOT_COMPARED + ignored
    return {
        f"rank {rank}: {name}={value}"
        for rank, worker in enumerate(workers)
        for name, value in worker.items()
        if not re.fullmatch(pattern, name)
    }


@pytest.mark.full
@pytest.mark.usefixtures("newest")
@pytest.mark.parametrize(
    ("line", "ignored"),
    [
        ("show.py -- a -- '' '${local_rank} $local_ranks $$ $'", CHOSEN + "|.*RUN_ID"),
        ("--standalone --nproc_per_node=auto --rdzv-id 3 -m show --help", CHOSEN + "|.*RUN_ID"),
        ("--master_port 29001 --nproc-per-node 2 --max-r 2 --role fit -- show.py -- a", ""),
        ("--rdzv-endpoint localhost:29002 --rdzv_id=x --no-python python show.py", ""),
        ("--rdzv-backend c10d --rdzv-endpoint localhost:0 --nnodes 1:1 show.py", CHOSEN),
        ("--master-port=29003 --virtual-local-rank --nproc-per-node 2 -r3 -t 1 show.py", ""),
        ("--master-port=29004 --run-path show.py a", "|words"),
        ("PET_MASTER_PORT=29005 PET_NPROC_PER_NODE=2 PET_MODULE=1 OMP_NUM_THREADS=3 show", ""),
        ("PYTHON_EXEC=/usr/bin/python3 SLURM_LOCALID=0 RANK=5 --master-port 29006 show.py", ""),
    ],
)
def test_a_line_gives_workers_what_torchrun_gives_them(torchrun, line, ignored):
    settings, line = re.fullmatch(r"((?:\w+=\S+ )*)(.*)", line).groups()
    env = dict(setting.split("=") for setting in settings.split())
    expected = torchrun.workers(line, env=env, command=[TORCHRUN])
    assert expected
    assert comparable(torchrun.workers(line, env=env), ignored) == comparable(expected, ignored)


@pytest.mark.full
@pytest.mark.usefixtures("newest")
@pytest.mark.parametrize(
    ("line", "ignored"),
    [
        ("--node_rank {} --master_addr h1", ""),
        ("--rdzv_backend c10d --rdzv_endpoint h1:29007 --rdzv_id 5", CHOSEN),
    ],
)
def test_copies_give_workers_what_torchruns_give_them(torchrun, line, ignored):
    line = f"--nnodes 2 --nproc_per_node 2 {line} show.py"
    finish_all(torchrun.start_copies(line, command=[TORCHRUN]))
    expected = torchrun.take_seen()
    finish_all(torchrun.start_copies(line))
    assert len(expected) == 4
    assert comparable(torchrun.take_seen(), ignored) == comparable(expected, ignored)


LIST_OPTIONS = """
import json
from torch.distributed.run import get_args_parser
print(json.dumps([
    (one.option_strings, one.dest, one.nargs == 0, type(one).__name__ in ("env", "check_env"),
     list(one.choices or [])[:1])
    for one in get_args_parser()._actions if one.option_strings
]))
"""
VALUES = {"rdzv_conf": "a=b", "signals_to_handle": "SIGTERM,SIGUSR1", "event_log_handler": "null"}
VALUES |= {"logs_specs": "default", "rdzv_backend": "c10d", "node_rank": "0"}
REFUSED = {"duplicate_stdout_filters": "platoon logs", "duplicate_stderr_filters": "platoon logs"}
REFUSED |= {"print_completion": "platoon help"}


@pytest.mark.full
def test_every_option_of_the_real_parser_is_known_and_documented(torchrun, launcher):
    options = json.loads(launcher.succeed("-c", LIST_OPTIONS, program=NEWEST_PYTORCH).out)
    page = (ROOT / "docs/torchrun.md").read_text().partition("## Options")[2]
    assert len(options) > 30
    for flags, name, is_switch, has_variable, choices in options:
        value = VALUES.get(name, [*choices, "1"][0])
        for flag in flags:
            result = torchrun.run(f"--dry-run {flag} {'' if is_switch else value} show.py")
            assert result.code == (2 if name in REFUSED else 0), result.err
            assert REFUSED.get(name, "") in result.err
        assert name == "help" or f"`--{name.replace('_', '-')}`" in page

        # A variable is read if it gives the same plan as the flag, or the same refusal.
        def outcome(line, env):
            result = torchrun.run(f"--dry-run --json {line} show.py", env=env)
            plan = json.loads(result.out or "{}")
            values = [setting["value"] for setting in plan.get("settings", {}).values()]
            return result.code, values, plan.get("command"), plan.get("torchrun")

        for tried in ["1"] if is_switch else [value, "?"]:
            as_flag = flags[-1] if is_switch else f"{flags[-1]}={tried}"
            as_variable = outcome("", {f"PET_{name.upper()}": tried})
            assert as_variable == outcome(as_flag if has_variable else "", {}), name


@pytest.mark.full
def test_an_sbatch_script_works_with_srun_and_without(launcher, tmp_path_factory):
    platoon = f"{launcher.program.with_name('platoon')} torchrun --nnodes $SLURM_NNODES"
    lines = [
        f"srun {platoon} --rdzv_id $RANDOM --rdzv_backend c10d --rdzv_endpoint $(hostname):29500",
        f"srun bash -c 'exec {platoon} --node_rank $SLURM_PROCID --master_addr h1 \"$0\"'",
        f"{platoon} --rdzv_backend c10d --rdzv_endpoint $(hostname):29500",
    ]
    with three_nodes(tmp_path_factory.mktemp("site")) as slurm:
        launcher.env |= slurm.env | {"PATH": f"{slurm.tools}:{launcher.env['PATH']}"}
        for line in lines:
            launcher.write("job.sh", f"#!/bin/bash\nrm -f checkpoint.pt\n{line} {DDP}\n")
            request = ["--wait", "--nodes=3", "--ntasks-per-node=1", "--gres=gpu:1", "--output=out"]
            result = launcher.run(*request, "job.sh", program="sbatch")
            result.out = (launcher.folder / "out").read_text()
            assert result.code == 0 and "warning:" not in result.out, result.out
            assert_one_world(3, result)
            assert result.out.count("platoon: starting") == (3 if "srun" in line else 1)


@pytest.mark.parametrize(("typed", "ranks"), [([], 4), (["-H", "a:3,b:3"], 6)])
def test_nproc_per_node_overrides_only_a_files_counts(launcher, typed, ranks):
    launcher.write(".platoonrc", "[platoon]\nhosts = a:4, b:4\n")
    line = ["torchrun", "--dry-run", "--json", "--cpu", *typed, "--nnodes=2"]
    line += ["--nproc-per-node=2", "train.py"]
    plan = json.loads(launcher.succeed(*line, program=launcher.program.with_name("platoon")).out)
    assert sum(len(host["devices"]) for host in plan["hosts"]) == ranks
