"""Jobs with the files and variables of schedulers that do not themselves run here."""

import json

import pytest


@pytest.mark.parametrize("scheduler", ["pbs", "lsf", "lsf with a launch node", "grid engine"])
def test_a_job_runs_on_the_allocations_hosts(launcher, cluster, scheduler):
    cluster.add("n1")
    nodes = launcher.write("nodes", "head.cluster.test\nn1\nn1\n")
    queues = launcher.write("queues", "head 1 all.q@head UNDEFINED\nn1 2 all.q@n1 UNDEFINED\n")
    env = {
        "pbs": {"PBS_JOBID": "7.head", "PBS_NODEFILE": str(nodes)},
        "lsf": {"LSB_JOBID": "7", "LSB_MCPU_HOSTS": "head 1 n1 2 "},
        "lsf with a launch node": {
            "LSB_JOBID": "7",
            "LSB_MCPU_HOSTS": "launch 1 head 1 n1 2 ",
            "CSM_ALLOCATION_ID": "3",
        },
        "grid engine": {"PE_HOSTFILE": str(queues)},
    }[scheduler]
    result = launcher.succeed("--cpu", "--", "hostname", env=env)
    assert [result.lines_of(rank) for rank in range(3)] == [["head"], ["n1"], ["n1"]]
    assert [host["connection"] for host in launcher.record()["hosts"]] == ["local", "libssh2"]


@pytest.mark.parametrize("is_job", [True, False])
def test_flux_gives_its_hosts_only_if_the_instance_is_a_job(launcher, is_job):
    flux = f"""#!/bin/sh
    case "$*" in
      "getattr jobid") {"echo f1" if is_job else "exit 1"};;
      "getattr hostlist") echo 'head,n[1-2]';;
      "getattr size") echo 3;;
    esac
    """
    launcher.write(launcher.tools / "flux", flux, executable=True)
    result = launcher.succeed("--dry-run", "--json", env={"FLUX_URI": "local:///run/flux/local"})
    names = [host["name"] for host in json.loads(result.out)["hosts"]]
    assert names == (["head", "n1", "n2"] if is_job else ["head"])
    assert ("this job runs alone" in result.err) != is_job


@pytest.mark.parametrize("nodes", [None, 1, 2])
def test_a_ray_job_gets_no_warning_if_it_has_one_node(launcher, nodes):
    if nodes:
        listing = json.dumps([{"state": "ALIVE"}] * nodes)
        launcher.write(launcher.tools / "ray", f"#!/bin/sh\necho '{listing}'", executable=True)
    result = launcher.succeed("--dry-run", env={"RAY_JOB_CONFIG_JSON_ENV_VAR": "{}"})
    assert ("this job runs alone" in result.err) == (nodes != 1)


def test_a_slurm_job_without_slurms_commands_says_so(launcher):
    env = {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "n1", "PATH": str(launcher.tools)}
    result = launcher.run("--cpu", "--", "/bin/true", env=env)
    assert result.code == 3
    assert "n1: there is no scontrol on the launcher" in result.err
