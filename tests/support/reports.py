"""Made-up logs of a long job, and a real browser to open its report in."""

import contextlib
import json
import random
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

START = datetime(2026, 3, 1, 20, tzinfo=UTC).timestamp()
STACKS = """\
rank 5 on node0:
  __getitem__ (data.py:88)
  <module> (train.py:138)
the other ranks:
  all_reduce (train.py:141)
"""


def utc(seconds: float) -> str:
    return datetime.fromtimestamp(START + seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def write_lines(path: Path, objects: Iterable[dict[str, Any]]) -> None:
    lines = (json.dumps({"format_version": 1} | one, separators=(",", ":")) for one in objects)
    path.write_text("".join(f"{line}\n" for line in lines))


def write_long_job(
    folder: Path, ranks: int = 16, seconds: int = 36000, stretches: int = 200
) -> Path:
    """Three attempts, of which two fail. They take 30% and 20% of the time, and the restarts 1%
    each. In the second, the others wait for rank 5 half of the time."""
    names = [f"node{number}" for number in range(ranks // 8)]
    bounds = [(0, 0.30), (0.31, 0.51), (0.52, 1)]
    attempts = [(start * seconds, end * seconds) for start, end in bounds]
    causes = ["rank 9 on node1 (cuda1) exited with code 1", "rank 5 on node0 hangs in __getitem__"]
    events: list[dict[str, Any]] = [{"time": utc(0), "event": "job_started"}]
    for attempt, (start, end) in enumerate(attempts):
        event = {"time": utc(start), "attempt": attempt}
        events += [
            event | {"event": "worker_started", "host": names[rank // 8], "rank": rank}
            for rank in range(ranks)
        ]
        if attempt == 1:
            events.append(event | {"time": utc(end - 300), "event": "hang", "message": causes[1]})
        if attempt < 2:
            events.append(
                event | {"time": utc(end), "event": "failure", "message": causes[attempt]}
            )
    gpu = {"name": "NVIDIA H100", "memory_mib": 81559}
    workers = [{"rank": rank, "device": f"cuda{rank % 8}", "gpu": gpu} for rank in range(ranks)]
    details = {"last_lines": ["RuntimeError: CUDA error"], "hints": ["check the GPU"]}
    record = {
        "id": "0123456789ab",
        "name": "train",
        "state": "succeeded",
        "started_at": utc(0),
        "program": "python",
        "arguments": ["train.py"],
        "attempt": 2,
        "hosts": [{"name": n, "workers": workers[8 * i : 8 * i + 8]} for i, n in enumerate(names)],
        "failed_attempts": [
            {"attempt": 0, "ended_at": utc(attempts[0][1]), "failures": [details]},
        ],
        "outcome": {"ended_at": utc(seconds), "exit_code": 0, "failures": []},
    }
    (folder / "attempt_1").mkdir(parents=True)
    (folder / "attempt_1/stacks.txt").write_text(STACKS)
    write_lines(folder / "job.json", [record])
    write_lines(folder / "events.jsonl", events)
    write_lines(folder / "samples.jsonl", samples_of(attempts, ranks, seconds / stretches))
    return folder


def samples_of(
    attempts: list[tuple[float, float]], ranks: int, length: float
) -> Iterator[dict[str, Any]]:
    noise = random.Random(1).randrange
    for attempt, (start, end) in enumerate(attempts):
        count = max(1, int((end - start) / length))
        step = (end - start) / count
        waits = [50 if attempt == 1 and rank != 5 else 10 for rank in range(ranks)]
        awaited = {"rank": 5, "place": "__getitem__ (data.py:88)", "percent": 50}
        for number in range(1, count + 1):
            yield {
                "time": utc(start + number * step),
                "length_ms": round(1000 * step),
                "attempt": attempt,
                "gpu_percent": [100 - wait + noise(10) for wait in waits],
                "gpu_memory_mib": [60000 + noise(5000) for _ in waits],
                "cpu_percent": [100 + noise(200) for _ in waits],
                "memory_mib": [20000 + 100 * number + noise(1000) for _ in waits],
                "wait_percent": waits,
                "awaited": [awaited | {"waits_in": "all_reduce (train.py:141)"}] * (attempt == 1),
            }


@contextlib.contextmanager
def chromium() -> Iterator[Any]:
    """Debian's, which `scripts/setup full` installs. Use it under tests/support/isolate."""
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service

    options = webdriver.ChromeOptions()
    # Chromium's own sandbox does not start as root.
    for flag in "--headless", "--no-sandbox", "--window-size=1280,1000":
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options) as browser:
        yield browser


def set_scheme(browser: Any, scheme: str) -> None:
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
