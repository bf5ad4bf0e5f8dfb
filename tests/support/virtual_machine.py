"""Debian's kernel under QEMU, on a folder of this machine. `scripts/setup full` unpacks it."""

import shutil
import subprocess
from pathlib import Path

CACHE = Path(__file__).parents[2] / ".cache"
# In the order in which they load. A kernel may have some of them built in.
MODULES = "virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci"
MODULES += " netfs fscache 9pnet 9pnet_virtio 9p failover net_failover virtio_net"
MACHINES = {
    "x86_64": (["-cpu", "max"], "ttyS0"),
    "aarch64": (["-machine", "virt", "-cpu", "neoverse-n1", "-smp", "2"], "ttyAMA0"),
}

INIT = """#!/bin/busybox sh
set -e
for module in /*.ko; do /bin/busybox insmod $module; done
/bin/busybox mount -t 9p -o trans=virtio,ro,cache=loose,msize=262144 root /root
for kind in proc:proc sysfs:sys devtmpfs:dev tmpfs:tmp; do
  /bin/busybox mount -t ${kind%:*} none /root/${kind#*:}
done
/bin/busybox ip link set lo up
/bin/busybox cp -r /files/. /root/tmp
/bin/busybox chroot /root /bin/sh /tmp/script || true
/bin/busybox poweroff -f
"""


def busybox(machine):
    return CACHE / f"kernel-{machine}/bin/busybox"


def boot_command(machine, root, files, script, network="none"):
    """The machine runs `script` with `root` as its read-only root, and `files` copied to /tmp."""
    kernel, image = CACHE / f"kernel-{machine}", files.with_name("image")
    shutil.copytree(files, image / "files")
    (image / "files/script").write_text(script)
    for folder in ("bin", "root"):
        (image / folder).mkdir()
    shutil.copy(busybox(machine), image / "bin")
    for number, name in enumerate(MODULES.split()):
        for module in kernel.rglob(f"{name}.ko"):
            shutil.copy(module, image / f"{number:02}.ko")
    (image / "init").write_text(INIT)
    (image / "init").chmod(0o755)
    subprocess.run("find . | cpio --quiet -o -H newc >../initrd", shell=True, cwd=image, check=True)
    hardware, console = MACHINES[machine]
    share = f"local,path={root},mount_tag=root,security_model=none,readonly=on,multidevs=remap"
    return [
        *(f"qemu-system-{machine}", *hardware, "-m", "3G", "-nographic", "-no-reboot"),
        *("-nic", network, "-virtfs", share, "-initrd", image.with_name("initrd")),
        *("-kernel", next(kernel.glob("boot/vmlinuz-*"))),
        *("-append", f"console={console} quiet panic=-1 TERM=dumb"),
    ]
