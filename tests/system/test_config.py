"""Configuration as the launcher reads it. The hosts are made up, so every run is a dry run."""

import json
import re
import socket
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
CASES = [json.loads(line) for line in (HERE / "data/config-cases.jsonl").read_bytes().splitlines()]
TEMPLATE = (ROOT / "etc/platoonrc.conf").read_text()


@dataclass
class DryRun:
    pid: int
    code: int
    out: str
    err: str

    @property
    def plan(self) -> Any:
        assert self.code == 0, self.err
        return json.loads(self.out)

    @property
    def hosts(self) -> list[tuple[str, list[str] | None]]:
        return [(host["name"], host["devices"]) for host in self.plan["hosts"]]


class Sandbox:
    """An empty working folder and an empty home folder to run the launcher in."""

    def __init__(self, build_dir: Path, folder: Path) -> None:
        self.launcher = build_dir.resolve() / "bin" / "platoon-launcher"
        self.home = folder / "home"
        self.work = folder / "work"
        self.home.mkdir(parents=True)
        self.work.mkdir()

    def path(self, name: str) -> Path:
        return self.home / name[2:] if name.startswith("~/") else self.work / name

    def write(self, files: Mapping[str, str]) -> None:
        for name, text in files.items():
            self.path(name).parent.mkdir(exist_ok=True)
            self.path(name).write_bytes(text.encode())

    def dry_run(
        self,
        args: Sequence[str | bytes] = (),
        env: Mapping[str, str] | None = None,
        as_json: bool = True,
    ) -> DryRun:
        with subprocess.Popen(
            [self.launcher, "--dry-run", *(["--json"] if as_json else []), *args],
            cwd=self.work,
            env={"HOME": str(self.home), **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        ) as process:
            out, err = process.communicate()
        return DryRun(process.pid, process.returncode, out, err)


@pytest.fixture
def sandbox(build_dir: Path, tmp_path: Path) -> Sandbox:
    return Sandbox(build_dir, tmp_path)


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_known_case(sandbox: Sandbox, case: Any) -> None:
    sandbox.write(case["files"])
    run = sandbox.dry_run(case["args"], case["env"])
    if "hosts" in case:
        assert run.hosts == [
            (host["name"].replace("@self", socket.gethostname()), host["devices"])
            for host in case["hosts"]
        ]
    else:
        assert (run.code, run.out) == (2, "")
        for text in case["error_mentions"]:
            assert text in run.err


def test_template_as_shipped_changes_nothing(sandbox: Sandbox) -> None:
    without = sandbox.dry_run()
    sandbox.write({".platoonrc": TEMPLATE})
    run = sandbox.dry_run()
    assert (run.plan, run.err) == (without.plan, "")


def test_template_examples_load(sandbox: Sandbox) -> None:
    sandbox.write({".platoonrc": re.sub(r"(?m)^;", "", TEMPLATE)})
    run = sandbox.dry_run(env={"USER": "ada"})
    assert run.err == ""
    assert run.hosts == [
        ("lisa0", ["cuda0", "cuda1"]),
        ("lisa1", ["cuda3", "cuda0"]),
        *((name, ["cuda0", "cuda1"]) for name in ("r7-n01", "r7-n02", "r7-n04")),
    ]
    assert run.plan["settings"]["log-dir"]["value"] == "/scratch/ada/logs"
    assert [len(host["env"]) for host in run.plan["hosts"]] == [1, 2, 1, 1, 1]


def test_bytes_that_are_not_utf8_still_give_json(sandbox: Sandbox) -> None:
    run = sandbox.dry_run(["--", "train", b"caf\xe9"])
    assert run.plan["command"]["arguments"] == ["caf\ufffd"]


@pytest.mark.parametrize("as_json", [False, True])
def test_dry_run_shows_no_secret_and_writes_nothing(sandbox: Sandbox, as_json: bool) -> None:
    sandbox.write({"~/.platoonrc": "[env]\nHF_TOKEN = hunter2\n"})
    run = sandbox.dry_run(["lstm", "-H", "a", "-e", "API_KEY=hunter3"], as_json=as_json)
    assert run.code == 0
    assert all(text in run.out for text in ("HF_TOKEN", "~/.platoonrc:2", "API_KEY"))
    assert "hunter" not in run.out + run.err
    assert not any(sandbox.work.iterdir())


def test_hostfile_from_a_pipe(sandbox: Sandbox) -> None:
    command = '"$0" --dry-run --json --hostfile <(printf "a\\nb\\n")'
    out = subprocess.check_output(
        ["/bin/bash", "-c", command, sandbox.launcher], cwd=sandbox.work, env={}
    )
    assert [host["name"] for host in json.loads(out)["hosts"]] == ["a", "b"]
