"""Google's token services, metadata server and store, under their real names behind an HTTPS proxy.

The proxy is on loopback and forwards nothing, so credential files hold the URLs that real ones do.
"""

import base64
import functools
import itertools
import json
import os
import time
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import parse_qsl, unquote

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from support.certificates import certificate, private_pem, speak_tls
from support.relay import Relay, Reply, Request
from support.trees import Tree

SCOPE = "https://www.googleapis.com/auth/cloud-platform"
IAM_SCOPE = "https://www.googleapis.com/auth/iam"
TOKEN_TYPE = "urn:ietf:params:oauth:token-type:"
AWS_TOKEN_TYPE = "urn:ietf:params:aws:token-type:aws4_request"
WORKLOAD_POOL = "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/q"
WORKFORCE_POOL = "//iam.googleapis.com/locations/global/workforcePools/p/providers/q"
ROBOT, TARGET = (f"{name}@dummy.iam.gserviceaccount.com" for name in ("robot", "target"))
DELEGATES = [f"projects/-/serviceAccounts/{ROBOT}"]
IMPERSONATION_PATH = f"/v1/projects/-/serviceAccounts/{TARGET}:generateAccessToken"
CLIENT = {"client_id": "dummy-client", "client_secret": "dummy-client-secret"}
REFRESH_TOKEN, SUBJECT_TOKEN = "dummy-refresh/token+", "dummy-subject/token+"
AWS_KEYS = {"AccessKeyId": "DUMMYKEYID", "SecretAccessKey": "dummy-aws-secret", "Token": "dummy-aws/token+"}
AWS_ROLES = "/latest/meta-data/iam/security-credentials"
METADATA_ACCOUNT = "/computeMetadata/v1/instance/service-accounts/default/"

EXECUTABLE = f"""#!/bin/sh
test "$1/$GOOGLE_EXTERNAL_ACCOUNT_AUDIENCE" = 'two words/{WORKLOAD_POOL}' || exit 1
echo '{{"version": 1, "success": true, "token_type": "{TOKEN_TYPE}jwt", "id_token": "{SUBJECT_TOKEN}"}}'
"""
GCLOUD = """#!/bin/sh
case "$*" in
"auth print-access-token") exec curl --silent --fail --noproxy '*' {url}/gcloud/token ;;
"config config-helper --format=json"*) exec curl --silent --fail --noproxy '*' {url}/gcloud/json ;;
*) exit 2 ;;
esac
"""


class Refusal(Exception):
    """What a request did wrong."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Refusal(complaint)


def json_reply(content: dict, status: int = 200) -> Reply:
    return Reply(status, json.dumps(content).encode(), {"Content-Type": "application/json"})


def rfc3339(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@functools.cache
def robot_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(65537, 2048)


def robot_claims(jwt: str) -> dict:
    """The claims of a JWT that the service account has signed."""
    require(jwt.count(".") == 2, "no JWT")
    header, claims, signature = (base64.urlsafe_b64decode(f"{part}==") for part in jwt.split("."))
    try:
        message = jwt.rpartition(".")[0].encode()
        robot_key().public_key().verify(signature, message, padding.PKCS1v15(), hashes.SHA256())
    except InvalidSignature:
        raise Refusal("wrong signature") from None
    claims = json.loads(claims)
    require(json.loads(header)["kid"] == "dummy-key-id" and claims["iss"] == ROBOT, "unknown key")
    require(claims["exp"] > time.time(), "expired JWT")
    return claims


def check_aws_identity(subject_token: str) -> None:
    """Does what AWS would do with the signed request, with botocore's arithmetic."""
    require(subject_token.startswith("%7B"), "the request is not URL-encoded JSON")
    sent = json.loads(unquote(subject_token))
    headers = {header["key"].lower(): header["value"] for header in sent["headers"]}
    require(sent["url"].startswith("https://sts.eu-west-1.amazonaws.com"), "wrong region")
    require(headers["host"] == "sts.eu-west-1.amazonaws.com", "wrong host")
    require(headers["x-goog-cloud-target-resource"] == WORKLOAD_POOL, "wrong pool")
    require(headers["x-amz-security-token"] == AWS_KEYS["Token"], "wrong session token")
    require(headers.get("x-amz-content-sha256") != "UNSIGNED-PAYLOAD", "only S3 takes an unsigned payload")
    fields = dict(field.strip(",").split("=") for field in headers["authorization"].split()[1:])
    signed = {name: headers[name] for name in fields["SignedHeaders"].split(";")}
    request = AWSRequest(sent["method"], sent["url"], signed)
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials(*AWS_KEYS.values()), "sts", "eu-west-1")
    text = signer.string_to_sign(request, signer.canonical_request(request))
    require(fields["Signature"] == signer.signature(text, request), "wrong AWS signature")


