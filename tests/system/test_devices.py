"""Finding GPUs and giving them to workers, with real agents on stand-in hardware."""

import os
import subprocess
import uuid

import pytest

from support.gpus import (
    AMD,
    INTEL,
    NO_BUS,
    NVIDIA,
    Gpu,
    User,
    seen_by_cuda,
    seen_by_hip,
    seen_by_level_zero,
)
from support.launcher import wait_until_gone

MASK = "CUDA_VISIBLE_DEVICES"
NO_DRIVER = "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver."
LOST = "Unable to determine the device handle for GPU1: 0000:2A:00.0: Unknown Error"


def a100(**facts):
    return Gpu(NVIDIA, "NVIDIA A100-SXM4-80GB", 81920, speed=2, **facts)


def t4(**facts):
    return Gpu(NVIDIA, "Tesla T4", 15360, **facts)


def mi300x(**facts):
    return Gpu(AMD, "", 196592, uuid=f"GPU-{uuid.uuid4().hex[:16]}", device=0x74A1, **facts)


def max_1550(**facts):
    return Gpu(INTEL, "Intel(R) Data Center GPU Max 1550", 131072, tiles=2, **facts)


def intel_graphics():
    return Gpu(INTEL, "Intel(R) UHD Graphics 770", 0, bus="0000:00:02.0", device=0x4680)


def instances(*memories):
    return [(f"1g.{round(size / 1000)}gb", f"MIG-{uuid.uuid4()}", size) for size in memories]


@pytest.fixture
def other_process():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        yield process.pid


class Run:
    """A job that ended well, with the variables and the record of each rank."""

    def __init__(self, launcher, *arguments, **variables):
        result = launcher.succeed(*arguments, "--", "env", env=variables)
        self.err = result.err
        self.workers = [w for host in launcher.record()["hosts"] for w in host["workers"]]
        self.variables = [
            dict(line.split("=", 1) for line in result.lines_of(rank))
            for rank in range(len(self.workers))
        ]

    def each(self, name):
        return [variables.get(name) for variables in self.variables]

    def own(self, runtime, gpus):
        """The GPU on which each worker would compute."""
        return [runtime(gpus, v)[int(v["PLATOON_DEVICE_INDEX"])] for v in self.variables]


def refusal(launcher, *arguments, code=2, **variables):
    result = launcher.run(*arguments, "--name=env", "--", "touch", "started", env=variables)
    assert result.code == code, result.err
    assert not (launcher.folder / "started").exists()
    return result.err


def uuids(gpus, *numbers):
    return [gpus[number].uuid for number in numbers]


def test_a_job_takes_every_gpu_and_records_it(launcher, hardware):
    gpus = hardware.give(t4(), a100(), Gpu(NVIDIA, "NVIDIA GB10", None))
    run = Run(launcher)
    assert run.each("PLATOON_DEVICE") == ["cuda0", "cuda1", "cuda2"]
    assert run.each(MASK) == ["0,1,2"] * 3
    assert run.each("PLATOON_DEVICE_INDEX") == run.each("LOCAL_RANK")
    assert run.own(seen_by_cuda, gpus) == uuids(gpus, 0, 1, 2)
    assert [worker["gpu"] for worker in run.workers] == [
        {"name": gpu.name, "uuid": gpu.uuid, "memory_mib": gpu.memory, "bus": gpu.bus}
        for gpu in gpus
    ]
    assert "warning" not in run.err


@pytest.mark.parametrize("buses", ["123", "312"])
def test_numbers_follow_nvidia_smi_whatever_cuda_would_do(launcher, hardware, buses):
    models = zip((t4, t4, a100), buses, strict=True)
    gpus = hardware.give(*(model(bus=f"0000:{bus}b:00.0") for model, bus in models))
    run = Run(launcher, "-D", "cuda1", "gpu2", "cuda:1", "cuda", CUDA_DEVICE_ORDER="FASTEST_FIRST")
    assert run.own(seen_by_cuda, gpus) == uuids(gpus, 1, 2, 1, 0)
    assert len(set(run.each(MASK))) == 1
    run = Run(launcher, "-D", gpus[2].uuid[:12], "cuda0")
    assert run.own(seen_by_cuda, gpus) == uuids(gpus, 2, 0)


