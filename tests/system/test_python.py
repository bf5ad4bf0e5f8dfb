"""The Python package: its collectives, the arrays that it takes, and its installation."""

import os
import shutil
import subprocess
import sys

import pytest

from support.hosts import run
from support.python_jobs import NEWEST_PYTORCH, ONE_HOST, ROOT, TWO_HOSTS


@pytest.mark.parametrize("hosts", [ONE_HOST, TWO_HOSTS])
def test_collectives(python_jobs, hosts):
    worker = """
    assert platoon.Worker(control_port=1) is platoon.channel.worker.Worker() is worker
    assert worker.device == f"cpu{worker.local_rank}" and worker.global_size == 3
    print(worker.local_rank, worker.local_size)
    for dtype in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split():
        all_of_them = np.array([[0, 1, 2], [0, 2, 3], [1, 3, 1]], dtype)
        for names, function in ("+ sum add", np.add), ("* prod product mul", np.multiply), (
            "max maximum", np.maximum), ("min minimum", np.minimum):
            if dtype[0] != "c" or function in (np.add, np.multiply):
                for name in names.split():
                    result = worker.all_reduce(all_of_them[rank], name)
                    assert result.dtype == dtype
                    assert_array_equal(result, function.reduce(all_of_them, dtype=dtype))

    table = np.arange(12.0).reshape(6, 2)
    rows, even, uneven = [1, 2, 3], table[2 * rank :][:2], np.split(table, [1, 3])[rank]
    for calls, wait in (worker, lambda x: x), (worker.nonblocking, lambda x: x.wait()):
        def check(result, expected):
            assert_array_equal(wait(result), expected)
        check(calls.barrier(), None)
        check(calls.broadcast(table * rank, root=2), table * 2)
        check(calls.all_reduce(rank + 0.5, "mean"), 1.5)
        check(calls.reduce(table, "+", root=1), table * 3 if rank == 1 else None)
        check(calls.all_gather(rank), [0, 1, 2])
        check(calls.all_gather(uneven, counts=rows), table)
        check(calls.gather(even), table if rank == 0 else None)
        check(calls.gather(uneven, 2, counts=rows), table if rank == 2 else None)
        check(calls.scatter(table), even)
        check(calls.scatter(None if rank else table, dest=0 * uneven, counts=rows), uneven)
        check(calls.reduce_scatter(table, "+"), 3 * even)
        check(calls.reduce_scatter(table, "+", counts=rows), 3 * uneven)
        check(calls.all_to_all(table), np.vstack([even] * 3))
        check(calls.all_to_all(table, None, rows, [rank + 1] * 3), np.vstack([uneven] * 3))
        check(calls.grouped_all_reduce([np.ones(2), np.ones(2, "i1")], "+"), [[3, 3]] * 2)
        check(calls.grouped_broadcast([np.full(2, rank)], root=1), [[1, 1]])
        worker.nonblocking.send(np.full(300_000, rank), (rank + 1) % 3)  # its handle is dropped
        check(calls.receive(np.empty(300_000, int), (rank - 1) % 3), (rank - 1) % 3)

    if rank == 0:
        late = worker.nonblocking.receive(np.zeros(1), 1)
        with pytest.raises(TimeoutError):
            late.wait(0.01)
        assert not late.done()
    worker.barrier()
    if rank == 1:
        worker.send(np.ones(1), 0)
    assert rank != 0 or late.wait() == 1

    assert_array_equal(worker.split(rank % 2).all_gather(rank), [[0, 2], [1]][rank % 2])
    for members in [2, 0], [1, 2], [2, 0], [0, 1, 2]:
        if rank in members:
            assert_array_equal(worker.group(members).all_gather(rank), members)
    with pytest.raises(PlatoonError, match="not among them"):
        worker.group([(rank + 1) % 3])

    shared = worker.allocate((1000, 100))
    shared += rank
    assert_array_equal(worker.all_reduce(shared, "+", shared), 3)

    # Another thread runs while this one waits. With this interval it cannot take the GIL earlier.
    if rank == 0:
        sys.setswitchinterval(1000)
        is_waiting = threading.Event()
        threading.Thread(target=lambda: is_waiting.wait() and open("go", "w").close()).start()
        is_waiting.set()
    while rank != 0 and not os.path.exists("go"):
        time.sleep(0.01)
    worker.barrier()

    with pytest.raises(PlatoonError, match="ranks disagree"):
        worker.all_reduce(np.ones(rank + 1), "+")
    """
    result = python_jobs.succeed(worker, hosts=hosts)
    places = ["0 3", "1 3", "2 3"] if hosts == ONE_HOST else ["0 1", "0 2", "1 2"]
    assert [result.lines_of(rank)[0] for rank in range(3)] == places


