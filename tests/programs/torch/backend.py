"""Run on three workers. Its argument is the device, by default the CPU."""

import contextlib
import copy
import sys
from datetime import timedelta

import torch
import torch.distributed as dist
from numpy.testing import assert_raises_regex
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

import platoon
import platoon.torch

worker = platoon.Worker()
device = torch.device("cuda", worker.device_index) if sys.argv[1:] == ["cuda"] else "cpu"
if device != "cpu":
    torch.cuda.set_device(device)
dist.init_process_group("platoon")
rank = dist.get_rank()
table = torch.arange(12.0, device=device).reshape(6, 2)
even, uneven = table.split(2), table.split([1, 2, 3])


def blanks(tensors):
    return [torch.empty_like(tensor) for tensor in tensors]


def finish(work):
    """On CUDA tensors `wait` holds up only the current stream."""
    assert work.wait()
    if device != "cpu":
        torch.cuda.current_stream().synchronize()
    assert work.is_completed() and work.is_success()


def check_collectives(async_op):
    def run(operation, *arguments, **options):
        work = operation(*arguments, async_op=async_op, **options)
        if async_op:
            finish(work)

    for op, expected in ("SUM", 6), ("PRODUCT", 6), ("MIN", 1), ("MAX", 3), ("AVG", 2):
        for dtype in torch.float32, torch.bfloat16, torch.int64:
            value = torch.tensor(rank + 1, dtype=dtype, device=device)
            run(dist.all_reduce, value, getattr(dist.ReduceOp, op))
            assert value == expected
    for op, expected in ("BAND", 0b1000), ("BOR", 0b1111), ("BXOR", 0b1100):
        bits = torch.tensor([0b1001, 0b1011, 0b1110][rank], device=device)
        run(dist.all_reduce, bits, getattr(dist.ReduceOp, op))
        assert bits == expected
    run(dist.all_reduce, flags := torch.tensor([rank == 1, False], device=device))
    assert flags.tolist() == [True, False]
    run(dist.all_reduce, columns := table.clone().T)
    assert_close(columns, 3 * table.T)
    run(dist.broadcast, mine := table * rank, 2)
    assert_close(mine, 2 * table)
    run(dist.reduce, mine := table.clone(), 1)
    assert_close(mine, table * (3 if rank == 1 else 1))

    run(dist.all_gather, parts := blanks(even), even[rank])
    assert_close(parts, even)
    run(dist.all_gather_into_tensor, whole := torch.empty_like(table), even[rank])
    assert_close(whole, table)
    run(dist.gather, even[rank], parts := blanks(even) if rank == 2 else None, 2)
    assert_close(parts, even if rank == 2 else None)
    run(dist.scatter, mine := torch.empty_like(even[0]), list(even) if rank == 1 else None, 1)
    assert_close(mine, even[rank])
    run(dist.reduce_scatter, mine, list(even))
    assert_close(mine, 3 * even[rank])
    run(dist.reduce_scatter_tensor, mine, 2 * table)
    assert_close(mine, 6 * even[rank])
    run(dist.all_to_all, parts := blanks([uneven[rank]] * 3), list(uneven))
    assert_close(parts, [uneven[rank]] * 3)
    run(dist.all_to_all_single, whole, table)
    assert_close(whole, even[rank].repeat(3, 1))
    whole = table.new_empty(3 * rank + 3, 2)
    run(dist.all_to_all_single, whole, table, [rank + 1] * 3, [1, 2, 3])
    assert_close(whole, uneven[rank].repeat(3, 1))
    run(dist.barrier)


def check_sparse_and_coalesced_tensors():
    rows = torch.eye(6, 2, device=device).roll(rank, 0) * (rank > 0)
    finish(dist.all_reduce(sparse := rows.cpu().to_sparse(1).to(device), async_op=True))
    assert sparse.cpu().to_dense().tolist() == [[0, 0], [1, 0], [1, 1], [0, 1], [0, 0], [0, 0]]

    finish(dist.group.WORLD.allreduce_coalesced(both := [table.clone(), table[0].clone()]))
    assert_close(both, [3 * table, 3 * table[0]])
    gathered = [blanks(both) for _ in range(3)]
    finish(dist.group.WORLD.allgather_coalesced(gathered, [table + rank, table[0] - rank]))
    assert_close(gathered, [[table + source, table[0] - source] for source in range(3)])


