"""Runs `shardpack mount` beside a test."""

import contextlib
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from .cli import TIMEOUT_SECONDS, command_line
from .services import program, require_fuse


def unmount(folder: Path) -> bool:
    """Unmounts from outside, and says whether anything was mounted."""
    return subprocess.run([program("fusermount3"), "-u", folder], capture_output=True).returncode == 0


def is_mounted(folder: Path) -> bool:
    """Unlike `Path.is_mount`, this also sees a mount whose process has ended."""
    return f" {folder} " in Path("/proc/mounts").read_text()


def read_report(process: subprocess.Popen) -> dict:
    """Waits for the document that says that the folder is ready."""
    lines = []
    for line in process.stdout:
        lines.append(line)
        if line == b"}\n":
            break
    report = json.loads(b"".join(lines))
    assert "error" not in report, report
    return report


@contextlib.contextmanager
def mounted(dataset, folder: Path, *flags, under=()) -> Iterator[subprocess.Popen]:
    """The command, once it is ready, with what it has printed as `report`. It never outlives the block."""
    require_fuse()
    folder.mkdir(exist_ok=True)
    line = [*under, *command_line("mount", dataset, folder, "--json", *flags)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(line, **pipes) as process:
        try:
            process.report = read_report(process)
            yield process
        finally:
            process.terminate()
            process.wait(TIMEOUT_SECONDS)


def messages(process: subprocess.Popen) -> str:
    """Ends the command, and gives its stderr."""
    process.terminate()
    assert process.wait(TIMEOUT_SECONDS) == 0
    return process.stderr.read().decode()
