"""A Debian with only its essential packages and apt, and one ordinary user.

`scripts/setup full` makes it. Each test unpacks its own, inside `tests/support/isolate`.
"""

import os
import shutil
from pathlib import Path

from support.hosts import run
from support.launcher import Starter
from support.terminal import TerminalJob

CACHE = Path(__file__).parents[2] / ".cache/debian"
WHEELS = CACHE.with_name("wheels")
CHROOT = "/usr/sbin/chroot"
USER, UID = "user", 4321


class MinimalDebian(Starter):
    # sshd enters only a folder that none but root can write to, all the way up.
    root = Path("/run/debian")
    # Has this path inside and outside, so that the outside's compiler can build for the inside.
    home = Path("/run/home")

    def __init__(self, launcher, cluster):
        assert (CACHE / "root.tar").exists(), "run scripts/setup full"
        self.launcher = launcher
        self.cluster = cluster
        self.env = {"HOME": self.home, "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
        self.root.mkdir()
        run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", self.root)
        run("tar", "-xf", CACHE / "root.tar", "-C", self.root, "--exclude=./dev/*")
        self.home.mkdir()
        self.outside(self.home).mkdir()
        for folder in "/dev", "/proc", "/sys", self.home:
            run("mount", "--rbind", folder, self.outside(folder))
        for accounts in self.outside("/etc/passwd"), cluster.folder / "passwd":
            with accounts.open("a") as file:
                file.write(f"{USER}:*:{UID}:{UID}::{self.home}:/bin/bash\n")
        os.chown(self.home, UID, UID)

    def outside(self, path):
        return self.root / Path(path).relative_to("/")

    def give(self, path, name=None):
        """Copies a file or a folder into the user's home."""
        copy = self.home / (name or path.name)
        run("cp", "-r", path, copy)
        run("chown", "-R", f"{UID}:{UID}", copy)
        return copy

    def as_root(self, *command):
        env = ["PATH=/usr/sbin:/usr/bin", "DEBIAN_FRONTEND=noninteractive"]
        return run("chroot", self.root, "env", "-i", *env, *command)

    def install(self, *packages):
        """With what they depend on, and not what they only recommend."""
        self.as_root("apt-get", "update", "-qq")
        self.as_root("apt-get", "install", "-qq", "--no-install-recommends", *packages)

    def _login(self):
        """What makes chroot run a command as the user, in the home folder."""
        variables = [f"{name}={value}" for name, value in self.env.items()]
        return [f"--userspec={UID}:{UID}", self.root, "env", "-i", "-C", self.home, *variables]

    def start(self, *command):
        return self.launcher.start(*self._login(), *command, program=CHROOT)

    def on_terminal(self, *command):
        return TerminalJob(self.launcher, *self._login(), "TERM=vt100", *command, program=CHROOT)

    def add_hosts(self, *names):
        """Test hosts on which the user's logins see this system."""
        self.install("openssh-client")
        for host in self.cluster.add(*names, sshd_options=f"ChrootDirectory {self.root}"):
            for folder in "/sys", "/dev/shm":
                host.run("mount", "--bind", folder, self.outside(folder))
        self.give(self.cluster.ssh)
        shutil.copy("/etc/hosts", self.outside("/etc/hosts"))

    def close(self):
        run("umount", "--lazy", self.root)
        self.root.rmdir()
        shutil.rmtree(self.home)
