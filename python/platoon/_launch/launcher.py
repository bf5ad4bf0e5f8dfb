"""Runs the launcher that came with this package, shows its output, and passes interrupts to it."""

import codecs
import contextlib
import json
import os
import selectors
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..util import PlatoonError
from .keywords import OptionTable

_KEPT_CHARACTERS = 4000


def _program() -> Path:
    """In a wheel the prefix is in the package, and in a build folder it is around it."""
    package = Path(__file__).parents[1]
    for prefix in package / "_prefix", package.parents[1]:
        if (prefix / "bin/platoon").exists():
            return prefix / "bin/platoon"
    raise PlatoonError(f"the package in {package} lacks the launcher; install it again with pip")


def _start(words: Sequence[str], **streams: Any) -> subprocess.Popen[bytes]:
    """See src/launcher/commands/python_launch.hpp. The launcher stops if this thread dies."""
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            ours.setblocking(True)
            theirs.setblocking(True)
            command = [str(_program()), "__launch", str(os.getpid()), str(theirs.fileno())]
            process = subprocess.Popen(command, pass_fds=[theirs.fileno()], **streams)
        # A launcher that cannot start has said why, and its exit code tells.
        with contextlib.suppress(ConnectionError):
            ours.sendall(b"\0".join(map(os.fsencode, words)))
            ours.shutdown(socket.SHUT_WR)
    return process


def option_table() -> OptionTable:
    table: OptionTable = json.loads(subprocess.check_output([_program(), "__options"]))
    return table


def check_settings(words: Sequence[str]) -> dict[str, Any]:
    """Returns the value of each option, wherever it is set."""
    with _start(
        ["--dry-run", "--json", *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        plan, errors = process.communicate()
    if process.returncode != 0:
        raise ValueError(errors.decode(errors="replace").strip().removeprefix("platoon: "))
    return {name: setting["value"] for name, setting in json.loads(plan)["settings"].items()}


class Launcher:
    """A job's launcher, in this process group, so that it may ask for a password on a terminal."""

    def __init__(self, words: Sequence[str]) -> None:
        #: The end of its standard error, unless that has gone straight to this process's.
        self.last_errors = ""
        # A notebook's streams are not its descriptors. On a terminal the launcher draws for itself.
        pipes = {}
        for name in "stdout", "stderr":
            stream = getattr(sys, name)
            if stream is not getattr(sys, f"__{name}__"):
                pipes[name] = subprocess.PIPE
            if stream is not None:
                stream.flush()
        self._selector = selectors.DefaultSelector()
        self._process = _start(words, **pipes)
        for name in pipes:
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            self._selector.register(
                getattr(self._process, name), selectors.EVENT_READ, (name, decoder)
            )

    def wait(self) -> int:
        """Returns the exit code. An interrupt stops the job, and is raised once it has ended."""
        interrupt = None
        with self._selector, self._process:
            while True:
                try:
                    self._copy_output()
                    code = self._process.wait()
                    break
                except KeyboardInterrupt as raised:
                    interrupt = raised
                    # The launcher may have got it too, and then takes the two for one.
                    self._process.send_signal(signal.SIGINT)
                except BaseException:
                    self._process.terminate()
                    raise
        if interrupt is not None:
            raise interrupt.with_traceback(None)
        return code

    def _copy_output(self) -> None:
        """Runs in the calling thread, by which a notebook knows the cell."""
        while self._selector.get_map():
            for key, _ in self._selector.select():
                name, decoder = key.data
                data = os.read(key.fd, 65536)
                if not data:
                    self._selector.unregister(key.fd)
                text = decoder.decode(data, final=not data)
                if name == "stderr":
                    self.last_errors = (self.last_errors + text)[-_KEPT_CHARACTERS:]
                print(text, end="", file=getattr(sys, name), flush=True)
