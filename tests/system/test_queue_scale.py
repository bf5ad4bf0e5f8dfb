"""A job costs the queue's process about the same, however many others wait."""

import os
import re
from pathlib import Path

import pytest

from support.launcher import wait_until


def cpu_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


@pytest.mark.full
def test_thousands_of_jobs_cost_no_more_each_than_hundreds(lab):
    count = int(os.environ.get("QUEUED_JOBS", 3000))
    batch = count // 10
    lab.equip(h1=2)
    lab.submit("holder", "--gpus=2")
    # A child of the queue's looks like it until it has started its own program.
    lab.places("holder", 2)
    (queue,) = lab.queue_pids()
    ran = lab.board / "ran"
    ran.touch()

    submits = [cpu_seconds(queue)]
    for _ in range(10):
        for _ in range(batch):
            lab.succeed("submit", "--", "sh", "-c", 'echo >>"$0"', ran)
        submits.append(cpu_seconds(queue))
    lab.submit("last")
    lab.end("holder")
    starts = [cpu_seconds(queue)]
    for done in range(batch, count + 1, batch):
        wait_until(lambda done=done: ran.stat().st_size >= done)
        starts.append(cpu_seconds(queue))

    def each(times):
        """Milliseconds for a job of the first batch, and for one of the last."""
        return [round(1000 * (times[at + 1] - times[at]) / batch, 1) for at in (0, 9)]

    print(f"submit {each(submits)} ms, start {each(starts)} ms, {peak_megabytes(queue):.0f} MB")
    assert each(submits)[1] < 3 * each(submits)[0]
    assert each(starts)[0] < 3 * each(starts)[1]
    assert peak_megabytes(queue) < 100
