"""Locations on every kind of storage. They are filled and read back by other clients than ours."""

import contextlib
import functools
import itertools
import json
import urllib.parse
import urllib.request
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from importlib import import_module
from pathlib import Path

import shardpack as sp

from . import services
from .relay import relay_to
from .services import BUCKET, Server
from .trees import Tree, read_tree, write_tree

STORES = ("s3", "azure")
MOUNTS = ("share", "blob-mount", "rclone")
WRITABLE = (*STORES, *MOUNTS)
READABLE = (*WRITABLE, "gcs", "http")

s3_client = functools.cache(lambda port: services.s3_client(services.s3_at(port)))
container = functools.cache(
    lambda port: services.azure_client(services.azure_at(port)).get_container_client(BUCKET)
)


@dataclass(frozen=True)
class Place:
    kind: str
    name: str
    # A server, a folder in which the files can be seen, or both.
    server: Server | None
    folder: Path | None
    mount: Path | None = None
    settings: dict[str, str] = field(default_factory=dict)

    @property
    def url(self) -> str:
        return f"{self.mount or self.server.url}/{self.name}"

    @property
    def options(self) -> dict[str, str] | None:
        return self.server.options | self.settings if self.server else None

    @property
    def flags(self) -> list[str]:
        return [f"--storage-option={key}={value}" for key, value in (self.options or {}).items()]

    def through(self, port: int) -> "Place":
        return replace(self, server=self.server.through(port))

    def given(self, **settings: str) -> "Place":
        return replace(self, settings=self.settings | settings)

    def without(self, *keys: str) -> "Place":
        options = {key: value for key, value in self.server.options.items() if key not in keys}
        return replace(self, server=replace(self.server, options=options))

    def open(self, **options):
        return sp.open(self.url, storage_options=self.options, **options)

    def write(self, tree: Tree) -> None:
        if self.folder:
            write_tree(self.folder, tree)
            return
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self._put, (f"{self.name}/{path}" for path in tree), tree.values()))

    def _put(self, key: str, content: bytes) -> None:
        if self.kind == "s3":
            s3_client(self.server.port).put_object(Bucket=BUCKET, Key=key, Body=content)
        elif self.kind == "azure":
            container(self.server.port).upload_blob(key, content, overwrite=True)
        else:
            query = urllib.parse.urlencode({"uploadType": "media", "name": key})
            url = f"{self.server.endpoint}/upload/storage/v1/b/{BUCKET}/o?{query}"
            headers = {"Content-Type": "application/octet-stream"}
            urllib.request.urlopen(urllib.request.Request(url, content, headers)).close()

    def read(self) -> Tree:
        if self.folder:
            return read_tree(self.folder)
        prefix = f"{self.name}/"
        if self.kind == "s3":
            client = s3_client(self.server.port)
            pages = client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
            keys = [entry["Key"] for page in pages for entry in page.get("Contents", [])]
            found = {key: client.get_object(Bucket=BUCKET, Key=key)["Body"].read() for key in keys}
        else:
            client = container(self.server.port)
            keys = client.list_blob_names(name_starts_with=prefix)
            found = {key: client.download_blob(key).readall() for key in keys}
        return {key.removeprefix(prefix): content for key, content in found.items()}


@contextlib.contextmanager
def _gcs():
    """The emulator, with what the real service has and it lacks: HEAD, and two headers."""
    with services.gcs_emulator() as server, relay_to(server.port) as relay:

        def complete(request):
            reply = relay.forward(replace(request, method="GET") if request.method == "HEAD" else request)
            reply.headers.setdefault("Last-Modified", "Thu, 01 Jan 2026 00:00:00 GMT")
            reply.headers.setdefault("Etag", f'"{zlib.crc32(request.path.encode())}"')
            return reply

        relay.answer = complete
        yield server.through(relay.port)


class Places:
    def __init__(self, root: Path, stack: contextlib.ExitStack):
        self._root, self._stack = root, stack
        self._numbers = itertools.count()
        self._started = {}

    def service(self, kind: str):
        if kind not in self._started:
            folder, mount = self._root / kind, self._root / f"{kind}.mount"
            start = {
                "s3": lambda: services.minio(folder),
                "azure": lambda: services.azurite(folder),
                "gcs": _gcs,
                "http": lambda: services.nginx(folder),
                "share": lambda: services.slowfs(folder, mount, "--latency-ms", 1),
                "blob-mount": lambda: services.slowfs(folder, mount, "--latency-ms", 1, "--blob"),
                "rclone": lambda: services.rclone_mount(self.service("s3"), mount),
            }
            self._started[kind] = self._stack.enter_context(start[kind]())
        return self._started[kind]

    def new(self, kind: str, tree: Tree | None = None) -> Place:
        """A location that no other test uses. Without a tree it does not exist yet."""
        name = f"place{next(self._numbers)}/data"
        service = None if kind == "disk" else self.service(kind)
        if kind == "disk":
            place = Place(kind, name, None, self._root / kind / name, self._root / kind)
        elif kind == "rclone":
            place = Place(kind, name, None, service / name, service)
        elif kind in MOUNTS:
            place = Place(kind, name, None, self._root / kind / name, service.path)
        else:
            place = Place(kind, name, service, self._root / kind / name if kind == "http" else None)
        if tree is not None:
            place.write(tree)
        return place

    def shared_by_token(self, tree: Tree | None = None, lifetime: timedelta = timedelta(hours=1)) -> Place:
        """A location on Azure whose options hold a shared access signature in place of the key."""
        place = self.new("azure", tree)
        token = import_module("azure.storage.blob").generate_container_sas(
            services.AZURE_ACCOUNT,
            BUCKET,
            services.AZURE_KEY,
            permission="racwdl",
            expiry=datetime.now(UTC) + lifetime,
        )
        return place.without("azure_storage_account_key").given(azure_storage_sas_key=token)

    def public(self, kind: str, tree: Tree, s3_action: str = "s3:GetObject") -> Place:
        """A location that anyone may read, in a bucket of its own."""
        bucket, server = f"public{next(self._numbers)}", self.service(kind)
        if kind == "s3":
            client = s3_client(server.port)
            client.create_bucket(Bucket=bucket)
            rule = {"Effect": "Allow", "Principal": "*", "Action": [s3_action]}
            rule["Resource"] = [f"arn:aws:s3:::{bucket}", f"arn:aws:s3:::{bucket}/*"]
            policy = json.dumps({"Version": "2012-10-17", "Statement": [rule]})
            client.put_bucket_policy(Bucket=bucket, Policy=policy)
            for path, content in tree.items():
                client.put_object(Bucket=bucket, Key=f"data/{path}", Body=content)
        else:
            client = services.azure_client(server).create_container(bucket, public_access="blob")
            for path, content in tree.items():
                client.upload_blob(f"data/{path}", content)
        return Place(kind, "data", replace(server, url=server.url.replace(BUCKET, bucket)), None)


def assert_same_files(found: Tree, expected: Tree) -> None:
    """Names the files that differ, where a plain comparison would print megabytes."""
    assert sorted(found) == sorted(expected)
    assert [path for path in expected if found[path] != expected[path]] == []
