"""The fenced blocks of the README and the docs."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
PAGES = {
    "readme": ROOT / "README.md",
    "postgres_cdc": ROOT / "examples/postgres-cdc/README.md",
    **{page.stem.replace("-", "_"): page for page in (ROOT / "docs").glob("*.md")},
}


def blocks(page):
    """All but pictures, which are `text`, and Rust, which `examples/tests/guide` runs."""
    found = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page].read_text(), re.DOTALL | re.MULTILINE)
    return [block for language, block in found if language not in ("text", "rust")]


def commands(block):
    """Each command of a block with the output that is shown for it, which is None if the block has no prompts."""
    if not block.startswith("$ "):
        return [(line, None) for line in block.splitlines()]
    # A command goes on for as long as a quote is open.
    return re.findall(r"^\$ ((?:[^'\n]|'[^']*')*)\n((?:[^$].*\n)*)", block, re.MULTILINE)
