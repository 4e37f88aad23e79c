"""DuckDB's side: each query as one batch, in a new process. It also checks Weir's results."""

import json
import re
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path

import duckdb
import workload
from workload import Figures, field

# Where `order by` leaves a tie, Weir goes by the other columns, and so must a check of its rows.
TIES = {
    "q9": ("b.date_time asc)", "b.date_time asc, b.bidder, b.extra)"),
    "q18": ("date_time desc)", "date_time desc, price, channel, url, extra)"),
    "q19": ("price desc)", "price desc, bidder, channel, url, date_time, extra)"),
}


def windows(call: re.Match[str]) -> str:
    _, table, column, slide, size = call.groups()
    step = slide or size
    start = f"time_bucket(interval {step} second, {column}, timestamp '1970-01-01')"
    if slide:
        start += f" - to_seconds(unnest(range(0, {size}, {step})))"
    starts = f"select *, {start} as window_start from {table}"
    return f"(select *, window_start + interval {size} second as window_end from ({starts}))"


def translated(query: str) -> str:
    text = workload.TIME_WINDOW.sub(windows, workload.sql(query))
    return text.replace("to_char(date_time, 'YYYY-MM-DD')", "strftime(date_time, '%Y-%m-%d')")


def connect(data: Path) -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config={"temp_directory": str(data / "spilled")})
    database.execute("set enable_progress_bar = false")
    for table, columns in workload.tables().items():
        file = str(data / f"{table}.jsonl")
        database.read_json(file, columns=dict(columns), format="newline_delimited").create_view(table)
    return database


def digest(database: duckdb.DuckDBPyConnection, rows: str, columns: str = "*columns(*)") -> object:
    """The same for two results if they have the same rows. No column can be left uncomputed for it."""
    return database.sql(f"select count(*), sum(hash({columns})) from ({rows})").fetchall()


def run(data: Path, query: str, *, one_core: bool = False) -> Figures:
    command = [*(["taskset", "-c", "0"] if one_core else []), sys.executable, __file__, str(data), query]
    command += ["1"] if one_core else []
    return Figures(**json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))


def check(data: Path, query: str, exported: Path) -> None:
    database, text = connect(data), translated(query)
    if query in TIES:
        assert TIES[query][0] in text
        text = text.replace(*TIES[query])
    # The engines may round an average differently in its last place.
    kinds = ["float" if str(kind) == "DOUBLE" else str(kind) for kind in database.sql(text).types]
    columns = ", ".join(f"#{place}::{kind}" for place, kind in enumerate(kinds, 1))
    database.read_parquet(str(exported)).create_view("exported")
    ours, theirs = digest(database, "from exported", columns), digest(database, text, columns)
    if ours != theirs:
        raise SystemExit(f"{query}: Weir's rows and their hashes come to {ours}, and DuckDB's to {theirs}")


def main(data: Path, query: str, threads: str | None = None) -> None:
    database = connect(data)
    if threads:
        database.execute(f"set threads = {int(threads)}")
    start, cpu_start = time.perf_counter(), time.process_time()
    digest(database, translated(query))
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    # Not `ru_maxrss`, which a process inherits from its parent.
    peak, written = field(Path("/proc/self/status"), "VmHWM") << 10, field(Path("/proc/self/io"), "write_bytes")
    print(json.dumps(asdict(Figures(seconds, cpu_seconds, peak, written))))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