def check_tags_and_any_source():
    if rank == 0:
        first, columns = torch.empty_like(table), table.new_empty(2, 6).T
        dist.recv(columns, 1, tag=2)
        dist.recv(first, 1, tag=1)
        assert_close([first, columns], [table + 1, table + 2])
        sources = []
        for _ in range(2):
            sources.append(dist.recv(first, tag=7))
            assert_close(first, table * sources[-1])
        assert sorted(sources) == [1, 2]
        return
    sends = [dist.isend(table + tag, 0, tag=tag) for tag in (1, 2) if rank == 1]
    for work in *sends, dist.isend(table * rank, 0, tag=7):
        finish(work)


def check_coalescing():
    """What batch_isend_irecv does for CUDA tensors in PyTorch 2.1 to 2.6."""
    world, got = dist.group.WORLD, torch.empty_like(table)
    world._start_coalescing(table.device)
    dist.isend(table + rank, (rank + 1) % 3)
    dist.irecv(got, (rank - 1) % 3)
    dist.all_reduce(total := table.clone(), async_op=True)
    finish(world._end_coalescing(table.device))
    assert_close([got, total], [table + (rank - 1) % 3, 3 * table])


def wait_for_go_ahead():
    """From rank 0. Where the CPU waits for a GPU's peers, rank 0 is held in its call and cannot
    send one, so this gives up. Returns the receive, which the caller must finish."""
    receive = dist.irecv(torch.zeros(1), 0)
    with contextlib.suppress(TimeoutError):
        receive.wait(timedelta(seconds=600 if device == "cpu" else 3))
    return receive


def check_a_wait_with_a_timeout():
    """The others start only once rank 0 has waited in vain."""
    total, has_timed_out, has_given_up = table.clone(), False, False
    if rank != 0:
        go_ahead = wait_for_go_ahead()
        has_given_up = not go_ahead.is_completed()
    work = dist.all_reduce(total, async_op=True)
    if rank == 0:
        try:
            work.wait(timedelta(milliseconds=50))
        except RuntimeError as error:
            has_timed_out = "timeout" in str(error)
        for peer in 1, 2:
            dist.send(torch.zeros(1), peer)
    else:
        go_ahead.wait()
    assert work.wait(timedelta(minutes=5)) and work.is_completed()
    assert_close(total, 3 * table)
    dist.all_reduce(outcomes := torch.tensor([has_timed_out, has_given_up]))
    assert outcomes.any()


def check_the_profiler():
    with torch.autograd.profiler.profile(record_shapes=True) as profile:
        dist.all_reduce(table.clone())
    (event,) = [event for event in profile.function_events if event.name.startswith("platoon:")]
    assert (event.name, event.input_shapes) == ("platoon:all_reduce", [[6, 2]])


def check_messages_futures_and_objects():
    for message in table, table.repeat(8192, 1):  # NCCL carries only the larger
        got = torch.empty_like(message)
        ring = [
            dist.P2POp(dist.isend, message + rank, (rank + 1) % 3),
            dist.P2POp(dist.irecv, got, (rank - 1) % 3),
        ]
        for work in dist.batch_isend_irecv(ring):
            work.wait()
        assert_close(got, message + (rank - 1) % 3)
    assert_close(dist.all_reduce(table.clone(), async_op=True).get_future().wait(), [3 * table])
    with assert_raises_regex(NotImplementedError, "SUM, AVG, MAX, MIN, PRODUCT"):
        dist.all_reduce(torch.ones(1), dist._make_nccl_premul_sum(2.0))

    dist.all_gather_object(names := [None] * 3, "x" * 100 * rank)
    assert names == ["", "x" * 100, "x" * 200]
    dist.broadcast_object_list(settings := [{"rank": rank}], src=1)
    assert settings == [{"rank": 1}]
    dist.gather_object(rank, ranks := [None] * 3 if rank == 0 else None)
    assert rank != 0 or ranks == [0, 1, 2]
    dist.scatter_object_list(mine := [None], ["a", "bb", "ccc"])
    assert len(mine[0]) == rank + 1


def check_groups():
    for members in [0, 2], [1, 2], [1]:
        group = dist.new_group(members)
        if rank in members:
            dist.all_reduce(total := torch.tensor(10**rank, device=device), group=group)
            assert total == sum(10**member for member in members)
            dist.broadcast(last := torch.tensor(rank, device=device), members[-1], group=group)
            assert last == members[-1]
            dist.destroy_process_group(group)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Linear(8, 300), torch.nn.BatchNorm1d(300), torch.nn.Tanh(),
            torch.nn.Linear(300, 1000), torch.nn.Tanh(), torch.nn.Linear(1000, 1),
        )  # fmt: skip
        self.spare = torch.nn.Linear(1, 1)

    def forward(self, inputs, use_spare):
        return self.spare(self.layers(inputs)) if use_spare else self.layers(inputs)


