"""Which path is taken, and what is said, on simulated machines with something amiss."""

import re
import shutil

import pytest

from support.gpus import NVIDIA, Gpu


@pytest.fixture
def run(launcher, simulator, build_dir):
    def run(*options, scenario=("sum",), **env):
        worker = build_dir / "tests/bin/gpu_worker"
        result = launcher.run(*options, "--", worker, "tiny", *scenario, env=env)
        assert "simulator violation" not in result.err
        return result

    return run


@pytest.fixture
def without_nccl(launcher, simulator, tmp_path):
    """The loader stops at the first file of that name, whatever the machine has installed."""
    (tmp_path / "libnccl.so.2").write_text("not a library")
    launcher.env["LD_LIBRARY_PATH"] = f"{tmp_path}:{launcher.env['LD_LIBRARY_PATH']}"


def add_hosts(launcher, simulator, cluster, **counts):
    launcher.env["UCX_TLS"] = "tcp,self"
    for host in cluster.add(*counts):
        simulator.give(*(Gpu(NVIDIA, "A10", 24564) for _ in range(counts[host.name])), host=host)


def test_real_hosts_use_nccl_between_gpus_and_ipc_within_one(launcher, simulator, cluster, run):
    add_hosts(launcher, simulator, cluster, h1=1, h2=2)
    result = run("-H", "h1,h2", scenario=("sweep", 5, 56))
    assert result.out.count("right") == 3, result
    assert "GPU collectives of ranks 0-2 use NCCL 2." in result.err

    result = run("-H", "h1,h2", "-D", "cuda0", "cuda0", scenario=("chain", 5, 40))
    assert result.out.count("right") == 4, result
    assert re.search("ranks 0-3 use CUDA IPC.*, then NCCL", result.err)


def test_nccl_versions_are_compared_before_connecting(launcher, simulator, cluster, run):
    add_hosts(launcher, simulator, cluster, h1=1, h2=1)
    cluster.set_login_variables("h2", PLATOON_SIM_QUIRKS="old-nccl")
    result = run("-H", "h1,h2")
    for rank in range(2):
        (line,) = result.lines_of(rank)
        assert "h2" in line and "has NCCL 2.18.1" in line and "install the same" in line


def test_isolated_devices_work(run):
    for path in ("auto", "ipc"):
        assert run("--isolate-devices", "--gpu-path", path).out.count("right") == 2


def test_the_nccl_that_is_already_loaded_is_the_one_used(run, build_dir, tmp_path):
    copy = shutil.copy(build_dir / "tests/simulator/libnccl.so.2", tmp_path / "nccl-of-torch.so")
    result = run("-e", f"LD_PRELOAD={copy}")
    assert result.out.count("right") == 2
    assert f"({copy})" in result.err


@pytest.mark.usefixtures("without_nccl")
def test_without_nccl_one_host_uses_ipc_and_says_why(run):
    result = run()
    assert result.out.count("right") == 2
    assert "use CUDA IPC (because" in result.err and "cannot load NCCL" in result.err
    assert run("--gpu-path", "nccl").out.count("cannot load NCCL") == 2


@pytest.mark.parametrize(
    ("quirk", "cause"), [("no-ipc", "cannot map the memory"), ("blind-ipc", "read wrong data")]
)
def test_broken_ipc_is_found_at_the_start(run, quirk, cause):
    forced = run("--gpu-path", "ipc", PLATOON_SIM_QUIRKS=quirk)
    assert forced.out.count(cause) == forced.out.count("Try --gpu-path auto") == 2
    shared = run("-D", "cuda0", "cuda0", PLATOON_SIM_QUIRKS=quirk)
    assert shared.out.count("right") == 2
    assert "use host memory (because CUDA IPC does not work" in shared.err and cause in shared.err


def test_mig_instances_of_one_card_are_not_given_to_nccl(run):
    for scenario in ("sweep", 3, 84), ("chain", 3, 30):
        result = run("-D", "cuda0", "cuda1", "cuda1", scenario=scenario, PLATOON_SIM_QUIRKS="mig")
        assert result.out.count("right") == 3, result
        assert "use host memory (because ranks 0-1 on" in result.err and "MIG" in result.err
    forced = run("--gpu-path", "nccl", PLATOON_SIM_QUIRKS="mig")
    assert forced.out.count("refuses workers that share a GPU or its card") == 2


@pytest.mark.parametrize(
    ("quirk", "cause"),
    [
        ("no-register", "cannot register shared memory"),
        ("no-memops", "streams cannot signal"),
        ("held-writes", "signals did not reach"),
        ("slow-waits", "for a barrier between streams"),
    ],
)
def test_the_cpu_waits_where_streams_cannot_and_the_log_says_why(run, quirk, cause):
    result = run("--gpu-path", "ipc", PLATOON_SIM_QUIRKS=quirk)
    assert result.out.count("right") == 2
    assert "use CUDA IPC, waiting on the CPU (because " in result.err and cause in result.err


