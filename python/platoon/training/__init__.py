"""Rules for synchronous training."""

from . import global_dynamics

__all__ = ["global_dynamics"]
