"""Test hosts with the files and variables that Kubeflow's MPI operator gives its pods."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from support.gpus import NVIDIA, Gpu
from support.hosts import run

EXAMPLE = Path(__file__).parents[2] / "examples/kubernetes"


class MpiJob:
    """The job `job` in the namespace `ml`, in an image with the example's SSH settings."""

    def __init__(self, cluster, launcher):
        self.cluster = cluster
        self.hostfile = cluster.folder / "hostfile"
        # Whatever its name says, the key is ECDSA. There is no other, and no known_hosts.
        shutil.rmtree(cluster.ssh)
        cluster.ssh.mkdir()
        cluster.ssh.chmod(0o1777)
        key = cluster.ssh / "id_rsa"
        run("ssh-keygen", "-q", "-t", "ecdsa", "-b", 521, "-m", "PEM", "-N", "", "-f", key)
        shutil.copy(f"{key}.pub", cluster.ssh / "authorized_keys")
        shutil.copy(EXAMPLE / "ssh.conf", cluster.ssh / "config")
        self.sshd_options = (EXAMPLE / "sshd.conf").read_text().replace("/root", str(cluster.home))
        launcher.env |= {
            "K_MPI_JOB_ROLE": "launcher",
            "OMPI_MCA_orte_default_hostfile": str(self.hostfile),
            "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
            "OMPI_MCA_plm_rsh_args": "-o ConnectionAttempts=10",
            "NVIDIA_VISIBLE_DEVICES": "",
            "NVIDIA_DRIVER_CAPABILITIES": "",
        }

    def ask_for(self, *pods, slots=1):
        self.hostfile.write_text("".join(f"{pod}.job.ml.svc slots={slots}\n" for pod in pods))

    def publish(self, pod, address):
        names = self.cluster.folder / "hosts"
        others = [line for line in names.read_text().splitlines() if f" {pod}" not in line]
        names.write_text("\n".join([*others, f"{address} {pod}.job.ml.svc", ""]))

    def start(self, *pods):
        hosts = self.cluster.add(*pods, sshd_options=self.sshd_options)
        (self.cluster.ssh / "known_hosts").unlink()
        for host in hosts:
            self.publish(host.name, host.address)
        return hosts


@pytest.fixture
def mpijob(cluster, launcher):
    return MpiJob(cluster, launcher)


def test_a_launcher_pod_with_no_gpu_runs_on_those_of_the_workers(launcher, mpijob, hardware):
    pods = ["job-worker-0", "job-worker-1"]
    mpijob.ask_for(*pods, slots=2)
    hosts = mpijob.start(*pods)
    for host in hosts:
        hardware.give(*(Gpu(NVIDIA, "NVIDIA L4", 23034) for _ in range(2)), host=host)
    show = 'echo $(hostname) $PLATOON_DEVICE "${K_MPI_JOB_ROLE-}${NVIDIA_DRIVER_CAPABILITIES-.}"'
    result = launcher.succeed("--", "sh", "-c", show)
    expected = [[f"{pod} cuda{number} ."] for pod in pods for number in range(2)]
    assert [result.lines_of(rank) for rank in range(4)] == expected


@pytest.mark.parametrize("address", [None, "127.0.0.1"], ids=["no name yet", "no sshd yet"])
def test_a_worker_that_is_still_starting_is_waited_for(launcher, mpijob, address):
    mpijob.ask_for("job-worker-0")
    if address:
        mpijob.publish("job-worker-0", address)
    job = launcher.start("--cpu", "--", "hostname")
    job.wait_for("job.ml.svc has not started yet; trying for up to 600 s", stream="stderr")
    mpijob.start("job-worker-0")
    result = job.finish()
    assert (result.code, result.lines_of(0)) == (0, ["job-worker-0"]), result.err


def test_the_host_timeout_ends_the_wait(launcher, mpijob):
    mpijob.ask_for("job-worker-0")
    result = launcher.run("--cpu", "--host-timeout", "0.5", "--", "hostname")
    assert result.code == 3
    assert "job-worker-0.job.ml.svc: " in result.err


