"""The figures on restarts and sweeps with --preload. Run it through bench/restarts.

--rounds is the number of restarts that are timed. RUNS=40 sets the size of the sweep, and
DURATION=150 the seconds of training among faults, with one every INTERVAL=30, chosen by SEED=1.
FAULTS=worker,link,outage,health limits their kinds, and ONLY=Platoon the launchers.
"""

import contextlib
import itertools
import os
import random
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from startup import ROOT, Bench, run_parts

from support.hosts import HEAD_ADDRESS, run

PROGRAMS = ROOT / "tests/programs/restarts"
PYTHON = str(ROOT / ".venv-torch/bin/python")
TORCHRUN = [PYTHON, "-m", "torch.distributed.run", "--max-restarts=1000"]
MODEL = ROOT / ".cache/distilgpt2"
RUNS = int(os.environ.get("RUNS", 40))
DURATION = float(os.environ.get("DURATION", 150))
INTERVAL = float(os.environ.get("INTERVAL", 30))
SEED = int(os.environ.get("SEED", 1))
FAULTS = os.environ.get("FAULTS", "worker,link,outage,health").split(",")
STEP_SECONDS = 0.1
# After attempts that are shorter than this, Platoon takes the script for broken and pauses.
LEAST_ATTEMPT_SECONDS = 10
OUTAGE_SECONDS = 5
UNFIT_SECONDS = 20
PATIENCE = 300


@dataclass
class Step:
    pid: int
    number: int
    began: float
    ended: float


