"""--help, `platoon help`, the manual pages, and what a slip gets for an answer."""

import json
import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent.parent
COMMANDS = ["run", "submit", "sweep", "torchrun", "ps", "logs", "attach", "stacks", "report"]
COMMANDS += ["wait", "stop", "rerun", "fetch", "gpus", "envs", "doctor", "bench", "help"]


@pytest.fixture
def platoon(launcher, build_dir):
    return lambda *arguments: launcher.run(*arguments, program=build_dir / "bin/platoon")


@pytest.fixture
def man(launcher, build_dir):
    def show(*arguments):
        env = {"MANPATH": str(build_dir / "share/man"), "MANWIDTH": "80", "LC_ALL": "C.UTF-8"}
        result = launcher.succeed("--warnings=w", *arguments, program="man", env=env)
        assert not result.err
        return result.out

    return show


def options_of(text):
    """Each option that `text` explains: its name, its placeholder, its mark and its help."""
    rows = re.findall(r"(?m)^  .{4}--(?:\[no-\])?([a-z-]+) (\S*) +(\*?) +(.*(?:\n {20,}.*)*)", text)
    assert rows
    return rows


def words_of(text):
    return " ".join(text.replace("`", "").split())


@pytest.mark.parametrize("flag", ["--help", "-h"])
@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_help_fits_a_screen_and_starts_with_examples(platoon, command, flag):
    result = platoon(*command, flag)
    lines = result.out.splitlines()
    assert (result.code, result.err) == (0, "")
    assert lines[0] == "Examples:"
    assert lines[1].startswith("  platoon ")
    assert len(lines) < 24  # with room for the prompt
    assert max(map(len, lines)) <= 80


