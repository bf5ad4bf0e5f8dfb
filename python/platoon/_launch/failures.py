"""Carries a rank's exception to the caller, with its traceback and the exceptions before it."""

from __future__ import annotations

import contextlib
import enum
import os
import pickle
import traceback
import types
from collections.abc import Iterator
from dataclasses import dataclass

from . import pickling


class Stage(enum.Enum):
    """What a rank was doing. The value follows the rank's name in an error."""

    LOADING = "could not load the function or its arguments:"
    CALLING = "raised"
    RETURNING = "could not pickle its result:"


@dataclass
class Failure:
    stage: Stage
    chain: list[_Raised]  # the last exception comes first

    @classmethod
    def of(cls, stage: Stage, error: BaseException, classes: pickling.Classes) -> Failure:
        errors = [error]
        while (earlier := _earlier_than(errors[-1])) is not None and earlier not in errors:
            errors.append(earlier)
        return cls(stage, [_Raised.of(one, classes) for one in errors])

    def describe(self) -> str:
        last = self.chain[0]
        return f"{self.stage.value} {last.name}" + (f": {last.text}" if last.text else "")

    def exception(self) -> BaseException:
        errors = [raised.exception() for raised in self.chain]
        for raised, error, earlier in zip(self.chain, errors, errors[1:], strict=False):
            setattr(error, "__cause__" if raised.has_cause else "__context__", earlier)
        return errors[0]


@dataclass
class _Raised:
    module: str
    name: str
    text: str
    has_cause: bool
    frames: list[tuple[str, int, str]]  # file, line and function, the outermost first
    pickled: bytes = b""

    @classmethod
    def of(cls, error: BaseException, classes: pickling.Classes) -> _Raised:
        frames = [
            (frame.f_code.co_filename, line or 0, frame.f_code.co_name)
            for frame, line in traceback.walk_tb(error.__traceback__)
            if os.path.dirname(frame.f_code.co_filename) != os.path.dirname(__file__)
        ]
        kind = type(error)
        raised = cls(kind.__module__, kind.__name__, "", error.__cause__ is not None, frames)
        with contextlib.suppress(Exception):
            raised.text = str(error)
            raised.pickled = pickling.dumps(error, classes)
        return raised

    def exception(self) -> BaseException:
        """The original, or if that could not travel, one with the same name and message."""
        try:
            error: BaseException = pickle.loads(self.pickled)
        except Exception:
            error = type(self.name, (Exception,), {"__module__": self.module})(self.text)
        trace = None
        for file, line, function in reversed(self.frames):
            trace = types.TracebackType(trace, _frame_at(file, line, function), -1, line)
        error.__traceback__ = trace
        return error


def _earlier_than(error: BaseException) -> BaseException | None:
    return error.__cause__ if error.__suppress_context__ else error.__context__


def _frame_at(file: str, line: int, function: str) -> types.FrameType:
    """Python has no constructor for frames, but a generator has one before it has run."""

    def generator() -> Iterator[None]:
        yield

    code = generator.__code__.replace(co_filename=file, co_firstlineno=line, co_name=function)
    frame: types.FrameType = types.FunctionType(code, {})().gi_frame
    return frame
