"""Kills, freezes or cuts off a random part of a real job at a random moment, round after round.

A round passes if the launcher returns, nothing of the job is left, and whatever it blames is the
victim. A job must also outlast a broken link and a blocked disk, and leave out a host that is
unfit. Run it through scripts/chaos.
"""

import argparse
import collections
import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from support.disk import Disk
from support.hosts import Cluster, run
from support.launcher import Launcher
from support.networks import reset_connections

HOST_TIMEOUT, STALL_TIMEOUT, GRACE = 3, 3, 0.2
# For rounds that break a link, so that an outage can be long enough to need a new connection.
LONG_HOST_TIMEOUT = 10
# Far above what any round needs, so that a loaded machine is not taken for a hang.
PATIENCE = 40
WORKERS = 4

CHILDREN = """
sleep infinity & setsid sleep infinity & trap '' TERM; sleep infinity & trap - TERM
"""

# The workers form a ring, and one whose neighbour dies fails at once, as in a real collective.
WORKER = f"""{CHILDREN}
mine=wire$TORCHELASTIC_RESTART_COUNT.$RANK
next=wire$TORCHELASTIC_RESTART_COUNT.$(( (RANK + 1) % WORLD_SIZE ))
if (( RANK % 2 )); then exec 3>$mine 4<$next; else exec 4<$next 3>$mine; fi
echo ready
read -r -t $WORK_SECONDS -u 4
[ $? != 1 ] || {{ echo "ConnectionResetError: Connection reset by peer" >&2; exit 1; }}
trap '' PIPE; echo bye >&3 2>/dev/null
echo done
"""

CONTROLLER = f"#!/bin/bash\n{CHILDREN}\nsleep $WORK_SECONDS\n"

LAUNCHER = ("job process", "front end")
FAULTS = [
    *((deed, role) for deed in ("kill", "freeze") for role in ("worker", "controller", "agent")),
    *((deed, "host") for deed in ("kill", "freeze", "cut off")),
    *((deed, role) for deed in ("kill", "freeze") for role in ("keeper", *LAUNCHER)),
    ("interrupt", "front end"),
    ("cut off", "launcher"),
    *((deed, "link") for deed in ("kill", "reset", "cut off")),
    ("block", "disk"),
    ("spoil a host and kill", "worker"),
]
SIGNALS = {"kill": signal.SIGKILL, "freeze": signal.SIGSTOP, "interrupt": signal.SIGINT}


@dataclass
class Process:
    pid: int
    parent: int
    program: str
    host: str
    variables: dict = field(repr=False)


def send(processes, number):
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, number)


