"""Packs onto any kind of place, looks at what a reader would see there, and runs work beside the test."""

import contextlib
import multiprocessing
import warnings

import shardpack as sp

from .backends import Place, s3_client
from .cli import TIMEOUT_SECONDS
from .services import BUCKET

# With rename; with neither rename nor a conditional put; with a conditional put.
KINDS = ("disk", "blob-mount", "s3")

FORKING = multiprocessing.get_context("fork")


def pack_onto(place: Place, source, **options) -> dict:
    return sp.pack(source, place.url, storage_options=place.options, quiet=True, **options)


def verdict(place: Place, **options) -> dict:
    return sp.validate(place.url, storage_options=place.options, quiet=True, **options)


def whole_fingerprint(place: Place) -> str | None:
    """That of the dataset there, all of whose bytes must be sound, or None if nothing opens."""
    try:
        place.open()
    except sp.NotFoundError:
        return None
    except sp.ShardpackError:
        assert not place.read().get("manifest.json")
        return None
    found = verdict(place)
    assert found["ok"], found["findings"]
    return found["fingerprint"]


def rows(dataset) -> list[tuple]:
    return [(s.key, list(s.labels), {name: s[name] for name in s.fields}) for s in dataset]


def unfinished_uploads(place: Place) -> list[str]:
    if place.kind != "s3":
        return []
    uploads = s3_client(place.server.port).list_multipart_uploads(Bucket=BUCKET).get("Uploads", [])
    return [upload["Key"] for upload in uploads if upload["Key"].startswith(f"{place.name}/")]


def assert_nothing_left_over(place: Place, strangers=()) -> None:
    """The place holds the dataset's files and no others."""
    files = place.read()
    named = files["manifest.json"].decode()
    assert {path for path in files if f'"{path}"' not in named} == {"manifest.json", *strangers}
    assert not (place.folder and (place.folder / ".work").exists())
    assert unfinished_uploads(place) == []


@contextlib.contextmanager
def forked(work, *args, **keywords):
    """A process that is at work sooner than a command would be. It is killed when the block ends."""
    process = FORKING.Process(target=work, args=args, kwargs=keywords)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def at_once(*works) -> list:
    """Runs each in a process of its own, and returns what each returned or raised."""
    start, pipes = FORKING.Barrier(len(works)), [FORKING.Pipe(duplex=False) for _ in works]

    def run(work, pipe):
        start.wait()
        try:
            pipe.send(work())
        except Exception as error:
            pipe.send(error)

    with contextlib.ExitStack() as stack:
        for work, (_, sender) in zip(works, pipes, strict=True):
            stack.enter_context(forked(run, work, sender))
        assert all(receiver.poll(TIMEOUT_SECONDS) for receiver, _ in pipes), "one never ended"
        return [receiver.recv() for receiver, _ in pipes]
