"""A stand-in for the Hugging Face Hub with one dataset, and for the file server that it redirects to."""

import contextlib
import hashlib
import json
import math
import re
import secrets
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

NAME = "owner/name"
# What the hub keeps in Git itself, and so serves without the file server.
SMALL_FILES = (".json", ".index", ".txt", ".csv", ".md")

ROUTES = {
    "revision": r"/api/datasets/(?P<name>[^/]+/[^/]+)/revision/(?P<revision>[^/]+)",
    "tree": r"/api/datasets/(?P<name>[^/]+/[^/]+)/tree/(?P<revision>[^/]+)(?:/(?P<path>[^/]+))?",
    "resolve": r"/datasets/(?P<name>[^/]+/[^/]+)/resolve/(?P<revision>[^/]+)/(?P<path>.+)",
    "small": r"/api/resolve-cache/datasets/(?P<name>[^/]+/[^/]+)/(?P<revision>[^/]+)/(?P<path>.+)",
}


@dataclass
class Request:
    method: str
    target: str
    token: str | None
    range: str | None
    status: int = 0

    @property
    def path(self) -> str:
        return urlsplit(self.target).path

    def parameter(self, name: str, default: str = "") -> str:
        return parse_qs(urlsplit(self.target).query).get(name, [default])[0]


@dataclass
class Reply:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""


