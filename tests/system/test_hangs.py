"""Hangs, timeouts and stragglers of unchanged PyTorch scripts."""

import json
import re
import signal

import pytest

from support.gpus import NVIDIA, Gpu
from support.hangs import PATIENCE_VARIABLE, PROGRAMS, marked_line
from support.launcher import python, wait_until
from support.python_jobs import NEWEST_PYTORCH

SCRIPT = "with_pytorch.py"
IN_ALL_REDUCE = f"all_reduce ({marked_line(SCRIPT, 'waits: all_reduce')})"


def training(*fault, interpreter="python3"):
    return ["--", interpreter, PROGRAMS / SCRIPT, *fault]


def at(fault):
    return marked_line(SCRIPT, f"at: {fault}")


def events(launcher, name):
    return [event for event in launcher.events() if event["event"] == name]


def test_a_stuck_loader_gets_one_warning_and_the_job_goes_on(launcher, jobs, cluster):
    cluster.add("h1", "h2")
    options = ["--cpu", "-H", "h1:1,h2:2", "--notify", 'echo "$PLATOON_MESSAGE" >>notices']
    job = launcher.start(*options, *training("loader", "sleep"), env={PATIENCE_VARIABLE: "2"})
    job.wait_for("stacks.txt", stream="stderr")
    backward = marked_line(SCRIPT, "waits: backward")
    diagnosis = f"rank 1 on h2 is in sleep ({at('sleep')}); "
    diagnosis += f"the other 2 wait for it in DDP's all_reduce ({backward})"
    saved = (launcher.logs() / "stacks.txt").read_text()
    assert saved.startswith(diagnosis) and "> Shards.__getitem__" in saved
    assert "hunter2" not in saved + (launcher.logs() / "stacks.json").read_text()

    seen = jobs.ps("latest")["workers"]
    assert [worker["straggler"] for worker in seen] == [None, "the others wait for it", None]
    assert [worker["waits_in"] for worker in seen] == ["DDP's all_reduce", None, "DDP's all_reduce"]
    assert seen[1]["place"] == f"sleep ({at('sleep')})"
    # Several times the patience go by, and bring no second warning.
    samples = launcher.logs() / "samples.jsonl"
    count = len(samples.read_text().splitlines())
    wait_until(lambda: len(samples.read_text().splitlines()) > count + 8)
    assert at("sleep") in json.dumps(json.loads(jobs.succeed("report", "--json").out)["samples"])
    job.process.terminate()
    result = job.finish()
    assert result.code == -signal.SIGTERM
    assert (
        result.err.count(f"warning: the job seems hung, with no progress for 2s: {diagnosis}\n")
        == 1
    )
    assert [event["message"] for event in events(launcher, "hang")] == [diagnosis]
    assert f"seems hung: {diagnosis}\n" in (launcher.folder / "notices").read_text()
    shown = jobs.succeed("stacks")
    assert shown.out.startswith(diagnosis) and "these stacks were saved" in shown.err


def test_a_long_checkpoint_is_no_hang(launcher):
    options = ["--cpu", "-n", 2, "--notify", 'echo "$PLATOON_EVENT" >>notices']
    result = launcher.succeed(
        *options, *training("step", "checkpoint", 5), env={PATIENCE_VARIABLE: "2"}
    )
    assert "warning" not in result.err and events(launcher, "hang") == []
    assert result.err.count("for one that is still at work: rank 1 on head is in checkpoint (") == 1
    wait_until(lambda: (launcher.folder / "notices").exists())
    assert "hang" not in (launcher.folder / "notices").read_text()


def test_a_straggler_is_marked_with_its_line(launcher, jobs):
    job = jobs.detach("-n", 3, command=training("forward", "slow"))
    jobs.wait_until(
        job, lambda seen: seen["workers"][1]["straggler"] and "slow" in seen["workers"][1]["place"]
    )
    assert (
        f"* straggler: rank 1: the others wait for it; it is mostly in slow ({at('slow')})\n"
        in jobs.succeed("ps", job).out
    )


