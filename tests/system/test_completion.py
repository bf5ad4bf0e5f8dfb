"""Completion as it is installed, in interactive shells on a real pseudo-terminal."""

import os
import re
import shlex

import pytest

from support.hosts import run
from support.terminal import TerminalJob

SHOW_WORDS = r"""
PS1='ready> '
show_words() { printf 'word<%s>\n' "$@"; echo words shown; }
"""
# Ctrl-T shows the line as it stands, and empties it. Keys are taken in order, so that waits for
# whatever a tab before it has started.
BASH = r"""
unset HISTFILE
show_line() { printf 'line<%s>end\n' "$READLINE_LINE"; READLINE_LINE=; }
bind -x '"\C-t": show_line'
"""
ZSH = r"""
fpath+=($PREFIX_DIR/share/zsh/site-functions)
autoload -U compinit && compinit -u -D
show_line() { print -r -- "line<$BUFFER>end"; BUFFER= }
zle -N show_line
bindkey -e
bindkey '^T' show_line
"""
START_UP = {
    "bash": BASH + 'source "$PREFIX_DIR/share/bash-completion/completions/platoon"',
    "bash-completion": BASH + "source /usr/share/bash-completion/bash_completion",
    "zsh": ZSH,
}

SSH_CONFIG = """
Host gpu-alpha gpu-beta *.lab !login  # remark
  HostName hidden.example
Include conf.d/*
"""


class Shell:
    def __init__(self, launcher, prefix, kind):
        home = launcher.env["HOME"]
        env = {
            "PATH": f"{prefix}/bin:{launcher.env['PATH']}",
            "PREFIX_DIR": str(prefix),
            "XDG_DATA_DIRS": f"{prefix}/share",
            "TERM": "vt100",
            "LC_ALL": "C.UTF-8",
        }
        with open(f"{home}/.{kind.partition('-')[0]}rc", "w") as start_up:
            start_up.write(SHOW_WORDS + START_UP[kind])
        self.kind = kind
        self.terminal = TerminalJob(launcher, "-i", program=kind.partition("-")[0], env=env)
        self.terminal.wait_for("ready> ")

    def type(self, keys):
        """The line after `keys`. `self.shown` is all that they made the shell print."""
        start = len(self.terminal.screen)
        os.write(self.terminal.keyboard, f"{keys}\x14".encode())
        self.terminal.wait_for(">end")
        self.shown = self.terminal.screen[start:]
        return re.search("line<(.*)>end", self.shown)[1]

    def words_after(self, keys):
        """The words of the line after `keys`, as this shell reads them."""
        start = len(self.terminal.screen)
        os.write(self.terminal.keyboard, f"{keys}\x01show_words \r".encode())
        self.terminal.wait_for("words shown")
        self.terminal.wait_for("ready> ")
        return re.findall("word<(.*)>\r", self.terminal.screen[start:])

    def check(self, cases):
        """Each case is a line, and the last word that a tab should make of it."""
        got = {typed: shlex.split(self.type(f"{typed}\t")) for typed in cases}
        assert got == {typed: [*shlex.split(typed)[:-1], word] for typed, word in cases.items()}


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", build_dir / "share", "--prefix", folder)
    (folder / "bin").symlink_to(build_dir / "bin")
    return folder


@pytest.fixture(params=START_UP)
def shell(request, launcher, prefix):
    (launcher.tools / "unusual-tool").symlink_to("/bin/true")  # zsh lists the commands at its start
    shell = Shell(launcher, prefix, request.param)
    yield shell
    os.close(shell.terminal.keyboard)


def test_the_manual_is_installed_too(prefix):
    for page in "man1/platoon.1", "man1/platoon-launcher.1", "man5/platoonrc.5":
        assert (prefix / "share/man" / page).read_text().startswith(".TH PLATOON")


