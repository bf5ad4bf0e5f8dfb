"""Unchanged MPI programs, under MPICH and Open MPI."""

import os
import re
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.hosts import run
from support.launcher import parent_of
from support.networks import add_docker_bridge, know_own_name_as_loopback

ROOT = Path(__file__).parent.parent.parent
SOURCE = ROOT / "tests/programs/mpi/ranks.c"

# Test hosts share a kernel, which UCX takes for one machine.
OVER_TCP = ["--cpu", "-e", "UCX_TLS=tcp,self"]
UNEQUAL = ["-H", "h1:1,h2:2", *OVER_TCP]
PLACES = ["0 of 3, 0 of 1 here, sum 3", "1 of 3, 0 of 2 here, sum 3", "2 of 3, 1 of 2 here, sum 3"]

MPI4PY = """
from mpi4py import MPI

world = MPI.COMM_WORLD
host = world.Split_type(MPI.COMM_TYPE_SHARED)
total = world.allreduce(world.rank)
print(f"{world.rank} of {world.size}, {host.rank} of {host.size} here, sum {total}")
"""

full = pytest.mark.full
DEBIAN = ["mpich", "openmpi"]
NEWEST = [pytest.param("mpich5", marks=full), pytest.param("openmpi5", marks=full)]


@dataclass
class Mpi:
    framework: str
    program: Path
    python: Path


@pytest.fixture(scope="session")
def mpi(request, tmp_path_factory):
    prefix = ROOT / f".venv-{request.param}"
    program = tmp_path_factory.mktemp("mpi") / "ranks"
    if request.param in DEBIAN:
        run(f"mpicc.{request.param}", SOURCE, "-o", program)
    else:
        compilers = ["MPICH_CC=gcc", "OMPI_CC=gcc"]
        run(
            "env",
            *compilers,
            prefix / "bin/mpicc",
            SOURCE,
            f"-Wl,-rpath,{prefix}/lib",
            "-o",
            program,
        )
    return Mpi(request.param.rstrip("5"), program, prefix / "bin/python")


def each(*mpis):
    return pytest.mark.parametrize("mpi", mpis, indirect=True)


@pytest.fixture
def hosts(cluster, build_dir):
    """As they come: nothing of Platoon, a useless own name, and Docker's address."""
    hosts = cluster.add("h1", "h2")
    for host in hosts:
        host.hide(build_dir)
        know_own_name_as_loopback(host)
        add_docker_bridge(host)
    return hosts


def last_lines(result, count=3):
    return [result.lines_of(rank)[-1] for rank in range(count)]


def cause_of(result):
    assert result.code == 1, result.err
    return re.search("the job failed: (.*)", result.err)[1]


def leftovers(hosts):
    return "".join(host.run("ls", "-A", "/dev/shm") for host in hosts)


@each(*DEBIAN, *NEWEST)
def test_a_linked_program_needs_no_option_and_is_restarted_after_an_abort(launcher, hosts, mpi):
    result = launcher.succeed(*UNEQUAL, "--max-restarts", 1, "--", mpi.program, "abort")
    assert re.search(r"ranks is linked against libmpi\S+; the workers form one MPI", result.err)
    assert "attempt 0 failed: rank 2 on h2 (cpu1) called MPI_Abort with code 7" in result.err
    assert last_lines(result) == PLACES
    (attempt,) = launcher.record()["failed_attempts"]
    assert [(f["rank"], f["exit_code"]) for f in attempt["failures"]][:1] == [(2, 7)]
    assert leftovers(hosts) == ""


@full
@each(*DEBIAN, *NEWEST)
@pytest.mark.parametrize(
    ("deed", "cause"),
    [
        ("abort", "called MPI_Abort with code 7"),
        ("leave", "exited without calling MPI_Finalize"),
        ("die", "was killed by SIGKILL"),
    ],
)
def test_the_rank_that_fails_is_the_cause(launcher, hosts, mpi, deed, cause):
    result = launcher.run(*UNEQUAL, "--framework", mpi.framework, "--", mpi.program, deed)
    assert cause_of(result).startswith(f"rank 2 on h2 (cpu1) {cause}"), result.err
    assert leftovers(hosts) == ""


