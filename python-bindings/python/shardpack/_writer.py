"""Writes samples from a program straight into shards."""

import json
import numbers
import warnings
from collections.abc import Mapping, Sequence
from types import TracebackType
from typing import Any, Literal, Self, TypeAlias

from shardpack import _fields, _native
from shardpack._errors import UsageError
from shardpack._keywords import check_values, suggesting
from shardpack._location import CredentialProvider, Location, StorageOptions, locate

Label: TypeAlias = int | str | Sequence[int | str] | None


class Writer:
    """Writes one split, in the order given. Nothing shows until the `with` block ends without an exception.

    Arrays are encoded and shards are written on background threads, with bounded memory. Writers for other
    splits may work on the same dataset at the same time. A writer belongs to the process that opened it: a
    forked child can neither write nor close it, and leaves it alone when it exits.

    Args:
        location: A new or empty folder, or a dataset, as a path or URL.
        classes: The class names. Without them names become classes as they come, and ids stand for
            themselves.
        format, shard_size, zstd, entry_points: As for `pack`.
        quality: That of JPEGs that are made of arrays.
        append, overwrite: What to do if the split exists.
        threads: How many threads encode; by default one for each core.
    """

    @suggesting
    def __init__(
        self,
        location: Location,
        split: str = "train",
        *,
        classes: Sequence[str] | None = None,
        format: Literal["tar", "tfrecord"] | None = None,
        shard_size: int | str = "256MiB",
        zstd: bool = False,
        entry_points: bool = False,
        quality: int = 90,
        append: bool = False,
        overwrite: bool = False,
        threads: int | None = None,
        storage_options: StorageOptions | None = None,
        credential_provider: CredentialProvider | None = None,
    ) -> None:
        check_values(format=format, quality=quality, threads=threads)
        if isinstance(classes, str):
            raise UsageError(f"classes must be a list of names, such as [{classes!r}]")
        keywords = {
            "split": split,
            "classes": None if classes is None else [str(name) for name in classes],
            "format": format,
            "shard_size": str(shard_size),
            "zstd": bool(zstd),
            "entry_points": bool(entry_points),
            "quality": quality,
            "append": bool(append),
            "overwrite": bool(overwrite),
            "threads": threads,
        }
        self._native = _native.Writer(locate(location, storage_options, credential_provider), keywords)
        self._split = split
        self._samples = 0
        self._state = "open"

    def write(self, key: str, fields: Mapping[str, object], label: Label = None) -> None:
        """Adds a sample. Its arrays are copied, so they may be filled anew at once.

        Bytes are stored as they are. Anything else is encoded by the last part of the field's name: `png` and
        `jpg` take arrays of (H, W) or (H, W, C), `npy` any array, `json` any plain value, and others text.

        Args:
            label: A class's name or id, or a list of them.

        Raises:
            UsageError: The key was used before, or a field or the label cannot be stored. The sample is
                left out.
        """
        if not isinstance(key, str):
            raise TypeError(f"a key is text, not {type(key).__name__}")
        if not isinstance(fields, Mapping):
            raise TypeError(f'fields are a dictionary such as {{"png": array}}, not {type(fields).__name__}')
        encoded = [(name, _fields.encode(name, value, key)) for name, value in fields.items()]
        self._native.write(key, encoded, _plain_label(label, key))
        self._samples += 1

    def close(self) -> dict[str, Any]:
        """Commits the samples, and returns the dataset's format, fingerprint, classes and splits."""
        self._end("failed")
        summary: dict[str, Any] = json.loads(self._native.commit())
        self._state = "committed"
        return summary

    def abort(self) -> None:
        """Removes what was written, and leaves the dataset as it was."""
        self._end("aborted")
        self._native.abort()

    def _end(self, state: str) -> None:
        if self._state == "open":
            self._state = state

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._native.is_inherited:
            return
        if kind is not None:
            self.abort()
        elif self._state == "open":
            self.close()

    def __del__(self) -> None:
        if getattr(self, "_state", None) != "open" or self._native.is_inherited:
            return
        # Dropping it would do the same with the GIL held, for which a credential provider may be waiting.
        self._native.abort()
        if self._samples:
            message = f"{self!r} was never closed, so its samples are lost; use it in a `with` block"
            warnings.warn(message, RuntimeWarning, stacklevel=1)

    def __repr__(self) -> str:
        samples = f"{self._samples:,} sample{'' if self._samples == 1 else 's'}"
        return f"<shardpack.Writer of {self._native.location}, split {self._split}: {samples}, {self._state}>"


def _plain_label(label: Any, key: str) -> Any:
    label = label.tolist() if hasattr(label, "tolist") else label
    if isinstance(label, list | tuple | set):
        return [_plain_label(one, key) for one in label if one is not None and one != -1]
    if label is None or isinstance(label, str):
        return label
    if isinstance(label, numbers.Real) and label == -1:
        return None
    if isinstance(label, int | float) and 0 <= label < 2**32 and label == int(label):
        return int(label)
    raise UsageError(f"key {key!r}: its label {label!r} is neither a name, an id from 0 nor a list of them")