def test_awkward_arrays_work_or_get_a_clear_error(python_jobs):
    worker = """
    table = np.arange(12.0).reshape(3, 4)
    mine = table.copy(order="CF"[rank])
    assert worker.all_reduce(mine, "+", mine) is mine
    assert_array_equal(mine, 2 * table)
    worker.all_reduce(table[:, ::2], "+", mine[:, 1::2])
    assert_array_equal(mine[:, 1::2], 2 * table[:, ::2])
    swapped = table.astype(">f8")
    assert_array_equal(worker.all_reduce(swapped, "+", swapped), 2 * table)
    assert worker.all_reduce(np.zeros((0, 2)), "+").shape == (0, 2)

    class Foreign:
        def __init__(self, array):
            self.shape = array.shape
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__
        def __dlpack__(self, **options):
            return self.__dict__["__dlpack__"](**options)
    assert_array_equal(worker.all_reduce(Foreign(table), "+"), 2 * table)

    frozen = np.frombuffer(table.tobytes())
    assert_array_equal(worker.all_reduce(frozen, "+"), 2 * frozen)
    for error, message, arguments in [
        (ValueError, "read-only", (frozen, "+", frozen)),
        (ValueError, "not contiguous", (Foreign(table.T), "+")),
        (ValueError, "'xor' is no reduction; use one of", (table, "xor")),
        (TypeError, "cannot write to a list", ([1], "+", [1])),
        (TypeError, "takes arrays of bool, integers", (np.array(["text"]), "+")),
        (TypeError, "takes arrays of bool, integers", (np.ones(1, np.longdouble), "+")),
    ]:
        with pytest.raises(error, match=message):
            worker.all_reduce(*arguments)
    worker.barrier()
    worker.close()
    with pytest.raises(PlatoonError, match="has been destroyed|closed"):
        worker.barrier()
    """
    python_jobs.succeed(worker, hosts="localhost:2")


def test_a_script_started_by_hand_is_a_job_of_one(launcher, python_jobs):
    script = """if True:
        import numpy, platoon, pytest
        worker = platoon.Worker(**platoon.Worker.default_arguments(
            platoon.Worker.default_parser().parse_args(["--control-port", "1"])))
        weights = numpy.ones(2)
        worker.init_shared_params(weights, platoon.param_sync.EASGD(0.25))
        weights += 4
        worker.sync_params()
        print(worker.global_size, worker.device, worker.group([0]).all_reduce(weights, "+"))
        with pytest.raises(platoon.util.PlatoonError, match="started by hand has no controller"):
            worker.send_req("next")
        with pytest.raises(platoon.util.PlatoonError, match="`platoon run` must start it"):
            platoon.Controller()
    """
    assert launcher.succeed("-c", script, program=sys.executable).out == "1 cpu [4. 4.]\n"


@pytest.mark.full
def test_pip_installs_a_checkout_and_a_git_url(launcher, tmp_path):
    checkout = tmp_path / "checkout"
    for name in run("git", "-C", ROOT, "ls-files", "-co", "--exclude-standard").splitlines():
        if (ROOT / name).is_file():
            (checkout / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, checkout / name)
    git = ["git", "-C", checkout, "-c", "user.name=Test", "-c", "user.email=test@localhost"]
    for words in ["init"], ["add", "."], ["commit", "-m", "All"]:
        run(*git, *words)

    # The test has no network, so it builds with the tools that scripts/setup has installed. pip
    # clones beside the checkout, so that ccache compiles each file once.
    (tools,) = NEWEST_PYTORCH.parent.parent.glob("lib/*/site-packages")
    building = {
        "PYTHONPATH": str(tools),
        "SKBUILD_BUILD_DIR": "build",
        "CMAKE_ARGS": "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DPLATOON_WERROR=ON",
        "CCACHE_BASEDIR": str(tmp_path),
        "TMPDIR": str(tmp_path),
    }
    shutil.copytree(ROOT / "tests/programs/original", launcher.folder, dirs_exist_ok=True)
    for name, source in ("by-url", f"git+{checkout.as_uri()}"), ("by-folder", checkout):
        commands = tmp_path / name / "bin"
        run("/usr/bin/python3", "-m", "venv", "--system-site-packages", commands.parent)
        install = [commands / "pip", "install", "--no-build-isolation", "--no-index", source]
        subprocess.run(install, env=os.environ | building, check=True)
        shutil.rmtree(checkout / "build", ignore_errors=True)

        launcher.program = commands / "platoon-launcher"
        launcher.env["PATH"] = f"{commands}:/usr/bin:/bin"
        result = launcher.succeed("sum", "--cpu", "-n", "2", "-c", "--batches 2 --scale 1")
        assert f"total {sum(range(48))}.0" in result.out
        launcher.succeed("bench", "--cpu", "--", "-e", "8", program=commands / "platoon")
