"""The process that serves a `Mount`. It reads one pickled request, and writes one pickled answer."""

import os
import pickle
import signal
import socket
import sys
import threading
from typing import Any

from shardpack import _native


class _ParentsProvider:
    """Stands for the credential provider, which the parent calls."""

    def __init__(self, descriptor: int) -> None:
        self._parent = socket.socket(fileno=descriptor)
        self._parent.settimeout(None)
        self._answers = self._parent.makefile()
        self._lock = threading.Lock()

    def answer(self) -> str:
        with self._lock:
            self._parent.sendall(b"?")
            return self._answers.readline()


def serve() -> None:
    path_or_url, settings, folder, keywords = pickle.load(sys.stdin.buffer)
    providers = [_ParentsProvider(int(descriptor)) for descriptor in sys.argv[2:]]
    location: Any = (path_or_url, settings, *providers)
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
