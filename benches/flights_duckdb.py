"""Runs a graph file's views in DuckDB, in memory, and prints the time taken and their rows as JSON."""

import json
import sys
import time
import tomllib
from pathlib import Path

import duckdb


def main(graph_file: Path) -> None:
    graph = tomllib.loads(graph_file.read_text())
    start, cpu_start = time.perf_counter(), time.process_time()
    database = duckdb.connect()
    database.execute("set enable_progress_bar = false")
    database.execute("set integer_division = true")  # as in Weir and PostgreSQL
    for name, source in graph["sources"].items():
        database.execute(
            f"create table {name} as from read_csv(?, nullstr = ?)",
            [str(graph_file.parent / source["path"]), ["", *source.get("null", [])]],
        )
    views = {}
    for name, view in graph["views"].items():
        database.execute(f"create table {name} as {view['sql']}")
        views[name] = database.table(name).fetchall()
    outcome = {
        "engine": f"DuckDB {duckdb.__version__}",
        "seconds": time.perf_counter() - start,
        "cpu_seconds": time.process_time() - cpu_start,
        "views": views,
    }
    json.dump(outcome, sys.stdout, default=str)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
