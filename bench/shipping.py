"""The figures on --ship-env in docs/performance.md. Run it through bench/shipping."""

import subprocess
import time

from startup import ROOT, Bench, Contender, run_parts

PREFIX = (ROOT / ".venv-torch").resolve()
CONDA_PACK = ROOT / ".venv-tools/bin/conda-pack"


def seconds_of(*commands: list[str]) -> float:
    began = time.perf_counter()
    for words in commands:
        subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def pytorch(bench: Bench) -> None:
    (bench.cluster.ssh / "config").write_text("")
    (host,) = bench.cluster.add("bare", sshd_options="Subsystem sftp internal-sftp")
    cache, packed = bench.cluster.home / ".cache", bench.folder / "packed"
    cache.mkdir()
    packed.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", packed], check=True)
    host.hide(cache)
    host.hide(PREFIX)
    launch = ["env", "-C", str(bench.folder), f"HOME={bench.cluster.home}"]
    launch += [str(bench.build / "bin/platoon"), "run", "--cpu", "-q", "-H", host.name]
    ship = [*launch, "--ship-env", f"--python={PREFIX}/bin/python", "--"]
    for path in PREFIX.rglob("*"):
        if path.is_file():
            path.read_bytes()  # so that neither waits for the disk

    print("The first copy of a conda environment with PyTorch")
    ours = seconds_of([*ship, "true"])
    print(f"  Platoon             {ours:6.1f} s", flush=True)
    archive, there = f"{packed}/env.tar.gz", f"{cache}/unpacked"
    unpack = f"mkdir {there} && cd {there} && tar -xf ../env.tar.gz && bin/python bin/conda-unpack"
    pack = [str(CONDA_PACK), "-q", "-j-1", "--ignore-missing-files", f"-p{PREFIX}", f"-o{archive}"]
    theirs = seconds_of(pack, ["scp", archive, f"bare:{cache}"], ["ssh", "bare", unpack])
    print(f"  conda-pack and scp  {theirs:6.1f} s {theirs / ours:5.1f} x")
    subprocess.run([*ship, f"{PREFIX}/bin/python", "-c", "import torch"], check=True)

    print("A launch of `true`")
    bench.race(
        {"Plain": Contender([*launch, "--", "true"]), "Unchanged": Contender([*ship, "true"])}
    )


if __name__ == "__main__":
    run_parts("bench/shipping", __doc__, Bench, (pytorch,))