def train(model, group, hook, **options):
    ddp = DistributedDataParallel(
        copy.deepcopy(model), process_group=group, bucket_cap_mb=0.5, **options
    )
    if hook:
        ddp.register_comm_hook(group, hook)
    optimizer = torch.optim.SGD(ddp.parameters(), lr=0.002, momentum=0.9)
    torch.manual_seed(rank)
    # The loader's processes are forked from one that has joined the job.
    loader = torch.utils.data.DataLoader(torch.randn(64, 8), batch_size=16, num_workers=1)
    for step, inputs in enumerate(loader):
        optimizer.zero_grad()
        use_spare = step == rank or "find_unused_parameters" not in options
        (ddp(inputs.to(device), use_spare) - 1).square().mean().backward()
        optimizer.step()
    return ddp.module.state_dict()


def check_ddp_against_gloo():
    gloo = dist.new_group(backend="gloo")
    torch.manual_seed(rank)
    model = Model().to(device)
    for hook, options, tolerance in [
        (None, {}, 1e-6),
        (None, {"find_unused_parameters": True, "gradient_as_bucket_view": True}, 1e-6),
        (fp16_compress_hook, {}, 1e-3),
    ]:
        ours = train(model, dist.group.WORLD, hook, **options)
        assert_close(ours, train(model, gloo, hook, **options), rtol=1e-5, atol=tolerance)
    assert not torch.equal(ours["layers.0.weight"], model.layers[0].weight)


def check_ddp_with_uneven_inputs():
    """A gradient is the mean over the ranks that still have inputs."""
    ddp = DistributedDataParallel(torch.nn.Linear(1, 1, bias=False).to(device))
    with ddp.join(divide_by_initial_world_size=False):
        for mean in [2, 2.5, 3][: rank + 1]:
            ddp.zero_grad()
            ddp(torch.tensor([rank + 1.0], device=device)).backward()
            assert_close(ddp.module.weight.grad.cpu(), torch.full((1, 1), float(mean)))


def check_tensors_in_platoons_own_calls():
    weights = torch.nn.Parameter(torch.full((2, 3), rank + 1.0, device=device).T)
    assert_close(worker.all_reduce(weights, "+"), torch.full_like(weights, 6))
    conjugate = torch.tensor([1j], device=device).conj()
    assert worker.all_reduce(conjugate, "+", conjugate) == -3j
    halves = torch.zeros(2, dtype=torch.bfloat16, device=device)
    worker.broadcast(weights)
    worker.init_shared_params([weights, halves], platoon.param_sync.ASGD())
    weights.data += 1
    halves += 2
    worker.sync_params()
    worker.barrier()
    worker.copy_to_local()
    assert (weights == 4).all() and (halves == 6).all()


def check_that_a_failure_reaches_a_work():
    group = dist.new_group()
    dist.all_reduce(table.clone(), group=group)  # which connects it
    finish(succeeded := dist.all_reduce(table.clone(), group=group, async_op=True))
    dist.barrier()
    if rank == 1:
        go_ahead = wait_for_go_ahead()
        group.abort()
        go_ahead.wait()
    elif rank == 0:
        with assert_raises_regex(RuntimeError, "rank 1 .* aborted"):
            try:
                work = dist.all_reduce(table.clone(), group=group, async_op=True)
            finally:
                dist.send(torch.zeros(1), 1)
            work.wait(timedelta(minutes=5))
    assert succeeded.is_success()


def check_that_a_failure_reaches_a_future():
    with assert_raises_regex(Exception, "ranks disagree"):
        dist.all_reduce(torch.ones(rank + 1), async_op=True).get_future().wait()


check_collectives(async_op=False)
check_collectives(async_op=True)
check_sparse_and_coalesced_tensors()
check_tags_and_any_source()
check_coalescing()
check_a_wait_with_a_timeout()
check_the_profiler()
check_messages_futures_and_objects()
check_groups()
check_ddp_against_gloo()
check_ddp_with_uneven_inputs()
check_tensors_in_platoons_own_calls()
check_that_a_failure_reaches_a_work()
check_that_a_failure_reaches_a_future()
dist.destroy_process_group()
print("all checked")
