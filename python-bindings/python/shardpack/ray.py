"""Packing and reading on a Ray cluster. The locations must be reachable from every node."""

import contextlib
import functools
import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any, Unpack

from shardpack import _api, _pack_options
from shardpack._errors import StorageError, UsageError
from shardpack._extras import needing
from shardpack._location import CredentialProvider, Location, StorageOptions
from shardpack._native import Dataset, Sample
from shardpack._pack_options import PackOptions

with needing("ray", {"ray", "pyarrow", "pandas"}, "shardpack.ray needs Ray Data"):
    import pyarrow
    import ray
    import ray.data
    from ray.data.block import BlockMetadata

__all__ = ["pack", "read"]

# Several for each core even out the load, and bound what a dead worker costs.
_PARTS_PER_CORE = 4
_BLOCK_BYTES = 32 << 20
_COLUMNS = {"key": pyarrow.string(), "index": pyarrow.int64(), "label": pyarrow.int64()}


def pack(
    source: Location,
    dest: Location,
    *,
    parts: int | None = None,
    retries: int = 3,
    storage_options: StorageOptions | None = None,
    credential_provider: CredentialProvider | None = None,
    **options: Unpack[PackOptions],
) -> dict[str, Any]:
    """`shardpack.pack` as Ray tasks: one plans, many build parts, and one commits. The bytes are the same.

    After any failure, calling it again keeps the shards that were finished.

    Args:
        parts: How many tasks build shards; by default four for each core of the cluster.
        retries: How often a task is run again if its worker dies or its storage fails.
    """
    if options.keys() & {"part", "plan_only", "repair", "dry_run"} or (parts is not None and parts < 1):
        raise UsageError(
            "parts must be at least 1, and part, plan_only, repair and dry_run are for shardpack.pack"
        )
    access = {"storage_options": storage_options, "credential_provider": credential_provider}
    keywords = _with_absolute_paths({**options, **access, "quiet": True})
    # Ray's type hints leave out the list of exceptions.
    retrying: dict[str, Any] = {"max_retries": retries, "retry_exceptions": [StorageError]}
    task = ray.remote(**retrying)(_step)
    start = functools.partial(task.remote, _absolute(source), _absolute(dest))
    plan: dict[str, Any] = ray.get(start(keywords | {"plan_only": True}))
    if plan["unchanged"]:
        return plan | {"plan_only": False}
    if parts is None:
        cores = max(1, int(ray.cluster_resources().get("CPU", 1)))
        parts = _PARTS_PER_CORE * cores
    count = min(plan["packed"]["shards"], parts)
    running = [start(keywords | {"part": f"{number}/{count}"}) for number in range(count)]
    samples = 0
    try:
        while running:
            done, running = ray.wait(running)
            samples += ray.get(done[0])["packed"]["samples"]
            if not options.get("quiet"):
                share = f"{samples:,} of {plan['packed']['samples']:,} samples"
                print(f"packed {count - len(running)} of {count} parts, {share}", file=sys.stderr)
    finally:
        for other in running:
            ray.cancel(other)
    report: dict[str, Any] = ray.get(start(keywords))
    if not options.get("quiet"):
        for warning in report["warnings"]:
            print(f"warning: {warning['message']}", file=sys.stderr)
    return report


def _step(source: str, dest: str, keywords: dict[str, Any]) -> dict[str, Any]:
    return _api.pack(source, dest, **keywords)


def _absolute(location: Location) -> str:
    """A worker has a working folder of its own."""
    return os.fspath(location) if "://" in os.fspath(location) else os.path.abspath(location)


def _with_absolute_paths(keywords: dict[str, Any]) -> dict[str, Any]:
    """Paths that do not exist here stay as they are, to be looked for inside the source."""

    def absolute_if_local(value: Any) -> Any:
        return _absolute(value) if isinstance(value, str | os.PathLike) and os.path.exists(value) else value

    for name in ("labels", "list", "classes"):
        if name in keywords:
            keywords[name] = absolute_if_local(keywords[name])
    folders = _pack_options.keywords({"with_": keywords.get("with_")})["with_"]
    return keywords | {"with_": [f"{name}={absolute_if_local(folder)}" for name, folder in folders]}


