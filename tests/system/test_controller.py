"""The user's controller and its minibatches, in Python and C++."""

import re
import shutil
import signal

import pytest

from support.python_jobs import ONE_HOST, ROOT, TWO_HOSTS

on_one_host_and_two = pytest.mark.parametrize("hosts", [ONE_HOST, TWO_HOSTS])


def test_an_experiment_in_the_originals_names_runs_twice_at_once(launcher, python_jobs):
    shutil.copytree(ROOT / "tests/programs/original", launcher.folder, dirs_exist_ok=True)
    for hosts in (ONE_HOST, TWO_HOSTS):
        jobs = {
            scale: launcher.start(
                "sum", *python_jobs.on(hosts), "-c", f"--batches 20 --scale {scale}"
            )
            for scale in (1, 3)
        }
        for scale, job in jobs.items():
            result = job.finish()
            assert result.code == 0, result.err
            assert re.findall("total (.*)", result.out) == [f"{scale * sum(range(480))}.0"]
    assert (launcher.logs() / "controller_cpu.out").read_text() == "sum True cpu0 cpu0 cpu1\n"


@on_one_host_and_two
def test_the_model_in_cpp(launcher, python_jobs, build_dir, hosts):
    program = build_dir / "tests/bin/training_program"
    result = launcher.succeed(*python_jobs.on(hosts), "--controller", program, "--", program)
    for rank in range(3):
        assert result.lines_of(rank) == [
            f"[{rank},true]",
            f"central {sum(range(31))}",
            f"easgd {rank - (rank - 4) / 4:g} 1.75",
        ]


def test_a_cpp_controller_that_throws_fails_the_job(launcher, build_dir):
    program = build_dir / "tests/bin/training_program"
    result = launcher.run("--cpu", "--controller", program, "--", program, "dance")
    assert result.code == 1
    assert "the controller exited with code 1" in result.err
    assert "| the controller could not answer 'dance' from rank 0: no such request" in result.err


def test_arguments_for_no_controller_are_refused(launcher):
    launcher.write("lstm_worker.py", "")
    result = launcher.run("lstm", "--cpu", "-c", "--patience 3")
    assert result.code == 2
    assert "there is no lstm_controller or lstm_controller.py" in result.err
    result = launcher.run("--cpu", "--controller", "./absent", "--", "true")
    assert result.code == 2
    assert "absent" in result.err


SENDING_CHILD = """
    import multiprocessing
    class Mine(platoon.Controller):
        def handle_control(self, req, worker_id, req_info):
            {handler}
    controller = Mine()
    def feed():
        while True:
            controller.send_mb([np.zeros(3)])
    multiprocessing.get_context("fork").Process(target=feed).start()
    {main}
    print("served", controller.serve())
"""


@pytest.mark.parametrize(
    ("handler", "main", "report"),
    [
        ("raise KeyError('lost')", "", r"exited with code 1.*\| KeyError: 'lost'"),
        ("pass", "raise OSError('no data')", r"exited with code 1.*\| OSError: no data"),
        ("sys.exit('enough')", "", r"exited with code 1.*\| enough"),
        (
            "time.sleep(1000)",
            "threading.Thread(target=open, args=['absent']).start()",
            r"exited with code 1.*\| FileNotFoundError",
        ),
        ("os.kill(os.getpid(), signal.SIGSEGV)", "", "was killed by SIGSEGV"),
    ],
)
def test_a_failing_controller_is_blamed_though_its_child_lives(python_jobs, handler, main, report):
    controller = SENDING_CHILD.format(handler=handler, main=main)
    result = python_jobs.run("worker.send_req('next')", controller, hosts="localhost:1")
    assert result.code == 1
    assert re.search(f"the controller {report}", result.err, re.DOTALL), result.err
    assert not re.search("lost sys.stderr|Exception ignored|cannot send", result.err)


