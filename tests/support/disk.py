"""A disk that can be made to block or to be slow, as an NFS server that is dead or busy does.

It is a FUSE file system that passes everything on to another folder. It exists only inside
`tests/support/isolate`: when that ends, the kernel kills its server and fails all waiting calls.
A caller that blocks can be killed, as on NFS, except while it closes a file.
"""

import contextlib
import ctypes
import errno
import os
import resource
import signal
import stat
import struct
import subprocess
import sys
import time
from pathlib import Path


class Disk:
    """Mounts itself at `path`. `behind` has the same files, and never blocks."""

    def __init__(self, path: Path, behind: Path, bytes_per_second: float = float("inf")) -> None:
        if not os.environ.get("ISOLATED_FOR_TESTS"):
            raise RuntimeError("a test disk needs namespaces: run this under tests/support/isolate")
        self.path, self.behind = path, behind
        for folder in path, behind:
            folder.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, __file__, str(path), str(behind), str(bytes_per_second)]
        self._server = subprocess.Popen(command, stdout=subprocess.PIPE, cwd="/")
        with self._server.stdout as said:
            assert said.readline() == b"mounted\n"

    def block(self) -> None:
        """Until `unblock`, the caller must not touch `path` either."""
        self._server.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self._server.pid, os.WSTOPPED)

    def unblock(self) -> None:
        self._server.send_signal(signal.SIGCONT)

    def close(self) -> None:
        self._server.kill()
        self._server.wait()
        subprocess.run(["umount", "--lazy", "--no-canonicalize", self.path], check=True)


# The requests of <linux/fuse.h>, by the methods that answer them.
REQUESTS = {
    1: "lookup",
    3: "getattr",
    4: "setattr",
    5: "readlink",
    6: "symlink",
    9: "mkdir",
    10: "unlink",
    11: "rmdir",
    12: "rename",
    14: "open",
    15: "read",
    16: "write",
    18: "release",
    25: "flush",
    26: "init",
    27: "opendir",
    28: "readdir",
    29: "releasedir",
    35: "create",
}
UNANSWERED = {2, 36, 42}  # FORGET, INTERRUPT and BATCH_FORGET
HEADER = struct.Struct("<IIQQ16x")
LARGEST_WRITE = 128 << 10


def names_in(body):
    return body.split(b"\0")[:-1]


def attributes(info):
    times = [*map(int, (info.st_atime, info.st_mtime, info.st_ctime)), 0, 0, 0]
    rest = info.st_mode, info.st_nlink, info.st_uid, info.st_gid, 0, 4096, 0
    return struct.pack("<6Q10I", info.st_ino, info.st_size, info.st_blocks, *times, *rest)


class Server:
    """A node is an O_PATH descriptor. Nothing is cached, so every call reaches the server."""

    def __init__(self, behind, bytes_per_second):
        self.bytes_per_second = bytes_per_second
        self.root = os.open(behind, os.O_PATH)
        self.nodes = {}  # by inode
        self.listings = {}

    def serve(self, device):
        while True:
            request = os.read(device, 2 * LARGEST_WRITE)
            _, number, unique, node = HEADER.unpack_from(request)
            if number in UNANSWERED:
                continue
            error, reply = errno.ENOSYS, b""
            if number in REQUESTS:
                try:
                    answer = getattr(self, REQUESTS[number])
                    body = request[HEADER.size :]
                    error, reply = 0, answer(self.root if node == 1 else node, body) or b""
                except OSError as failure:
                    error = failure.errno
            with contextlib.suppress(FileNotFoundError):  # its caller has been killed
                os.write(device, struct.pack("<IiQ", 16 + len(reply), -error, unique) + reply)

    def init(self, _node, _body):
        big_writes = 1 << 5
        return struct.pack("<4I2H2I36x", 7, 31, 0, big_writes, 0, 0, LARGEST_WRITE, 1)

    def lookup(self, node, body):
        found = os.open(names_in(body)[0], os.O_PATH | os.O_NOFOLLOW, dir_fd=node)
        info = os.stat(found)
        if self.nodes.setdefault(info.st_ino, found) != found:
            os.close(found)
        return struct.pack("<Q32x", self.nodes[info.st_ino]) + attributes(info)

    def getattr(self, node, _body):
        return bytes(16) + attributes(os.stat(node))

    def setattr(self, node, body):
        fields, size = struct.unpack_from("<I12xQ", body)
        if fields & 8:
            os.truncate(f"/proc/self/fd/{node}", size)
        return self.getattr(node, body)

    def readlink(self, node, _body):
        return os.readlink(b"", dir_fd=node)

    def symlink(self, node, body):
        name, target = names_in(body)
        os.symlink(target, name, dir_fd=node)
        return self.lookup(node, body)

    def mkdir(self, node, body):
        os.mkdir(names_in(body[8:])[0], struct.unpack_from("<I", body)[0], dir_fd=node)
        return self.lookup(node, body[8:])

    def unlink(self, node, body):
        os.unlink(names_in(body)[0], dir_fd=node)

    def rmdir(self, node, body):
        os.rmdir(names_in(body)[0], dir_fd=node)

    def rename(self, node, body):
        (other,) = struct.unpack_from("<Q", body)
        os.rename(
            *names_in(body[8:]), src_dir_fd=node, dst_dir_fd=self.root if other == 1 else other
        )

    def open(self, node, body):
        flags = struct.unpack_from("<I", body)[0] & (os.O_ACCMODE | os.O_APPEND)
        return struct.pack("<Q8x", os.open(f"/proc/self/fd/{node}", flags))

    def create(self, node, body):
        flags, mode = struct.unpack_from("<II", body)
        file = os.open(names_in(body[16:])[0], flags, stat.S_IMODE(mode), dir_fd=node)
        return self.lookup(node, body[16:]) + struct.pack("<Q8x", file)

    def read(self, _node, body):
        file, offset, size = struct.unpack_from("<QQI", body)
        return os.pread(file, size, offset)

    def write(self, _node, body):
        file, offset, size = struct.unpack_from("<QQI", body)
        time.sleep(size / self.bytes_per_second)
        return struct.pack("<I4x", os.pwrite(file, body[40:], offset))

    def flush(self, _node, _body):
        """Answering it makes each close wait for the server, as on NFS."""

    def release(self, _node, body):
        os.close(struct.unpack_from("<Q", body)[0])

    def opendir(self, node, _body):
        handle = max(self.listings, default=0) + 1
        self.listings[handle] = os.listdir(os.fsencode(f"/proc/self/fd/{node}"))
        return struct.pack("<Q8x", handle)

    def readdir(self, _node, body):
        handle, offset, size = struct.unpack_from("<QQI", body)
        reply = b""
        for place, name in enumerate(self.listings[handle][offset:], offset + 1):
            entry = struct.pack("<QQII", place, place, len(name), 0) + name + bytes(-len(name) % 8)
            if len(reply) + len(entry) > size:
                break
            reply += entry
        return reply

    def releasedir(self, _node, body):
        del self.listings[struct.unpack_from("<Q", body)[0]]


def main(path, behind, bytes_per_second):
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other".encode()
    if ctypes.CDLL(None, use_errno=True).mount(b"test", os.fsencode(path), b"fuse", 0, options):
        raise OSError(ctypes.get_errno(), f"cannot mount {path}")
    print("mounted", flush=True)
    Server(behind, float(bytes_per_second)).serve(device)


if __name__ == "__main__":
    main(*sys.argv[1:])
