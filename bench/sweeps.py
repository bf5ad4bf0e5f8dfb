"""Times sweeps beside GNU parallel and task-spooler, and measures the queue on stand-in GPUs.

Run it through bench/sweeps. docs/performance.md gives the method.
"""

import itertools
import os
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from startup import Bench, Contender, run_parts

from support.gpus import NVIDIA, Gpu, StandIns
from support.hosts import run
from support.memory import peak_megabytes_in, status_of

RUNS = 1000
SLOTS = 2  # runs at a time on each host
SHARED_CONNECTIONS = "ControlMaster auto\nControlPath /run/tmp/%h\nControlPersist 60\n"
COLLEAGUE = 2001


class SweepBench(Bench):
    def __init__(self, build: Path, rounds: int, folder: Path) -> None:
        (folder / "cluster").mkdir()
        super().__init__(build, rounds, folder / "cluster")
        # Another user must be able to run it too.
        folder.chmod(0o755)
        (folder / "bin").mkdir()
        shutil.copy(build / "bin/platoon", folder / "bin")
        shutil.copytree(build / "libexec", folder / "libexec")
        os.environ["PATH"] = f"{folder}/bin:{os.environ['PATH']}"
        os.environ["HOME"] = str(self.cluster.home)
        self.hardware = StandIns(folder / "gpus", folder / "bin")
        self.folder = self.new_project("own")
        os.chdir(self.folder)

    def new_project(self, name: str) -> Path:
        project = self.cluster.folder.parent / name
        project.mkdir()
        (project / "train.py").write_text("print('trained')\n")
        return project

    def gpu_hosts(self, count: int, gpus: int) -> str:
        names = self.hosts(count)
        for name in names:
            cards = [Gpu(NVIDIA, "Tesla T4", 15360) for _ in range(gpus)]
            self.hardware.give(*cards, host=self.cluster.hosts[name])
        return ",".join(names)


def sweep(runs: int, *rest: str) -> list[str]:
    return ["platoon", "sweep", "--quiet", f"--each=n=1..{runs}", "--name=run{n}", *rest]


def parallel(*options: str) -> list[str]:
    numbers = map(str, range(RUNS))
    return ["parallel", "--will-cite", f"-j{SLOTS}", *options, "true", ":::", *numbers]


def seconds_of(*words: str) -> float:
    start = time.perf_counter()
    run(*words)
    return time.perf_counter() - start


def one_host(bench: SweepBench) -> None:
    spool = f"tsp -S {SLOTS}; for n in $(seq {RUNS}); do tsp true; done; tsp -w; tsp -K"
    print(f"{RUNS} runs of `true` on one host")
    bench.race(
        {
            "Platoon": Contender(sweep(RUNS, "--cpu", f"-Hlocalhost:{SLOTS}", "--", "true")),
            "GNU parallel": Contender(parallel()),
            "task-spooler": Contender(["sh", "-c", spool]),
        }
    )


def four_hosts(bench: SweepBench) -> None:
    hosts = bench.hosts(4)
    slots = ",".join(f"{name}:{SLOTS}" for name in hosts)
    print(f"{RUNS} runs of `true` over {len(hosts)} hosts")
    bench.race(
        {
            "Platoon": Contender(sweep(RUNS, "--cpu", "-H", slots, "--", "true")),
            "GNU parallel, shared connections": Contender(
                parallel("-S", ",".join(hosts)), SHARED_CONNECTIONS
            ),
        }
    )
    for name in hosts:
        subprocess.run(["ssh", "-O", "exit", name], capture_output=True)
    (bench.cluster.ssh / "config").unlink()


