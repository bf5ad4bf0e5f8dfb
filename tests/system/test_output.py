"""Workers' output, on the launcher's streams and in the logs."""

import os
import re
import signal
import subprocess

import pytest

from support.launcher import PATIENCE, parent_of, python, wait_until, wait_until_gone
from support.memory import peak_megabytes_in, status_of


def peak_megabytes(worker):
    """Of the launcher: its job process and its front end."""
    job_process = parent_of(parent_of(parent_of(worker)))
    return peak_megabytes_in(status_of(job_process, parent_of(job_process)))


def test_each_stream_keeps_to_its_own_and_platoon_speaks_on_standard_error(launcher):
    result = launcher.succeed("--cpu", "--", "sh", "-c", "echo out; printf 'no newline' >&2")
    host = os.uname().nodename
    assert result.out == f"[{host}:0] out\n"
    started, last = result.err.splitlines()
    assert started.startswith(f"platoon: starting 1 worker on {host}; logs in ")
    assert last == f"[{host}:0] no newline"


def test_lines_stay_whole_however_they_are_written(launcher):
    script = """
import os, random
rank = os.environ["RANK"]
random.seed(rank)
data = ((rank + "é") * 500 + "\\n").encode() * 300 + (rank * 1_000_000 + "\\n").encode()
while data:
    data = data[os.write(1, data[:random.randint(1, 5000)]):]
"""
    result = launcher.succeed("--cpu", "-n", "4", *python(script))
    for rank in range(4):
        assert result.lines_of(rank) == [f"{rank}é" * 500] * 300 + [str(rank) * 1_000_000]
    assert result.out.count("\n") == 4 * 301


