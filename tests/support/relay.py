"""An HTTP relay inside the test's process, which records requests and lets the test answer or spoil them."""

import contextlib
import http.client
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes
    time: float = field(default_factory=time.monotonic)
    reply_bytes: int = 0

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def reads_shard(self) -> bool:
        return self.method == "GET" and self.path.replace("%2E", ".").endswith(".tar")

    @property
    def first_byte(self) -> int:
        return int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    # Only so many bytes of the body are sent. The connection then closes, or with `stall` goes silent.
    cut_at: int | None = None
    stall: bool = False
    # Seconds to wait before each tenth of the body.
    drip: float = 0


class Relay(ThreadingHTTPServer):
    """Set `answer` to a function that gives a request's reply, or None to have it forwarded."""

    request_queue_size = 256

    def __init__(self, upstream: int | None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port, self.upstream = self.server_address[1], upstream
        self.requests: list[Request] = []
        self.answer: Callable[[Request], Reply | None] = lambda request: None
        self.closing = threading.Event()

    def forward(self, request: Request) -> Reply:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.upstream)) as connection:
            connection.request(request.method, request.target, request.body or None, dict(request.headers))
            response = connection.getresponse()
            headers = {name.title(): value for name, value in response.getheaders()}
            for name in ("Connection", "Keep-Alive", "Transfer-Encoding"):
                headers.pop(name, None)
            return Reply(response.status, response.read(), headers)

    def hang(self, request: Request) -> Reply:
        """An answer that never comes."""
        self.closing.wait()
        return Reply(503)

    def shard_reads(self) -> list[Request]:
        return [request for request in self.requests if request.reads_shard]

    def shard_bytes(self) -> int:
        return sum(request.reply_bytes for request in self.shard_reads())


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Relay

    def handle(self):
        # Clients hang up on a stall, and when they are killed.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        length = int(self.headers.get("Content-Length", 0))
        request = Request(self.command, self.path, self.headers, self.rfile.read(length))
        if len(request.body) < length:
            raise ConnectionResetError
        self.server.requests.append(request)
        reply = self.server.answer(request) or self.server.forward(request)
        body = b"" if self.command == "HEAD" else reply.body[: reply.cut_at]
        request.reply_bytes = len(body)
        self.send_response_only(reply.status)
        for name, value in ({"Content-Length": str(len(reply.body))} | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        step = len(body) // (10 if reply.drip else 1) + 1
        for start in range(0, len(body), step):
            time.sleep(reply.drip)
            self.wfile.write(body[start : start + step])
        if reply.stall:
            self.server.closing.wait()
        self.close_connection |= reply.cut_at is not None

    do_HEAD = do_PUT = do_POST = do_DELETE = do_PROPFIND = do_GET


@contextlib.contextmanager
def relay_to(port: int | None) -> Iterator[Relay]:
    """With no port to forward to, it is a mock whose `answer` gives every reply."""
    with Relay(port) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.closing.set()
            relay.shutdown()
