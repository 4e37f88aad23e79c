"""Someone who types a page's commands into a shell, in a folder of their own."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

from pages import ROOT, commands

PATIENCE_SECONDS = 600

NOT_RUN = {
    "cargo test --workspace  ": "`.ci/run` runs it",
    "cargo install ": "`.ci/outside` installs the command",
    "cargo add ": "`.ci/outside` builds the programs with these",
    "cd snapshot && cargo +nightly fuzz ": "it needs nightly Rust and cargo-fuzz",
}

# These go on until they are stopped, so the reader takes another terminal.
ENDLESS = re.compile(r"weir run(?!.*--once)|weir tail(?!.*--no-follow)|--watch|follow=true|subscribe")


def until(what, condition):
    deadline = time.monotonic() + PATIENCE_SECONDS / 4
    while not condition():
        assert time.monotonic() < deadline, f"it never came to pass that {what}"
        time.sleep(0.05)


class Reader:
    def __init__(self, folder: Path):
        self.folder, self.running, self.exports = folder, [], ""
        # Nothing that is set for a real server or another network may reach the commands.
        is_foreign = re.compile("AWS_.*|PG.*|.*_PROXY", re.IGNORECASE).fullmatch
        self.environment = {name: value for name, value in os.environ.items() if not is_foreign(name)}
        self.environment["PATH"] = f"{folder / '.bin'}:{os.environ['PATH']}"
        (folder / ".bin").mkdir()
        (folder / ".bin/weir").symlink_to(os.environ["WEIR"])
        (folder / ".bin/weir-benches").symlink_to(os.environ["WEIR_BENCHES"])

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def follow(self, block):
        """Types each command, checks any output that is shown, and returns what each printed."""
        printed = []
        for command, shown in commands(block):
            printed.append(self.type(command))
            assert shown is None or printed[-1].strip() == shown.strip(), command
        return printed

    def type(self, command):
        if command.startswith(tuple(NOT_RUN)):
            return None
        if command.startswith("export "):
            self.exports += command + "\n"
            return ""
        # The binaries are built already.
        command = re.sub(r"cargo run --release --bin (\S+) --", r"\1", command)
        if ENDLESS.search(command):
            return self.start(command).read_text()
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", self.exports + command],
            cwd=ROOT if "cargo test" in command else self.folder,
            env=self.environment,
            check=False,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout

    def start(self, command):
        """Waits until an endless command is under way, and returns the file that has all it prints."""
        log = self.folder / f".terminal-{len(self.running)}"
        with log.open("w") as output:
            shell = ["bash", "-c", f"{self.exports}exec {command}"]
            process = subprocess.Popen(shell, cwd=self.folder, env=self.environment, stdout=output, stderr=output)
        self.running.append((command, process, log))
        sign = "listening on http|is running" if "weir run" in command else "\n"
        until(f"`{command}` began", lambda: re.search(sign, log.read_text()) or process.poll() is not None)
        assert process.poll() is None, f"{command}\n{log.read_text()}"
        return log

    def stop(self):
        """Presses Ctrl-C in each other terminal."""
        stopped, self.running = self.running, []
        for _, process, _ in reversed(stopped):
            process.send_signal(signal.SIGINT)
            process.wait(PATIENCE_SECONDS)
        for command, process, log in stopped:
            assert "weir run" not in command or process.returncode == 0, log.read_text()

    def rows(self, sql):
        self.write(".sql", sql)
        return json.loads(self.type('weir query shop.toml "$(cat .sql)" --format json'))["rows"]

    def run_once(self, graph):
        self.write("shop.toml", graph)
        self.type("weir run shop.toml --once")