def test_an_inherited_mask_keeps_its_order_and_its_bounds(launcher, hardware):
    gpus = hardware.give(*(t4() for _ in range(4)))
    for mask in ("3,1", "3,1,9,0", ",".join(uuids(gpus, 3, 1)), f"{gpus[3].uuid[:11]},1"):
        run = Run(launcher, **{MASK: mask})
        assert run.own(seen_by_cuda, gpus) == uuids(gpus, 3, 1)
        assert run.each("CUDA_DEVICE_ORDER") == [None, None]
    assert Run(launcher, "-D", "cuda1", "-e", f"{MASK}=3,1").each(MASK) == ["1"]
    for outside in ("cuda2", gpus[0].uuid):
        assert f"within its {MASK}" in refusal(launcher, "-D", outside, **{MASK: "3,1"})
    assert f"no GPU was found within its {MASK}; to run without one" in refusal(
        launcher, **{MASK: ""}
    )


def test_numbers_that_only_cuda_can_read_are_passed_on_and_not_guessed(launcher, hardware):
    gpus = hardware.give(t4(), a100())
    run = Run(launcher, **{MASK: "0"})
    assert run.own(seen_by_cuda, gpus) == uuids(gpus, 1)
    assert run.workers[0]["gpu"] is None
    assert "CUDA_DEVICE_ORDER" in refusal(launcher, "--accelerator", "T4", **{MASK: "0"})
    run = Run(launcher, "--accelerator", "T4", CUDA_DEVICE_ORDER="PCI_BUS_ID", **{MASK: "0"})
    assert run.own(seen_by_cuda, gpus) == uuids(gpus, 0)


def test_isolated_workers_see_one_gpu(launcher, hardware):
    gpus = hardware.give(t4(), t4())
    launcher.write(".platoonrc", "[platoon]\nisolate-devices = yes\n")
    run = Run(launcher, "-D", "cuda1", "cuda0", "cpu0")
    assert [seen_by_cuda(gpus, v) for v in run.variables] == [uuids(gpus, 1), uuids(gpus, 0), []]
    assert run.each("PLATOON_DEVICE_INDEX") == ["0", "0", "0"]
    assert run.each("LOCAL_RANK") == ["0", "1", "2"]
    assert Run(launcher, "--no-isolate-devices").each(MASK) == ["0,1", "0,1"]


def test_a_type_is_chosen_gpu_by_gpu(launcher, hardware):
    a10, a10g = (Gpu(NVIDIA, name, 23028) for name in ("NVIDIA A10", "NVIDIA A10G"))
    small = Gpu(NVIDIA, "NVIDIA A100-PCIE-40GB", 40960)
    gpus = hardware.give(a10g, small, a10, a100(), mi300x(), max_1550())
    assert Run(launcher, "--accelerator", "A10").own(seen_by_cuda, gpus) == [a10.uuid]
    assert Run(launcher, PLATOON_ACCELERATOR="a100").own(seen_by_cuda, gpus) == uuids(gpus, 1, 3)
    for name, devices in {
        "A100-80G": ["cuda3"],
        "AMD-Instinct-MI300X-OAM": ["rocm0"],
        "Intel-GPU-Max-1550": ["xpu0", "xpu1"],
    }.items():
        assert Run(launcher, "--accelerator", name).each("PLATOON_DEVICE") == devices
    error = refusal(launcher, "--accelerator", "H100")
    assert "there is no H100" in error
    assert "cuda0: NVIDIA A10G, 23028 MiB\n" in error
    assert "cuda0 (command line) is no A10" in refusal(launcher, "--accelerator=A10", "-D", "cuda0")
    assert "only 2 A100 GPUs" in refusal(launcher, "--accelerator", "A100", "-n", 3)


