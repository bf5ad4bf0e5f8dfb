"""The library in real processes, with its real thresholds, on one host and across test hosts."""

import re
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent.parent
# Debian's UCX, and conda-forge's much newer one.
NEW_UCX = {"LD_LIBRARY_PATH": str(ROOT / ".venv-mpich5/lib")}
EACH_UCX = pytest.mark.parametrize(
    "ucx", [{}, pytest.param(NEW_UCX, marks=pytest.mark.full)], ids=["Debian's UCX", "new UCX"]
)

# Workers on each host.
BOTH = pytest.mark.parametrize("layout", [(3,), (2, 1)], ids=["one host", "two hosts"])


@pytest.fixture
def program(build_dir):
    return build_dir / "tests" / "bin" / "collectives_worker"


@pytest.fixture
def run(launcher, program, request):
    """Runs a scenario, and returns what each rank printed."""

    def run(layout, *scenario, code=0, **options):
        hosts = ["-n", layout[0]]
        if len(layout) > 1:
            cluster = request.getfixturevalue("cluster")
            names = [f"h{number}" for number in range(len(layout))]
            cluster.add(*(name for name in names if name not in cluster.hosts))
            hosts = ["-H", *(f"{name}:{n}" for name, n in zip(names, layout, strict=True))]
        result = launcher.run(*hosts, "--cpu", "--", program, *scenario, **options)
        assert result.code == code, result.err
        # Neither the library nor UCX has anything to say in a job that goes well.
        assert code != 0 or not any(line.startswith("[") for line in result.err.splitlines())
        assert " UCX " not in result.out + result.err
        return [result.lines_of(rank) for rank in range(sum(layout))]

    return run


def last_rank(layout):
    return "rank 2 on " + ("head" if len(layout) == 1 else "h1")


LAYOUTS = [
    *((workers,) for workers in range(1, 9)),
    (1, 1),
    (2, 2),
    (3, 1),
    (1, 2, 3),
    (2, 1, 1, 2),
]


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("cases", [126, pytest.param(1260, marks=pytest.mark.full)])
def test_every_operation_matches_the_reference(run, layout, cases):
    seed = cases + LAYOUTS.index(layout)
    assert run(layout, "sweep", seed, cases) == [["right"]] * sum(layout)


def test_workers_know_their_places(run):
    assert run((1, 2), "introduce") == [["0/3 0/1 sum 6"], ["1/3 0/2 sum 6"], ["2/3 1/2 sum 6"]]


def test_a_worker_started_by_hand_is_a_job_of_one(program):
    def by_hand(*scenario):
        return subprocess.check_output([program, *scenario], env={}, text=True, timeout=60)

    assert by_hand("introduce") == "0/1 0/1 sum 1\n"
    assert by_hand("sweep", "1", "56") == "right\n"


@BOTH
@pytest.mark.parametrize("count", [1, 1_000_000])
def test_a_mismatch_is_named_on_every_rank(run, layout, count):
    for rank, (line,) in enumerate(run(layout, "mismatch", count)):
        assert line.startswith(f"error: all_reduce failed on rank {rank} on ")
        assert "ranks disagree on the count" in line
        assert f"{last_rank(layout)} called all_reduce({count + 1} float32, sum)" in line
        assert f"called all_reduce({count} float32, sum)" in line


@BOTH
def test_a_rank_that_exits_fails_the_others_by_name(run, layout):
    for (line,) in run(layout, "leave", "exit")[:-1]:
        assert f"{last_rank(layout)} has exited" in line


@BOTH
def test_a_rank_that_is_killed_fails_the_others_by_name(run, layout):
    for (line,) in run(layout, "leave", "kill", code=1)[:-1]:
        assert line.startswith("error: all_reduce failed")
        assert last_rank(layout) in line


def test_what_a_rank_sent_before_it_ended_arrives_over_a_slow_link(run, cluster):
    sender, _ = cluster.add("h0", "h1")
    sender.run("sh", "-c", "tc qdisc add dev eth0 root tbf rate 4mbit burst 16k latency 2s")
    # Less than a segment, whose send does not wait for its receive, and more than a socket takes.
    assert run((1, 1), "last-word", 450_000) == [["450000"]] * 2


def test_members_that_list_a_group_in_different_orders_are_told(run):
    for (line,) in run((2,), "own-order"):
        assert "rank 0 on head and rank 1 on head list its ranks in different orders" in line


@pytest.mark.full
def test_a_long_wait_to_form_a_group_names_the_missing_rank(launcher, program):
    job = launcher.start("--cpu", "-n", 3, "--", program, "late-group")
    job.wait_for("has waited", stream="stderr")
    launcher.write("go", "")
    result = job.finish()
    assert [result.lines_of(rank) for rank in range(3)] == [["3"]] * 3
    (report,) = (line for line in result.err.splitlines() if "has waited" in line)
    assert "rank 0 on head has waited 60 s to form a group; missing: rank 2 on head" in report


