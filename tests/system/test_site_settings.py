"""What the user's shell and the site have set up holds: variables, files, limits and quotas."""

import json
import os
import resource

import pytest

from support.hosts import run
from support.launcher import python
from support.networks import add_ipv6_only

SHOW = python("import json, os; print(json.dumps(dict(os.environ)))")
LIMITS = "ulimit -n; ulimit -s; ulimit -t; ulimit -c; umask; nice; ionice; chrt -p $$ | head -1"


def environments(result):
    return [json.loads(result.lines_of(rank)[0]) for rank in range(result.out.count("\n"))]


def after(launcher, commands, *arguments):
    """Runs the launcher from a shell that has run `commands`, which end in a wrapper or exec."""
    return launcher.succeed(
        "-c", f'{commands} "$0" "$@"', launcher.program, *arguments, program="bash"
    )


def limit_logins(host, kind, soft, hard):
    resource.prlimit(host.sshd.pid, kind, (soft, hard))


def test_what_names_hardware_stays_on_its_host(launcher, cluster):
    cluster.add("h1", "h2")
    names = [
        "GLOO_SOCKET_IFNAME",
        "NCCL_IB_HCA",
        "UCX_NET_DEVICES",
        "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME",
    ]
    cluster.set_login_variables("h1", **dict.fromkeys(names, "h1's"))
    exported = dict.fromkeys([*names, "FI_TCP_IFACE", "NCCL_DEBUG"], "head's")
    options = ["--cpu", "-e", "FI_TCP_IFACE=given", *SHOW]

    result = launcher.succeed("-H", "localhost,h1,h2", *options, env=exported)
    local, h1, h2 = environments(result)
    assert [(local[name], h1[name]) for name in names] == [("head's", "h1's")] * 4
    assert [h2.get(name) for name in names] == ["eth0", None, None, None]
    assert {(env["FI_TCP_IFACE"], env["NCCL_DEBUG"]) for env in (local, h1, h2)} == {
        ("given", "head's")
    }
    assert "h2 did not get your GLOO_SOCKET_IFNAME, NCCL_IB_HCA, NVSHMEM" in result.err

    assert "did not get" not in launcher.succeed("-H", "h1", *options, env=exported).err


def test_the_shells_limits_and_priorities_hold_on_every_host(launcher, cluster):
    (h1,) = cluster.add("h1")
    limit_logins(h1, resource.RLIMIT_NOFILE, 1024, 8192)
    commands = "ulimit -n 4096; ulimit -S -s 4000 -t 9999 -c 0; umask 027;"
    commands += "exec nice -n 3 ionice -c 3 chrt --batch 0"
    result = after(launcher, commands, "-H", "localhost,h1", "--cpu", "--", "bash", "-c", LIMITS)
    for rank in range(2):
        *values, policy = result.lines_of(rank)
        assert values == ["4096", "4000", "9999", "0", "0027", str(min(os.nice(0) + 3, 19)), "idle"]
        assert policy.endswith("SCHED_BATCH")
    assert "warning" not in result.err


def test_a_host_that_cannot_grant_a_limit_gives_its_most_and_is_named(launcher, cluster, build_dir):
    h1, _ = cluster.add("h1", "h2")
    limit_logins(h1, resource.RLIMIT_NOFILE, 1024, 2048)
    command = ["-H", "h1,h2", "--cpu", "--", "sh", "-c", "ulimit -n"]
    result = after(launcher, "ulimit -n 4096; exec", *command)
    assert result.lines_of(0) + result.lines_of(1) == ["2048", "4096"]
    (warning,) = (line for line in result.err.splitlines() if "warning" in line)
    assert "h1: your `ulimit -n` is 4096, but its workers can have only 2048; raise" in warning

    doctor = f"ulimit -n 4096; {build_dir}/bin/platoon doctor -H h1,h2 --cpu --json"
    hosts = json.loads(launcher.run("-c", doctor, program="bash").out)["hosts"]
    assert [host["max_open_files"] for host in hosts] == [2048, 4096]
    assert ["ulimit -n" in str(host["problems"]) for host in hosts] == [True, False]


