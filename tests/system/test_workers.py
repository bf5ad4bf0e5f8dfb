"""What a worker gets: its arguments, folder, environment and ranks."""

import json
import os

import pytest

SHOW = """
import json, os, sys
print(json.dumps({"argv": sys.argv[1:], "env": dict(os.environ), "cwd": os.getcwd(),
                  "python": sys.executable, "stdin": sys.stdin.read()}))
"""

AWKWARD = [
    b"",
    b"two words",
    b"'\"\\",
    b"$HOME `touch x` $(touch x) *",
    b"line\nbreak",
    b"\xff\xfe",
    b"--",
    b"-H",
]


def show(launcher, *options, arguments=(), **more):
    """What each worker saw, by rank."""
    launcher.write("show.py", SHOW)
    result = launcher.succeed(*options, "--", "python3", "show.py", *arguments, **more)
    return [json.loads(result.lines_of(rank)[0]) for rank in range(result.out.count("\n"))]


def column(workers, name):
    return [worker["env"].get(name) for worker in workers]


@pytest.mark.parametrize("ssh_config", ["", "HostKeyAlias h1\n"], ids=["libssh2", "ssh"])
def test_arguments_and_environment_arrive_byte_for_byte(launcher, cluster, ssh_config):
    cluster.add("h1")
    (cluster.ssh / "config").write_text(ssh_config)
    inherited = {f"V{i}": os.fsdecode(value) for i, value in enumerate(AWKWARD)}
    inherited["BASH_FUNC_greet%%"] = "() {  echo 'hi'\n}"
    flags = [word for i, value in enumerate(AWKWARD) for word in ("-e", b"E%d=%s" % (i, value))]
    workers = show(
        launcher, "-H", "localhost,h1", "--cpu", *flags, arguments=AWKWARD, env=inherited
    )
    assert len(workers) == 2
    for worker in workers:
        assert [os.fsencode(word) for word in worker["argv"]] == AWKWARD
        assert [os.fsencode(worker["env"][f"E{i}"]) for i in range(len(AWKWARD))] == AWKWARD
        assert inherited.items() <= worker["env"].items()
    assert not (launcher.folder / "x").exists()


def test_ranks_run_host_by_host_with_torchruns_variables(launcher, cluster):
    h1, _, _ = cluster.add("h1", "h2", "h3")
    workers = show(launcher, "-H", "h1:1,h2:2,h3:4", "--cpu")
    assert column(workers, "RANK") == column(workers, "ROLE_RANK") == list("0123456")
    assert column(workers, "LOCAL_RANK") == list("0010123")
    assert column(workers, "LOCAL_WORLD_SIZE") == list("1224444")
    assert column(workers, "GROUP_RANK") == list("0112222")
    assert column(workers, "PLATOON_DEVICE") == [f"cpu{n}" for n in "0010123"]
    common = {
        "WORLD_SIZE": "7",
        "ROLE_WORLD_SIZE": "7",
        "GROUP_WORLD_SIZE": "3",
        "ROLE_NAME": "default",
        "MASTER_ADDR": h1.address,
        "MASTER_PORT": workers[0]["env"]["MASTER_PORT"],
        "PLATOON_JOB_ID": launcher.record()["id"],
        "TORCHELASTIC_RUN_ID": launcher.record()["id"],
        "TORCHELASTIC_RESTART_COUNT": "0",
        "TORCHELASTIC_USE_AGENT_STORE": "False",
        "GLOO_SOCKET_IFNAME": "eth0",
        "NCCL_SOCKET_IFNAME": "=eth0",
        "PYTHONUNBUFFERED": "1",
    }
    for worker in workers:
        assert common.items() <= worker["env"].items()
        assert worker["cwd"] == worker["env"]["PWD"] == str(launcher.folder)


def test_what_belongs_to_one_machine_or_an_outer_launcher_stays_behind(launcher, cluster):
    cluster.add("h1")
    cluster.set_login_variables("h1", SITE="remote", BOTH="remote")
    outer = {"BOTH": "launcher", "DISPLAY": ":0", "TMPDIR": "/run/tmp", "PMI_RANK": "5"}
    outer |= {"SLURM_PROCID": "0", "SLURM_JOB_ID": "9", "RANK": "8", "MASTER_ADDR": "stale"}
    local, remote = (w["env"] for w in show(launcher, "-H", "localhost,h1", "--cpu", env=outer))
    assert (local["HOME"], remote["HOME"]) == (launcher.env["HOME"], str(cluster.home))
    assert (remote["SITE"], remote["BOTH"], remote["SLURM_JOB_ID"]) == ("remote", "launcher", "9")
    assert {"DISPLAY", "TMPDIR"} <= local.keys() - remote.keys()
    for env in (local, remote):
        assert not {"PMI_RANK", "SLURM_PROCID"} & env.keys()
        assert env["MASTER_ADDR"] == "10.77.0.1"
    assert (local["RANK"], remote["RANK"]) == ("0", "1")


