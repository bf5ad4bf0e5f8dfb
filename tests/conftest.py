import os
from pathlib import Path

import pytest

from support.bare_hosts import BareHosts
from support.gpus import StandIns
from support.hosts import Cluster
from support.lab import Lab
from support.launcher import Launcher
from support.long_jobs import LongJobs
from support.python_jobs import PythonJobs
from support.slurm import three_nodes

ONLY_SLOW = pytest.StashKey[bool]()


def pytest_addoption(parser):
    parser.addoption("--build-dir", type=Path, default=Path(__file__).parent.parent / "build")


def pytest_configure(config):
    config.addinivalue_line("markers", "full: slow; runs only under `scripts/test full`")


def pytest_collection_modifyitems(config, items):
    if os.environ.get("PLATOON_TEST_FULL") != "1":
        slow = [item for item in items if item.get_closest_marker("full")]
        config.hook.pytest_deselected(items=slow)
        items[:] = [item for item in items if item not in slow]
        config.stash[ONLY_SLOW] = bool(slow) and not items


def pytest_sessionfinish(session, exitstatus):
    """CTest runs each file alone, and one with only slow tests has not failed."""
    if exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and session.config.stash.get(
        ONLY_SLOW, False
    ):
        session.exitstatus = pytest.ExitCode.OK


@pytest.fixture(scope="session")
def build_dir(request):
    return request.config.getoption("--build-dir").resolve()


@pytest.fixture
def launcher(build_dir, tmp_path):
    launcher = Launcher(build_dir, tmp_path)
    yield launcher
    launcher.close()


@pytest.fixture
def cluster(tmp_path):
    (tmp_path / "cluster").mkdir()
    cluster = Cluster(tmp_path / "cluster")
    yield cluster
    cluster.close()


@pytest.fixture
def hardware(launcher, tmp_path):
    stand_ins = StandIns(tmp_path / "gpus", launcher.tools)
    yield stand_ins
    stand_ins.close()


@pytest.fixture
def jobs(launcher):
    jobs = LongJobs(launcher)
    yield jobs
    jobs.close()


@pytest.fixture
def lab(launcher, jobs, cluster, hardware):
    lab = Lab(launcher, jobs, cluster, hardware)
    yield lab
    lab.close()


@pytest.fixture
def python_jobs(launcher, cluster, build_dir):
    return PythonJobs(launcher, cluster, build_dir)


@pytest.fixture
def bare(launcher, cluster):
    return BareHosts(launcher, cluster)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A real Slurm with three nodes."""
    with three_nodes(tmp_path_factory.mktemp("site")) as slurm:
        yield slurm


@pytest.fixture
def slurm_user(site, launcher, jobs):
    launcher.env |= site.env | {"PATH": f"{launcher.tools}:{site.tools}:{launcher.env['PATH']}"}
    lab = Lab(launcher, jobs, site.cluster, None)
    yield lab
    lab.close()
    site.ask("scancel", "--user=root")
    site.wait_until_idle()
