"""Runs a command and measures its time and peak memory.

A child's peak counts the memory that its parent had when it started. So the command is started by a fresh,
small interpreter running this file, not by the benchmark, which may hold hundreds of megabytes.
"""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Finished(NamedTuple):
    """What a command printed and what it used."""

    stdout: str
    seconds: float
    peak_bytes: int


def installed(name: str) -> Path:
    """Returns one of our commands, from the same environment as the package under test."""
    path = Path(sys.executable).parent / name
    if not path.exists():
        raise SystemExit(f"{path} does not exist: run `make bench`, or `pip install .` first")
    return path


def run(*command: str | Path, exit_code: int = 0) -> Finished:
    """Runs `command`, and stops the benchmark unless it exits with `exit_code`."""
    words = [str(word) for word in command]
    result = subprocess.run([sys.executable, "-I", "-S", __file__, *words], capture_output=True, check=False)
    if result.returncode != exit_code:
        raise SystemExit(
            f"{' '.join(words)} exited with {result.returncode}, not {exit_code}:\n"
            + result.stderr.decode(errors="replace")
        )
    return Finished(*json.loads(result.stdout))


def _measure(command: list[str]) -> int:
    start = time.perf_counter()
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    seconds = time.perf_counter() - start
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    peak_bytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit_bytes
    json.dump(Finished(result.stdout, seconds, peak_bytes), sys.stdout)
    return result.returncode


if __name__ == "__main__":
    sys.exit(_measure(sys.argv[1:]))
