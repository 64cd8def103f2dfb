"""Our end of the pipe to a `worker`. Between its turns a worker's processes are stopped, and use no CPU."""

import contextlib
import dataclasses
import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from peers import usage
from peers.contenders import Contender
from peers.job import Job
from peers.turn import Turn

_BENCHES = Path(__file__).resolve().parent.parent
_OFFLINE = _BENCHES.parent / "tests/rigs/offline"
_EXIT_SECONDS = 3
_MIN_SAMPLING_SECONDS = 0.05
# Reading the memory of large processes takes milliseconds, so it is held to this share of one core.
_SAMPLING_SHARE = 0.01
_LOG_LINES = 25

# Several peers bring cloud clients, which must find neither real credentials nor a reason to look for them.
_ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "dummy-key-id",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "HF_HUB_OFFLINE": "1",
}


class Failed(Exception):
    """A contender raised an error, died, hung or did not deliver. The message says which."""


class Worker:
    """A contender's process, which starts with its first job. `home` takes its caches and its log."""

    def __init__(self, contender: Contender, python: Path, home: Path) -> None:
        self._reply_seconds = 0.0
        self._contender = contender
        self._python = python
        self._home = home
        self._process: subprocess.Popen[bytes] | None = None
        self._group: int | None = None
        self._has_ended = False

    def begin(self, job: Job, reply_seconds: float) -> None:
        """Prepares a job. It counts as hung if that, or a turn, takes longer than `reply_seconds`."""
        self._reply_seconds = reply_seconds
        self._send(dataclasses.asdict(job))
        self._group = self._receive()["group"]
        self._has_ended = False
        self._receive()
        self._signal(signal.SIGSTOP)

    def take_turn(self) -> tuple[Turn, int]:
        """Returns the turn and its peak memory in bytes."""
        peak_bytes = 0

        def sample() -> None:
            nonlocal peak_bytes
            assert self._process and self._group
            # The fork shares its imports' pages with the worker.
            pids = [self._process.pid, *usage.members(self._group)]
            peak_bytes = max(peak_bytes, usage.memory_bytes(pids))

        self._send("turn")
        self._signal(signal.SIGCONT)
        reply = self._receive(sample)
        self._signal(signal.SIGSTOP)
        sample()
        return Turn(**reply), peak_bytes

    def end(self) -> None:
        """Ends the job, in whatever state it is, with all its processes."""
        if self._process and self._group:
            self._signal(signal.SIGCONT)
            if not self._has_ended and self._process.poll() is None:
                self._send("end")
                if not self._is_readable(_EXIT_SECONDS):
                    self._signal(signal.SIGKILL)
                while not self._has_ended and self._line():
                    self._signal(signal.SIGKILL)
            self._signal(signal.SIGKILL)
        self._group = None

    def close(self) -> None:
        self.end()
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def _start(self) -> subprocess.Popen[bytes]:
        self._home.mkdir(exist_ok=True)
        inherited = [] if self._contender.environment else os.environ.get("PYTHONPATH", "").split(os.pathsep)
        search = os.pathsep.join([str(_BENCHES), *(os.path.abspath(path) for path in inherited if path)])
        own = {"PATH": os.environ["PATH"], "HOME": str(self._home), "PYTHONPATH": search}
        with open(self._home / "log", "wb") as log:
            return subprocess.Popen(
                [_OFFLINE, self._python, "-m", "peers.worker", self._contender.loader],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self._home,
                env=_ENVIRONMENT | own,
                start_new_session=True,
            )

    def _signal(self, number: signal.Signals) -> None:
        if self._group:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._group, number)

    def _send(self, command: object) -> None:
        self._process = self._process or self._start()
        assert self._process.stdin
        # If the worker is dead, waiting for its reply says so.
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(command, default=str).encode() + b"\n")

    def _is_readable(self, seconds: float) -> bool:
        assert self._process and self._process.stdout
        return bool(select.select([self._process.stdout], [], [], seconds)[0])

    def _line(self) -> bytes:
        assert self._process and self._process.stdout
        line: bytes = self._process.stdout.readline()
        self._has_ended = line.startswith(b'{"ended"')
        return line

    def _receive(self, meanwhile: Callable[[], object] = lambda: None) -> dict[str, Any]:
        deadline = time.monotonic() + self._reply_seconds
        pause = _MIN_SAMPLING_SECONDS
        while not self._is_readable(pause):
            if time.monotonic() > deadline:
                raise Failed(f"no answer in {self._reply_seconds:.0f} s")
            start = time.thread_time()
            meanwhile()
            pause = max(_MIN_SAMPLING_SECONDS, (time.thread_time() - start) / _SAMPLING_SHARE)
        reply: dict[str, Any] = json.loads(self._line() or b'{"error": "its worker ended"}')
        if "error" in reply or "ended" in reply:
            log = (self._home / "log").read_text(errors="replace").splitlines()
            print("\n".join(log[-_LOG_LINES:]), file=sys.stderr)
            raise Failed(reply.get("error") or f"it ended with status {reply['ended']}")
        return reply
