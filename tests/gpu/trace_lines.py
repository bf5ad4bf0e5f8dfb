"""trace_lines.py FOLDER SCRIPT [ARGUMENT...]: runs a script, and notes the lines of Platoon run.

Each process writes a file in the folder, with MODULE:NUMBER for each line.
"""

import os
import runpy
import sys
import threading
from pathlib import Path

folder, sys.argv = Path(sys.argv[1]), sys.argv[2:]
sys.path[0] = os.path.dirname(sys.argv[0])
reached = set()


def note_line(frame, event, argument):
    reached.add((frame.f_globals["__name__"], frame.f_lineno))
    return note_line


def enter_function(frame, event, argument):
    if str(frame.f_globals.get("__name__")).startswith("platoon."):
        return note_line(frame, event, argument)


threading.settrace(enter_function)
sys.settrace(enter_function)
try:
    runpy.run_path(sys.argv[0], run_name="__main__")
finally:
    sys.settrace(None)
    (folder / str(os.getpid())).write_text("".join(f"{a}:{b}\n" for a, b in reached.copy()))