def handover(bench: SweepBench) -> None:
    bench.hardware.give(Gpu(NVIDIA, "Tesla T4", 15360))
    print(f"One listing by the stand-in nvidia-smi: {seconds_of('nvidia-smi', '-L'):.3f} s")
    times = bench.folder.parent / "times"
    # A run outlasts the queue's listing of the GPUs, as a real one does.
    script = 'echo $(date +%s.%N) $(id -u) >>"$0"; sleep 1.5; echo $(date +%s.%N) $(id -u) >>"$0"'
    words = sweep(10, "--", "sh", "-c", script, str(times))
    theirs = bench.new_project("colleague")
    os.chown(theirs, COLLEAGUE, COLLEAGUE)
    colleague = ["env", "-C", str(theirs), f"HOME={theirs}", "setpriv", f"--reuid={COLLEAGUE}"]
    print("From a worker's end to the next one's start on that GPU")
    for label, users in ("the same user's", [[]]), ("another user's", [[], colleague]):
        times.write_text("")
        times.chmod(0o666)
        for process in [subprocess.Popen([*user, *words]) for user in users]:
            assert process.wait() == 0
        lines = [line.split() for line in times.read_text().splitlines()]
        gaps = [
            1000 * (float(start) - float(end))
            for (end, before), (start, after) in list(itertools.pairwise(lines))[1::2]
            if (before != after) == (len(users) > 1)
        ]
        spread = f"{min(gaps):.0f} to {max(gaps):.0f}, of {len(gaps)}"
        print(f"  {label:44} {statistics.median(gaps):7.0f} ms  ({spread})", flush=True)


def busy(bench: SweepBench) -> None:
    hosts = bench.gpu_hosts(4, gpus=4)
    slots = ",".join(f"{name}:4" for name in hosts.split(","))
    print("208 runs of 1 s over 4 hosts: the time, and the share of it in which the workers ran")
    cases = {"on 16 GPUs": ["-H", hosts], "on 16 CPUs, with no listing": ["--cpu", "-H", slots]}
    for label, options in cases.items():
        words = sweep(208, *options, "--", "sleep", "1")
        taken = statistics.median(seconds_of(*words) for _ in range(bench.rounds))
        print(f"  {label:44} {taken:7.2f} s  {208 / 16 / taken:.0%}", flush=True)


def backlog(bench: SweepBench) -> None:
    hosts = bench.gpu_hosts(4, gpus=4)
    log = bench.cluster.hosts["n0"].folder / "sshd.log"
    print("Queued runs: the time to submit them, of `ps` and of `ps SWEEP`, and the queue's memory")
    for runs in (1000, 10000, 100000):
        logins = log.read_text().count("Accepted")
        name = f"backlog{runs}"
        words = ["platoon", "sweep", "-q", "--detach", f"--each=n=1..{runs}", f"--name={name}"]
        submit = seconds_of(*words, "-H", hosts, "--", "sh", "-c", "exec sleep infinity", "{n}")
        listed, shown = (
            statistics.median(seconds_of("platoon", "ps", *job) for _ in range(5))
            for job in ([], [name])
        )
        queue = run("pgrep", "--newest", "-x", "platoon-queue").split()
        memory = peak_megabytes_in(status_of(*queue))
        logins = log.read_text().count("Accepted") - logins
        times = f"{submit:7.3f} s {listed:7.3f} s {shown:7.3f} s"
        print(f"  {runs:6} {times} {memory:5.0f} MB, {logins} login to a host", flush=True)
        subprocess.run(["platoon", "stop", name], check=True, capture_output=True)
        run("tail", f"--pid={queue[0]}", "-s0.05", "-f", "/dev/null")


def gpus(bench: SweepBench) -> None:
    hosts = bench.gpu_hosts(16, gpus=8)
    print("16 hosts of 8 GPUs")
    bench.race(
        {
            "platoon gpus": Contender(["platoon", "gpus", "-H", hosts]),
            "platoon run -- true": Contender(["platoon", "run", "-H", hosts, "--", "true"]),
        }
    )


if __name__ == "__main__":
    parts = (one_host, four_hosts, handover, busy, backlog, gpus)
    run_parts("bench/sweeps", __doc__, SweepBench, parts)
