"""Scripts that call platoon.launch, with the package of the build tree."""

import sys
import textwrap

from support.launcher import Starter

PRELUDE = """\
import os, pathlib, signal, sys, threading, time, traceback
import platoon
from platoon.util import PlatoonError

def rank():
    return int(os.environ["RANK"])

def error_of(*args, kind=PlatoonError, **options):
    try:
        platoon.launch(*args, **({"cpu": True, "per_host": 2} | options))
    except kind as error:
        return error
    raise AssertionError("it has succeeded")
"""


class Callers(Starter):
    def __init__(self, python_jobs):
        self.launcher = python_jobs.launcher
        self.cluster = python_jobs.cluster

    def start(self, script, **options):
        path = self.launcher.write("caller.py", PRELUDE + textwrap.dedent(script))
        return self.launcher.start(path, program=sys.executable, **options)

    def add_separate_hosts(self, *names):
        """Hosts that lack the caller's folder and its TMPDIR."""
        temporary = self.launcher.folder.with_name("tmp")
        temporary.mkdir()
        self.launcher.env["TMPDIR"] = str(temporary)
        hosts = self.cluster.add(*names)
        for host in hosts:
            host.hide(self.launcher.folder.parent)
        return hosts