@pytest.mark.full
def test_a_silent_worker_is_waited_for_past_the_usual_timeout(launcher, mpijob, cluster):
    mpijob.ask_for("job-worker-0", "job-worker-1")
    _, late = mpijob.start("job-worker-0", "job-worker-1")
    late.unplug()
    job = launcher.start("--cpu", "--", "hostname")
    with pytest.raises(subprocess.TimeoutExpired):
        job.process.wait(23)
    run("ip", "link", "set", late.link, "master", "bridge0")
    result = job.finish()
    assert (result.code, result.lines_of(1)) == (0, ["job-worker-1"]), result.err


def test_pods_meet_with_no_subnet_in_common(launcher, mpijob):
    """As under Calico or Cilium, where a pod has one address and a route."""
    mpijob.ask_for("job-worker-0", "job-worker-1")
    hosts = mpijob.start("job-worker-0", "job-worker-1")
    for host in hosts:
        host.run("ip", "address", "flush", "dev", "eth0")
        host.run("ip", "address", "add", f"{host.address}/32", "dev", "eth0")
        host.run("ip", "route", "add", "default", "dev", "eth0")
    result = launcher.succeed("--cpu", "--", "printenv", "MASTER_ADDR")
    assert result.lines_of(1) == [hosts[0].address]


def test_the_launcher_can_be_a_worker_without_an_sshd(launcher, mpijob):
    mpijob.ask_for("head", "job-worker-0")
    mpijob.start("job-worker-0")
    result = launcher.succeed("--cpu", "--", "hostname")
    assert result.lines_of(0) + result.lines_of(1) == ["head", "job-worker-0"]


def test_a_train_job_runs_on_all_its_pods(launcher, mpijob):
    del launcher.env["K_MPI_JOB_ROLE"]
    launcher.env["KUBERNETES_SERVICE_HOST"] = "10.96.0.1"
    mpijob.ask_for("head", "job-node-0-0")
    mpijob.start("job-node-0-0")
    result = launcher.succeed("--cpu", "--", "hostname")
    assert result.lines_of(0) + result.lines_of(1) == ["head", "job-node-0-0"]


def test_a_host_without_the_jobs_key_is_refused_unless_the_image_says_otherwise(launcher, mpijob):
    mpijob.ask_for("job-worker-0")
    mpijob.sshd_options = ""
    mpijob.start("job-worker-0")
    result = launcher.run("--cpu", "--", "hostname")
    assert (result.code, result.out) == (3, "")
    assert "an MPIJob has no known_hosts" in result.err

    # As in the operator's own base image.
    settings = "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n"
    (mpijob.cluster.ssh / "config").write_text(settings)
    assert launcher.succeed("--cpu", "--", "hostname").lines_of(0) == ["job-worker-0"]


def test_kubectl_exec_reaches_a_pod_once_its_container_runs(launcher, cluster, mpijob):
    mpijob.ask_for("job-worker-0", slots=2)
    (pod,) = cluster.add("job-worker-0")
    kubectl = f"""#!/bin/sh
    [ "$1 $2 $3 $4" = "exec -i job-worker-0 --" ] || exit 9
    shift 4
    [ ! -e running ] || exec {shlex.join(pod.command())} "$@"
    echo 'error: unable to upgrade connection: container not found ("worker")' >&2
    exit 1
    """
    launcher.write(launcher.tools / "kubectl", kubectl, executable=True)
    way_in = ["--rsh", "kubectl exec -i {host} --", "-H", "job-worker-0"]
    job = launcher.start(*way_in, "--cpu", "--", "hostname")
    job.wait_for("job-worker-0 has not started yet", stream="stderr")
    launcher.write("running", "")
    result = job.finish()
    assert (result.code, result.lines_of(1)) == (0, ["job-worker-0"]), result.err


@pytest.mark.full
def test_the_example_trains(launcher, mpijob):
    for line in (EXAMPLE / "Containerfile").read_text().splitlines():
        for source in line.split()[1:-1] if line.startswith("COPY") else []:
            path = EXAMPLE.parents[1] / source
            assert path.exists()
            if line.endswith(" ./"):
                shutil.copy(path, launcher.folder)
    command = json.loads(re.search(r"command: (\[.*\])", (EXAMPLE / "mpijob.yaml").read_text())[1])
    assert command[0] == launcher.program.name

    mpijob.ask_for("job-worker-0", "job-worker-1", slots=2)
    mpijob.start("job-worker-0", "job-worker-1")
    (line,) = launcher.succeed("--cpu", *command[1:]).lines_of(0)
    assert float(re.fullmatch(r"4 workers, test accuracy (.*)%", line)[1]) > 82
