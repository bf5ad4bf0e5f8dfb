"""What goes wrong, or just takes long, on one rank of the programs beside this file.

They are run as `PROGRAM WHERE WHAT [SECONDS]`. A comment marks the line that Platoon must name.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import queue
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time

WHERE, WHAT = sys.argv[1:3]
SECONDS = float(sys.argv[3]) if len(sys.argv) > 3 else 0
IS_VICTIM = os.environ["RANK"] == "1"
SECRET = "hunter2"


def strike(where):
    if IS_VICTIM and where == WHERE:
        globals()[WHAT]()


def is_struck(what):
    return IS_VICTIM and what == WHAT


def sleep(token=SECRET):
    time.sleep(86400)  # at: sleep


def lock():
    mutex = threading.Lock()
    mutex.acquire()
    mutex.acquire()  # at: lock


def file_lock():
    with tempfile.NamedTemporaryFile() as held, open(held.name) as again:
        fcntl.flock(held, fcntl.LOCK_EX)
        fcntl.flock(again, fcntl.LOCK_EX)  # at: file_lock


def blocked_file():
    path = os.path.join(tempfile.mkdtemp(), "shard")
    os.mkfifo(path)
    with open(path) as shard:  # at: blocked_file
        shard.read()


def silent_server():
    server = socket.create_server(("127.0.0.1", 0))
    socket.create_connection(server.getsockname()).recv(1)  # at: silent_server


def frozen():
    os.kill(os.getpid(), signal.SIGSTOP)  # at: frozen


def busy_loop():
    any(False for _ in iter(int, 1))  # at: busy_loop


def held_gil():
    import ctypes

    ctypes.PyDLL(None).pause()  # at: held_gil


def polling():
    while not os.path.exists("never"):
        time.sleep(0.1)  # at: polling


def stuck_tool():
    subprocess.run(["sleep", "86400"])  # at: stuck_tool


def stuck_thread():
    def prefetch():
        time.sleep(86400)  # at: stuck_thread

    threading.Thread(target=prefetch, daemon=True).start()
    queue.Queue().get()


def slow():
    time.sleep(0.3)  # at: slow


# The rest are healthy. Each takes SECONDS.


def _turns():
    end = time.monotonic() + SECONDS
    return iter(lambda: time.monotonic() < end, False)


def checkpoint(piece=4096):
    with tempfile.TemporaryFile(buffering=0) as file:
        for _ in _turns():
            file.write(bytes(piece))
            time.sleep(0.2)


def background_checkpoint():
    writer = threading.Thread(target=checkpoint, args=[65536])
    writer.start()
    writer.join()


def download():
    near, far = socket.socketpair()

    def serve():
        for _ in _turns():
            far.sendall(bytes(65536))
            time.sleep(0.2)
        far.close()

    threading.Thread(target=serve).start()
    with tempfile.TemporaryFile(buffering=0) as file:
        while piece := near.recv(65536):
            file.write(piece)


def evaluation():
    import torch

    model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.GELU(), torch.nn.Softmax(1))
    with torch.no_grad():
        for _ in _turns():
            model(torch.ones(256, 512))


def tokenising():
    def split(text):
        return [word.lower() for word in text.split()]

    def count(words):
        return {word: words.count(word) for word in words}

    for _ in _turns():
        json.dumps(count(split("A rank prepares its data " * 50)))


def one_long_call():
    start = time.monotonic()
    hashlib.pbkdf2_hmac("sha256", b"", b"", 100_000)
    hashlib.pbkdf2_hmac("sha256", b"", b"", int(100_000 * SECONDS / (time.monotonic() - start)))


def compilation():
    source = "template <int N> int f() { return f<N - 1>() + f<N / 2>(); }\n"
    source += "template <> int f<0>() { return 1; }\nint g() { return f<800>(); }\n"
    for _ in _turns():
        subprocess.run(["g++", "-O2", "-xc++", "-c", "-o", os.devnull, "-"], input=source.encode())


def copying():
    with contextlib.suppress(subprocess.TimeoutExpired):
        subprocess.run(["sha1sum", "/dev/zero"], timeout=SECONDS)
