"""docs/tutorial.md: its own commands, run in order over a real sshd, do what the page says."""

import re
import shutil
import subprocess
from pathlib import Path

from support.doc_blocks import blocks_of

ROOT = Path(__file__).parents[2]
BLOCKS = blocks_of(ROOT / "docs/tutorial.md")
EXAMPLE = "examples/tutorial"

# What differs from run to run, or between the page's machine and this one.
VARYING = {
    rf"/\S+/{EXAMPLE}/": "FOLDER/",
    r"\d{4}-\d\d-\d\d_[-\d_]+": "TIME",
    r"loss [\d.]+": "loss LOSS",
    # Rank 0 may notice the broken connection before SIGTERM reaches it.
    "failed as a consequence": "stopped by Platoon",
}


def comparable(lines):
    for pattern, replacement in VARYING.items():
        lines = [re.sub(pattern, replacement, line) for line in lines]
    return lines


def test_the_code_shown_is_the_script_s():
    script = (ROOT / EXAMPLE / "train.py").read_text()
    excerpts = [block for block in BLOCKS if block.language == "python"]
    assert excerpts and [str(block) for block in excerpts if block.text not in script] == []
    assert "import platoon" not in script
    # The test below runs all other blocks.
    assert all(block.text.startswith("$ ") for block in BLOCKS if block not in excerpts)


def test_the_commands_do_what_the_page_says(launcher, cluster, build_dir):
    for host in cluster.add("node1", "node2"):
        host.hide(build_dir)  # the page says that the hosts need no Platoon
    shutil.copytree(ROOT / EXAMPLE, launcher.folder / EXAMPLE)
    launcher.env["PATH"] += f":{build_dir}/bin"
    (enter_folder, _), *steps = (step for block in BLOCKS for step in block.transcript)

    codes, final_losses = [], []
    for command, shown in steps:
        line = f"{enter_folder} && {command}"
        result = launcher.run("-c", line, program="bash", stderr=subprocess.STDOUT)
        # The workers' lines come in any order, and "..." stands for lines that the page omits.
        printed = comparable(result.out.splitlines())
        missing = [line for line in comparable(shown) if line.strip(" |") != "..."]
        missing = [line for line in missing if line not in printed]
        assert missing == [], f"$ {command}\n{result.out}"
        codes.append(result.code)
        final_losses += re.findall(r"step 400: loss ([\d.]+)", result.out)

    # One machine, doctor, two hosts, the failure, its log, and the restart.
    assert codes == [0, 0, 0, 1, 0, 0]
    assert len(final_losses) == 3 and len(set(final_losses)) == 1, final_losses
    assert float(final_losses[0]) < 0.1  # an untrained model's is about 0.5
    assert [path.name for path in (launcher.folder / EXAMPLE).glob("*.pt")] == ["final.pt"]