def test_logs_are_exact_copies(launcher):
    data = bytes(range(256)) * 1000 + b"\r\n\r\xc3"
    (launcher.folder / "data").write_bytes(data)
    launcher.succeed("--cpu", "--", "sh", "-c", "cat data; head -c 1000 data >&2")
    assert (launcher.logs() / "worker_cpu0.out").read_bytes() == data
    assert (launcher.logs() / "worker_cpu0.err").read_bytes() == data[:1000]
    assert re.fullmatch(r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d", os.readlink(launcher.logs()))


def test_output_is_shown_while_the_worker_runs(launcher):
    script = "printf 'line\\n 10%%\\r'; exec sleep infinity"
    job = launcher.start("--cpu", "--", "sh", "-c", script)
    assert re.fullmatch(r"\[.*:0\] line\n\[.*:0\]  10%\r", job.wait_for("10%\r"))


def test_a_bar_that_returns_before_its_text_is_shown_at_once_and_once(launcher):
    # As tqdm writes. The first write ends inside a character.
    script = r"""printf '\r1 \342\226'; echo cut >&2; read -r _ < go
    printf '\210'; read -r _ < again; printf '\r2\n'"""
    for name in ("go", "again"):
        os.mkfifo(launcher.folder / name)
    job = launcher.start("--cpu", "--", "sh", "-c", script)
    job.wait_for("cut\n", stream="stderr")
    (launcher.folder / "go").write_text("\n")
    job.wait_for("1 █\r")
    (launcher.folder / "again").write_text("\n")
    assert job.finish().out == "[head:0] 1 █\r[head:0] 2\n"


def test_several_hosts_get_a_folder_each_and_a_shared_device_adds_the_rank(launcher, cluster):
    cluster.add("h1", "h2")
    launcher.succeed("-H", "h1,h2", "-D", "cpu0,cpu1,cpu0", "--", "printenv", "RANK")
    logs = launcher.logs()
    assert {str(path.relative_to(logs)): path.read_text() for path in logs.glob("*/*.out")} == {
        "h1/worker_cpu0_rank0.out": "0\n",
        "h1/worker_cpu1.out": "1\n",
        "h1/worker_cpu0_rank2.out": "2\n",
        "h2/worker_cpu0_rank3.out": "3\n",
        "h2/worker_cpu1.out": "4\n",
        "h2/worker_cpu0_rank5.out": "5\n",
    }


def test_the_record_has_plan_and_outcome_and_no_environment_value(launcher):
    options = ["--cpu", "-n", "2", "--name", "trial", "-e", "TOKEN=secret-one"]
    launcher.succeed(*options, "--", "true", "x", b"\xff", env={"KEY": "secret-two"})
    record = launcher.record()
    assert (record["format_version"], record["name"], record["state"]) == (1, "trial", "succeeded")
    assert (record["program"], record["arguments"]) == ("true", ["x", "\ufffd"])
    assert record["outcome"]["exit_code"] == 0
    workers = record["hosts"][0]["workers"]
    assert [(w["rank"], w["device"], w["exit_code"], w["stdout"]) for w in workers] == [
        (0, "cpu0", 0, "worker_cpu0.out"),
        (1, "cpu1", 0, "worker_cpu1.out"),
    ]
    events = launcher.events()
    assert {event["format_version"] for event in events} == {1}
    assert [event["event"] for event in events] == (
        ["job_started", "host_connected"] + ["worker_started"] * 2 + ["worker_ended"] * 2
    ) + ["job_ended"]
    for path in launcher.logs().iterdir():
        assert "secret" not in path.read_text()


def test_a_log_folder_that_cannot_be_made_starts_nothing(launcher):
    launcher.write("file", "")
    result = launcher.run("--cpu", "--log-dir", "file/logs", "--", "touch", "started")
    assert result.code == 3
    assert "--log-dir" in result.err
    assert not (launcher.folder / "started").exists()


def test_a_dry_run_writes_nothing(launcher):
    assert "far" in launcher.succeed("--dry-run", "-H", "far", "--", "missing").out
    assert not list(launcher.folder.iterdir())


def test_a_closed_pipe_ends_the_job_as_it_would_any_program(launcher):
    job = launcher.start("--cpu", "--", "yes")
    job.wait_for("y\n")
    job.process.stdout.close()
    assert job.process.wait() == -signal.SIGPIPE
    assert launcher.record()["outcome"]["signal"] == "SIGPIPE"


def test_a_stalled_reader_holds_up_neither_a_failure_nor_a_stop(launcher):
    # Rank 0 writes until the stall has reached back to its own pipe. Only then does rank 1 fail.
    script = """
import os, select, signal
if os.environ["RANK"] == "1":
    open("go").read()
    os._exit(7)
os.set_blocking(1, False)
while select.select([], [1], [], 0.5)[1]:
    os.write(1, b"flood\\n" * 500)
with open("stalled", "w") as note:
    note.write(str(os.getpid()))
signal.pause()
"""
    os.mkfifo(launcher.folder / "go")
    os.mkfifo(launcher.folder / "stalled")
    job = launcher.start("--cpu", "-n", "2", *python(script))
    flooder = int((launcher.folder / "stalled").read_text())
    assert peak_megabytes(flooder) < 100

    (launcher.folder / "go").write_text("")
    wait_until_gone([flooder])
    job.process.terminate()
    assert job.process.wait() == -signal.SIGTERM
    assert launcher.record()["outcome"]["failures"][0]["rank"] == 1


@pytest.mark.parametrize("last_words", [0, 40 << 20])
def test_a_stalled_reader_delays_neither_the_news_nor_a_restart(launcher, jobs, last_words):
    script = """
import os, select, signal, sys
if os.environ["TORCHELASTIC_RESTART_COUNT"] == "1":
    sys.exit(0)
if os.environ["RANK"] == "1":
    open("stalled").read()
    os._exit(7)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
os.set_blocking(1, False)
written = 0
while select.select([], [1], [], 0.5)[1]:
    written += os.write(1, b"x" * 3999 + b"\\n")
open("stalled", "w").close()
signal.sigwait([signal.SIGTERM])
os.set_blocking(1, True)
written += sys.stdout.buffer.write((b"x" * 1023 + b"\\n") * (int(sys.argv[1]) >> 10))
open("written", "w").write(str(written))
"""
    os.mkfifo(launcher.folder / "stalled")
    options = ["--cpu", "-n", "2", "--max-restarts", "1", "--grace", "60"]
    job = launcher.start(*options, "--notify", "touch $PLATOON_EVENT", *python(script), last_words)
    wait_until((launcher.folder / "job_ended").exists)
    assert (launcher.folder / "restart").exists()
    assert "exited with code 7" in (launcher.logs() / "launcher.log").read_text()
    assert jobs.ps("latest")["state"] == "succeeded"

    result = job.finish()
    written = int((launcher.folder / "written").read_text())
    assert (result.code, (launcher.logs() / "worker_cpu0.out").stat().st_size) == (0, written)
    alone = re.search(r"(\d+) bytes of the last output went to the logs alone", result.err)
    assert bool(alone) == bool(last_words)
    shown = sum(len(line) + 1 for line in result.lines_of(0))
    # Platoon ends a line that a gap has cut.
    assert shown + (int(alone[1]) if alone else 0) in (written, written + 1)


def test_a_stalled_reader_does_not_keep_a_job_that_platoon_stop_has_ended(launcher, jobs):
    job = launcher.start("--cpu", "--", "yes")
    job.wait_for("\n")
    log = launcher.logs() / "worker_cpu0.out"
    wait_until(lambda: log.stat().st_size > 1 << 20)
    jobs.succeed("stop")
    assert job.process.wait(PATIENCE) == -signal.SIGTERM


def test_a_reader_that_pauses_part_of_the_way_is_no_hang(launcher, jobs):
    def wait_for_silence(seconds):
        """Returns how long the worker's output has stood still, once that is over `seconds`."""

        def silence(description):
            return max((one["silent_seconds"] or 0 for one in description["workers"]), default=0)

        return silence(jobs.wait_until("latest", lambda now: silence(now) > seconds))

    options = ["--cpu", "--stall-timeout", "1", "--host-timeout", "3"]
    job = launcher.start(*options, "--", "sh", "-c", f"yes {'x' * 3999} | head -n 1000")
    job.wait_for("\n", stream="stderr")
    held_back = wait_for_silence(0.5)
    # Enough to shorten the launcher's queue, and too little to empty it.
    job.wait_for("\n", 200)
    # A hang would be reported within the stall timeout and two heartbeats.
    wait_for_silence(held_back + 2.5)
    result = job.finish()
    assert (result.code, len(result.lines_of(0))) == (0, 1000), result.err


@pytest.mark.parametrize(
    ("workers", "size", "source"),
    [
        pytest.param(1, 150 << 20, "cat /dev/zero", id="a line with no end"),
        pytest.param(64, 2 << 20, "cat /dev/zero", id="many lines with no end"),
        pytest.param(1, 10**9, f"yes {'x' * 79}", id="1 GB", marks=pytest.mark.full),
    ],
)
def test_a_flood_reaches_the_logs_in_little_memory(launcher, workers, size, source):
    script = f"{source} | head -c {size}; echo pid $$ >&2; exec sleep infinity"
    options = ["--cpu", "-n", workers]
    job = launcher.start(*options, "--", "sh", "-c", script, stdout=subprocess.DEVNULL)
    said = job.wait_for("\n", workers + 1, stream="stderr")
    assert peak_megabytes(int(said.split()[-1])) < 100
    job.process.terminate()
    job.finish()
    logs = list(launcher.logs().glob("*.out"))
    assert [log.stat().st_size for log in logs] == [size] * workers
    for log in logs:
        log.unlink()


@pytest.mark.full
def test_prefixes_cost_no_memory_while_the_reader_is_stalled(launcher):
    script = "timeout 2 yes ''; [ $RANK != 0 ] || echo $$ > stalled; exec sleep infinity"
    os.mkfifo(launcher.folder / "stalled")
    job = launcher.start("--cpu", "-n", "32", "--", "sh", "-c", script)
    assert peak_megabytes(int((launcher.folder / "stalled").read_text())) < 100
    job.process.terminate()
    assert job.process.wait() == -signal.SIGTERM


def test_output_that_cannot_be_written_is_reported_and_the_job_goes_on(launcher):
    with open("/dev/full", "w") as full:
        result = launcher.succeed("--cpu", "--", "echo", "kept", stdout=full)
    assert "cannot write to standard output: No space left on device" in result.err
    assert (launcher.logs() / "worker_cpu0.out").read_text() == "kept\n"


def test_a_closed_standard_output_is_no_obstacle(launcher):
    launcher.succeed("-c", '"$0" --cpu -- echo kept >&-', launcher.program, program="sh")
    assert (launcher.logs() / "worker_cpu0.out").read_text() == "kept\n"


def test_a_full_log_disk_costs_counted_bytes_and_hides_no_failure(launcher, request):
    disk = launcher.folder / "PLATOON_LOGS"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", disk], check=True)
    request.addfinalizer(lambda: subprocess.run(["umount", "--lazy", disk], check=True))
    os.mkfifo(launcher.folder / "room")
    script = "yes | head -c 999996; echo all; read -r _ < room; echo more; exit 6"
    job = launcher.start("--cpu", "--", "sh", "-c", script)
    job.wait_for("all\n")
    subprocess.run(["mount", "-o", "remount,size=1m", disk], check=True)
    (launcher.folder / "room").write_text("\n")
    result = job.finish()
    assert result.code == 1
    assert "No space left on device; the job goes on" in result.err
    assert "exited with code 6" in result.err
    lost = int(re.search(r"warning: (\d+) bytes could not be written to .*out", result.err)[1])
    kept, gap, rest = (launcher.logs() / "worker_cpu0.out").read_text().partition("\nplatoon: ")
    assert len(kept) + lost == 1_000_000
    assert gap + rest == f"\nplatoon: {lost} bytes are missing here\nmore\n"
