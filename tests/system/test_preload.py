"""--preload: a forked worker is as a cold one, and where it would not be, it starts cold."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from support.gpus import NVIDIA, Gpu
from support.launcher import parent_of, python, still_running, wait_until, wait_until_gone

# Notes each import of itself or of a submodule, with the host.
HEAVY = """
import os
PID = os.getpid()
def note(name):
    with open(os.path.join(os.path.dirname(__file__), "..", "imports"), "a") as file:
        print(name, os.uname().nodename, file=file)
def is_warm():
    return PID != os.getpid()
note("heavy")
"""
LATE = "import heavy, os\nPID = os.getpid()\nheavy.note(__name__)\n"

DESCRIBE = """
import atexit, json, os, resource, signal, subprocess, sys
import heavy

def proc(name):
    with open(f"/proc/self/{name}", errors="replace") as file:
        return file.read()

def stream(file):
    return [file.name, file.encoding, file.errors, file.seekable(), file.line_buffering,
            file.write_through, type(file.buffer).__name__]

def variables(entries):
    changing = ("PLATOON_JOB", "PLATOON_AGENT", "TORCHELASTIC_RUN", "TORCHELASTIC_ERR", "MASTER_P")
    return sorted(entry for entry in entries if not entry.startswith(changing))

print(json.dumps({
    "warm": heavy.is_warm(),
    "argv": [sys.argv, sys.orig_argv, proc("cmdline"), sys.executable],
    "path": sys.path,
    "flags": [repr(sys.flags), sys.warnoptions, sys._xoptions],
    "main": [sorted(globals()), globals().get("__file__"), type(__loader__).__name__,
             __spec__ and __spec__.name, vars(sys.modules["__main__"]) is globals()],
    "python's": variables(map("=".join, os.environ.items())),
    "c's": variables(subprocess.check_output(["env", "-0"], text=True).split("\\0")),
    "kernel's": variables(proc("environ").split("\\0")),
    "streams": [stream(sys.stdin), stream(sys.stdout), stream(sys.stderr), sys.stdin.read()],
    "files": os.listdir("/proc/self/fd"),
    "folder": os.getcwd(),
    "limits": [proc("limits"), os.umask(0), os.nice(0), sorted(os.sched_getaffinity(0))],
    "signals": [line for line in proc("status").split("\\n") if line[3:6] in ("Blk", "Ign", "Cgt")],
    "family": [open(f"/proc/{os.getppid()}/comm").read(), os.getsid(0) == os.getpid()],
}))
"""

WAIT = """
import heavy, os, signal
attempt = os.environ["TORCHELASTIC_RESTART_COUNT"]
print("attempt", attempt, "pid", os.getpid(), "server", heavy.PID, "end")
if attempt == "0":
    signal.pause()
"""


@pytest.fixture
def site(launcher):
    """A folder of installed packages, with `heavy` in it."""
    folder = Path(launcher.env["HOME"], "site-packages")
    (folder / "heavy").mkdir(parents=True)
    (folder / "heavy/__init__.py").write_text(HEAVY)
    (folder / "heavy/late.py").write_text(LATE)
    (folder / "imports").touch()
    launcher.env["PYTHONPATH"] = str(folder)
    return folder


def imports_in(site):
    return (site / "imports").read_text().splitlines()


def start(launcher, script, *options, modules="heavy"):
    launcher.write("train.py", script)
    return launcher.start("--cpu", "--preload", modules, *options, "--", "python3", "train.py")


def pids_of(job, count=1):
    """Of each worker so far, and of its server."""
    found = re.findall(r"pid (\d+) server (\d+) end", job.wait_for(" end", count))
    return [(int(worker), int(server)) for worker, server in found]


@pytest.mark.parametrize(
    "command",
    [
        ["python3", "sub/describe.py", "a b", "", b"\xff", "-c"],
        ["python3", "-OuWerror::ImportWarning", "-X", "utf8", "-m", "sub.describe", "-x"],
        ["python3", "-Bc", DESCRIBE, "one"],
        ["python3", "-P", "sub/describe.py"],
        ["sub/describe.py", "two"],
    ],
    ids=["script", "module", "text", "safe path", "first line"],
)
def test_a_warm_worker_sees_what_a_cold_one_does(launcher, site, command):
    (launcher.folder / "sub").mkdir()
    launcher.write("sub/describe.py", "#!/usr/bin/env python3" + DESCRIBE, executable=True)
    with (site / "heavy/__init__.py").open("a") as file:
        file.write("os.environ['SET_BY_IMPORT'] = '1'\nos.write(2, b'a warning\\n')\n")
    seen = {}
    for modules in ("none", "heavy"):
        with launcher.write("input", "typed\n").open() as typed:
            options = ["--cpu", "-n2", "--stdin=1", f"--preload={modules}"]
            result = launcher.succeed(*options, "--", *command, stdin=typed, umask=0o27)
        assert result.err.count("a warning\n") == 2
        seen[modules] = [json.loads(result.lines_of(rank)[0]) for rank in range(2)]
        assert [one.pop("warm") for one in seen[modules]] == 2 * [modules == "heavy"], result.err
    assert seen["heavy"] == seen["none"]
    assert len(imports_in(site)) == 3


@pytest.mark.parametrize(
    "ending",
    [
        "def fail(): raise ValueError('bad')\nfail()",
        "raise SystemExit(7)",
        "raise KeyboardInterrupt",
        "def broken(:",
        "sys.excepthook = lambda *all: print(traceback.extract_tb(all[2]))\n1 / 0",
        "import threading; threading.Timer(0.05, print, ['late']).start()",
    ],
)
def test_a_warm_worker_ends_as_a_cold_one_does(launcher, site, ending):
    script = f"""import atexit, heavy, sys, traceback
