"""Hosts that share no folder, and would run different code."""

import json

import pytest

FILES = {
    "train.py": "import os, json as j\nif 0:\n    from nets import unet\n",
    "nets/__init__.py": "",
    "nets/unet.py": "if 0:\n    from .blocks import *\n",
    "nets/blocks.py": "",
    "conf.yaml": "",
    "go": "#!/bin/sh\n",
    "shard.bin": "",
    "unused.py": "",
}


@pytest.fixture
def copies(launcher, cluster):
    """Gives h1, h2 and h3 a copy each of the launcher's folder, and returns their paths."""
    folders = [launcher.folder]
    for host in cluster.add("h1", "h2", "h3"):
        folders.append(host.folder / "work")
        folders[-1].mkdir()
        host.run("mount", "--bind", folders[-1], launcher.folder)
    for folder in folders:
        (folder / "nets").mkdir()
        for name, text in FILES.items():
            (folder / name).write_text(text)
        (folder / "go").chmod(0o755)
    return folders[1:]


def change(folder, *names):
    for name in names:
        with (folder / name).open("a") as file:
            file.write("# changed\n")


def warnings(launcher, *command, hosts="h1,h2,h3"):
    lines = launcher.succeed("-H", hosts, "--cpu", "--", *command).err.splitlines()
    return [line.split("warning: ")[1].split(";")[0] for line in lines if "warning" in line]


def test_code_that_differs_is_named_and_data_is_not(launcher, copies):
    command = ["python3", "train.py", "--config=conf.yaml", "shard.bin"]
    change(copies[0], "shard.bin", "unused.py")
    assert warnings(launcher, *command) == []
    change(copies[0], "train.py", "conf.yaml", "nets/blocks.py", "go")
    between = "between h2, h3 and h1"
    assert warnings(launcher, *command) == [f"conf.yaml, nets/blocks.py, train.py differ {between}"]
    assert warnings(launcher, "sh", "-c", "python3 -m nets.blocks") == [
        f"nets/blocks.py differs {between}"
    ]
    assert warnings(launcher, "./go") == [f"go differs {between}"]


def test_an_edit_that_no_host_has_is_named(launcher, copies):
    change(launcher.folder, "go")
    assert warnings(launcher, "./go", hosts="h1") == [
        "go differs between the launcher's folder and h1"
    ]


def test_an_edit_in_a_shared_folder_is_no_difference_at_a_restart(launcher, cluster):
    cluster.add("h1")
    launcher.write("go", "#!/bin/sh\necho >>go; [ $TORCHELASTIC_RESTART_COUNT = 1 ]\n", True)
    result = launcher.succeed("-H", "h1", "--cpu", "--max-restarts", "1", "--", "./go")
    assert "warning" not in result.err


def test_doctor_calls_it_a_problem(launcher, build_dir, copies):
    change(copies[1], "train.py")
    words = ["doctor", "--json", "-H", "h1,h2", "--cpu", "--", "python3", "train.py"]
    result = launcher.run(*words, program=build_dir / "bin/platoon")
    assert result.code == 3
    found = [
        (host["name"], problem["what"])
        for host in json.loads(result.out)["hosts"]
        for problem in host["problems"]
        if problem["check"] == "folder"
    ]
    assert found == [("h2", "train.py differs between h1 and h2")]
