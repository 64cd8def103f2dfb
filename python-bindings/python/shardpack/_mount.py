"""`mount`, and the process that serves it.

A process that read its own mount could wait for itself for ever: if it mapped a file, or if it were killed
in a read. So the files are served by a child, which unmounts when its parent ends, however that happens.
"""

import atexit
import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, Self

from shardpack._checks import chosen_classes
from shardpack._errors import StorageError
from shardpack._keywords import suggesting
from shardpack._location import CredentialProvider, Location, StorageOptions, locate, locate_cache

if TYPE_CHECKING:
    import subprocess

# The child must find this same package, wherever that was found.
_CHILD = "import sys; sys.path.insert(0, sys.argv[1]); import shardpack._mount_child as m; m.serve()"


class Mount:
    """A mounted dataset, which `mount` makes. It can stand for its path.

    It stays mounted until `unmount`, the end of its `with` block or the end of this process.
    """

    _child: "subprocess.Popen[bytes]"
    _path: str
    _report: dict[str, Any]
    _owner: int

    @classmethod
    def _served_by(cls, child: "subprocess.Popen[bytes]", path: str, report: dict[str, Any]) -> Self:
        self = cls()
        self._child = child
        self._path = path
        self._report = report
        self._owner = os.getpid()
        atexit.register(self.unmount)
        return self

    @property
    def path(self) -> str:
        """The folder's full path."""
        return self._path

    @property
    def report(self) -> dict[str, Any]:
        """What `shardpack mount --json` prints."""
        return self._report

    def unmount(self) -> None:
        """Unmounts at once, even if files are open. It does nothing a second time, or in a forked child."""
        if os.getpid() == self._owner:
            atexit.unregister(self.unmount)
            _stop(self._child)

    def wait(self) -> None:
        """Waits until the folder is unmounted from outside, as by `fusermount3 -u`."""
        self._child.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.unmount()

    def __fspath__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return f"<shardpack.Mount of {self.report['files']:,} files on {self.path!r}>"


Mount.__module__ = "shardpack"


@suggesting
def mount(
    location: Location,
    folder: Location,
    *,
    split: str | None = None,
    classes: str | Iterable[str] | None = None,
    by_label: bool = False,
    cache: Literal["memory"] | Location | None = None,
    cache_size: int | str | None = None,
    allow_other: bool = False,
    quiet: bool = False,
    storage_options: StorageOptions | None = None,
    credential_provider: CredentialProvider | None = None,
) -> Mount:
    """Shows the packed files as a read-only folder, and returns once they can be read.

    It needs Linux and FUSE. A damaged file gives an `OSError` when it is read, and a message on stderr.

    Args:
        location: The dataset's folder or URL.
        folder: An empty folder to show the files in.
        split: Only this one.
        classes: Only the samples that have one of these, as a label or as an object.
        by_label: Lay the files out as `split/class/name`, by the splits and labels that they have now.
        cache: "memory", or a folder on a local disk, in which to keep the shards' bytes as they are read.
        cache_size: The most that the cache holds, such as "50GB"; by default half of what is free.
        allow_other: Let other users read the files too.
        quiet: Show no progress.
        storage_options: Settings for an object store, by `object_store`'s configuration keys.
        credential_provider: A callable that gives an object store's credentials, as for `obstore`.

    Raises:
        NotFoundError: The dataset or the folder does not exist.
        UsageError: The folder is not empty, or there is no such split or class.
        StorageError: FUSE cannot be used, or the storage failed.
    """
    # Importing these with the package would slow the start of every command.
    import pickle
    import subprocess

    path_or_url, settings, *providers = locate(location, storage_options, credential_provider)
    keywords = {
        "split": split,
        "classes": chosen_classes(classes),
        "by_label": bool(by_label),
        "cache": locate_cache(cache, cache_size),
        "allow_other": bool(allow_other),
        "quiet": bool(quiet),
    }
    # It may hold secrets, so it goes through a pipe and not on the command line.
    request = pickle.dumps((path_or_url, settings, os.fspath(folder), keywords))
    path = os.path.realpath(folder)
    command = [sys.executable, "-P", "-c", _CHILD, os.path.dirname(os.path.dirname(__file__))]
    sockets = [_answer_from_here(provider.answer) for provider in providers]
    try:
        # In a session of its own, it does not get the Ctrl-C that stops a cell or a loop.
        child = subprocess.Popen(
            [*command, *map(str, sockets)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=sockets,
            start_new_session=True,
        )
    finally:
        for descriptor in sockets:
            os.close(descriptor)
    assert child.stdin and child.stdout
    try:
        child.stdin.write(request)
        child.stdin.flush()
        answer = pickle.load(child.stdout)
        if isinstance(answer, Exception):
            raise answer
    except (EOFError, BrokenPipeError):
        _stop(child)
        raise StorageError(f"{path}: the process that was to serve it has ended: see stderr") from None
    except BaseException:
        _stop(child)
        raise
    return Mount._served_by(child, path, json.loads(answer))


def _answer_from_here(answer: Callable[[], str]) -> int:
    """Gives a socket through which the child calls a credential provider, which it could seldom import."""
    import socket
    import threading

    ours, theirs = socket.socketpair()
    ours.settimeout(None)

    def serve() -> None:
        with ours, contextlib.suppress(ConnectionError):
            while ours.recv(1):
                ours.sendall(f"{answer()}\n".encode())

    threading.Thread(target=serve, name="shardpack-mount", daemon=True).start()
    return theirs.detach()


def _stop(child: "subprocess.Popen[bytes]") -> None:
    # Leaving the block closes the pipes, and waits for the child.
    with child:
        child.terminate()
