"""Jobs that outlast their launcher's command, and the commands that look in on them."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

from support.launcher import PATIENCE, Starter, wait_until_gone
from support.terminal import TerminalJob

# Each worker is a shell that does what `LongJobs.tell` says.
PUPPETS = ["--", "sh", "-c", 'exec sh <>"orders$RANK"']


class LongJobs(Starter):
    def __init__(self, launcher):
        self.launcher = launcher
        self.program = launcher.program.with_name("platoon")
        for rank in range(4):
            os.mkfifo(launcher.folder / f"orders{rank}")

    def detach(self, *options, command=PUPPETS):
        """Returns the job's id."""
        return self.launcher.succeed("--cpu", "--detach", *options, *command).out.strip()

    def tell(self, rank, order):
        # In a process of its own, since opening the pipe blocks until the worker has.
        pipe = self.launcher.folder / f"orders{rank}"
        subprocess.run(
            ["tee", pipe],
            input=f"{order}\n".encode(),
            stdout=subprocess.DEVNULL,
            timeout=PATIENCE,
            check=True,
        )

    def start(self, *arguments, **options):
        """These run in another folder than the job's."""
        return self.launcher.start(*arguments, program=self.program, **({"cwd": "/"} | options))

    def on_terminal(self, *arguments, **options):
        return TerminalJob(self.launcher, *arguments, program=self.program, **options)

    def ps(self, *job):
        return json.loads(self.succeed("ps", "--json", *job).out)

    def wait_until(self, job, is_so):
        """Watches a job, and returns the first description for which `is_so` holds."""
        watch = self.start("ps", job, "--watch", "--json")
        for count in range(1, 100):
            description = json.loads(watch.wait_for("\n", count).splitlines()[count - 1])
            if is_so(description):
                watch.process.kill()
                return description
        raise AssertionError(description)

    def close(self):
        """Ends this test's jobs, which the next would otherwise find listed."""
        for job in self.ps():
            is_ours = Path(job["logs"] or "/").is_relative_to(self.launcher.env["HOME"])
            is_here = job["launcher_host"] == os.uname().nodename
            is_running = job["launcher_pid"] and job["ended_at"] is None and job["state"] != "lost"
            if is_ours and is_here and is_running:
                with contextlib.suppress(ProcessLookupError):
                    kill_launcher(job)


def kill_launcher(description):
    os.kill(description["launcher_pid"], signal.SIGKILL)
    wait_until_gone([description["launcher_pid"]])
