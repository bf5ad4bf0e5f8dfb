"""Runs the cases of PyTorch's own distributed_test.py on three ranks, with Gloo and with Platoon.

    suite.py LAUNCHER [PATTERN...] [--backend gloo|platoon]

A case that Gloo passes is run on Platoon, and it is a failure here if Platoon does not pass it too.
Importing PyTorch takes far longer than a case does, so each rank is forked from this process. It
takes the environment of a worker of a real job, whose own process only stands by.
"""

import argparse
import ast
import collections
import concurrent.futures
import contextlib
import faulthandler
import fnmatch
import importlib.util
import multiprocessing
import multiprocessing.connection
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from torch.testing._internal import common_distributed

import platoon.torch  # noqa: F401

RANKS = 3
CASES_AT_ONCE = 4  # most of a case's time goes in the suite's sleeps
SECONDS_FOR_A_CASE = 400
SUITE = "torch.testing._internal.distributed.distributed_test"
# What PyTorch says when it looks at a back end's name, and does not ask the back end.
REFUSAL = re.compile(r"monitored_barrier is only implemented for GLOO backend")
FORK = multiprocessing.get_context("fork")


class GpuToCpu(ast.NodeTransformer):
    """Puts on the CPU whatever a case puts on a GPU. Gloo shows which cases survive that."""

    def visit_Call(self, call):
        self.generic_visit(call)
        name = ast.unparse(call.func)
        if name.endswith(".cuda"):
            return call.func.value
        if name in ("torch.cuda.set_device", "torch.cuda.synchronize"):
            return ast.Constant(None)
        if name.endswith(".to") and call.args and re.search("rank|device", ast.unparse(call.args)):
            call.args[0] = ast.Constant("cpu")
        for keyword in call.keywords:
            if keyword.arg == "device":
                keyword.value = ast.Constant("cpu")
            elif keyword.arg in ("device_ids", "output_device"):
                keyword.value = ast.Constant(None)
        return call


def on_cpu(case):
    case.was_for_gpus = True
    return case


def import_suite():
    """With Gloo's choice of cases, whichever back end then runs them."""
    os.environ.update(BACKEND="gloo", WORLD_SIZE=str(RANKS))
    os.environ["INIT_METHOD"] = "file://"  # some cases want this kind; each gets its own file
    common_distributed.skip_if_no_gpu = on_cpu
    common_distributed.skip_if_lt_x_gpu = lambda *_, **__: on_cpu
    # Its cases are written for three ranks or more, but newer releases ask for eight.
    common_distributed.skip_if_small_worldsize = lambda case: case
    common_distributed.init_multigpu_helper = lambda size, _: {rank: [rank] for rank in range(size)}
    spec = importlib.util.find_spec(SUITE)
    tree = ast.fix_missing_locations(GpuToCpu().visit(ast.parse(Path(spec.origin).read_text())))
    module = sys.modules[SUITE] = importlib.util.module_from_spec(spec)
    exec(compile(tree, spec.origin, "exec"), vars(module))
    return module


suite = import_suite()


class Cases(suite.TestDistBackend, suite.DistributedTest._DistTestBase):
    pass


class PlatoonAsGloo(str):
    """Names Platoon, but takes Gloo's branch wherever a case chooses one by name."""

    def __eq__(self, other):
        return other in ("platoon", "gloo")

    def __ne__(self, other):
        return not self == other

    __hash__ = str.__hash__


def run_rank(backend, case, rank, folder, environment):
    log = os.open(folder / f"log{rank}", os.O_WRONLY | os.O_CREAT)
    os.dup2(log, 1)
    os.dup2(log, 2)
    faulthandler.dump_traceback_later(SECONDS_FOR_A_CASE, exit=True)
    os.environ.update(environment)
    suite.INIT_METHOD = os.environ["INIT_METHOD"]
    if backend == "platoon":
        suite.BACKEND = PlatoonAsGloo("platoon")
        suite.PROFILING_SUPPORTED_BACKENDS.append("platoon")
        suite.SEND_RECV_PROFILING_SUPPORTED_BACKENDS.append("platoon")
    _parent, pipe = FORK.Pipe()
    Cases._run(rank, case, str(folder / "store"), pipe)