def test_the_users_own_values_win_over_defaults(launcher, cluster):
    cluster.add("h1", "h2")
    launcher.write(".platoonrc", "[env]\nWHERE = all\n[env h2]\nWHERE = here\n")
    options = ["-H", "h1,h2", "--cpu", "-e", "MASTER_PORT=1234"]
    workers = show(launcher, *options, env={"OMP_NUM_THREADS": "7"})
    assert column(workers, "WHERE") == ["all", "here"]
    assert column(workers, "MASTER_PORT") == ["1234", "1234"]
    assert column(workers, "OMP_NUM_THREADS") == ["7", "7"]


def test_workdir_is_expanded_on_each_host(launcher, cluster):
    cluster.add("h1")
    result = launcher.succeed("-H", "localhost,h1", "--cpu", "--workdir", "~", "--", "pwd")
    assert result.lines_of(0) + result.lines_of(1) == [launcher.env["HOME"], str(cluster.home)]


def test_standard_input_is_left_unread(launcher):
    with launcher.write("input", "for the next command\n").open() as given:
        assert show(launcher, "--cpu", stdin=given)[0]["stdin"] == ""
        assert given.read() == "for the next command\n"


def test_jobs_that_run_together_get_ports_and_logs_of_their_own(launcher):
    script = "echo port $MASTER_PORT; exec sleep infinity"
    jobs = [launcher.start("--cpu", "--", "sh", "-c", script) for _ in range(8)]
    assert len({job.wait_for("\n") for job in jobs}) == 8
    assert len(list(launcher.logs().parent.glob("2*/worker_cpu0.out"))) == 8


def test_an_experiment_runs_its_python_worker(launcher):
    launcher.write("lstm_worker.py", SHOW)
    arguments = ["lstm", "--cpu", "-w", "--lr 0.1 'a b' $HOME"]
    result = launcher.succeed(*arguments, env={"THEANO_FLAGS": "floatX=float32"})
    worker = json.loads(result.lines_of(0)[0])
    assert worker["argv"] == ["--lr", "0.1", "a b", "$HOME"]
    assert worker["env"]["THEANO_FLAGS"] == "floatX=float32,device=cpu"
    assert os.path.dirname(worker["python"]) == launcher.env["PATH"].split(":")[1]
    assert launcher.logs().parent.name == "lstm"


def test_an_experiment_prefers_its_executable(launcher, build_dir):
    launcher.write("lstm_worker.py", "print('script')")
    launcher.write("lstm_worker", '#!/bin/sh\necho executable "$@"\n', executable=True)
    result = launcher.succeed("run", "lstm", "--cpu", "-w=-x 1", program=build_dir / "bin/platoon")
    assert result.lines_of(0) == ["executable -x 1"]


def test_each_host_looks_up_the_python_that_was_named(launcher):
    launcher.write("lstm_worker.py", "")
    result = launcher.succeed("lstm", "--cpu", "--python", "echo")
    assert result.lines_of(0) == ["-u lstm_worker.py"]


@pytest.mark.parametrize(
    ("text", "executable", "command", "advice"),
    [
        ("", False, ["lstm"], "neither lstm_worker nor lstm_worker.py"),
        ("", False, ["--", "./train"], "is not executable; run chmod +x"),
        ("#!/bin/sh\n", True, ["--", "train"], "write ./train"),
        ("#!/bin/sh\r\ntrue\r\n", True, ["--", "./train"], "Windows line ends"),
        ("#!/opt/gone/python\n", True, ["--", "./train"], "needs /opt/gone/python"),
        ("print('hello')\n", True, ["--", "./train"], "#!"),
    ],
)
def test_a_program_that_cannot_run_is_explained(launcher, text, executable, command, advice):
    launcher.write("train", text, executable)
    result = launcher.run("--cpu", *command)
    assert result.code == 2
    assert "no worker was started" in result.err
    assert advice in result.err


def test_a_script_that_one_host_lacks_starts_nothing(launcher, cluster):
    cluster.add("h1")[0].hide(launcher.folder)
    launcher.write("train.py", "open('started', 'w')")
    result = launcher.run("--cpu", "-H", "localhost,h1", "--", "python3", "-u", "train.py")
    assert result.code == 3
    assert f"h1: there is no train.py in {launcher.folder}; check its name" in result.err
    assert not (launcher.folder / "started").exists()


@pytest.mark.parametrize(
    ("program", "advice"), [("python", "write python3"), ("echo $RANK", "sh -c")]
)
def test_a_program_that_is_nearly_right_gets_advice(launcher, program, advice):
    (launcher.tools / "python3").symlink_to("/usr/bin/python3")
    result = launcher.run("--cpu", "--", program, env={"PATH": str(launcher.tools)})
    assert (result.code, advice in result.err) == (2, True)


def test_a_job_runs_with_the_longest_durations(launcher):
    year = ["--grace", "365d", "--host-timeout", "365d", "--stall-timeout", "364d24h"]
    assert launcher.succeed("--cpu", *year, "--", "echo", "ran").lines_of(0) == ["ran"]
