"""Times launchers from start to exit on `true`, and measures Platoon at scale and at rest.

Run it through bench/startup. docs/performance.md gives the method.
"""

import argparse
import contextlib
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from support.hosts import Cluster, run
from support.memory import peak_megabytes_in, status_of
from support.networks import fix_neighbours

ROOT = Path(__file__).resolve().parent.parent
PER_HOST = 8
CURVE = "KexAlgorithms curve25519-sha256\n"
# libssh2 leaves a login with this setting to ssh.
SYSTEM_SSH = "SetEnv UNUSED=1\n"
JUMP = "Host n*\n  ProxyJump gate\n"
PERSIST = "  ControlMaster auto\n  ControlPath /run/master-%h\n  ControlPersist 10m\n"
FIRST_COLLECTIVE = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.all_reduce(torch.ones(1))
print("reduced", flush=True)
"""


@dataclass
class Contender:
    words: list[str]
    ssh_config: str = ""
    before: Callable[[], None] = lambda: None
    variables: dict[str, str] = field(default_factory=dict)


def print_medians(times: dict[str, list[float]]) -> dict[str, float]:
    """The first round does not count."""
    medians = {name: statistics.median(values[1:]) for name, values in times.items()}
    first = next(iter(medians.values()))
    for name, median in medians.items():
        spread = f"{min(times[name][1:]):.4f} to {max(times[name][1:]):.4f}"
        print(f"  {name:44} {median:8.4f} s  {median / first:6.2f} x  ({spread})", flush=True)
    return medians


class Bench:
    def __init__(self, build: Path, rounds: int, folder: Path) -> None:
        self.build = build
        self.rounds = rounds
        self.folder = folder
        self.cluster = Cluster(folder)
        # Hydra can die of SIGPIPE if its input ends at once.
        self.silence, _ = os.pipe()

    def hosts(self, count: int) -> list[str]:
        names = [f"n{number}" for number in range(count)]
        self.cluster.add(*(name for name in names if name not in self.cluster.hosts))
        fix_neighbours(self.cluster)
        return names

    def platoon(self, hosts: list[str], *program: str) -> list[str]:
        words = [str(self.build / "bin/platoon-launcher"), "--cpu", "-n", str(PER_HOST)]
        # The test hosts' sshds and workers all share this machine's cores.
        remote = ["--host-timeout", "120", "-H", ",".join(hosts)] if hosts else []
        return [*words, *remote, "--", *(program or ["true"])]

    def race(self, contenders: dict[str, Contender], rounds: int = 0) -> dict[str, float]:
        """Median seconds. They take turns, after a round that does not count."""
        times: dict[str, list[float]] = {name: [] for name in contenders}
        for _ in range(1 + (rounds or self.rounds)):
            for name, contender in contenders.items():
                (self.cluster.ssh / "config").write_text(contender.ssh_config)
                contender.before()
                start = time.perf_counter()
                result = subprocess.run(
                    contender.words,
                    cwd=self.folder,
                    stdin=self.silence,
                    capture_output=True,
                    env=os.environ | contender.variables,
                )
                times[name].append(time.perf_counter() - start)
                if result.returncode != 0:
                    raise SystemExit(f"{name} failed:\n{os.fsdecode(result.stderr)}")
        return print_medians(times)

    @contextlib.contextmanager
    def idle_job(self, hosts: list[str]) -> Iterator[int]:
        """The launcher's process id, once every worker runs."""
        words = self.platoon(hosts, "sh", "-c", "echo; exec sleep infinity")
        with subprocess.Popen(
            words, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as job:
            assert job.stdout
            for _ in range(PER_HOST * len(hosts)):
                assert job.stdout.readline(), "the job ended early"
            yield job.pid
            job.terminate()


def hydra(hosts: list[str]) -> list[str]:
    remote = ["-ppn", str(PER_HOST), "-hosts", ",".join(hosts)] if hosts else []
    return ["mpiexec.hydra", "-n", str(PER_HOST * max(1, len(hosts))), *remote, "true"]


def open_mpi(hosts: list[str]) -> list[str]:
    remote = ["-H", ",".join(f"{name}:{PER_HOST}" for name in hosts)] if hosts else []
    words = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    return [*words, "-n", str(PER_HOST * max(1, len(hosts))), *remote, "true"]


def one_host(bench: Bench) -> None:
    torchrun = [str(ROOT / ".venv-full/bin/torchrun"), "--standalone", "--local-addr=127.0.0.1"]
    torchrun += [f"--nproc-per-node={PER_HOST}", "--no-python", "true"]
    platoon = Contender(bench.platoon([]))
    print(f"One host x {PER_HOST} workers")
    quick = {"Platoon": platoon, "Hydra": Contender(hydra([])), "Open MPI": Contender(open_mpi([]))}
    bench.race(quick, 10 * bench.rounds)
    bench.race({"Platoon": platoon, "torchrun": Contender(torchrun)})


@contextlib.contextmanager
def key_in_agent(bench: Bench) -> Iterator[dict[str, str]]:
    """The variables that name the agent."""
    address = str(bench.folder / "agent")
    with subprocess.Popen(["ssh-agent", "-D", "-a", address], stdout=subprocess.PIPE) as agent:
        assert agent.stdout
        agent.stdout.readline()
        run("env", f"SSH_AUTH_SOCK={address}", "ssh-add", "-q", bench.cluster.ssh / "id_ed25519")
        yield {"SSH_AUTH_SOCK": address}
        agent.terminate()


def many_hosts(bench: Bench) -> None:
    hosts = bench.hosts(16)
    platoon = bench.platoon(hosts)
    cache = bench.cluster.home / ".cache"
    patterns = bench.cluster.ssh / "with_wildcards"
    patterns.write_text((bench.cluster.ssh / "known_hosts").read_text().replace(",", ",*.lab,"))

    def beside_hydra(title: str, config: str, variables: dict[str, str]) -> None:
        print(f"The same, {title}")
        both = {"Platoon": platoon, "Hydra": hydra(hosts)}
        bench.race({name: Contender(both[name], config, variables=variables) for name in both})

    print(f"{len(hosts)} hosts x {PER_HOST} workers, default SSH settings and a key file")
    bench.race(
        {
            "Platoon": Contender(platoon),
            "Platoon, sending its agent": Contender(platoon, before=lambda: shutil.rmtree(cache)),
            "Platoon through ssh, with its key exchange": Contender(platoon, SYSTEM_SSH),
            "Hydra": Contender(hydra(hosts)),
            "Open MPI": Contender(open_mpi(hosts)),
        }
    )
    with key_in_agent(bench) as variables:
        beside_hydra("with the key in ssh-agent", "", variables)
    beside_hydra("with wildcards in known_hosts", f"UserKnownHostsFile {patterns}\n", {})
    beside_hydra("both with curve25519", CURVE, {})


def new_openssh(bench: Bench) -> None:
    programs = ROOT / ".venv-openssh/bin"
    hosts = [f"new{number}" for number in range(16)]
    bench.cluster.add_with_sshd(programs / "sshd", *hosts)
    fix_neighbours(bench.cluster)
    variables = {"PATH": f"{programs}:{os.environ['PATH']}"}
    both = {"Platoon": bench.platoon(hosts), "Hydra": hydra(hosts)}
    both["Hydra"][1:1] = ["-launcher", "ssh", "-launcher-exec", str(programs / "ssh")]
    print(f"{len(hosts)} hosts x {PER_HOST} workers, OpenSSH 10 with its default settings")
    bench.race({name: Contender(both[name], variables=variables) for name in both})


def linger(bench: Bench) -> None:
    hosts = bench.hosts(16)
    bench.cluster.add("gate", sshd_options="MaxStartups 100")
    fix_neighbours(bench.cluster)
    program, *words = bench.platoon(hosts)
    print(f"{len(hosts)} hosts x {PER_HOST} workers through a jump host, after a first launch")
    bench.race(
        {
            "Platoon with --linger": Contender([program, "--linger=10m", *words], JUMP),
            "Hydra": Contender(hydra(hosts), JUMP),
            "Hydra with ControlPersist": Contender(hydra(hosts), JUMP + PERSIST),
        }
    )
    subprocess.run([program, "--linger=0", "-q", *words], cwd=bench.folder, check=True)


def first_collective(bench: Bench) -> None:
    tools = ROOT / ".venv-torch/bin"
    (bench.folder / "first.py").write_text(FIRST_COLLECTIVE)
    platoon = [str(bench.build / "bin/platoon-launcher"), "--cpu", "-n2"]
    torchrun = [str(tools / "torchrun"), "--standalone", "--local-addr=127.0.0.1"]
    script = ["--", str(tools / "python"), "first.py"]
    contenders = {
        "Platoon with --linger and --preload": [
            *platoon,
            "--linger=10m",
            "--preload=torch",
            *script,
        ],
        "torchrun": [*torchrun, "--nproc-per-node=2", "first.py"],
    }
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 + bench.rounds):
        for name, words in contenders.items():
            start = time.perf_counter()
            with subprocess.Popen(
                words, cwd=bench.folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            ) as job:
                assert job.stdout and b"reduced" in job.stdout.readline(), f"{name} failed"
                times[name].append(time.perf_counter() - start)
                job.stdout.read()
    print("From the command to PyTorch's first collective, 2 workers, after a first launch")
    print_medians(times)
    subprocess.run([*platoon, "--linger=0", "-q", "--", "true"], cwd=bench.folder, check=True)


