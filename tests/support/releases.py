"""Earlier releases, and the one way in which both they and today's build are asked for answers.

Each release has a folder in tests/releases, named for its commit:

    home/             a user's rc files and scripts, and in logs/ the jobs that the release ran
    commands.txt      shell commands to run in that home
    programs.txt      shell commands that build and run the programs in the release's source
    answers.jsonl     what the release answered to commands.txt
    links.json        the symbolic links of the home, which would dangle in a checkout
    python-names.txt  the public names of its Python package
    symbols.txt       what its libplatoon exports

tests/releases/record.py writes home/logs and the last four.
"""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from support.gpus import NVIDIA, Gpu, StandIns
from support.hosts import run
from support.launcher import Launcher
from support.python_jobs import ROOT

FOLDER = ROOT / "tests/releases"
RELEASES = sorted(path.parent for path in FOLDER.glob("*/commands.txt"))

# Stored jobs hold absolute paths. This one is free in every run, since `isolate` empties /run.
HOME = Path("/run/ada")


def build_release(release, *targets):
    """Returns its build folder, which is beside its `source`."""
    command = [ROOT / "scripts/build-release", release.name, *targets]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return Path(result.stdout.strip())


def read_commands(path):
    lines = re.sub(r" \\\n +", " ", path.read_text()).splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def run_in_shell(launcher, command, **options):
    """`platoon` in the command is the launcher's."""
    launcher.env["PATH"] = f"{launcher.program.parent}:{launcher.env['PATH']}"
    return launcher.run("-o", "pipefail", "-c", command, program="bash", **options)


@contextlib.contextmanager
def user_at_home(release, build_dir, scratch):
    """Yields a Launcher that works in a copy of the release's home, on a host with two GPUs."""
    launcher = Launcher(build_dir, scratch)
    launcher.folder = HOME
    launcher.env |= {"HOME": str(HOME), "USER": "ada"}
    with contextlib.ExitStack() as stack:
        hardware = stack.enter_context(contextlib.closing(StandIns(scratch, launcher.tools)))
        uuids = [f"GPU-{digit * 8}-0000-0000-0000-000000000000" for digit in "12"]
        hardware.give(*(Gpu(NVIDIA, "NVIDIA L4", 23034, uuid=uuid) for uuid in uuids))
        shutil.copytree(release / "home", HOME)
        stack.callback(shutil.rmtree, HOME)
        stack.callback(launcher.close)
        for name, target in json.loads((release / "links.json").read_text()).items():
            (HOME / name).parent.mkdir(parents=True, exist_ok=True)
            (HOME / name).symlink_to(target)
        yield launcher


def answer_to(launcher, command):
    """Its exit code and output, with JSON parsed, and without what depends on today's date."""
    result = run_in_shell(launcher, command)
    out, err = (
        re.sub(r"\d+[smhd]( \d+[smh])? ago", "AGE ago", text) for text in (result.out, result.err)
    )
    if out.startswith(("{", "[\n")):
        out = json.loads(re.sub(r'("silent_seconds": ?)[0-9.]+', r'\1"AGE"', out))
    return {"command": command, "code": result.code, "out": out, "err": err}


def python_names(build_dir):
    return subprocess.check_output(
        [sys.executable, "-B", FOLDER / "python_names.py"],
        env=os.environ | {"PYTHONPATH": str(build_dir / "python")},
        text=True,
    )


def symbols(build_dir):
    """What a program can need from libplatoon."""
    listing = run("nm", "--dynamic", "--demangle", build_dir / "lib/libplatoon.so")
    # A program has its own vtable for a class that is all in a header. Whether the library has one
    # too depends on the optimiser.
    vtables = re.findall(r"(?m) V (vtable for (.*))", listing)
    optional = {vtable for vtable, owner in vtables if f" T {owner}::" not in listing}
    return sorted(set(re.findall(r"(?m)^\w+ [TVW] (.*)", listing)) - optional)
