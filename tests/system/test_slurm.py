"""Jobs inside a real Slurm, whose nodes are test hosts that take no SSH login."""

import json
import shlex
from pathlib import Path

import pytest

from support.hosts import run
from support.launcher import wait_until, wait_until_gone

pytestmark = pytest.mark.full

# Each worker's view, in one line.
REPORT = """
import json, os
def ancestors(pid):
    name, rest = open(f"/proc/{pid}/stat").read().partition("(")[2].rsplit(")", 1)
    return [name] + (ancestors(parent) if (parent := int(rest.split()[1])) else [])
print(json.dumps({"host": os.uname().nodename, "above": ancestors(os.getpid()), **os.environ}))
"""
# Takes a moment to save its work when it is told to stop.
SAVER = """
import os, signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
open(f"pid.{os.environ['RANK']}.new", "w").write(str(os.getpid()))
os.rename(f"pid.{os.environ['RANK']}.new", f"pid.{os.environ['RANK']}")
signal.sigwait([signal.SIGTERM])
time.sleep(1)
open(f"saved.{os.environ['RANK']}", "w").close()
"""
MPI_PROGRAM = Path(__file__).parents[1] / "programs/mpi/ranks.c"


@pytest.fixture
def slurm(site, launcher):
    launcher.env |= site.env | {"PATH": f"{site.tools}:{launcher.env['PATH']}"}
    yield site
    site.ask("scancel", "--user=root")
    site.wait_until_idle()


def salloc(launcher, request, *arguments):
    return launcher.start(*request.split(), launcher.program, *arguments, program="salloc")


def sbatch(launcher, request, *arguments, start=""):
    """Returns the job's number."""
    command = shlex.join(map(str, [launcher.program, *arguments]))
    launcher.write(
        "job.sh", f"#!/bin/sh\n{start} {command} >out 2>err\necho $? >code.new; mv code.new code\n"
    )
    return launcher.succeed("--parsable", *request.split(), "job.sh", program="sbatch").out.strip()


def reports(output):
    found = [json.loads(line.partition("] ")[2]) for line in output.splitlines()]
    return sorted(found, key=lambda report: int(report["RANK"]))


def finish(job):
    result = job.finish()
    assert result.code == 0, result.err
    return reports(result.out)


def batch_output(launcher):
    wait_until((launcher.folder / "code").exists)
    assert (launcher.folder / "code").read_text() == "0\n", (launcher.folder / "err").read_text()
    return (launcher.folder / "out").read_text()


def finish_batch(launcher):
    return reports(batch_output(launcher))


def masks(workers):
    return {worker["host"]: worker["CUDA_VISIBLE_DEVICES"] for worker in workers}


def savers(launcher, count):
    files = [launcher.folder / f"pid.{rank}" for rank in range(count)]
    wait_until(lambda: all(file.exists() for file in files))
    return [int(file.read_text()) for file in files]


def test_salloc_runs_each_agent_as_a_step(launcher, slurm):
    workers = finish(salloc(launcher, "-N2 -n3 -m cyclic", "--cpu", "--", "python3", "-c", REPORT))
    assert [worker["host"] for worker in workers] == ["h1", "h1", "h2"]
    for worker in workers:
        assert "slurmstepd" in worker["above"]
        assert (worker["SLURMD_NODENAME"][1], worker["SLURM_JOB_NUM_NODES"]) == (
            worker["host"][1],
            "2",
        )
        assert "SLURM_PROCID" not in worker
    assert [host["connection"] for host in launcher.record()["hosts"]] == ["srun", "srun"]


@pytest.mark.parametrize(
    ("asked", "count"),
    [
        ("--gres=gpu:2", 4),
        ("--gpus-per-node=2 --export=NONE", 4),
        ("--ntasks-per-node=2 --gpus-per-task=1 --cpus-per-task=2 --mem=1000", 4),
        ("--gpus=5 --cpus-per-gpu=1", 5),
        ("--gpus=4 --ntasks-per-gpu=1 --mem-per-gpu=100", 4),
        ("--ntasks=3 --gpus-per-task=2", 6),
        ("--ntasks=4 --ntasks-per-gpu=2", 2),
        ("--gres=gpu:l4:3", 6),
        ("--gpus=l4:5", 5),
        ("--exclusive", 8),
    ],
)
def test_sbatch_gives_each_granted_gpu_a_worker(launcher, slurm, asked, count):
    # As a script has to after --export=NONE.
    variables = " ".join(f"{name}={launcher.env[name]}" for name in ("PATH", "SLURM_CONF"))
    sbatch(launcher, f"-N2 {asked}", "--", "python3", "-c", REPORT, start=variables)
    workers = finish_batch(launcher)
    assert len({(worker["host"], worker["PLATOON_DEVICE"]) for worker in workers}) == count
    assert len(workers) == count
    assert [host["connection"] for host in launcher.record()["hosts"]] == ["srun", "srun"]


