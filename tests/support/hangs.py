"""The programs of tests/programs/hangs, and where Platoon must find them."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent
PROGRAMS = ROOT / "tests/programs/hangs"

# How long a job must be stuck before Platoon warns, in place of 5 minutes.
PATIENCE_VARIABLE = "_PLATOON_HANG_SECONDS"


def marked_line(program: str, mark: str) -> str:
    """The place, as "faults.py:41", of the comment `mark` in the program or in faults.py."""
    for name in (program, "faults.py"):
        for number, line in enumerate((PROGRAMS / name).read_text().splitlines(), 1):
            if line.endswith(f" {mark}"):
                return f"{name}:{number}"
    raise LookupError(mark)


def build_mpi_program(folder: Path, mpi: str, *flags: str) -> Path:
    program = folder / f"with_{mpi}"
    source = PROGRAMS / "with_mpi.c"
    subprocess.run([f"mpicc.{mpi}", "-g", *flags, source, "-o", program], check=True)
    return program