class Round:
    """One job on this host and two others, which no other round uses meanwhile."""

    def __init__(self, seed, build_dir, folder, hosts):
        self.seed = seed
        self.random = random.Random(seed)
        self.hosts = {host.name: host for host in hosts}
        self.networks = {os.readlink(f"/proc/{host.sshd.pid}/ns/net"): host.name for host in hosts}
        self.launcher = Launcher(build_dir, folder / str(seed))
        self.deed, self.role = FAULTS[seed % len(FAULTS)]
        self.moment = self.random.choice(["start-up", "work", "work", "shutdown"])
        self.has_health_check = self.deed.startswith("spoil")
        self.victim = None
        self.unfit_host = None
        self.disk = None
        self.job = None

    def __str__(self):
        return f"seed {self.seed}: {self.deed} {self.role} during {self.moment}"

    def processes(self):
        """All on the round's hosts but their listening sshd, and here those with its mark."""
        listeners = [host.sshd.pid for host in self.hosts.values()]
        found = []
        for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
            with contextlib.suppress(OSError):
                host = self.networks.get(os.readlink(f"/proc/{pid}/ns/net"), "head")
                entries = os.fsdecode(Path(f"/proc/{pid}/environ").read_bytes()).split("\0")
                variables = dict(entry.partition("=")[::2] for entry in entries)
                is_marked = variables.get("CHAOS_SEED") == str(self.seed)
                if is_marked or (host != "head" and pid not in listeners):
                    parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1]
                    program = Path(os.readlink(f"/proc/{pid}/exe")).name
                    found.append(Process(pid, int(parent), program, host, variables))
        return found

    def candidates(self):
        by_pid = {process.pid: process for process in self.processes()}
        if self.role in ("host", "launcher"):
            return [process for process in by_pid.values() if process.host != "head"]
        if self.role == "link":
            return [process for process in by_pid.values() if process.program == "sshd"]

        def role_of(process):
            parent = by_pid.get(process.parent)
            above = parent and role_of(parent)
            if process.program == "platoon-launcher":
                return {None: "front end", "front end": "job process"}.get(above, "other")
            if process.program == "platoon-agent":
                return {"keeper": "agent", "agent": "other"}.get(above, "keeper")
            # Orphans are the agent's children too, but lead no session or run no script.
            with contextlib.suppress(OSError):
                leads = os.getsid(process.pid) == process.pid
                if above == "agent" and process.program == "bash" and leads and process.variables:
                    return "worker" if "RANK" in process.variables else "controller"
            return "other"

        return [process for process in by_pid.values() if role_of(process) == self.role]

    def start(self):
        for attempt in range(2):
            for rank in range(WORKERS):
                os.mkfifo(self.launcher.folder / f"wire{attempt}.{rank}")
        controller = self.launcher.write("controller", CONTROLLER, executable=True)
        first, second = self.hosts
        options = ["-H", f"localhost,{first}:2,{second}", "--cpu", "--controller", controller]
        options += ["--host-timeout", LONG_HOST_TIMEOUT if self.role == "link" else HOST_TIMEOUT]
        options += ["--stall-timeout", STALL_TIMEOUT, "--grace", GRACE]
        options += ["--max-restarts", int(self.random.random() < 0.3 or self.has_health_check)]
        if self.has_health_check:
            options += ["--min-hosts", 2, "--health-check", '! test -e "unfit_$(hostname)"']
        if self.role == "disk":
            self.disk = Disk(self.launcher.folder / "PLATOON_LOGS", self.launcher.folder / "server")
        env = {"CHAOS_SEED": str(self.seed), "WORK_SECONDS": "0.7"}
        self.job = self.launcher.start(*options, "--", "bash", "-c", WORKER, env=env)

    def wait_for_the_moment(self):
        if self.moment == "start-up":
            time.sleep(self.random.uniform(0, 0.3))
        elif self.moment == "work":
            self.job.wait_for("ready")
            time.sleep(self.random.uniform(0, 0.5))
        else:
            self.job.wait_for("done")
            time.sleep(self.random.uniform(0, GRACE))

    def break_link(self):
        host = self.hosts[self.victim.host]
        if self.deed == "kill":
            send((one for one in self.candidates() if one.host == host.name), signal.SIGKILL)
        elif self.deed == "reset":
            reset_connections(host)
        else:
            host.unplug()
            time.sleep(self.random.uniform(0, LONG_HOST_TIMEOUT / 2))
            host.plug_in()

    def block_disk(self):
        self.disk.block()
        time.sleep(self.random.uniform(0, 2 * HOST_TIMEOUT))
        self.disk.unblock()

    def strike(self):
        if self.disk:
            return self.block_disk()
        # One that is not born yet is struck as soon as it is.
        while not (candidates := self.candidates()):
            if self.job.process.poll() is not None:
                return
            time.sleep(0.01)
        self.victim = self.random.choice(candidates)
        if self.role == "link":
            self.break_link()
        elif self.has_health_check:
            self.unfit_host = self.random.choice(list(self.hosts))
            self.launcher.write(f"unfit_{self.unfit_host}", "")
            send([self.victim], signal.SIGKILL)
        elif self.deed == "cut off":
            for name in self.hosts_struck():
                self.hosts[name].unplug()
        elif self.role == "host":
            # Stopped first, so that none lives to tell of another's death.
            for number in (signal.SIGSTOP, SIGNALS[self.deed]):
                send(
                    (one for one in self.processes() if one.host == self.victim.host),
                    number,
                )
        else:
            send([self.victim], SIGNALS[self.deed])
        if self.deed == "freeze" and self.role in LAUNCHER:
            time.sleep(self.random.choice([0.5, HOST_TIMEOUT + 1.5]))
            send([self.victim], signal.SIGCONT)

    def hosts_struck(self):
        return list(self.hosts) if self.role == "launcher" else [self.victim.host]

    def wait_until_clean(self, counts, patience=PATIENCE):
        deadline = time.monotonic() + patience
        while left := [process for process in self.processes() if counts(process)]:
            assert time.monotonic() < deadline, f"left: {[(p.pid, p.program) for p in left]}"
            time.sleep(0.05)

    def heal(self):
        if self.deed == "reset" and self.victim:
            self.hosts[self.victim.host].run("nft", "flush", "ruleset")
        if self.role in ("host", "launcher") and self.victim:
            for host in self.hosts.values():
                run("ip", "link", "set", host.link, "master", "bridge0")
            send(self.processes(), signal.SIGCONT)

    def is_victim(self, cause):
        if self.victim is None or self.role == "front end":
            return False
        # A link can be taken up again only once its host has been told to start.
        if self.role == "link" and self.moment != "start-up":
            return False
        if self.role == "job process":
            return cause["kind"] == "launcher"
        if self.role not in ("worker", "controller"):
            return cause["kind"] == "host" and cause["host"] in self.hosts_struck()
        if self.deed == "freeze":
            frozen = f"(pid {self.victim.pid}): "
            lines = cause["others"] if cause["kind"] == "stall" else []
            return any(frozen in line and "stopped by a signal" in line for line in lines)
        rank = int(self.victim.variables["RANK"]) if self.role == "worker" else None
        return (cause["kind"], cause["rank"], cause["signal"]) == (self.role, rank, "SIGKILL")

    def judge(self, result):
        """Returns what became of the job."""
        records = list(self.launcher.folder.glob("PLATOON_LOGS/*/2*/job.json"))
        record = json.loads(records[0].read_text()) if records else {}
        failed = record.get("failed_attempts", [])
        workers = WORKERS
        if self.has_health_check and failed:
            assert result.code == 0
            assert self.unfit_host not in [host["name"] for host in record["hosts"]]
            workers = sum(len(host["workers"]) for host in record["hosts"])
        if result.code == 0:
            assert all(result.lines_of(rank)[-1:] == ["done"] for rank in range(workers))
        if self.role in ("link", "disk") and result.code == 0 and not failed:
            assert all(result.lines_of(rank) == ["ready", "done"] for rank in range(workers))
        causes = [attempt["failures"][0] for attempt in failed]
        if not causes and record.get("outcome"):
            causes = record["outcome"]["failures"]
        for cause in causes:
            assert self.is_victim(cause), f"wrong blame: {cause}; victim: {self.victim}"
        if causes:
            return "restarted" if result.code == 0 else "blamed"
        if result.code != 0:
            assert self.role in LAUNCHER and self.deed != "freeze", "it failed without a cause"
        return "succeeded" if result.code == 0 else "stopped"

    def play(self):
        result = None
        try:
            self.start()
            self.wait_for_the_moment()
            self.strike()
            result = self.job.finish(PATIENCE)
            if self.role in ("worker", "controller"):
                self.wait_until_clean(lambda one: "PLATOON_JOB_ID" in one.variables, patience=0)
            # A host that is still cut off must clean up by itself.
            if self.deed == "cut off" and self.role != "link":
                self.wait_until_clean(lambda process: "CHAOS_SEED" in process.variables)
            self.heal()
            self.wait_until_clean(lambda process: process.program != "sshd")
            return self.judge(result)
        except (AssertionError, subprocess.TimeoutExpired) as error:
            print(f"{self}: {error!r}\n{result.err if result else ''}", flush=True)
            self.heal()
            return "FAILED"
        finally:
            send(self.processes(), signal.SIGKILL)
            self.launcher.close()
            if self.disk:
                self.disk.close()


