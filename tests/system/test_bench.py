"""`platoon bench`, as a user runs it. Nothing here depends on how fast anything is."""

import json
import subprocess

import pytest

OPERATIONS = "all_reduce,broadcast,all_gather,reduce_scatter,all_to_all,reduce,gather,scatter"
TYPES = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
TYPES += ["float16", "bfloat16", "float32", "float64"]


@pytest.fixture
def bench(launcher, build_dir):
    def bench(where, options, program=build_dir / "bin" / "platoon"):
        return launcher.run("bench", *where.split(), "--", *options.split(), program=program)

    return bench


def rows_of(result):
    assert result.code == 0, result.err
    rows = [json.loads(line) for line in result.lines_of(0)]
    assert rows and all(row["correct"] for row in rows)
    return rows


def test_the_table_has_a_checked_row_for_each_size(bench):
    result = bench("--cpu -n 2", "-t 1 -b 1K -e 1M -f 32")
    assert result.code == 0, result.err
    title, heading, *rows = result.lines_of(0)
    assert title == "# all_reduce of float32 on 2 workers"
    assert "time (us)" in heading and "bus (GB/s)" in heading
    assert [(row.split()[:2], row.split()[-1]) for row in rows] == [
        ([str(size), str(size // 4)], "ok") for size in (1024, 32768, 1048576)
    ]
    assert not result.lines_of(1)


def test_every_operation_runs_across_hosts_and_its_bandwidths_follow_from_its_time(bench, cluster):
    cluster.add("h1", "h2")
    rows = rows_of(bench("--cpu -H h1:2,h2:1", f"--json -t 1 -o {OPERATIONS} -b 12 -e 2M -f 300"))
    assert [(row["operation"], row["bytes"]) for row in rows] == [
        (operation, size) for operation in OPERATIONS.split(",") for size in (12, 3600, 1080000)
    ]
    for row in rows:
        bandwidth = row["bytes"] / row["microseconds"] / 1000
        factor = {"all_reduce": 4 / 3, "broadcast": 1, "reduce": 1}.get(row["operation"], 2 / 3)
        assert row["algorithm_gb_per_s"] == pytest.approx(bandwidth, rel=1e-4)
        assert row["bus_gb_per_s"] == pytest.approx(bandwidth * factor, rel=1e-4)


@pytest.mark.parametrize("type", TYPES)
def test_sums_of_every_type_are_exact_on_many_workers(bench, type):
    (row,) = rows_of(bench("--cpu -n 10", f"--json -t 1 -d {type} -b 16K -e 16K"))
    assert (row["type"], row["workers"]) == (type, 10)


@pytest.mark.parametrize(
    ("options", "buffers"),
    [
        ("--in-place", 1),
        (f"--allocate -o {OPERATIONS}", 1),
        ("--grouped 5 -o all_reduce,broadcast,all_gather,reduce_scatter", 5),
    ],
)
def test_variants(bench, options, buffers):
    rows = rows_of(bench("--cpu -n 2", f"--json -t 1 -e 1M -f 32 {options}"))
    assert {row["buffers"] for row in rows} == {buffers}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--fast", "unknown option '--fast'"),
        ("-x", "unknown option '-x'"),
        ("8M", "'8M' follows no option"),
        ("-e", "'--max-bytes' is missing"),
        ("-o allreduce", "--operation takes one of all_reduce, broadcast"),
        ("-d float", "not 'float'"),
        ("-b 0", "--min-bytes takes a size"),
        ("-e 99999999999G", "--max-bytes takes a size"),
        ("-b 2M -e 1M", "is above --max-bytes"),
        ("-f 1", "--factor takes a number from 2"),
        ("--grouped 2 -o gather", "gather has no grouped form"),
        ("--in-place -o gather", "--in-place is for all_reduce"),
    ],
)
def test_a_bad_option_is_explained(bench, options, complaint):
    result = bench("--cpu -n 2", options)
    assert result.code != 0
    assert complaint in result.err
    assert not result.out


def test_help_needs_no_devices_and_starts_no_job(launcher, build_dir):
    for arguments in (["--help"], ["-h"], ["--cpu", "--", "--help"]):
        result = launcher.succeed("bench", *arguments, program=build_dir / "bin" / "platoon")
        assert "Usage: platoon bench" in result.out
        assert "--max-bytes" in result.out
    assert not list(launcher.folder.iterdir())


def test_it_runs_from_a_prefix_that_was_moved(bench, build_dir, tmp_path):
    subprocess.run(["cmake", "--install", build_dir, "--prefix", tmp_path / "old"], check=True)
    prefix = (tmp_path / "old").rename(tmp_path / "new")
    assert len(rows_of(bench("--cpu -n 2", "--json -t 1 -e 8", prefix / "bin" / "platoon"))) == 1
    libraries = subprocess.check_output(
        ["ldd", prefix / "libexec/platoon/platoon-bench"], text=True
    )
    assert f"libplatoon.so.0 => {prefix}/" in libraries
