"""`launch` itself: starts the job, and makes results or an error of how it has ended."""

import contextlib
import json
import os
import pickle
import re
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ..util import PlatoonError
from . import RANK_VARIABLE, keywords, launcher, pickling, rank
from .failures import Failure
from .server import Attempt, Server

Result = TypeVar("Result")


def launch(
    function: Callable[..., Result], args: Sequence[object] = (), **options: object
) -> list[Result]:
    """Calls `function(*args)` in each worker of a new job, and returns the results in rank order.

    The keywords are the long options of `platoon run`, as in `hosts=["node1", "node2"]`,
    `max_restarts=3` or `env={"NAME": "value"}`. `python` is the workers' interpreter, by default
    this one, or a container's `python3`. A worker finds its rank in `os.environ["RANK"]`.

    If the job fails, this raises `platoon.util.PlatoonError`, whose `__cause__` is the exception of
    the rank that failed first. An interrupt stops the job.
    """
    _check_call(function, args)
    python = keywords.text_of("python", options.pop("python", None) or "")
    words = [f"--name={_name_of(function)}", *keywords.options_of(options, launcher.option_table())]
    settings = launcher.check_settings(words)
    python = python or ("python3" if settings["container"] else sys.executable)
    with contextlib.closing(Server(_pickle_call(function, args))) as server:
        relay = Path(__file__).with_name("relay.py")
        words += [f"--python={sys.executable}", f"--controller={relay}"]
        words += [f"--controller-args={server.address}", "--"]
        # The last word tells this job's record from those of other calls.
        words += [python, "-m", "platoon._launch", *rank.versions(), server.address]
        job = launcher.Launcher(words)
        code = job.wait()
    if code == 0:
        return _results_of(server.attempt)
    found = _find_record(Path(settings["log-dir"], settings["name"]), server.address)
    if found is None:
        ending = f"the launcher {_ending_of(code)}; the reason is on standard error"
        raise PlatoonError(job.last_errors.strip() or ending)
    message, cause = _explain(*found, code, server.attempt)
    raise PlatoonError(message) from cause


def _check_call(function: object, args: object) -> None:
    if RANK_VARIABLE in os.environ:
        raise PlatoonError(
            "platoon.launch was called inside one of its own workers; if that was by an import, "
            'put the call under `if __name__ == "__main__":`'
        )
    if not callable(function):
        raise TypeError(
            f"launch() takes a function, not a {type(function).__name__}; "
            "write launch(train, args=(...)) without calling train"
        )
    if not isinstance(args, tuple | list):
        raise TypeError(f"args= takes a tuple, not a {type(args).__name__}; write args=(value,)")


def _name_of(function: object) -> str:
    function = getattr(function, "func", function)  # of a functools.partial
    name = str(getattr(function, "__name__", type(function).__name__))
    return re.sub(r"\W", "", name)[:60] or "launch"


def _pickle_call(function: Callable[..., object], args: Sequence[object]) -> bytes:
    try:
        return pickling.dump_call(function, args)
    except Exception as error:
        raise TypeError(
            "the function, an argument, or a variable that the function uses cannot be pickled: "
            f"{error}; make that object inside the function"
        ) from error


def _results_of(attempt: Attempt) -> list[Any]:
    if attempt.world_size == 0:
        raise PlatoonError("no worker has asked for the function; check what python= runs")
    results = []
    for number in range(attempt.world_size):
        if number not in attempt.returned:
            raise PlatoonError(f"rank {number} exited with code 0, but without returning")
        try:
            results.append(pickle.loads(attempt.returned.pop(number)))
        except Exception as error:
            raise PlatoonError(
                f"the result of rank {number} cannot be loaded here: {error}; return values "
                "that this host can hold, such as tensors on the CPU"
            ) from error
    return results


def _find_record(logs: Path, address: str) -> tuple[Path, dict[str, Any]] | None:
    """The job's log folder and its job.json. There is none if it was refused at once."""
    for path in sorted(logs.glob("[0-9]*/job.json"), reverse=True):
        with contextlib.suppress(OSError, ValueError, KeyError):
            record = json.loads(path.read_bytes())
            if address in record["arguments"]:
                return path.parent, record
    return None


def _ending_of(code: int) -> str:
    return f"exited with code {code}" if code > 0 else f"got {signal.Signals(-code).name}"


def _explain(
    folder: Path, record: dict[str, Any], code: int, attempt: Attempt
) -> tuple[str, BaseException | None]:
    """The launcher has chosen the cause. If that is a rank, its exception takes the lead."""
    failures = (record["outcome"] or {}).get("failures")
    if not failures:
        return f"the job was stopped: the launcher {_ending_of(code)}\n  logs: {folder}", None
    first, *others = failures
    lines = [f"the job failed: {first['message']}"]
    lines += [f"| {line}" for line in first.get("last_lines", [])]
    cause = None
    is_current = attempt.number == record["attempt"]
    if first["kind"] == "worker" and is_current and first["rank"] in attempt.failed:
        failure: Failure = pickle.loads(attempt.failed[first["rank"]])
        lines = [f"rank {first['rank']} on {first['host']} {failure.describe()}"]
        cause = failure.exception()
    lines += [f"hint: {hint}" for hint in first.get("hints", [])]
    lines += [other["message"] for other in others if other["kind"] == "host"]
    return "\n  ".join([*lines, f"logs: {folder}"]), cause
