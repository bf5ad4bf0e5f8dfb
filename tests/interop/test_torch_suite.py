"""PyTorch's own distributed tests: the platoon back end passes every case that Gloo passes."""

import re
import subprocess

import pytest

from support.python_jobs import NEWEST_PYTORCH, ROOT

pytestmark = pytest.mark.full


def test_every_case_that_gloo_passes(launcher, python_jobs, build_dir):
    driver = ROOT / "tests/programs/torch/suite.py"
    result = subprocess.run(
        [NEWEST_PYTORCH, driver, build_dir / "bin/platoon-launcher"],
        env=launcher.env,
        cwd=launcher.folder,
        capture_output=True,
        text=True,
        timeout=1500,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    passed = dict(re.findall(r"(?m)^(gloo|platoon) passed (.*)", result.stdout))
    assert passed["platoon"] == passed["gloo"]
    # A driver that broke the cases for both back ends would otherwise pass.
    cpu, moved = re.search(r"(\d+) CPU cases, (\d+) moved", passed["gloo"]).groups()
    assert int(cpu) >= 110 and int(moved) >= 70