@pytest.mark.parametrize(
    ("model", "device", "free"),
    [(t4, "cuda0", ["cuda1"]), (mi300x, "rocm0", ["rocm1"]), (max_1550, "xpu0", ["xpu2", "xpu3"])],
)
def test_gpus_in_use_are_named_or_left_out(launcher, hardware, other_process, model, device, free):
    hardware.give(model(users=[User(other_process, "/usr/bin/cat", 9000)]), model())
    use = f"in use by root's cat (pid {other_process}, 9000 MiB)"
    assert f"warning: head: {device} is already {use}" in Run(launcher).err
    assert "warning" not in Run(launcher, "-D", free[0]).err
    run = Run(launcher, "--free")
    assert run.each("PLATOON_DEVICE") == free
    assert f"leaving out {device}, which is {use}" in run.err
    assert use in refusal(launcher, "--free", "-D", device)
    assert use in refusal(launcher, "--free", "-n", len(free) + 1)


def test_users_in_other_containers_count(launcher, hardware):
    hardware.give(t4(users=[User(1, "[Not Found]", None)]), t4(unseen_memory=8000))
    error = refusal(launcher, "--free")
    assert "there is no free GPU" in error
    assert "in use by an unseen process (pid 1)" in error
    assert "in use by an unseen process (8000 MiB)" in error


def test_a_desktop_leaves_its_gpu_free(launcher, hardware):
    desktop = {"graphics_memory": 2500, "has_display": True}
    hardware.give(t4(**desktop), t4(**desktop, unseen_memory=8000), t4(graphics_memory=2500))
    assert "warning" not in Run(launcher, "-D", "cuda0").err
    run = Run(launcher, "--free")
    assert run.each("PLATOON_DEVICE") == ["cuda0"]
    assert "cuda1, which is in use by an unseen process (8000 MiB)" in run.err


def test_unknown_users_stop_only_a_job_that_wants_free_gpus(launcher, hardware):
    hardware.give(t4(), failures={"compute-apps": (4, "Insufficient Permissions")})
    assert Run(launcher).each("PLATOON_DEVICE") == ["cuda0"]
    assert "cannot tell which GPUs are free" in refusal(launcher, "--free", code=3)


def test_a_gpu_in_mig_mode_offers_its_instances(launcher, hardware, other_process):
    split = a100(instances=instances(9728, 19968), users=[User(other_process, "cat", 500, 1)])
    gpus = hardware.give(split, a100(), a100(instances=[]))
    first, second = (name for _, name, _ in split.instances)
    run = Run(launcher)
    assert run.each("PLATOON_DEVICE") == [first, second, "cuda1"]
    assert run.own(seen_by_cuda, gpus) == [first, second, gpus[1].uuid]
    assert run.workers[1]["gpu"]["name"] == "NVIDIA A100-SXM4-80GB MIG 1g.20gb"
    assert run.workers[1]["gpu"]["memory_mib"] == 19968
    assert f"{second} is already in use by root's cat" in run.err
    assert "leaving out cuda2" in run.err

    assert Run(launcher, "--free").each(MASK) == [first, gpus[1].uuid]
    assert Run(launcher, "--accelerator", "A100-80G").each(MASK) == [gpus[1].uuid]
    assert Run(launcher, "--accelerator", "1g.20gb").each(MASK) == [second]
    assert Run(launcher, "-D", second[:12], "cuda0").each(MASK) == [second, first]
    for mask in (f"{second},{first}", f"MIG-{split.uuid}/8/0,0"):
        assert Run(launcher, **{MASK: mask}).each(MASK) == [second, first]
    assert "has no instance" in refusal(launcher, "-D", "cuda2")


