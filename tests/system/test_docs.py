"""The Markdown pages: their commands run, their samples work, and their links lead somewhere."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from support.doc_blocks import FENCE, blocks_of
from support.gpus import NVIDIA, Gpu
from support.hosts import run

ROOT = Path(__file__).parent.parent.parent
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL]

# The starts of the commands that do not run here, each with its test or its reason. Where one
# holds a launch, that is still given a dry run.
NOT_RUN = {
    "scripts/demo": "installs packages and builds; test_example.py trains its example",
    "scripts/test": "is what runs this file",
    "scripts/setup": "installs packages; scripts/test starts with it",
    "scripts/lint": "scripts/test runs it",
    "ctest": "is what starts this file",
    "build/tests/bin/": "CTest runs the unit tests",
    "tests/support/isolate": "CTest starts this file that way",
    "cmake": "scripts/test builds; test_install.py installs",
    "export PATH=": "test_install.py runs a job from a prefix",
    "source PREFIX/": "test_completion.py",
    "fpath+=": "test_completion.py",
    "scripts/gpu-check": "needs a GPU; tests/gpu runs its suite and its bundle",
    "platoon bench -- --gpu": "needs a GPU; tests/gpu runs the collectives on simulated ones",
    "exec platoon run": "test_slurm.py, under a real Slurm",
    "exec platoon sweep": "test_slurm_allocation_queue.py, under a real Slurm",
    "platoon submit --slurm": "test_slurm_queue.py, under a real Slurm",
    "platoon sweep --slurm": "test_slurm_queue.py, under a real Slurm",
    "platoon run -H node1,node2 --container": "needs a registry; test_containers.py makes an image",
    "srun platoon torchrun": "test_torchrun.py, under a real Slurm",
    "salloc": "test_slurm.py, under a real Slurm",
    "platoon run --rsh 'kubectl": "needs an image with /app; test_kubernetes.py has the way in",
    "podman build": "needs a registry; docs/clusters.md says that it has not been tried",
    "kubectl": "needs a cluster; docs/clusters.md says that it has not been tried",
    "bench/": "measures for minutes",
    "PYTHONPATH=build/python build/bin/platoon-launcher": "measures, with the newest PyTorch",
}
TESTED_ELSEWHERE = {
    "install.md": "test_packages.py, test_install.py and test_python.py install in each way",
    "notebooks.md": "test_launch_notebook.py runs its cells in a Jupyter kernel",
    "pytensor.md": "test_pytensor.py runs its sample, in an environment that has PyTensor",
    "tutorial.md": "test_tutorial.py follows it from start to end",
}

TRAIN = """\
import os, signal
print("trained")
os.makedirs("checkpoints", exist_ok=True)
for name in ("checkpoints/last.pt", "metrics.json"):
    open(name, "w").close()
if "KEEP_RUNNING" in os.environ:
    signal.pause()
