"""Runs Python workers and controllers with the package of the build tree."""

import textwrap
from pathlib import Path

from support.launcher import Starter

ROOT = Path(__file__).parent.parent.parent
NEWEST_PYTORCH = ROOT / ".venv-full/bin/python"

# Three workers, however they are spread.
ONE_HOST = "localhost:3"
TWO_HOSTS = "h1:1,h2:2"

_PRELUDE = """\
import os, signal, sys, threading, time
import numpy as np
import pytest
import platoon
from numpy.testing import assert_allclose, assert_array_equal
from platoon.util import EndOfData, PlatoonError
"""


class PythonJobs(Starter):
    def __init__(self, launcher, cluster, build_dir):
        self.launcher = launcher
        self.cluster = cluster
        launcher.env["PYTHONPATH"] = str(build_dir / "python")
        # Test hosts share a kernel, so UCX would take shared memory between them.
        launcher.env["UCX_TLS"] = "tcp,self"
        launcher.env["OMP_NUM_THREADS"] = "1"

    def on(self, hosts):
        """The launcher's options for these hosts, which it makes if they are not there yet."""
        if hosts == TWO_HOSTS and not self.cluster.hosts:
            self.cluster.add("h1", "h2")
        return ["--cpu", "-H", hosts]

    def start(self, worker, controller=None, hosts=ONE_HOST, options=()):
        """The worker's code finds `worker` and `rank` set."""
        joining = "worker = platoon.Worker()\nrank = worker.global_rank\n"
        self.launcher.write("job_worker.py", _PRELUDE + joining + textwrap.dedent(worker))
        if controller is not None:
            self.launcher.write("job_controller.py", _PRELUDE + textwrap.dedent(controller))
        return self.launcher.start("job", *self.on(hosts), *options)
