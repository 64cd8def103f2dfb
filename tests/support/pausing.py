"""Stops a process just before a chosen call, so that a test can act at that point on any machine."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

from .cli import TIMEOUT_SECONDS, command_line
from .images import png
from .paths import RIGS
from .services import wait_until

# With these, a pack reads its files one by one, in order, and syncs a shard after each.
ONE_BY_ONE = ("--threads", 1, "--shard-size", 1, "--no-shuffle")
NUMBERED = {f"{number:02}.png": png(number) for number in range(30)}
LAST = max(NUMBERED)


class Pauser:
    """`with pauser(call, line)` gives a process that has stopped before a call, such as "unlink x.tar"."""

    def __init__(self, folder: Path):
        self._library = folder / "pause.so"
        subprocess.run(["cc", "-shared", "-fPIC", RIGS / "pause.c", "-o", self._library, "-ldl"], check=True)

    @contextlib.contextmanager
    def __call__(self, call: str, line: list, after: int = 0, stderr=subprocess.PIPE, env=os.environ):
        env = env | {"LD_PRELOAD": str(self._library), "PAUSE_AT": call, "PAUSE_AFTER": str(after)}
        with subprocess.Popen(line, env=env, stdout=subprocess.PIPE, stderr=stderr) as process:
            try:
                wait_until(lambda: process.poll() is not None or is_stopped(process), "it never paused")
                assert process.poll() is None, "it ended with no pause"
                yield process
            finally:
                process.kill()

    def pack(self, source: Path, dest: Path, *options, **how):
        """A pack of `NUMBERED` that has written some shards, and has yet to read the last files."""
        line = command_line("pack", source, dest, *ONE_BY_ONE, *options)
        return self("fsync", line, after=len(NUMBERED) // 2, **how)


def is_stopped(process) -> bool:
    return Path(f"/proc/{process.pid}/stat").read_text().rsplit(") ", 1)[1].startswith("T")


def wake(process) -> tuple[int, str]:
    """Lets a stopped process run to its end. Returns its exit code and its messages."""
    process.send_signal(signal.SIGCONT)
    _, message = process.communicate(timeout=TIMEOUT_SECONDS)
    return process.returncode, message.decode()
