"""AWS on loopback: the services that hand out keys, and an S3 that takes only live ones."""

import hashlib
import itertools
import json
import re
import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import parse_qsl, unquote, urlsplit

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from support.relay import Relay, Reply, Request
from support.trees import Tree

BUCKET = "pictures"
ACCOUNT = "123456789012"
ROLE_PREFIX = f"arn:aws:iam::{ACCOUNT}:role/"
WEB_TOKEN = "dummy-secret-web-token"
CONTAINER_TOKEN = "dummy-secret-container-token"
CLIENT_SECRET = "dummy-secret-of-the-client"
METADATA_TOKEN = "dummy-secret-metadata-token"
INSTANCE_ROLES = "/latest/meta-data/iam/security-credentials/"


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def as_json(document: dict, status: int = 200, **headers: str) -> Reply:
    return Reply(status, json.dumps(document).encode(), {"Content-Type": "application/json"} | headers)


def s3_error(status: int, code: str, **headers: str) -> Reply:
    return Reply(status, f"<Error><Code>{code}</Code><Message>No.</Message></Error>".encode(), headers)


def sts_error(status: int, code: str, message: str) -> Reply:
    error = f"<Error><Type>Sender</Type><Code>{code}</Code><Message>{message}</Message></Error>"
    return Reply(status, f"<ErrorResponse>{error}</ErrorResponse>".encode())


@dataclass
class Keys:
    # Who holds them, with each role that was assumed on the way, such as "user > reader".
    holder: str
    key_id: str
    secret: str
    token: str | None
    expires: float

    def document(self, token_name: str) -> dict:
        keys = {"AccessKeyId": self.key_id, "SecretAccessKey": self.secret}
        return keys | {token_name: self.token, "Expiration": iso(self.expires)}


