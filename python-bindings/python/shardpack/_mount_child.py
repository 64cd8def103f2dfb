"""The process that serves a `Mount`. It reads one pickled request, and writes one pickled answer."""

import os
import pickle
import signal
import sys
import threading

from shardpack import _native


def serve() -> None:
    location, folder, keywords = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    has_answered = False

    def answer(report_or_error: str | Exception) -> None:
        nonlocal has_answered
        has_answered = True
        pickle.dump(report_or_error, sys.stdout.buffer)
        sys.stdout.buffer.flush()

    try:
        _native.mount(location, folder, keywords, answer)
    except Exception as error:
        if has_answered:
            raise
        answer(error)


def _end_with_parent() -> None:
    """Nothing more is sent, so the read ends when the parent does."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)
