"""The `shardpack` and `pack` commands."""

import signal
import sys

from shardpack import _native


def _arguments() -> list[str]:
    # Every command is safe to kill, so Ctrl-C ends it at once, as it does the native programs.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return sys.argv[1:]


def shardpack() -> int:
    return _native.run(_arguments())


def pack() -> int:
    return _native.run_pack(_arguments())


if __name__ == "__main__":
    sys.exit(shardpack())
