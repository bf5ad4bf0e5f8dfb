"""A small container image with a shell and Python, made from this machine's own files."""

import re
import shutil
from pathlib import Path

from support.bare_hosts import SYSTEM_PYTHON
from support.hosts import run

PROGRAMS = ["sh", "sleep", "id", "cat", "hostname", "setsid", "touch", "stat"]
UNUSED = shutil.ignore_patterns("test", "config-*", "lib2to3", "distutils", "sitecustomize.py")

# The tests' namespaces have no cgroups, no systemd and no registry.
PODMAN_SETTINGS = {
    "CONTAINERS_CONF": '[containers]\ncgroups = "disabled"\n'
    '[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\nruntime = "crun"\n',
    "CONTAINERS_REGISTRIES_CONF": "unqualified-search-registries = []\n",
}


def make_root(root):
    """Its Python is at a path that no host has, and only the image's PATH leads there."""
    for folder in ("bin", "opt/py/bin", "tmp", "etc", "proc", "sys", "dev"):
        (root / folder).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    (root / "etc/in-image").write_text("yes\n")
    shutil.copy(SYSTEM_PYTHON, root / "opt/py/bin/python3")
    standard = Path("/usr/lib") / SYSTEM_PYTHON.name
    shutil.copytree(standard, root / "opt/py/lib" / standard.name, ignore=UNUSED, ignore_dangling_symlinks=True)
    programs = [shutil.copy(shutil.which(name), root / "bin") for name in PROGRAMS]
    for library in set(re.findall(r"\s(/\S+) \(", run("ldd", SYSTEM_PYTHON, *programs))):
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])


def podman_variables(folder):
    """They keep its images and containers in `folder`."""
    storage = f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/graph"\nrunroot = "{folder}/run"\n'
    storage += f'rootless_storage_path = "{folder}/graph"\n'
    variables = {}
    for name, text in (PODMAN_SETTINGS | {"CONTAINERS_STORAGE_CONF": storage}).items():
        variables[name] = str(folder / name)
        (folder / name).write_text(text)
    return variables
