"""With this folder in PYTHONPATH, SIGUSR1 makes Python print the stack of every thread."""

import faulthandler
import importlib.machinery
import importlib.util
import os
import signal
import sys

faulthandler.register(signal.SIGUSR1)

# This file hides the machine's own, which may be what finds its packages.
_elsewhere = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
if _hidden := importlib.machinery.PathFinder.find_spec("sitecustomize", _elsewhere):
    _hidden.loader.exec_module(importlib.util.module_from_spec(_hidden))
