"""Launching jobs from Python, and the workers, controllers and collectives of a job."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import channel, collectives, ops, param_sync, training, util
    from ._launch.caller import launch
    from .channel import Controller, Worker

__all__ = [
    "Controller",
    "Worker",
    "channel",
    "collectives",
    "launch",
    "ops",
    "param_sync",
    "training",
    "util",
]

_DEFINED_IN = {"Controller": "channel", "Worker": "channel", "launch": "_launch.caller"}


# Loaded on first use, so that the commands start without NumPy.
def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'platoon' has no attribute {name!r}")
    if name in _DEFINED_IN:
        return getattr(importlib.import_module(f"platoon.{_DEFINED_IN[name]}"), name)
    return importlib.import_module(f"platoon.{name}")
