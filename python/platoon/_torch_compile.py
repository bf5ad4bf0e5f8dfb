"""Keeps torch.compile out of the back end.

torch.compile compiles every Python frame that runs under a compiled function, even a frame that C++
calls, as DistributedDataParallel's reducer does. It then loses track of libplatoon's objects.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import torch

Class = TypeVar("Class", bound=type)

# The public torch.compiler.disable would import the compiler, which takes seconds.
_frames: Any = getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None)


def _skipped_with_callees(method: Callable[..., Any]) -> Callable[..., Any]:
    if hasattr(_frames, "set_code_exec_strategy"):
        skip = _frames._FrameAction.SKIP
        _frames.set_code_exec_strategy(method.__code__, _frames._FrameExecStrategy(skip, skip))
        return method

    # Before PyTorch 2.7, skipping a frame does not skip its callees, so the compiler is turned off.
    def call(*args: Any, **options: Any) -> Any:
        compiler = _frames.set_eval_frame(None)
        try:
            return method(*args, **options)
        finally:
            _frames.set_eval_frame(compiler)

    _frames.skip_code(call.__code__)
    return functools.wraps(method)(call)


def never_compiled(cls: Class) -> Class:
    """Exempts the public methods of `cls`, and the private ones that override its base class's."""
    if torch.__version__ >= (2, 0):
        for name, member in list(vars(cls).items()):
            if inspect.isfunction(member) and (name[0] != "_" or hasattr(cls.__mro__[1], name)):
                setattr(cls, name, _skipped_with_callees(member))
    return cls