def test_an_endless_sender_ends_with_the_workers(python_jobs):
    controller = SENDING_CHILD.format(handler="return [req, worker_id, req_info]", main="")
    worker = """
        for req in ["text", "json:", "two\\nlines", "é\\ud800", None, 1.5, {"a": [1]}]:
            assert worker.send_req(req, {"n": np.float32(2)}) == [req, rank, {"n": 2}]
        with pytest.raises(PlatoonError, match="reserved"):
            worker.send_req("platoon-need_init")
        with pytest.raises(TypeError, match="a set cannot be sent as JSON"):
            worker.send_req("next", {1})
        worker.recv_mb()
    """
    result = python_jobs.succeed(worker, controller)
    assert "served 0" in result.out
    assert "Traceback" not in result.err


def test_a_sender_need_not_be_forked(python_jobs):
    controller = """
        import multiprocessing
        class Mine(platoon.Controller):
            def feed(self):
                self.send_mb([np.ones(2)])
                self.asocket.close()
        if __name__ == "__main__":
            controller = Mine()
            multiprocessing.get_context("forkserver").Process(target=controller.feed).start()
            controller.serve()
    """
    worker = """
        assert_array_equal(worker.recv_mb(), [[1, 1]])
        with pytest.raises(EndOfData):
            worker.recv_mb()
    """
    python_jobs.succeed(worker, controller, hosts="localhost:1")


def test_a_restart_renews_the_controller_and_what_it_holds(python_jobs):
    attempt = """
        attempt = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
    """
    controller = """
        controller = platoon.Controller()
        while True:
            controller.send_mb([np.array(attempt)])
    """
    worker = """
        worker.init_shared_params(worker.recv_mb(), platoon.param_sync.ASGD())
        assert worker.shared_params == [attempt]
        worker.lock()
        sys.exit(attempt == 0)
    """
    options = ["--max-restarts", "1"]
    python_jobs.succeed(attempt + worker, attempt + controller, "localhost:1", options)


def test_a_slow_controller_delays_only_its_callers(python_jobs):
    controller = """
        class Slow(platoon.Controller):
            def handle_control(self, req, worker_id, req_info):
                open("busy", "w").close()
                open("release").read()
                return "at last"
        os.mkfifo("release")
        controller = Slow()
        controller.send_mb([np.ones(1)])
        controller.serve()
    """
    worker = """
        if rank == 0:
            assert worker.send_req("slow") == "at last"
        else:
            while not os.path.exists("busy"):
                time.sleep(0.01)
            worker.init_shared_params([np.ones(2)], platoon.param_sync.ASGD())
            worker.sync_params()
            worker.group([1, 2]).barrier()
            if rank == 1:
                worker.recv_mb()
                open("release", "w").close()
    """
    python_jobs.succeed(worker, controller, hosts=TWO_HOSTS)


@on_one_host_and_two
def test_minibatches_keep_their_types_and_shapes_and_outlive_their_sender(python_jobs, hosts):
    arrays = """
    def arrays(n):
        return [
            np.array(n), np.zeros((0, 3), "f2"), np.arange(6, dtype=">u2").reshape(2, 3).T,
            np.array([True, False]), np.array([1j]), np.array(["cat", "ö"]),
            np.array([(1, 2.5)], "i1,f4"), np.arange(5_000_000 if n == 2 else 1, dtype="f4"),
        ]
    """
    controller = """
    controller = platoon.Controller(data_port=5566, data_hwm=9)
    for n in range(9):
        controller.send_mb(arrays(n))
    with pytest.raises(TypeError, match="cannot hold Python objects"):
        controller.send_mb([np.array([None])])
    controller.asocket.close()
    """
    worker = """
    with pytest.raises(PlatoonError, match="the controller has ended"):
        worker.send_req("anyone there?")
    seen = np.zeros(9, int)
    with pytest.raises(EndOfData):
        while True:
            batch = worker.recv_mb()
            for got, sent in zip(batch, arrays(int(batch[0])), strict=True):
                assert_array_equal(got, sent)
                assert (got.shape, got.dtype) == (sent.shape, sent.dtype.newbyteorder("="))
                assert got.flags.writeable and got.flags.aligned
            seen[batch[0]] += 1
    assert_array_equal(worker.all_reduce(seen, "+"), 1)
    """
    python_jobs.succeed(arrays + worker, arrays + controller, hosts=hosts)


