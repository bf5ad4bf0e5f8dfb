"""The caller's thread that hands the call to the ranks, and collects what they send back."""

from __future__ import annotations

import contextlib
import io
import os
import socket
import struct
import threading
from collections import defaultdict
from multiprocessing.connection import Connection

from . import PIECE_BYTES


def trusted_connection(peer: socket.socket) -> Connection | None:
    """Takes the socket, and closes it if another user is at its other end."""
    with peer:
        credentials = struct.Struct("iII")
        _, user, _ = credentials.unpack(
            peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, credentials.size)
        )
        peer.setblocking(True)
        return Connection(peer.detach()) if user == os.geteuid() else None


class Attempt:
    """What the ranks of one attempt have sent, by rank."""

    def __init__(self, number: int, world_size: int) -> None:
        self.number = number
        self.world_size = world_size
        self.unfinished: defaultdict[int, io.BytesIO] = defaultdict(io.BytesIO)
        self.returned: dict[int, bytes] = {}
        self.failed: dict[int, bytes] = {}


class Server:
    """A rank is answered only once its message is in `attempt`, so that is complete at its exit."""

    def __init__(self, call: bytes) -> None:
        self.address = f"platoon-launch-{os.urandom(8).hex()}"
        self.attempt = Attempt(-1, 0)
        self._call = call
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.setblocking(True)
        self._listener.bind("\0" + self.address)
        self._listener.listen()
        threading.Thread(target=self._accept, name="platoon.launch", daemon=True).start()

    def close(self) -> None:
        """The thread ends, and closes the socket, once the last relay has gone."""
        self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                if relay := trusted_connection(self._listener.accept()[0]):
                    with relay, contextlib.suppress(EOFError, OSError):
                        self._serve(relay)
        # A notebook keeps the last exception, and with it this object.
        self._call = b""
        self._listener.close()

    def _serve(self, relay: Connection) -> None:
        self.attempt = Attempt(*relay.recv())
        while True:
            name, rank = relay.recv()
            relay.send_bytes(self._answer(name, rank, relay.recv_bytes()))

    def _answer(self, name: str, rank: int, info: bytes) -> bytes:
        if name == "read":
            return self._call[int(info) : int(info) + PIECE_BYTES]
        if name == "write":
            self.attempt.unfinished[rank].write(info)
        else:
            outcomes = self.attempt.returned if name == "returned" else self.attempt.failed
            outcomes[rank] = self.attempt.unfinished.pop(rank).getvalue()
        return b""