def test_another_jobs_gpus_are_left_alone(launcher, slurm):
    launcher.succeed("--no-shell", "-w", "n2", "--gres=gpu:1", program="salloc")
    sbatch(launcher, "-w n1,n2 --gres=gpu:2", "--", "python3", "-c", REPORT)
    assert masks(finish_batch(launcher)) == {"h1": "0,1", "h2": "1,2"}


@pytest.mark.parametrize("nodes", ["-N1", "-N2"])
@pytest.mark.parametrize(
    ("asked", "options", "warns"),
    [("", [], True), ("--gres=gpu:1", [], False), ("", ["--cpu"], False)],
)
def test_gpus_that_the_job_was_not_granted_get_a_warning(
    launcher, slurm, nodes, asked, options, warns
):
    sbatch(launcher, f"{nodes} {asked}", *options, "--", "true")
    batch_output(launcher)
    assert ("granted the job no GPU" in (launcher.folder / "err").read_text()) == warns


@pytest.mark.parametrize("start", ["", "CUDA_VISIBLE_DEVICES=1"])
def test_a_mask_gets_a_warning_only_if_it_is_not_slurms(launcher, slurm, start):
    sbatch(launcher, "-N2 --gres=gpu:2", "--", "true", start=start)
    batch_output(launcher)
    assert ("applies to no host" in (launcher.folder / "err").read_text()) == bool(start)


def test_a_heterogeneous_job_runs_on_all_its_components(launcher, slurm):
    sbatch(launcher, "-w n1 --gres=gpu:1 : -w n3 --gres=gpu:3", "--", "python3", "-c", REPORT)
    assert masks(finish_batch(launcher)) == {"h1": "0", "h3": "0,1,2"}


def test_a_job_on_one_node_stays_in_the_batch_step(launcher, slurm):
    sbatch(launcher, "-w n2 --gres=gpu:2", "--", "python3", "-c", REPORT)
    assert masks(finish_batch(launcher)) == {"h2": "0,1"}
    assert [host["connection"] for host in launcher.record()["hosts"]] == ["local"]


def test_a_launcher_inside_a_step_reaches_the_whole_job(launcher, slurm):
    step = ["srun", "-N1", "-n1", launcher.program, "--", "python3", "-c", REPORT]
    workers = finish(launcher.start("-N2", "--gres=gpu:1", *step, program="salloc"))
    assert masks(workers) == {"h1": "0", "h2": "0"}


def test_localhost_keeps_a_launcher_in_its_step(launcher, slurm):
    step = ["srun", "-N1", "-n1", "-w", "n2", "--gres=gpu:1", launcher.program, "-H", "localhost"]
    command = [*step, "--", "python3", "-c", REPORT]
    workers = finish(launcher.start("-w", "n1,n2", "--gres=gpu:2", *command, program="salloc"))
    assert masks(workers) == {"h2": "0"}


@pytest.mark.parametrize(
    ("nodes", "start", "steps"),
    [
        ("n1,n2", "exec", ["batch n1", "platoon n1", "platoon n2"]),
        ("n1,n2", "", ["batch n1", "platoon n1", "platoon n2"]),
        ("n1", "exec", ["batch n1"]),
    ],
)
def test_scancel_ends_the_workers_after_their_grace(launcher, slurm, nodes, start, steps):
    command = ["--cpu", "--max-restarts", "3", "--", "python3", "-c", SAVER]
    number = sbatch(launcher, f"-n2 -w {nodes}", *command, start=start)
    pids = savers(launcher, 2)
    assert sorted(slurm.ask("squeue", "-hs", "-j", number, "-o", "%j %N").splitlines()) == steps
    slurm.ask("scancel", number)
    wait_until_gone(pids)
    slurm.wait_until_idle()
    assert sorted(path.name for path in launcher.folder.glob("saved.*")) == ["saved.0", "saved.1"]
    if start == "exec":
        assert "SIGTERM" in (launcher.folder / "err").read_text()
        assert launcher.record()["outcome"]


SLOW_SAVER = SAVER.replace("sleep(1)", "sleep(12)")


def saves(launcher):
    return len(list(launcher.folder.glob("saved.*")))