@each(pytest.param("mpich", marks=full), "openmpi", *NEWEST)
@pytest.mark.parametrize(
    ("deed", "calls"),
    [
        ("spawn", "MPI_Comm_spawn"),
        ("ports", "MPI_Comm_accept|MPI_Comm_connect|MPI_Open_port"),
    ],
)
def test_a_new_communicator_works_or_its_call_is_named(launcher, hosts, mpi, deed, calls):
    result = launcher.run(*UNEQUAL, "--", mpi.program, deed)
    if result.code == 0:
        assert all(place in result.out for place in PLACES)
    else:
        assert re.search(calls, result.err.partition("the job failed")[2]), result.err


@each("openmpi", pytest.param("openmpi5", marks=full))
def test_open_mpis_own_files_and_pmixs_settings_hold(launcher, cluster, hosts, mpi):
    """Open MPI refuses a list of interfaces to use beside one to avoid."""
    (cluster.home / ".openmpi").mkdir()
    (cluster.home / ".openmpi/mca-params.conf").write_text("btl_tcp_if_exclude = lo,docker0\n")
    result = launcher.succeed(*UNEQUAL, "--", mpi.program, env={"PMIX_MCA_gds": "hash"})
    assert last_lines(result) == PLACES


@each(*NEWEST)
def test_a_new_ucx_reaches_a_host_on_a_bridge(launcher, hosts, mpi):
    """The launcher's host has its address on the test hosts' bridge."""
    ucx = {
        "MPIR_CVAR_CH4_NETMOD": "ucx",
        "OMPI_MCA_pml": "ucx",
        "OMPI_MCA_pml_ucx_tls": "any",
        "OMPI_MCA_pml_ucx_devices": "any",
    }
    result = launcher.succeed("-H", "localhost:1,h2:2", *OVER_TCP, "--", mpi.program, env=ucx)
    assert last_lines(result) == PLACES


@full
@each(*DEBIAN, *NEWEST)
def test_the_report_quotes_a_fatal_error(launcher, hosts, mpi):
    result = launcher.run(*UNEQUAL, "--", mpi.program, "err")
    assert cause_of(result).startswith("rank 2 on h2 (cpu1) called MPI_Abort")
    assert re.search(r"(?i)\| .*invalid rank", result.err)


@full
@each(*DEBIAN, *NEWEST)
def test_a_rank_that_never_starts_mpi_fails_the_job(launcher, hosts, mpi):
    script = '[ "$RANK" = 1 ] || exec "$0"'
    options = [*UNEQUAL, "--framework", mpi.framework]
    result = launcher.run(*options, "--", "sh", "-c", script, mpi.program)
    assert cause_of(result).startswith("rank 1 on h2 (cpu0) exited without calling MPI_Init")


@full
@each(*DEBIAN, *NEWEST)
def test_hosts_of_any_names_and_sizes(launcher, cluster, mpi):
    """Three of them have one host name, in whole or up to its first dot."""
    for host, name in zip(
        cluster.add("n10", "n2", "a", "b"), ["n10", "n.x", "n.y", "n.y"], strict=True
    ):
        host.run("hostname", name)
    result = launcher.succeed("-H", "n10:2,n2:2,a:1,b:3", *OVER_TCP, "--", mpi.program)
    places = [(local, size) for size in (2, 2, 1, 3) for local in range(size)]
    assert last_lines(result, 8) == [
        f"{rank} of 8, {local} of {size} here, sum 28" for rank, (local, size) in enumerate(places)
    ]


@full
@each(*DEBIAN, *NEWEST)
def test_mpi_works_in_the_grace_of_a_stop_on_one_host(launcher, mpi):
    job = launcher.start("--cpu", "-n", 2, "--grace", 100, "--", mpi.program, "wait")
    job.wait_for("waiting", 2)
    job.process.send_signal(signal.SIGTERM)
    assert last_lines(job.finish(), 2) == [f"{n} of 2, {n} of 2 here, sum 1" for n in range(2)]
    assert [worker["exit_code"] for worker in launcher.record()["hosts"][0]["workers"]] == [0, 0]


@each(*NEWEST)
@pytest.mark.parametrize("is_named", [True, False])
def test_mpi4py(launcher, hosts, mpi, is_named):
    launcher.write("ranks.py", MPI4PY)
    options = ["--framework", mpi.framework] if is_named else []
    assert last_lines(launcher.succeed(*UNEQUAL, *options, "--", mpi.python, "ranks.py")) == PLACES


