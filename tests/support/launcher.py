"""Runs the real launcher in a folder and an environment of the test's own."""

import json
import os
import select
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

# Only ever reached by a hang.
PATIENCE = 120


@dataclass
class Result:
    code: int
    out: str
    err: str

    def lines_of(self, rank):
        """What one rank wrote to standard output, less the prefixes."""
        parts = (line.partition("] ") for line in self.out.split("\n"))
        return [text for prefix, _, text in parts if prefix.endswith(f":{rank}")]


class Job:
    """A launcher that is still running."""

    def __init__(self, process):
        self.process = process
        self._read = {"stdout": b"", "stderr": b""}

    def wait_for(self, text, count=1, stream="stdout"):
        """Reads until `text` has appeared `count` times, and returns all read so far."""
        pipe = getattr(self.process, stream)
        while self._read[stream].count(text.encode()) < count:
            assert select.select([pipe], [], [], PATIENCE)[0], f"no {text!r} in {self._read}"
            chunk = os.read(pipe.fileno(), 65536)
            assert chunk, f"no {text!r} in {self.finish()}"
            self._read[stream] += chunk
        return os.fsdecode(self._read[stream])

    def finish(self, timeout=PATIENCE):
        out, err = self.process.communicate(timeout=timeout)
        return Result(
            self.process.returncode,
            os.fsdecode(self._read["stdout"] + (out or b"")),
            os.fsdecode(self._read["stderr"] + (err or b"")),
        )


class Starter:
    """Has a `start` that returns a Job."""

    def run(self, *arguments, timeout=PATIENCE, **options):
        return self.start(*arguments, **options).finish(timeout)

    def succeed(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.code == 0, result.err
        return result


class Launcher(Starter):
    def __init__(self, build_dir, folder):
        self.program = build_dir / "bin" / "platoon-launcher"
        self.folder = folder / "project" / "work"
        self.folder.mkdir(parents=True)
        self.tools = folder / "tools"  # first in PATH
        self.tools.mkdir()
        self.env = {
            "PATH": f"{self.tools}:{Path(sys.executable).parent}:/usr/bin:/bin",
            "HOME": str(folder),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        self._jobs = []

    def start(self, *arguments, env=None, program=None, **options):
        words = [word if isinstance(word, bytes) else str(word) for word in arguments]
        defaults = {
            "cwd": self.folder,
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        process = subprocess.Popen(
            [program or self.program, *words], env=self.env | (env or {}), **(defaults | options)
        )
        self._jobs.append(process)
        return Job(process)

    def write(self, name, text, executable=False):
        path = self.folder / name
        path.write_text(text)
        if executable:
            path.chmod(0o755)
        return path

    def logs(self):
        """The latest log folder of the one job name used so far."""
        (name,) = (self.folder / "PLATOON_LOGS").iterdir()
        return name / "latest"

    def record(self):
        return json.loads((self.logs() / "job.json").read_text())

    def events(self):
        return [json.loads(line) for line in (self.logs() / "events.jsonl").open()]

    def close(self):
        for process in self._jobs:
            process.kill()
            process.wait()


def python(script):
    """The end of a command line whose workers run `script`."""
    return ["--", "python3", "-c", script]


def wait_until(condition):
    """Polls, for a state that gives no notice when it changes."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def wait_until_gone(pids):
    """Waits for processes that are not this one's children."""
    deadline = time.monotonic() + PATIENCE
    for pid in pids:
        try:
            handle = os.pidfd_open(pid)
        except ProcessLookupError:
            continue
        ended = select.select([handle], [], [], max(0, deadline - time.monotonic()))[0]
        os.close(handle)
        assert ended, f"process {pid} is still there"


def still_running(pids):
    return [pid for pid in pids if Path(f"/proc/{pid}/exe").exists()]


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
