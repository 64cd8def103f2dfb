"""The slow mount and the slow bucket that the `remote` suite runs on, and a count of requests."""

import contextlib
import http.client
import json
import re
import socket
import socketserver
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from turns import read_through, require

sys.path.append(str(Path(__file__).resolve().parent.parent))
from tests.support import services

Server = services.Server
Unavailable = services.Unavailable
BUCKET = services.BUCKET
require_fuse = services.require_fuse
s3_client = services.s3_client

_REQUEST = re.compile(rb"[A-Z]+ \S+ HTTP/1\.[01]\r\n")


@contextlib.contextmanager
def mount(
    backing: Path, scratch: Path, flags: Sequence[object] = (), latency_ms: int = 10
) -> Iterator[services.SlowMount]:
    """A fresh mount, of which the kernel has nothing cached. Its counts go to stderr."""
    # The disk behind the mount is not what is measured.
    read_through(path for path in backing.rglob("*") if path.is_file())
    with services.slowfs(backing, scratch / "mount", "--latency-ms", latency_ms, *flags) as mounted:
        yield mounted
        counts = ", ".join(f"{count:,} {name}" for name, count in mounted.counts().items() if count)
        print(f"    slowfs: {counts}", file=sys.stderr)


@contextlib.contextmanager
def bucket(folder: Path) -> Iterator[Server]:
    """MinIO. It takes unsigned requests too, so that the references spend no time on signing."""
    with services.minio(folder) as server:
        rule = {"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:PutObject"]}
        policy = {"Version": "2012-10-17", "Statement": [rule | {"Resource": f"arn:aws:s3:::{BUCKET}/*"}]}
        s3_client(server).put_bucket_policy(Bucket=BUCKET, Policy=json.dumps(policy))
        yield server


@contextlib.contextmanager
def slowed(server: Server) -> Iterator[Server]:
    with services.slowproxy(server.port, "--latency-ms", 20, "--mbps", 50) as port:
        yield server.through(port)


class Client:
    """Plain HTTP to the bucket, with one lasting connection for each thread."""

    def __init__(self, server: Server) -> None:
        self._port = server.port
        self._connections: dict[int, http.client.HTTPConnection] = {}

    def request(self, method: str, key: str, body: bytes | None = None, **headers: str) -> bytes:
        thread = threading.get_ident()
        if thread not in self._connections:
            self._connections[thread] = http.client.HTTPConnection("127.0.0.1", self._port)
        connection = self._connections[thread]
        connection.request(method, f"/{BUCKET}/{key}", body, headers)
        response = connection.getresponse()
        require(response.status in (200, 206), f"{method} {key} gave {response.status}")
        return response.read()

    def close(self) -> None:
        for connection in self._connections.values():
            connection.close()


@contextlib.contextmanager
def counted(server: Server, sent: list[int] | None = None) -> Iterator[tuple[Server, list[bytes]]]:
    """The server behind a relay, and the first line of each request that has passed through it.

    `sent` gets the size of each piece that the server sends.
    """
    requests: list[bytes] = []

    def forward(source: socket.socket, sink: socket.socket, noting: bool) -> None:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                if noting and (line := _REQUEST.match(data)):
                    requests.append(line[0])
                if not noting and sent is not None:
                    sent.append(len(data))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection(("127.0.0.1", server.port)) as upstream:
                threading.Thread(target=forward, args=(self.request, upstream, True), daemon=True).start()
                forward(upstream, self.request, False)

    class Relay(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 512

    with Relay(("127.0.0.1", 0), Handler) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield server.through(relay.server_address[1]), requests
        finally:
            relay.shutdown()
