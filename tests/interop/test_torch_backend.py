"""torch.distributed on the platoon back end, and tensors in Platoon's own calls."""

import pytest

from support.python_jobs import NEWEST_PYTORCH, ONE_HOST, ROOT, TWO_HOSTS

PROGRAMS = ROOT / "tests/programs/torch"


def slow(hosts, python, name):
    return pytest.param(hosts, python, marks=pytest.mark.full, id=name)


NEWEST = [
    slow(ONE_HOST, NEWEST_PYTORCH, "one-host-newest"),
    slow(TWO_HOSTS, NEWEST_PYTORCH, "two-hosts-newest"),
]


@pytest.fixture
def check(launcher, python_jobs):
    def run(program, hosts, python):
        options = python_jobs.on(hosts)
        result = launcher.succeed(*options, "--", python, PROGRAMS / program, timeout=300)
        assert [result.lines_of(rank)[-1] for rank in range(3)] == ["all checked"] * 3

    return run


@pytest.mark.parametrize(
    ("hosts", "python"), [(TWO_HOSTS, "python3"), slow(ONE_HOST, "python3", "one-host"), *NEWEST]
)
def test_collectives_groups_and_ddp(check, hosts, python):
    check("backend.py", hosts, python)


@pytest.mark.parametrize(("hosts", "python"), [(ONE_HOST, "python3"), NEWEST[1]])
def test_the_order_timeouts_and_ends_of_groups(check, hosts, python):
    check("groups.py", hosts, python)


@pytest.mark.full
def test_the_compiler_checkpoints_and_the_profiler(check):
    check("features.py", ONE_HOST, NEWEST_PYTORCH)


def test_trainers_beside_a_worker_that_never_joins(launcher, python_jobs):
    script = launcher.write(
        "trainers.py",
        """
import os, sys, time

rank = int(os.environ["RANK"])
if rank == 0:
    while not os.path.exists("trained"):
        time.sleep(0.05)
    sys.exit()

import platoon.torch, torch, torch.distributed as dist

store = dist.FileStore("store", 2)
dist.init_process_group("platoon", store=store, rank=rank - 1, world_size=2)
dist.all_reduce(total := torch.tensor(10**rank))
print(total.item())
open("trained", "w").close()
""",
    )
    result = launcher.succeed(*python_jobs.on(TWO_HOSTS), "--", "python3", script, timeout=120)
    assert [result.lines_of(rank)[-1] for rank in (1, 2)] == ["110"] * 2


@pytest.mark.full
def test_a_pending_future_does_not_keep_a_crashed_worker_alive(python_jobs):
    worker = """
        import platoon.torch, torch
        torch.distributed.init_process_group("platoon")
        if rank == 0:
            torch.distributed.all_reduce(torch.ones(1), async_op=True).get_future()
            raise ValueError("out of luck")
        time.sleep(1000)
    """
    result = python_jobs.run(worker, hosts="localhost:2")
    assert result.code == 1
    assert "| ValueError: out of luck" in result.err


@pytest.mark.full
def test_an_exit_waits_for_a_collective_that_nobody_waited_for(python_jobs):
    worker = """
        import platoon.torch, torch
        torch.distributed.init_process_group("platoon")
        total = torch.ones(1)
        if rank == 0:
            torch.distributed.all_reduce(total, async_op=True)
        else:
            time.sleep(2)  # a straggler: no event marks that rank 0 is waiting as it exits
            torch.distributed.all_reduce(total)
            assert total == 2
    """
    result = python_jobs.run(worker, hosts="localhost:2")
    assert result.code == 0, result.err