@contextlib.contextmanager
def serving(answer, log: list[Request]) -> Iterator[str]:
    """The URL of a server on loopback that gives `answer(request)`, and notes each request."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            authorization = self.headers["Authorization"]
            token = authorization and authorization.removeprefix("Bearer ")
            request = Request(self.command, self.path, token, self.headers["Range"])
            reply = answer(request)
            request.status = reply.status
            log.append(request)
            self.send_response(reply.status)
            for name, value in (reply.headers | {"Content-Length": str(len(reply.body))}).items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(reply.body)

        do_HEAD = do_GET

        def handle(self):
            with contextlib.suppress(ConnectionError):
                super().handle()

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 512

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def file_reply(request: Request, content: bytes, tag: str) -> Reply:
    headers = {"ETag": f'"{tag}"'}
    if request.range is None:
        return Reply(200, headers, content)
    first, last = request.range.removeprefix("bytes=").split("-")
    part = content[int(first) : int(last or len(content)) + 1]
    if not part:
        return Reply(416)
    headers["Content-Range"] = f"bytes {first}-{int(first) + len(part) - 1}/{len(content)}"
    return Reply(206, headers, part)


def refusal(status: int, code: str | None, message: str) -> Reply:
    headers = {"X-Error-Message": message} | ({"X-Error-Code": code} if code else {})
    return Reply(status, headers, json.dumps({"error": message}).encode())


def git_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()


class Hub(contextlib.ExitStack):
    """Its attributes may be changed while it runs."""

    def __init__(self):
        super().__init__()
        self.access = "public"  # or "private" or "gated"
        self.page_entries = 1000
        self.link_seconds = math.inf
        self.fails_one_renewal_in_three = False
        self.resolve_seconds = 0.0
        self.limited_until = 0.0
        # What a 429 says, if not the truth.
        self.stated_wait: int | None = None
        self.requests: list[Request] = []
        self.file_requests: list[Request] = []
        self._commits: dict[str, dict[str, bytes]] = {}
        self._branches: dict[str, str] = {}
        self._tokens: dict[str, tuple[float, bool]] = {}
        self._links: dict[str, tuple[float, bytes, str | None]] = {}
        self._renewals = 0
        self.url = self.enter_context(serving(self._answer, self.requests))
        self.files_url = self.enter_context(serving(self._serve_link, self.file_requests))

    def commit(self, files: dict[str, bytes], branch: str = "main") -> str:
        """Moves the branch to a new commit that has exactly these files."""
        sha = secrets.token_hex(20)
        self._commits[sha] = dict(files)
        self._branches[branch] = sha
        return sha

    def issue_token(self, seconds: float = math.inf, has_access: bool = True) -> str:
        token = f"hf_{secrets.token_hex(16)}"
        self._tokens[token] = (time.monotonic() + seconds, has_access)
        return token

    def revoke_tokens(self):
        self._tokens.clear()

    def revoke_links(self):
        self._links.clear()

    def limit_for(self, seconds: float):
        self.limited_until = time.monotonic() + seconds

    def requests_for(self, text: str) -> list[Request]:
        return [request for request in self.requests if text in request.path]

    def _answer(self, request: Request) -> Reply:
        if (left := self.limited_until - time.monotonic()) > 0:
            kind = "api" if request.path.startswith("/api/") else "resolvers"
            wait = int(left) if self.stated_wait is None else self.stated_wait
            policy = f'"fixed window";"{kind}";q=500;w=300'
            return Reply(429, {"RateLimit": f'"{kind}";r=0;t={wait}', "RateLimit-Policy": policy})
        for route, pattern in ROUTES.items():
            if match := re.fullmatch(pattern, request.path):
                parts = {name: unquote(value) for name, value in match.groupdict("").items()}
                return self._refuse(request, route, parts["name"]) or self._route(request, route, parts)
        return Reply(404)

    def _refuse(self, request: Request, route: str, name: str) -> Reply | None:
        expiry, has_access = self._tokens.get(request.token, (0, False))
        if request.token is not None and expiry < time.monotonic():
            return refusal(401, None, "Invalid credentials in Authorization header")
        if name != NAME or (self.access == "private" and not has_access):
            return refusal(404 if request.token else 401, "RepoNotFound", "Repository not found")
        # Anyone may list a gated dataset.
        if self.access == "gated" and not has_access and route in ("resolve", "small"):
            return refusal(403 if request.token else 401, "GatedRepo", f"Access to {NAME} is restricted.")
        return None

    def _route(self, request: Request, route: str, parts: dict[str, str]) -> Reply:
        sha = self._branches.get(parts["revision"], parts["revision"])
        if sha not in self._commits:
            return refusal(404, "RevisionNotFound", f"Invalid rev id: {quote(sha)}")
        if route == "revision":
            return Reply(200, {}, json.dumps({"id": NAME, "sha": sha}).encode())
        path = parts["path"]
        if route == "tree":
            return self._list(request, self._commits[sha], path)
        content = self._commits[sha].get(path)
        if content is None:
            reply = refusal(404, "EntryNotFound", "Entry not found")
        elif route == "small":
            reply = file_reply(request, content, git_id(content))
        elif path.endswith(SMALL_FILES):
            reply = Reply(307, {"Location": f"/api/resolve-cache/datasets/{NAME}/{sha}/{quote(path)}"})
        else:
            reply = self._sign_link(request, content)
        reply.headers["X-Repo-Commit"] = sha
        return reply

    def _sign_link(self, request: Request, content: bytes) -> Reply:
        time.sleep(self.resolve_seconds)
        self._renewals += 1
        if self.fails_one_renewal_in_three and self._renewals % 3 == 0:
            return Reply(503)
        signature = secrets.token_hex(16)
        # The real hub is not known to give a link for every range to a request for one range.
        self._links[signature] = (time.monotonic() + self.link_seconds, content, request.range)
        digest = hashlib.sha256(content).hexdigest()
        headers = {"X-Linked-Size": str(len(content)), "X-Linked-Etag": f'"{digest}"'}
        return Reply(302, headers | {"Location": f"{self.files_url}/{digest}?Signature={signature}"})

    def _serve_link(self, request: Request) -> Reply:
        expiry, content, only_range = self._links.get(request.parameter("Signature"), (0, b"", None))
        if request.token is not None:
            return Reply(400)
        if expiry < time.monotonic() or only_range not in (None, request.range):
            return Reply(403, {}, b"<Error><Code>AccessDenied</Code></Error>")
        return file_reply(request, content, request.path[1:])

    def _list(self, request: Request, files: dict[str, bytes], folder: str) -> Reply:
        recursive = request.parameter("recursive", "false").lower()
        prefix = f"{folder}/" if folder else ""
        paths = set()
        for path in files:
            if path.startswith(prefix):
                names = path.removeprefix(prefix).split("/")
                depth = len(names) if recursive == "true" else 1
                paths |= {prefix + "/".join(names[: count + 1]) for count in range(depth)}
        if not paths:
            return refusal(404, "EntryNotFound", "Entry not found")
        start = int(request.parameter("cursor", "0"))
        end = start + self.page_entries
        headers = {"Content-Type": "application/json"}
        if end < len(paths):
            headers["Link"] = f'<{self.url}{request.path}?recursive={recursive}&cursor={end}>; rel="next"'
        page = [self._entry(path, files.get(path)) for path in sorted(paths)[start:end]]
        return Reply(200, headers, json.dumps(page).encode())

    @staticmethod
    def _entry(path: str, content: bytes | None) -> dict:
        if content is None:
            return {"type": "directory", "path": path, "size": 0, "oid": git_id(path.encode())}
        entry = {"type": "file", "path": path, "size": len(content), "oid": git_id(content)}
        if not path.endswith(SMALL_FILES):
            digest = hashlib.sha256(content).hexdigest()
            entry["lfs"] = {"oid": digest, "size": len(content), "pointerSize": 130}
        return entry
