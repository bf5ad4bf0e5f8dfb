"""GPUs for hosts that have none, in place of any real ones.

Here are sysfs and /dev as the drivers fill them, the vendors' tools, and the rules by which each
vendor's runtime would read a worker's masks.
"""

import json
import os
import shlex
import sys
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from support.hosts import Host, run

NVIDIA, AMD, INTEL = 0x10DE, 0x1002, 0x8086
DRIVERS = {NVIDIA: "nvidia", AMD: "amdgpu", INTEL: "i915"}
NO_BUS = "none"  # of a Jetson's GPU

# Puts the tree in $1 in place, keeping of the real /sys and /dev what other programs need.
MOUNT = """
mount --bind "$1" "$1"
for name in null zero random urandom; do
  touch "$1/dev/$name"
  mount --bind "/dev/$name" "$1/dev/$name"
done
for name in dev/shm sys/class/net; do
  mkdir -p "$1/$name"
  mount --bind "/$name" "$1/$name"
done
for name in dev sys/bus sys/class; do mount --rbind "$1/$name" "/$name"; done
umount --lazy "$1"
"""


@dataclass
class User:
    pid: int
    command: str
    memory: int | None  # MiB
    instance: int = 0


@dataclass
class Gpu:
    vendor: int
    name: str
    memory: int | None  # MiB
    bus: str = ""  # by default, ascending
    uuid: str = field(default_factory=lambda: f"GPU-{uuid.uuid4()}")
    device: int = 0x0BD5
    users: list[User] = field(default_factory=list)
    unseen_memory: int = 0
    graphics_memory: int = 0
    has_display: bool = False
    busy: int = 0  # percent
    near_cpus: str = "0-1023"
    works: bool = True  # False: on the bus, but lost to its driver
    driver: str | None = None
    speed: int = 0  # for CUDA's default order
    instances: list[tuple[str, str, int]] | None = None  # MIG: profile, UUID and memory
    tiles: int = 1
    is_granted: bool = True  # has its node in /dev/dri
    is_apu: bool = False
    compute_mode: str = "Default"
    # "reset", "off the bus", or "off the bus, old driver", which then answers only about one GPU.
    trouble: str = ""
    # The fields of nvidia-smi, such as "remapped_rows.failure", that differ from a sound GPU's.
    health: dict[str, object] = field(default_factory=dict)
    driver_version: int = 570  # older ones know fewer of those fields
    uncorrected_errors: int = 0


def write(path: Path, content: object = "") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{content}\n")


def write_card(tree: Path, gpu: Gpu, number: int) -> None:
    card = tree / "sys/bus/pci/devices" / gpu.bus
    write(card / "class", "0x120000" if gpu.vendor == AMD and not gpu.is_apu else "0x030200")
    write(card / "vendor", f"{gpu.vendor:#06x}")
    write(card / "device", f"{gpu.device:#06x}")
    write(card / "local_cpulist", gpu.near_cpus)
    if gpu.vendor == AMD:
        write(card / "gpu_busy_percent", gpu.busy)
        write(card / "mem_info_vram_used", gpu.unseen_memory << 20)
        write(card / "ras/umc_err_count", f"ue: {gpu.uncorrected_errors}\nce: 7")
    if gpu.is_apu:
        write(card.with_suffix(".2") / "class", "0x108000")
        write(card.with_suffix(".2") / "vendor", "0x1022")
    if driver := (DRIVERS[gpu.vendor] if gpu.driver is None else gpu.driver):
        (card / "driver").symlink_to(f"../../../bus/pci/drivers/{driver}")
        write(card / f"drm/renderD{128 + number}/dev")
        for tile in range(gpu.tiles):
            write(
                card / (f"tile{tile}/id" if driver == "xe" else f"drm/card{number}/gt/gt{tile}/id")
            )
        if gpu.is_granted:
            write(tree / f"dev/dri/renderD{128 + number}")


def write_kfd_node(tree: Path, gpu: Gpu, number: int) -> None:
    kfd = tree / "sys/class/kfd/kfd"
    write(tree / "dev/kfd")
    write(kfd / "topology/nodes/0/properties", "cpu_cores_count 64\nsimd_count 0")
    # From 9, so that an order by name differs from the order by number.
    node = kfd / f"topology/nodes/{9 + number}"
    properties = {
        "cpu_cores_count": 0,
        "simd_count": 1216,
        "vendor_id": AMD,
        "device_id": gpu.device,
        "location_id": int(gpu.bus[5:7], 16) << 8,
        "domain": 0,
        "drm_render_minor": 128 + number,
        "unique_id": int(gpu.uuid.removeprefix("GPU-"), 16),
    }
    write(node / "properties", "\n".join(f"{key} {value}" for key, value in properties.items()))
    write(node / "gpu_id", 51000 + number)
    write(node / "mem_banks/0/properties", f"heap_type 1\nsize_in_bytes {(gpu.memory or 0) << 20}")
    for user in gpu.users:
        write(kfd / f"proc/{user.pid}/vram_{51000 + number}", (user.memory or 0) << 20)


