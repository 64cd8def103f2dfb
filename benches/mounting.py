"""Runs `shardpack mount` for the `remote` and `scale` suites, and reads through a folder."""

import contextlib
import os
import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import commands
import remote_rigs as rigs
from turns import require


class Mounted(NamedTuple):
    """A mount that is ready, and how long that took from the start of its command."""

    process_id: int
    seconds: float

    def peak_bytes(self) -> int:
        """The most that the command has had in memory, the pages of a mapped index included."""
        [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process_id}/status").read_text())
        return int(kibibytes) << 10


@contextlib.contextmanager
def mounted(dataset: Path, folder: Path, *flags: str | Path) -> Iterator[Mounted]:
    rigs.require_fuse()
    folder.mkdir(exist_ok=True)
    line = [commands.installed("shardpack"), "mount", dataset, folder, "--quiet", *flags]
    start = time.perf_counter()
    with subprocess.Popen(line, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            require(process.stdout.readline().startswith(b"Mounted"), f"{dataset} was not mounted")
            yield Mounted(process.pid, time.perf_counter() - start)
        finally:
            process.terminate()


def read_in_listing_order(folder: Path) -> int:
    """Reads every file on this thread, as a plain script would. Returns the byte count."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with open(os.path.join(parent, name), "rb", buffering=0) as file:
                total += len(file.read())
    return total
