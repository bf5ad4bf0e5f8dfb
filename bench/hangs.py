"""The figures on hangs, stragglers and stacks in docs/performance.md. Run it through bench/hangs.

CASES=a,b runs only the cases whose names hold one of those words. PATIENCE=300 gives the real wait.
"""

import contextlib
import json
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from startup import Bench, Contender, run_parts

from support.hangs import PATIENCE_VARIABLE, PROGRAMS, ROOT, build_mpi_program, marked_line

PATIENCE = int(os.environ.get("PATIENCE", 15))
# Each is a framework, and where and how rank 1 goes wrong.
HANGS = """
pytorch loader sleep, pytorch loader blocked_file, pytorch inline silent_server,
pytorch forward lock, pytorch order skipped, pytorch order reordered, pytorch step file_lock,
pytorch step frozen, pytorch step busy_loop, pytorch step held_gil, pytorch start polling,
pytorch async stuck_tool, pytorch step stuck_thread, pytorch loader slow, pytorch forward slow,
lightning loader lock, lightning order reordered, lightning step frozen, lightning loader slow,
trainer loader blocked_file, trainer step busy_loop, jax step sleep, jax gather lock,
mpi4py step blocked_file, mpich order skipped, mpich step lock, mpich step busy_loop,
openmpi step blocked_file, openmpi step frozen, openmpi step slow
"""
HEALTHY = """
pytorch step checkpoint, pytorch step background_checkpoint, pytorch start download,
pytorch loader tokenising, pytorch forward compilation, pytorch inline slow,
lightning step evaluation, trainer step copying, jax step one_long_call, mpich step computing
"""
SLEEPY_TRAINING = [str(PROGRAMS / "with_pytorch.py"), "loader", "slow"]


def python_of(framework: str) -> str:
    folder = {"jax": ".venv-jax", "mpi4py": ".venv-mpich5"}.get(framework, ".venv-torch")
    return str(ROOT / folder / "bin/python")


def platoon(bench: Bench, *words: object) -> str:
    command = [str(word) for word in (bench.build / "bin/platoon", *words)]
    return subprocess.run(command, capture_output=True, text=True, cwd=bench.folder).stdout.strip()


@contextlib.contextmanager
def running(bench: Bench, options: Sequence[str], command: Sequence[str]) -> Iterator[str]:
    """The id of a detached job."""
    job = platoon(
        bench, "run", "--cpu", "--detach", "-e", "OMP_NUM_THREADS=1", *options, "--", *command
    )
    assert job, command
    try:
        yield job
    finally:
        platoon(bench, "stop", "--now", job)


def run_case(bench: Bench, case: str, *more: str) -> contextlib.AbstractContextManager[str]:
    framework, where, what = case.split()
    command = [python_of(framework), str(PROGRAMS / f"with_{framework}.py")]
    options = ["-n", "3"]
    if framework in ("mpich", "openmpi"):
        command = [str(bench.folder / f"with_{framework}")]
    if framework in ("jax", "mpi4py"):
        options += ["--framework", "jax" if framework == "jax" else "mpich"]
    return running(bench, options, [*command, where, what, *more])


def await_value(find: Callable[[], str], seconds: float) -> str:
    deadline = time.monotonic() + seconds
    while not (found := find()) and time.monotonic() < deadline:
        time.sleep(0.5)
    return found


def logs_of(bench: Bench, job: str) -> Path:
    return Path(
        next(one for one in json.loads(platoon(bench, "ps", "--json")) if one["id"] == job)["logs"]
    )


def messages(logs: Path, *events: str) -> str:
    lines = map(json.loads, (logs / "events.jsonl").read_text().splitlines())
    return "\n".join(line.get("message", "ended") for line in lines if line["event"] in events)


def await_training(logs: Path, ranks: int) -> None:
    def all_have_begun() -> str:
        return "yes" * (sum("training" in log.read_text() for log in logs.rglob("*.out")) == ranks)

    assert await_value(all_have_begun, 600), logs


def first_word_on(bench: Bench, case: str) -> str:
    """What Platoon says unasked of a hang, or in one `platoon ps` of a slowdown."""
    with run_case(bench, case) as job:
        logs = logs_of(bench, job)
        if not case.endswith("slow"):
            return await_value(
                lambda: messages(logs, "hang", "long_wait", "failure"), 90 + 2 * PATIENCE
            )
        await_training(logs, 3)
        return "".join(re.findall(r"straggler: (.*)", platoon(bench, "ps", job)))


