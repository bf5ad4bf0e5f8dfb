"""Workers, controllers and collectives for jobs that platoon-launcher starts."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import channel, collectives, param_sync, training, util
    from .channel import Controller, Worker

__all__ = ["Controller", "Worker", "channel", "collectives", "param_sync", "training", "util"]


# Loaded on first use, so that the commands start without NumPy.
def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'platoon' has no attribute {name!r}")
    if name.islower():
        return importlib.import_module(f"platoon.{name}")
    return getattr(importlib.import_module("platoon.channel"), name)
