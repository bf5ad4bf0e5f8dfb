"""Turns the launcher's stop into an exception, so that `except` and `finally` blocks run."""

import _thread
import contextlib
import os
import signal
import socket
import sys
import threading
import time

_is_ending = False
_installed_in_pid = 0


class Interrupted(KeyboardInterrupt, SystemExit):
    """A stop by Ctrl-C, which a script may catch as either."""


def exit_on_stop() -> None:
    """Installs the handler of SIGTERM, unless the script has one of its own.

    A forked child gets the default action back: its parent expects terminate() to end it at once.
    """
    global _installed_in_pid
    is_main = threading.current_thread() is threading.main_thread()
    if is_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        _installed_in_pid = os.getpid()
        signal.signal(signal.SIGTERM, _exit)
        os.register_at_fork(after_in_child=_restore_in_child)


def let_script_end() -> None:
    """Ignores SIGTERM from now on, so that a script that knows of a failure can clean up."""
    global _is_ending
    _is_ending = True


def _exit(number: int, _: object) -> None:
    # The signal can reach a child before it has the default back.
    if os.getpid() != _installed_in_pid:
        _restore_in_child()
        signal.raise_signal(signal.SIGTERM)
    is_over = not any(thread.is_alive() and not thread.daemon for thread in threading.enumerate())
    # Python sets `last_value` as it starts to report an uncaught exception.
    if _is_ending or hasattr(sys, "last_value") or is_over:
        return
    if sys.exc_info()[1] is None:
        # A scheduler may send the signal too, and a second one must not cut the save short.
        let_script_end()
        return _raise_stop(number)
    # An exception is being handled, often the job's failure, and SystemExit would cut its `finally`
    # block short. So the signal is sent again later. That uses _thread, since this handler may have
    # interrupted `threading`; it fails if Python is exiting.
    with contextlib.suppress(RuntimeError):
        _thread.start_new_thread(_repeat_stop, (threading.get_ident(),))


def _raise_stop(number: int) -> None:
    # A framework such as Lightning calls the handler that it has replaced, and expects an exit.
    if not _was_ctrl_c() or signal.getsignal(signal.SIGTERM) is not _exit:
        raise SystemExit(128 + number)
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or handler is signal.default_int_handler:
        interrupted = Interrupted()
        interrupted.code = 128 + signal.SIGINT
        raise interrupted
    signal.raise_signal(signal.SIGINT)


def _was_ctrl_c() -> bool:
    """The agent sends SIGTERM because this module catches it. See kCtrlCSuffix in the agent."""
    name = "\0" + os.environ.get("PLATOON_AGENT_SOCKET", "") + "-ctrl-c"
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as flag:
        flag.connect(name)
        return True
    return False


def _repeat_stop(main_thread: int) -> None:
    time.sleep(0.1)
    if threading.main_thread().is_alive():
        signal.pthread_kill(main_thread, signal.SIGTERM)


def _restore_in_child() -> None:
    if signal.getsignal(signal.SIGTERM) is _exit:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