atexit.register(print, "at exit")
unclosed = open(1, "w", closefd=False)
def keep(): return unclosed.write("flushed\\n")
keep()
{ending}"""
    ends = []
    for modules in ("none", "heavy"):
        result = start(launcher, script, modules=modules).finish()
        logs = [path.read_text() for path in sorted(launcher.logs().glob("worker_cpu0.*"))]
        ends.append((result.code, logs, re.findall(r"(?m)^  \|.*", result.err)))
        assert "cold" not in result.err
    assert ends[0] == ends[1]
    assert any(ends[0][1])


def test_multiprocessing_spawns_from_a_warm_worker(launcher, site):
    script = """
import heavy, multiprocessing
class Result: pass
def work(): return Result()
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(heavy.is_warm(), type(pool.apply(work)) is Result)
"""
    result = start(launcher, script, modules="heavy,multiprocessing").finish()
    assert result.lines_of(0) == ["True True"], result.err


def test_ranks_share_no_random_state_and_no_file_position(launcher, site):
    (site / "reader.py").write_text("file = open(__file__, 'rb', buffering=0)\nfile.read(2)\n")
    script = """
import heavy, numpy, random, reader, torch
print(random.random(), numpy.random.rand(), torch.rand(1, dtype=float).item())
print(heavy.is_warm(), reader.file.read(2), torch.get_num_threads())
"""
    options = ["-n2", "-e", "OMP_NUM_THREADS=1"]
    result = start(launcher, script, *options, modules="heavy,reader,torch").finish()
    (first, rest), (second, other_rest) = result.lines_of(0), result.lines_of(1)
    assert rest == other_rest == "True b'le' 1", result.err
    assert len({*first.split(), *second.split()}) == 6


def test_each_warm_worker_has_its_own_gpu_and_cores(launcher, site, hardware):
    first, second = sorted(os.sched_getaffinity(0))[:2]
    hardware.give(*(Gpu(NVIDIA, "Tesla T4", 15360, near_cpus=str(cpu)) for cpu in (second, first)))
    script = "import heavy, os\nprint(heavy.is_warm(), os.environ['PLATOON_DEVICE'], "
    script += "*os.sched_getaffinity(0))"
    result = launcher.succeed("--preload=heavy", *python(script))
    assert result.lines_of(0) + result.lines_of(1) == [
        f"True cuda0 {second}",
        f"True cuda1 {first}",
    ]
    result = launcher.succeed("--preload=heavy", "-e", "OMP_PROC_BIND=true", *python(script))
    assert result.lines_of(0) == [f"False cuda0 {second}"]
    assert "OMP_PROC_BIND binds threads" in result.err


def test_a_warm_worker_reaches_the_pmi_server(launcher, site):
    script = """
import heavy, os
pmi = int(os.environ["PMI_FD"])
for line in (b"cmd=init pmi_version=1 pmi_subversion=1", b"cmd=finalize"):
    os.write(pmi, line + b"\\n")
    print(heavy.is_warm(), os.read(pmi, 999).split()[0].decode())
