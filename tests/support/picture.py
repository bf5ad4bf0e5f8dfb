"""The docs' pictures: a real shell on a real terminal, as SVG. scripts/picture runs this."""

import html
import itertools
import shutil
import sys
import tempfile
from pathlib import Path

import pyte

from support.gpus import StandIns
from support.hosts import Cluster, run
from support.lab import Lab
from support.launcher import Launcher, wait_until
from support.long_jobs import LongJobs
from support.terminal import TerminalJob

ROOT = Path(__file__).parent.parent.parent
ROWS, COLUMNS = 60, 108
CELL_WIDTH, CELL_HEIGHT, MARGIN = 8.4, 19, 16
BACKGROUND = "#1b1f27"
# By pyte's names, in which brown is yellow.
COLOURS = {
    "default": "#d8dee9",
    "red": "#f0717b",
    "green": "#98c379",
    "brown": "#e5c07b",
    "blue": "#61afef",
    "magenta": "#d38aea",
    "cyan": "#56c8d8",
}


def open_shell(launcher, *way_in, env=None, **options):
    """Returns the terminal, and a function that runs a command on it."""
    prompts = {"PS1": "\\[\\e[0m\\]$ \\[\\e[1m\\]", "PS2": "> ", "PS0": "\\e[0m", "TERM": "xterm"}
    program, *words = [*way_in, "bash", "--norc"]
    shell = TerminalJob(
        launcher, *words, program=program, size=(ROWS, COLUMNS), env=prompts | env, **options
    )
    shell.wait_for("$ ")

    def enter(command):
        shell.type(command + "\n")
        shell.wait_for("$ ")

    return shell, enter


def record_run(build_dir, folder):
    """Returns all that the shell and its commands wrote to the terminal."""
    Cluster(folder / "cluster").add("node1", "node2")
    launcher = Launcher(build_dir, folder)
    launcher.folder = Path("/run/demo")
    launcher.folder.mkdir()
    shutil.copy(
        build_dir / "examples/fashion_mnist/fashion_mnist_worker", launcher.folder / "train"
    )
    launcher.env["PATH"] = f"{build_dir}/bin:{launcher.env['PATH']}"
    # Test hosts share a kernel, so UCX would take shared memory between them.
    shell, enter = open_shell(launcher, env={"UCX_TLS": "tcp,self"})
    enter("platoon run -H node1,node2 --cpu -n 2 -- ./train --epochs 1")
    enter("platoon run -H node1,node2 --cpu -n 2 --detach -- ./train --epochs 100")
    launcher.start("logs", "--follow", program="platoon").wait_for("step 250")
    enter("platoon ps train")
    enter("platoon stop train")
    return shell.screen


def record_sweep(build_dir, folder):
    launcher = Launcher(build_dir, folder)
    hardware = StandIns(folder / "gpus", launcher.tools)
    lab = Lab(launcher, LongJobs(launcher), Cluster(folder / "cluster"), hardware)
    lab.equip(node1=2, node2=2)
    you, colleague = lab.add_user("you"), lab.add_user("colleague")
    colleague.submit("finetune")
    lab.places("finetune")
    project = shutil.copytree(ROOT / "examples/sweep", "/run/demo")
    run("chown", "-R", "you", project)
    *become, program = you.command
    env = you.env | {"PATH": f"{program.parent}:{launcher.tools}:/usr/bin:/bin"}
    shell, enter = open_shell(launcher, *become, env=env, cwd=project)
    values = "--each lr=0.1,0.01,0.001 --each seed=1..4"
    enter(
        f"platoon sweep --detach {values} -- \\\n    python3 train.py --lr {{lr}} --seed {{seed}}"
    )
    wait_until(lambda: you.ps("train")["sweep"]["runs"].get("succeeded", 0) >= 3)
    enter("platoon gpus")
    you.succeed("wait", "train")
    enter("platoon ps train")
    assert len(list(Path(project, "results").iterdir())) == 12
    return shell.screen


def draw_row(cells, number):
    for (colour, is_bold), stretch in itertools.groupby(
        range(COLUMNS), lambda column: (cells[column].fg, cells[column].bold)
    ):
        columns = list(stretch)
        padded = "".join(cells[column].data for column in columns)
        if text := padded.strip():
            x = MARGIN + (columns[0] + padded.index(text)) * CELL_WIDTH
            y = MARGIN + (number + 0.75) * CELL_HEIGHT
            # A fixed length and no-break spaces keep the columns, whatever the font and viewer.
            place = f'x="{x:.1f}" y="{y:.0f}" textLength="{len(text) * CELL_WIDTH:.1f}"'
            style = f'fill="{COLOURS[colour]}"' + (' font-weight="bold"' if is_bold else "")
            content = html.escape(text).replace(" ", "\N{NO-BREAK SPACE}")
            yield f"<text {place} {style}>{content}</text>"


def draw(output):
    screen = pyte.Screen(lines=ROWS, columns=COLUMNS)
    pyte.Stream(screen).feed(output)
    rows = screen.cursor.y  # less the last prompt
    width, height = 2 * MARGIN + round(COLUMNS * CELL_WIDTH), 2 * MARGIN + rows * CELL_HEIGHT
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-size="14" '
        'font-family="DejaVu Sans Mono, Menlo, Consolas, monospace">'
    )
    yield f'<rect width="{width}" height="{height}" rx="8" fill="{BACKGROUND}"/>'
    for number in range(rows):
        yield from draw_row(screen.buffer[number], number)
    yield "</svg>\n"


if __name__ == "__main__":
    build_dir, picture = map(Path, sys.argv[1:])
    folder = Path(tempfile.mkdtemp())
    (folder / "cluster").mkdir()
    output = {"run": record_run, "sweep": record_sweep}[picture.stem](build_dir, folder)
    picture.write_text("\n".join(draw(output)), encoding="utf-8")