@pytest.mark.parametrize(("options", "saved"), [([], 2), (["--grace", "1"], 0)])
def test_a_preempted_job_has_slurms_grace_unless_it_has_its_own(launcher, slurm, options, saved):
    command = ["--cpu", "--max-restarts", "3", *options, "--", "python3", "-c", SLOW_SAVER]
    sbatch(launcher, "-n2 -w n1,n2", *command)
    savers(launcher, 2)
    urgent = ["--partition=urgent", "--exclusive", "-w", "n1,n2", "--wrap=true"]
    launcher.succeed(*urgent, program="sbatch")
    wait_until((launcher.folder / "code").exists)
    report = (launcher.folder / "err").read_text()
    assert "stopped by SIGTERM, because Slurm has preempted it" in report
    assert saves(launcher) == saved, report
    assert (launcher.record()["state"], launcher.record()["attempt"]) == ("stopped", 0)


@pytest.mark.parametrize(
    ("nodes", "how"),
    [("-N2", ["--signal=TERM"]), ("-N1", ["--signal=TERM", "--batch"]), ("-N2", [])],
)
def test_a_sigterm_from_slurm_has_slurms_grace(launcher, slurm, nodes, how):
    """The first two are how `sbatch --signal=TERM@120` and `B:TERM@120` arrive."""
    command = ["--cpu", "--", "python3", "-c", SLOW_SAVER]
    number = sbatch(launcher, f"-n2 {nodes}", *command, start="exec")
    savers(launcher, 2)
    slurm.ask("scancel", *how, number)
    slurm.wait_until_idle()
    report = (launcher.folder / "err").read_text()
    assert saves(launcher) == 2, report
    assert f"SIGTERM, because Slurm {'has sent' if how else 'is ending'}" in report, report


def test_a_cancelled_step_is_a_lost_host(launcher, slurm):
    job = salloc(launcher, "-N2", "--cpu", "--", "python3", "-c", SAVER)
    pids = savers(launcher, 2)
    steps = dict(map(str.split, slurm.ask("squeue", "-hs", "-o", "%N %i").splitlines()))
    slurm.ask("scancel", steps["n2"])
    result = job.finish()
    assert result.code == 3, result.err
    assert "the job failed: n2: " in result.err
    # Slurm's own line with CANCELLED does not always reach srun before the step's end.
    assert "srun: error: n2: task 0: " in result.err
    wait_until_gone(pids)


def test_a_spare_replaces_a_node_that_has_failed(launcher, slurm):
    script = "[ $TORCHELASTIC_RESTART_COUNT = 1 ] && exec hostname; echo up; exec sleep 1000"
    reserve = ["--spares", "1", "--max-restarts", "1"]
    job = salloc(launcher, "-N3 --no-kill", "--cpu", *reserve, "--", "sh", "-c", script)
    job.wait_for("up", count=2)
    slurm.ask("scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=test")
    result = job.finish()
    slurm.ask("scontrol", "update", "NodeName=n2", "State=RESUME")
    assert result.code == 0, result.err
    assert (result.lines_of(0), result.lines_of(1)) == (["up", "h1"], ["up", "h3"])


@pytest.mark.parametrize(("nodes", "to"), [("-N2", []), ("-N1", ["--batch"])])
def test_a_signal_from_slurm_is_for_the_workers_alone(launcher, slurm, nodes, to):
    script = SAVER.replace("SIGTERM", "SIGUSR1")
    number = sbatch(launcher, f"-n2 {nodes}", "--cpu", "--", "python3", "-c", script, start="exec")
    savers(launcher, 2)
    slurm.ask("scancel", "--signal=USR1", *to, number)
    slurm.wait_until_idle()
    assert launcher.record()["outcome"]["exit_code"] == 0, (launcher.folder / "err").read_text()


def test_srun_around_the_launcher_runs_the_job_once(launcher, slurm):
    step = ["srun", launcher.program, "--cpu", "--", "hostname"]
    result = launcher.run("-N2", "-n2", *step, program="salloc")
    assert result.lines_of(0) + result.lines_of(1) == ["h1", "h2"], result.err
    assert "run Platoon once, without srun" in result.err


def test_doctor_checks_the_nodes(launcher, slurm):
    doctor = [launcher.program.with_name("platoon"), "doctor", "--json"]
    report = json.loads(launcher.run("-N2", "--gres=gpu:1", *doctor, program="salloc").out)
    assert [(host["name"], host["reaches"]) for host in report["hosts"]] == [
        ("n1", ["n2"]),
        ("n2", ["n1"]),
    ]


def test_pytorch_meets_across_nodes(launcher, slurm):
    script = (
        "import torch, torch.distributed as d; d.init_process_group('gloo');"
        "t = torch.ones(1); d.all_reduce(t); print(int(t)); d.barrier()"
    )
    sbatch(launcher, "-N2 -n3", "--cpu", "--", "python3", "-c", script)
    assert [line.split()[-1] for line in batch_output(launcher).splitlines()] == ["3"] * 3