"""


BLOCKS = [block for page in PAGES for block in blocks_of(page)]


def blocks_in(language):
    ours = (block for block in BLOCKS if block.page not in TESTED_ELSEWHERE)
    return [block for block in ours if block.language == language]


def runs_here(command):
    is_platoon = re.match(r"(cd \S+ && )?platoon ", command)
    return is_platoon and not command.startswith(tuple(NOT_RUN))


def transcript(start):
    """The command and the lines of output of the one block that shows `$ start...`."""
    (block,) = (block for block in blocks_in("") if block.text.startswith(f"$ {start}"))
    (entry,) = block.transcript
    return entry


@pytest.fixture
def shell(launcher, jobs, build_dir):
    """Runs a command as a reader would, beside train.py. `jobs` ends what it leaves detached."""
    launcher.env["PATH"] += f":{build_dir}/bin"
    launcher.env["PYTHONPATH"] = str(build_dir / "python")
    launcher.write("train.py", TRAIN)

    def enter(command, code=0):
        env = {"KEEP_RUNNING": "1"} if "--detach" in command else {}
        result = launcher.run("-c", command, program="bash", env=env)
        assert result.code == code, f"{command}\n{result.err}"
        return result

    return enter


@pytest.fixture
def provide(launcher, cluster, hardware):
    """Makes the hosts that a block names or is allocated, and gives each two GPUs."""

    def provide(text):
        nodes = launcher.write("nodes", "node1\nnode2\n")
        if "#PBS" in text:
            launcher.env |= {"PBS_JOBID": "7", "PBS_NODEFILE": str(nodes)}
            launcher.env["PBS_O_WORKDIR"] = str(launcher.folder)
        if "#BSUB" in text:
            launcher.env |= {"LSB_JOBID": "7", "LSB_MCPU_HOSTS": "node1 1 node2 1"}
        named = re.search(r"-H \S+|$", text)[0]
        plan = json.loads(launcher.succeed("--dry-run", "--json", *shlex.split(named)).out)
        hosts = cluster.add(*(host["name"] for host in plan["hosts"] if not host["local"]))
        for host in [*hosts, None]:
            hardware.give(*(Gpu(NVIDIA, "NVIDIA A100-80GB", 81920) for _ in range(2)), host=host)
        ways_in = "".join(
            f'{host.name}) exec {shlex.join(host.command())} "$4";;' for host in hosts
        )
        docker = f'#!/bin/sh\n[ "$1 $2" = "exec -i" ] && case $3 in {ways_in} esac\n'
        launcher.write(launcher.tools / "docker", docker, executable=True)

    return provide


def test_no_block_goes_unnoticed():
    assert sum(page.read_text().count("```") for page in PAGES) == 2 * len(BLOCKS)
    assert {block.language for block in BLOCKS} == {"", "sh", "ini", "cpp", "python"}
    left = [line for block in blocks_in("sh") for line in block.commands if not runs_here(line)]
    assert [command for command in left if not command.startswith(tuple(NOT_RUN))] == []
    assert [start for start in NOT_RUN if not any(line.startswith(start) for line in left)] == []
    # Each has a test. The other plain blocks are messages, diagrams and the usage.
    assert [command for block in blocks_in("") for command, _ in block.transcript] == [
        "platoon doctor -H node1,node2,node3 --cpu",
        "platoon run --nproc-per-node 4 train.py",
        "platoon stacks train",  # in test_stacks.py
        "platoon run -H node1,node2 --cpu --stdin 1 -- python train.py",
        "platoon ps",
        "platoon ps train",
    ]


@pytest.mark.parametrize(
    "block", [block for block in blocks_in("sh") if any(map(runs_here, block.commands))], ids=str
)
def test_commands_run(launcher, shell, provide, block):
    provide(block.text)
    for command in filter(runs_here, block.commands):
        if command.startswith("platoon bench"):
            # Test hosts share a kernel, so UCX would take shared memory between them.
            command = f"UCX_TLS=tcp,self {command} --max-bytes 16 --milliseconds 1"
        result = shell(command)
        assert "warning" not in result.err
        if command.endswith("train.py") and not re.search("--detach|submit", command):
            record = json.loads(
                (launcher.folder / "PLATOON_LOGS/train/latest/job.json").read_text()
            )
            assert result.out.count("] trained\n") == 2 * len(record["hosts"])


def test_launches_that_cannot_run_here_are_accepted(shell):
    left = [line for block in blocks_in("sh") for line in block.commands if not runs_here(line)]
    launch = re.compile(r"(?s)\bplatoon(?:-launcher| run| bench) (.*)")
    options = [found[1] for found in map(launch.search, left) if found]
    assert options
    for rest in options:
        assert shell(f"platoon run --dry-run {rest}").err == ""


def test_the_advice_is_as_shown(shell):
    command, output = transcript("platoon run --nproc-per-node")
    assert shell(command, code=2).err.splitlines() == output


def test_doctor_reports_a_host_as_shown(shell, cluster):
    command, output = transcript("platoon doctor")
    *_, last = cluster.add("node1", "node2", "node3")
    # While this is open the host outlasts its sshd, and so refuses connections.
    with open(f"/proc/{last.sshd.pid}/ns/net"):
        last.stop()
        lines = shell(command, code=3).out.splitlines()
    assert set(output[0].split()) <= set(lines[0].split())
    assert lines[-2:] == output[-2:]


def test_a_remote_rank_is_debugged_as_shown(launcher, shell, cluster):
    command, output = transcript("platoon run -H node1,node2 --cpu --stdin")
    cluster.add("node1", "node2")
    stops = "import os, numpy\nloss = numpy.array(numpy.nan)\nif os.environ['RANK'] == '1':\n"
    launcher.write("train.py", stops + "    breakpoint()\n    print('went on')\n")
    typed = launcher.write("typed", output[-2].partition("(Pdb) ")[2] + "\ncontinue\n")
    said = "".join(shell(f"{command} <{typed.name}").lines_of(1))
    assert "(Pdb) nan(Pdb) went on" in said


def test_ps_has_the_columns_shown(shell):
    shell("platoon run --cpu --detach -- python train.py")
    for start, header in ("platoon ps\n", "ID "), ("platoon ps train", "RANK "):
        command, output = transcript(start)
        (shown,) = (line.split() for line in output if line.startswith(header))
        assert shown in [line.split() for line in shell(command).out.splitlines()]


@pytest.mark.parametrize("block", blocks_in("ini"), ids=str)
def test_rc_files_load_without_a_warning(launcher, block):
    launcher.write(".platoonrc", block.text)
    result = launcher.succeed("--dry-run")
    assert (result.err, ".platoonrc" in result.out) == ("", True)


@pytest.mark.parametrize("block", blocks_in("python"), ids=str)
def test_python_samples_run(launcher, shell, block):
    launcher.write("sample.py", block.text + "print('ran')\n")
    assert shell("platoon run --cpu -n 2 -- python sample.py").out.count("] ran\n") == 2


COMPILER = ["c++", "-std=c++20", f"-I{ROOT}/include"]
# What the fragments of C++ take for granted.
AROUND_FRAGMENTS = """\
#include <platoon/worker.hpp>
extern platoon::Worker worker;
extern std::vector<float> layer1, layer2, biases, mine, theirs;
extern void* pointer;
extern std::size_t count;
extern float loss;
extern int peer;
"""


@pytest.mark.parametrize(
    "block", [block for block in blocks_in("cpp") if "int main" in block.text], ids=str
)
def test_cpp_programs_run(launcher, shell, build_dir, block):
    source = launcher.write("sample.cpp", block.text)
    library = [f"-L{build_dir}/lib", "-lplatoon", f"-Wl,-rpath,{build_dir}/lib"]
    run(*COMPILER, source, "-o", source.with_suffix(""), *library)
    if "platoon::Controller" in block.text:
        launcher.write("ask.py", "import platoon\nprint(platoon.Worker().send_req('next'))\n")
        result = shell("platoon run --cpu -n 2 --controller ./sample -- python ask.py")
        assert sorted(result.lines_of(0) + result.lines_of(1)) == ["0", "1"]
    else:
        shell("./sample && platoon run --cpu -n 2 -- ./sample")


def test_cpp_fragments_compile():
    # The one with CUDA's launches needs nvcc; the build compiles its like, examples/cuda.
    fragments = [block for block in blocks_in("cpp") if not re.search("int main|<<<", block.text)]
    source = AROUND_FRAGMENTS + "".join(
        f'void fragment{number}() {{\n#line {block.line + 1} "{block.page}"\n{block.text}}}\n'
        for number, block in enumerate(fragments)
    )
    check = [*COMPILER, "-fsyntax-only", "-xc++", "-"]
    compiled = subprocess.run(check, input=source, capture_output=True, text=True)
    assert fragments and compiled.returncode == 0, compiled.stderr


def links_of(page):
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", page.read_text()))
    return [link for link in re.findall(r"\]\(([^)]+)\)", prose) if "://" not in link]


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", FENCE.sub("", page.read_text()))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_links_lead_somewhere():
    def leads_somewhere(page, link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors_of(target))

    links = [(page, link) for page in PAGES for link in links_of(page)]
    assert [(page.name, link) for page, link in links if not leads_somewhere(page, link)] == []


def test_the_manuals_index_lists_every_page():
    table = (ROOT / "docs/README.md").read_text().partition("| To |")[2]
    listed = [*re.findall(r"\(([\w-]+\.md)\)", table), "README.md"]
    assert sorted(listed) == [page.name for page in MANUAL]


def test_the_table_of_options_is_that_of_the_help(shell):
    explained = re.findall(
        r"(?m)^  (?:-., |    )--(?:\[no-\])?([a-z-]+) \S* +(\*?)", shell("platoon help run").out
    )
    table = (ROOT / "docs/configuration.md").read_text().split("\n## ")[1]
    documented = [
        (name, "*" if lasting else "")
        for names, lasting in re.findall(r"(?m)^\| (`-.*?) \|( yes)? \|", table)
        for name in re.findall(r"--(?!no-)([a-z-]+)", names)
    ]
    assert explained and documented == explained


@pytest.mark.parametrize("command", ["ps", "logs", "attach", "stop"])
def test_the_options_for_long_jobs_are_documented(shell, command):
    options = re.findall(r"(?m)^  (?:-., |    )(--[a-z-]+)", shell(f"platoon help {command}").out)
    documented = re.findall(r"--[a-z-]+", (ROOT / "docs/long-jobs.md").read_text())
    assert options and set(options) <= {*documented, "--help"}
