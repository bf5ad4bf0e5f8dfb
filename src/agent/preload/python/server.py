"""The fork server of --preload. fork_server.hpp has its protocol.

The workers' own interpreter runs this, so it keeps to Python 3.8 and the standard library.
"""

from __future__ import annotations

import sys

# Python has put this file's folder first. Each worker puts its script's there.
if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
    sys.path.pop(0)
STARTUP_MODULES = frozenset(sys.modules)

import _imp  # noqa: E402
import gc  # noqa: E402
import os  # noqa: E402
import select  # noqa: E402
import signal  # noqa: E402
import socket  # noqa: E402
import time  # noqa: E402
import types  # noqa: E402
import warnings  # noqa: E402
from typing import TYPE_CHECKING, NoReturn  # noqa: E402

if TYPE_CHECKING:
    Fields = dict[str, list[str]]

# A scheduler sends these to every process of a job, and means them for the workers.
WORKERS_SIGNALS = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2")


def receive(channel: socket.socket) -> tuple[str, int]:
    """A packet's word, which is empty at the end, and its descriptor or -1."""
    word, extras, _, _ = channel.recvmsg(64, socket.CMSG_SPACE(4), socket.MSG_CMSG_CLOEXEC)
    return word.decode(), int.from_bytes(extras[0][2], sys.byteorder) if extras else -1


def tell(channel: socket.socket, text: str) -> bool:
    try:
        return channel.send(os.fsencode(text)[:4000], socket.MSG_NOSIGNAL) > 0
    except OSError:
        return False


def read_fields(descriptor: int) -> Fields:
    """Decodes a map of lists of strings, as base/wire.hpp writes it."""
    with open(descriptor, "rb") as file:
        file.seek(0)

        def count() -> int:
            return int.from_bytes(file.read(4), "little")

        def text() -> str:
            return os.fsdecode(file.read(count()))

        return {text(): [text() for _ in range(count())] for _ in range(count())}


def load_module(name: str) -> types.ModuleType:
    module = types.ModuleType(name)
    exec(compile(SETUP[name][0], f"<preload {name}>", "exec", dont_inherit=True), vars(module))
    return module


CONTROL = socket.socket(fileno=int(sys.argv[1]))
CONTROL.set_inheritable(False)
CONTROL.setblocking(True)
os.close(int(os.path.basename(sys.argv[0])))
# Whatever formats a worker's stack opens each frame's file, and this one's name would by then stand
# for another descriptor. link/stacks.hpp knows the new name too.
OWN_FILE = "<preload server>"
vars(_imp)["_fix_co_filename"](sys._getframe().f_code, OWN_FILE)
# A package may keep this module as it loads, so the script runs in the same one.
sys.modules["__main__"] = types.ModuleType("__main__")
SETUP = read_fields(receive(CONTROL)[1])

if TYPE_CHECKING:
    from . import imports, process, program
else:
    imports, process, program = map(load_module, ("imports", "process", "program"))


def fork() -> int:
    # Python warns of any thread. `imports` has made sure that those which are left are harmless.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return os.fork()


def fork_orphan() -> bool:
    """Returns True in a new child of the nearest subreaper, and False in this process."""
    if fork() != 0:
        return False
    parent = os.getpid()
    try:
        if fork() != 0:
            os._exit(0)
    except OSError:
        os._exit(1)
    os.setsid()
    while os.getppid() == parent:
        time.sleep(0.0005)
    return True


def await_adoption(channel: socket.socket) -> None:
    """The agent must know the pid before this process can end. It hangs up to cancel the start."""
    if not tell(channel, f"started {os.getpid()}") or receive(channel)[0] != "go":
        os._exit(0)
    channel.close()


