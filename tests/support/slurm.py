"""A real Slurm: munged and slurmctld on the launcher's host, and a slurmd on each test host.

`scripts/setup full` only unpacks its packages, as installing them would start their daemons. Slurm
looks for its parts in /usr, so they are laid over that, inside `tests/support/isolate`.
"""

import contextlib
import os
import stat
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

from support.gpus import NVIDIA, Gpu, StandIns
from support.hosts import HEAD_ADDRESS, Cluster, run
from support.launcher import wait_until

UNPACKED = Path(__file__).parent.parent.parent / ".cache/slurm"

# Nothing here needs control groups, which the namespaces do not own.
CONFIGURATION = """
ClusterName=test
SlurmctldHost=head({address})
SlurmUser=root
AuthInfo=socket={folder}/munge
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
MaxArraySize=20
GresTypes=gpu,lscratch
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,bf_interval=1
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PartitionName=all Nodes=ALL Default=YES GraceTime=300
PartitionName=urgent Nodes=ALL PriorityTier=2
"""


class Slurm:
    def __init__(self, cluster: Cluster) -> None:
        """Call this before the cluster has hosts, which copy the mounts."""
        assert (UNPACKED / "usr").is_dir(), "run `scripts/setup full`"
        self.cluster = cluster
        # Short, for the sake of the sockets in it.
        self.folder = Path(run("mktemp", "-d", "/run/slurm.XXXX").strip())
        self.folder.chmod(0o755)
        self.env = {"SLURM_CONF": str(self.folder / "slurm.conf")}
        self._daemons: list[subprocess.Popen[bytes]] = []
        run("mount", "-t", "overlay", "-o", f"lowerdir={UNPACKED}/usr:/usr", "overlay", "/usr")

    def start(self, nodes: Mapping[str, str], gpus: int) -> None:
        """`nodes` has the host of each node's name. Each has 8 CPUs, and `gpus` to give out."""
        folder = self.folder
        lines = [CONFIGURATION.format(address=HEAD_ADDRESS, folder=folder)]
        for node, host in nodes.items():
            lines.append(
                f"NodeName={node} NodeHostname={host} CPUs=8 RealMemory=4000 "
                f"Gres=gpu:l4:{gpus},lscratch:500"
            )
        (folder / "slurm.conf").write_text("\n".join([*lines, ""]))
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        for number in range(gpus):
            os.mknod(folder / f"gpu{number}", stat.S_IFCHR, os.makedev(1, 3))  # as /dev/null
        (folder / "gres.conf").write_text(
            f"Name=gpu Type=l4 File={folder}/gpu[0-{gpus - 1}]\n"
            "Name=lscratch Count=500 Flags=CountOnly\n"
        )

        run("mungekey", f"--keyfile={folder}/key")
        files = [f"--{kind}-file={folder}/{kind}" for kind in ("key", "pid", "seed")]
        self._start("munged", "--foreground", f"--socket={folder}/munge", *files)
        wait_until((folder / "pid").exists)
        self._start("slurmctld", "-D")
        for node, host in nodes.items():
            self._start(*self.cluster.hosts[host].command("slurmd", "-D", "-N", node))
        self.wait_until_idle()

    def wait_until_idle(self) -> None:
        wait_until(lambda: set(self.ask("sinfo", "-hN", "-o", "%t").split()) == {"idle"})

    def _start(self, *command: str) -> None:
        with (self.folder / "daemons.log").open("a") as log:
            self._daemons.append(
                subprocess.Popen(command, env=os.environ | self.env, stdout=log, stderr=log)
            )

    def ask(self, *command: object) -> str:
        return run("env", f"SLURM_CONF={self.env['SLURM_CONF']}", *command)

    def close(self) -> None:
        for daemon in reversed(self._daemons):
            daemon.kill()
            daemon.wait()
        run("umount", "--lazy", "/usr")


@contextlib.contextmanager
def three_nodes(folder: Path) -> Iterator[Slurm]:
    """The nodes n1 to n3 on the hosts h1 to h3, which have 4 GPUs each and take no SSH login."""
    cluster = Cluster(folder)
    slurm = Slurm(cluster)
    slurm.tools = folder / "tools"
    stand_ins = StandIns(folder / "gpus", slurm.tools)
    for host in cluster.add("h1", "h2", "h3", sshd_options="DenyUsers root"):
        stand_ins.give(*(Gpu(NVIDIA, "NVIDIA L4", 23034) for _ in range(4)), host=host)
        # That has replaced /dev, where Slurm needs terminals.
        pts = "mkdir /dev/pts; mount -t devpts devpts /dev/pts; ln -s pts/ptmx /dev/ptmx"
        host.run("sh", "-ec", pts)
    # Slurm's name for a node need not be its host name.
    slurm.start({"n1": "h1", "n2": "h2", "n3": "h3"}, gpus=4)
    yield slurm
    slurm.close()
    stand_ins.close()
    cluster.close()
