"""Three users share a lab from two hosts, while their queues, agents and hosts are killed.

The users resume what is lost as the notice says, and rerun what has failed. The workers themselves
find out, by locks on files, whether a GPU or a run is in use twice. A seed fixes the jobs and the
kinds of faults, but not which process a fault meets.
"""

import collections
import contextlib
import json
import os
import random
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.launcher import PATIENCE, wait_until, wait_until_gone

GPUS = {"h1": 4, "h2": 4, "h3": 2}
# The options that ask for that many GPUs.
SIZES = [
    *[(1, [])] * 4,
    *((count, [f"--gpus={count}"]) for count in (2, 2, 3, 4, 5, 6, 7, 8)),
    (1, ["-H", "h1", "-D", "cuda0"]),
    (2, ["-H", "h2,h3", "-n1"]),
    (4, ["-H", "h1,h2", "-n2"]),
]

# Its arguments are the board, the run's name and its length. When told to stop, it takes a moment,
# as for a checkpoint. Its children leave the locks to it.
WORKER = """
cd "$0"; umask 0; mkdir -p "run_$1"
attempt="$PLATOON_JOB_ID/$TORCHELASTIC_RESTART_COUNT"
own="run_$1/$PLATOON_JOB_ID-$TORCHELASTIC_RESTART_COUNT-"
gpu="$(hostname):$PLATOON_DEVICE"
exec 8>>"$gpu" 9>>"$own$RANK"
flock -n 8 || echo "$gpu is booked twice, now by $1 ($attempt)" >>violations
flock -n 9 || echo "rank $RANK of $1 ($attempt) runs twice" >>violations
for other in "run_$1"/*; do
  case $other in "$own"*) continue; esac
  flock -ns -E99 "$other" true 8>&- 9>&-
  [ $? != 99 ] || echo "$1 ($attempt) runs beside $other" >>violations
done
echo "start $1 $attempt $gpu" >>events
trap 'sleep 0.5 8>&- 9>&-; exit 1' TERM
sleep "$2" 8>&- 9>&- &
wait $! && echo "done $1 $attempt $gpu" >>events
"""


def processes(matches):
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if matches(folder):
                found.append(int(folder.name))
    return sorted(found)


def kill(pids, number=signal.SIGKILL):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


