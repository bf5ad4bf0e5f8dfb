"""A rank's side: fetches the call, makes it, and sends back what has come of it."""

import contextlib
import io
import os
import sys
import traceback
from collections.abc import Iterator

from ..util import PlatoonError
from . import PIECE_BYTES, RANK_VARIABLE, VERSION
from .proxy import Proxy


def versions() -> list[str]:
    """What must be the same in a rank and its caller. Bytecode differs between Pythons."""
    return [VERSION, f"{sys.version_info.major}.{sys.version_info.minor}"]


def main() -> None:
    _check_versions(*sys.argv[1:3])
    proxy = Proxy()
    # Another Python may lack cloudpickle, which would hide the reason.
    from . import failures, pickling

    os.environ[RANK_VARIABLE] = "1"
    # Python's own hook knows no source lines but those of this host's files.
    if sys.excepthook is sys.__excepthook__:
        sys.excepthook = traceback.print_exception
    with _exit_if_cut_off():
        call = _read(proxy)
    classes: pickling.Classes = {}
    stage = failures.Stage.LOADING
    try:
        with call:
            function, args, classes = pickling.load_call(call)
        stage = failures.Stage.CALLING
        try:
            result = function(*args)
        except SystemExit as ending:
            if ending.code not in (None, 0):
                raise
            result = None
        stage = failures.Stage.RETURNING
        pickled = pickling.dumps(result, classes)
    except BaseException as error:
        # This comes before Python prints the traceback, for which the launcher may blame this rank.
        with contextlib.suppress(PlatoonError):
            failure = failures.Failure.of(stage, error, classes)
            _send(proxy, "failed", pickling.dumps(failure, classes))
        raise
    with _exit_if_cut_off():
        _send(proxy, "returned", pickled)


def _check_versions(protocol: str, python: str) -> None:
    own_protocol, own_python = versions()
    if protocol != own_protocol:
        sys.exit(
            f"error: {sys.executable} has another version of Platoon than the caller of "
            "platoon.launch; install the same on every host"
        )
    if python != own_python:
        sys.exit(
            f"error: {sys.executable} is Python {own_python} here, but the caller of "
            f"platoon.launch runs Python {python}; install that here, or name it with python="
        )


@contextlib.contextmanager
def _exit_if_cut_off() -> Iterator[None]:
    """A request fails when the job does, and then this rank's frames would say nothing."""
    try:
        yield
    except PlatoonError as error:
        sys.exit(f"error: {error}")


def _read(proxy: Proxy) -> io.BytesIO:
    call = io.BytesIO()
    while piece := proxy.ask("read", b"%d" % call.tell()):
        call.write(piece)
    call.seek(0)
    return call


def _send(proxy: Proxy, outcome: str, pickled: bytes) -> None:
    for start in range(0, len(pickled), PIECE_BYTES):
        proxy.ask("write", pickled[start : start + PIECE_BYTES])
    proxy.ask(outcome)
