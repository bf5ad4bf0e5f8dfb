"""Secrets stay where they belong, and jobs stay apart."""

import contextlib
import os
import re
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from support.launcher import wait_until_gone

# Asks its agent for an introduction, as libplatoon does, and prints the reply.
ASK_AGENT = """
import os, socket, struct, sys
name, job = sys.argv[1:] or (os.environ["PLATOON_AGENT_SOCKET"], os.environ["PLATOON_JOB_ID"])
with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as agent:
    agent.connect("\\0" + name)
    try:
        agent.send(struct.pack("<II", 1, len(job)) + job.encode() + b"\\0")
        reply = agent.recv(65536)
    except ConnectionError:
        reply = b""
"""

KEEP_TICKET = f"""{ASK_AGENT}
import signal
with open("ticket" + os.environ["RANK"], "wb") as file:
    file.write(reply)
print(name, job, os.getpid())
signal.pause()
"""


def start_holder(launcher, *options, **more):
    """Returns a job of one worker, its agent's socket, its id and its worker's process id."""
    job = launcher.start("--cpu", *options, "--", "python3", "-c", KEEP_TICKET, **more)
    return job, *job.wait_for("\n").split()[1:]


def take_ticket(launcher):
    """The controller's address, and the job's keys."""
    path = launcher.folder / "ticket0"
    reply, texts = path.read_bytes()[5:], []
    path.unlink()
    for _ in range(4):
        (length,) = struct.unpack_from("<I", reply)
        texts.append(reply[4 : 4 + length])
        reply = reply[4 + length :]
    endpoint, *keys = texts
    # A job on one host has only the secret.
    assert [len(key) for key in keys] in ([40] * 3, [0, 0, 40])
    return endpoint.decode(), keys


def of_every_process(name):
    found = []
    for path in Path("/proc").glob(f"[0-9]*/{name}"):
        with contextlib.suppress(OSError):
            found.append(path.read_bytes())
    return b"".join(found)


@pytest.mark.parametrize("ssh_config", ["", "ForwardAgent yes"], ids=["libssh2", "ssh"])
def test_keys_and_values_are_in_no_command_line_and_no_file(launcher, cluster, ssh_config):
    cluster.add("h1")
    (cluster.ssh / "config").write_text(ssh_config)
    settings = launcher.write(".platoonrc", "[env]\nFILED = filed-secret\n")
    job, _, _, worker = start_holder(launcher, "-H", "h1", env={"TOKEN": "inherited-secret"})
    settings.unlink()
    _, keys = take_ticket(launcher)
    values = [b"filed-secret", b"inherited-secret"]
    assert all(value in Path(f"/proc/{worker}/environ").read_bytes() for value in values)
    assert not any(key in of_every_process("environ") for key in keys)

    seen = of_every_process("cmdline") + Path(f"/proc/{worker}/net/unix").read_bytes()
    os.kill(int(worker), signal.SIGKILL)
    result = job.finish()
    seen += (result.out + result.err).encode()
    for folder in (launcher.folder.parents[1], Path("/dev/shm")):
        seen += b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert [secret for secret in keys + values if secret in seen] == []


@pytest.mark.parametrize("command", ["platoon run", "platoon-launcher"])
def test_the_values_of_env_leave_the_command_line(launcher, command):
    name, *words = command.split()
    words += ["-e", "A=given-1", "-eB=given-2", "-e=C=given-3", "--env", "D=given-4"]
    words += ["--env=E=given-5=", "--cpu", "--", "sh", "-c", "echo $A $B $C $D $E; sleep 1000"]
    job = launcher.start(*words, program=launcher.program.with_name(name))
    job.wait_for("given-1 given-2 given-3 given-4 given-5=")
    seen = of_every_process("cmdline")
    assert seen.count(b"-e\0A=*******\0") == 2  # the front end and the job process
    assert b"given-" not in seen
    job.process.terminate()
    job.finish()


def test_an_agent_tells_nothing_to_another_user_or_another_job(launcher):
    _, name, job_id, _ = start_holder(launcher)
    _, keys = take_ticket(launcher)

    def ask(job, prelude=""):
        script = f"import os, socket, struct\n{prelude}{ASK_AGENT}sys.stdout.buffer.write(reply)"
        return subprocess.check_output([sys.executable, "-c", script, name, job])

    assert keys[2] in ask(job_id)
    assert ask(job_id, "os.setuid(1)") == b""
    assert ask("other").endswith(b"this agent serves another job")


def test_noise_on_the_controller_s_port_harms_no_job(launcher, cluster, build_dir):
    cluster.add("h1")
    os.mkfifo(launcher.folder / "go")
    launcher.write("ask.py", ASK_AGENT + "open('ticket0', 'wb').write(reply)")
    script = 'python3 ask.py; echo asked; read -r _ < go; exec "$0" introduce'
    program = build_dir / "tests/bin/collectives_worker"
    job = launcher.start("-H", "h1", "--cpu", "--", "sh", "-c", script, program)
    job.wait_for("asked")
    host, port = re.fullmatch(r"tcp://(.*):(\d+)", take_ticket(launcher)[0]).groups()
    greeting = b"\xff" + bytes(8) + b"\x7f\x03\x01"
    for noise in (
        b"GET / HTTP/1.0\r\n\r\n",
        greeting + b"NULL".ljust(53, b"\0"),
        greeting + b"CURVE".ljust(53, b"\0") + b"\x06" + struct.pack(">Q", 1 << 40),
    ):
        with socket.create_connection((host, int(port))) as stranger:
            stranger.sendall(noise)
            # The controller may already have reset the connection.
            with contextlib.suppress(OSError):
                stranger.shutdown(socket.SHUT_WR)
                while stranger.recv(4096):
                    pass
    (launcher.folder / "go").write_text("\n")
    assert job.finish().lines_of(0) == ["asked", "0/1 0/1 sum 1"]


def test_eight_jobs_start_at_once_on_the_same_hosts(launcher, cluster, build_dir):
    cluster.add("h1", "h2")
    program = build_dir / "tests/bin/collectives_worker"
    options = ["-H", "h1,h2", "--cpu", "-e", "UCX_TLS=tcp,self"]
    jobs = [launcher.start(*options, "--", program, "introduce") for _ in range(8)]
    for result in (job.finish() for job in jobs):
        assert result.lines_of(0) + result.lines_of(1) == ["0/2 0/1 sum 3", "1/2 0/1 sum 3"]


@pytest.mark.parametrize(
    ("frame", "complaint"),
    [
        (r"\377\377\377\377", "larger than 16 MiB"),
        (r"\1\0\0\0\360", "of an unknown kind"),
        (r"\2\0\0\0\1\0", "cut short"),
    ],
)
def test_a_link_that_carries_rubbish_is_given_up(launcher, cluster, frame, complaint):
    cluster.add("h1")
    # The worker shares its agent's standard output, as a stray process of the login might.
    script = f"echo $$ > worker; printf '{frame}' > /proc/$PPID/fd/1; exec sleep infinity"
    result = launcher.run("-H", "h1", "--cpu", "--host-timeout=2", "--", "sh", "-c", script)
    assert result.code == 3
    assert f"h1: a message is {complaint}" in result.err
    wait_until_gone([int((launcher.folder / "worker").read_text())])