def test_several_groups_work_on_an_nccl_before_2_26(run):
    result = run(scenario=("chain", 1, 20), PLATOON_SIM_QUIRKS="old-nccl")
    assert result.out.count("right") == 2, result
    assert result.err.count("use NCCL 2.18.1") == 2


@pytest.mark.parametrize(
    ("devices", "way"),
    [
        ("cuda0 cuda1", "NCCL"),
        ("cuda0 cuda1 cuda1", "NCCL"),
        ("cuda0 cuda0", "host memory (because they share a GPU"),
    ],
)
@pytest.mark.parametrize("quirk", ["", "one-queue"])
def test_messages_and_collectives_do_not_block_each_other(run, devices, way, quirk):
    # On a busy machine, workers that share a GPU may choose to wait on the CPU.
    scenario = ["messages", "ahead"] if devices == "cuda0 cuda1" else ["messages"]
    result = run("-D", *devices.split(), scenario=scenario, PLATOON_SIM_QUIRKS=quirk)
    assert result.out.count("right") == len(devices.split()), result
    assert f"GPU messages of ranks 0-1 use {way}" in result.err


def test_messages_go_through_the_host_if_one_end_cannot_connect_nccl(
    launcher, simulator, build_dir
):
    script = '[ $RANK = 0 ] || export PLATOON_SIM_QUIRKS=no-nccl-network; exec "$0" tiny ring'
    result = launcher.succeed("--", "sh", "-c", script, build_dir / "tests/bin/gpu_worker")
    assert result.out.count("right") == 2, result
    assert result.err.count("use host memory (because rank 1 cannot connect NCCL") == 2


def test_calls_that_disagree_do_not_get_as_far_as_connecting_nccl(run):
    result = run(scenario=("mismatch", "operation"))
    assert result.out.count("disagree on the operation") == 2, result


@pytest.mark.full
def test_a_stream_that_cannot_be_released_is_an_error_and_no_hang(run):
    result = run(
        "--gpu-path", "ipc", scenario=("close-after-error",), PLATOON_SIM_QUIRKS="blind-waits"
    )
    assert result.out.count("use --gpu-path ipc-cpu") == 2, result


@pytest.mark.parametrize("path", ["ipc", "nccl"])
@pytest.mark.parametrize("scenario", ["leave-in-driver", "leave-unconnected", "leave-message"])
def test_a_dead_peer_is_noticed_while_a_thread_is_blocked(run, path, scenario):
    result = run("--gpu-path", path, scenario=[scenario], PLATOON_SIM_QUIRKS="driver-lock")
    assert re.search("error: .*rank 1", "".join(result.lines_of(0))), result


@pytest.mark.parametrize(
    ("quirk", "advice"), [("old-driver", "update the driver"), ("capturing", "outside the capture")]
)
def test_refusals_say_what_to_do(run, quirk, advice):
    assert run(PLATOON_SIM_QUIRKS=quirk).out.count(advice) == 2


def test_ranks_must_agree_on_the_path(launcher, simulator, build_dir):
    script = '[ $RANK = 0 ] || export PLATOON_GPU_PATH=ipc; exec "$0" tiny sum'
    result = launcher.succeed("--", "sh", "-c", script, build_dir / "tests/bin/gpu_worker")
    assert result.out.count("ranks disagree on PLATOON_GPU_PATH") == 2


@pytest.mark.parametrize(
    "call",
    [
        "cuMemAlloc:4",
        "cuModuleLoadData:1",
        "cuIpcGetMemHandle:1",
        "cuLaunchKernel:1",
        "cuLaunchKernel:9",
        "cuStreamBatchMemOp:3",
        "cuStreamBatchMemOp:12",
        "cuEventRecord:8",
        "cuEventQuery:3",
        "cuStreamWaitEvent:7",
    ],
)
def test_an_error_of_the_driver_on_one_rank_reaches_all(launcher, simulator, build_dir, call):
    script = '[ $RANK != 1 ] || export PLATOON_SIM_FAIL=$1; exec "$0" tiny chain 1 30'
    options = ("--gpu-path", "ipc", "-D", "cuda0", "cuda0", "cuda1")
    result = launcher.run(
        *options, "--", "sh", "-c", script, build_dir / "tests/bin/gpu_worker", call
    )
    assert "simulator violation" not in result.err
    for rank in range(3):
        said = "\n".join(result.lines_of(rank))
        assert "error: " in said and "rank 1" in said, result