class GoogleCloud:
    """`environment(way)` gives the variables of someone who signs in that way."""

    def __init__(self, relay: Relay, folder: Path, files: Tree):
        self.relay, self.folder, self.files = relay, folder, files
        self.url = f"http://127.0.0.1:{relay.port}"
        self.token_seconds = 3600
        self.fails_one_in_three = False
        self.refuses_everyone = False
        self.is_public = False
        # Whom each token stands for, its scope and its expiry.
        self.tokens: dict[str, tuple[str, str, float]] = {}
        # Whom the store has served, and which project was to pay.
        self.readers: set[tuple[str | None, str | None]] = set()
        self._renewals = itertools.count(1)
        self._numbers = itertools.count()
        self._authority = certificate(folder / "authority.pem", "authority")
        speak_tls(relay, certificate(folder / "google.pem", "google", ["*.googleapis.com"], self._authority))
        relay.answer = self.answer

    def credentials(self, way: str) -> dict:
        """The content of a credential file."""
        impersonation = {
            "service_account_impersonation_url": f"https://iamcredentials.googleapis.com{IMPERSONATION_PATH}"
        }
        sts = "https://sts.googleapis.com/v1"
        external = {"type": "external_account", "audience": WORKLOAD_POOL, "token_url": f"{sts}/token"}
        external["subject_token_type"] = f"{TOKEN_TYPE}jwt"
        match way:
            case "service account":
                key = {"private_key": private_pem(robot_key()).decode(), "private_key_id": "dummy-key-id"}
                key["token_uri"] = "https://oauth2.googleapis.com/token"
                return {"type": "service_account", "client_email": ROBOT} | key
            case "user":
                return {"type": "authorized_user", "refresh_token": REFRESH_TOKEN} | CLIENT
            case "workforce user":
                user = {"type": "external_account_authorized_user", "audience": WORKFORCE_POOL}
                return user | {"refresh_token": REFRESH_TOKEN, "token_url": f"{sts}/oauthtoken"} | CLIENT
            case "external file":
                (self.folder / "subject").write_text(SUBJECT_TOKEN)
                return external | {"credential_source": {"file": str(self.folder / "subject")}}
            case "external url":
                source = {"url": f"{self.url}/subject", "headers": {"Metadata": "True"}}
                source["format"] = {"type": "json", "subject_token_field_name": "value"}
                return external | {"credential_source": source}
            case "external executable":
                command = f"{self._script('print-subject', EXECUTABLE)} 'two words'"
                return external | {"credential_source": {"executable": {"command": command}}}
            case "external aws" | "external aws keys":
                source = {
                    "environment_id": "aws1",
                    "imdsv2_session_token_url": f"{self.url}/latest/api/token",
                    "region_url": f"{self.url}/latest/meta-data/placement/availability-zone",
                    "url": self.url + AWS_ROLES,
                    "regional_cred_verification_url": "https://sts.{region}.amazonaws.com"
                    "?Action=GetCallerIdentity&Version=2011-06-15",
                }
                return external | {"subject_token_type": AWS_TOKEN_TYPE, "credential_source": source}
            case "external workforce":
                pool = {"audience": WORKFORCE_POOL, "workforce_pool_user_project": "dummy-project"}
                return self.credentials("external file") | pool
            case "external workforce client":
                return self.credentials("external file") | {"audience": WORKFORCE_POOL} | CLIENT
            case "external impersonating":
                return self.credentials("external file") | impersonation
        source = self.credentials(way.removeprefix("impersonated by "))
        account = {"type": "impersonated_service_account", "delegates": DELEGATES}
        return account | impersonation | {"source_credentials": source}

    def environment(self, way: str) -> dict[str, str]:
        config = self.folder / ".config/gcloud"
        config.mkdir(parents=True, exist_ok=True)
        variables = {"HOME": str(self.folder), "HTTPS_PROXY": self.url, "https_proxy": self.url}
        variables["REQUESTS_CA_BUNDLE"] = str(self._authority.path)
        # google-auth would run a real gcloud to learn the project, which looks for a metadata server.
        self._script("gcloud", GCLOUD.format(url=self.url))
        variables["PATH"] = f"{self.folder}{os.pathsep}{os.environ['PATH']}"
        if way == "metadata":
            host = self.url.removeprefix("http://")
            return variables | {"GCE_METADATA_HOST": host, "GCE_METADATA_IP": host, "NO_GCE_CHECK": "false"}
        if way == "gcloud":
            (config / "credentials.db").touch()
            return variables
        if way == "external executable":
            variables["GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES"] = "1"
        if way == "external aws keys":
            names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
            variables |= dict(zip(names, AWS_KEYS.values(), strict=True)) | {"AWS_REGION": "eu-west-1"}
        self.log_in(self.credentials(way))
        return variables

    def log_in(self, credentials: dict) -> Path:
        """Writes the file of `gcloud auth application-default login`."""
        file = self.folder / ".config/gcloud/application_default_credentials.json"
        file.write_text(json.dumps(credentials))
        return file

    def _script(self, name: str, text: str) -> Path:
        (self.folder / name).write_text(text)
        (self.folder / name).chmod(0o755)
        return self.folder / name

    def answer(self, request: Request) -> Reply:
        host = request.headers["Host"].split(".")[0]
        services = {"storage": self._store, "oauth2": self._oauth, "sts": self._sts, "127": self._machine}
        services["iamcredentials"] = self._iam
        try:
            return services.get(host, lambda request: json_reply({}, 404))(request)
        except (Refusal, KeyError) as refusal:
            return json_reply({"error": "invalid_grant", "error_description": str(refusal)}, 400)

    def _issue(self, who: str, scope: str = SCOPE, form=None) -> Reply:
        """`form` gives the reply for a token and its expiry, where that is not OAuth's."""
        require(not self.refuses_everyone, "the account is disabled")
        # A token that only leads to another one is no renewal of its own.
        if self.fails_one_in_three and scope == SCOPE and next(self._renewals) % 3 == 0:
            return Reply(503)
        token, expiry = f"dummy-token-{next(self._numbers)}", time.time() + self.token_seconds
        self.tokens[token] = (who, scope, expiry)
        if form:
            return form(token, expiry)
        return json_reply({"access_token": token, "token_type": "Bearer", "expires_in": self.token_seconds})

    def _bearer(self, request: Request, scopes: set[str]) -> str:
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token in self.tokens:
            who, scope, expiry = self.tokens[token]
            require(expiry > time.time(), "expired token")
        else:
            who, scope = ROBOT, robot_claims(token)["scope"]
        require(scopes & set(scope.split()), "wrong scope")
        return who

    @staticmethod
    def _form(request: Request) -> dict[str, str]:
        is_form = request.headers["Content-Type"] == "application/x-www-form-urlencoded"
        require(request.method == "POST" and is_form, "no form")
        return dict(parse_qsl(request.body.decode()))

    def _oauth(self, request: Request) -> Reply:
        form = self._form(request)
        require(request.path == "/token", "wrong path")
        if form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer":
            return self._issue(ROBOT, robot_claims(form["assertion"])["scope"])
        expected = CLIENT | {"grant_type": "refresh_token", "refresh_token": REFRESH_TOKEN}
        require(expected.items() <= form.items(), "unknown user")
        return self._issue("user")

    def _sts(self, request: Request) -> Reply:
        form = self._form(request)
        client = base64.b64encode(":".join(CLIENT.values()).encode()).decode()
        has_client = request.headers["Authorization"] == f"Basic {client}"
        if request.path == "/v1/oauthtoken":
            require(has_client, "unknown client")
            require(form == {"grant_type": "refresh_token", "refresh_token": REFRESH_TOKEN}, "unknown user")
            return self._issue("user")
        require(form["grant_type"] == "urn:ietf:params:oauth:grant-type:token-exchange", "wrong grant")
        require(form["requested_token_type"] == f"{TOKEN_TYPE}access_token", "wrong type")
        require(form["audience"] in (WORKLOAD_POOL, WORKFORCE_POOL), "unknown pool")
        if form["audience"] == WORKFORCE_POOL and not has_client:
            require(json.loads(unquote(form["options"])) == {"userProject": "dummy-project"}, "no project")
        if form["subject_token_type"] == AWS_TOKEN_TYPE:
            check_aws_identity(form["subject_token"])
        else:
            require(form["subject_token"] == SUBJECT_TOKEN, "unknown subject")
        return self._issue("external", form["scope"])

    def _iam(self, request: Request) -> Reply:
        require(request.method == "POST" and request.path == IMPERSONATION_PATH, "unknown account")
        who, body = self._bearer(request, {SCOPE, IAM_SCOPE}), json.loads(request.body)
        require(who == "external" or body["delegates"] == DELEGATES, "no delegates")
        require(body["lifetime"] == "3600s", "wrong lifetime")

        def form(token, expiry):
            return json_reply({"accessToken": token, "expireTime": rfc3339(expiry)})

        return self._issue(TARGET, " ".join(body["scope"]), form)

    def _machine(self, request: Request) -> Reply:
        """What a machine finds without a proxy."""
        if request.path == "/subject":
            require(request.headers["Metadata"] == "True", "no header")
            return json_reply({"value": SUBJECT_TOKEN})
        if request.path == "/gcloud/token":
            return self._issue("gcloud", form=lambda token, expiry: Reply(200, token.encode()))
        if request.path == "/gcloud/json":

            def form(token, expiry):
                return json_reply({"credential": {"access_token": token, "token_expiry": rfc3339(expiry)}})

            return self._issue("gcloud", form=form)
        if request.path.startswith("/latest/"):
            return self._aws_metadata(request)
        require(request.headers["Metadata-Flavor"] == "Google", "no header")
        if request.path == f"{METADATA_ACCOUNT}token":
            reply = self._issue("machine")
        elif request.path == METADATA_ACCOUNT:
            reply = json_reply({"email": ROBOT, "scopes": [SCOPE]})
        else:
            reply = Reply(200 if request.path == "/" else 404, headers={"Content-Type": "text/plain"})
        reply.headers["Metadata-Flavor"] = "Google"
        return reply

    @staticmethod
    def _aws_metadata(request: Request) -> Reply:
        if request.method == "PUT":
            require(request.headers["X-aws-ec2-metadata-token-ttl-seconds"], "no lifetime")
            return Reply(200, b"dummy-session")
        require(request.headers["X-aws-ec2-metadata-token"] == "dummy-session", "no session")
        texts = {"/latest/meta-data/placement/availability-zone": "eu-west-1b", AWS_ROLES: "trainer"}
        texts[f"{AWS_ROLES}/trainer"] = json.dumps(AWS_KEYS)
        return Reply(200, texts[request.path].encode())

    def _store(self, request: Request) -> Reply:
        who = None
        if request.headers["Authorization"]:
            try:
                who = self._bearer(request, {SCOPE})
            except Refusal:
                return Reply(401, b"<Error><Code>AuthenticationRequired</Code></Error>")
        elif not self.is_public:
            return Reply(403, b"<Error><Code>AccessDenied</Code></Error>")
        self.readers.add((who, request.headers["x-goog-user-project"]))
        content = self.files.get(unquote(request.path).partition("/bucket/data/")[2])
        if content is None:
            return Reply(404)
        if not request.headers["Range"]:
            return Reply(200, content)
        first, last = request.first_byte, request.headers["Range"].partition("-")[2]
        part = content[first : int(last or len(content)) + 1]
        return Reply(206, part, {"Content-Range": f"bytes {first}-{first + len(part) - 1}/{len(content)}"})