"""
    result = start(launcher, script, "-n2", "--framework=mpich").finish()
    assert result.lines_of(1) == ["True cmd=response_to_init", "True cmd=finalize_ack"], result.err


def test_restarts_import_nothing_again_and_run_the_edited_script(launcher, site):
    job = start(launcher, "import heavy.late\n" + WAIT, "-n2", "--max-restarts=1")
    (worker, server), (other, _) = pids_of(job, 2)
    assert parent_of(worker) == parent_of(server)
    launcher.write("train.py", "import heavy.late\nprint('late', heavy.late.PID)\n")
    os.kill(worker, signal.SIGKILL)
    result = job.finish()
    assert result.code == 0, result.err
    assert "was killed by SIGKILL" in result.err
    assert result.out.count(f"late {server}\n") == 2
    assert imports_in(site).count("heavy head") == 1
    assert still_running([worker, other, server]) == []


def test_what_a_package_imports_late_is_learned_and_what_the_script_does_is_not(launcher, site):
    for name in ("needed", "unrelated"):
        (site / f"{name}.py").write_text("")
    launcher.write("mine.py", "")
    with (site / "heavy/__init__.py").open("a") as file:
        file.write("def use(): import mine, needed\n")
    script = """
import heavy, sys
print(sorted(sys.modules.keys() & {"mine", "needed", "unrelated"}))
import unrelated
heavy.use()
sys.exit(1)
"""
    assert start(launcher, script, "--max-restarts=1").finish().lines_of(0) == ["[]", "['needed']"]


def test_an_import_is_ended_before_it_starts_cuda_through_pytorch(launcher, site):
    (site / "torch").mkdir()
    (site / "torch/__init__.py").write_text("from . import _C")
    (site / "torch/_C.py").write_text("import heavy\ndef _cuda_init(): heavy.note('cuda')")
    (site / "eager.py").write_text("import torch\ntorch._C._cuda_init()")
    result = start(launcher, "import eager", modules="torch,eager").finish()
    assert "`import eager` starts CUDA" in result.err
    assert (result.code, imports_in(site).count("cuda head")) == (0, 1)


def test_a_spare_is_ready_with_what_the_others_have_learned(launcher, site, cluster):
    h1, _ = cluster.add("h1", "h2")
    options = ["-H", "h1,h2", "--spares=1", "--max-restarts=1"]
    job = start(launcher, "import heavy.late\n" + WAIT, *options)
    ((worker, server),) = pids_of(job)
    wait_until(lambda: "heavy.late h2" in imports_in(site))
    h1.stop()
    os.kill(parent_of(worker), signal.SIGKILL)
    result = job.finish()
    assert result.code == 0, result.err
    assert "attempt 1" in result.out
    assert [line for line in imports_in(site) if "h2" in line] == ["heavy h2", "heavy.late h2"]
    wait_until_gone([worker, server])


@pytest.mark.parametrize(
    "flaw",
    ["os.environ.get('RANK')", "import threading; threading.Timer(99, id).start()", "os.abort()"],
)
def test_a_learned_module_that_does_not_bear_a_fork_is_left_to_the_workers(launcher, site, flaw):
    (site / "heavy/odd.py").write_text(f"import heavy, os\nif not heavy.is_warm(): {flaw}\n")
    script = """
import heavy, os, sys
print(heavy.is_warm(), "heavy.odd" in sys.modules)
import heavy.late, heavy.odd
sys.exit(os.environ["TORCHELASTIC_RESTART_COUNT"] != "2")
"""
    result = start(launcher, script, "--max-restarts=2").finish()
    assert (result.code, result.lines_of(0)) == (0, 3 * ["True False"]), result.err
    assert "cold" not in result.err


def test_a_killed_server_is_replaced(launcher, site):
    job = start(launcher, WAIT, "--max-restarts=1")
    ((worker, server),) = pids_of(job)
    os.kill(server, signal.SIGKILL)
    wait_until(lambda: len(imports_in(site)) == 2)
    os.kill(worker, signal.SIGKILL)
    _, (worker, new_server) = pids_of(job, 2)
    assert new_server not in (worker, server)
    assert job.finish().code == 0


def test_a_stop_lets_the_script_save_and_leaves_nothing(launcher, site):
    script = """