def test_a_sender_that_dies_is_an_error_after_its_last_batch(python_jobs):
    controller = """
        controller = platoon.Controller()
        if os.fork() == 0:
            controller.send_mb([np.ones(1)])
            os.kill(os.getpid(), signal.SIGKILL)
        controller.serve()
    """
    worker = """
        worker.recv_mb()
        with pytest.raises(PlatoonError, match="has ended without closing them"):
            worker.recv_mb()
    """
    python_jobs.succeed(worker, controller, hosts="localhost:1")


def test_interrupts_and_forks_lose_no_minibatch(python_jobs):
    controller = """
        class OnDemand(platoon.Controller):
            def handle_control(self, req, worker_id, req_info):
                self.send_mb([np.array(req)])
        OnDemand().serve()
    """
    worker = """
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            worker.recv_mb()
        worker.send_req(1)
        assert worker.recv_mb() == [1]

        if os.fork() == 0:
            worker.send_req(2)
            assert worker.recv_mb() == [2]
            with pytest.raises(PlatoonError, match="forked child"):
                worker.barrier()
            sys.exit()
        assert os.wait()[1] == 0
        worker.barrier()
        threading.Thread(target=worker.recv_mb, daemon=True).start()
    """
    python_jobs.succeed(worker, controller, hosts="localhost:1")


def test_waits_time_out_and_a_missing_controller_is_explained(launcher, python_jobs):
    script = "import platoon; platoon.Worker(socket_timeout=50).recv_mb()"
    result = launcher.run("--cpu", "--", "python3", "-c", script)
    assert re.search("failed on rank 0 on .*: this job has no controller of yours", result.err)
    launcher.write("idle.py", "import platoon; platoon.Controller().serve()")
    result = launcher.run("--cpu", "--controller", "idle.py", "--", "python3", "-c", script)
    assert "a minibatch did not come within 0.05 s" in result.err


def test_a_stop_runs_finally_blocks_wherever_a_process_waits(python_jobs):
    controller = """
        controller = platoon.Controller()
        try:
            print("ready")
            controller.serve()
        finally:
            print("tidied up", sys.exc_info()[0].__name__)
    """
    worker = """
        if rank == 0:
            worker.lock()
        worker.barrier()
        try:
            print("ready")
            [worker.recv_mb, worker.lock, worker.barrier][rank]()
        finally:
            print("tidied up", sys.exc_info()[0].__name__)
            # Or its end could reach another worker before the signal does.
            while len(os.listdir("stopped")) < 3:
                open(f"stopped/{rank}", "w").close()
                time.sleep(0.01)
    """
    (python_jobs.launcher.folder / "stopped").mkdir()
    job = python_jobs.start(worker, controller, options=["--grace", "1000"])
    job.wait_for("ready", 4)
    job.process.send_signal(signal.SIGINT)
    result = job.finish()
    assert result.code == -signal.SIGINT
    assert result.out.count("tidied up Interrupted") == 4, result.err


def test_the_stop_after_a_failure_cuts_no_finally_block_short(python_jobs):
    tidying = """
        def tidy_up_during_a_stop():
            signal.raise_signal(signal.SIGTERM)
            print("tidied up")
    """
    controller = """
        controller = platoon.Controller()
        # So that it learns of the failure first.
        handler = signal.signal(signal.SIGTERM, signal.SIG_IGN)
        controller.send_mb([])
        try:
            print("served", controller.serve())
        finally:
            signal.signal(signal.SIGTERM, handler)
            tidy_up_during_a_stop()
    """
    worker = """
        try:
            if rank == 0:
                worker.recv_mb()
            worker.barrier()
            [lambda: os._exit(7), worker.barrier, worker.recv_mb][rank]()
        finally:
            tidy_up_during_a_stop()
    """
    result = python_jobs.run(tidying + worker, tidying + controller)
    assert "(cpu0) exited with code 7" in result.err
    assert "served 1" in result.out
    assert result.out.count("tidied up") == 3, result.err


def test_a_stop_waits_for_an_except_block_to_end(python_jobs):
    worker = """
        try:
            raise KeyError
        except KeyError:
            signal.raise_signal(signal.SIGTERM)
            print("handled")
        time.sleep(1000)
    """
    result = python_jobs.run(worker, hosts="localhost:1")
    assert result.lines_of(0) == ["handled"]
    assert "exited with code 143" in result.err
