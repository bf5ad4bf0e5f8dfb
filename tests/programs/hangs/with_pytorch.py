import datetime
import os
import time

import faults
import torch
import torch.distributed as dist


class Shards(torch.utils.data.Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        if index == 3 or faults.WHAT == "slow":
            faults.strike("loader")
            faults.strike("inline")
        return torch.ones(4)


def main():
    faults.strike("start")
    timeout = datetime.timedelta(seconds=int(os.environ.get("TIMEOUT", 1800)))
    dist.init_process_group("gloo", timeout=timeout)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    loader = torch.utils.data.DataLoader(Shards(), num_workers=2 * (faults.WHERE == "loader"))
    dist.barrier()
    print("training", flush=True)
    start = time.monotonic()
    for step, batch in enumerate(loader):
        loss = model(batch).sum()
        if step == 3 or faults.WHAT == "slow":
            faults.strike("forward")
        loss.backward()  # waits: backward
        total = loss.detach()
        if step == 3:
            faults.strike("step")
        if step == 3 and faults.is_struck("skipped"):
            break
        if step == 3 and faults.is_struck("reordered"):
            dist.broadcast(total, 0)  # at: reordered
        if faults.WHERE == "async":
            if step == 3:
                faults.strike("async")
            dist.all_reduce(total, async_op=True).wait()
        dist.all_reduce(total)  # waits: all_reduce
        is_over = torch.tensor([int(step > 3 and time.monotonic() - start > faults.SECONDS > 0)])
        dist.broadcast(is_over, 0)
        if is_over:
            break
    dist.barrier()  # at: skipped


main()