class Server:
    def __init__(self) -> None:
        self.control = CONTROL
        self.environment = process.as_environment(SETUP["environment"])
        self.imports = imports.Imports(self.environment, STARTUP_MODULES)
        self.signal_mask: set[int] = set()
        self.readers_at_last_share: dict[str, str] = {}
        self.search_path = list(sys.path)
        self.packages = imports.installed_packages(self.search_path) if SETUP["is_shared"] else {}

    def leave(self, verdict: str) -> NoReturn:
        tell(self.control, verdict)
        self.imports.remove_temporary_folders()
        os._exit(0)

    def load(self, modules: list[str], are_learned: bool) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, self.signal_mask)
        for module in modules:
            # A later script may set a variable that an earlier one has taught this server to read.
            if module.startswith(imports.VARIABLE_MARK):
                reader = self.readers_at_last_share.get(module[1:])
                if reader in self.imports.learned:
                    self.leave(f"unlearn {reader}")
            if flaw := self.imports.load(module, are_learned):
                self.leave(f"unlearn {module}" if are_learned else f"unfit {flaw}")
        blocked = [getattr(signal, name) for name in WORKERS_SIGNALS]
        self.signal_mask = set(signal.pthread_sigmask(signal.SIG_BLOCK, blocked))
        # A collection in a worker would write to, and so copy, every page that holds an object.
        gc.freeze()

    def serve(self) -> Fields:
        """Returns only in a worker, with its order."""
        title = [SETUP["identity"][0], "(platoon --preload)"]
        if not process.show_as(title, SETUP["environment"]):
            self.leave("unfit this kernel does not let a process set its command line")
        if SETUP["is_shared"]:
            process.leave_snapshot(self.environment)
        self.load(SETUP["modules"], are_learned=False)
        tell(self.control, "ready")
        while True:
            self.reap_while_idle()
            kind, descriptor = receive(self.control)
            if not kind:
                self.leave("")
            if kind == "learn":
                self.load(read_fields(descriptor)["modules"], are_learned=True)
            elif order := self.answer(kind, socket.socket(fileno=descriptor)):
                return order

    def reap_while_idle(self) -> None:
        waiting = select.poll()
        waiting.register(self.control, select.POLLIN)
        try:
            while os.waitpid(-1, os.WNOHANG)[0] or not waiting.poll(100):
                pass
        except ChildProcessError:
            pass

    def answer(self, kind: str, channel: socket.socket) -> Fields | None:
        channel.setblocking(True)
        files: dict[str, int] = {}
        while (packet := receive(channel))[1] >= 0:
            files[packet[0]] = packet[1]
        order = read_fields(files.pop("order"))
        try:
            refusal = self.refusal_of(order) if kind == "worker" else self.refusal_to_share()
            is_child = not refusal and fork_orphan()
        except OSError as error:
            refusal, is_child = f"cold the fork server failed: {error}", False
        if not is_child:
            if refusal:
                tell(channel, refusal)
            channel.close()
            for descriptor in files.values():
                os.close(descriptor)
            return None
        self.control.close()
        self.imports.temporary_folders.clear()
        try:
            if kind == "worker":
                self.become_worker(order, files, channel)
                return order
            self.become_agents(order, files, channel)
            return None
        except Exception as error:
            tell(channel, f"cold a forked process could not be set up: {error!r}")
            os._exit(1)

    def refusal_to_share(self) -> str:
        self.readers_at_last_share = dict(self.imports.readers)
        is_current = imports.installed_packages(self.search_path) == self.packages
        return "" if is_current else "stale a package has been installed or removed"

    def refusal_of(self, order: Fields) -> str:
        if order["identity"] != SETUP["identity"]:
            return "stale the runs differ in their interpreter or its options"
        environment = process.as_environment(order["environment"])
        expected = {
            name: process.in_workers_snapshot(value, self.environment, environment)
            for name, value in self.environment.items()
        }
        names = sorted(expected.keys() | environment.keys())
        for name in (name for name in names if expected.get(name) != environment.get(name)):
            reader = self.imports.reader_of(name)
            if reader in self.imports.learned:
                self.leave(f"unlearn {reader}")
            if reader:
                fix = "; leave it out" if reader in SETUP["modules"] else ""
                return f"stale {reader} reads {name} as it loads, which may differ by worker{fix}"
        if order["cpus"] and (name := process.thread_binding_in(environment)):
            return f"cold {name} binds threads as OpenMP loads, which is before --bind applies"
        reason = program.obstacle_to(order, self.imports.top_level_names())
        return f"cold {reason}" if reason else ""

    def become_worker(self, order: Fields, files: dict[str, int], channel: socket.socket) -> None:
        process.become_worker(order, files, self.environment)
        self.imports.separate_from_server()
        if "imports" in files:
            imports.record_imports(files["imports"], SETUP["modules"])
        process.die_with_parent()
        await_adoption(channel)
        self.imports.repeat_output()
        signal.pthread_sigmask(signal.SIG_SETMASK, self.signal_mask)

    def become_agents(self, order: Fields, files: dict[str, int], channel: socket.socket) -> None:
        """Makes a keeper, its agent, and that agent's fork server, in which alone it returns."""
        await_adoption(channel)
        process.adopt_orphans()
        keeper_side, agent_side = socket.socketpair(type=socket.SOCK_SEQPACKET)
        if agent := fork():
            process.run_agent(order, files, {"KEEPER": keeper_side.fileno()}, {"AGENT": agent})
        keeper_side.close()
        near, self.control = socket.socketpair(type=socket.SOCK_SEQPACKET)
        if server := fork():
            kept = {"KEEPER": agent_side.fileno(), "SERVER": near.fileno(), "QUEUE": files["queue"]}
            process.run_agent(order, files, kept, {"SERVER": server})
        os.setsid()
        process.die_with_parent()
        near.close()
        agent_side.close()
        for descriptor in files.values():
            os.close(descriptor)
        tell(self.control, "ready")


ORDER = Server().serve()
try:
    # This is the only frame below the script's. No name here may hold the script's globals, or
    # they would not be finalised at its exit.
    program.prepare(ORDER)()
except SystemExit:
    raise
except BaseException:
    program.hide_own_frames(OWN_FILE)
    raise