class Faults:
    KINDS = ("queue", "agent", "keeper", "host", "queue", "agent", "job process", "desk")

    def __init__(self, lab, seed):
        self.lab = lab
        self.random = random.Random(seed)
        self.struck = collections.Counter()

    def victims(self, kind):
        def matches(process):
            if process.stat().st_uid == 0:
                return False
            if kind == "job process":
                return (process / "cmdline").read_bytes().endswith(b"--queued-job\0")
            return (process / "comm").read_text() == f"platoon-{kind}\n"

        return processes(matches)

    def reboot(self, name):
        host = self.lab.cluster.hosts[name]
        network = os.readlink(f"/proc/{host.sshd.pid}/ns/net")

        def is_there(process):
            is_listener = process.name == str(host.sshd.pid)
            return not is_listener and os.readlink(process / "ns/net") == network

        host.unplug()
        # All are stopped first, so that none lives to tell of another's death.
        stopped = set()
        while further := set(processes(is_there)) - stopped:
            kill(further, signal.SIGSTOP)
            stopped |= further
        kill(stopped)
        wait_until_gone(stopped)
        time.sleep(self.random.uniform(0, 1.5))
        host.plug_in()

    def strike(self, count):
        kinds = self.random.sample(self.KINDS * (count // len(self.KINDS)), count)
        for kind in kinds:
            time.sleep(self.random.uniform(0, 1))
            if kind in ("host", "desk"):
                self.reboot("desk" if kind == "desk" else self.random.choice(list(GPUS)))
            elif victims := self.victims(kind):
                kill([victims[int(self.random.random() * len(victims))]])
            else:
                continue
            self.struck[kind] += 1


class Colleague:
    """One user's work from one launcher's host."""

    def __init__(self, lab, name, host, member, seed):
        self.lab = lab
        self.name = f"{name}-{host}"
        self.host = host
        self.member = member
        self.random = random.Random(f"{seed} {self.name}")
        self.accepted = {}  # the number of GPUs of each run
        self.launches = 0
        self.resumed = 0

    def launch(self):
        self.launches += 1
        name = f"{self.name}-{self.launches}"
        gpus, options = self.random.choice(SIZES)
        options = [*options, f"--max-restarts={self.random.choice([0, 0, 1])}"]
        command, runs = ["submit"], [name]
        if self.random.random() < 0.3:
            count = self.random.randint(2, 5 if gpus <= 2 else 2)
            command = ["sweep", "--detach", f"--each=n=1..{count}"]
            runs = [f"{name}-{n}" for n in range(1, count + 1)]
            name += "-{n}"
        length = f"{self.random.uniform(0.1, 0.7):.2f}"
        program = ["--name", name, "--", "sh", "-c", WORKER, self.lab.board, name, length]
        result = self.member.run(*command, *options, *program)
        if result.code == 0:
            self.accepted |= dict.fromkeys(runs, gpus)
        else:
            # A fault has hit the command, its queue, or the queue's first login.
            assert result.code < 0 or result.code == 3, result.err

    def records(self):
        """Of its jobs, its sweeps and their runs."""
        found = []
        for folder, _, files in os.walk(self.member.folder / "PLATOON_LOGS"):
            if "job.json" in files:
                found.append(json.loads(Path(folder, "job.json").read_text()))
        return [record for record in found if record["launcher_host"] == self.host]

    def successes(self):
        return [r for r in self.records() if r["state"] == "succeeded" and not r.get("sweep")]

    def resume(self):
        if notice := re.search("to resume: platoon (.*)", self.member.run("ps").err):
            self.resumed += 1
            self.member.run(*notice[1].split())
        submissions = Path(self.member.env["HOME"], ".local/state/platoon/submissions")
        for record in self.records():
            has_rerun = (submissions / f"{record['id']}.next").is_symlink()
            if record["state"] == "failed" and not record.get("run") and not has_rerun:
                self.member.run("rerun", record["id"])

    def work(self, launches, faults):
        for _ in range(launches):
            self.launch()
            self.resume()
            time.sleep(self.random.uniform(0, 2))
        left, deadline = None, 0
        while True:
            is_calm = faults.done()
            self.resume()
            before, left = left, self.accepted.keys() - {r["name"] for r in self.successes()}
            if is_calm and not left:
                return
            if not is_calm or left != before:
                deadline = time.monotonic() + PATIENCE
            assert time.monotonic() < deadline, f"{left} are left:\n{self.member.run('ps').out}"
            time.sleep(0.2)

    def check(self, events):
        successes = self.successes()
        assert max(collections.Counter(r["name"] for r in successes).values(), default=1) == 1
        for record in successes:
            name, attempt = record["name"], f"{record['id']}/{record['attempt']}"
            own = [event for event in events if event[1] == name]
            gpus = {gpu for what, _, by, gpu in own if (what, by) == ("done", attempt)}
            assert len(gpus) == self.accepted.get(name, len(gpus)), own
            assert own[-1][2] == attempt, f"{name} ran again after its success"


def set_up_board(lab):
    for name in ("events", "violations"):
        (lab.board / name).touch()
        (lab.board / name).chmod(0o666)


def play(lab, seed, launches, faults):
    lab.equip(**GPUS)
    lab.cluster.add("desk")
    lab.launcher.env["PLATOON_HOST_TIMEOUT"] = "3"
    set_up_board(lab)
    ada, bo, cy = map(lab.add_user, ("ada", "bo", "cy"))
    colleagues = [
        Colleague(lab, "ada", "head", ada, seed),
        Colleague(lab, "bo", "desk", bo.on("desk"), seed),
        Colleague(lab, "cy", "head", cy, seed),
        Colleague(lab, "cy", "desk", cy.on("desk"), seed),
    ]
    chaos = Faults(lab, seed)
    with ThreadPoolExecutor(1 + len(colleagues)) as pool:
        striking = pool.submit(chaos.strike, faults)
        working = [pool.submit(one.work, launches, striking) for one in colleagues]
        for task in (striking, *working):
            task.result()

    assert (lab.board / "violations").read_text() == ""
    events = [line.split() for line in (lab.board / "events").read_text().splitlines()]
    for colleague in colleagues:
        colleague.check(events)
    runs = sum(len(one.accepted) for one in colleagues)
    attempts = len({attempt for _, _, attempt, _ in events})
    resumed = sum(one.resumed for one in colleagues)
    print(f"{runs} runs in {attempts} attempts, {resumed} notices, struck {dict(chaos.struck)}")
    assert runs >= launches
    return resumed


def test_the_workers_notice_a_gpu_and_a_run_that_are_in_use_twice(lab):
    lab.equip(head=1)
    set_up_board(lab)
    job = ["-D", "cuda0", "--", "sh", "-c", WORKER, lab.board, "twin"]
    first = lab.succeed("run", "--detach", *job, PATIENCE).out.strip()
    wait_until((lab.board / "events").read_text)
    lab.succeed("run", *job, 0)
    found = (lab.board / "violations").read_text()
    assert "head:cuda0 is booked twice" in found
    assert f"runs beside run_twin/{first}" in found


def test_no_gpu_is_booked_twice_and_no_accepted_run_is_lost(lab):
    play(lab, seed=0, launches=3, faults=8)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(1, 1 + int(os.environ.get("CHAOS_SEEDS", 3))))
def test_the_same_for_longer(lab, seed):
    assert play(lab, seed, launches=15, faults=48) > 0
