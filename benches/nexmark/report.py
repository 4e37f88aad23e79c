"""The results as Markdown tables, and as a chart."""

from collections.abc import Callable, Iterable
from statistics import geometric_mean

from workload import Figures

# By series, and then by query.
Results = dict[str, dict[str, Figures]]

SERIES = {"weir": "Weir, no history", "weir defaults": "Weir, defaults", "flink": "Flink", "duckdb": "DuckDB"}
COLOURS = {"weir": "#0b6fa4", "weir defaults": "#7db8d8", "flink": "#d1603d", "duckdb": "#9a9a9a"}


def table(heads: list[str], rows: Iterable[list[str]]) -> str:
    lines = [heads, ["---"] + ["--:"] * (len(heads) - 1), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def whole(results: Results, queries: list[str], names: Iterable[str]) -> list[str]:
    """Those of the series that have a figure for every query."""
    return [name for name in names if all(query in results.get(name, {}) for query in queries)]


def tables(results: Results, queries: list[str], events: int) -> str:
    series = whole(results, queries, SERIES)

    def speed(run: Figures) -> str:
        return f"{events / run.seconds / 1e6:.2f}{'*' * (run.note == 'rocksdb')}"

    def cost(run: Figures) -> str:
        return f"{run.cpu_seconds:.1f} s, {run.peak_bytes >> 20:,} / {run.written_bytes >> 20:,}"

    def rows(show: Callable[[Figures], str]) -> list[list[str]]:
        return [[query, *(show(results[name][query]) for name in series)] for query in queries]

    means = [f"**{geometric_mean(events / results[name][q].seconds / 1e6 for q in queries):.2f}**" for name in series]
    heads = ["", *(SERIES[name] for name in series)]
    return "\n".join(
        [
            f"Millions of events a second, over {events:,} events. A star marks where RocksDB was Flink's better backend.\n",
            table(heads, [*rows(speed), ["Geometric mean", *means]]),
            "CPU time, and MiB of peak memory / MiB written.\n",
            table(heads, rows(cost)),
            table(["", "Measured", "Target", ""], targets(results, queries)),
        ]
    )


def targets(results: Results, queries: list[str]) -> list[list[str]]:
    rows = []

    def has(*names: str) -> bool:
        return len(whole(results, queries, names)) == len(names)

    def ratios(slow: str, fast: str) -> dict[str, float]:
        return {query: results[slow][query].seconds / results[fast][query].seconds for query in queries}

    def add(name: str, measured: str, target: str, is_met: bool) -> None:
        rows.append([name, measured, target, "met" if is_met else "**missed**"])

    for name, least in [("weir", 5), ("weir defaults", 3)]:
        if has("flink", name):
            times = ratios("flink", name)
            mean, worst = geometric_mean(times.values()), min(times, key=lambda query: times[query])
            add(f"{SERIES[name]}: speed over Flink's, geometric mean", f"{mean:.2f}", f"{least}", mean >= least)
            add(f"{SERIES[name]}: the same, worst query", f"{times[worst]:.2f} ({worst})", "1.5", times[worst] >= 1.5)
    if has("flink", "weir"):
        ours, theirs = (max(results[name][query].peak_bytes for query in queries) for name in ("weir", "flink"))
        add("Greatest peak memory over Flink's", f"{ours / theirs:.2f}", "at most 0.33", 3 * ours <= theirs)
    if has("weir", "weir one core", "duckdb", "duckdb one core"):
        own, peer = (geometric_mean(ratios(f"{name} one core", name).values()) for name in ("weir", "duckdb"))
        add("Speed-up over one core, beside DuckDB's", f"{own:.2f}, {peer:.2f}", "90% of it", own >= 0.9 * peer)
    if has("weir", "weir tenth"):
        growth = ratios("weir", "weir tenth")
        mean, worst = geometric_mean(growth.values()), max(growth, key=lambda query: growth[query])
        measured = f"{mean:.1f}, worst {growth[worst]:.1f} ({worst})"
        add("Time over that for a tenth of the events, geometric mean", measured, "at most 12", mean <= 12)
    for query, run in results.get("weir limited", {}).items():
        if rocks := results.get("flink rocksdb", {}).get(query):
            measured = f"{run.seconds:.1f} s, {'' if rocks.finished else 'over '}{rocks.seconds:.1f} s"
            add(f"{query} under 256 MiB, beside Flink on RocksDB", measured, "faster", run.seconds < rocks.seconds)
    return rows


def chart(results: Results, queries: list[str], events: int) -> str:
    """Bars of events a second, in a group for each query. Every bar starts at zero."""
    series = whole(results, queries, SERIES)
    speeds = {(name, query): events / results[name][query].seconds / 1e6 for name in series for query in queries}
    bar, left, top, width = 9, 44, 56, 620
    group = bar * len(series) + 10
    scale, height = width / max(speeds.values()), top + group * len(queries)
    parts = [
        f'<rect width="100%" height="100%" fill="#fff"/><text x="{left}" y="18">Millions of events a second</text>'
    ]
    for place, name in enumerate(series):
        x = left + 150 * place
        parts.append(f'<rect x="{x}" y="30" width="10" height="10" fill="{COLOURS[name]}"/>')
        parts.append(f'<text x="{x + 15}" y="39">{SERIES[name]}</text>')
    for row, query in enumerate(queries):
        parts.append(f'<text x="{left - 8}" y="{top + row * group + group // 2}" text-anchor="end">{query}</text>')
        for place, name in enumerate(series):
            y, speed = top + row * group + place * bar, speeds[name, query]
            parts.append(
                f'<rect x="{left}" y="{y}" width="{speed * scale:.1f}" height="{bar - 1}" fill="{COLOURS[name]}"/>'
            )
            parts.append(f'<text x="{left + speed * scale + 4:.1f}" y="{y + bar - 2}" font-size="8">{speed:.2f}</text>')
    size = f'width="{left + width + 50}" height="{height}" font-family="sans-serif" font-size="12"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>\n' + "\n".join(parts) + "\n</svg>\n"