def test_amd_gpus_are_numbered_and_masked_as_rocm_does(launcher, hardware):
    gpus = hardware.give(mi300x(is_granted=False), *(mi300x(bus=f"0000:{b}c:00.0") for b in "9382"))
    run = Run(launcher)
    assert run.each("PLATOON_DEVICE") == ["rocm0", "rocm1", "rocm2", "rocm3"]
    assert run.own(seen_by_hip, gpus) == uuids(gpus, 1, 2, 3, 4)
    assert run.workers[0]["gpu"] == {
        "name": "AMD Instinct MI300X OAM",
        "uuid": gpus[1].uuid,
        "memory_mib": 196592,
        "bus": "0000:9c:00.0",
    }
    for masks in (
        {"ROCR_VISIBLE_DEVICES": "3,1"},
        {"ROCR_VISIBLE_DEVICES": ",".join(uuids(gpus, 4, 2))},
        {"HIP_VISIBLE_DEVICES": "3,1", MASK: "0"},
        {MASK: "3,1"},
        {"ROCR_VISIBLE_DEVICES": "1,2,3", "HIP_VISIBLE_DEVICES": "2,0"},
        dict.fromkeys(("ROCR_VISIBLE_DEVICES", MASK, "GPU_DEVICE_ORDINAL"), "3,1"),
    ):
        run = Run(launcher, **masks)
        assert run.own(seen_by_hip, gpus) == uuids(gpus, 4, 2)
        for name in masks.keys() - {"ROCR_VISIBLE_DEVICES"}:
            assert run.each(name) == ["0,1", "0,1"]
    run = Run(launcher, "-D", gpus[3].uuid, "rocm0", "--isolate-devices")
    assert [seen_by_hip(gpus, v) for v in run.variables] == [uuids(gpus, 3), uuids(gpus, 1)]
    assert seen_by_hip(gpus, Run(launcher, "--cpu").variables[0]) == []
    assert "within its ROCR_VISIBLE_DEVICES" in refusal(launcher, ROCR_VISIBLE_DEVICES="")


@pytest.mark.parametrize("driver", ["i915", "xe"])
def test_intel_tiles_are_devices_and_oneccl_is_set_up(launcher, hardware, driver):
    gpus = hardware.give(intel_graphics(), max_1550(driver=driver), max_1550(driver=driver))
    tiles = [f"{gpu.bus}/{tile}" for gpu in gpus[1:] for tile in (0, 1)]
    run = Run(launcher, CCL_ATL_TRANSPORT="mpi")
    assert run.own(seen_by_level_zero, gpus) == tiles
    assert run.workers[3]["gpu"]["memory_mib"] == 65536
    assert run.each("CCL_LOCAL_RANK") == ["0", "1", "2", "3"]
    assert {name: value for name, value in run.variables[1].items() if "CCL_" in name[:4]} == {
        "CCL_PROCESS_LAUNCHER": "none",
        "CCL_ATL_TRANSPORT": "mpi",
        "CCL_LOCAL_RANK": "1",
        "CCL_LOCAL_SIZE": "4",
    }
    run = Run(launcher, "-D", "xpu1", "xpu0", ZE_AFFINITY_MASK="1,3")
    assert run.own(seen_by_level_zero, gpus) == [tiles[3], tiles[1]]
    assert run.each("CCL_ATL_TRANSPORT") == ["ofi", "ofi"]
    assert "not device LOCAL_RANK" in run.err
    assert Run(launcher, "-D", "xpu4").own(seen_by_level_zero, gpus) == ["0000:00:02.0/0"]


def test_intel_gpus_work_without_their_tool(launcher, hardware):
    hardware.give(max_1550())
    (launcher.tools / "xpu-smi").unlink()
    assert [worker["gpu"]["name"] for worker in Run(launcher).workers] == ["Intel GPU 0x0bd5"] * 2
    assert "xpu-smi is not in PATH" in refusal(launcher, "--free", code=3)


def test_one_vendor_is_taken_and_integrated_gpus_only_by_name(launcher, hardware):
    gpus = hardware.give(mi300x(), t4(), intel_graphics())
    run = Run(launcher)
    assert run.each("PLATOON_DEVICE") == ["cuda0"]
    assert "leaving out rocm0, of another vendor" in run.err
    run = Run(launcher, "-D", "rocm0", "cuda0")
    assert [seen_by_hip(gpus, run.variables[0]), seen_by_cuda(gpus, run.variables[1])] == [
        uuids(gpus, 0),
        uuids(gpus, 1),
    ]
    assert run.each("PLATOON_DEVICE_INDEX") == ["0", "0"]

    gpus = hardware.give(mi300x(is_apu=True), mi300x(), failures={"nvidia-smi": (9, NO_DRIVER)})
    assert Run(launcher).own(seen_by_hip, gpus) == uuids(gpus, 1)
    hardware.give(intel_graphics())
    assert "xpu0: Intel GPU 0x4680, integrated" in refusal(launcher)


