"""Calls the user's `credential_provider` for the native module, on a storage thread."""

import asyncio
import contextlib
import inspect
import io
import json
import os
import pickle
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from datetime import datetime
from typing import Any, Self
from urllib.parse import urlencode

from shardpack._native import Dataset

_FIELDS = ("access_key_id", "secret_access_key", "token", "access_key", "sas_token")
# How long a fork waits for the calls that are under way.
_FORK_WAIT_SECONDS = 10


class Provider:
    """It keeps nothing of what the callable returns, so no pickle can hold that."""

    def __init__(self, function: Callable[[], object]) -> None:
        self._function = function

    def answer(self) -> str:
        """Calls it once, and gives the JSON that `provider.rs` reads."""
        try:
            with _calls.running():
                returned = self._function()
                if inspect.isawaitable(returned):
                    returned = _calls.wait_for(returned)
        except BaseException as error:
            text = f"{type(error).__name__}: {error}".removesuffix(": ")
            return json.dumps({"raised": text.encode(errors="replace").decode()})
        try:
            return json.dumps({"credentials": _credentials(returned)})
        except _Malformed as error:
            return json.dumps({"malformed": str(error)})

    def __reduce__(self) -> tuple[type[Self], tuple[Callable[[], object]]]:
        try:
            _TrialPickler(io.BytesIO()).dump(self._function)
        except Exception as error:
            raise pickle.PicklingError(
                f"another process needs the credential_provider, which cannot be pickled: {error}; "
                "define it as a function at the top of a module, and make any client inside it"
            ) from None
        return type(self), (self._function,)

    def __deepcopy__(self, memo: object) -> Self:
        return self


class _TrialPickler(pickle.Pickler):
    def persistent_id(self, value: object) -> str | None:
        # A method's object may hold the very dataset that is being pickled.
        return "left out" if isinstance(value, Dataset) else None


class _Malformed(Exception):
    """What is wrong with a returned value. It names types only, since any value may be a secret."""


def _credentials(returned: object) -> dict[str, object]:
    if not isinstance(returned, Mapping):
        raise _Malformed(f"it returned {_kind(returned)}, not a dictionary")
    fields = {}
    for name in _FIELDS:
        value = returned.get(name)
        if name == "sas_token" and isinstance(value, list):
            with contextlib.suppress(TypeError, ValueError):
                value = urlencode(value)
        if isinstance(value, str):
            fields[name] = value.encode(errors="replace").decode()
        elif value is not None:
            raise _Malformed(f"its {name} is {_kind(value)}, not a string")
    return {"fields": fields, "expires_at": _expiry(returned)}


def _expiry(returned: Mapping[str, object]) -> float | None:
    if "expires_at" not in returned:
        raise _Malformed("it returned no expires_at, which is a datetime, or None for never")
    expires_at = returned["expires_at"]
    if expires_at is None:
        return None
    if not isinstance(expires_at, datetime):
        raise _Malformed(f"its expires_at is {_kind(expires_at)}, not a datetime or None")
    if expires_at.utcoffset() is None:
        raise _Malformed("its expires_at has no time zone, as datetime.now(UTC) has")
    return expires_at.timestamp()


def _kind(value: object) -> str:
    return "None" if value is None else f"a value of the type {type(value).__name__}"


class _Calls:
    """This process's calls of providers.

    A fork waits for them. Otherwise the child could inherit a lock that one holds, as the clouds' libraries
    do while they renew, with no thread to release it.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._threads: set[int] = set()
        self._loop: asyncio.AbstractEventLoop | None = None

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with self._changed:
            self._threads.add(threading.get_ident())
        try:
            yield
        finally:
            with self._changed:
                self._threads.discard(threading.get_ident())
                self._changed.notify_all()

    def wait_for(self, awaitable: Awaitable[object]) -> object:
        """All calls share one event loop, since an HTTP session works only in the one where it began."""

        async def result() -> Any:
            return await awaitable

        with self._changed:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(
                    target=self._loop.run_forever, name="shardpack-provider", daemon=True
                ).start()
        return asyncio.run_coroutine_threadsafe(result(), self._loop).result()

    def before_fork(self) -> None:
        self._changed.acquire()
        # A provider may itself fork.
        self._changed.wait_for(lambda: self._threads <= {threading.get_ident()}, _FORK_WAIT_SECONDS)

    def after_fork(self) -> None:
        self._changed.release()


_calls = _Calls()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_calls.before_fork, after_in_parent=_calls.after_fork, after_in_child=_calls.reset
    )
