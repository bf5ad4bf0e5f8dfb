"""platoon.ops on real PyTensor, in the environment that `scripts/setup full` makes for it."""

import os
import subprocess

import pytest

from support.doc_blocks import blocks_of
from support.python_jobs import ONE_HOST, ROOT, TWO_HOSTS

pytestmark = pytest.mark.full

PYTHON = ROOT / ".venv-pytensor/bin/python"
CHECKS = ROOT / "tests/programs/pytensor/checks.py"
COMPILING = 900


@pytest.fixture(scope="module")
def package(build_dir):
    command = [ROOT / "scripts/build-python", PYTHON]
    env = os.environ | {"BUILD": str(build_dir)}
    return subprocess.check_output(command, env=env, text=True).strip()


@pytest.fixture
def run(python_jobs, launcher, package):
    launcher.env["PYTHONPATH"] = package

    def run(hosts, *arguments, flags=""):
        command = [*python_jobs.on(hosts), "--", PYTHON, *arguments]
        result = launcher.succeed(*command, env={"PYTENSOR_FLAGS": flags}, timeout=COMPILING)
        # PyTensor logs a rewrite's failure, and goes on.
        assert "ERROR" not in result.err and "platoon/" not in result.err
        return result

    return run


@pytest.mark.parametrize("check", ["values", "gradients", "rewrites", "loops"])
@pytest.mark.parametrize(
    ("hosts", "flags"),
    [(TWO_HOSTS, ""), (ONE_HOST, "linker=vm,cxx="), (ONE_HOST, "mode=FAST_COMPILE,cxx=")],
    ids=["numba", "python", "fast-compile"],
)
def test_ops(run, check, hosts, flags):
    assert run(hosts, CHECKS, check, flags=flags).out.count("] checked\n") == 3


@pytest.mark.parametrize("flags", ["", "linker=cvm"], ids=["numba", "c"])
def test_the_sample_of_the_docs_trains_and_does_again_from_the_cache(run, launcher, flags):
    (block,) = blocks_of(ROOT / "docs/pytensor.md")
    launcher.write("train.py", block.text)
    for _ in range(2):
        assert run(ONE_HOST, "train.py", flags=flags).out.count("] [1. 2. 3.]\n") == 3


def test_a_graph_can_be_sent_by_launch(launcher, python_jobs, package):
    """This environment also has conda's Python, and a cloudpickle that drops the names of files."""
    script = """if True:
        import platoon, pytensor.tensor as pt
        x = pt.dscalar()
        total = platoon.ops.AllReduceSum(x)
        def evaluate():
            assert evaluate.__code__.co_filename == "<string>"
            return total.eval({x: 2}).item()
        print(platoon.launch(evaluate, cpu=True, per_host=2))
    """
    env = {"PYTHONPATH": package}
    assert launcher.succeed("-c", script, program=PYTHON, env=env).out == "[4.0, 4.0]\n"
