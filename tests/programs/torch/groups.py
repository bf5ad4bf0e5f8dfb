"""Run on three workers: how process groups form, keep their order, time out and end."""

import copy
import gc
import os
import threading
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

import platoon.torch
from platoon.util import PlatoonError

dist.init_process_group("gloo")
rank = dist.get_rank()


def new_group(ranks=None, **options):
    return dist.new_group(ranks, backend="platoon", **options)


def total(value, group):
    dist.all_reduce(tensor := torch.tensor([value]), group=group)
    return tensor.item()


def started(value, group):
    return dist.all_reduce(torch.tensor([value]), group=group, async_op=True)


def check_a_first_group_that_leaves_a_worker_out():
    pair = new_group([0, 1])
    if rank != 2:
        assert total(10**rank, pair) == 11


def check_a_worker_asked_for_by_one_rank():
    new_group()
    if rank == 1:
        assert platoon.Worker().global_size == 3


def check_groups_in_different_orders():
    groups = [new_group() for _ in range(3)]
    works = {index: started(index, groups[index]) for index in torch.arange(3).roll(rank).tolist()}
    for index, work in works.items():
        work.wait()
        assert work.result()[0] == 3 * index


def check_groups_in_different_threads():

    groups, totals = [new_group(), new_group()], [[], []]

    def add_up(index):
        totals[index] += [total(index + step, groups[index]) for step in range(200)]

    threads = [threading.Thread(target=add_up, args=[index]) for index in (rank % 2, 1 - rank % 2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals == [[3 * (index + step) for step in range(200)] for index in range(2)]


def check_collectives_from_callbacks():
    """Rank 0 has asked for them all before any can end. On the others some have ended."""
    group = new_group()

    def then_add(value):
        return lambda done: done.value() + started(value, group).get_future().wait()

    def without_waiting(value):
        return lambda _: futures.append(started(value, group).get_future().then(then_add(-value)))

    if rank != 0:
        dist.barrier()
    chains, futures = [], []
    for first in range(0, 100, 10):
        chain = started(first, group).get_future().then(then_add(first + 1))
        chains.append(chain.then(then_add(first + 2)))
        chains[-1].then(without_waiting(first + 3))
        if rank == 2:
            chain.wait()
    if rank == 0:
        dist.barrier()
    assert total(7, group) == 21
    assert [[int(one) for one in chain.wait()] for chain in chains] == [
        [3 * first, 3 * first + 3, 3 * first + 6] for first in range(0, 100, 10)
    ]
    assert [[int(one) for one in future.wait()] for future in futures] == [
        [3 * first + 9, -3 * first - 9] for first in range(0, 100, 10)
    ]


def check_a_callback_that_waits_for_a_later_call():
    group, later_has_ended = new_group(), threading.Event()
    if rank != 0:
        dist.barrier()
    first = started(1, group).get_future()
    if rank == 0:
        first = first.then(lambda done: later_has_ended.wait() and done.value())
        dist.barrier()
    assert total(2, group) == 6
    later_has_ended.set()
    assert first.wait()[0] == 3


def check_a_callback_that_waits_in_another_group():
    """Rank 0's callback needs the others in `other`, and they first need rank 0 in `group`."""
    group, other = new_group(), new_group()
    if rank != 0:
        dist.barrier()
    first = started(1, group).get_future()
    if rank == 0:
        first = first.then(lambda _: total(5, other))
        dist.barrier()
    assert total(2, group) == 6
    assert (first.wait() if rank == 0 else total(5, other)) == 15


def train_with_power_sgd(model, group, one_at_a_time):
    def hook(state, bucket):
        buckets.add(bucket.index())
        future = powerSGD_hook.powerSGD_hook(state, bucket)
        if one_at_a_time:
            future.wait()
        return future

    buckets = set()
    ddp = DistributedDataParallel(copy.deepcopy(model), process_group=group, bucket_cap_mb=1)
    ddp.register_comm_hook(powerSGD_hook.PowerSGDState(group, start_powerSGD_iter=2), hook)
    optimizer = torch.optim.SGD(ddp.parameters(), lr=0.01)
    generator = torch.Generator().manual_seed(rank)
    for _ in range(5):
        optimizer.zero_grad()
        ddp(torch.randn(4, 512, generator=generator)).square().sum().backward()
        optimizer.step()
    assert len(buckets) > 3
    return ddp.module.state_dict()


def check_power_sgd_with_several_buckets():
    """The buckets are of one size, so a wrong order would give wrong sums and no error."""
    torch.manual_seed(0)
    model = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(6)))
    expected = train_with_power_sgd(model, dist.group.WORLD, one_at_a_time=True)
    assert_close(train_with_power_sgd(model, new_group(), one_at_a_time=False), expected)


