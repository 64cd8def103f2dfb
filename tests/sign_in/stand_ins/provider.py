"""A credential provider, and a store that takes only the live tokens that it gives."""

import contextlib
import os
import re
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock
from urllib.parse import parse_qs, unquote, urlsplit

from support import services
from support.trees import read_tree

SECRET = "dummy-secret"
_SERVERS = {"s3": services.s3_at, "azure": services.azure_at, "gcs": services.gcs_at}


def new_token(lifetime: float) -> str:
    """It tells its own expiry, so that any process can issue one."""
    return f"{SECRET}-{time.time() + lifetime:.6f}"


def expiry_of(token: str) -> datetime:
    return datetime.fromtimestamp(float(token.removeprefix(f"{SECRET}-")), UTC)


def credentials(cloud: str, lifetime: float = 3600) -> dict:
    token = new_token(lifetime)
    keys = {"access_key_id": "dummy-id", "secret_access_key": f"{SECRET}-key"} if cloud == "s3" else {}
    return {**keys, "token": token, "expires_at": expiry_of(token)}


@dataclass
class Issuer:
    """A provider that can be pickled. It notes the process of each call in the file `log`."""

    log: Path
    cloud: str = "s3"
    lifetime: float = 3600
    fails_one_in_three: bool = False

    def __call__(self) -> dict:
        with self.log.open("a") as log:
            print(os.getpid(), file=log)
        if self.fails_one_in_three and self.callers().count(os.getpid()) % 3 == 1:
            raise ConnectionError("the service has a hiccup")
        return credentials(self.cloud, self.lifetime)

    def callers(self) -> list[int]:
        return [int(line) for line in self.log.read_text().split()] if self.log.exists() else []


@dataclass(frozen=True)
class Request:
    path: str
    token: str | None
    is_accepted: bool
    # The request's line and all its headers.
    text: str


class TokenStore(ThreadingHTTPServer):
    """Serves a folder for reading: as S3, Azure and GCS do, and as a web server."""

    request_queue_size = 256

    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder = folder
        self.requests: list[Request] = []
        self.revoked: set[str] = set()
        self.is_public = False
        self.delay = 0.0
        # Where it sends those whom it has accepted, if it serves nothing itself.
        self.redirects_to: str | None = None
        self.origin = f"http://127.0.0.1:{self.server_port}"

    def url(self, cloud: str = "s3") -> str:
        root = f"{self.origin}/{services.BUCKET}" if cloud == "web" else _SERVERS[cloud](0).url
        return f"{root}/{self.folder.name}"

    def options(self, cloud: str = "s3") -> dict[str, str]:
        """Its endpoint, with fixed keys that it does not take."""
        endpoint = {"google_base_url": self.origin} if cloud == "gcs" else {}
        return _SERVERS[cloud](self.server_port).options | endpoint

    def accepts(self, token: str | None) -> bool:
        if not re.fullmatch(rf"{SECRET}-[\d.]+", token or ""):
            return self.is_public
        return token not in self.revoked and expiry_of(token) > datetime.now(UTC)

    def tokens(self) -> set[str | None]:
        return {request.token for request in self.requests}

    def denials(self) -> int:
        return sum(not request.is_accepted for request in self.requests)

    def handle_error(self, request, client_address) -> None:
        """A client may hang up at any time."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: TokenStore

    def do_GET(self) -> None:
        store, url = self.server, urlsplit(self.path)
        scheme, _, bearer = self.headers.get("Authorization", "").partition(" ")
        signature = parse_qs(url.query).get("sig", [None])[0]
        token = bearer if scheme == "Bearer" else self.headers.get("x-amz-security-token", signature)
        is_accepted = store.accepts(token)
        store.requests.append(Request(url.path, token, is_accepted, f"{self.requestline}\n{self.headers}"))
        time.sleep(store.delay)
        file = store.folder / unquote(url.path).partition(f"/{store.folder.name}/")[2]
        if not is_accepted:
            # Real stores, too, repeat what they were sent.
            error = f"<Error><Code>InvalidToken</Code><Message>{token} is no good</Message></Error>"
            self.reply(401, error.encode())
        elif store.redirects_to:
            self.reply(307, b"", {"Location": store.redirects_to + url.path})
        elif file.is_file():
            self.send_file(file.read_bytes())
        else:
            self.reply(404, b"")

    do_HEAD = do_GET

    def send_file(self, content: bytes) -> None:
        headers = {"ETag": '"1"', "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            start, end = int(wanted[1]), min(int(wanted[2]) + 1, len(content))
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(content)}"
            self.reply(206, content[start:end], headers)
        else:
            self.reply(200, content, headers)

    def reply(self, status: int, body: bytes, headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_) -> None:
        pass


@contextlib.contextmanager
def token_store(folder: Path) -> Iterator[TokenStore]:
    with TokenStore(folder) as store:
        threading.Thread(target=store.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield store
        finally:
            store.shutdown()


@contextlib.contextmanager
def azure_machine(folder: Path, shards: Path):
    """A VM with one identity and `az`, whose container has the files of `shards` under that name."""
    # A spawned worker imports this module, and has no use for that one.
    from .azure import azure_cloud, make_keys

    with azure_cloud(folder / "cloud", make_keys(folder)) as cloud, mock.patch.dict(os.environ):
        for name in list(os.environ):
            if name.startswith("AZURE_"):
                del os.environ[name]
        os.environ.update(cloud.addresses, HOME=str(folder), AZURE_STORAGE_ACCOUNT=services.AZURE_ACCOUNT)
        cloud.blobs = {f"shards/{path}": content for path, content in read_tree(shards).items()}
        yield cloud
