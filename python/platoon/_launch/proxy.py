"""The process that makes a rank's requests.

A rank that loaded libplatoon itself would have the system's C++ library before the function's
imports, and conda's PyTorch then fails to load. It would also have threads that a script lacks.
"""

import os
import signal
from multiprocessing.connection import Connection, Pipe

from ..util import PlatoonError
from . import REQUEST_PREFIX


class Proxy:
    """Make it before any thread. The process ends when this one does."""

    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        # The agent adopts it, so a function that waits for its children does not wait for it.
        if (child := os.fork()) == 0:
            try:
                self._connection.close()
                if os.fork() == 0:
                    _serve(theirs)
            finally:
                os._exit(0)
        theirs.close()
        os.waitpid(child, 0)

    def ask(self, name: str, info: bytes = b"") -> bytes:
        try:
            self._connection.send((name, info))
            answer: bytes | Exception = self._connection.recv()
        except (EOFError, OSError):
            raise PlatoonError("the process that links this rank to its caller has gone") from None
        if isinstance(answer, Exception):
            raise answer
        return answer


def _serve(rank: Connection) -> None:
    # A scheduler sends its warnings to every process of a job.
    for number in signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2:
        signal.signal(number, signal.SIG_IGN)
    # The rank's output should end with the rank.
    null = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(null, stream)
    while True:
        name, info = rank.recv()
        try:
            from .. import _native

            rank.send(_native.ask_controller(REQUEST_PREFIX + name, info))
        except (ImportError, PlatoonError) as error:
            rank.send(error)