@pytest.mark.parametrize("mpi", ["mpich", "openmpi"])
def test_mpi_takes_platoon_for_its_launcher_and_not_slurm(launcher, slurm, mpi):
    run(f"mpicc.{mpi}", MPI_PROGRAM, "-o", launcher.folder / "ranks")
    options = ["--cpu", "--framework", mpi, "-e", "UCX_TLS=tcp,self"]
    sbatch(launcher, "-N2 -n3", *options, "--", "./ranks")
    assert [line.split()[-1] for line in batch_output(launcher).splitlines()] == ["3"] * 3


def test_a_killed_launcher_leaves_no_step(launcher, slurm):
    number = launcher.succeed("--no-shell", "-w", "n1,n2", program="salloc").err.split()[-1]
    env = {"SLURM_JOB_ID": number, "SLURM_JOB_NODELIST": "n[1-2]"}
    job = launcher.start("--cpu", "--", "python3", "-c", SAVER, env=env)
    pids = savers(launcher, 2)
    job.process.kill()
    wait_until_gone(pids)
    wait_until(lambda: not slurm.ask("squeue", "-hs"))

    slurm.ask("scancel", number)
    result = launcher.run("--cpu", "--", "true", env=env)
    assert result.code == 3
    assert f"`scontrol show job {number}`" in result.err
    assert "unset SLURM_JOB_ID" in result.err


def test_every_byte_passes_through_srun(launcher, slurm):
    data = "bytes(range(256)) * 8192"
    write = f"import sys; sys.stdout.buffer.write({data})"
    result = salloc(launcher, "-N1", "--cpu", "--", "python3", "-c", write).finish()
    assert result.code == 0, result.err
    assert (launcher.logs() / "worker_cpu0.out").read_bytes() == bytes(range(256)) * 8192


def wrap(launcher, tool, lines):
    """Puts a script before one of Slurm's commands."""
    (launcher.tools / tool).write_text(f'#!/bin/sh\n{lines}\nexec /usr/bin/{tool} "$@"\n')
    (launcher.tools / tool).chmod(0o755)


def test_slurm_is_asked_once_and_a_slow_step_is_waited_for(launcher, slurm):
    """As under a limit on the rate of calls, which this version of Slurm does not have."""
    run("mkfifo", launcher.folder / "turn")
    wrap(launcher, "scontrol", "echo asked >>calls")
    wrap(launcher, "srun", 'case "$*" in *=n2\\ *) cat turn;; esac')
    job = salloc(launcher, "-N3", "--cpu", "--host-timeout", "3", "--", "true")
    job.wait_for("Slurm has not started the step on", stream="stderr")
    (launcher.folder / "turn").write_text("")
    result = job.finish()
    assert result.code == 0, result.err
    assert (launcher.folder / "calls").read_text() == "asked\n"


def test_the_users_settings_for_steps_reach_srun(launcher, slurm):
    wrap(launcher, "srun", "echo $SLURM_NETWORK >network")
    epilog = launcher.write("epilog", f"#!/bin/sh\ntouch {launcher.folder}/after\n", True)
    launcher.env |= {"SLURM_NETWORK": "single_node_vni", "SLURM_TASK_EPILOG": str(epilog)}
    # This one would put a number before each line of the link.
    launcher.env["SLURM_LABELIO"] = "1"
    result = salloc(launcher, "-N1", "--cpu", "--", "true").finish()
    assert result.code == 0, result.err
    assert (launcher.folder / "network").read_text() == "single_node_vni\n"
    wait_until((launcher.folder / "after").exists)


def test_what_names_hardware_stays_on_the_launchers_node(launcher, slurm):
    launcher.env |= {"NCCL_IB_HCA": "mlx5_3", "NCCL_SOCKET_IFNAME": "ib7", "NCCL_DEBUG": "INFO"}
    sbatch(launcher, "-N2", "--cpu", "-e", "FI_TCP_IFACE=given", "--", "python3", "-c", REPORT)
    names = ["NCCL_IB_HCA", "NCCL_SOCKET_IFNAME", "NCCL_DEBUG", "FI_TCP_IFACE"]
    assert [[worker.get(name) for name in names] for worker in finish_batch(launcher)] == [
        ["mlx5_3", "ib7", "INFO", "given"],
        [None, "=eth0", "INFO", "given"],
    ]
    assert "did not get your NCCL_IB_HCA" in (launcher.folder / "err").read_text()
