"""The figures on failures and output in docs/performance.md. Run it through bench/failures."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from support.hosts import Cluster
from support.memory import peak_megabytes_in

ROOT = Path(__file__).parent.parent

# Rank 0 fails once the others sleep, at any point of a poller's period. Test hosts share one clock,
# so their times can be compared.
FAIL_ONCE = """
if [ "${TORCHELASTIC_RESTART_COUNT:-0}" != 0 ]; then echo $EPOCHREALTIME >> restarted; exit; fi
[ "${RANK:-${PMI_RANK:-$OMPI_COMM_WORLD_RANK}}" = 0 ] || exec sleep 60
sleep 0.5$((RANDOM % 10))$((RANDOM % 10)); echo $EPOCHREALTIME > failed; exit 1
"""
FLOOD = f"yes {'x' * 79} | head -c 1000000000"
# The worker's ancestors are the agent, the keeper, the job process and the front end.
NOTE_PEAKS = """
parent() { cut -d' ' -f4 /proc/$1/stat; }; job=$(parent $(parent $PPID))
cat /proc/$job/status /proc/$(parent $job)/status > statuses
"""


def run(command: list[str], script: str, folder: str, fails: bool = False) -> None:
    quiet = subprocess.DEVNULL
    words = [*command, "bash", "-c", script]
    # Without a timeout, since Python would then poll for the end.
    ended = subprocess.run(words, cwd=folder, stdin=quiet, stdout=quiet, stderr=subprocess.PIPE)
    assert (ended.returncode != 0) == fails, ended.stderr.decode()


def latest_in(folder: str, name: str) -> float:
    return max(map(float, Path(folder, name).read_text().split()))


def stop_ms(command: list[str], folder: str) -> float:
    run(command, FAIL_ONCE, folder, fails=True)
    return 1000 * (time.time() - latest_in(folder, "failed"))


def restart_ms(command: list[str], folder: str) -> float:
    run(command, FAIL_ONCE, folder)
    return 1000 * (latest_in(folder, "restarted") - latest_in(folder, "failed"))


def megabytes_per_second(command: list[str], folder: str) -> float:
    start = time.monotonic()
    run(command, FLOOD, folder)
    elapsed = time.monotonic() - start
    written = sum(os.path.getsize(path) for path in Path(folder).rglob("*") if path.is_file())
    assert written >= 10**9, f"{command[0]} wrote {written} bytes"
    return 1000 / elapsed


def peak_megabytes(command: list[str], folder: str) -> float:
    run(command, FLOOD + NOTE_PEAKS, folder)
    return peak_megabytes_in(Path(folder, "statuses").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/failures", description=__doc__)
    parser.add_argument("--build-dir", type=Path, default=ROOT / "build")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    Cluster(Path(tempfile.mkdtemp())).add("h1", "h2", "h3")

    def platoon(*words: str) -> list[str]:
        return [str(options.build_dir.resolve() / "bin/platoon-launcher"), "--cpu", *words, "--"]

    here, spread = ["-n", "4"], ["-H", "h1:2,h2:2,h3:2"]
    restart = "--max-restarts=1"
    # That of Debian 12 cannot start workers.
    torchrun = [str(ROOT / ".venv-full/bin/python"), "-m", "torch.distributed.run", "--no-python"]
    open_mpi = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", "6", *spread]
    cases: list[tuple[str, Callable[[list[str], str], float], list[str]]] = [
        ("Failure to exit, ms: Platoon, 3 hosts", stop_ms, platoon(*spread)),
        ("Failure to exit, ms: Open MPI, 3 hosts", stop_ms, open_mpi),
        ("Failure to restart, ms: Platoon, 3 hosts", restart_ms, platoon(*spread, restart)),
        ("Failure to restart, ms: Platoon, 1 host", restart_ms, platoon(*here, restart)),
        (
            "Failure to restart, ms: torchrun, 1 host",
            restart_ms,
            [*torchrun, "--nproc-per-node=4", restart],
        ),
        ("Output to a log, MB/s: Platoon", megabytes_per_second, platoon()),
        (
            "Output to a log, MB/s: tee",
            megabytes_per_second,
            ["sh", "-c", '"$@" | tee log', "sh"],
        ),
        ("Peak memory under that output, MB: Platoon", peak_megabytes, platoon()),
    ]
    for title, measure, command in cases:
        figures = []
        for _ in range(options.rounds):
            with tempfile.TemporaryDirectory() as folder:
                figures.append(measure(command, folder))
        median, low, high = statistics.median(figures), min(figures), max(figures)
        print(f"{title:44} {median:6.0f}  ({low:.0f} to {high:.0f})", flush=True)


if __name__ == "__main__":
    main()