@contextlib.contextmanager
def job(launcher, folder):
    """Gives the environment of each worker."""
    pipes = [folder / f"environment{rank}" for rank in range(RANKS)]
    for pipe in pipes:
        os.mkfifo(pipe)
    stand_by = 'env -0 >"$0/environment$RANK"; exec sleep infinity'
    command = [launcher, "--cpu", "-n", str(RANKS), "--", "sh", "-c", stand_by, folder]
    with (
        open(folder / "log-launcher", "w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            yield [
                dict(entry.split("=", 1) for entry in pipe.read_text().split("\0") if entry)
                for pipe in pipes
            ]
        finally:
            process.terminate()


def first_failure(ranks):
    """Its exit status, or 0. The other ranks are then ended, since they may wait for it."""
    running = {rank.sentinel: rank for rank in ranks}
    status = 0
    while running and status == 0:
        rank = running.pop(multiprocessing.connection.wait(running)[0])
        rank.join()
        status = rank.exitcode
    for rank in running.values():
        rank.kill()
        rank.join()
    return status


def run_case(launcher, backend, case):
    """Returns "passed", "skipped", "refused" or "failed", and what the ranks printed."""
    common_distributed.initialize_temp_directories()
    folder = Path(os.environ["TEMP_DIR"])
    try:
        with job(launcher, folder) as environments:
            ranks = [
                FORK.Process(target=run_rank, args=(backend, case, rank, folder, environment))
                for rank, environment in enumerate(environments)
            ]
            for rank in ranks:
                rank.start()
            status = first_failure(ranks)
        output = "".join(log.read_text(errors="replace") for log in sorted(folder.glob("log*")))
    finally:
        common_distributed.cleanup_temp_dir()
    if status == 0:
        return "passed", output
    if status in {skip.exit_code for skip in common_distributed.TEST_SKIPS.values()}:
        return "skipped", output
    return "refused" if REFUSAL.search(output) else "failed", output


def compare(launcher, backends, case):
    """The outcome on each back end, as far as the first that does not pass."""
    outcomes, began = {}, time.monotonic()
    for backend in backends:
        outcomes[backend], output = run_case(launcher, backend, case)
        if outcomes[backend] != "passed":
            break
    return outcomes, output, time.monotonic() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("launcher", type=lambda path: Path(path).resolve())
    parser.add_argument("patterns", nargs="*", default=["*"], help="of cases' names")
    parser.add_argument("--backend", choices=["gloo", "platoon"], help="run only this one")
    options = parser.parse_args()
    backends = [options.backend] if options.backend else ["gloo", "platoon"]
    cases = [
        name
        for name in dir(suite.DistributedTest._DistTestBase)
        if name.startswith("test_")
        and any(fnmatch.fnmatch(name, pattern) for pattern in options.patterns)
        and not getattr(getattr(Cases, name), "__unittest_skip__", False)
    ]
    cases.sort(key=lambda name: not re.search("uneven|compile|parity", name))  # the slowest first
    counts, failures = collections.Counter(), []
    with concurrent.futures.ProcessPoolExecutor(CASES_AT_ONCE, FORK) as pool:
        runs = [pool.submit(compare, options.launcher, backends, case) for case in cases]
        for case, run in zip(cases, runs, strict=True):
            outcomes, output, seconds = run.result()
            print(f"{seconds:5.1f} s  {case}:", *map(" ".join, outcomes.items()), flush=True)
            kind = "GPU" if hasattr(getattr(Cases, case), "was_for_gpus") else "CPU"
            counts.update((*outcome, kind) for outcome in outcomes.items())
            if outcomes.get(backends[-1]) in ("failed", "skipped"):
                failures.append(case)
                print(output, flush=True)
    for backend, outcome in sorted({key[:2] for key in counts}):
        cpu, gpu = counts[backend, outcome, "CPU"], counts[backend, outcome, "GPU"]
        print(f"{backend} {outcome} {cpu + gpu}: {cpu} CPU cases, {gpu} moved from GPUs")
    sys.exit(f"not passed: {' '.join(failures)}" if failures else 0)


if __name__ == "__main__":
    main()