class Aws:
    """Answers for every service on one port, each under a path of its own."""

    def __init__(self, relay: Relay, files: Tree):
        relay.answer = self.answer
        self.relay, self.files = relay, files
        self.url = f"http://127.0.0.1:{relay.port}"
        self.region = "eu-west-1"
        self.lifetime = 3600
        self.fails_one_in_three = False
        # Replies that the next requests for keys get in place of their own.
        self.faults: list[Reply] = []
        self.is_public = False
        self.container_token: str | None = CONTAINER_TOKEN
        self.has_metadata_tokens = True
        self.refresh_token = "dummy-secret-refresh-0"
        self.readers: set[str] = set()
        self.failures = 0
        self.sts_forms: list[dict[str, str]] = []
        self._keys: dict[str, Keys] = {}
        self._sso_tokens: dict[str, float] = {}
        self._numbers, self._renewals = itertools.count(1), itertools.count(1)
        self._lock = threading.Lock()

    def issue(self, holder: str, *, lasting: bool = False) -> Keys:
        number = next(self._numbers)
        token = None if lasting else f"dummy-secret-token-{number}"
        expires = float("inf") if lasting else self._expiry()
        keys = Keys(holder, f"DUMMY{number:015}", f"dummy-secret-{number}", token, expires)
        self._keys[keys.key_id] = keys
        return keys

    def sso_login(self, *, is_expired: bool = False) -> dict:
        """What `aws sso login` leaves in its cache."""
        token = f"dummy-secret-sso-{next(self._numbers)}"
        self._sso_tokens[token] = time.time() - 60 if is_expired else self._expiry()
        return {
            "accessToken": token,
            "expiresAt": iso(self._sso_tokens[token]),
            "refreshToken": self.refresh_token,
            "clientId": "client",
            "clientSecret": CLIENT_SECRET,
            "registrationExpiresAt": iso(time.time() + 86400),
        }

    def answer(self, request: Request) -> Reply:
        path = urlsplit(request.target).path
        if path == "/latest/api/token":
            return self._metadata_token(request)
        if path == INSTANCE_ROLES:
            return Reply(200, b"node") if self._may_see_metadata(request) else Reply(401)
        service = {
            "/sts": self._sts,
            "/sso/federation/credentials": self._sso,
            "/oidc/token": self._oidc,
            "/container": self._container,
            f"{INSTANCE_ROLES}node": self._instance,
            "/process": self._process,
        }.get(path.rstrip("/"))
        if service is None:
            return self._s3(request)
        with self._lock:
            if self.faults:
                return self.faults.pop(0)
            if self.fails_one_in_three and next(self._renewals) % 3 == 0:
                self.failures += 1
                return Reply(503)
            return service(request)

    def _expiry(self) -> int:
        return int(time.time()) + 1 + self.lifetime

    def _signer(self, request: Request, service: str) -> Keys | None:
        """The live keys that signed a request. botocore works out what the signature has to be."""
        pattern = r"Credential=(\w+)/\d+/([^/]+)/(\w+)/aws4_request, ?SignedHeaders=(.+), ?Signature=(\w+)"
        found = re.search(pattern, request.headers.get("Authorization", ""))
        keys = self._keys.get(found[1]) if found else None
        if not keys or keys.expires < time.time() or keys.token != request.headers["X-Amz-Security-Token"]:
            return None
        target = urlsplit(request.target)._replace(scheme="http", netloc=request.headers["Host"])
        headers = {name: request.headers[name] for name in found[4].split(";")}
        signed = AWSRequest(request.method, target.geturl(), headers, request.body)
        signed.context["timestamp"] = request.headers["X-Amz-Date"]
        auth = SigV4Auth(Credentials(keys.key_id, keys.secret), service, found[2])
        expected = auth.signature(auth.string_to_sign(signed, auth.canonical_request(signed)), signed)
        body_hash = hashlib.sha256(request.body).hexdigest()
        covers_body = request.headers.get("X-Amz-Content-SHA256", body_hash) == body_hash
        return keys if expected == found[5] and covers_body else None

    def _s3(self, request: Request) -> Reply:
        if request.method == "POST":
            return s3_error(405, "MethodNotAllowed")
        if "Authorization" in request.headers:
            if f"/{self.region}/s3/" not in request.headers["Authorization"]:
                return s3_error(301, "PermanentRedirect", **{"x-amz-bucket-region": self.region})
            keys = self._signer(request, "s3")
            reader = keys and keys.holder
        else:
            reader = self.is_public and "anyone"
        if not reader:
            return s3_error(403, "AccessDenied")
        self.readers.add(reader)
        path = unquote(urlsplit(request.target).path)
        if request.headers["Host"].startswith(f"{BUCKET}."):
            path = f"/{BUCKET}{path}"
        content = self.files.get(path.removeprefix(f"/{BUCKET}/data/"))
        if content is None:
            return s3_error(404, "NoSuchKey")
        headers = {"ETag": '"1"', "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}
        if "Range" not in request.headers:
            return Reply(200, content, headers)
        first, last = request.headers["Range"].removeprefix("bytes=").split("-")
        start = int(first) if first else max(0, len(content) - int(last))
        part = content[start : int(last) + 1 if first and last else None]
        headers["Content-Range"] = f"bytes {start}-{start + len(part) - 1}/{len(content)}"
        return Reply(206, part, headers)

    def _sts(self, request: Request) -> Reply:
        form = dict(parse_qsl(request.body.decode()))
        self.sts_forms.append(form)
        is_form = request.headers.get_content_type() == "application/x-www-form-urlencoded"
        if not is_form or form.get("Version") != "2011-06-15" or "RoleSessionName" not in form:
            return sts_error(400, "ValidationError", "The request is incomplete")
        action, role = form["Action"], form["RoleArn"].removeprefix(ROLE_PREFIX)
        if action == "AssumeRoleWithWebIdentity":
            if form["WebIdentityToken"].strip() != WEB_TOKEN:
                return sts_error(400, "InvalidIdentityToken", f"{form['WebIdentityToken']} is unknown")
            caller = "web"
        else:
            signer = self._signer(request, "sts")
            if not signer:
                return sts_error(403, "SignatureDoesNotMatch", "The signature is wrong")
            caller = signer.holder
        if role == "forbidden":
            return sts_error(403, "AccessDenied", f"{caller} may not assume it")
        document = self.issue(f"{caller} > {role}").document("SessionToken")
        members = "".join(f"<{name}>{value}</{name}>" for name, value in document.items())
        result = f"<{action}Result><Credentials>{members}</Credentials></{action}Result>"
        return Reply(200, f"<{action}Response>{result}</{action}Response>".encode())

    def _sso(self, request: Request) -> Reply:
        query = dict(parse_qsl(urlsplit(request.target).query))
        is_live = self._sso_tokens.get(request.headers["x-amz-sso_bearer_token"], 0) > time.time()
        if not is_live or query["account_id"] != ACCOUNT:
            kind = {"x-amzn-ErrorType": "UnauthorizedException"}
            return as_json({"message": "Session token not found or invalid"}, 401, **kind)
        keys = self.issue(f"sso {query['role_name']}")
        credentials = {"accessKeyId": keys.key_id, "secretAccessKey": keys.secret}
        credentials |= {"sessionToken": keys.token, "expiration": keys.expires * 1000}
        return as_json({"roleCredentials": credentials})

    def _oidc(self, request: Request) -> Reply:
        """A refresh token serves once, so whoever uses it has to save the next."""
        expected = {"grantType": "refresh_token", "clientId": "client", "clientSecret": CLIENT_SECRET}
        if json.loads(request.body) != expected | {"refreshToken": self.refresh_token}:
            refusal = {"error": "invalid_grant", "error_description": "Invalid refresh token"}
            return as_json(refusal, 400, **{"x-amzn-ErrorType": "InvalidGrantException"})
        self.refresh_token = f"dummy-secret-refresh-{next(self._numbers)}"
        tokens = {"accessToken": self.sso_login()["accessToken"], "refreshToken": self.refresh_token}
        return as_json(tokens | {"tokenType": "Bearer", "expiresIn": self.lifetime})

    def _container(self, request: Request) -> Reply:
        if request.headers["Authorization"] != self.container_token:
            return as_json({"code": "AccessDenied", "message": "The token is wrong"}, 403)
        return as_json(self.issue("container").document("Token"))

    def _metadata_token(self, request: Request) -> Reply:
        if not self.has_metadata_tokens:
            return Reply(405)
        if request.method != "PUT" or "X-aws-ec2-metadata-token-ttl-seconds" not in request.headers:
            return Reply(400)
        return Reply(200, METADATA_TOKEN.encode())

    def _may_see_metadata(self, request: Request) -> bool:
        return not self.has_metadata_tokens or request.headers["X-aws-ec2-metadata-token"] == METADATA_TOKEN

    def _instance(self, request: Request) -> Reply:
        if not self._may_see_metadata(request):
            return Reply(401)
        return as_json({"Code": "Success"} | self.issue("instance").document("Token"))

    def _process(self, request: Request) -> Reply:
        """What a program prints for `credential_process`. It passes its arguments as the body."""
        holder = "run with " + "|".join(json.loads(request.body))
        return as_json({"Version": 1} | self.issue(holder).document("SessionToken"))
