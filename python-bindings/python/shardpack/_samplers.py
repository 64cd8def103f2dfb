"""The user's sampler, as the batches of indices that a pass is fed."""

import itertools
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass
from typing import Any

from shardpack._errors import UsageError

# For deciding how many batches to make at once, where a batch sampler does not tell their size.
_USUAL_BATCH_SIZE = 32


@dataclass(frozen=True)
class Sampling:
    """A sampler of indices, or with no `batch_size` one of whole batches."""

    sampler: Iterable[Any]
    batch_size: int | None
    drop_last: bool

    @classmethod
    def of(
        cls,
        sampler: Iterable[Any] | None,
        batch_sampler: Iterable[Any] | None,
        batch_size: int,
        drop_last: bool,
    ) -> "Sampling | None":
        if batch_sampler is None:
            return None if sampler is None else cls(_iterable("sampler", sampler), batch_size, drop_last)
        if sampler is not None or batch_size != 1 or drop_last:
            raise UsageError("batch_sampler makes the batches: leave out sampler, batch_size and drop_last")
        return cls(_iterable("batch_sampler", batch_sampler), None, drop_last=False)

    @property
    def kind(self) -> str:
        return "batches" if self.batch_size is None else "samples"

    @property
    def usual_batch_size(self) -> int:
        size = self.batch_size or getattr(self.sampler, "batch_size", None)
        return size if isinstance(size, int) and size > 0 else _USUAL_BATCH_SIZE

    def batches(self, epoch: int, position: int) -> Iterator[Any]:
        """The batches of an epoch, after the first `position` items of the sampler."""
        # PyTorch's BatchSampler does not pass the epoch on to its sampler.
        for each in (self.sampler, getattr(self.sampler, "sampler", None)):
            if set_epoch := getattr(each, "set_epoch", None):
                set_epoch(epoch)
                break
        items = itertools.islice(self.sampler, position, None)
        if self.batch_size is None:
            yield from items
            return
        while batch := list(itertools.islice(items, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def count(self, position: int) -> int:
        """How many batches `batches` gives."""
        if not isinstance(self.sampler, Sized):
            raise TypeError("the loader has no length, since its sampler has none")
        left = max(len(self.sampler) - position, 0)
        whole, rest = divmod(left, self.batch_size or 1)
        return whole + (rest > 0 and not self.drop_last)


def _iterable(name: str, value: Any) -> Iterable[Any]:
    if isinstance(value, str) or not (hasattr(value, "__iter__") or hasattr(value, "__getitem__")):
        raise TypeError(f"{name} must be an iterable, not {type(value).__name__}")
    checked: Iterable[Any] = value
    return checked
