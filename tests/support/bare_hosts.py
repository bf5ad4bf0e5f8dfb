"""Test hosts that share neither the launcher's project nor its Python."""

import json
import shutil
import subprocess
from pathlib import Path

from support.launcher import Starter

SYSTEM_PYTHON = Path("/usr/bin/python3").resolve()

FINE_TUNE = """
import os, signal, torch
from transformers import AutoModelForCausalLM, Trainer, TrainerCallback, TrainingArguments

is_first = os.environ["TORCHELASTIC_RESTART_COUNT"] == "0"


class Steps(TrainerCallback):
    def on_step_end(self, args, state, control, **others):
        print("step", state.global_step)
        if is_first and state.global_step == 3 and os.environ["RANK"] == "1":
            os.kill(os.getpid(), signal.SIGKILL)


Trainer(
    AutoModelForCausalLM.from_pretrained("model"),
    TrainingArguments("out", max_steps=4, save_steps=2, optim="sgd", use_cpu=True,
                      per_device_train_batch_size=1, ddp_backend="gloo", disable_tqdm=True),
    train_dataset=[{"input_ids": torch.arange(8), "labels": torch.arange(8)}] * 20,
    callbacks=[Steps()],
).train(resume_from_checkpoint=not is_first)
"""


class BareHosts(Starter):
    """Runs `platoon` in the project. Each host has an empty folder in place of that."""

    def __init__(self, launcher, cluster):
        self.launcher = launcher
        self.cluster = cluster
        self.folder = launcher.folder
        self.cache = cluster.home / ".cache"
        self.cache.mkdir()

    def add(self, *names, hidden=(), has_python=True):
        hosts = self.cluster.add(*names)
        for host in hosts:
            for folder in (self.folder.parent, self.cache, *hidden):
                host.hide(folder)
            host.run("mkdir", self.folder)
            if not has_python:
                host.replace(str(SYSTEM_PYTHON), "")
                for folder in Path("/usr/lib").glob("python3*"):
                    host.hide(folder)
        self.launcher.env["PLATOON_HOSTS"] = ",".join(self.cluster.hosts)
        return hosts

    def add_user(self, name, uid, home):
        """An ordinary user, who has nothing but a key in the hosts' own, empty `home`."""
        with (self.cluster.folder / "passwd").open("a") as accounts:
            accounts.write(f"{name}:*:{uid}:{uid}::{home}:/bin/bash\n")
        shutil.copytree(self.cluster.ssh, home / ".ssh")
        for host in self.cluster.hosts.values():
            host.run("install", "-D", self.cluster.ssh / "authorized_keys", "-t", home / ".ssh")
            host.run("chown", "-R", f"{uid}:{uid}", home)

    def start(self, *arguments, **options):
        program = self.launcher.program.with_name("platoon")
        return self.launcher.start(*arguments, program=program, **options)

    def on(self, host, path):
        """That host's view of a path, which starts at the project unless it is absolute."""
        return Path(f"/proc/{self.cluster.hosts[host].sshd.pid}/root{self.folder / path}")

    def environments(self, *options):
        listed = json.loads(self.succeed("envs", "--json", *options).out)
        return {host["name"]: host["environments"] for host in listed["hosts"]}


def make_venv(folder, python=SYSTEM_PYTHON):
    """Returns its site-packages."""
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    (site,) = folder.glob("lib/python*/site-packages")
    return site


def activate(launcher, folder):
    launcher.env["VIRTUAL_ENV"] = str(folder)
    launcher.env["PATH"] = f"{folder}/bin:{launcher.env['PATH']}"
