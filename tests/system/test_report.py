"""`platoon report`: its data and its file, and under `full` the page in a real browser."""

import json
import re
import shutil
from pathlib import Path

import pytest

from support.launcher import wait_until
from support.long_jobs import kill_launcher
from support.releases import RELEASES
from support.reports import STACKS, chromium, set_scheme, utc, write_lines, write_long_job

MARKUP = '</script><img src=x onerror="document.title=1"><!--<script>{data}'
FAILS_ONCE = 'echo "bad $0" >&2; [ $TORCHELASTIC_RESTART_COUNT = 1 ]'
OLD_JOBS = [path.parent for old in RELEASES for path in sorted(old.glob("home/logs/*/*/job.json"))]


def data_of(jobs, *job):
    return json.loads(jobs.succeed("report", "--json", *job).out)


def fail_once(launcher, word):
    launcher.succeed("--cpu", "-n1", "--max-restarts=1", "--", "sh", "-c", FAILS_ONCE, word)


def states_of(data):
    return [attempt["state"] for attempt in data["attempts"]]


def run_sweep(lab):
    lab.equip(head=2)
    script = 'echo "no $0"; [ $0 != 0.01 ]'
    assert lab.run("sweep", "--each=lr=0.5,1e-4,0.01", "--", "sh", "-c", script, "{lr}").code == 1
    sample = {"time": utc(0), "attempt": 0, "length_ms": 1000, "gpu_percent": [20]}
    longer = sample | {"length_ms": 3000, "gpu_percent": [100], "memory_mib": [7]}
    write_lines(Path(lab.ps("latest")["logs"], "run_2/samples.jsonl"), [sample, longer])


def test_the_page_is_one_file_in_which_a_jobs_text_is_only_data(launcher, jobs):
    fail_once(launcher, MARKUP)
    path = Path(jobs.succeed("report").out.strip())
    assert path == launcher.logs().resolve() / "report.html"
    page = path.read_text()
    assert page.count("</script>") == 2
    assert not re.search(r"<img|<!--|@import|url\(|(src|href)=\"(?!data:)|innerHTML", page)
    data = json.loads(re.search(r'(?s)application/json">(.*?)</script>', page)[1])
    assert data | {"made_ms": 0} == data_of(jobs) | {"made_ms": 0}
    assert states_of(data) == ["failed", "succeeded"]
    failure = data["attempts"][0]["failure"]
    assert "exited with code 1" in failure["message"]
    assert failure["last_lines"] == [f"bad {MARKUP}"]


def test_the_file_goes_where_it_is_told_or_the_error_says_why(launcher, jobs, tmp_path):
    launcher.succeed("--cpu", "-n1", "--", "true")
    assert jobs.succeed("report", "-o", "night.html", cwd=tmp_path).out == "night.html\n"
    assert (tmp_path / "night.html").read_text().startswith("<!doctype html>")
    assert jobs.succeed("report", "-o", "-").out.startswith("<!doctype html>")
    result = jobs.run("report", "-o", tmp_path / "none/night.html")
    assert result.code == 3
    assert "No such file or directory; name another file with -o" in result.err
    assert jobs.run("report", "--json", "-o", tmp_path / "night.html").code == 2
    (launcher.logs() / "report.html").symlink_to(tmp_path / "other")
    assert jobs.run("report").code == 3
    assert not (tmp_path / "other").exists()


def test_the_time_lost_the_stacks_and_the_warnings_survive_damaged_lines(jobs, tmp_path):
    folder = write_long_job(tmp_path / "job", seconds=10000)
    whole = data_of(jobs, folder)
    for name in "events.jsonl", "samples.jsonl":
        damage = b'[]\n\xff\n{"format_version":1,"time":3}\n{"event":"fail\n'
        (folder / name).write_bytes(damage + (folder / name).read_bytes())
    data = data_of(jobs, folder)
    assert data | {"made_ms": 0} == whole | {"made_ms": 0}
    assert data["lost"] == {"restarting_ms": 200_000, "failed_attempts_ms": 5_000_000}
    assert [attempt["stacks"] for attempt in data["attempts"]] == [None, STACKS, None]
    assert [mark["event"] for mark in data["marks"]] == ["hang"]
    assert data["samples"][0]["wait_percent"] == [10] * 16


def test_a_job_that_reaches_its_time_limit_has_lost_nothing(launcher, jobs):
    assert launcher.run("--cpu", "-n1", "--time-limit=1", "--", "sleep", "infinity").code == 1
    data = data_of(jobs)
    assert data["attempts"][0]["failure"]["kind"] == "time_limit"
    assert data["lost"] == {"restarting_ms": 0, "failed_attempts_ms": 0}


def test_long_stacks_are_cut(jobs, tmp_path):
    folder = write_long_job(tmp_path / "job")
    (folder / "stacks.txt").write_text(STACKS * 10000)
    stacks = data_of(jobs, folder)["attempts"][0]["stacks"]
    assert len(stacks) < 70000
    assert stacks.endswith("\n... see stacks.txt for the rest\n")


def test_a_requeued_job_shows_the_attempts_of_both_its_processes(jobs, tmp_path):
    folder = write_long_job(tmp_path / "job")
    start = {"event": "worker_started", "attempt": 0, "host": "old", "time": utc(-90)}
    later = [json.loads(line) for line in (folder / "events.jsonl").open()]
    earlier = [{"event": "job_started", "time": utc(-99)}, start]
    write_lines(folder / "events.jsonl", earlier + later)
    assert states_of(data_of(jobs, folder)) == ["requeued", "failed", "failed", "succeeded"]


