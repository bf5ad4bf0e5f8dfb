"""The job's controller, a script that passes each request to the caller and its answer back."""

import os
import signal
import socket
import sys

if __name__ == "__main__":
    # The launcher has given this process the workers' variables, which may hide the package.
    sys.path[0] = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))

from platoon import _native
from platoon._launch import REQUEST_PREFIX
from platoon._launch.server import trusted_connection


def main(address: str) -> None:
    # Ranks may save and return while the job stops. `serve` ends with them, or at a failure.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    peer = socket.socket(socket.AF_UNIX)
    caller = None if peer.connect_ex("\0" + address) else trusted_connection(peer)
    if caller is None:
        sys.exit("error: the call of platoon.launch that started this job is over; call it again")
    controller = _native.Controller()
    caller.send((int(os.environ["TORCHELASTIC_RESTART_COUNT"]), len(controller.devices)))

    def forward(name: str, rank: int, info: bytes) -> bytes:
        if not name.startswith(REQUEST_PREFIX):
            raise ValueError("error: a job of platoon.launch has no controller to answer send_req")
        caller.send((name.removeprefix(REQUEST_PREFIX), rank))
        caller.send_bytes(info)
        return caller.recv_bytes()

    controller.serve(forward)


if __name__ == "__main__":
    main(sys.argv[-1])
