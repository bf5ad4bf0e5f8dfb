"""Runs a script, -m or -c in a forked worker, as the interpreter's own main function would."""

from __future__ import annotations

import builtins
import functools
import importlib.machinery
import os
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    Fields = dict[str, list[str]]


def first_path_of(order: Fields) -> str | None:
    """What Python puts first in sys.path."""
    (mode,), (target,), (folder,) = order["mode"], order["target"], order["folder"]
    if sys.flags.isolated or getattr(sys.flags, "safe_path", False):
        return None
    if mode == "script":
        return os.path.dirname(os.path.realpath(os.path.join(folder, target)))
    return os.path.realpath(folder) if mode == "-m" else ""


def obstacle_to(order: Fields, loaded: set[str]) -> str:
    """Why this program would not run as after a cold start; empty if it would."""
    (mode,), (target,), (folder,) = order["mode"], order["target"], order["folder"]
    if mode == "script":
        script = os.path.join(folder, target)
        is_source = os.path.isfile(script) and os.access(script, os.R_OK)
        if is_source:
            with open(script, "rb") as file:
                is_source = b"\0" not in file.read()
        if not is_source:
            return f"{target} is not a file of Python source"
    if mode == "-m" and target in sys.modules and not hasattr(sys.modules[target], "__path__"):
        return f"{target} is the program itself; leave it out"
    first = first_path_of(order)
    if first is None or os.path.join(folder, first) in sys.path:
        return ""
    place = os.path.join(folder, first)
    for entry in os.listdir(place):
        name, _, suffix = entry.partition(".")
        if name not in loaded:
            continue
        is_package = not suffix and os.path.isfile(os.path.join(place, name, "__init__.py"))
        if is_package or f".{suffix}" in importlib.machinery.all_suffixes():
            return f"your {entry} hides the installed {name}, which is preloaded; rename it"
    return ""


def prepare(order: Fields) -> Callable[[], object]:
    """The result runs the program, and adds no frame of its own."""
    (mode,), (target,) = order["mode"], order["target"]
    sys.argv[:] = [target if mode == "script" else mode, *order["arguments"]]
    if hasattr(sys, "orig_argv"):
        sys.orig_argv[:] = order["words"]
    if (first := first_path_of(order)) is not None:
        sys.path.insert(0, first)

    names = vars(sys.modules["__main__"])
    names.update(__loader__=importlib.machinery.BuiltinImporter, __builtins__=builtins)
    if sys.version_info < (3, 14):
        names["__annotations__"] = {}
    if mode == "-m":
        runpy: Any = importlib.import_module("runpy")
        return functools.partial(runpy._run_module_as_main, target)
    if mode == "-c":
        return functools.partial(
            exec, compile(target, "<string>", "exec", dont_inherit=True), names
        )
    path = os.path.join(os.getcwd(), target) if sys.hexversion >= 0x03090000 else target
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    names.update(__file__=path, __cached__=None, __loader__=loader)
    code = compile(loader.get_data(path), path, "exec", dont_inherit=True)
    return functools.partial(exec, code, names)


def hide_own_frames(server_file: str) -> None:
    """For an exception on its way out. Python still reports it, and chooses the exit status."""
    hook = sys.excepthook
    own_files = (server_file, prepare.__code__.co_filename)

    def report(
        kind: type[BaseException], error: BaseException, trace: types.TracebackType | None
    ) -> None:
        sys.excepthook = hook
        while trace and trace.tb_frame.f_code.co_filename in own_files:
            trace = trace.tb_next
        sys.last_traceback = trace
        hook(kind, error.with_traceback(trace), trace)

    sys.excepthook = report
