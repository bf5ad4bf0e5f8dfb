"""Builds a release, runs jobs with it, and stores them and its answers in the release's folder.

PYTHONPATH=tests tests/support/isolate .venv/bin/python -B tests/releases/record.py COMMIT
"""

import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

from support import releases
from support.hosts import Cluster
from support.long_jobs import LongJobs, kill_launcher
from support.python_jobs import ROOT

TALK = r"echo out $RANK; printf '1/2\r2/2\n'; echo err $RANK >&2; echo last $RANK"
FAIL = """echo attempt $TORCHELASTIC_RESTART_COUNT; [ $RANK = 0 ] && exec sleep infinity
echo 'ValueError: bad shape' >&2; exit 7"""


def scratch():
    return Path(tempfile.mkdtemp())


def run_jobs(launcher):
    def job(name, script, *options):
        return ["--name", name, "--log-dir", "logs", *options, "--", "sh", "-c", script]

    def start_waiting(name):
        started = launcher.start(*job(name, "echo waiting; exec sleep infinity", "--cpu"))
        started.wait_for("waiting")
        jobs.wait_until(name, lambda description: description["state"] == "running")
        return started

    cluster = Cluster(scratch())
    cluster.add("h1", "h2")
    launcher.succeed(*job("hosts", TALK, "--cpu", "-H", "localhost,h1:2,h2"))
    cluster.close()

    launcher.succeed(*job("succeeded", TALK, "--bind", "none", "--stdin", 0, "--show", 1))
    launcher.write("controller", "#!/bin/sh\necho in control\n", executable=True)
    launcher.succeed(*job("controlled", TALK, "--cpu", "--controller", "./controller"))
    assert launcher.run(*job("failed", FAIL, "--cpu", "-n", 2, "--max-restarts", 1)).code == 1
    assert launcher.run(*job("hung", "exec sleep infinity", "--stall-timeout", 1)).code == 1
    assert launcher.run(*job("unstarted", "true", "--cpu", "--workdir", "/nowhere")).code == 2

    jobs = LongJobs(launcher)
    stopped = start_waiting("stopped")
    jobs.succeed("stop", "stopped")
    stopped.finish()
    lost = start_waiting("lost")
    kill_launcher(jobs.ps("lost"))
    lost.finish()


def store_jobs(release, build):
    shutil.rmtree(release / "home/logs", ignore_errors=True)
    (release / "links.json").write_text("{}")
    with releases.user_at_home(release, build, scratch()) as launcher:
        run_jobs(launcher)
        home = launcher.folder
        paths = sorted(path for path in home.rglob("*") if path.is_symlink())
        links = {str(path.relative_to(home)): str(path.readlink()) for path in paths}
        (release / "links.json").write_text(json.dumps(links, indent=2) + "\n")
        without_links = shutil.ignore_patterns("latest")
        shutil.copytree(home / "logs", release / "home/logs", ignore=without_links)


def check_coverage(release, build):
    """Each flag of the release's help, and each key of its template, must be in use."""
    commands = (release / "commands.txt").read_text()
    with releases.user_at_home(release, build, scratch()) as launcher:
        pages = "for name in run bench ps logs attach stop; do platoon help $name; done"
        text = releases.run_in_shell(launcher, pages).out
    flags = re.findall(r"(?m)^ +(?:-\w, )?(--[a-z-]+)", text)
    assert flags, text
    missing = set(flags) - set(re.findall("--[a-z-]+", commands))

    template = (build.parent / "source/etc/platoonrc.conf").read_text()
    section = template.partition("\n[platoon]")[2].partition("\n[")[0]
    files = "".join(path.read_text() for path in release.glob("home/rc/*/.platoonrc"))
    for key in re.findall(r"(?m)^;([a-z-]+) =", section):
        variable = "PLATOON_" + key.upper().replace("-", "_")
        missing |= {key} - set(re.findall(r"(?m)^([a-z-]+) = \S", files))
        missing |= {variable} - set(re.findall(r"PLATOON_\w+", commands))
    assert not missing, f"add these to commands.txt or home/rc: {sorted(missing)}"


def store_answers(release, build):
    with (release / "answers.jsonl").open("w") as answers:
        for command in releases.read_commands(release / "commands.txt"):
            with releases.user_at_home(release, build, scratch()) as launcher:
                answer = releases.answer_to(launcher, command)
            assert answer["code"] == 0 or command.startswith("platoon attach"), answer
            print(json.dumps(answer), file=answers)
    (release / "python-names.txt").write_text(releases.python_names(build))
    (release / "symbols.txt").write_text("\n".join(releases.symbols(build)) + "\n")


def main(commit):
    release = releases.FOLDER / commit
    targets = "platoon-launcher", "platoon-command", "platoon-bench", "platoon_python"
    build = releases.build_release(release, *targets)
    store_jobs(release, build)
    check_coverage(release, build)
    store_answers(release, build)
    for path in filter(Path.is_file, release.rglob("*")):
        for private in ROOT, build.parent, tempfile.gettempdir():
            assert str(private) not in path.read_text(), f"{path} names {private}"


main(*sys.argv[1:])