def check_the_states_of_a_work():
    group = new_group()
    if rank == 0:
        work = started(1, group)
        future = work.get_future()
        assert not work.is_completed() and not future.done()
        with pytest.raises(RuntimeError, match="timeout of 0.01 s") as raised:
            work.wait(timedelta(milliseconds=10))
        assert isinstance(raised.value, TimeoutError)
    dist.barrier()
    work = work if rank == 0 else started(1, group)
    assert work.wait() and work.is_completed() and work.is_success() and work.exception() is None
    assert work.result() == work.get_future().wait() == [3]
    with pytest.raises(RuntimeError, match="only the Work of a receive"):
        work._source_rank()

    work = dist.all_reduce(torch.ones(rank + 1), group=group, async_op=True)
    with pytest.raises(RuntimeError, match="ranks disagree"):
        work.get_future().wait()
    assert work.is_completed() and not work.is_success()
    assert isinstance(work.exception(), PlatoonError)


def check_that_a_failed_group_leaves_others_alone():
    failing, other = new_group(), new_group()
    dist.barrier()
    if rank == 0:
        forgotten = started(1, failing)
    dist.barrier()
    if rank == 1:
        failing.abort()
    else:
        with pytest.raises(PlatoonError, match="rank 1 .* aborted"):
            total(1, failing)
    assert [started(step, other).get_future().wait()[0] for step in range(4)] == [0, 3, 6, 9]
    assert rank != 0 or not forgotten.is_success()


def check_timeouts():
    short = timedelta(seconds=0.3)
    options = torch._C._distributed_c10d.BarrierOptions()
    options.timeout = short

    def with_a_new_timeout(group):
        group._set_default_timeout(short)
        dist.barrier(group)

    for timeout, wait_in_vain, message in [
        (short, lambda group: total(1, group), "timeout .*rank|rank.* timeout "),
        (short, lambda group: started(1, group).get_future().wait(), " timeout "),
        (short, lambda group: dist.recv(torch.ones(1), 2, group, 5), "rank 2 to send tag 5"),
        (short, lambda group: dist.irecv(torch.ones(1), None, group).get_future().wait(), "any"),
        (timedelta(hours=1), lambda group: group.barrier(options).wait(), " timeout "),
        (timedelta(hours=1), with_a_new_timeout, " timeout "),
    ]:
        group = new_group(timeout=timeout)
        if rank == 0:
            with pytest.raises(RuntimeError, match=message):
                wait_in_vain(group)
        dist.barrier()
        dist.destroy_process_group(group)


def check_that_destroying_a_group_finishes_its_collectives():
    group = new_group()
    dist.all_reduce(ones := torch.ones(1 << 20), group=group, async_op=True)
    dist.destroy_process_group(group)
    if hasattr(dist.ProcessGroup, "shutdown"):
        assert (ones == 3).all()


def check_that_destroyed_groups_leave_no_threads():
    def threads_after_a_group():
        group = new_group()
        assert total(1, group) == 3
        dist.destroy_process_group(group)
        del group
        gc.collect()
        return len(os.listdir("/proc/self/task")) - threading.active_count()

    before = threads_after_a_group()
    assert min(threads_after_a_group() for _ in range(3)) <= before


def check_a_store_that_outlives_its_groups():
    """The ranks change places each time."""
    store = dist.PrefixStore("again", dist.distributed_c10d._get_default_store())
    for shift in range(3):
        group = platoon.torch.ProcessGroupPlatoon(store, (rank + shift) % 3, 3, timedelta(hours=1))
        group.broadcast(root := torch.tensor(rank), 0).wait()
        assert root == -shift % 3


for name, check in list(globals().items()):
    if name.startswith("check_"):
        print(name, flush=True)
        check()
        dist.barrier()
dist.destroy_process_group()
print("all checked")