def test_a_timeout_blames_the_rank_that_stayed_away(launcher):
    result = launcher.run("--cpu", "-n", 3, *training("step", "lock"), env={"TIMEOUT": "8"})
    cause = f"a collective timed out: rank 1 on head was in lock ({at('lock')}); "
    cause += f"the other 2 waited for it in {IN_ALL_REDUCE}"
    assert result.code == 1
    assert f"platoon: the job failed: {cause}\n  | " in result.err
    # The second rank to time out may still be on its way out when the job is stopped.
    assert re.search(r"stopped by Platoon: (rank 1|ranks 0-1|ranks 1-2)\n", result.err)
    assert not re.search(r"rank [02] on head (\(cpu.\) exited|failed)", result.err)
    failure = launcher.record()["outcome"]["failures"][0]
    assert (failure["kind"], failure["rank"], failure["host"]) == ("stall", 1, "head")
    assert f"> lock ({at('lock')})" in (launcher.logs() / "stacks.txt").read_text()


def test_a_rank_that_waits_again_on_its_way_out_is_shown_where_it_timed_out(launcher):
    script = """if True:
        import atexit, datetime, signal, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        dist.barrier()
        groups = [dist.new_group([r, 2], datetime.timedelta(seconds=5 + 3 * r)) for r in (0, 1)]
        if dist.get_rank() == 2: signal.pause()
        if dist.get_rank() == 0: atexit.register(dist.irecv(torch.ones(1), 2).wait)
        dist.all_reduce(torch.ones(1), group=groups[dist.get_rank()])"""
    result = launcher.run("--cpu", "-n", 3, *python(script))
    assert "the other 2 waited for it in all_reduce (<string>:8)\n" in result.err, result.err


def test_a_timeout_of_all_ranks_points_at_the_network(launcher, cluster):
    hosts = cluster.add("h1", "h2")
    script = """if True:
        import datetime, torch, torch.distributed as dist
        dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=8))
        dist.barrier()
        print("training", flush=True)
        while True: dist.all_reduce(torch.ones(1))"""
    job = launcher.start("--cpu", "-H", "h1:1,h2:1", *python(script))
    job.wait_for("training", 2)
    hosts[0].run(
        "ip", "neighbour", "replace", hosts[1].address, "lladdr", "02:00:00:00:00:99", "dev", "eth0"
    )
    result = job.finish()
    assert (
        "a collective timed out: all 2 ranks waited in all_reduce (<string>:6), "
        "and none stayed away; check the network" in result.err
    )
    assert launcher.record()["outcome"]["failures"][0]["rank"] is None


def test_a_stall_timeout_tells_which_collectives_the_ranks_are_in(launcher):
    options = ["--cpu", "-n", 3, "--stall-timeout", 4]
    # Dots count as progress, however long PyTorch takes to start.
    starter = f"""if True:
        import runpy, sys, threading, time
        def show_dots():
            while not hasattr(sys.modules.get("torch"), "compiled_with_cxx11_abi"):
                print(".", flush=True)
                time.sleep(0.5)
        threading.Thread(target=show_dots).start()
        sys.path.insert(0, "{PROGRAMS}")
        runpy.run_path("{PROGRAMS / SCRIPT}")"""
    result = launcher.run(*options, *python(starter), "order", "skipped")
    assert result.code == 1
    assert (
        f"(--stall-timeout): the ranks waited in different collectives: "
        f"rank 1 on head in barrier ({at('skipped')}); ranks 0, 2 on head in {IN_ALL_REDUCE}\n"
        in result.err
    )
    assert launcher.record()["outcome"]["failures"][0]["rank"] == 1