import heavy, os, signal, subprocess, sys
helper = subprocess.Popen(["sleep", "infinity"], start_new_session=True)
signal.signal(signal.SIGTERM, lambda *_: (print("saved", helper.poll()), sys.exit()))
print("pid", helper.pid, "server", heavy.PID, "end")
signal.pause()
"""
    job = start(launcher, script, "--grace=1h")
    (pids,) = pids_of(job)
    job.process.terminate()
    assert job.finish().lines_of(0)[-1] == "saved None"
    assert still_running(pids) == []


def test_a_stop_does_not_wait_for_an_import(launcher, site):
    (site / "stuck.py").write_text("import heavy, signal\nheavy.note(heavy.PID)\nsignal.pause()\n")
    job = start(launcher, "print('ran')", "--grace=1h", modules="stuck")
    wait_until(lambda: len(imports_in(site)) == 2)
    job.process.terminate()
    assert job.finish().out == ""
    assert still_running([imports_in(site)[1].split()[0]]) == []


def test_what_a_warm_worker_has_left_is_found_after_keeper_and_agent_are_killed(launcher, site):
    script = """
import heavy, os, signal
if os.fork() == 0:
    os.setsid()
    print("pid", os.getpid(), "server", heavy.PID, "end")
signal.pause()
"""
    job = start(launcher, script)
    ((helper, server),) = pids_of(job)
    both = [parent_of(server), parent_of(parent_of(server))]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in both:
            os.kill(pid, number)
    assert job.finish().code != 0
    wait_until_gone([helper, server])


def test_stacks_begin_at_the_script(launcher, jobs, site):
    job = start(launcher, WAIT)
    pids_of(job)
    shown = jobs.succeed("stacks", launcher.record()["id"], "--json").out
    assert "train.py" in shown
    assert "/proc/self" not in shown and "<preload" not in shown


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import absent", "`import odd` failed (ModuleNotFoundError: No module named 'absent')"),
        ("import os; os._exit(5)", "the fork server exited with code 5"),
        ("import threading; threading.Timer(99, id).start()", "leaves a thread running"),
        ("import socket; kept = socket.socket(socket.AF_UNIX)", "leaves a socket open"),
        ("import os; os.getenv('LOCAL_RANK')", "odd reads LOCAL_RANK as it loads"),
        ("import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)", "starts CUDA"),
        ("import mine", "loads mine, which is not an installed copy and may be edited"),
        ("import colorsys", "your colorsys.py hides the installed colorsys"),
    ],
)
def test_an_import_that_does_not_bear_a_fork_means_a_cold_start(launcher, site, source, reason):
    if "cuInit" in source:
        driver = (
            "int on; int cuInit() { return !++on; } int cuCtxGetCurrent() { return on ? 0 : 3; }"
        )
        command = ["-shared", "-fPIC", "-o", site / "libcuda.so.1", launcher.write("d.c", driver)]
        launcher.succeed(*command, program="cc")
        launcher.env["LD_LIBRARY_PATH"] = str(site)
    (site / "odd.py").write_text(source)
    (launcher.folder / "src").mkdir()
    os.utime(launcher.write("src/mine.py", ""), (0, 0))
    launcher.write("colorsys.py", "")
    launcher.env["PYTHONPATH"] += f":{launcher.folder}/src"
    script = "import heavy\nprint(heavy.is_warm())"
    result = start(launcher, script, "-n2", modules="heavy,odd").finish()
    assert (result.code, result.out.count("False\n")) == (0, 2), result.err
    assert result.err.count("warning: workers on head start cold, despite --preload: ") == 1
    assert reason in result.err


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (["sh", "-c", "exec python3 train.py"], "sh is not Python, or is a wrapper"),
        (["./python-shim", "train.py"], "python-shim is not Python, or is a wrapper"),
        (["python3", "-x", "train.py"], "Python's option -x needs a process of its own"),
        (["python3", "."], ". is not a file of Python source"),
    ],
)
def test_other_commands_start_cold_and_that_is_said_once(launcher, site, command, reason):
    script = "\nimport heavy\nprint(heavy.is_warm())\nraise SystemExit(1)"
    launcher.write("train.py", script)
    launcher.write("__main__.py", script)
    launcher.write("python-shim", '#!/bin/sh\nexec python3 "$@"\n', executable=True)
    result = launcher.run("--cpu", "--preload=heavy", "--max-restarts=1", "--", *command)
    assert result.lines_of(0) == ["False", "False"]
    assert result.err.count(reason) == 1


RUN = """
import heavy.late, json, mine, os, sys
def name_of(pid): return open(f"/proc/{pid}/comm").read().strip()
agent = os.getppid()
keeper = int(open(f"/proc/{agent}/stat").read().split()[3])
print(json.dumps({"server": heavy.PID, "late": heavy.late.PID, "pids": [agent, keeper],
    "above": [name_of(agent), name_of(keeper)], "value": os.environ[sys.argv[1]],
    "is_own_copy": mine.__file__ == os.getcwd() + "/src/mine.py", "folder": os.getcwd(),
    "leaked": [name for name in os.environ if name.endswith(("_SOCKET", "_PID", "_UNFIT"))]}))
