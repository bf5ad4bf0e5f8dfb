"""A small container image with a shell and Python, made from this machine's own files."""

import re
import shutil
from pathlib import Path

from support.bare_hosts import SYSTEM_PYTHON
from support.hosts import run

PROGRAMS = ["sh", "sleep", "id", "cat", "hostname", "setsid", "touch", "stat"]
UNUSED = shutil.ignore_patterns("test", "config-*", "lib2to3", "distutils", "sitecustomize.py")

# In /dev/shm, of which each test host has its own. The tests have no systemd and no registry.
STORE = "/dev/shm/podman"
PODMAN_SETTINGS = {
    "CONTAINERS_CONF": '[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\n'
    'runtime = "crun"\n',
    "CONTAINERS_REGISTRIES_CONF": "unqualified-search-registries = []\n",
    "CONTAINERS_STORAGE_CONF": f'[storage]\ndriver = "vfs"\ngraphroot = "{STORE}/graph"\n'
    f'runroot = "{STORE}/run"\nrootless_storage_path = "{STORE}/graph"\n',
}


def make_root(root):
    """Its Python is at a path that no host has, and only the image's PATH leads there."""
    for folder in ("bin", "opt/py/bin", "tmp", "etc", "proc", "sys", "dev"):
        (root / folder).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    (root / "etc/in-image").write_text("yes\n")
    shutil.copy(SYSTEM_PYTHON, root / "opt/py/bin/python3")
    standard = Path("/usr/lib") / SYSTEM_PYTHON.name
    shutil.copytree(
        standard, root / "opt/py/lib" / standard.name, ignore=UNUSED, ignore_dangling_symlinks=True
    )
    programs = [shutil.copy(shutil.which(name), root / "bin") for name in PROGRAMS]
    for library in set(
        re.findall(
            r"\s(/\S+) \(",
            run("ldd", SYSTEM_PYTHON, *programs, *standard.glob("lib-dynload/_ctypes.*")),
        )
    ):
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])


def podman_variables(folder):
    for name, text in PODMAN_SETTINGS.items():
        (folder / name).write_text(text)
    return {name: str(folder / name) for name in PODMAN_SETTINGS} | {"XDG_RUNTIME_DIR": STORE}