def test_both_programs_give_the_same_help_and_version(launcher, platoon):
    assert launcher.succeed("--help").out == platoon("run", "--help").out
    version = re.search(r"Platoon VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert launcher.succeed("--version").out == platoon("--version").out == f"platoon {version}\n"


def test_no_command_gets_the_list_of_them(platoon):
    result = platoon()
    assert (result.code, result.out) == (2, "")
    assert re.findall(r"(?m)^  (\w+)  ", result.err) == COMMANDS


@pytest.mark.parametrize("command", ["run", "torchrun", "ps", "logs", "attach", "stop", "bench"])
def test_every_option_is_named_by_help_and_explained_by_the_manual(platoon, man, command):
    short, page = platoon(command, "--help").out, words_of(man(f"platoon-{command}"))
    for name, _, _, meaning in options_of(platoon("help", command).out):
        assert re.search(rf"--{name}\s", short)
        assert words_of(meaning) in page


def test_every_lasting_option_is_in_the_template_and_the_rc_page(platoon, man):
    template = (ROOT / "etc/platoonrc.conf").read_text()
    rc_page = man("5", "platoonrc")
    marks = {name: mark for name, _, mark, _ in options_of(platoon("help", "run").out)}
    assert (marks["hosts"], marks["stall-timeout"], marks["version"]) == ("*", "*", "")
    for name, mark in marks.items():
        assert (f";{name} =" in template) == (f"\n       {name}  " in rc_page) == bool(mark)


def test_the_help_of_bench_has_the_options_and_choices_that_its_workers_read(platoon):
    def complaint(*options):
        result = platoon("bench", "--cpu", "--", *options)
        assert result.code != 0
        return result.err

    text = platoon("help", "bench").out
    rows = re.findall(r"(?m)^  (?:(-.), |    )(--[a-z-]+) (\S*)", text)
    for letter, name, placeholder in rows:
        if placeholder:
            # Only a worker checks a value, so its complaint shows that it reads the option.
            said = re.search(
                rf"{name} takes (one of )?(.*), not '\?'", complaint(letter or name, "?")
            )
            assert said, name
            assert not said[1] or f"Choices: {said[2]} -" in words_of(text)
    assert words_of(text).count("Choices: ") == 2

    # --json shows in the output, in test_bench.py. The other switches can contradict each other.
    switches = [name for _, name, placeholder in rows if not placeholder]
    assert switches == ["--allocate", "--gpu", "--in-place", "--json", "--help"]
    assert "--allocate is for host memory" in complaint("--allocate", "--gpu")
    assert "--in-place is for all_reduce" in complaint("--in-place", "-o", "gather")


@pytest.mark.parametrize("topic", [*COMMANDS, "platoon", "platoon-launcher", "platoonrc"])
def test_a_page_is_there_with_man_and_without(platoon, man, topic):
    result = platoon("help", topic)
    page = man(topic if topic.startswith("platoon") else f"platoon-{topic}")
    assert result.code == 0
    assert max(len(line) for line in (result.out + page).splitlines()) <= 80
    # An example can be pasted: its dashes and quotes are still ASCII.
    assert result.out.splitlines()[1].strip() in page


def test_the_examples_of_a_launch_are_accepted(platoon):
    text = platoon("--help").out + platoon("run", "--help").out
    examples = re.findall(r"(?m)^  platoon(?: run|-launcher) (.*?)  ", text)
    assert len(examples) == 4
    for example in examples:
        result = platoon("run", "--dry-run", *shlex.split(example))
        assert (result.code, result.err) == (0, ""), example


def test_the_example_of_an_rc_file_is_accepted(launcher, platoon):
    example = re.search(r"Examples:\n(.*?)\n\w", platoon("help", "platoonrc").out, re.DOTALL)[1]
    launcher.write(".platoonrc", example)
    result = launcher.succeed("--dry-run", "--json")
    assert not result.err
    plan = json.loads(result.out)
    assert plan["format_version"] == 1
    assert plan["hosts"][4]["devices"] == [f"cuda{n}" for n in range(4)]


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("stpo", "`platoon stop`?"),
        ("docter", "`platoon doctor`?"),
        ("kill 3fa9", "`platoon stop`?"),
        ("status", "`platoon ps`?"),
        ("list", "`platoon ps`?"),
        ("log", "`platoon logs`?"),
        ("tail -f", "`platoon logs`?"),
        ("launch -- x", "`platoon run`?"),
        ("version", "`platoon --version`?"),
        ("--hlep", "`platoon --help`?"),
        ("--watch", "`platoon ps --watch ...`?"),
        ("-H a -- x", "`platoon run -H ...`?"),
        ("--env=KEY=hunter2 -- x", "`platoon run --env ...`?"),
        ("-- x", "`platoon run -- ...`?"),
        ("train.py", "`platoon run -- python3 train.py ...`?"),
        ("python3 train.py", "`platoon run -- python3 ...`?"),
        ("./train", "`platoon run -- ./train ...`?"),
        ("lstm -D cuda0", "`platoon run lstm ...`?"),
        ("lstm_worker.py", "`platoon run lstm`?"),
        ("frobnicate", "the commands are " + ", ".join(COMMANDS)),
        ("platoonrc", "the commands are"),
        ("''", "the commands are"),
        ("'\x1b[2J\n.py'", "python3 \\x1b[2J\\x0a.py"),
        ("help stpo", "`platoon help stop`?"),
        ("help zzz", "there is on run, submit"),
        ("help ps logs", "one command at a time"),
        ("run --detatch -- x", "--detach?"),
        ("run -quite -- x", "--quiet?"),
        ("run --host a -- x", "--hosts?"),
        ("run --nproc-per-node 2 train.py", "-n?"),
        ("run --nproc_per_node=2 train.py", "-n?"),
        ("run --num_gpus 2 train.py", "-n?"),
        ("run -npernode 2 x", "-n?"),
        ("run -np 8 x", "workers on each host, not in all"),
        ("run --nnodes 2 train.py", "as in -H a,b"),
        ("run --master_port 1 train.py", "leave it out"),
        ("run -x KEY=hunter2 x", "-e NAME=VALUE?"),
        ("run -wdir /tmp x", "--workdir?"),
        ("run -machinefile f x", "--hostfile?"),
        ("run -m lab.fit", "-- python -m MODULE"),
        ("doctor --jsno", "--json?"),
        ("bench --cpuu", "--cpu?"),
        ("bench --cpu -- --max-byts 1M", "--max-bytes?"),
        ("bench --cpu --max-bytes 1M", "--max-bytes goes after --"),
        ("bench --cpu --json", "--json goes after --"),
        ("bench -- --cpu", "--cpu goes before --"),
        ("bench all_reduce", "'all_reduce' follows no option"),
    ],
)
def test_a_slip_gets_one_line_of_advice_and_starts_nothing(launcher, platoon, line, advice):
    worker = launcher.write("lstm_worker.py", "")
    result = platoon(*shlex.split(line))
    assert (result.code, result.out) == (2, "")
    assert re.fullmatch("platoon: .*\n", result.err)
    assert advice in result.err
    assert "hunter2" not in result.err
    assert list(launcher.folder.iterdir()) == [worker]
