"""Hosts with nothing installed: sending the agent, and copying the folder."""

import os
import stat
import time
from pathlib import Path

import pytest

from support.hosts import run

# The agent is the worker's parent.
WHERE = ["--cpu", "--", "sh", "-c", "readlink /proc/$PPID/exe"]


@pytest.fixture
def bare(cluster, build_dir):
    """Starts hosts that see nothing of the build, and have temporary folders of their own."""

    def add(*names):
        hosts = cluster.add(*names)
        for host in hosts:
            for folder in (build_dir, "/tmp", "/var/tmp"):
                host.hide(folder)
        return hosts

    return add


def cached(cluster):
    return [path for path in (cluster.home / ".cache/platoon").rglob("*") if path.is_file()]


def remount(host, folder, options):
    host.run("mount", "--bind", folder, folder)
    host.run("mount", "-o", f"remount,bind,{options}", folder)


def test_the_agent_is_sent_once_into_a_private_cache(launcher, cluster, bare, build_dir):
    bare("h1")
    result = launcher.succeed("-H", "h1", *WHERE)
    (agent,) = cached(cluster)
    assert result.lines_of(0) == [str(agent)]
    assert agent.read_bytes() == (build_dir / "libexec/platoon/platoon-agent").read_bytes()
    for path in (agent, agent.parent, agent.parent.parent):
        assert stat.S_IMODE(path.stat().st_mode) == 0o700
    before = agent.stat()
    umask = launcher.succeed("-H", "h1", "--cpu", "--", "sh", "-c", "umask").lines_of(0)
    assert umask == run("ssh", "h1", "umask").split()
    assert (agent.stat().st_ino, agent.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_launches_race_on_a_shared_home(launcher, cluster, bare):
    bare("h1", "h2", "h3")
    jobs = [launcher.start("-H", "h1,h2,h3", *WHERE) for _ in range(3)]
    results = [job.finish() for job in jobs]
    (agent,) = cached(cluster)
    for result in results:
        assert result.code == 0, result.err
        # A file that had been replaced would show as deleted.
        assert [result.lines_of(rank) for rank in range(3)] == [[str(agent)]] * 3


def test_a_cached_agent_that_was_cut_short_is_replaced(launcher, cluster, bare):
    bare("h1")
    launcher.succeed("-H", "h1", *WHERE)
    os.truncate(cached(cluster)[0], 1000)
    launcher.succeed("-H", "h1", *WHERE)


@pytest.mark.parametrize("fault", ["ro", "noexec", "full"])
def test_an_unfit_home_gives_way_to_a_temporary_folder(launcher, cluster, bare, fault):
    (host,) = bare("h1")
    cache = cluster.home / ".cache"
    if fault == "full":
        cache.mkdir()
        host.run("mount", "-t", "tmpfs", "-o", "size=600k", "tmpfs", cache)
    else:
        remount(host, cluster.home, fault)
    assert launcher.succeed("-H", "h1", *WHERE).lines_of(0)[0].startswith("/tmp/platoon-root/")
    assert host.run("find", cluster.home, "-name", "new.*") == ""


def test_a_cache_that_another_user_owns_is_not_used(launcher, cluster, bare):
    (host,) = bare("h1")
    remount(host, cluster.home, "ro")
    launcher.succeed("-H", "h1", *WHERE)
    host.run("chown", "-R", "nobody", "/tmp/platoon-root")
    assert launcher.succeed("-H", "h1", *WHERE).lines_of(0)[0].startswith("/var/tmp/platoon-root/")


def test_a_host_with_no_place_for_it(launcher, cluster, bare):
    (host,) = bare("h1")
    for folder in (cluster.home, "/tmp", "/var/tmp", "/dev/shm"):
        remount(host, folder, "noexec")
    result = launcher.run("-H", "h1", *WHERE)
    assert result.code == 3
    assert "h1: the agent cannot be both written and run" in result.err
    assert "XDG_CACHE_HOME" in result.err


def test_another_processor_is_named_unless_it_has_its_own_agent(launcher, cluster, build_dir):
    (host,) = cluster.add("h1")
    (launcher.tools / "uname").write_text("#!/bin/sh\necho Linux riscv64\n")
    (launcher.tools / "uname").chmod(0o755)
    cluster.set_login_variables("h1", PATH=f"{launcher.tools}:/usr/bin:/bin")
    installed = build_dir / "libexec/platoon/platoon-agent"
    assert launcher.succeed("-H", "h1", *WHERE).lines_of(0) == [str(installed)]
    host.hide(build_dir)
    result = launcher.run("-H", "h1", *WHERE)
    assert result.code == 3
    assert f"h1: it is Linux riscv64 and the launcher is Linux {os.uname().machine}" in result.err


def test_an_agent_that_the_launcher_carries_goes_to_its_processor(launcher, cluster, build_dir):
    """The real one for aarch64 is in test_portable.py."""
    prefix = launcher.folder.with_name("prefix")
    prefix.mkdir()
    run("cp", "-r", build_dir / "bin", build_dir / "libexec", prefix)
    launcher.program = prefix / "bin/platoon-launcher"
    (carried := prefix / "libexec/platoon/for-riscv64").mkdir()
    run("cp", carried.with_name("platoon-agent"), carried)
    with (carried / "platoon-agent").open("a") as agent:
        agent.write("marked")
    for host in cluster.add("h1", "h2"):
        host.hide(prefix)
    (launcher.tools / "uname").write_text("#!/bin/sh\necho Linux riscv64\n")
    (launcher.tools / "uname").chmod(0o755)
    cluster.set_login_variables("h2", PATH=f"{launcher.tools}:/usr/bin:/bin")
    result = launcher.succeed("-H", "h1,h2", *WHERE)
    agents = [Path(result.lines_of(rank)[0]).read_bytes() for rank in range(2)]
    assert [agent.endswith(b"marked") for agent in agents] == [False, True]


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def age(path, seconds):
    then = time.time() - seconds
    os.utime(path, (then, then))


def test_sync_leaves_out_logs_and_what_git_ignores_and_deletes_nothing(launcher, cluster, bare):
    bare("h1", "h2")
    (cluster.home / ".bashrc").write_text("echo Welcome\n")
    kept = {
        ".gitignore": "*.ckpt\n!best.ckpt\ndata/\n/a\\[1\\]\n",
        "best.ckpt": "",
        "tracked.ckpt": "",
        "a1": "",
        "src/it's $(a) name\n.py": "",
        "large": os.urandom(2_000_000).hex(),
    }
    fill(launcher.folder, kept | {"src/last.ckpt": "", "data/x": "", "a[1]": "", "logs/old": ""})
    launcher.write("train", "#!/bin/sh\necho new\n", executable=True)
    run("git", "-C", launcher.folder, "init", "-q")
    run("git", "-C", launcher.folder, "add", "-f", "tracked.ckpt")
    there = cluster.home / "my $runs" / "x"
    fill(there, {"result": "", "train": "old"})
    age(there / "train", 1000)
    there.chmod(0o700)

    options = ["--sync", "--workdir", "~/my $runs/x", "--log-dir", "logs"]
    result = launcher.succeed("-H", "h1,h2", "--cpu", *options, "--", "./train")
    assert result.lines_of(0) == result.lines_of(1) == ["new"]
    assert files_in(there) == {*kept, "train", "result"}
    assert (there / "large").read_text() == kept["large"]
    assert stat.S_IMODE(there.stat().st_mode) == 0o700


@pytest.mark.parametrize("ignored", ["work/", "*"])
def test_sync_from_a_folder_that_git_ignores_as_a_whole(launcher, cluster, ignored):
    cluster.add("h1")
    fill(launcher.folder.parent, {".gitignore": ignored})
    fill(launcher.folder, {".gitignore": "*.tmp\n", "x.tmp": "", "code": ""})
    run("git", "-C", launcher.folder.parent, "init", "-q")
    launcher.succeed("-H", "h1", "--cpu", "--sync", "--workdir", "~/copy", "--", "true")
    assert files_in(cluster.home / "copy") == {".gitignore", "code"}


def test_sync_from_a_home_leaves_the_hosts_keys_alone(launcher, cluster):
    cluster.add("h1")
    fill(launcher.folder, {".ssh/authorized_keys": "", ".ssh/secret": "", "code": ""})
    for _ in range(2):
        launcher.succeed("-H", "h1", "--cpu", "--sync", "--workdir", "~", "--", "cat", "code")
    assert not (cluster.ssh / "secret").exists()


def test_sync_makes_the_folder_where_it_lacks_and_leaves_a_shared_one_alone(launcher, cluster):
    _, h2 = cluster.add("h1", "h2")
    h2.hide(launcher.folder.parent)
    fill(launcher.folder, {".gitignore": "*.tmp\n", "x.tmp": ""})
    before = launcher.write("code", "").stat()
    result = launcher.succeed("-H", "localhost,h1,h2", "--cpu", "--sync", "--", "ls")
    assert sorted(result.lines_of(1)) == ["PLATOON_LOGS", "code", "x.tmp"]
    assert result.lines_of(2) == ["code"]
    assert (launcher.folder / "code").stat().st_ctime_ns == before.st_ctime_ns


@pytest.mark.parametrize(
    ("fault", "words"),
    [("no rsync", "no rsync there"), ("ro", "Read-only file system"), ("full", "No space left")],
)
def test_a_copy_that_fails_starts_no_worker(launcher, cluster, fault, words):
    _, h2 = cluster.add("h1", "h2")
    launcher.write("large", "x" * 1_000_000)
    if fault == "no rsync":
        h2.run("mount", "--bind", "/dev/null", "/usr/bin/rsync")
    else:
        options = "ro" if fault == "ro" else "size=64k"
        h2.run("mount", "-t", "tmpfs", "-o", options, "tmpfs", launcher.folder.parent)
    result = launcher.run("-H", "h1,h2", "--cpu", "--sync", "--", "true")
    assert result.code == 3
    for text in ("no worker was started", "h2: --sync failed", words):
        assert text in result.err


SYNC = ["--cpu", "--sync", "--workdir", "~/copy", "--"]


def test_sync_replaces_what_it_brought_from_another_checkout(launcher, cluster):
    cluster.add("h1")
    root = launcher.folder
    fill(root, {"new/code": "new", "baseline/code": "baseline"})
    age(root / "baseline/code", 1000)
    for checkout in ("new", "baseline", "new"):
        launcher.folder = root / checkout
        result = launcher.succeed("-H", "h1", *SYNC, "cat", "code")
        assert result.lines_of(0) == [checkout]
        assert "warning" not in result.err


def test_sync_keeps_a_newer_file_and_says_so_while_edits_arrive(launcher, cluster):
    cluster.add("h1", "h2")
    there = cluster.home / "copy"
    fill(launcher.folder, {"ckpt/last.pt": "step 1", "code": "one", "restored": "new", "tool": ""})
    (launcher.folder / "ckpt/best").symlink_to("1")
    (launcher.folder / "empty").mkdir()
    fill(launcher.folder, {"linked/new": ""})
    (there / "disk").mkdir(parents=True)
    (there / "linked").symlink_to("disk")
    # As after a clock was set back.
    age(launcher.folder / "ckpt/last.pt", -1000)
    save = "echo step 9 >ckpt/last.pt; ln -sf 9 ckpt/best"
    assert "warning" not in launcher.succeed("-H", "h1", *SYNC, "sh", "-c", save).err

    # An edit that changes neither the size nor the second, and an older file from a backup.
    code = launcher.folder / "code"
    before = code.stat().st_mtime_ns
    fill(launcher.folder, {"code": "two", "restored": "old"})
    os.utime(code, ns=(before + 10_000_000,) * 2)
    age(launcher.folder / "restored", 1000)
    (launcher.folder / "tool").chmod(0o755)
    result = launcher.succeed("-H", "h1,h2", *SYNC, "cat", "code", "restored", "ckpt/last.pt")
    assert result.lines_of(0) == ["twooldstep 9"]
    assert os.readlink(there / "ckpt/best") == "9"
    assert os.access(there / "tool", os.X_OK)
    assert (there / "empty").is_dir()
    assert files_in(there / "disk") == {"new"}
    (warning,) = [line for line in result.err.splitlines() if "warning" in line]
    for words in ("h1, h2: --sync kept the newer", "ckpt/last.pt", "ckpt/best"):
        assert words in warning

    (launcher.folder / "ckpt/last.pt").touch()
    assert launcher.succeed("-H", "h1", *SYNC, "cat", "ckpt/last.pt").lines_of(0) == ["step 1"]


def test_sync_says_nothing_of_newer_files_that_are_equal(launcher, cluster):
    """As after a `git clone` on the host."""
    cluster.add("h1")
    files = {"code": "one", "#odd\\#101 \x01é": "", "large": "x" * 3_000_000}
    fill(launcher.folder, files | {"#new": "", ";new\\#101 \x01é": ""})
    for name in files:
        age(launcher.folder / name, 1000)
    fill(cluster.home / "copy", files)
    assert "warning" not in launcher.succeed("-H", "h1", *SYNC, "true").err
    assert files_in(cluster.home / "copy") == {*files, "#new", ";new\\#101 \x01é"}
    fill(launcher.folder, {"code": "old"})
    age(launcher.folder / "code", 2000)
    assert launcher.succeed("-H", "h1", *SYNC, "cat", "code").lines_of(0) == ["old"]


@pytest.mark.full
@pytest.mark.parametrize("offset", ["+90", "-90"])
def test_sync_allows_for_clocks_that_differ(launcher, cluster, offset):
    """Test hosts share a clock, so it is the launcher's that is off.

    The offsets are small because libfaketime also shifts the absolute time with which Asio arms a
    timer that is due. That timer then waits until the machine has been up for the offset.
    """
    cluster.add("h1")
    there = cluster.home / "copy"
    fill(launcher.folder, {"code": "new", "saved": "old"})
    fill(there, {"code": "old", "saved": "new"})
    for name, here_age, there_age in (("code", 10, 20), ("saved", 20, 10)):
        age(launcher.folder / name, here_age - int(offset))
        age(there / name, there_age)
    (library,) = run("sh", "-c", "echo /usr/lib/*/faketime/libfaketimeMT.so.1").split()
    env = {"LD_PRELOAD": library, "FAKETIME": offset}
    env |= {"FAKETIME_DONT_FAKE_MONOTONIC": "1", "NO_FAKE_STAT": "1", "FAKETIME_DISABLE_SHM": "1"}
    result = launcher.succeed("-H", "h1", *SYNC, "cat", "code", "saved", env=env)
    assert result.lines_of(0) == ["newnew"]


def test_sync_never_replaces_a_shared_file_that_is_being_written(launcher, cluster):
    cluster.add("h1")
    with launcher.write("other-job.log", "").open("ab", buffering=0) as log:
        job = launcher.start("-H", "h1", "--cpu", "--sync", "--", "true")
        while job.process.poll() is None:
            log.write(b".")
            time.sleep(0.001)
        assert os.fstat(log.fileno()).st_nlink == 1
    result = job.finish()
    assert result.code == 0
    assert "warning" not in result.err


def test_the_copy_after_a_lost_link_keeps_what_the_job_has_saved(launcher, cluster):
    cluster.add("h1")
    age(launcher.write("saved", "nothing"), 10)
    script = "grep work saved && exit; echo work >saved; kill -KILL $PPID"
    result = launcher.succeed("-H", "h1", "--max-restarts", "1", *SYNC, "sh", "-c", script)
    assert "h1: --sync kept the newer saved" in result.err


@pytest.mark.full
def test_ignored_files_cost_sync_no_more_than_other_files(launcher, cluster):
    """A pattern for each ignored file would make the time grow with the square of their number."""
    cluster.add("h1")
    run("git", "-C", launcher.folder, "init", "-q")
    fill(launcher.folder, {f"data/{i}.tmp": "" for i in range(20_000)} | {"data/index": ""})

    def cpu_seconds():
        before = os.times()
        launcher.succeed("-H", "h1", *SYNC, "true")
        return sum(os.times()[2:4]) - sum(before[2:4])

    cpu_seconds()
    assert len(files_in(cluster.home / "copy")) == 20_001
    copied = cpu_seconds()
    fill(launcher.folder, {".gitignore": "*.tmp\n", "data/new.tmp": ""})
    assert cpu_seconds() < 2 * copied
    assert not (cluster.home / "copy/data/new.tmp").exists()