def test_the_attempts_come_from_the_record_if_the_events_are_gone(launcher, jobs):
    fail_once(launcher, "luck")
    (launcher.logs() / "events.jsonl").unlink()
    assert states_of(data_of(jobs)) == ["failed", "succeeded"]


def test_a_running_job_lasts_until_now_and_a_lost_one_until_its_last_sign(jobs):
    job = jobs.detach("-n2")
    data = data_of(jobs, job)
    assert states_of(data) == ["running"]
    assert data["attempts"][0]["end_ms"] == data["made_ms"]
    assert [rank["device"] for rank in data["ranks"]] == ["cpu0", "cpu1"]
    kill_launcher(jobs.ps(job))
    wait_until(lambda: jobs.ps(job)["state"] == "lost")
    lost = data_of(jobs, job)
    assert states_of(lost) == ["lost"]
    assert lost["end_ms"] <= data["end_ms"]


@pytest.mark.parametrize("stored", OLD_JOBS, ids=lambda path: path.parent.name)
def test_a_job_of_an_earlier_release_shows_what_that_stored(jobs, stored):
    record = json.loads((stored / "job.json").read_text())
    data = data_of(jobs, stored)
    assert (data["id"], data["samples"]) == (record["id"], [])
    causes = [one["failure"]["message"] for one in data["attempts"] if one["failure"]]
    assert causes == [one["failures"][0]["message"] for one in record["failed_attempts"]]
    assert bool(data["obstacles"]) == (stored.parent.name == "unstarted")


def test_a_sweep_has_its_runs_with_their_gpus_and_a_run_has_a_report_too(lab):
    run_sweep(lab)
    data = data_of(lab)
    first, second, third = data["runs"]
    assert (first["values"], first["gpu_percent"]) == ({"lr": "0.5"}, None)
    assert (second["gpu_percent"], second["memory_mib"]) == (80, 7)
    assert (third["state"], third["last_line"]) == ("failed", "no 0.01")
    assert {run["devices"][0]["device"] for run in data["runs"]} == {"cuda0", "cuda1"}
    assert states_of(data_of(lab, f"{data['id']}.3")) == ["failed"]


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser, jobs, tmp_path):
    """Opens a job's page, and returns a function that finds its elements."""

    def show(*job):
        jobs.succeed("report", *job, "-o", tmp_path / "page.html")
        browser.get((tmp_path / "page.html").as_uri())
        return lambda selector: browser.find_elements("css selector", selector)

    yield show
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


@pytest.mark.full
def test_a_browser_shows_a_long_job_in_light_and_dark(browser, show, tmp_path):
    find = show(write_long_job(tmp_path / "job"))
    assert "2.0% to 52%" in find(".tiles")[0].text
    bars = find("#timeline .bar")
    assert [bar.text for bar in bars] == ["0: failed", "1: failed", "2: succeeded"]
    assert bars[0].size["width"] / bars[1].size["width"] == pytest.approx(1.5, rel=0.02)
    assert find(".stacks")[0].text == STACKS.strip()
    assert [cell.text for cell in find("#waits td")] == [
        "rank 5 on node0 (cuda5)",
        "__getitem__ (data.py:88)",
        "all_reduce (train.py:141)",
        "1h 0m",
        "10%",
    ]
    find(".mark")[0].click()
    assert "Seemed hung" in find("#tip")[0].text

    find(".buttons button")[-1].click()
    pixel = "return [...arguments[0].getContext('2d').getImageData(480, arguments[1], 1, 1).data]"
    (canvas,) = find("canvas")
    assert (
        browser.execute_script(pixel, canvas, 4)[3]
        > 3 * browser.execute_script(pixel, canvas, 5)[3]
    )
    browser.execute_script("arguments[0].scrollIntoView()", canvas)
    canvas.click()
    assert find("#tip")[0].text.startswith(("rank 7 on node0", "rank 8 on node1"))  # the middle
    assert find("path.chosen")[0].get_attribute("d").startswith("M0.0 ")

    for scheme, is_dark in ("dark", True), ("light", False):
        set_scheme(browser, scheme)
        red = re.search(r"\d+", find("body")[0].value_of_css_property("background-color"))[0]
        assert (int(red) < 128) == is_dark


@pytest.mark.full
def test_a_browser_shows_markup_as_text(launcher, show):
    fail_once(launcher, MARKUP)
    (launcher.logs() / "stacks.txt").write_text(MARKUP)
    find = show()
    assert [block.text for block in find("pre")] == [f"bad {MARKUP}", MARKUP]
    assert MARKUP in find("code")[0].text
    assert (find("img"), len(find("script"))) == ([], 2)


@pytest.mark.full
def test_a_browser_shows_the_jobs_of_earlier_releases(show, tmp_path):
    for number, stored in enumerate(OLD_JOBS):
        find = show(shutil.copytree(stored, tmp_path / str(number)))
        assert find("h1")[0].text.startswith(stored.parent.name)
        assert "There are no samples" in find("#timeline")[0].text


@pytest.mark.full
def test_a_browser_sorts_a_sweeps_runs_by_any_column(lab, show):
    run_sweep(lab)
    find = show()
    assert [label.text for label in find("#use .label")][1:] == ["head:cuda0", "head:cuda1"]
    assert len(find("#use .bar")) == 3
    for title, order in ("lr", "231"), ("lr", "132"), ("GPU load, mean", "213"):
        next(button for button in find("#runs th button") if button.text == title).click()
        assert "".join(cell.text for cell in find("#runs td:first-child")) == order
