"""The console scripts of the wheel. Each replaces Python with the real program, in _prefix/bin."""

import importlib.util
import os
import signal
import sys
from typing import NoReturn


def _exec(name: str) -> NoReturn:
    # Python ignores these signals, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "_prefix", "bin", name)
    os.execv(program, [program, *sys.argv[1:]])


def platoon() -> NoReturn:
    # torchrun runs a script with the Python that it is installed in, even if that is not in PATH.
    # An environment of Platoon's own, such as pipx makes, has no PyTorch and is not the one.
    if sys.argv[1:2] == ["torchrun"] and importlib.util.find_spec("torch"):
        os.environ["_PLATOON_PYTHON"] = sys.executable
    _exec("platoon")


def launcher() -> NoReturn:
    _exec("platoon-launcher")
