"""Finds out which of several training processes this is, and how many of them share its machine."""

import os
import sys
import warnings
from typing import Any

from shardpack._errors import UsageError
from shardpack._launchers import find_task

_LOOPBACK = ("127.0.0.1", "::1", "localhost")


def find_ranks(rank: int | None, world_size: int | None, *, for_now: bool = False) -> tuple[int, int]:
    """Fills in what is not given from `torch.distributed` if it was started, else from the environment.

    Slurm and MPI can supply the rank, but never the world size: their tasks may be independent.

    With `for_now` the caller will ask again before it reads. Lightning's launcher sets WORLD_SIZE and
    LOCAL_RANK but no RANK, so its processes learn their ranks only when `fit` starts the process group.
    """
    if distributed := _started_distributed():
        found_rank = distributed.get_rank()
        found_size = distributed.get_world_size()
    elif rank is None or world_size is None:
        found_rank = _variable("RANK")
        found_size = _variable("WORLD_SIZE")
    else:
        found_rank = rank
        found_size = world_size
    if world_size is None:
        world_size = 1 if found_size is None else found_size
    if rank is None:
        rank = 0 if world_size == 1 else found_rank
    if rank is None and (task := find_task()) and task.world_size == world_size:
        rank = task.rank
    if rank is None and for_now:
        rank = _variable("LOCAL_RANK")
    if rank is None:
        raise UsageError(f"world_size is {world_size}, but the rank is not known; pass rank or set RANK")
    if not 0 <= rank < world_size < 2**32:
        raise UsageError(f"rank must be from 0 to below world_size, but they are {rank} and {world_size}")
    return rank, world_size


def ranks_in(process_group: Any) -> tuple[int, int]:
    """This process's rank in a group of `torch.distributed`, and the group's size."""
    distributed = _started_distributed()
    if not distributed or not isinstance(process_group, distributed.ProcessGroup):
        raise UsageError(
            f"process_group must be a group of torch.distributed that this process is in, "
            f"not {process_group!r}; pass what new_group() or a device mesh's get_group() returns"
        )
    return distributed.get_rank(process_group), distributed.get_world_size(process_group)


def warn_of_unsplit_tasks(world_size: int | None) -> None:
    """Warns if Slurm or MPI has started several tasks, and nothing says whether they share an epoch."""
    is_decided = world_size is not None or _started_distributed() or _variable("WORLD_SIZE") is not None
    if is_decided or (task := find_task()) is None:
        return
    warnings.warn(
        f"{task.size_variable} is {task.world_size}, but every task reads the whole dataset; "
        f"pass world_size={task.world_size} to split it among them, or world_size=1 if they are independent",
        RuntimeWarning,
        stacklevel=3,
    )


def publish_local_world_size() -> None:
    """Sets LOCAL_WORLD_SIZE as torchrun does, for ranks that Lightning or `torch.multiprocessing` started.

    The native loader divides the cores by it. Slurm and MPI give each task its own cores.
    """
    distributed = _started_distributed()
    if not distributed or "LOCAL_WORLD_SIZE" in os.environ:
        return
    ranks = distributed.get_world_size()
    if (task := find_task()) and task.world_size == ranks:
        return
    # Asking the other ranks where they are would hang whenever only some of them read.
    if os.environ.get("MASTER_ADDR") not in _LOOPBACK:
        ranks = min(ranks, sys.modules["torch"].cuda.device_count())
    if ranks > 1:
        os.environ["LOCAL_WORLD_SIZE"] = str(ranks)


def _started_distributed() -> Any:
    """The module `torch.distributed` if its process group is running, else None."""
    distributed = sys.modules.get("torch.distributed")
    is_started = distributed and distributed.is_available() and distributed.is_initialized()
    return distributed if is_started else None


def _variable(name: str) -> int | None:
    text = os.environ.get(name, "").strip()
    if text and not text.isdecimal():
        raise UsageError(f"the environment variable {name} is {text!r}, where a number is needed")
    return int(text) if text else None
