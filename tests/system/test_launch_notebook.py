"""platoon.launch in a real Jupyter kernel, and the cells of its page in the docs."""

import re
import textwrap

import pytest
from jupyter_client import KernelManager

from support.callers import PRELUDE, Callers
from support.doc_blocks import blocks_of
from support.launcher import PATIENCE, still_running, wait_until, wait_until_gone
from support.python_jobs import ROOT

WAITING = """
def wait():
    try:
        print("pid", os.getpid(), "waits")
        signal.pause()
    except KeyboardInterrupt:
        print("saved")
        if is_stubborn:
            signal.pause()
platoon.launch(wait, cpu=True, hosts="localhost,node1", grace="1h")
"""


class Cell:
    """A cell that has been sent to the kernel, and what the notebook has shown below it."""

    def __init__(self, client, code):
        self._client = client
        self._id = client.execute(textwrap.dedent(code), stop_on_error=False)
        self.shown = {"stdout": "", "stderr": ""}
        self.error = None
        self._is_done = False

    def _read(self):
        message = self._client.get_iopub_msg(timeout=PATIENCE)
        if message["parent_header"].get("msg_id") != self._id:
            return
        content = message["content"]
        if message["msg_type"] == "stream":
            self.shown[content["name"]] += content["text"]
        if message["msg_type"] == "error":
            self.error = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(content["traceback"]))
        self._is_done = content.get("execution_state") == "idle"

    def wait_for(self, text, count=1):
        while self.shown["stdout"].count(text) < count:
            assert not self._is_done, (self.shown, self.error)
            self._read()
        return self.shown["stdout"]

    def finish(self):
        while not self._is_done:
            self._read()
        return self

    def pids(self):
        return [int(pid) for pid in re.findall(r"pid (\d+)", self.wait_for("waits", 2))]


class Notebook:
    def __init__(self, launcher):
        self.kernel = KernelManager()
        self.kernel.start_kernel(env=launcher.env, cwd=launcher.folder)
        self.client = self.kernel.client()
        self.client.start_channels()
        self.client.wait_for_ready(PATIENCE)

    def start(self, code):
        return Cell(self.client, code)

    def run(self, code):
        cell = self.start(code).finish()
        assert cell.error is None, cell.shown["stderr"] + cell.error
        return cell.shown["stdout"]

    def close(self):
        self.client.stop_channels()
        self.kernel.shutdown_kernel(now=True)


@pytest.fixture
def open_notebook(python_jobs, launcher):
    notebooks = []

    def open_notebook():
        notebooks.append(Notebook(launcher))
        return notebooks[-1]

    yield open_notebook
    for notebook in notebooks:
        notebook.close()


def test_cells_run_on_other_hosts_with_live_output_and_their_own_tracebacks(
    python_jobs, open_notebook
):
    _, node2 = Callers(python_jobs).add_separate_hosts("node1", "node2")
    notebook = open_notebook()
    notebook.run(PRELUDE)
    notebook.run("""
        class Model:
            def predict(self, number):
                return SCALE // number
        SCALE = 12
        on_hosts = dict(hosts="node[1-2]", cpu=True, workdir="/")
    """)
    cell = notebook.start("""
        def train(model):
            print("ready, é")
            print("a warning", file=sys.stderr)
            while rank() == 1 and not os.path.exists("/dev/shm/go"):
                time.sleep(0.01)
            return model, model.predict(rank() + 1)
        results = platoon.launch(train, args=(Model(),), **on_hosts)
        print([(type(model) is Model, number) for model, number in results])
    """)
    cell.wait_for("[node2:1] ready, é\n")
    node2.run("touch", "/dev/shm/go")
    assert cell.finish().shown["stdout"].endswith("[(True, 12), (True, 6)]\n"), cell.error
    assert "[node1:0] a warning\n" in cell.shown["stderr"]

    cell = notebook.start("platoon.launch(lambda: Model().predict(rank()), **on_hosts)").finish()
    remote, _, own = cell.error.partition("was the direct cause")
    assert re.search(r"-> +\d+ +return SCALE // number", remote), cell.error
    assert "PlatoonError: rank 0 on node1 raised ZeroDivisionError" in own
    assert re.search(r"\[node1:0\] +return SCALE // number", cell.shown["stderr"])

    error = notebook.start("platoon.launch(rank, cpu=True, after='nothing')").finish().error
    assert re.search("PlatoonError: .*nothing", error), error


def test_an_interrupt_stops_the_job_and_so_does_the_end_of_the_kernel(
    launcher, cluster, open_notebook
):
    cluster.add("node1")
    notebook = open_notebook()
    notebook.run(PRELUDE + "is_stubborn = False")
    cell = notebook.start(WAITING)
    pids = cell.pids()
    notebook.kernel.interrupt_kernel()
    assert "KeyboardInterrupt" in cell.finish().error
    assert cell.shown["stdout"].count("] saved\n") == 2
    assert (still_running(pids), launcher.record()["state"]) == ([], "stopped")
    assert notebook.run("print(platoon.launch(rank, cpu=True, name='wait'))") == "[0]\n"

    pids = notebook.start(WAITING).pids()
    notebook.kernel.provisioner.process.kill()
    wait_until_gone(pids)
    wait_until(lambda: launcher.record()["state"] == "stopped")


@pytest.mark.full
def test_further_interrupts_kill_ranks_that_do_not_end(cluster, open_notebook):
    cluster.add("node1")
    notebook = open_notebook()
    notebook.run(PRELUDE + "is_stubborn = True")
    cell = notebook.start(WAITING)
    pids = cell.pids()
    notebook.kernel.interrupt_kernel()
    cell.wait_for("saved", 2)
    wait_until(lambda: not still_running(pids) or notebook.kernel.interrupt_kernel())
    assert "KeyboardInterrupt" in cell.finish().error
    assert notebook.run("print('alive')") == "alive\n"


@pytest.mark.full
def test_the_cells_of_the_docs_train_with_ddp(lab, open_notebook):
    lab.equip(node1=2, node2=2)
    del lab.launcher.env["PLATOON_HOSTS"]
    training, failing = (block.text for block in blocks_of(ROOT / "docs/notebooks.md"))
    notebook = open_notebook()
    assert notebook.run(training).count("] loss 0.0000\n") == 4
    notebook.run("""
        assert len(models) == 4 and torch.allclose(models[0].weight, torch.ones(8), atol=1e-3)
        assert all(torch.equal(model.weight, models[0].weight) for model in models)
    """)
    shown = re.search(r"print\(error\)  # (.*)", failing)[1]
    assert notebook.run(failing).startswith(shown.replace("HOST", "head"))
