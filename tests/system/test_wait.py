"""`platoon wait` and `stop --all`, and how `ps`, `logs` and `attach` take a queued job."""

import json
import signal
import subprocess

from support.launcher import wait_until


def test_wait_reports_each_end_as_it_comes_and_succeeds_only_if_all_do(lab):
    lab.equip(head=1)
    first, second = lab.submit("first"), lab.submit("second")
    waiting = lab.start("wait", "--json", "second", first[:6], "first")
    lab.end("first")
    waiting.wait_for(f"first ({first}) succeeded", stream="stderr")
    assert waiting.process.poll() is None
    lab.end("second", code=7)
    result = waiting.finish()
    assert (result.code, "exited with code 7" in result.err) == (1, True)
    ends = [(job["id"], job["state"]) for job in json.loads(result.out)]
    assert ends == [(second, "failed"), (first, "succeeded")]
    assert lab.succeed("wait", "first").out == ""


def test_wait_ends_when_the_queue_dies_and_stop_all_gives_the_jobs_up(lab):
    lab.equip(head=1)
    lab.succeed("run", "--name=over", "--", "true")
    lab.submit("first"), lab.submit("second")
    interrupted, waiting = (lab.start("wait", "over", "first", "second") for _ in range(2))
    for command in interrupted, waiting:
        command.wait_for("succeeded", stream="stderr")
    interrupted.process.send_signal(signal.SIGINT)
    assert (interrupted.finish().code, lab.ps("second")["state"]) == (-signal.SIGINT, "queued")
    lab.kill_queues()
    result = waiting.finish()
    assert (result.code, "is lost" in result.err) == (1, True)
    assert "giving up the lost job second" in lab.succeed("stop", "--all").err
    assert lab.succeed("ps").err == ""


def test_stop_all_lets_nothing_start_meanwhile(lab):
    lab.equip(head=3)
    lab.detach("direct", "--gpus=1")
    lab.submit("running")
    lab.succeed("sweep", "--detach", "--each=n=1..3", *lab.job("r{n}"))
    lab.submit("large", "--gpus=3"), lab.submit("small"), lab.submit("next", "--after=small")
    wait_until(lambda: len(lab.started()) == 3)
    assert lab.succeed("stop", "--all").err == "platoon: stopping 6 jobs\n"
    listed = lab.ps("--all")
    assert [job["state"] for job in listed] == ["stopped"] * 9
    assert {job["name"] for job in listed if job["launcher_pid"]} == {"direct", "running", "r1"}
    assert "no running or queued job" in lab.succeed("stop", "--all").err


def test_ps_says_why_a_job_waits(lab):
    lab.equip(head=1)
    first = lab.submit("first")
    second = lab.succeed("submit", "--after=first", "--", "echo", "a b").out.strip()
    reason = f"the job first ({first}) to succeed"
    _, row, note, _ = lab.succeed("ps").out.splitlines()[:4]
    assert row.split(None, 7) == [second, "echo", "queued", "-", "-", "-", "-", "echo 'a b'"]
    assert note == f"  waits for {reason}"
    assert f"ago, and waits for {reason}\n" in lab.succeed("ps", second).out
    job = lab.ps()[0]
    assert (job["waits_for"], job["started_at"], job["launcher_pid"]) == (reason, None, None)
    assert lab.record(second)["waits_for"] == reason
    assert "is queued" in lab.succeed("logs", second).err
    lab.succeed("stop", second)
    assert " before it started\n" in lab.succeed("ps", second).out


def test_followers_of_a_queued_job_wait_for_its_start_and_miss_nothing(lab):
    lab.equip(head=1)
    lab.submit("first")
    lab.succeed("submit", "--stdin=0", "--", "sh", "-c", "seq 30; head -1; exit 1")
    logs = lab.start("logs", "sh", "-f", "--tail=1")
    attached = lab.start("attach", "sh", stdin=subprocess.PIPE)
    attached.process.stdin.write(b"31\n")
    attached.process.stdin.flush()
    for follower in logs, attached:
        follower.wait_for("is queued", stream="stderr")
    lab.end("first")
    for follower, code in (logs, 0), (attached, 1):
        result = follower.finish()
        assert (result.code, result.lines_of(0)) == (code, [str(n) for n in range(1, 32)])