# Every rank spins in a stand-in for CUDA's library. Rank 0 answers as NCCL's RAS does.
ON_GPUS = """if True:
    import ctypes, json, os, socket, threading
    def serve(server):
        while True:
            client, _ = server.accept()
            lines = client.makefile()
            assert [next(lines) for _ in range(3)][2] == "SET FORMAT json\\n"
            client.sendall(b"SERVER PROTOCOL 2\\nOK\\nOK\\n")
            assert next(lines) == "STATUS\\n"
            ranks = [{"rank": rank, "host": "127.0.0.1", "pid": int(os.readlink(f"pid{rank}")),
                      "collective_counts": {"AllReduce": 8 - (rank == 2)}} for rank in range(3)]
            status = json.dumps({"communicators": [{"hash": "0x1", "ranks": ranks}]})
            client.sendall(f"{status}\\n".encode())
            client.shutdown(socket.SHUT_WR)
    os.symlink(str(os.getpid()), "pid" + os.environ["RANK"])
    while not all(os.path.islink(f"pid{rank}") for rank in range(3)): pass
    if os.environ["RANK"] == "0":
        address, port = os.environ["NCCL_RAS_ADDR"].split(":")
        server = socket.create_server((address, int(port)), reuse_port=True)
        threading.Thread(target=serve, args=(server,)).start()
    ctypes.CDLL("./libcuda.so.1").cudaStreamSynchronize()"""


def test_on_gpus_the_counts_of_ras_name_the_rank(launcher, jobs, hardware):
    hardware.give(*(Gpu(NVIDIA, "Tesla T4", 15360, busy=77) for _ in range(3)))
    source = "int sched_yield(); void cudaStreamSynchronize() { for (;;) sched_yield(); }"
    launcher.succeed(
        "-shared", "-o", "libcuda.so.1", launcher.write("cuda.c", source), program="gcc"
    )
    job = launcher.start(*python(ON_GPUS), env={PATIENCE_VARIABLE: "2"})
    said = job.wait_for("stacks.txt", stream="stderr")
    assert (
        "rank 2 on head has begun 7 of the 8 collectives that others have, "
        "and is in cudaStreamSynchronize (<string>:21)" in said
    )
    seen = jobs.ps("latest")["workers"]
    assert [bool(worker["straggler"]) for worker in seen] == [False, False, True]
    assert "77" in (launcher.logs() / "samples.jsonl").read_text()


# Gloo has a flight recorder but no pipe, so a thread does what NCCL's back end would.
RECORDED = """if True:
    import os, threading, torch, torch.distributed as dist
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    def dump_on_request():
        os.mkfifo(f"ask{rank}.pipe")
        pipe = os.open(f"ask{rank}.pipe", os.O_RDWR)
        print("ready", flush=True)
        while os.read(pipe, 100):
            with open(f"dump{rank}", "wb") as dump:
                dump.write(torch._C._distributed_c10d._dump_fr_trace())
    # Rank 1 lags in one group, and all then wait in another on the same line.
    groups = [dist.new_group() for _ in range(3)]
    for _ in range(3): dist.all_reduce(torch.ones(1))
    if rank != 1: dist.all_reduce(torch.ones(1), async_op=True)
    threading.Thread(target=dump_on_request, daemon=True).start()
    dist.all_reduce(torch.ones(1), group=groups[rank])"""


@pytest.mark.full
def test_the_real_flight_recorder_names_the_rank(launcher, jobs):
    variables = [
        "TORCH_NCCL_DEBUG_INFO_PIPE_FILE=ask",
        "TORCH_FR_DUMP_TEMP_FILE=dump",
        "TORCH_FR_BUFFER_SIZE=100",
    ]
    options = [word for variable in variables for word in ("-e", variable)]
    job = jobs.detach("-n", 3, *options, command=["--", NEWEST_PYTORCH, "-c", RECORDED])
    jobs.start("logs", "-f", job).wait_for("ready", 3)
    expected = "rank 1 on head has begun 3 of the 4 collectives that others have"
    wait_until(lambda: jobs.succeed("stacks", job).out.startswith(expected))
