"""`platoon stacks`: reading real workers of every kind, and harming none."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from support.hangs import build_mpi_program, marked_line
from support.hosts import run
from support.launcher import python, wait_until
from support.virtual_machine import boot_command

STUCK = """\
import ctypes, multiprocessing, os, signal, sys, threading
def load(password):
    print("ready", flush=True)
    signal.pause()
def train():
    print("ready", flush=True)
    ctypes.PyDLL(None).pause()  # holds the GIL
threading.Thread(target=signal.pause, daemon=True).start()
if os.environ["RANK"] == "1":
    loader = multiprocessing.Process(target=load, args=("hunter2",))
    loader.start()
    loader.join()
train()
"""

# Counts its signals, and fails at the first call that a look disturbs.
DELICATE = r"""
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>
static volatile long received;
static void count(int signal) { received += signal != 0; }
int main(void) {
  const int poll = epoll_create(1);
  struct epoll_event event;
  signal(SIGURG, count);
  puts("ready");
  fflush(stdout);
  for (long sent = 0; access("enough", F_OK) != 0;) {
    for (int i = 0; i < 30000; ++i) sent += raise(SIGURG) == 0;
    if (epoll_wait(poll, &event, 1, 1) != 0 || sent != received) return 1;
  }
}
"""


def start(jobs, ranks, command, *options, word="ready"):
    job = jobs.detach("-n", ranks, *options, command=command)
    follower = jobs.start("logs", "-f", job)
    follower.wait_for(word, ranks * (2 if "-H" in options else 1))
    follower.process.kill()
    return job


def stacks(jobs, job, *options):
    return json.loads(jobs.succeed("stacks", job, "--json", *options).out)


def places(stack):
    return [f"{frame['function']}:{frame['line']}" for frame in stack["frames"] if frame["own"]]


def settled(jobs, job, text, *options):
    """The stacks, once the workers have come to where they stay."""
    seen = []
    wait_until(lambda: seen.append(jobs.succeed("stacks", job, *options).out) or text in seen[-1])
    return seen[-1]


def test_equal_stacks_are_merged_and_the_odd_rank_comes_first(launcher, jobs):
    launcher.write("train.py", STUCK)
    job = start(jobs, 4, ["--", "sh", "-c", "python3 -I train.py; true"])
    settled(jobs, job, "> load (train.py:4)")
    text = settled(jobs, job, "ranks 0, 2-3 on head\n  > train (train.py:7)\n")
    assert text.startswith("rank 1 on head (pid ")
    assert text.index("load (train.py:4)") < text.index("ranks 0, 2-3")
    assert "outside your code: 8." in text
    assert "libc" not in text

    whole = jobs.succeed("stacks", job, "--rank", "1", "--native").out
    assert "pause (libc.so.6)\n  > load (train.py:4)\n    BaseProcess.run (process.py:" in whole
    assert "rank 0" not in whole
    found = stacks(jobs, job, "--native")
    assert (found["format_version"], found["summary"]) == (1, None)
    scripts = {tuple(s["ranks"]): places(s) for s in found["stacks"] if s["role"] == "script"}
    assert scripts == {(1,): ["<module>:12"], (0, 2, 3): ["train:7", "<module>:13"]}
    assert "hunter2" not in whole + json.dumps(found)


@pytest.mark.parametrize("flags", ["-O0", "-O2"])
def test_an_mpi_program_gets_native_stacks_with_lines(launcher, jobs, flags):
    program = build_mpi_program(launcher.folder, "mpich", flags)
    job = start(jobs, 2, ["--", program, "step", "blocked_file"], word="training")
    stuck = marked_line("with_mpi.c", "at: blocked_file")
    waiting = marked_line("with_mpi.c", "waits: all_reduce")
    text = settled(jobs, job, f"({stuck}); rank 0 waits for it in MPI_Allreduce ({waiting})\n")
    assert text.startswith("rank 1 on head is in load_batch ")
    assert f"  > load_batch ({stuck})\n  > main (with_mpi.c:" in text


def test_the_launcher_sends_the_readers_to_hosts_that_lack_them(launcher, jobs, cluster, build_dir):
    launcher.write("train.py", STUCK)
    cache = cluster.home / ".cache/platoon"
    _, full = cluster.add("h1", "h2")
    cache.mkdir(parents=True)
    full.hide(cache)
    job = start(jobs, 1, ["--", "python3", "train.py"], "-H", "h1,h2")
    # h2 has no room to keep them.
    full.run("mount", "-o", "remount,size=5m", cache)
    assert "rank 0 on h1" in settled(jobs, job, "rank 1 on h2, process python3")
    wait_until(lambda: list(cache.glob("*/platoon-stacks")) and list(cache.glob("*/py-spy")))
    assert (
        next(cache.glob("*/py-spy")).read_bytes()
        == (build_dir / "libexec/platoon/py-spy").read_bytes()
    )


def test_looking_neither_interrupts_a_call_nor_loses_a_signal(launcher, jobs):
    run("gcc", "-g", launcher.write("delicate.c", DELICATE), "-o", launcher.folder / "delicate")
    job = start(jobs, 2, ["--", "./delicate"])
    seen = ""
    for _ in range(60):
        seen += jobs.succeed("stacks", job).out
    assert "main (delicate.c:" in seen
    launcher.write("enough", "")
    jobs.succeed("wait", job)


def test_looking_cuts_no_long_write_short(launcher, jobs):
    script = """if True:
        import os, subprocess
        pipe = subprocess.Popen("cat", stdin=-1, stdout=subprocess.DEVNULL, bufsize=0).stdin
        print("ready")
        while not os.path.exists("enough"): assert pipe.write(bytes(1 << 26)) == 1 << 26"""
    job = start(jobs, 2, python(script))
    for _ in range(2):
        assert jobs.ps(job)["state"] == "running"
    launcher.write("enough", "")
    jobs.succeed("wait", job)


def test_a_stopped_worker_is_read_and_stays_stopped(jobs):
    job = start(jobs, 1, python("import signal; print('ready'); signal.pause()"))
    pid = jobs.ps(job)["workers"][0]["pid"]
    os.kill(pid, signal.SIGSTOP)
    assert "  > <module> (<string>:1)" in settled(jobs, job, "stopped by a signal")
    assert jobs.ps(job)["workers"][0]["state"] == "suspended"


def test_a_process_that_cannot_be_read_says_why(lab):
    lab.equip(h1=1)
    user = lab.add_user("ada")
    script = "import ctypes, signal; ctypes.CDLL(None).prctl(4, 0); signal.pause()"  # not dumpable
    job = user.succeed("run", "--detach", "--", "/usr/bin/python3", "-c", script).out.strip()
    assert "run it as your own user" in settled(user, job, "the kernel forbids reading it")
    user.succeed("stop", job)


def test_without_py_spy_the_native_stacks_remain(launcher, jobs, build_dir, tmp_path):
    for folder in ("bin", "libexec"):
        shutil.copytree(
            build_dir / folder, tmp_path / "lean" / folder, ignore=shutil.ignore_patterns("py-spy")
        )
    launcher.program = tmp_path / "lean/bin/platoon-launcher"
    job = start(jobs, 1, python("import signal; print('ready'); signal.pause()"))
    assert "run `pip install py-spy`" in settled(jobs, job, "pause (libc.so.6)")


def test_a_host_that_does_not_answer_holds_up_no_other(jobs, cluster):
    _, cut_off = cluster.add("h1", "h2")
    job = start(
        jobs,
        1,
        python("import signal; print('ready'); signal.pause()"),
        "-H",
        "h1,h2",
        "--host-timeout",
        "1m",
    )
    cut_off.unplug()
    text = jobs.succeed("stacks", job).out
    assert "rank 1 on h2: its host does not answer" in text
    assert "  > <module> (<string>:1)" in text
    cut_off.plug_in()


def test_what_cannot_be_shown_is_explained(launcher, jobs):
    launcher.succeed("--cpu", "-n", 2, "--name", "quick", "--", "true")
    result = jobs.run("stacks", "quick")
    assert (result.code, result.out) == (3, "")
    assert "succeeded" in result.err and "it saved no stacks" in result.err
    result = jobs.run("stacks", "quick", "--rank", "2")
    assert result.code == 2 and "has no rank 2; its last is 1" in result.err


UNDER_YAMA = """
set -e
echo 1 >/proc/sys/kernel/yama/ptrace_scope
cd /tmp; export HOME=/tmp PATH=/tmp/bin:/usr/bin
user="setpriv --reuid=1000 --regid=1000 --clear-groups"
$user platoon run --cpu -n 2 --detach --host-timeout 10m -- sh -c "python3 train.py; true"
until [ "$($user platoon logs | grep -c ready)" = 2 ]; do sleep 1; done
$user libexec/platoon/py-spy dump --nonblocking --pid "$(pgrep -n python3)" || true
$user platoon stacks --native
echo 2 >/proc/sys/kernel/yama/ptrace_scope
$user platoon stacks --rank 0
"""


@pytest.mark.full
def test_an_ordinary_user_reads_wrapped_scripts_and_loaders_under_yama(build_dir, tmp_path):
    files = tmp_path / "files"
    for folder in ("bin", "libexec"):
        shutil.copytree(build_dir / folder, files / folder)
    (files / "train.py").write_text(STUCK)
    command = boot_command("x86_64", "/", files, UNDER_YAMA)
    machine = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=600)
    console = machine.stdout.decode(errors="replace").replace("\r", "")
    print(console)
    assert "Permission Denied" in console  # py-spy by itself
    assert "pause (libc.so.6)\n  > load (train.py:4)" in console
    assert "  > train (train.py:7)" in console
    assert "kernel.yama.ptrace_scope is 2 on its host" in console
