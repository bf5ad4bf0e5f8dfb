"""How much memory processes have used."""

import re
from pathlib import Path


def status_of(*pids: object) -> str:
    return "".join(Path(f"/proc/{pid}/status").read_text() for pid in pids)


def peak_megabytes_in(statuses: str) -> float:
    """The sum of the peaks of resident memory, from the text of /proc/PID/status files."""
    peaks = re.findall(r"VmHWM:\s*(\d+)", statuses)
    assert peaks, statuses
    return sum(map(int, peaks)) * 1024 / 1e6