def test_commands_options_and_choices(shell):
    shell.check(
        {
            "platoon-launcher --det": "--detach",
            "platoon doc": "doctor",
            "platoon --v": "--version",
            "platoon help platoonr": "platoonrc",
            "platoon run --no-sy": "--no-sync",
            "platoon run -H a b --dry": "--dry-run",
            "platoon torchrun -H a --nproc_per_node 2 --stand": "--standalone",
            "platoon torchrun --rdzv-backend c": "c10d",
            "platoon torchrun --det": "--detach",
            "platoon torchrun -H a train.py --det": "--det",
            "platoon doctor --js": "--json",
            "platoon ps --w": "--watch",
            "platoon logs --fo": "--follow",
            "platoon stop --fo": "--fo",
            "platoon run --framework te": "tensorflow",
            "platoon run --bind=n": "--bind=none",
            "platoon run --network l": "lo",
            "platoon bench --max": "--max-restarts",
            "platoon bench --cpu -- --max": "--max-bytes",
            "platoon bench -- -o gather,bro": "gather,broadcast",
        }
    )
    shell.type("platoon run --gpu-path \t\t")
    assert all(choice in shell.shown for choice in ("auto", "ipc-cpu", "nccl"))
    # In the middle of a line, only what is before the cursor counts.
    assert shell.type("platoon run --det -- x" + "\x02" * 5 + "\t").split()[2:] == [
        "--detach",
        "--",
        "x",
    ]


def test_files_folders_experiments_and_programs(shell, launcher):
    for name in "lstm_worker.py", "lstm_controller.py", "big net_worker", "my hosts", "output.txt":
        launcher.write(name, "")
    launcher.write("train.sh", "", executable=True)
    (launcher.folder / "outcomes").mkdir()
    shell.check(
        {
            "platoon-launcher l": "lstm",
            "platoon run --cpu -n 2 b": "big net",
            "platoon run lstm ls": "ls",
            "platoon run --name ls": "ls",
            "platoon run --hostfile my": "my hosts",
            "platoon run --hostfile=my": "--hostfile=my hosts",
            "platoon run --log-dir out": "outcomes/",
            "platoon run --workdir=out": "--workdir=outcomes/",
            "platoon run --python unusu": "unusual-tool",
            "platoon run --python=unusu": "--python=unusual-tool",
            "platoon run -e A=b:c -- unusu": "unusual-tool",
            "platoon run -w '-- x' -- ./tr": "./train.sh",
            "platoon run -e A=b:c -- unusual-tool outp": "output.txt",
            "platoon run -- unusual-tool --det": "--det",
        }
    )
    if shell.kind != "bash":
        shell.check({"platoon run -e A=b -- ls --almost": "--almost-all"})


def test_hosts_are_the_aliases_of_ssh(shell, tmp_path):
    (tmp_path / ".ssh/conf.d").mkdir(parents=True)
    (tmp_path / ".ssh/config").write_text(SSH_CONFIG)
    (tmp_path / ".ssh/conf.d/more").write_text('host="included"\nInclude ~/.ssh/config\n')
    shell.check(
        {
            "platoon-launcher -H gpu-a": "gpu-alpha",
            "platoon run -H x inc": "included",
            "platoon run -H x:2,ada@gpu-b": "x:2,ada@gpu-beta",
            "platoon run --hosts=x,gpu-b": "--hosts=x,gpu-beta",
            "platoon doctor --exclude ssh://inc": "ssh://included",
        }
    )
    shell.type("platoon run -H \t\t")
    assert "gpu-beta" in shell.shown
    assert not any(word in shell.shown for word in ("lab", "login", "remark", "hidden"))


# Each starts with a letter of its own, so that one tab completes it.
AWKWARD_NAMES = [
    "a $(touch evaluated)",
    "b`touch evaluated`",
    "c; touch evaluated",
    "d'\"\\ !! * [x] {a,b}",
    "e:f=g@h",
    "f ends with '",
    'g ends with "',
    "h caf\u00e9",
]


def test_awkward_names_are_quoted_and_never_evaluated(shell, launcher):
    for name in AWKWARD_NAMES:
        launcher.write(f"{name}_worker", "")
    launcher.write("i\nsecond line_worker", "")
    for name in AWKWARD_NAMES:
        for start in name[0], f"'{name[0]}", f'"{name[0]}':
            assert shell.words_after(f"platoon run {start}\t") == ["platoon", "run", name], start
    for start, number in ("a\\ \\$", 0), ("c\\;\\ t", 2), ("\"d'", 3), ("e:f=", 4), ("e:f=g@", 4):
        assert shell.words_after(f"platoon run {start}\t")[2:] == [AWKWARD_NAMES[number]], start
    assert shell.words_after("platoon run i\t")[2] == "i"
    shell.type("platoon run \t\t")
    shell.type('platoon run --name "$(touch evaluated)" `touch evaluated` -H \t')
    assert not (launcher.folder / "evaluated").exists()
