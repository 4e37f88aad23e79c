"""Runs Nexmark on Weir, Flink and DuckDB, one after another, and prints the tables. `weir-benches nexmark` calls it."""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

import on_duckdb
import on_flink
import on_weir
import report
import workload
from report import Results
from workload import Figures

# These are also run under a memory limit, beside Flink on RocksDB.
LIMITED = ("q4", "q18")

# A state backend that is this much slower on a tenth of the events is not tried on them all.
HOPELESS = 1.25

PATIENCE_SECONDS = 1800


@dataclass
class Bench:
    program: Path
    folder: Path
    events: int
    queries: list[str]
    results: Results

    def data(self, events: int) -> Path:
        """The three files, which are kept for the next run."""
        folder = self.folder / f"nexmark-{events}"
        if not (folder / "whole").exists():
            command = [str(self.program), "nexmark-events", "--events", str(events), "--folder", str(folder)]
            subprocess.run(command, check=True)
            (folder / "whole").touch()
        return folder

    def note(self, series: str, query: str, figures: Figures) -> None:
        self.results.setdefault(series, {})[query] = figures
        print(f"{query} {series}: {figures}", file=sys.stderr)
        stored = {name: {key: asdict(run) for key, run in runs.items()} for name, runs in self.results.items()}
        (self.data(self.events) / "results.json").write_text(json.dumps(stored))
        # So that no run pays for writing out what the one before it left.
        os.sync()

    def weir(self, brief: bool) -> None:
        data, tenth = self.data(self.events), self.data(self.events // 10)
        for query in self.queries:
            self.note("weir", query, on_weir.run(self.program, data, query))
            if brief:
                continue
            exported = data / "exported.parquet"
            self.note("weir defaults", query, on_weir.run(self.program, data, query, history=True, export=exported))
            on_duckdb.check(data, query, exported)
            exported.unlink()
            self.note("weir tenth", query, on_weir.run(self.program, tenth, query))
            self.note("weir one core", query, on_weir.run(self.program, data, query, one_core=True))
            if query in LIMITED:
                self.note("weir limited", query, on_weir.run(self.program, data, query, memory_limit="256MiB"))

    def duckdb(self) -> None:
        for query in self.queries:
            self.note("duckdb", query, on_duckdb.run(self.data(self.events), query))
            self.note("duckdb one core", query, on_duckdb.run(self.data(self.events), query, one_core=True))

    def flink(self) -> None:
        """The trial of both backends on a tenth of the events also warms the cluster."""
        data, tenth = self.data(self.events), self.data(self.events // 10)
        with on_flink.started(self.folder) as flink:
            flink.run(tenth, self.queries[0], on_flink.HEAP, PATIENCE_SECONDS)
            for query in self.queries:
                heap = flink.run(tenth, query, on_flink.HEAP, PATIENCE_SECONDS)
                is_stateless = query in ("q0", "q1", "q2")
                is_rival = not is_stateless and (
                    not heap.finished or flink.run(tenth, query, on_flink.ROCKSDB, HOPELESS * heap.seconds).finished
                )
                runs = [flink.run(data, query, on_flink.HEAP, PATIENCE_SECONDS)]
                # RocksDB runs for as long as it could still win, against the heap or against Weir under its limit.
                limited = self.results.get("weir limited", {}).get(query)
                to_beat = [runs[0].seconds if runs[0].finished else PATIENCE_SECONDS] * (
                    is_rival or not runs[0].finished
                )
                to_beat += [1.5 * limited.seconds] if limited else []
                if to_beat:
                    runs.append(flink.run(data, query, on_flink.ROCKSDB, max(to_beat)))
                    self.note("flink rocksdb", query, runs[-1])
                if not any(run.finished for run in runs):
                    raise SystemExit(f"Flink did not finish {query} on either backend")
                self.note("flink", query, min((run for run in runs if run.finished), key=lambda run: run.seconds))


def main() -> None:
    parser = argparse.ArgumentParser(prog="weir-benches nexmark", description=__doc__)
    parser.add_argument("program", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("folder", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--queries", nargs="+", choices=workload.names(), default=workload.names())
    engines = ["weir", "duckdb", "flink"]
    parser.add_argument(
        "--engines", nargs="*", choices=engines, default=engines, help="others' last figures are reused"
    )
    parser.add_argument("--brief", action="store_true", help="run Weir once for each query, and check nothing")
    parser.add_argument("--chart", type=Path, help="where to write the chart, as SVG")
    options = parser.parse_args()

    bench = Bench(options.program.resolve(), options.folder.resolve(), options.events, options.queries, {})
    if (stored := bench.data(bench.events) / "results.json").exists() and options.engines != engines:
        for series, runs in json.loads(stored.read_text()).items():
            bench.results[series] = {query: Figures(**run) for query, run in runs.items()}
    if "weir" in options.engines:
        bench.weir(options.brief)
    if "duckdb" in options.engines:
        bench.duckdb()
    if "flink" in options.engines:
        bench.flink()
    print(report.tables(bench.results, bench.queries, bench.events))
    if options.chart:
        options.chart.write_text(report.chart(bench.results, bench.queries, bench.events))


if __name__ == "__main__":
    main()