@BOTH
def test_a_forked_child_is_refused_and_its_exit_harms_nothing(run, layout):
    for refusal, parent in run(layout, "fork"):
        assert "a forked child cannot use its parent's Worker" in refusal
        assert parent == "child 0 sum 9"


@BOTH
def test_working_memory_does_not_grow_with_the_buffer(run, layout):
    # A copy of even one rank's block of 128 MiB would be over the limit.
    for (kibibytes,) in run(layout, "memory", 128):
        assert int(kibibytes) < 24 * 1024


def test_ucx_leaves_no_signal_handler_or_variable_in_the_process(run):
    assert run((1, 1), "process") == [[], []]


def test_the_users_own_ucx_settings_stand(run):
    settings = {"UCX_TLS": "tcp,self", "UCX_TCP_RX_SEG_SIZE": "64k"}
    for lines in run((1, 1), "process", env=settings):
        assert dict(line.split("=") for line in lines) == settings


@EACH_UCX
def test_defaults_yield_to_ucx_conf_and_leave_rdma_its_cache(launcher, cluster, program, ucx):
    _, h2 = cluster.add("h1", "h2")
    h2.run("mount", "--bind", "/sys/class/net", "/mnt")
    h2.hide("/sys/class")
    h2.run("mkdir", "-p", "/sys/class/net", "/sys/class/infiniband/mlx5_0/ports/1")
    h2.run("mount", "--bind", "/mnt", "/sys/class/net")
    # At this level UCX lists its variables, which it would not if Platoon's level held.
    launcher.write("ucx.conf", "UCX_LOG_LEVEL=info\nUCX_NET_DEVICES=eth0\n")
    result = launcher.succeed("-H", "h1,h2", "--cpu", "--", program, "introduce", env=ucx)
    tcp, rdma = (
        re.search(rf"\[{host}:.*env variables: (.*)", result.err)[1] for host in cluster.hosts
    )
    assert "UCX_MEM_EVENTS=no" in tcp
    assert "UCX_MEM_" not in rdma
    assert "UCX_NET_DEVICES" not in tcp + rdma


@EACH_UCX
def test_a_host_on_a_bridge_is_reached(launcher, cluster, program, ucx):
    """The launcher's host has its address on the test hosts' bridge."""
    cluster.add("h1")
    result = launcher.succeed("-H", "localhost,h1", "--cpu", "--", program, "introduce", env=ucx)
    assert result.lines_of(0) + result.lines_of(1) == ["0/2 0/1 sum 3", "1/2 0/1 sum 3"]


@pytest.mark.full
@EACH_UCX
def test_an_idle_connection_outlasts_an_outage_within_the_host_timeout(
    launcher, cluster, program, ucx
):
    _, h2 = cluster.add("h1", "h2")
    options = ["-H", "h1,h2", "--cpu", "--host-timeout", 120]
    job = launcher.start(*options, "--", program, "late-barrier", env=ucx)
    job.wait_for("met", 2)
    h2.unplug()
    time.sleep(40)  # the outage; left to itself, UCX gives up after 28 s
    h2.plug_in()
    launcher.write("go", "")
    result = job.finish()
    assert [result.lines_of(rank) for rank in range(2)] == [["met", "met again"]] * 2, result.err


@pytest.mark.full
@pytest.mark.parametrize("scenario", ["late-barrier", "late-group"])
def test_the_reminders_of_a_wait_do_not_put_off_the_stall_timeout(launcher, program, scenario):
    options = ["--cpu", "-n", 3, "--stall-timeout", 65]
    result = launcher.run(*options, "--", program, scenario)
    assert result.code == 1
    assert "has waited 60 s" in result.err
    assert "no output and no collective progress for 1m 5s" in result.err


def test_allocate_gives_zeros_where_no_hole_can_be_punched(launcher, program, tmp_path):
    source, library = ROOT / "tests/programs/collectives/no_holes.c", tmp_path / "no_holes.so"
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", library], check=True)
    options = ["--cpu", "-e", f"LD_PRELOAD={library}"]
    assert launcher.succeed(*options, "--", program, "allocate-twice").lines_of(0) == ["10000"] * 2


@pytest.mark.full
@pytest.mark.parametrize("layout", [(2,), (1, 1)], ids=str)
def test_a_buffer_over_4_gib_is_right(run, layout):
    expected = [f"{name} 0 wrong" for name in ("all_reduce", "broadcast", "all_gather", "send")]
    assert run(layout, "huge", timeout=600) == [expected] * 2