def test_a_missing_device_is_refused_with_those_that_exist(launcher, hardware):
    gpus = hardware.give(t4(), a100())
    listing = "this host has:\n    cuda0: Tesla T4, 15360 MiB\n    cuda1: NVIDIA A100-SXM4-80GB, "
    for arguments in (("-D", "cuda2"), ("-D", "rocm0"), ("-D", "xpu0"), ("-n", "3")):
        assert listing in refusal(launcher, *arguments)
    assert gpus[1].uuid in refusal(launcher, "-D", f"GPU-{uuid.uuid4()}")


@pytest.mark.parametrize("has_tools", [False, True])
def test_a_host_without_gpus_suggests_cpu(launcher, hardware, has_tools):
    hardware.give(t4(works=False, driver="vfio-pci"))
    for tool in [] if has_tools else launcher.tools.iterdir():
        tool.unlink()
    assert "head: no GPU was found; to run without one, add --cpu" in refusal(launcher)


@pytest.mark.parametrize(
    ("gpus", "failure", "words"),
    [
        ([t4()], (9, NO_DRIVER), f"nvidia-smi exited with code 9: {NO_DRIVER}"),
        ([], (18, "Failed to initialize NVML: Driver/library version mismatch"), "mismatch"),
        ([t4(), mi300x()], (9, NO_DRIVER), NO_DRIVER),
        ([], (6, f"{LOST}\nNo devices were found"), LOST),
        ([t4(), t4()], (0, LOST), LOST),
        ([t4(works=False)], None, "finds no GPU, but the kernel shows an NVIDIA GPU at 0000:1a"),
        ([mi300x(works=False, driver="")], None, "an AMD GPU at 0000:1a:00.0 (driver: none)"),
        ([mi300x(works=False), mi300x(is_apu=True)], None, "an AMD GPU at 0000:1a:00.0"),
        ([mi300x(is_granted=False)], None, "may not open /dev/kfd"),
        ([max_1550(is_granted=False)], None, "an Intel GPU at 0000:1a:00.0 (driver: i915)"),
        ([max_1550(works=False)], None, "does not list the Intel GPU at 0000:1a"),
    ],
)
def test_a_broken_driver_is_not_taken_for_no_gpus(launcher, hardware, gpus, failure, words):
    hardware.give(*gpus, failures={"nvidia-smi": failure} if failure else {})
    assert words in refusal(launcher, code=3)
    assert Run(launcher, "--cpu").each(MASK) == [""]


@pytest.mark.parametrize("model", [t4, mi300x, max_1550])
def test_one_dead_gpu_among_several_gets_a_warning(launcher, hardware, model):
    hardware.give(model(), model(works=False, driver=""))
    assert "leaving out the GPU at 0000:2a:00.0: no driver has started it" in Run(launcher).err


@pytest.mark.parametrize("trouble", ["off the bus", "off the bus, old driver", "reset"])
def test_a_broken_gpu_gets_no_worker_and_the_others_go_by_uuid(launcher, hardware, trouble):
    gpus = hardware.give(t4(), t4(trouble=trouble), t4())
    for arguments, variables, taken in (
        ((), {}, {"cuda0": 0, "cuda2": 2}),
        (("-D", "cuda2"), {}, {"cuda2": 2}),
        (("--free", "-n", "1"), {MASK: "1,2"}, {"cuda1": 2}),
    ):
        run = Run(launcher, *arguments, **variables)
        assert run.each("PLATOON_DEVICE") == list(taken)
        assert set(run.each(MASK)) == {",".join(uuids(gpus, *taken.values()))}
        assert (run.err.count("warning"), "which is broken" in run.err) == (1, True)
    assert "warning" not in Run(launcher, **{MASK: "2"}).err
    assert "cuda1 (command line) is broken" in refusal(launcher, "-D", "cuda1", code=3)


