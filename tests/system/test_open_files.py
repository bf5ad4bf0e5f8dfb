"""Under a hard limit on open files, a job runs or is refused with the number that it takes."""

import re

import pytest

from support.launcher import python


def run_under(launcher, limit, *arguments):
    return launcher.run(f"--nofile={limit}", launcher.program, *arguments, program="prlimit")


def number_needed(result):
    assert result.code == 3, result.err
    return int(re.search(r"raise `ulimit -Hn` to (\d+) ", result.err)[1])


@pytest.mark.parametrize(
    ("limit", "workers"), [(64, 30), pytest.param(1024, 500, marks=pytest.mark.full)]
)
def test_an_agent_runs_with_the_number_that_it_asks_for(launcher, limit, workers):
    command = ["--cpu", "-n", workers, "--", "sh", "-c", "echo $RANK"]
    refused = run_under(launcher, limit, *command)
    assert "no worker was started" in refused.err
    result = run_under(launcher, number_needed(refused), *command)
    assert (result.code, len(result.out.splitlines())) == (0, workers), result.err
    assert (launcher.logs() / "worker_cpu7.out").read_text() == "7\n"


@pytest.mark.full
def test_500_workers_on_several_hosts_run_under_1024(launcher, cluster):
    cluster.add("h1", "h2")
    result = run_under(launcher, 1024, "--cpu", "-H", "h1:250,h2:250", "--", "echo", "done")
    assert (result.code, result.out.count("done")) == (0, 500), result.err
    assert "warning" not in result.err


@pytest.mark.full
def test_workers_join_a_launcher_that_has_the_number_that_it_asks_for(launcher, python_jobs):
    python_jobs.cluster.add("h1", "h2", "h3")
    script = "import platoon; platoon.Worker().barrier()"
    command = ["--cpu", "--host-timeout", "100", "-H", "h1:6,h2:6,h3:6", *python(script)]
    refused = run_under(launcher, 60, *command)
    assert "launching 18 workers" in refused.err
    result = run_under(launcher, number_needed(refused), *command)
    assert result.code == 0, result.err


def test_too_many_hosts_are_refused_before_any_login(launcher):
    hosts = ["-H", "node[1-300]", "--rsh", "touch {host}"]
    assert number_needed(run_under(launcher, 1024, "--cpu", *hosts, "--", "true")) > 1024
    assert list(launcher.folder.iterdir()) == []