class StandIns:
    """`tools` is first in the PATH of every host."""

    def __init__(self, folder: Path, tools: Path) -> None:
        if not os.environ.get("ISOLATED_FOR_TESTS"):
            raise RuntimeError(
                "stand-in GPUs need namespaces: run this under tests/support/isolate"
            )
        self.folder = folder
        self.tools = tools
        self._mounts: list[object] = []
        self._trees = 0
        self._kernel_logs: dict[str, Path] = {}
        if Path("/proc/driver/nvidia").exists():
            run("mount", "-t", "tmpfs", "tmpfs", "/proc/driver/nvidia")
            self._mounts.append("/proc/driver/nvidia")
        for name in ("nvidia-smi", "xpu-smi"):
            words = [
                sys.executable,
                "-IS",
                Path(__file__).with_name("vendor_tools.py"),
                folder,
                name,
            ]
            write(tools / name, f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"')
            (tools / name).chmod(0o755)
            for place in ("/usr/bin", "/usr/lib/wsl/lib", "/usr/sbin", "/usr/local/nvidia/bin"):
                if (real := Path(place, name)).exists():
                    run("mount", "--bind", "/dev/null", real)
                    self._mounts.append(real)

    def give(
        self,
        *gpus: Gpu,
        host: Host | None = None,
        failures: Mapping[str, tuple[int | None, str]] | None = None,
    ) -> list[Gpu]:
        """Makes `gpus` all that a host has, or the launcher's if none is given.

        A tool whose command holds a key of `failures` prints that message and exits with that code,
        or hangs for None.
        """
        self._trees += 1
        tree = self.folder / f"tree{self._trees}"
        write(tree / "sys/bus/pci/devices/0000:00:00.0/class", "0x060000")
        (tree / "dev").mkdir()
        (tree / "dev/fd").symlink_to("/proc/self/fd")
        for number, gpu in enumerate(gpus):
            gpu.bus = gpu.bus or f"0000:{0x1A + 0x10 * number:02x}:00.0"
            if gpu.bus != NO_BUS:
                write_card(tree, gpu, number)
            if gpu.vendor == AMD and gpu.works:
                write_kfd_node(tree, gpu, number)
        name = host.name if host else os.uname().nodename
        self._kernel_logs[name] = tree / "dev/kmsg"
        self._kernel_logs[name].touch()
        self.tell(gpus, name, failures or {})
        (host.run if host else run)("sh", "-ec", MOUNT, "mount", tree)
        if not host:
            self._mounts += ["/dev", "/sys/bus", "/sys/class"]
        return list(gpus)

    def tell(self, gpus: Iterable[Gpu], host: str, failures: Mapping[str, object]) -> None:
        """Changes what the tools of a host report, in one step."""
        state = {"gpus": [asdict(gpu) for gpu in gpus], "failures": failures}
        write(self.folder / "fresh", json.dumps(state))
        (self.folder / "fresh").replace(self.folder / f"{host}.json")

    def kernel_log(self, host: str) -> Path:
        """The plain file that is the host's /dev/kmsg."""
        return self._kernel_logs[host]

    def log_xid(self, host: str, gpu: Gpu, number: int) -> None:
        with self.kernel_log(host).open("a") as log:
            print(f"4,1312,9001,-;{xid_line(gpu, number)}", file=log)

    def calls(self, host: str) -> list[str]:
        """The commands with which the host's tools have been run."""
        return (self.folder / f"{host}.calls").read_text().splitlines()

    def close(self) -> None:
        for place in reversed(self._mounts):
            run("umount", "--lazy", place)


def xid_line(gpu: Gpu, number: int) -> str:
    return f"NVRM: Xid (PCI:{gpu.bus[:-2]}): {number}, pid=4242, name=python, Ch 00000008"


def narrow(devices: list[str], mask: str | None) -> list[str]:
    """What a mask of CUDA, ROCr or HIP leaves of `devices`."""
    if mask is None:
        return devices
    left = []
    for entry in mask.split(","):
        found = [d for i, d in enumerate(devices) if entry == str(i) or d[:9] == entry[:9]]
        if len(found) != 1:
            break
        left += found
    return left


def seen_by_cuda(gpus: list[Gpu], variables: Mapping[str, str]) -> list[str]:
    """UUIDs, by ordinal. A process that is shown MIG instances sees the first and nothing else."""
    ordered = sorted((gpu for gpu in gpus if gpu.vendor == NVIDIA), key=lambda gpu: gpu.bus)
    if variables.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        ordered.sort(key=lambda gpu: -gpu.speed)
    instances = [name for gpu in ordered for _, name, _ in gpu.instances or []]
    mask = variables.get("CUDA_VISIBLE_DEVICES")
    seen = narrow([gpu.uuid for gpu in ordered] + instances, mask)
    return [name for name in seen if name in instances][:1] or seen


def seen_by_hip(gpus: list[Gpu], variables: Mapping[str, str]) -> list[str]:
    """UUIDs, by ordinal."""
    names = [gpu.uuid for gpu in gpus if gpu.vendor == AMD and gpu.is_granted]
    names = narrow(names, variables.get("ROCR_VISIBLE_DEVICES"))
    return narrow(
        names, variables.get("HIP_VISIBLE_DEVICES", variables.get("CUDA_VISIBLE_DEVICES"))
    )


def seen_by_level_zero(gpus: list[Gpu], variables: Mapping[str, str]) -> list[str]:
    """Bus and tile, by ordinal, in the default, flat hierarchy."""
    cards = [gpu for gpu in gpus if gpu.vendor == INTEL and gpu.works]
    cards.sort(key=lambda gpu: (gpu.bus == "0000:00:02.0", gpu.bus))
    tiles = [f"{gpu.bus}/{tile}" for gpu in cards for tile in range(gpu.tiles)]
    mask = variables.get("ZE_AFFINITY_MASK")
    return [tile for i, tile in enumerate(tiles) if not mask or str(i) in mask.split(",")]