def test_an_intel_gpu_that_its_tool_omits_gets_no_worker(launcher, hardware):
    gpus = hardware.give(max_1550(works=False), max_1550())
    run = Run(launcher)
    assert run.each("PLATOON_DEVICE") == ["xpu2", "xpu3"]
    assert run.own(seen_by_level_zero, gpus) == [f"{gpus[1].bus}/{tile}" for tile in (0, 1)]
    assert "leaving out xpu0, which is broken (xpu-smi does not list" in run.err
    assert Run(launcher, ZE_AFFINITY_MASK="1").own(seen_by_level_zero, gpus) == [f"{gpus[1].bus}/1"]
    assert "xpu1 (command line) is broken" in refusal(launcher, "-D", "xpu1", code=3)


def test_a_host_whose_only_gpu_requires_a_reset_is_refused(launcher, hardware):
    hardware.give(t4(trouble="reset"))
    error = refusal(launcher, code=3)
    assert "no GPU can be used" in error and "broken (GPU requires reset)" in error


def test_a_gpu_whose_compute_mode_prohibits_programs_is_left_out(launcher, hardware):
    hardware.give(t4(compute_mode="Prohibited"), t4(compute_mode="Exclusive_Process"))
    assert Run(launcher).each(MASK) == ["1"]
    assert "warning" not in Run(launcher, "-D", "cuda1").err
    assert "is in the compute mode Prohibited" in refusal(launcher, "-D", "cuda0")


@pytest.mark.parametrize("its_uuid", [str(uuid.uuid4()), "[N/A]"], ids=["bare UUID", "no UUID"])
def test_a_jetson_gets_one_worker(launcher, hardware, its_uuid):
    hardware.give(Gpu(NVIDIA, "Orin (nvgpu)", None, bus=NO_BUS, uuid=its_uuid))
    run = Run(launcher, "--free", "--accelerator", "Orin")
    assert (run.each(MASK), "warning" in run.err) == (["0"], False)


def test_a_gpu_without_its_tool_is_not_taken_for_none(launcher, hardware):
    hardware.give(t4(driver="nouveau"))
    (launcher.tools / "nvidia-smi").unlink()
    for arguments in ((), ("-D", "cuda0"), ("--accelerator", "T4")):
        error = refusal(launcher, *arguments, code=3)
        assert "(driver: nouveau), but nvidia-smi is not in PATH" in error


@pytest.mark.full
def test_a_hung_tool_is_given_up(launcher, hardware):
    hardware.give(t4(), failures={"nvidia-smi": (None, "")})
    assert "nvidia-smi did not answer within 9 s" in refusal(launcher, "--host-timeout=3", code=3)


def test_all_queries_run_at_once_and_end_with_the_job(launcher, hardware):
    hardware.give(t4(), max_1550())
    os.mkfifo(launcher.folder / "pids")
    for tool in launcher.tools.iterdir():
        tool.write_text(f"#!/bin/sh\necho $$ >{launcher.folder}/pids\nexec sleep infinity\n")
    with open(os.open(launcher.folder / "pids", os.O_RDWR)) as started:
        job = launcher.start("--", "true")
        pids = [int(started.readline()) for _ in range(5)]
    assert all(os.path.exists(f"/proc/{pid}") for pid in pids)
    job.process.terminate()
    assert job.finish().code == -15
    wait_until_gone(pids)


