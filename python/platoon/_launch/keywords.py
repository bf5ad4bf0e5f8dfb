"""Turns the keywords of `launch` into options of `platoon run`."""

import datetime
import difflib
import numbers
import os
import shlex
from collections.abc import Iterable, Mapping

# For each option's name, its "placeholder" and what it "takes", as the launcher lists them.
OptionTable = Mapping[str, Mapping[str, str]]

_NO_CONTROLLER = "the job's controller carries the function and its results"
_NO_JOB = "it starts no job; run `platoon run` with it in a shell"
_REFUSED = {
    "detach": "it waits for the results; for a job in the background, use `platoon run --detach`",
    "slurm": "it waits for the results; call it inside an allocation, or use `platoon submit`",
    "worker_args": "give the function's arguments as args=(...)",
    "controller": _NO_CONTROLLER,
    "controller_args": _NO_CONTROLLER,
    "dry_run": _NO_JOB,
    "json": _NO_JOB,
    "help": _NO_JOB,
    "version": _NO_JOB,
}


def options_of(keywords: Mapping[str, object], table: OptionTable) -> list[str]:
    known = [name.replace("-", "_") for name in table]
    words = []
    for keyword, value in keywords.items():
        if keyword not in known:
            raise TypeError(_describe_unknown(keyword, [k for k in known if k not in _REFUSED]))
        if value is None or (value is False and keyword in _REFUSED):
            continue
        if keyword in _REFUSED:
            raise TypeError(f"launch() does not take {keyword}=, because {_REFUSED[keyword]}")
        name = keyword.replace("_", "-")
        if table[name]["takes"] != "nothing":
            words += [f"--{name}={text}" for text in _values(keyword, value, **table[name])]
        elif value in (True, False):
            words.append(f"--{name}" if value else f"--no-{name}")
        else:
            raise TypeError(f"{keyword}= takes True or False, not {value!r}")
    return words


def text_of(keyword: str, value: object) -> str:
    """The errors leave the value out, since it may be a secret."""
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds():f}"
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return str(value)
    if not isinstance(value, str | bytes | os.PathLike):
        raise TypeError(f"{keyword}= cannot take a value of type {type(value).__name__}")
    text: str = os.fsdecode(value)
    if "\0" in text:
        raise ValueError(f"{keyword}= cannot hold a null character")
    return text


def _describe_unknown(keyword: str, known: list[str]) -> str:
    if nearest := difflib.get_close_matches(keyword, known, n=1, cutoff=0.7):
        return f"launch() has no keyword {keyword!r}; did you mean {nearest[0]!r}?"
    return (
        f"launch() has no keyword {keyword!r}; give the function's own arguments as args=(...). "
        f"The other keywords are {', '.join(sorted(known))}"
    )


def _values(keyword: str, value: object, takes: str, placeholder: str) -> list[str]:
    """One for each time that the option is given."""
    if isinstance(value, Mapping):
        if placeholder != "NAME=VALUE":
            raise TypeError(f"{keyword}= takes {placeholder}, not a dict")
        return [_assignment(keyword, *item) for item in value.items()]
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return [text_of(keyword, value)]
    texts = [text_of(keyword, item) for item in value]
    # The job would run on the default ones, which an empty list cannot mean.
    if not texts and keyword in ("hosts", "devices"):
        raise ValueError(f"{keyword}= is empty")
    if takes == "several":
        return texts
    if takes == "arguments" or placeholder == "COMMAND":
        return [shlex.join(texts)]
    if placeholder == "RANKS" or placeholder.endswith(",..."):
        return [",".join(texts) or "none"]
    if placeholder == "LOW-HIGH" and texts:
        return [f"{texts[0]}-{texts[-1]}"]
    raise TypeError(f"{keyword}= takes one value, {placeholder}, not a {type(value).__name__}")


def _assignment(keyword: str, name: object, value: object) -> str:
    if "=" in text_of(keyword, name):
        raise ValueError(f"a name in {keyword}= cannot hold '='")
    text = text_of(keyword, int(value) if isinstance(value, bool) else value)
    return f"{text_of(keyword, name)}={text}"