def play(seeds, lanes, build_dir, cluster):
    """Plays `lanes` rounds at a time, and counts what became of their jobs."""
    hosts = [cluster.add(f"a{lane}", f"b{lane}") for lane in range(lanes)]

    # libssh2 leaves this setting to ssh, so both ways in get their share.
    (cluster.ssh / "config").write_text("Host ?1 ?3\n  ForwardAgent yes\n")

    def play_lane(lane):
        rounds = (
            Round(seed, build_dir, cluster.folder, hosts[lane]) for seed in seeds[lane::lanes]
        )
        return collections.Counter(one.play() for one in rounds)

    with ThreadPoolExecutor(lanes) as pool:
        return sum(pool.map(play_lane, range(lanes)), collections.Counter())


def main():
    parser = argparse.ArgumentParser(prog="scripts/chaos", description=__doc__)
    parser.add_argument("--rounds", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0, help="of the first round")
    parser.add_argument("--lanes", type=int, default=5, help="rounds to play at a time")
    parser.add_argument("--build-dir", type=Path, default=Path(__file__).parents[2] / "build")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.rounds)
    cluster = Cluster(Path(tempfile.mkdtemp()))
    endings = play(seeds, options.lanes, options.build_dir.resolve(), cluster)
    print(", ".join(f"{count} {ending}" for ending, count in endings.most_common()))
    sys.exit("FAILED" in endings)


if __name__ == "__main__":
    main()
