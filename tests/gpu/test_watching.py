"""`platoon ps` on collectives that wait on a GPU, whose calls have long returned."""

import os
import signal


def test_it_names_a_collective_that_waits_on_the_gpu(simulator, jobs):
    endless = ["--gpu", "--max-bytes", "8", "--milliseconds", "1000000"]
    job = jobs.succeed("bench", "--detach", "--", *endless, cwd=jobs.launcher.folder).out.strip()
    seen = jobs.wait_until(job, lambda seen: (seen["workers"][1]["collectives"] or 0) > 100)
    os.kill(seen["workers"][1]["pid"], signal.SIGSTOP)
    seen = jobs.wait_until(job, lambda seen: seen["workers"][1]["state"] == "suspended")
    seen = jobs.wait_until(job, lambda seen: seen["workers"][0]["wait_percent"] == 100)
    assert seen["workers"][0]["waits_in"] == "all_reduce"
