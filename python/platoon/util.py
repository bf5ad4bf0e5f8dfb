"""Platoon's exceptions."""

__all__ = ["EndOfData", "PlatoonError"]


class PlatoonError(RuntimeError):
    """A failure of the job, of the controller, or of an operation between workers."""


class EndOfData(PlatoonError, EOFError):
    """The controller has closed its minibatches, and the last has been taken."""
