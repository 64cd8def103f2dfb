"""Packs that are slow enough for a test to act while they run."""

import signal
import time
from pathlib import Path

from .cli import TIMEOUT_SECONDS

# One thread that syncs a shard for each sample is slow enough to be caught at work.
SLOWLY = ("--threads", 1, "--shard-size", 1, "--no-shuffle")
SAMPLES = 600


def pause_at_work(process, dest: Path) -> None:
    """Stops a pack once it has written some shards, and well before the last."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while len(list(dest.glob(".work/**/*"))) < 10:
        assert process.poll() is None and time.monotonic() < deadline, "the pack was never seen at work"
        time.sleep(0.0005)
    process.send_signal(signal.SIGSTOP)
    assert len(list(dest.rglob("*"))) < SAMPLES, "the pack was caught too late"
