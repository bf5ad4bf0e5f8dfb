"""Hosts with stand-in GPUs, their users, and jobs whose workers run until they are told to end."""

import contextlib
import json
import os
import shutil
import signal
from pathlib import Path

from support.gpus import NVIDIA, Gpu
from support.hosts import make_key, run
from support.launcher import Starter, wait_until, wait_until_gone

# Notes its start, and exits with the code that `Lab.end` gives it. A newline to each worker would
# be lost on one that had yet to open a pipe, so it polls for a file.
WORKER = """
echo "$1 $(hostname) $PLATOON_DEVICE $PLATOON_JOB_ID" >>"$0/starts"
until [ -s "$0/end_$1" ]; do sleep 0.02; done
exit "$(cat "$0/end_$1")"
"""


class Member(Starter):
    """A user of the lab, on the launcher's host or on another."""

    def __init__(self, lab, command, env=None, folder=None):
        self.lab = lab
        self.command = command
        self.env = env or {}
        self.folder = folder or lab.launcher.folder

    def on(self, host):
        """The same user, whose commands run on that test host."""
        enter = self.lab.cluster.hosts[host].command("env", "-C", self.folder)
        return Member(self.lab, [*enter, *self.command], self.env, self.folder)

    def start(self, *arguments, env=None, **options):
        program, *words = [*self.command, *arguments]
        return self.lab.launcher.start(
            *words, program=program, env=self.env | (env or {}), **({"cwd": self.folder} | options)
        )

    def submit(self, name, *options):
        """Returns the id of a job whose workers wait for `Lab.end`."""
        return self.succeed("submit", *options, *self.lab.job(name)).out.strip()

    def detach(self, name, *options):
        return self.succeed("run", "--detach", *options, *self.lab.job(name)).out.strip()

    def ps(self, *job):
        return json.loads(self.succeed("ps", "--json", *job).out)

    def record(self, job):
        return json.loads(Path(self.ps(job)["logs"], "job.json").read_text())

    def wait_for_state(self, job, state):
        wait_until(lambda: self.ps(job)["state"] == state)


class Lab(Member):
    def __init__(self, launcher, jobs, cluster, hardware):
        self.launcher = launcher
        self.program = jobs.program
        self.cluster = cluster
        self.hardware = hardware
        self.home = Path(launcher.env["HOME"])
        self.board = self.home / "board"
        self.board.mkdir()
        self.board.chmod(0o777)
        (self.board / "starts").touch()
        (self.board / "starts").chmod(0o666)
        self.gpus = {}
        self._users = 0
        super().__init__(self, [self.program])

    def equip(self, **counts):
        """Gives hosts that many GPUs. `head` is the launcher's; the others become the default."""
        for name, count in counts.items():
            host = None if name == "head" else self.cluster.add(name)[0]
            gpus = [Gpu(NVIDIA, "Tesla T4", 15360) for _ in range(count)]
            self.gpus[name] = self.hardware.give(*gpus, host=host)
        self.launcher.env["PLATOON_HOSTS"] = ",".join(self.gpus)

    def update(self, name, **failures):
        """Makes a change to `gpus` show."""
        self.hardware.tell(self.gpus[name], name, failures)

    def add_user(self, name, host=None):
        """An account of its own with a key for every host, whose commands run on `host`."""
        self._users += 1
        uid = 2000 + self._users
        home = self.home / "users" / name
        (home / ".ssh").mkdir(parents=True)
        (home / "project").mkdir()
        (home / ".ssh/authorized_keys").write_text(make_key(home / ".ssh/id_ed25519"))
        (home / ".ssh/known_hosts").write_text((self.cluster.ssh / "known_hosts").read_text())
        run("chown", "-R", f"{uid}:{uid}", home)
        with (self.cluster.folder / "passwd").open("a") as accounts:
            accounts.write(f"{name}:*:{uid}:{uid}::{home}:/bin/sh\n")
        for folder in (self.home, *self.home.parents):
            if folder.stat().st_mode & 0o001 == 0:
                folder.chmod(folder.stat().st_mode | 0o011)
        become = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
        user = Member(
            self, [*become, self._shared_program()], {"HOME": str(home)}, home / "project"
        )
        return user.on(host) if host else user

    def _shared_program(self):
        """The build folder may be closed to other users."""
        prefix = self.home / "prefix"
        if not prefix.exists():
            (prefix / "bin").mkdir(parents=True)
            shutil.copy(self.program, prefix / "bin")
            shutil.copytree(self.program.parent.parent / "libexec", prefix / "libexec")
        return prefix / "bin/platoon"

    def job(self, name):
        """The end of a command line."""
        return ["--name", name, "--", "sh", "-c", WORKER, self.board, name]

    def starts(self):
        """Each worker's name, host, device and job, in the order of their starts."""
        return [tuple(line.split()) for line in (self.board / "starts").read_text().splitlines()]

    def started(self):
        return list(dict.fromkeys(name for name, *_ in self.starts()))

    def places(self, name, count=1):
        """Waits for that many of the job's workers, and returns their hosts and devices."""

        def found():
            return sorted(f"{host}:{gpu}" for job, host, gpu, _ in self.starts() if job == name)

        wait_until(lambda: len(found()) >= count)
        return found()

    def end(self, name, code=0):
        (self.board / f"end_{name}").write_text(f"{code}\n")

    def queue_pids(self):
        """The queue processes that this test's commands have started."""
        pids = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                is_queue = (process / "cmdline").read_bytes().endswith(b"--queue-process\0")
                if is_queue and f"HOME={self.home}".encode() in (process / "environ").read_bytes():
                    pids.append(int(process.name))
        return pids

    def kill_queues(self):
        pids = self.queue_pids()
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        wait_until_gone(pids)

    def close(self):
        self.kill_queues()
        for name in self.started():
            self.end(name)
