"""The queries and their tables, and what is measured of a run."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

QUERIES = Path(__file__).parent.parent / "queries" / "nexmark"

# As in Nexmark's own definition for Flink.
WATERMARK_SECONDS = 4

TIME_WINDOW = re.compile(r"\b(tumble|hop)\((\w+), (\w+), (?:interval '(\d+)' second, )?interval '(\d+)' second\)")


@dataclass
class Figures:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    written_bytes: int
    # A run that was stopped early would have taken longer than `seconds`.
    finished: bool = True
    note: str = ""


def names() -> list[str]:
    return sorted((path.stem for path in QUERIES.glob("q*.sql")), key=lambda name: int(name[1:]))


def sql(name: str) -> str:
    return (QUERIES / f"{name}.sql").read_text()


def tables(query: str | None = None) -> dict[str, list[tuple[str, str]]]:
    """The name and type of each column of each table, or of those that a query reads."""
    sections = tomllib.loads((QUERIES / "tables.toml").read_text())["tables"]
    return {
        name: re.findall(r"(\w+) (\w+)", section["columns"])
        for name, section in sections.items()
        if query is None or re.search(rf"(from |from \w+ \w+, |join |tumble\(|hop\(){name}\b", sql(query))
    }


def field(file: Path, name: str) -> int:
    """A number from one of the kernel's files about a process."""
    return next(int(line.split()[1]) for line in file.read_text().splitlines() if line.startswith(f"{name}:"))
