"""Tells --ship-env what this Python's environment consists of.

The launcher gives this to the user's own interpreter, which may be old and have no package. The
argument is the project's folder if the hosts get that in another way, and is empty otherwise. Each
line of the output is a word for a kind of path, and the path; python_environment.hpp has the kinds.
"""

from __future__ import annotations

import glob
import importlib.util
import json
import os
import shutil
import site
import subprocess
import sys
import sysconfig

SITE_NAMES = ("site-packages", "dist-packages")
PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


def say(kind: str, path: str) -> None:
    sys.stdout.buffer.write(os.fsencode(kind + " " + os.path.abspath(path) + "\n"))


def is_within(path: str, folder: str) -> bool:
    return (os.path.realpath(path) + "/").startswith(os.path.realpath(folder).rstrip("/") + "/")


def holds_only_python(prefix: str) -> bool:
    shared = ("/", "/usr", "/usr/local", os.path.expanduser("~"), os.path.expanduser("~/.local"))
    return os.path.realpath(prefix) not in map(os.path.realpath, shared)


def editable_names(sites: list[str]) -> set[str]:
    names = set()
    for folder in sites:
        for record in glob.glob(os.path.join(glob.escape(folder), "*.dist-info/direct_url.json")):
            with open(record, "rb") as file:
                if not json.load(file).get("dir_info", {}).get("editable"):
                    continue
            info = os.path.dirname(record)
            names.add(os.path.basename(info).partition("-")[0])
            if os.path.exists(info + "/top_level.txt"):
                with open(info + "/top_level.txt", encoding="utf-8") as listed:
                    names.update(listed.read().split())
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):
            names.update(package for package in getattr(module, "MAPPING", ()))
    return names


def places_of(name: str) -> list[str]:
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return []
    if spec is None:
        return []
    return list(spec.submodule_search_locations or ([spec.origin] if spec.origin else []))


def modules_in(folder: str) -> list[str]:
    """A project's top also holds data, results and environments, which must stay behind."""
    if not os.path.isdir(folder):
        return [folder]
    is_top = any(os.path.exists(os.path.join(folder, name)) for name in PROJECT_FILES)

    def is_module(path: str) -> bool:
        if path.endswith((".py", ".so", ".egg-info")) or os.path.exists(path + "/__init__.py"):
            return True
        is_environment = os.path.exists(path + "/pyvenv.cfg") or os.path.exists(
            path + "/conda-meta"
        )
        if is_top or is_environment or not os.path.basename(path).isidentifier():
            return False
        return any(glob.glob(glob.escape(path) + depth) for depth in ("/*.py", "/*/*.py"))

    return list(filter(is_module, glob.glob(os.path.join(glob.escape(folder), "*"))))


def has_built_module(path: str) -> bool:
    below = (name for _, _, names in os.walk(path) for name in names)
    if path.endswith(".so") or any(name.endswith(".so") for name in below):
        return True
    if not os.path.isdir(path) or not shutil.which("git"):
        return False
    ignored = ["git", "ls-files", "--others", "--ignored", "--exclude-standard", "*.py"]
    return bool(subprocess.run(ignored, cwd=path, capture_output=True).stdout)


def describe_editables(others: list[str], sites: list[str], known: list[str], project: str) -> None:
    sources = {folder: modules_in(folder) for folder in others}
    for name in sorted(editable_names(sites)):
        for place in filter(os.path.exists, places_of(name)):
            if not any(is_within(place, folder) for folder in known):
                sources.setdefault(os.path.dirname(place), []).append(place)
    for source, modules in sources.items():
        # What a build has made is usually ignored by git, and so would not come with the project.
        if project and is_within(source, project) and not any(map(has_built_module, modules)):
            say("project", project)
            continue
        say("source", source)
        for module in modules:
            say("tree", module)
            say("landmark", module)


def describe(project: str) -> None:
    say("executable", sys.executable)
    say("origin", sys.prefix)
    say("landmark", sys.executable)
    prefixes = list(filter(holds_only_python, {sys.prefix, sys.base_prefix}))
    paths = [path for path in sys.path if path and os.path.exists(path)]
    sites = [path for path in paths if os.path.basename(path) in SITE_NAMES]
    for prefix in prefixes:
        say("prefix", prefix)
        # conda and pyenv keep other environments within the interpreter's folder.
        for name in ("pkgs", "envs", "conda-bld"):
            say("unused", os.path.join(prefix, name))
        for folder in glob.glob(os.path.join(glob.escape(prefix), "lib/python*/site-packages")):
            if not any(is_within(path, folder) for path in paths):
                say("unused", folder)

    standard = os.path.dirname(os.__file__)
    known = [*prefixes, *sites, standard]
    for path in [
        *sites,
        standard,
        sysconfig.get_path("include"),
        sysconfig.get_path("platinclude"),
    ]:
        if os.path.exists(path):
            say("tree", path)
    for path in sites:
        say("landmark", path)
        if path == site.USER_SITE and site.USER_BASE:
            say("user", site.USER_BASE)
        elif not any(is_within(path, prefix) for prefix in (sys.prefix, sys.base_prefix)):
            say("source", path)
    others = [path for path in paths if not any(is_within(path, folder) for folder in known)]
    for path in others:
        if os.path.basename(path) == "lib-dynload":
            say("tree", path)
    describe_editables(
        [one for one in others if not one.endswith("/lib-dynload")], sites, known, project
    )


describe(sys.argv[1])