def scale(bench: Bench) -> None:
    hosts = bench.hosts(200)
    print(f"Hosts x {PER_HOST} workers")
    bench.race({f"{count} hosts": Contender(bench.platoon(hosts[:count])) for count in (20, 200)})
    with bench.idle_job(hosts) as front_end:
        statuses = status_of(front_end, *run("pgrep", "-P", front_end).split())
        print(f"  the launcher's peak with 200: {peak_megabytes_in(statuses):.0f} MB")


def idle(bench: Bench) -> None:
    hosts, seconds = bench.hosts(2), 10

    def agents_nanoseconds() -> int:
        agents = run("pgrep", "-x", "platoon-agent").split()
        return sum(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for pid in agents)

    with bench.idle_job(hosts):
        before = agents_nanoseconds()
        time.sleep(seconds)
        share = (agents_nanoseconds() - before) / 1e9 / seconds / len(hosts)
    print(f"An idle job: {share:.3%} of a core per agent")


def join(bench: Bench) -> None:
    run("cmake", "--build", bench.build, "--target", "bench-join")
    print("Simulated workers that join and pass a barrier; the controller's CPU time and memory")
    for workers in (1000, 2500, 5000, 10000):
        taken, cpu, memory = run(bench.build / "bench/bench-join", workers).split()
        print(f"  {workers:6} {taken:>7} s {cpu:>7} s {memory:>5} MiB", flush=True)


AnyBench = TypeVar("AnyBench", bound=Bench)


def run_parts(
    program: str,
    description: str,
    kind: type[AnyBench],
    parts: Sequence[Callable[[AnyBench], None]],
) -> None:
    """The command line of a benchmark."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(prog=program, description=description)
    parser.add_argument("--build-dir", type=Path, default=ROOT / "build")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=by_name, default=list(by_name))
    settings = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        bench = kind(settings.build_dir.resolve(), settings.rounds, Path(folder))
        for name in settings.only:
            by_name[name](bench)
        bench.cluster.close()


if __name__ == "__main__":
    run_parts(
        "bench/startup",
        __doc__,
        Bench,
        (one_host, many_hosts, new_openssh, linger, first_collective, idle, scale, join),
    )
