"""Times Platoon, Open MPI, MPICH and PyTorch's Gloo in turn, on this machine and on test hosts.

Run it through bench/compare. docs/performance.md gives the method.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
import report
from cases import (
    CASES,
    GLOO,
    LIBRARIES,
    MPICH_4,
    MPICH_5,
    MPICHS,
    OPEN_MPI_4,
    OPEN_MPI_5,
    OPEN_MPIS,
    PLATOON,
    SOCKET,
    Case,
    Samples,
)

from support.hosts import Cluster

HERE = Path(__file__).resolve().parent
HOSTS = ("h1", "h2", "h3", "h4")

# Each MPI's launcher, and the CMake target that links mpi_bench.cpp with it.
MPIS = {
    OPEN_MPI_4: ("mpirun.openmpi", "bench-ompi-c"),
    OPEN_MPI_5: (str(HERE.parent / ".venv-openmpi5/bin/mpirun"), "bench-openmpi5"),
    MPICH_4: ("mpiexec.mpich", "bench-mpich"),
    MPICH_5: (str(HERE.parent / ".venv-mpich5/bin/mpiexec"), "bench-mpich5"),
}

# Left alone, UCX sees that the test hosts share a kernel, and takes shared memory. The rest is what
# Platoon sets for itself, so that MPICH has the same advantage.
MPICH_UCX_SETTINGS = ["UCX_TLS=tcp,self"] + [
    f"UCX_{name}=520k" for name in ("TCP_TX_SEG_SIZE", "TCP_RX_SEG_SIZE", "RNDV_THRESH")
]


def takes_part(library: str, case: Case, round_number: int) -> bool:
    # Gloo takes long, and no ratio depends on it.
    if library == GLOO:
        return round_number == 0 and case.operation == "all_reduce"
    if library == SOCKET:
        return case.hosts == case.workers == 2 and not case.options
    # MPICH 4 cannot yield, and MPICH 5 passes the job's time limit even with its progress throttle.
    return not (library in MPICHS and case.crowded)


def launcher(library: str, case: Case, build: Path) -> list[str]:
    workers, per_host, hosts = str(case.workers), case.workers // case.hosts, HOSTS[: case.hosts]
    remote = case.hosts > 1
    if library in OPEN_MPIS:
        transports = ["self", *["tcp"] * remote, *["vader"] * (per_host > 1)]
        words = [MPIS[library][0], "--allow-run-as-root", "-n", workers, "--bind-to", "none"]
        words += ["--mca", "pml", "ob1", "--mca", "btl", ",".join(transports)]
        words += ["--oversubscribe", "--mca", "mpi_yield_when_idle", str(int(case.crowded))]
        return words + (["-H", ",".join(f"{host}:{per_host}" for host in hosts)] if remote else [])
    if library in MPICHS:
        # MPICH 5 copies a large block twice, unless it is told otherwise.
        settings = ["MPIR_CVAR_CH4_CMA_ENABLE=1", *MPICH_UCX_SETTINGS * remote]
        places = ["-hosts", ",".join(hosts), "-ppn", str(per_host)] * remote
        return [MPIS[library][0], "-n", workers, *places, "env", *settings]
    words = [str(build / "bin/platoon-launcher"), "--cpu", "-n", str(per_host)]
    return [*words, *(["-H", ",".join(hosts)] if remote else []), "--"]


def program(library: str, build: Path) -> list[str]:
    if library in MPIS:
        return [str(build / "bench" / MPIS[library][1])]
    if library == GLOO:
        return [sys.executable, str(HERE / "gloo_bench.py")]
    if library == SOCKET:
        return [str(build / "bench/bench-socket")]
    return [str(build / "libexec/platoon/platoon-bench")]


def measure(library: str, case: Case, settings: argparse.Namespace, cwd: Path) -> dict[int, float]:
    """Runs one job, and returns its microseconds per call by size."""
    cores = [str(core) for core in sorted(os.sched_getaffinity(0))[:2]]
    command = launcher(library, case, settings.build)
    command += [str(HERE / "bind"), *([",".join(cores)] * 2 if case.crowded else cores)]
    command += program(library, settings.build)
    command += ["--json", "--operation", case.operation, "--factor", str(settings.factor)]
    command += ["--min-bytes", str(case.min_bytes), "--max-bytes", str(case.max_bytes)]
    command += ["--milliseconds", str(settings.milliseconds)]
    command += [word for word in case.options if word != "--allocate" or library == PLATOON]
    limit = 30 + settings.milliseconds  # In seconds, so many times what a job needs.
    job = subprocess.run(
        command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=limit
    )
    if job.returncode != 0:
        sys.exit(f"{library} failed in case {case.name}:\n{job.stdout}{job.stderr}")
    rows = [json.loads(line[line.index("{") :]) for line in job.stdout.splitlines() if "{" in line]
    return {row["bytes"]: row["microseconds"] for row in rows}


def measure_all(cases: list[Case], settings: argparse.Namespace, cwd: Path) -> Samples:
    """A machine's speed drifts, so the libraries take turns, round after round."""
    samples: Samples = {case.name: {} for case in cases}
    for number in range(settings.rounds):
        for case in cases:
            print(f"Round {number + 1} of {settings.rounds}: {case.name}", file=sys.stderr)
            for library in settings.libraries:
                if takes_part(library, case, number):
                    rounds = samples[case.name].setdefault(library, [])
                    rounds.append(measure(library, case, settings, cwd))
    return samples


def copy_microseconds(size: int) -> float:
    """What two ranks need just to read their inputs and write their outputs, at the same time."""
    pairs = [(numpy.ones(size, numpy.uint8), numpy.ones(size, numpy.uint8)) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        times = timeit.repeat(lambda: [*pool.map(numpy.copyto, *pairs)], number=1, repeat=21)
    return statistics.median(times) * 1e6


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "bench/compare", formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    names = [case.name for case in CASES]
    add = parser.add_argument
    add("--cases", nargs="+", choices=names, default=names, metavar="CASE", help="what to time")
    add("--libraries", nargs="+", choices=LIBRARIES, default=LIBRARIES, help="whom to time")
    add("--rounds", type=int, default=5, help="how many turns each library takes")
    add("--factor", type=int, default=2, help="from one size to the next")
    add("--milliseconds", type=int, default=4, help="about how long to time a size in one turn")
    add("--build", type=Path, default=HERE.parent / "build", help="the build folder")
    add("--write", action="store_true", help="put the results into docs/performance.md")
    settings = parser.parse_args()
    settings.build = settings.build.resolve()
    if settings.write and (settings.cases != names or settings.libraries != LIBRARIES):
        parser.error("--write needs every case and library")
    return settings


def main() -> None:
    settings = parse_arguments()
    cases = [case for case in CASES if case.name in settings.cases]
    targets = ["platoon-launcher", "platoon-bench", "bench-socket"]
    targets += [MPIS[library][1] for library in settings.libraries if library in MPIS]
    build = ["cmake", "--build", settings.build, "--target", *targets]
    subprocess.run(build, check=True, stdout=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(Path(folder))
        cluster.add(*HOSTS)
        os.environ["HOME"] = str(cluster.home)
        samples = measure_all(cases, settings, Path(folder))
        cluster.close()
    for case in cases:
        print(f"{case.title}\n\n{report.times_table(samples[case.name])}\n")
    print(report.ratios_table(cases, samples))
    print(f"\nBoth cores copy 64 MiB each in {copy_microseconds(64 << 20):,.0f} µs.")
    if settings.write:
        report.write(HERE.parent / "docs", cases, samples)


if __name__ == "__main__":
    main()
