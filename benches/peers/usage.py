"""The CPU time and memory of a process group, from Linux's /proc."""

import contextlib
import os
import time
from collections.abc import Iterable
from pathlib import Path

_IDLE_LOOKS = 300


def members(group: int) -> list[int]:
    found = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(ProcessLookupError):
            if os.getpgid(pid) == group:
                found.append(pid)
    return found


def cpu_seconds(pids: Iterable[int]) -> float:
    """User and system time so far, with that of the children that they have waited for."""
    ticks = sum(int(field) for pid in pids for field in _read(pid, "stat").rpartition(")")[2].split()[11:15])
    return ticks / os.sysconf("SC_CLK_TCK")


def own_cpu_seconds() -> float:
    return cpu_seconds(members(os.getpgrp()))


def wait_until_idle() -> None:
    """Loaders that read ahead go on for a while after a pass, which must not run into a turn."""
    for _ in range(_IDLE_LOOKS):
        before = own_cpu_seconds()
        time.sleep(0.1)
        if own_cpu_seconds() - before < 0.04:
            return


def memory_bytes(pids: Iterable[int]) -> int:
    """Anonymous and shared memory, with a page that several processes map counted once.

    Mapped files are left out. They are page cache, which a loader that calls `read` fills just as much.
    """
    lines = (line for pid in pids for line in _read(pid, "smaps_rollup").splitlines())
    return 1024 * sum(int(line.split()[1]) for line in lines if line.startswith(("Pss_Anon:", "Pss_Shmem:")))


def _read(pid: int, name: str) -> str:
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""