"""


def sweep(launcher, jobs, variable, *options):
    """The sweep's own output, and what each of its four runs has printed."""
    launcher.write("train.py", RUN)
    (launcher.folder / "src").mkdir()
    launcher.write("src/mine.py", "")
    launcher.env["PYTHONPATH"] += f":{launcher.folder}/src"
    words = ["sweep", "--cpu", "--max-parallel=1", "--each=n=1..4", "--preload=heavy", *options]
    words += ["-e", variable + "={n}", "--", "python3", "train.py", variable]
    result = jobs.succeed(*words, cwd=launcher.folder)
    runs = [json.loads(log.read_text()) for log in sorted(launcher.logs().glob("run_*/**/*.out"))]
    assert [run["value"] for run in runs] == ["1", "2", "3", "4"]
    assert len({run["folder"] for run in runs}) == 4
    for run in runs:
        assert run["is_own_copy"]
        assert run["above"] == ["platoon-agent", "platoon-keeper"]
        assert run["leaked"] == ["PLATOON_AGENT_SOCKET"]
        wait_until_gone([run["server"], *run["pids"]])
    return result, runs


@pytest.mark.parametrize("host", ["localhost", "h1"])
def test_a_sweeps_runs_share_their_imports_and_keep_their_own_code(
    launcher, jobs, site, cluster, host
):
    cluster.add("h1")
    result, runs = sweep(launcher, jobs, "SEED", "-H", host)
    assert len({run[key] for run in runs[1:] for key in ("server", "late")}) == 1
    assert len(imports_in(site)) == 4
    assert "cold" not in result.err


def test_runs_that_differ_in_what_a_library_reads_import_for_themselves(launcher, jobs, site):
    result, runs = sweep(launcher, jobs, "OMP_NUM_THREADS")
    assert len({run["server"] for run in runs}) == 4
    assert result.err.count("reads OMP_NUM_THREADS as it loads") == 1


def test_a_loaders_process_may_format_its_stack(launcher, site):
    script = """if True:
        import heavy, os, torch.utils.data
        pipes = [os.pipe() for _ in range(20)]
        print(heavy.is_warm(), int(sum(torch.utils.data.DataLoader([1, 2], num_workers=1))))
        __import__("traceback").format_stack()"""
    result = start(launcher, script, modules="heavy,torch").finish()
    assert (result.code, result.lines_of(0)) == (0, ["True 3"]), result.err


def test_a_module_that_reads_what_the_script_has_set_is_not_learned(launcher, site):
    (site / "heavy/tuned.py").write_text("import os\nLEVEL = os.environ.get('LEVEL')\n")
    script = """if True:
        import heavy, heavy.late, os
        os.environ.setdefault("LEVEL", "9")
        import heavy.tuned
        print(heavy.is_warm(), heavy.tuned.LEVEL)
        exit(os.environ["TORCHELASTIC_RESTART_COUNT"] == "0")"""
    assert start(launcher, script, "--max-restarts=1").finish().lines_of(0) == 2 * ["True 9"]


def test_a_package_keeps_its_temporary_folder_and_the_main_module(launcher, site):
    (site / "keeper.py").write_text("import __main__, tempfile\nT = tempfile.TemporaryDirectory()")
    script = """if True:
        import keeper, os
        print(os.path.isdir(keeper.T.name), vars(keeper.__main__) is globals())
        exit(os.environ["TORCHELASTIC_RESTART_COUNT"] == "0")"""
    result = start(launcher, script, "--max-restarts=1", modules="keeper").finish()
    assert result.lines_of(0) == 2 * ["True True"]
    assert "cold" not in result.err