class Training:
    """The folder of one job, in which its ranks note their pids and steps."""

    def __init__(self, bench: Bench) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=bench.folder))
        (self.folder / "steps").touch()
        self.launchers: list[subprocess.Popen[bytes]] = []

    def start(self, words: Sequence[object]) -> subprocess.Popen[bytes]:
        with (self.folder / "log").open("a") as log:
            launcher = subprocess.Popen(
                list(map(str, words)),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.launchers.append(launcher)
        return launcher

    def steps(self) -> list[Step]:
        lines = map(str.split, (self.folder / "steps").read_text().split("\n")[:-1])
        return [Step(int(pid), int(n), float(a), float(b)) for pid, n, a, b in lines]

    def worker(self, rank: int) -> tuple[int, str]:
        pid, _, host = (self.folder / f"pid{rank}").read_text().partition(" ")
        return int(pid), host

    def wait_until(self, is_so: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not is_so():
            if time.monotonic() > deadline or all(one.poll() is not None for one in self.launchers):
                raise SystemExit(f"the job is stuck or over:\n{(self.folder / 'log').read_text()}")
            time.sleep(0.1)

    def close(self) -> None:
        for launcher in self.launchers:
            launcher.terminate()
        for launcher in self.launchers:
            launcher.wait()


def wanted(contenders: dict[str, list[str]]) -> Iterator[tuple[str, list[str]]]:
    os.environ.update(OMP_NUM_THREADS="1", HF_HUB_OFFLINE="1")
    only = os.environ.get("ONLY")
    return ((name, words) for name, words in contenders.items() if only in (None, name))


def platoon(bench: Bench, command: str, *options: str) -> list[str]:
    return [str(bench.build / "bin/platoon"), command, "--cpu", *options]


def servers() -> list[Path]:
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if b"(platoon --preload)" in (process / "cmdline").read_bytes():
                found.append(process)
    return found


def await_idle_servers() -> None:
    """In a real job they have long finished their imports when the first failure comes."""

    def ticks() -> list[list[str]]:
        return [(one / "stat").read_text().rpartition(")")[2].split()[11:13] for one in servers()]

    before = None
    while before != (before := ticks()):
        time.sleep(2.5)


def describe_memory(server: Path) -> str:
    lines = (server / "smaps_rollup").read_text().splitlines()[1:]
    size = {name: int(kilobytes) // 1024 for name, kilobytes, _ in map(str.split, lines)}
    own = size["Private_Clean:"] + size["Private_Dirty:"]
    return f"{size['Rss:']} MiB resident, {size['Anonymous:']} anonymous, {own} not shared"


def time_one_restart(job: Training) -> tuple[float, float]:
    """From a worker's death to the start and to the end of the next attempt's first step."""
    steps = job.steps()
    earlier = {step.pid for step in steps}
    began = next(step.began for step in steps if step.pid == steps[-1].pid)
    time.sleep(max(0, began + LEAST_ATTEMPT_SECONDS - time.monotonic()))
    killed_at = time.monotonic()
    os.kill(job.worker(1)[0], signal.SIGKILL)
    job.wait_until(lambda: job.steps()[-1].pid not in earlier)
    first = next(step for step in job.steps() if step.pid not in earlier)
    return first.began - killed_at, first.ended - killed_at


def time_restarts(bench: Bench, modules: str, script: str, argument: object) -> None:
    ours = platoon(bench, "run", "-n2", "--max-restarts=1000")
    contenders = {
        "Platoon": [*ours, f"--preload={modules}", "--", PYTHON],
        "Platoon without --preload": [*ours, "--", PYTHON],
        # With its agent's store, a restarted worker may read the last attempt's addresses.
        "torchrun": ["env", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1", *TORCHRUN]
        + ["--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"],
    }
    print("  Seconds to the first step's start, and to its end; the job's first start")
    base = 0.0
    for name, words in wanted(contenders):
        with contextlib.closing(Training(bench)) as job:
            launched_at = time.monotonic()
            job.start([*words, PROGRAMS / script, job.folder, argument])
            job.wait_until(job.steps)
            await_idle_servers()
            starts, ends = zip(*(time_one_restart(job) for _ in range(bench.rounds)), strict=True)
            start = statistics.median(starts)
            base = base or start
            print(
                f"  {name:26} {start:6.2f} s {start / base:5.1f} x ({min(starts):.2f} to "
                f"{max(starts):.2f}) {statistics.median(ends):6.2f} s; "
                f"{job.steps()[0].began - launched_at:6.2f} s",
                flush=True,
            )
            for server in servers():
                print(f"    its fork server: {describe_memory(server)}")


def ddp(bench: Bench) -> None:
    print("A restart of DDP with 2 ranks")
    time_restarts(bench, "torch", "ddp.py", 0.02)


def trainer(bench: Bench) -> None:
    print("A restart of the Trainer on distilgpt2 with 2 ranks")
    time_restarts(bench, "torch,transformers", "trainer.py", MODEL)


def sweep(bench: Bench) -> None:
    project = Path(tempfile.mkdtemp(dir=bench.folder))
    shutil.copy(PROGRAMS / "short.py", project)
    os.environ["HOME"] = str(bench.cluster.home)
    slots = len(os.sched_getaffinity(0))
    ours = platoon(bench, "sweep", "--quiet", f"-Hlocalhost:{slots}", f"--each=n=1..{RUNS}")
    contenders = {
        "Platoon": [*ours, "--preload=torch", "--", PYTHON, "short.py", "{n}"],
        "GNU parallel": ["parallel", "--will-cite", f"-j{slots}", PYTHON, "short.py", ":::"]
        + [str(number + 1) for number in range(RUNS)],
    }
    print(f"{RUNS} short PyTorch runs, {slots} at a time")
    subprocess.run([PYTHON, "short.py", "0"], cwd=project, check=True, stdout=subprocess.DEVNULL)
    base = 0.0
    for name, words in wanted(contenders):
        began = time.monotonic()
        subprocess.run(words, cwd=project, check=True, stdout=subprocess.DEVNULL)
        taken = time.monotonic() - began
        base = base or taken
        print(f"  {name:26} {taken:6.1f} s {taken / base:5.1f} x", flush=True)


def strike(bench: Bench, job: Training, fault: str, rank: int) -> None:
    """The launcher's host runs Platoon's launcher, or torchrun's rendezvous."""
    pid, host = job.worker(rank)
    if fault == "link":
        # The end of a connection that is killed sends a reset.
        killed = bench.cluster.hosts[host].run("ss", "-H", "--kill", "--tcp", "dst", HEAD_ADDRESS)
        assert killed, "no connection was reset; the kernel needs CONFIG_INET_DIAG_DESTROY"
    elif fault == "outage":
        run("tc", "qdisc", "add", "dev", "bridge0", "root", "pfifo", "limit", 0)
        time.sleep(OUTAGE_SECONDS)
        run("tc", "qdisc", "delete", "dev", "bridge0", "root")
    else:
        # A check runs before an attempt, so the host's fault ends its worker too.
        mark = job.folder / f"unfit-{host}"
        if fault == "health":
            mark.touch()
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        if fault == "health":
            time.sleep(min(UNFIT_SECONDS, INTERVAL * 2 / 3))
            mark.unlink()


def train_among_faults(
    bench: Bench, launches: Callable[[Training], list[Sequence[object]]], is_relaunched: bool
) -> tuple[Training, list[str]]:
    chance = random.Random(SEED)
    # Each kind comes once before any comes again, so that a short run has them all.
    rounds = (chance.sample(FAULTS, len(FAULTS)) for _ in itertools.count())
    faults = itertools.chain.from_iterable(rounds)
    struck = []
    with contextlib.closing(Training(bench)) as job:
        running = {job.start(words): words for words in launches(job)}
        job.wait_until(job.steps)
        await_idle_servers()
        (job.folder / "began").write_text(str(began := time.monotonic()))
        next_fault = began + INTERVAL / 2
        while time.monotonic() < began + DURATION:
            if time.monotonic() >= next_fault:
                struck.append(next(faults))
                strike(bench, job, struck[-1], chance.randrange(3))
                next_fault += INTERVAL
            # As a scheduler would, since torchrun's agent exits when it loses the rendezvous.
            for launcher in [one for one in running if is_relaunched and one.poll() is not None]:
                words = running.pop(launcher)
                running[job.start(words)] = words
            time.sleep(0.1)
    return job, struck


def share_of_training(job: Training) -> float:
    """Each step counts once and at the median pace, so waits and repeated steps count as lost."""
    began = float((job.folder / "began").read_text())
    steps = [step for step in job.steps() if began <= step.ended <= began + DURATION]
    paces = [b.ended - a.ended for a, b in itertools.pairwise(steps) if a.pid == b.pid]
    return len({step.number for step in steps}) * statistics.median(paces or [0]) / DURATION


def weights_after(bench: Bench, steps: int, checkpoint: Path | None) -> str:
    with contextlib.closing(Training(bench)) as job:
        if checkpoint:
            shutil.copy(checkpoint, job.folder)
        words = platoon(bench, "run", "-n3", "--preload=torch", "--", PYTHON)
        job.start([*words, PROGRAMS / "ddp.py", job.folder, 0, steps]).wait()
        return (job.folder / "weights").read_text()


def faults(bench: Bench) -> None:
    names = bench.hosts(4)

    def training(job: Training) -> list[object]:
        return [PROGRAMS / "ddp.py", job.folder, STEP_SECONDS]

    def ours(job: Training) -> list[Sequence[object]]:
        check = job.folder / "check"
        check.write_text('#!/bin/sh\n[ ! -e "$(dirname "$0")/unfit-$(hostname)" ]\n')
        check.chmod(0o755)
        options = ["-H", ",".join(names), "-n1", "--spares=1", "--max-restarts=1000"]
        options += ["--preload=torch", f"--health-check={check}"]
        return [[*platoon(bench, "run", *options), "--", PYTHON, *training(job)]]

    # It has no health check, so for it an unfit host only loses its worker once.
    def theirs(job: Training) -> list[Sequence[object]]:
        store = "import signal, torch.distributed as d\n"
        store += f"store = d.TCPStore('{HEAD_ADDRESS}', 29400, is_master=True)\nsignal.pause()"
        options = ["--nnodes=3", "--rdzv-backend=c10d", f"--rdzv-endpoint={HEAD_ADDRESS}:29400"]
        options += ["--rdzv-id=bench", "--rdzv-conf=is_host=0"]
        variables = ["env", "GLOO_SOCKET_IFNAME=eth0", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1"]
        agents = [
            bench.cluster.hosts[name].command(*variables, *TORCHRUN, *options, *training(job))
            for name in names[:3]
        ]
        return [[PYTHON, "-c", store], *agents]

    print(f"{DURATION:g} s of DDP on 3 hosts, with a fault every {INTERVAL:g} s")
    for name, _ in wanted({"Platoon": [], "torchrun": []}):
        job, struck = train_among_faults(
            bench, ours if name == "Platoon" else theirs, name == "torchrun"
        )
        # The last checkpoint may be one step ahead of the notes.
        steps = job.steps()[-1].number + 2
        is_same = weights_after(bench, steps, job.folder / "checkpoint") == weights_after(
            bench, steps, None
        )
        print(
            f"  {name:10} {share_of_training(job):6.1%} spent training, "
            f"{len({step.pid for step in job.steps()})} attempts; after {steps} steps the weights "
            f"{'equal' if is_same else 'DIFFER FROM'} an undisturbed run's ({', '.join(struck)})",
            flush=True,
        )
        for line in (job.folder / "log").read_text().splitlines():
            if line.startswith("platoon: "):
                print(f"    {line}", file=sys.stderr)


if __name__ == "__main__":
    run_parts("bench/restarts", __doc__, Bench, (ddp, trainer, sweep, faults))