def each_case(bench: Bench, table: str, judge: Callable[[str], str]) -> list[tuple[str, str]]:
    os.environ[PATIENCE_VARIABLE] = str(PATIENCE)
    for mpi in ("mpich", "openmpi"):
        build_mpi_program(bench.folder, mpi, "-O2")
    wanted = os.environ.get("CASES", "").split(",")
    cases = [
        case for case in re.split(r",\s*", table.strip()) if any(word in case for word in wanted)
    ]
    with ThreadPoolExecutor(3) as pool:
        return list(zip(cases, pool.map(judge, cases), strict=True))


def corpus(bench: Bench) -> None:
    results = each_case(bench, HANGS, lambda case: first_word_on(bench, case))
    ranks = lines = 0
    for case, said in results:
        framework, _, what = case.split()
        program = "with_mpi.c" if framework in ("mpich", "openmpi") else f"with_{framework}.py"
        first = said.removeprefix("the ranks wait in different collectives: ")
        has_rank = bool(re.match(r"rank 1(:| on \S+ (is )?in )", first))
        place = first if what == "slow" else first.partition(";")[0]
        has_line = has_rank and f"({marked_line(program, f'at: {what}')})" in place
        ranks, lines = ranks + has_rank, lines + has_line
        print(f"{'ok  ' if has_line else 'MISS'} {case}: {said}")
    print(f"{len(results)} cases: the right rank in {ranks}, and the right line in {lines}")


def healthy(bench: Bench) -> None:
    def alarms(case: str) -> str:
        with run_case(bench, case, str(2.5 * PATIENCE)) as job:
            subprocess.run(
                [bench.build / "bin/platoon", "wait", job], check=True, capture_output=True
            )
            logs = logs_of(bench, job)
            hang, wait = messages(logs, "hang"), messages(logs, "long_wait")
            return f"ALARM {hang}" if hang else f"no alarm; {wait or 'no long wait'}"

    results = each_case(bench, HEALTHY, alarms)
    for case, said in results:
        print(f"{case}: {said}")
    print(f"{len(results)} jobs: {sum(said.startswith('ALARM') for _, said in results)} alarms")


def stacks(bench: Bench) -> None:
    hosts = ["-H", ",".join(bench.hosts(4)), "-n", "16", "--host-timeout", "120"]
    program = ["/usr/bin/python3", str(PROGRAMS / "with_pytorch.py"), "inline", "sleep"]
    with running(bench, hosts, program) as job:
        await_training(logs_of(bench, job), 64)
        await_value(lambda: "yes" * ("the other 63" in platoon(bench, "stacks", job)), 60)
        command = [str(bench.build / "bin/platoon"), "stacks", job]
        print("64 ranks of PyTorch on 4 hosts")
        bench.race({"stacks": Contender(command), "--native": Contender([*command, "--native"])})
        print(platoon(bench, "stacks", job))


def stat_of(pid: int) -> list[str]:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def overhead(bench: Bench) -> None:
    os.environ.pop(PATIENCE_VARIABLE, None)
    seconds = 120 * bench.rounds
    with running(bench, ["-n", "8"], [python_of("pytorch"), *SLEEPY_TRAINING]) as job:
        record = json.loads((logs_of(bench, job) / "job.json").read_text())
        time.sleep(seconds)
        agent = int(stat_of(record["hosts"][0]["workers"][0]["pid"])[1])
        for name, pid in (
            ("The agent and its readers", agent),
            ("The launcher", record["launcher_pid"]),
        ):
            used = sum(map(int, stat_of(pid)[11:15])) / os.sysconf("SC_CLK_TCK")
            print(f"{name}, for 8 ranks over {seconds} s: {100 * used / seconds:.2f}% of a core")


def pause(bench: Bench) -> None:
    """A process that spins is either on a core, or waiting for one, or paused."""
    with running(bench, ["-n", "1"], ["/usr/bin/python3", "-c", "while True: pass"]) as job:
        pid = json.loads(platoon(bench, "ps", job, "--json"))["workers"][0]["pid"]

        def paused_ms() -> float:
            running, queued, _ = map(int, Path(f"/proc/{pid}/schedstat").read_text().split())
            return (time.monotonic_ns() - running - queued) / 1e6

        readings = 100 * bench.rounds
        before = paused_ms()
        for _ in range(readings):
            assert "<module>" in platoon(bench, "stacks", job, "--native")
        print(f"One reading pauses a running thread for {(paused_ms() - before) / readings:.2f} ms")


if __name__ == "__main__":
    run_parts("bench/hangs", __doc__, Bench, (corpus, healthy, stacks, overhead, pause))
