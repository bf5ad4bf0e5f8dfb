"""Worker and Controller, the two kinds of process in a job."""

from .controller import Controller
from .worker import Worker

__all__ = ["Controller", "Worker"]
