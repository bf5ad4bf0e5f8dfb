"""The tables and the chart of docs/performance.md."""

import re
import statistics
from pathlib import Path

from cases import LIBRARIES, MPICHS, OPEN_MPIS, PLATOON, SOCKET, Case, Rounds, Samples, Times

PALETTE = ("#d55e00", "#56b4e9", "#0072b2", "#8fd1b8", "#009e73", "#777777", "#000000")
COLOURS = dict(zip(LIBRARIES, PALETTE, strict=True))
CHARTED = ("host", "allocate", "tcp", "crowded")
LISTED_SIZES = (8, 4 << 10, 256 << 10, 4 << 20, 64 << 20)


def size_text(size: int) -> str:
    shift, unit = (20, "MiB") if size >> 20 else (10, "KiB") if size >> 10 else (0, "B")
    return f"{size >> shift} {unit}"


def time_text(time: float | None) -> str:
    if time is None:
        return ""
    return f"{float(f'{time:.3g}'):,.0f}" if time >= 99.5 else f"{time:.{1 + (time < 10)}f}"


def table(heading: list[str], rows: list[list[str]], text_columns: int = 1) -> str:
    rule = ["---"] * text_columns + ["--:"] * (len(heading) - text_columns)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (heading, rule, *rows))


def summarise(rounds: Rounds) -> dict[str, Times]:
    return {
        library: {size: statistics.median(times[size] for times in turns) for size in turns[0]}
        for library, turns in rounds.items()
    }


def ratios(times: dict[str, Times], of: str = PLATOON) -> dict[int, float]:
    """At each size, the fastest MPI's time over that library's."""
    mpis = [times[library] for library in OPEN_MPIS + MPICHS if library in times]
    ours = times.get(of, {}) if mpis else {}
    return {size: min(mpi[size] for mpi in mpis) / time for size, time in ours.items()}


def times_table(rounds: Rounds) -> str:
    times = summarise(rounds)
    by_size = ratios(times)
    rows = [
        [size_text(size), *(time_text(column[size]) for column in times.values())]
        + [f"{by_size[size]:.2f}" if by_size else ""]
        for size in next(iter(times.values()), {})
    ]
    return table(["Size", *(f"{library} (µs)" for library in times), "Ratio"], rows)


def ratios_table(cases: list[Case], samples: Samples) -> str:
    rows = []
    for case in cases:
        if not (by_size := ratios(summarise(samples[case.name]))):
            continue
        mean = statistics.geometric_mean(by_size.values())
        worst = min(by_size, key=by_size.__getitem__)
        lowest = f"{by_size[worst]:.2f} at {size_text(worst)}" if len(by_size) > 1 else ""
        bare = ratios(summarise(samples[case.name]), SOCKET).values()
        limit = f"{statistics.geometric_mean(bare):.2f}" if bare else ""
        rows.append([case.title, f"**{mean:.2f}**", lowest, limit])
    return table(["Case", "Ratio", "Lowest", SOCKET], rows, 1)


def summary_table(cases: list[Case], samples: Samples) -> str:
    rows = []
    for case in cases:
        times = summarise(samples[case.name])
        best = {size: ratio * times[PLATOON][size] for size, ratio in ratios(times).items()}
        cells = [
            f"{time_text(times[PLATOON][size])} / {time_text(best[size])}" if size in best else ""
            for size in LISTED_SIZES
        ]
        rows.append([case.title, *cells])
    return table(["Case", *map(size_text, LISTED_SIZES)], rows)


def draw(path: Path, cases: list[Case], samples: Samples) -> None:
    """Speed relative to the fastest MPI, since times span six orders of magnitude."""
    from matplotlib import pyplot  # Slow to import, and only needed here.

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure, grid = pyplot.subplots(2, 2, figsize=(9, 6), sharey=True, layout="constrained")
    for axes, case in zip(grid.flat, [c for c in cases if c.name in CHARTED], strict=True):
        columns = summarise(samples[case.name])
        best = {size: ratio * columns[PLATOON][size] for size, ratio in ratios(columns).items()}
        for library, column in columns.items():
            speeds = [best[size] / column[size] for size in best]
            width = 2.2 if library == PLATOON else 1.1
            axes.plot(list(best), speeds, ".-", color=COLOURS[library], lw=width, label=library)
        ticks = list(best)[2::4] if len(best) > 8 else list(best)
        axes.set_xscale("log", base=2)
        axes.set_xticks(ticks, [size_text(size) for size in ticks])
        axes.set_title(case.title.replace("`", ""))
        axes.grid(alpha=0.3)
    grid[0, 0].set_ylim(bottom=0)
    lines = {line.get_label(): line for axes in grid.flat for line in axes.lines}
    grid[0, 0].legend(handles=[*lines.values()], ncols=3, loc="upper center", frameon=False)
    figure.supylabel("Speed over the fastest MPI (higher is better)", fontsize=10)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def write(docs: Path, cases: list[Case], samples: Samples) -> None:
    """Replaces what stands between `<!-- NAME -->` and `<!-- end -->`."""
    page = docs / "performance.md"
    text = page.read_text()
    for name, make in (("ratios", ratios_table), ("times", summary_table)):
        marked = f"<!-- {name} -->\n{make(cases, samples)}\n<!-- end -->"
        text = re.sub(f"<!-- {name} -->.*?<!-- end -->", marked, text, flags=re.DOTALL)
    page.write_text(text)
    draw(docs / "performance.svg", cases, samples)
