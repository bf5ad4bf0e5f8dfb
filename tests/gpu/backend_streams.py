"""A worker that checks how the PyTorch back end orders CUDA streams, and when memory is reused."""

import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

import platoon
import platoon.torch

torch.cuda.set_device(platoon.Worker().device_index)
dist.init_process_group("platoon")
rank, size = dist.get_rank(), dist.get_world_size()
table = torch.arange(4096.0, device="cuda")
other_stream = torch.cuda.Stream()


def check_an_input_that_is_still_being_written(step):
    mine = table + step
    dist.all_reduce(mine, async_op=True).wait()
    assert_close(mine, size * (table + step))


def check_an_input_that_is_dropped(step):
    whole = table.new_empty(size * len(table))
    work = dist.all_gather_into_tensor(whole, table + step, async_op=True)
    in_its_place = [-table for _ in range(4)]
    work.wait()
    assert_close(whole, (table + step).repeat(size))
    assert_close(in_its_place, [-table] * 4)


def check_a_wait_in_another_stream(step):
    work = dist.all_reduce(mine := table + step, async_op=True)
    with torch.cuda.stream(other_stream):
        work.wait()
        assert_close(mine, size * (table + step))
    other_stream.synchronize()
    assert work.is_completed()


def check_a_chain_of_futures(step):
    future = dist.all_reduce(table + step, async_op=True).get_future()
    halved = future.then(lambda done: done.value()[0].div_(2))
    assert_close(halved.wait(), size * (table + step) / 2)


def check_a_barrier_after_the_gpu(step):
    dist.all_reduce(table + step)
    ended = torch.cuda.current_stream().record_event()
    dist.barrier()
    assert ended.query()


def check_ddp_with_a_hook():
    """DDP makes its buckets anew for the second step."""

    def average(state, bucket):
        assert bucket.buffer().is_cuda
        return allreduce_hook(None, bucket)

    model = torch.nn.Linear(len(table), 1, bias=False).cuda()
    ddp = DistributedDataParallel(model, device_ids=[torch.cuda.current_device()])
    ddp.register_comm_hook(None, average)
    for step in range(3):
        ddp.zero_grad()
        ddp(size * (table + step * rank)).sum().backward()
        assert_close(model.weight.grad[0], size * table + step * sum(range(size)))


check_ddp_with_a_hook()
for step in range(5):
    check_an_input_that_is_still_being_written(step)
    check_an_input_that_is_dropped(step)
    check_a_wait_in_another_stream(step)
    check_a_chain_of_futures(step)
    check_a_barrier_after_the_gpu(step)
dist.destroy_process_group()
print("right")
