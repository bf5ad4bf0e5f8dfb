"""Imports the installed PyTorch in its own place, and gives it the simulator's GPUs."""

import importlib.machinery
import importlib.util
import os
import sys

_here = os.path.dirname(os.path.realpath(__file__))
_elsewhere = [folder for folder in sys.path if os.path.realpath(folder) != _here]
_spec = importlib.machinery.PathFinder.find_spec("torch", _elsewhere)
if _spec is None:
    raise ModuleNotFoundError("No module named 'torch'", name="torch")
sys.modules["torch"] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules["torch"])
for _part in "torch_streams", "torch_tensors", "torch_futures":
    importlib.import_module(_part).install()
