"""PyTorch scripts written for torchrun run unchanged."""

import os

import pytest

from support.networks import (
    add_docker_bridge,
    add_ipv6_only,
    add_network,
    know_own_name_as_loopback,
)

SCRIPT = """
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
total = torch.tensor([rank + 1.0])
dist.all_reduce(total)

torch.manual_seed(rank)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    optimizer.zero_grad()
    model(torch.randn(8, 4)).square().mean().backward()
    optimizer.step()

print(rank, dist.get_world_size(), total.item(), dist.is_torchelastic_launched())
print(model.module.weight.tolist())
dist.barrier()
dist.destroy_process_group()
"""

CURRENT_RELEASE = os.path.join(os.path.dirname(__file__), "../../.venv-full/bin/python")


@pytest.mark.parametrize(
    ("hosts", "python"),
    [
        ("h1:1,h2:2", "python3"),
        ("localhost:3", "python3"),
        pytest.param("h1:1,h2:2", CURRENT_RELEASE, marks=pytest.mark.full, id="current"),
        pytest.param("v6a:1,v6b:2", CURRENT_RELEASE, marks=pytest.mark.full, id="IPv6"),
    ],
)
def test_gloo_with_ddp(launcher, cluster, build_dir, hosts, python):
    """On hosts as they come: nothing of Platoon, a useless own name, and Docker's address."""
    for host in add_ipv6_only(cluster, "v6a", "v6b") if "v6" in hosts else cluster.add("h1", "h2"):
        host.hide(build_dir)
        know_own_name_as_loopback(host)
        add_docker_bridge(host)
    launcher.write("train.py", SCRIPT)
    result = launcher.succeed("-H", hosts, "--cpu", "--", python, "train.py")
    assert [result.lines_of(rank)[0] for rank in range(3)] == [
        f"{rank} 3 6.0 True" for rank in range(3)
    ]
    assert len({result.lines_of(rank)[1] for rank in range(3)}) == 1


@pytest.mark.full
def test_each_host_keeps_the_interface_that_its_login_names(launcher, cluster):
    add_network(cluster, 5, cluster.add("h1", "h2"))
    cluster.set_login_variables("h1", GLOO_SOCKET_IFNAME="net5p1")
    cluster.set_login_variables("h2", GLOO_SOCKET_IFNAME="net5p2")
    launcher.write("train.py", SCRIPT)
    command = ["-H", "h1,h2", "--cpu", "--", "python3", "train.py"]
    result = launcher.succeed(*command, env={"GLOO_SOCKET_IFNAME": "bridge0"})
    assert result.lines_of(1)[0] == "1 2 3.0 True"
