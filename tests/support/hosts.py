"""Test hosts: namespaces with a name, a /dev/shm and a real sshd each, on a bridge with no way out.

They exist only inside `tests/support/isolate`, whose own namespace is the launcher's host, `head`.
Nothing here has to clean up for safety: the kernel does that when the isolated command ends.
"""

import os
import shlex
import subprocess
from pathlib import Path

HEAD_ADDRESS = "10.77.0.1"

# Runs in the new namespaces. It waits while its link is plugged in from outside.
BOOT = """
echo born; read -r plugged
hostname "$1"
mount -t tmpfs tmpfs /dev/shm
mount -t sysfs sysfs /sys
ip link set lo up
ip address add "$2/16" dev eth0
ip link set eth0 up
exec "$4" -D -e -f "$3"
"""


def run(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def make_key(path: Path, kind: str = "ed25519") -> str:
    """Makes a key pair without a passphrase, and returns its public half."""
    bits = ["-b", "2048"] if kind == "rsa" else []
    run("ssh-keygen", "-q", "-t", kind, *bits, "-N", "", "-C", "test", "-f", path)
    return Path(f"{path}.pub").read_text()


class Host:
    def __init__(self, cluster: "Cluster", name: str, number: int, sshd_options: str) -> None:
        self.name = name
        self.address = f"10.77.{1 + number // 250}.{1 + number % 250}"
        self.link = f"veth{number}"
        folder = self.folder = cluster.folder / name
        folder.mkdir()
        self.public_key = make_key(folder / "key")
        config = folder / "sshd_config"
        config.write_text(
            f"{sshd_options}\nHostKey {folder}/key\nPidFile none\nStrictModes no\n"
            "PermitRootLogin yes\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
            "AddressFamily inet\n"
        )
        self._log = folder / "sshd.log"
        self.sshd = subprocess.Popen(
            ["unshare", "--net", "--uts", "--mount", "--ipc", "sh", "-ec", BOOT, "boot"]
            + [name, self.address, str(config), cluster.sshd],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        assert self.sshd.stdin and self.sshd.stdout and self.sshd.stderr
        assert self.sshd.stdout.readline() == "born\n", self.sshd.stderr.read()
        peer = ["peer", "name", "eth0", "netns", self.sshd.pid]
        run("ip", "link", "add", self.link, "master", "bridge0", "up", "type", "veth", *peer)
        print(file=self.sshd.stdin, flush=True)
        first_line = self.sshd.stderr.readline()
        assert first_line.startswith("Server listening"), first_line
        with self._log.open("w") as log:
            self._logger = subprocess.Popen(["cat"], stdin=self.sshd.stderr, stdout=log)

    def command(self, *command: object) -> list[str]:
        """The words that run `command` on this host without SSH."""
        namespaces = ["--net", "--uts", "--mount", "--ipc"]
        return ["nsenter", f"--target={self.sshd.pid}", *namespaces, *map(str, command)]

    def run(self, *command: object) -> str:
        return run(*self.command(*command))

    def hide(self, folder: Path | str) -> None:
        """Makes `folder` empty on this host alone."""
        self.run("mount", "-t", "tmpfs", "tmpfs", folder)

    def replace(self, path: str, text: str) -> None:
        """Gives a file other content on this host alone."""
        stand_in = self.folder / path.replace("/", "_")
        stand_in.write_text(text)
        self.run("mount", "--bind", stand_in, path)

    def unplug(self) -> None:
        """From now on its packets vanish, with no reset and no error."""
        mac = self.run("cat", "/sys/class/net/eth0/address").strip()
        run("ip", "neighbour", "replace", self.address, "lladdr", mac, "dev", "bridge0")
        run("ip", "link", "set", self.link, "nomaster")

    def plug_in(self) -> None:
        run("ip", "link", "set", self.link, "master", "bridge0")

    def stop(self) -> None:
        """Ends its sshd. The host itself lasts while it has processes."""
        for process in (self.sshd, self._logger):
            process.kill()
            process.wait()
        for pipe in (self.sshd.stdin, self.sshd.stdout, self.sshd.stderr):
            assert pipe
            pipe.close()


class Cluster:
    """Hosts that share the file system, and a user whose ed25519 key opens them all."""

    address = HEAD_ADDRESS
    mac = "02:00:00:00:00:01"
    sshd = "/usr/sbin/sshd"  # for the hosts that are added from now on

    def __init__(self, folder: Path) -> None:
        if not os.environ.get("ISOLATED_FOR_TESTS"):
            raise RuntimeError("test hosts need namespaces: run this under tests/support/isolate")
        self.folder = folder
        self.hosts: dict[str, Host] = {}
        self.links = ["bridge0"]  # of the launcher's host, besides each test host's first
        self.home = folder / "home"
        self.ssh = self.home / ".ssh"
        self.ssh.mkdir(parents=True)
        (self.ssh / "authorized_keys").write_text(make_key(self.ssh / "id_ed25519"))
        Path("/run/sshd").mkdir(exist_ok=True)

        # ssh and sshd find the home folder in /etc/passwd, whatever HOME says.
        self._accounts = Path("/etc/passwd").read_text().splitlines()
        self.set_login_shell("/bin/bash")
        (folder / "shadow").write_text("root:*:::::::\n")
        (folder / "hosts").write_text(f"127.0.0.1 localhost\n{HEAD_ADDRESS} head\n")
        (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
        for name in self._REPLACED:
            run("mount", "--bind", folder / name, f"/etc/{name}")

        # With its own address the bridge keeps it as hosts come and go.
        run("ip", "link", "add", "bridge0", "address", self.mac, "up", "type", "bridge")
        run("ip", "address", "add", f"{HEAD_ADDRESS}/16", "dev", "bridge0")

    _REPLACED = ("passwd", "shadow", "hosts", "nsswitch.conf")

    def add(self, *names: str, sshd_options: str = "") -> list[Host]:
        """Starts hosts, and makes their names and keys known."""
        for name in names:
            host = self.hosts[name] = Host(self, name, len(self.hosts), sshd_options)
            with (self.ssh / "known_hosts").open("a") as known:
                known.write(f"{name},{host.address} {host.public_key}")
            with (self.folder / "hosts").open("a") as hosts:
                hosts.write(f"{host.address} {name}\n")
        return [self.hosts[name] for name in names]

    def add_with_sshd(self, sshd: Path, *names: str, sshd_options: str = "") -> list[Host]:
        """For an OpenSSH that is not Debian's, and needs /var/empty."""
        usual, self.sshd = self.sshd, str(sshd)
        run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/var")
        try:
            Path("/var/empty").mkdir()
            return self.add(*names, sshd_options=sshd_options)
        finally:
            run("umount", "/var")
            self.sshd = usual

    def set_login_shell(self, shell: str) -> None:
        others = [line for line in self._accounts if not line.startswith("root:")]
        root = f"root:*:0:0:root:{self.home}:{shell}"
        (self.folder / "passwd").write_text("\n".join([root, *others, ""]))

    def set_password(self, password: str) -> None:
        hashed = run("openssl", "passwd", "-6", password).strip()
        (self.folder / "shadow").write_text(f"root:{hashed}:::::::\n")

    def set_login_variables(self, host: str, **variables: str) -> None:
        with (self.home / ".bashrc").open("a") as script:
            for name, value in variables.items():
                script.write(f'[ "$HOSTNAME" != {host} ] || export {name}={shlex.quote(value)}\n')

    def close(self) -> None:
        for host in self.hosts.values():
            subprocess.run(["ip", "link", "delete", host.link], stderr=subprocess.DEVNULL)
            host.stop()
        for link in self.links:
            subprocess.run(["ip", "link", "delete", link], stderr=subprocess.DEVNULL)
        for name in self._REPLACED:
            run("umount", "--lazy", f"/etc/{name}")