def test_workers_are_bound_within_the_cores_of_their_agent(launcher, hardware):
    first, second = sorted(os.sched_getaffinity(0))[:2]
    hardware.give(t4(near_cpus=f"{second}-1023"), t4(near_cpus=f"0-{first}"))

    def cores(*options, allowed=(first, second)):
        report = "import os; print(sorted(os.sched_getaffinity(0)), os.environ['OMP_NUM_THREADS'])"
        result = launcher.succeed(
            *options,
            *("--", "python3", "-Sc", report),
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )
        return result.lines_of(0) + result.lines_of(1)

    assert cores() == [f"[{second}] 1", f"[{first}] 1"]
    assert [w["cpus"] for w in launcher.record()["hosts"][0]["workers"]] == [[second], [first]]
    assert cores("-n", 1) == [f"[{second}] 1"]
    assert cores("-n", 1, "-e", "OMP_NUM_THREADS=5") == [f"[{second}] 5"]
    assert cores("-n", 1, "--bind", "none") == [f"[{first}, {second}] 2"]
    assert cores("-n", 1, allowed=[first]) == [f"[{first}] 1"]


def test_hosts_differ_and_keep_their_own_masks(launcher, hardware, cluster):
    hosts = cluster.add("h1", "h2", "h3")
    hardware.give()
    one, two, four = (
        hardware.give(*(t4() for _ in range(count)), host=host)
        for host, count in zip(hosts, (1, 2, 4), strict=True)
    )
    run = Run(launcher, "-H", "h1,h2,h3", **{MASK: ""})
    assert run.each("RANK") == [str(rank) for rank in range(7)]
    assert [worker["gpu"]["uuid"] for worker in run.workers] == [g.uuid for g in one + two + four]
    assert run.each(MASK) == ["0"] + ["0,1"] * 2 + ["0,1,2,3"] * 4
    assert "warning" not in run.err

    cluster.set_login_variables("h3", PLATOON_GPU_PATH="ipc", **{MASK: "3,1"})
    run = Run(launcher, "-H", "h2,h3")
    assert run.each(MASK) == ["0,1", "0,1", "3,1", "3,1"]
    assert run.each("PLATOON_GPU_PATH") == ["auto"] * 4

    error = refusal(launcher, "-H", "h1,h2", "-D", "cuda1", code=3)
    assert "h1: there is no cuda1" in error
    assert "h2" not in error


@pytest.mark.parametrize(("model", "devices"), [(t4, "cuda0"), (max_1550, "xpu0, xpu1")])
def test_two_names_of_one_machine_are_noticed(launcher, hardware, cluster, model, devices):
    h1, h2 = cluster.add("h1", "h2")
    for host in (h1, h2):
        hardware.give(model(), host=host)
    error = Run(launcher, "-H", "h1", "h2", h1.address).err
    assert f"h1 and {h1.address} are the same machine, h1, and both take its {devices}\n" in error
    assert error.count("warning") == 1


def test_the_gpu_path_reaches_the_workers(launcher):
    def path(*arguments, **variables):
        return Run(launcher, "--cpu", *arguments, **variables).each("PLATOON_GPU_PATH")

    assert path() == ["auto"]
    assert path("-e", "PLATOON_GPU_PATH=ipc") == ["ipc"]
    launcher.write(".platoonrc", "[platoon]\ngpu-path = NCCL\n")
    assert path() == ["nccl"]
    assert path("--gpu-path", "auto", PLATOON_GPU_PATH="ipc") == ["auto"]
    assert "is not one of auto, ipc, ipc-cpu, nccl" in refusal(
        launcher, "--cpu", "--gpu-path", "tcp"
    )


def test_hosts_get_the_devices_that_follow_their_names(launcher, cluster, hardware):
    for host in cluster.add("n1", "n2"):
        hardware.give(*(Gpu(NVIDIA, "NVIDIA L4", 23034) for _ in range(4)), host=host)
    show = ["--", "printenv", MASK]
    result = launcher.succeed("-H", "n1:cuda[0,1],n2:cuda3", *show)
    assert [result.lines_of(rank) for rank in range(3)] == [["0,1"], ["0,1"], ["3"]]

    # The launcher's own mask reaches neither host, unless it is passed on as the warning says.
    assert f'-e {MASK}="${MASK}"' in launcher.succeed("-H", "n1", *show, env={MASK: "1"}).err
    result = launcher.succeed("-H", "n1", "-e", f"{MASK}=1", *show, env={MASK: "1"})
    assert (result.lines_of(0), result.lines_of(1), "warning" in result.err) == (["1"], [], False)