def test_the_limits_of_a_login_node_stay_there(launcher, cluster):
    """`login` stands for sshd: another user's process, which has the limits that PAM set."""
    (h1,) = cluster.add("h1")
    limit_logins(h1, resource.RLIMIT_NOFILE, 1024, 2048)
    login = """
import os, resource, subprocess, sys
resource.setrlimit(resource.RLIMIT_CPU, (600, 600))
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
os.setreuid(1, 0)
sys.exit(subprocess.call(sys.argv[1:], preexec_fn=lambda: os.setreuid(0, 0)))
"""
    command = [launcher.program, "-H", "h1", "--cpu", "--", "sh", "-c", "ulimit -t; ulimit -n"]
    result = launcher.succeed("-c", login, *command, program="python3")
    assert result.lines_of(0) == ["unlimited", "2048"]
    assert "warning" not in result.err


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_threads_and_spinning_follow_the_quota_and_the_physical_cores(launcher, cluster):
    quota, smt = cluster.add("quota", "smt")
    quota.hide("/sys/fs/cgroup")
    quota.run("sh", "-c", "echo 100000 100000 >/sys/fs/cgroup/cpu.max")
    for cpu in os.sched_getaffinity(0):
        smt.replace(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list", "0-1023\n")
    alone = environments(launcher.succeed("-H", "quota,smt", "--cpu", *SHOW))
    assert [env["OMP_NUM_THREADS"] for env in alone] == ["1", "1"]
    pairs = launcher.succeed("-H", "quota:2,smt:2", "--cpu", "--framework", "openmpi", *SHOW)
    assert [env["OMPI_MCA_mpi_yield_when_idle"] for env in environments(pairs)] == ["1"] * 4


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"https_proxy": "p", "no_proxy": "h1,h2"}, "h1,h2,10.77.0.1,10.77.1.1"),
        ({"HTTP_PROXY": "p", "NO_PROXY": "10.77.1.1"}, "10.77.1.1,10.77.0.1"),
        ({"all_proxy": "p", "no_proxy": "*"}, "*"),
        ({"https_proxy": ""}, None),
    ],
)
def test_the_jobs_addresses_are_exempt_from_proxies(launcher, cluster, given, expected):
    cluster.add("h1")
    for env in environments(launcher.succeed("-H", "localhost,h1", "--cpu", *SHOW, env=given)):
        assert env.get("no_proxy") == env.get("NO_PROXY") == expected


def test_defaults_yield_to_the_libraries_files(launcher, cluster, tmp_path):
    """Each host has its own home folder and installation."""
    plain, tuned = add_ipv6_only(cluster, "plain", "tuned")
    home, prefix = tmp_path / "home", tmp_path / "prefix"
    files = {
        home / ".nccl.conf": "# NCCL_DEBUG=INFO\nNCCL_SOCKET_IFNAME=ib\nOMP_NUM_THREADS=9\n",
        home / "ucx.conf": "[site]\r\nUCX_TCP_AF_PRIO = inet6\r\n;UCX_TCP_KEEPCNT=1\r\n",
        home / ".openmpi/mca-params.conf": "btl_tcp_if_exclude = lo,docker0\n",
        prefix / "etc/ucx/ucx.conf": "UCX_NET_DEVICES=mlx5_0:1\n",
        prefix / "etc/libfabric.conf": "FI_TCP_IFACE=ib0",
        prefix / "etc/openmpi-mca-params.conf": "btl_sm_backing_directory=/scratch\n",
    }
    for path, text in files.items():
        run("mkdir", "-p", path.parent)
        path.write_text(text)
    launcher.write(".platoonrc", f"[env tuned]\nHOME = {home}\nLD_LIBRARY_PATH = {prefix}/lib\n")
    options = ["-H", plain.name, tuned.name, "--cpu", "--framework", "horovod", *SHOW]
    without_files, with_files = environments(launcher.succeed(*options))
    assert without_files.keys() - with_files.keys() == {
        "NCCL_SOCKET_IFNAME",
        "NCCL_SOCKET_FAMILY",
        "UCX_TCP_AF_PRIO",
        "UCX_NET_DEVICES",
        "UCX_WARN_INVALID_CONFIG",
        "FI_TCP_IFACE",
        "OMPI_MCA_btl_tcp_if_include",
        "OMPI_MCA_btl_vader_backing_directory",
    }


def test_settings_of_pmix_are_kept_and_an_outer_launchers_rank_is_not(launcher):
    exported = {"PMIX_MCA_gds": "hash", "PMIX_RANK": "5", "NCCL_ASYNC_ERROR_HANDLING": "0"}
    (env,) = environments(launcher.succeed("--cpu", *SHOW, env=exported))
    assert env["PMIX_MCA_gds"] == "hash"
    assert not {"PMIX_RANK", "TORCH_NCCL_ASYNC_ERROR_HANDLING"} & env.keys()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["-n", 2], ["true", "2"]),
        (["-n", 1], [None, None]),
        (["-n", 2, "-e", "ACCELERATE_USE_CPU=0"], ["0", "2"]),
        (["-n", 2, "-e", "CUDA_VISIBLE_DEVICES=0"], [None, None]),
    ],
)
def test_trainers_are_told_of_a_job_on_cpus(launcher, options, expected):
    env = environments(launcher.succeed("--cpu", *options, *SHOW))[0]
    assert [env.get("ACCELERATE_USE_CPU"), env.get("PL_TRAINER_DEVICES")] == expected