def read(
    location: Location,
    split: str | None = None,
    *,
    fields: Sequence[str] | str | None = None,
    storage_options: StorageOptions | None = None,
    credential_provider: CredentialProvider | None = None,
    **read_options: Any,
) -> ray.data.Dataset:
    """One split as a Ray dataset of Arrow blocks, whose tasks read ranges of samples.

    Its columns are `key`, `index`, `label` (null for none), `labels` if samples have lists of them, `image`,
    and each other field as bytes, or null where a sample lacks it.

    Args:
        fields: The fields to have, with `"image"` for the image. Naming them saves a pass over the index.
        **read_options: Those of `ray.data.read_datasource`, such as `override_num_blocks`.
    """
    dataset = _api.open(
        location, split, storage_options=storage_options, credential_provider=credential_provider
    )
    source = _Source(dataset, [fields] if isinstance(fields, str) else fields)
    data: ray.data.Dataset = ray.data.read_datasource(source, **read_options)
    return data


class _Source(ray.data.Datasource):
    def __init__(self, dataset: Dataset, fields: Sequence[str] | None) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        images, others, self._bytes = (dataset if fields is None else dataset[:0])._contents()
        if fields is None:
            hidden = {*_COLUMNS, "cls", "labels.json", *(["image"] if images else [])}
            fields = ["image"] * bool(images) + [name for name in others if name not in hidden]
        lists = {"labels": pyarrow.list_(pyarrow.int64())} if dataset.multi_label else {}
        self._dataset = dataset
        always = _COLUMNS | lists
        binary = {name: pyarrow.large_binary() for name in fields if name not in always}
        self._schema = pyarrow.schema(always | binary)

    def get_name(self) -> str:
        return "Shardpack"

    def estimate_inmemory_data_size(self) -> int:
        return self._bytes

    def get_read_tasks(
        self, parallelism: int, per_task_row_limit: int | None = None, data_context: Any = None
    ) -> list[ray.data.ReadTask]:
        samples = len(self._dataset)
        count = max(1, min(parallelism, samples))
        block_rows = max(1, _BLOCK_BYTES * samples // max(self._bytes, 1))
        tasks = []
        for start, stop in itertools.pairwise(samples * number // count for number in range(count + 1)):
            size = self._bytes * (stop - start) // max(samples, 1)
            metadata = BlockMetadata(
                num_rows=stop - start, size_bytes=size, exec_stats=None, input_files=None
            )
            blocks = functools.partial(_blocks, self._dataset, range(start, stop), block_rows, self._schema)
            tasks.append(
                ray.data.ReadTask(
                    blocks, metadata, schema=self._schema, per_task_row_limit=per_task_row_limit
                )
            )
        return tasks


def _blocks(
    dataset: Dataset, indices: range, block_rows: int, schema: "pyarrow.Schema"
) -> Iterator["pyarrow.Table"]:
    samples = iter(dataset[indices.start : indices.stop])
    while block := list(itertools.islice(samples, block_rows)):
        columns = {name: [_cell(sample, name) for sample in block] for name in schema.names}
        columns["index"] = [indices.start + sample.index for sample in block]
        yield pyarrow.table(columns, schema=schema)


def _cell(sample: Sample, name: str) -> object:
    if name in (*_COLUMNS, "labels"):
        return getattr(sample, name)
    # Asking for a field that is not there costs a look at the index, for the error's message.
    if any(name in (field, field.rpartition(".")[0]) for field in sample.fields):
        return sample[name]
    with contextlib.suppress(KeyError):
        return sample.image if name == "image" else None
    return None
