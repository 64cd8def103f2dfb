"""Runs the installed commands as a user would."""

import contextlib
import json
import os
import struct
import subprocess
import sysconfig
from dataclasses import dataclass
from pathlib import Path

BIN = Path(sysconfig.get_path("scripts"))
_ABOUT_WHOLE_DATA = {
    "duplicate",
    "exif-rotation",
    "label-conflict",
    "missing-class",
    "split-leak",
    "uneven-fields",
    "wrong-extension",
}
TIMEOUT_SECONDS = 120

# Root may read and write anything until it gives up these two capabilities.
_OVERRIDES = "-dac_override,-dac_read_search"
_IS_ROOT = os.name == "posix" and os.geteuid() == 0
OBEYING_PERMISSIONS = (
    ("setpriv", f"--bounding-set={_OVERRIDES}", f"--inh-caps={_OVERRIDES}") if _IS_ROOT else ()
)


@dataclass
class Result:
    code: int
    stdout: bytes
    stderr: str

    @property
    def text(self) -> str:
        return self.stdout.decode()

    @property
    def json(self):
        return json.loads(self.stdout)


def command_line(*args, program: str = "shardpack") -> list[str]:
    return [str(BIN / program), *map(str, args)]


def shardpack(*args, expect: int | None = 0, program: str = "shardpack", under=(), **options) -> Result:
    """Runs a command, behind the wrapper `under` if given, and asserts its exit code unless that is None."""
    line = [*map(str, under), *command_line(*args, program=program)]
    done = subprocess.run(line, capture_output=True, timeout=TIMEOUT_SECONDS, **options)
    result = Result(done.returncode, done.stdout, done.stderr.decode())
    assert "panicked" not in result.stderr and "Traceback" not in result.stderr, result.stderr
    assert expect in (None, result.code), f"exit {result.code}, not {expect}: {result.stderr}{done.stdout!r}"
    return result


def pack(source, dest, *options, **how) -> dict:
    """Runs `pack --json` and returns the document."""
    return shardpack("pack", source, dest, "--json", *options, **how).json


def skips(report: dict) -> dict[str, str]:
    """The code of each path that a pack left out."""
    return {skip["path"]: skip["code"] for skip in report["skipped"]}


def faults(verdict: dict) -> list[dict]:
    """A verdict's findings, but for the warnings about whole data, which test trees often earn."""
    return [finding for finding in verdict["findings"] if finding["code"] not in _ABOUT_WHOLE_DATA]


def warning_codes(report: dict) -> set[str]:
    return {warning["code"] for warning in report["warnings"]}


@contextlib.contextmanager
def started(*args, **options):
    """A command that runs beside the test, and never outlives it."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    with subprocess.Popen(command_line(*args), **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def in_terminal(start, *args):
    """Enters `start(*args)` with stderr on a terminal. Yields the process and the terminal's other end."""
    # Windows has none of these, and other tests there need this module.
    import fcntl
    import pty
    import termios

    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 120, 0, 0))
    try:
        with start(*args, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
            os.close(terminal)
            yield process, screen
    finally:
        os.close(screen)


def read_screen(screen: int) -> str:
    """All that a command writes to its terminal until it ends."""
    shown = b""
    # Linux reports the end of a terminal as an error.
    with contextlib.suppress(OSError):
        while more := os.read(screen, 65536):
            shown += more
    return shown.decode()
