"""Gives a fork of the server what `spawn` in base/process.cpp would give a new process."""

from __future__ import annotations

import ctypes
import importlib
import os
import signal
import stat
import struct
import sys
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    Fields = dict[str, list[str]]

LIBC = ctypes.CDLL(None)
LIBC.sbrk.restype = LIBC.malloc.restype = ctypes.c_void_p
PR_SET_PDEATHSIG, PR_SET_MM, PR_SET_MM_MAP, PR_SET_CHILD_SUBREAPER = 1, 35, 14, 36
SNAPSHOT_VARIABLE = "_PLATOON_SNAPSHOT"  # see agent/snapshots/python_hook.hpp


def prctl(*arguments: int) -> bool:
    return bool(LIBC.prctl(*map(ctypes.c_ulong, (*arguments, 0, 0, 0)[:5])) == 0)


def die_with_parent() -> None:
    prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def adopt_orphans() -> None:
    prctl(PR_SET_CHILD_SUBREAPER, 1)


def as_environment(entries: list[str]) -> dict[str, str]:
    return dict(entry.split("=", 1) for entry in entries)


def show_as(arguments: list[str], variables: list[str]) -> bool:
    """Sets this process's cmdline and environ in /proc, by which Platoon and `ps` know it."""
    command, environment = (
        b"".join(os.fsencode(word) + b"\0" for word in words) for words in (arguments, variables)
    )
    # The kernel refers to this memory from now on, so it is never freed.
    start = LIBC.malloc(ctypes.c_size_t(len(command) + len(environment) + 1))
    ctypes.memmove(start, command + environment, len(command) + len(environment))
    middle = start + len(command)
    with open("/proc/self/stat", "rb") as file:
        # Numbered as in proc(5).
        field = dict(enumerate(file.read().rpartition(b")")[2].split(), start=3))
    code_data_and_heap = [int(field[number]) for number in (26, 27, 45, 46, 47)]
    areas = (int(field[28]), start, middle, middle, middle + len(environment))
    # struct prctl_mm_map, with no auxiliary vector and no new executable.
    layout = struct.Struct("=12QIi")
    buffer = ctypes.create_string_buffer(layout.size)
    layout.pack_into(buffer, 0, *code_data_and_heap, LIBC.sbrk(ctypes.c_long(0)), *areas, 0, 0, -1)
    return prctl(PR_SET_MM, PR_SET_MM_MAP, ctypes.addressof(buffer), layout.size)


def thread_binding_in(environment: dict[str, str]) -> str:
    names = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")
    return next((name for name in names if environment.get(name, "false").lower() != "false"), "")


def leave_snapshot(environment: dict[str, str]) -> None:
    """A sweep's server outlasts the private copy of the run in which it has started."""
    folders = environment.get(SNAPSHOT_VARIABLE, "").split("\n")[1:]
    if folders:
        os.chdir(next(filter(os.path.isdir, folders), "/"))


def in_workers_snapshot(text: str, servers: dict[str, str], workers: dict[str, str]) -> str:
    """Turns the paths of the server's private copy, and of its hook, into the worker's."""
    if SNAPSHOT_VARIABLE in servers and SNAPSHOT_VARIABLE in workers:
        for name, separator in ((SNAPSHOT_VARIABLE, "\n"), ("PYTHONPATH", ":")):
            old, new = (side.get(name, "").partition(separator)[0] for side in (servers, workers))
            text = text.replace(old, new) if old else text
    return text


def enter_snapshot(servers: dict[str, str], workers: dict[str, str]) -> None:
    if servers.get(SNAPSHOT_VARIABLE) == workers.get(SNAPSHOT_VARIABLE):
        return
    sys.path[:] = [in_workers_snapshot(path, servers, workers) for path in sys.path]
    finders: list[Any] = [one for one in sys.meta_path if type(one).__name__ == "SnapshotFinder"]
    for finder in finders:
        finder.move_to(workers[SNAPSHOT_VARIABLE].partition("\n")[0])


def take_environment(servers: dict[str, str], workers: dict[str, str]) -> None:
    """What an import has set or removed stays so, as it would after a cold start."""
    for name in servers.keys() | workers.keys():
        if servers.get(name) == workers.get(name) or os.environ.get(name) != servers.get(name):
            continue
        if name in workers:
            os.environ[name] = workers[name]
        else:
            del os.environ[name]


def take_streams(files: dict[str, int]) -> None:
    """The server's own output streams are pipes too, so Python's objects for them stay right."""
    for number, name in enumerate(("input", "output", "error")):
        if name in files:
            os.dup2(files[name], number)
            os.close(files[name])
    if stat.S_ISFIFO(os.fstat(0).st_mode):
        # The object for /dev/null believes that it can seek.
        old: Any = sys.stdin
        new: Any = open(0, encoding=old.encoding, errors=old.errors, newline="\n", closefd=False)  # noqa: SIM115
        new.reconfigure(line_buffering=old.line_buffering, write_through=old.write_through)
        new.buffer.raw.name = "<stdin>"
        vars(sys).update(stdin=new, __stdin__=new)


def become_worker(order: Fields, files: dict[str, int], servers: dict[str, str]) -> None:
    environment = as_environment(order["environment"])
    if "pmi" in files:
        os.set_inheritable(files["pmi"], True)
        environment["PMI_FD"] = str(files["pmi"])
    os.chdir(order["folder"][0])
    if order["cpus"]:
        try:  # noqa: SIM105
            os.sched_setaffinity(0, map(int, order["cpus"]))
        except OSError:
            pass  # If none of these CPUs is available any more, the worker runs unbound.
    if not show_as(order["words"], [f"{name}={value}" for name, value in environment.items()]):
        raise OSError("cannot set its command line")
    take_environment(servers, environment)
    enter_snapshot(servers, environment)
    importlib.invalidate_caches()
    take_streams(files)


def run_agent(
    order: Fields, files: dict[str, int], sockets: dict[str, int], pids: dict[str, int]
) -> NoReturn:
    """Becomes platoon-agent. agent/processes/inheritance.cpp reads the variables."""
    environment = as_environment(order["environment"])
    for name, descriptor in sockets.items():
        os.set_inheritable(descriptor, True)
        environment[f"_PLATOON_{name}_SOCKET"] = str(descriptor)
    environment.update((f"_PLATOON_{name}_PID", str(pid)) for name, pid in pids.items())
    for number, name in enumerate(("link", "link", "error")):
        os.dup2(files[name], number)
    os.fchdir(files["folder"])
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    os.execve(files["program"], ["platoon-agent"], environment)
