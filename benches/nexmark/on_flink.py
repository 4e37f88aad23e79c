"""Flink's side: streaming jobs whose output is discarded, on one TaskManager with a slot for each core."""

import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from urllib.error import HTTPError

import flink_cluster
import workload
from pyflink.common import Configuration
from pyflink.table import EnvironmentSettings, TableDescriptor, TableEnvironment
from workload import Figures, field

HEAP, ROCKSDB = "hashmap", "rocksdb"
CORES = len(os.sched_getaffinity(0))
TYPES = {"bigint": "bigint", "text": "string", "timestamp": "timestamp(3)"}

# Those of Nexmark's own configuration for Flink, but for the interval of checkpoints.
SETTINGS = {
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.allow-latency": "2s",
    "table.exec.mini-batch.size": "50000",
    "table.optimizer.distinct-agg.split.enabled": "true",
    "pipeline.object-reuse": "true",
    "execution.checkpointing.interval": "1s",
    "execution.checkpointing.incremental": "true",
    "restart-strategy.type": "none",
}


def translated(query: str) -> str:
    def windows(call: re.Match[str]) -> str:
        kind, table, column, *lengths = call.groups()
        intervals = ", ".join(f"interval '{length}' second" for length in lengths if length)
        return f"table({kind}(table {table}, descriptor({column}), {intervals}))"

    text = workload.TIME_WINDOW.sub(windows, workload.sql(query)).replace('"', "`")
    return text.replace("to_char(date_time, 'YYYY-MM-DD')", "date_format(date_time, 'yyyy-MM-dd')")


@dataclass
class Flink:
    cluster: flink_cluster.Cluster
    folder: Path

    def run(self, data: Path, query: str, backend: str, most_seconds: float) -> Figures:
        """The job's own duration, and what the TaskManager used meanwhile. It is cancelled after `most_seconds`."""
        table = self.environment(data, backend).sql_query(translated(query))
        process = Path(f"/proc/{self.cluster.task_managers[0].pid}")
        (process / "clear_refs").write_text("5")
        before = usage(process)
        submitted = table.execute_insert(TableDescriptor.for_connector("blackhole").build())
        job = f"jobs/{submitted.get_job_client().get_job_id()}"
        stopped_at = None
        while (state := self.cluster.ask(job))["state"] not in ("FINISHED", "FAILED", "CANCELED"):
            if stopped_at is None and state["duration"] > most_seconds * 1000:
                stopped_at = state["duration"]
                self.cancel(job)
            time.sleep(0.5)
        if state["state"] == "FAILED":
            failures = self.cluster.ask(f"{job}/exceptions")["exceptionHistory"]["entries"]
            cause = failures[0]["stacktrace"].rpartition("Caused by: ")[2][:1000]
            print(f"{query} failed on {backend}: {cause}", file=sys.stderr)
        cpu_seconds, written = (after - earlier for after, earlier in zip(usage(process), before, strict=True))
        peak = field(process / "status", "VmHWM") << 10
        finished = state["state"] == "FINISHED"
        milliseconds = state["duration"] if finished else stopped_at or state["duration"]
        return Figures(milliseconds / 1000, cpu_seconds, peak, int(written), finished, backend)

    def cancel(self, job: str) -> None:
        try:
            self.cluster.ask(job, "PATCH")
        except HTTPError as refusal:
            # It has ended by itself meanwhile.
            if refusal.code != HTTPStatus.CONFLICT:
                raise

    def environment(self, data: Path, backend: str) -> TableEnvironment:
        settings = Configuration()
        for key, value in {
            **SETTINGS,
            "execution.target": "remote",
            "rest.address": flink_cluster.LOOPBACK,
            "rest.port": self.cluster.port,
            "parallelism.default": CORES,
            "state.backend.type": backend,
            "execution.checkpointing.dir": (self.folder / "checkpoints").as_uri(),
        }.items():
            settings.set_string(key, str(value))
        builder = EnvironmentSettings.new_instance().in_streaming_mode().with_configuration(settings)
        environment = TableEnvironment.create(builder.build())
        for table, columns in workload.tables().items():
            environment.execute_sql(f"""
                create table {table} (
                  {", ".join(f"`{name}` {TYPES[kind]}" for name, kind in columns)},
                  watermark for date_time as date_time - interval '{workload.WATERMARK_SECONDS}' second
                ) with ('connector' = 'filesystem', 'format' = 'json', 'path' = '{(data / table).as_uri()}.jsonl')""")
        return environment


def usage(process: Path) -> tuple[float, float]:
    """The seconds of CPU that a process has used, and the bytes that it has written."""
    ticks = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), field(process / "io", "write_bytes")


@contextmanager
def started(folder: Path) -> Iterator[Flink]:
    """It may have as much memory as Weir takes by default: half of the machine's."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    settings: dict[str, object] = {
        "taskmanager.numberOfTaskSlots": CORES,
        "taskmanager.memory.process.size": f"{memory >> 20}m",
        "taskmanager.memory.managed.fraction": 0.2,
        "taskmanager.memory.network.max": "256m",
        # It has the best throughput, and its pauses are no harm here.
        "env.java.opts.taskmanager": "-XX:+UseParallelGC",
        "heartbeat.timeout": "10min",
    }
    with tempfile.TemporaryDirectory(dir=folder) as scratch, flink_cluster.started(Path(scratch), settings) as cluster:
        yield Flink(cluster, Path(scratch))