@each(*NEWEST)
def test_an_exception_under_mpi4pys_runner_ends_the_job(launcher, hosts, mpi):
    launcher.write("ranks.py", MPI4PY.replace("total =", "assert world.rank != 2\ntotal ="))
    result = launcher.run(*UNEQUAL, "--", mpi.python, "-m", "mpi4py", "ranks.py")
    assert cause_of(result).startswith("rank 2 on h2 (cpu1) called MPI_Abort"), result.err
    assert "| AssertionError" in result.err


@full
@each(*DEBIAN, *NEWEST)
def test_horovods_set_up_suits_each_mpi(launcher, hosts, mpi):
    result = launcher.succeed(*UNEQUAL, "--framework", "horovod", "--", mpi.program)
    assert last_lines(result) == PLACES


@each(*DEBIAN)
def test_another_framework_is_refused(launcher, mpi):
    other = "openmpi" if mpi.framework == "mpich" else "mpich"
    result = launcher.run("--cpu", "-n", 2, "--framework", other, "--", "nice", mpi.program)
    assert (result.code, result.out) == (2, "")
    assert f"would be an MPI job of one; use --framework {mpi.framework}" in result.err


@each("mpich")
def test_arguments_that_are_no_whole_programs_are_harmless(launcher, mpi):
    whole = mpi.program.read_bytes()
    broken = [whole[:size] for size in (0, 30, 64, 200, 1000)]
    broken += [whole[:at] + b"\xff" * 8 + whole[at + 8 :] for at in (4, 32)]
    for number, content in enumerate(broken):
        (launcher.folder / str(number)).write_bytes(content)
    os.mkfifo(launcher.folder / "pipe")
    result = launcher.succeed("--cpu", "-n", 2, "--", "true", "pipe", ".", *range(len(broken)))
    assert "MPI" not in result.err


@each("mpich", pytest.param("openmpi", marks=full))
def test_an_mpi_behind_a_script_gets_a_warning(launcher, mpi):
    launcher.write("job", f"#!/bin/sh\n{mpi.program} wait\n", executable=True)
    job = launcher.start(*OVER_TCP, "-n", 2, "--", "./job")
    job.wait_for(f"job of one: add --framework {mpi.framework}.", stream="stderr")

    # The job goes on, and ends as the warning said once its programs are let go.
    job.wait_for("waiting", 2)
    for script in (event["pid"] for event in launcher.events() if "pid" in event):
        os.kill(int(run("pgrep", "--parent", script)), signal.SIGTERM)
    result = job.finish()
    assert result.code == 0, result.err
    assert result.err.count("job of one") == 1
    assert last_lines(result, 2) == ["0 of 1, 0 of 1 here, sum 0"] * 2


@full
@each(*DEBIAN)
def test_none_leaves_each_worker_alone(launcher, mpi):
    result = launcher.succeed(*OVER_TCP, "-n", 2, "--framework", "none", "--", mpi.program)
    assert last_lines(result, 2) == ["0 of 1, 0 of 1 here, sum 0"] * 2
    assert "MPI" not in result.err


@full
@each("mpich")
def test_a_host_without_libpmix_can_run_only_mpich(launcher, hosts, mpi):
    library = Path(run("pkg-config", "--variable=libdir", "pmix").strip()) / "libpmix.so"
    hosts[1].hide(library.resolve().parent)
    result = launcher.run(*UNEQUAL, "--framework", "openmpi", "--", "true")
    assert result.code == 3
    assert re.search("h2: Open MPI needs a PMIx server.*install libpmix2", result.err)
    assert (
        last_lines(launcher.succeed(*UNEQUAL, "--framework", "horovod", "--", mpi.program))
        == PLACES
    )


@full
@each("openmpi")
def test_the_end_of_the_pmix_server_fails_the_host(launcher, hosts, mpi):
    job = launcher.start(*UNEQUAL, "--grace", 1, "--", mpi.program, "wait")
    job.wait_for("waiting", 3)
    worker = next(event["pid"] for event in launcher.events() if event.get("rank") == 0)
    os.kill(int(run("pgrep", "--parent", parent_of(worker), "platoon-pmix")), signal.SIGKILL)
    result = job.finish()
    assert result.code == 3
    assert re.search("the job failed: h1: the PMIx server was killed by SIGKILL", result.err)
    assert leftovers(hosts) == ""
