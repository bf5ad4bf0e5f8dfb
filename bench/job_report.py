"""Measures `platoon report` on made-up logs of a week of 512 ranks, in Chromium.

Run it through bench/job_report. docs/report.md gives the method.
"""

import statistics
import subprocess
import time

from startup import Bench, run_parts

from support.reports import chromium, write_long_job

RANKS = 512
WEEK = 7 * 86400
STRETCHES = 262  # 256 within the attempts, which is the most that a job of this size keeps
# The second frame begins only when the first has been drawn.
AWAIT_DRAWING = "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"


def week(bench: Bench) -> None:
    folder = write_long_job(bench.folder / "week", RANKS, WEEK, STRETCHES)
    page = folder / "report.html"
    start = time.perf_counter()
    subprocess.run([bench.build / "bin/platoon", "report", folder], check=True)
    print(f"written in {time.perf_counter() - start:.2f} s, {page.stat().st_size / 1e6:.2f} MB")
    times = []
    for _ in range(bench.rounds):
        with chromium() as browser:
            start = time.perf_counter()
            browser.get(page.as_uri())
            browser.execute_async_script(AWAIT_DRAWING)
            times.append(time.perf_counter() - start)
            if browser.get_log("browser") or not browser.find_elements("css selector", "canvas"):
                raise SystemExit("the page did not draw its charts")
    print(f"opened in {statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})")


if __name__ == "__main__":
    run_parts("bench/job_report", __doc__, Bench, (week,))
