"""Azure on loopback: Entra ID, the identity services, `az`, the Resource Manager and Blob Storage.

Each refuses a request that the real one is documented to refuse. A token is good for one resource
until it expires, and the store notes on whose behalf it was read.
"""

import base64
import contextlib
import ipaddress
import json
import re
import ssl
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from support.relay import Relay, Reply, Request, relay_to
from support.services import AZURE_ACCOUNT, BUCKET
from support.trees import Tree

STORAGE = "https://storage.azure.com"
TENANT, CLIENT_ID = "dummy-tenant", "dummy-client"
CLIENT_SECRET, HOST_SECRET = "dummy-client-secret", "dummy-host-secret"
SUBSCRIPTION, GROUP, WORKSPACE = "dummy-subscription", "dummy-group", "dummy-workspace"
DATASTORES = (
    f"/subscriptions/{SUBSCRIPTION}/resourceGroups/{GROUP}"
    f"/providers/Microsoft.MachineLearningServices/workspaces/{WORKSPACE}/datastores/"
)
JWT_BEARER = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
VM_PATH = "/metadata/identity/oauth2/token"
# By path: the method, the version of the API, a header that is needed, and what picks an identity.
IDENTITY_SERVICES = {
    VM_PATH: ("GET", "2018-02-01", ("Metadata", "true"), "client_id"),
    "/app-service": ("GET", "2019-08-01", ("X-IDENTITY-HEADER", HOST_SECRET), "client_id"),
    "/MSI/auth": ("GET", "2017-09-01", ("secret", HOST_SECRET), "clientid"),
    "/cloud-shell": ("POST", None, ("Metadata", "true"), None),
    "/OBO/token": ("GET", None, None, None),
}
AZ_SCRIPT = """#!{python} -IS
import http.client, json, sys

service = http.client.HTTPConnection("127.0.0.1", {port})
service.request("POST", "/az", json.dumps(sys.argv[1:]))
reply = service.getresponse()
if reply.status != 200:
    sys.exit(reply.read().decode())
print(reply.read().decode())
"""


@dataclass(frozen=True)
class Keys:
    """An authority's certificate, and a file with the key and certificate of a server or client."""

    authority: Path
    pem: Path
    certificate: x509.Certificate


def make_keys(folder: Path) -> Keys:
    key = rsa.generate_private_key(65537, 2048)
    now = datetime.now(UTC)

    def certify(subject: str, extension: x509.ExtensionType, is_authority: bool) -> x509.Certificate:
        names = [x509.Name.from_rfc4514_string(f"CN={name}") for name in ("authority", subject)]
        span = (now - timedelta(hours=1), now + timedelta(days=1))
        builder = x509.CertificateBuilder(*names, key.public_key(), x509.random_serial_number(), *span)
        builder = builder.add_extension(x509.BasicConstraints(is_authority, None), critical=True)
        for identifier in (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()),
        ):
            builder = builder.add_extension(identifier, critical=False)
        return builder.add_extension(extension, critical=is_authority).sign(key, hashes.SHA256())

    signs_certificates = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    keys = Keys(folder / "authority.pem", folder / "leaf.pem", certify("leaf", loopback, False))
    pem = serialization.Encoding.PEM
    keys.authority.write_bytes(certify("authority", signs_certificates, True).public_bytes(pem))
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    keys.pem.write_bytes(private + keys.certificate.public_bytes(pem))
    return keys


def as_json(status: int, document: object) -> Reply:
    return Reply(status, json.dumps(document).encode(), {"Content-Type": "application/json"})


def oauth_error(status: int, description: str) -> Reply:
    return as_json(status, {"error": "invalid_request", "error_description": description})


def manager_error(status: int, code: str, message: str) -> Reply:
    return as_json(status, {"error": {"code": code, "message": message}})


def fields_of(request: Request) -> dict[str, str]:
    """Those of its form if it has one, or else of its query."""
    is_form = request.headers.get_content_type() == "application/x-www-form-urlencoded"
    return dict(parse_qsl(request.body.decode() if is_form else urlsplit(request.target).query))


@dataclass(frozen=True)
class Grant:
    holder: str
    resource: str
    expiry: int


class Azure:
    def __init__(self, folder: Path, keys: Keys, plain: Relay, secure: Relay):
        self.folder, self.keys, self._relays = folder, keys, (plain, secure)
        self.http, self.https = f"http://127.0.0.1:{plain.port}", f"https://127.0.0.1:{secure.port}"
        self.blobs: Tree = {}
        self.is_public = False
        self.token_seconds = 3600
        self.delay_seconds = 0.0
        self.fails_one_in_three = False
        self.failures = 0
        # By path, the replies that come before the proper ones.
        self.mishaps: dict[str, list[Reply]] = {}
        # The client ids of the machine's identities. With several, a request has to pick one.
        self.identities = ["system"]
        self.is_logged_in = False
        self.is_az_old = False
        self.federated_token = "dummy-federated-token"
        # By name, a datastore's properties and what `listSecrets` gives: None for a refusal, or
        # "sas" for a new signature each time.
        self.datastores: dict[str, tuple[dict, dict | str | None]] = {}
        self.grants: dict[str, Grant] = {}
        self.readers: set[str] = set()
        self.denials = 0
        self._renewals: dict[str, int] = {}
        self._lock = threading.Lock()
        plain.answer = secure.answer = self._answer
        (folder / "az").write_text(AZ_SCRIPT.format(python=sys.executable, port=plain.port))
        (folder / "az").chmod(0o755)
        self.rotate_federated_token()

    def environment(self, way: str) -> dict[str, str]:
        """What a machine that signs in this way has set."""
        client = {"AZURE_TENANT_ID": TENANT, "AZURE_CLIENT_ID": CLIENT_ID}
        compute = {"MSI_ENDPOINT": f"{self.http}/MSI/auth", "MSI_SECRET": HOST_SECRET}
        return {
            "secret": client | {"AZURE_CLIENT_SECRET": CLIENT_SECRET},
            "certificate": client | {"AZURE_CLIENT_CERTIFICATE_PATH": str(self.keys.pem)},
            "workload": client | {"AZURE_FEDERATED_TOKEN_FILE": str(self.folder / "federated")},
            "vm": {},
            "app-service": {"IDENTITY_ENDPOINT": f"{self.http}/app-service", "IDENTITY_HEADER": HOST_SECRET},
            "azure-ml": compute,
            "cloud-shell": {"MSI_ENDPOINT": f"{self.http}/cloud-shell"},
            "submitter": compute | {"OBO_ENDPOINT": f"{self.http}/OBO/token"},
            "az": {},
        }[way]

    @property
    def addresses(self) -> dict[str, str]:
        """The variables that lead every request here."""
        return {
            "AZURE_AUTHORITY_HOST": f"{self.https}/",
            "AZURE_POD_IDENTITY_AUTHORITY_HOST": self.http,
            "ARM_CLOUD_METADATA_URL": f"{self.https}/metadata/endpoints?api-version=2019-05-01",
            "AZURE_STORAGE_ENDPOINT": f"{self.http}/{AZURE_ACCOUNT}",
            "SSL_CERT_FILE": str(self.keys.authority),
            "REQUESTS_CA_BUNDLE": str(self.keys.authority),
            "PATH": str(self.folder),
        }

    def requests_to(self, path: str) -> list[Request]:
        return [request for relay in self._relays for request in relay.requests if request.path == path]

    def rotate_federated_token(self) -> None:
        self.federated_token = f"dummy-federated-{uuid.uuid4()}"
        (self.folder / "federated").write_text(self.federated_token)

    def add_datastore(self, name: str, kind: str, credentials: str, secrets=None, **properties) -> None:
        place = "filesystem" if kind == "AzureDataLakeGen2" else "containerName"
        usual = {"datastoreType": kind, "accountName": AZURE_ACCOUNT, place: BUCKET}
        usual |= {"endpoint": "core.windows.net", "protocol": "https"}
        usual["credentials"] = {"credentialsType": credentials}
        if credentials == "ServicePrincipal":
            usual["credentials"] |= {"tenantId": TENANT, "clientId": CLIENT_ID}
        self.datastores[name] = (usual | properties, secrets)

    def issue(self, holder: str, resource: str, token: str | None = None) -> tuple[str, int]:
        token = token or f"dummy-token-{uuid.uuid4()}"
        self.grants[token] = Grant(holder, resource, int(time.time()) + 1 + self.token_seconds)
        return token, self.grants[token].expiry

    def sas(self, holder: str) -> str:
        signature, expiry = self.issue(holder, "sas", f"dummy-token+{uuid.uuid4()}=")
        until = datetime.fromtimestamp(expiry, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        return urlencode({"sv": "2019-07-07", "sr": "c", "sp": "rl", "se": until, "sig": signature})

    def _holder(self, token: str, resource: str) -> str | None:
        grant = self.grants.get(token.removeprefix("Bearer "))
        is_good = grant and grant.resource.rstrip("/") == resource and time.time() < grant.expiry
        return grant.holder if is_good else None

    def _answer(self, request: Request) -> Reply:
        # A proxy passes on the whole URL.
        request.target = request.target.removeprefix(self.http)
        path = request.path
        if self.mishaps.get(path):
            return self.mishaps[path].pop(0)
        if path.startswith(f"/{AZURE_ACCOUNT}/"):
            return self._blob(request)
        time.sleep(self.delay_seconds)
        if self._is_turn_to_fail(path):
            return oauth_error(503, "The service is busy")
        if path in IDENTITY_SERVICES:
            return self._identity_service(request)
        if path.startswith(DATASTORES):
            return self._datastore(request)
        others = {
            f"/{TENANT}/v2.0/.well-known/openid-configuration": self._discovery,
            f"/{TENANT}/oauth2/v2.0/token": self._entra,
            "/metadata/endpoints": self._clouds,
            "/az": self._az,
            "/fabric": self._fabric,
        }
        return others[path](request) if path in others else manager_error(404, "NotFound", "No such path")

    def _is_turn_to_fail(self, path: str) -> bool:
        with self._lock:
            self._renewals[path] = self._renewals.get(path, 0) + 1
            fails = self.fails_one_in_three and self._renewals[path] % 3 == 0
            self.failures += fails
            return fails

    def _discovery(self, request: Request) -> Reply:
        tenant = f"{self.https}/{TENANT}"
        endpoints = {
            f"{name}_endpoint": f"{tenant}/oauth2/v2.0/{name}" for name in ("authorization", "token")
        }
        return as_json(200, endpoints | {"issuer": f"{tenant}/v2.0"})

    def _entra(self, request: Request) -> Reply:
        form = fields_of(request)
        if request.method != "POST" or form.get("grant_type") != "client_credentials":
            return oauth_error(400, "AADSTS900144: The request body must contain 'grant_type'.")
        if form.get("client_id") != CLIENT_ID or not form.get("scope", "").endswith("/.default"):
            return oauth_error(400, "AADSTS700016: The application or the scope was not found.")
        assertion = form.get("client_assertion") if form.get("client_assertion_type") == JWT_BEARER else None
        if form.get("client_secret") == CLIENT_SECRET:
            holder = "secret"
        elif assertion == self.federated_token:
            holder = "workload"
        elif assertion and self._is_signed_by_client(assertion, self.https + request.path):
            holder = "certificate"
        else:
            return oauth_error(401, "AADSTS7000215: Invalid client secret provided.\r\nTrace ID: 1")
        token, _ = self.issue(holder, form["scope"].removesuffix("/.default"))
        return as_json(200, {"token_type": "Bearer", "expires_in": self.token_seconds, "access_token": token})

    def _is_signed_by_client(self, assertion: str, audience: str) -> bool:
        certificate = self.keys.certificate
        expected = {"audience": audience, "issuer": CLIENT_ID, "subject": CLIENT_ID}
        try:
            options = {"require": ["exp", "jti", "sub"]}
            jwt.decode(assertion, certificate.public_key(), ["RS256"], options, **expected)
        except jwt.InvalidTokenError:
            return False
        thumbprint = base64.urlsafe_b64decode(jwt.get_unverified_header(assertion)["x5t"] + "==")
        return thumbprint == certificate.fingerprint(hashes.SHA1())

    def _identity_service(self, request: Request) -> Reply:
        method, version, header, picker = IDENTITY_SERVICES[request.path]
        fields = fields_of(request)
        if request.method != method or fields.get("api-version") != version or "resource" not in fields:
            return oauth_error(400, "The method, the api-version or the resource is wrong")
        if header and request.headers[header[0]] != header[1]:
            return oauth_error(401, f"The header {header[0]} is missing or wrong")
        holder = request.path
        if picker:
            if picker not in fields and len(self.identities) > 1:
                return oauth_error(
                    400, "Multiple user assigned identities exist, please specify the clientId"
                )
            if not self.identities or fields.get(picker, self.identities[0]) not in self.identities:
                return oauth_error(400, "Identity not found")
            holder += f" as {fields.get(picker, self.identities[0])}"
        token, expiry = self.issue(holder, fields["resource"])
        reply = {"access_token": token, "resource": fields["resource"], "token_type": "Bearer"}
        reply["expires_on"] = expiry if request.path == "/MSI/auth" else str(expiry)
        if request.path == VM_PATH:
            reply["expires_in"] = str(self.token_seconds)
        return as_json(200, reply)

    def _az(self, request: Request) -> Reply:
        *command, resource = json.loads(request.body)
        if command != ["account", "get-access-token", "--output", "json", "--resource"]:
            return Reply(400, b"ERROR: unrecognized arguments")
        if not self.is_logged_in:
            return Reply(401, b"ERROR: Please run 'az login' to setup account.")
        token, expiry = self.issue("az", resource)
        local_time = datetime.fromtimestamp(expiry).strftime("%Y-%m-%d %H:%M:%S.%f")
        output = {"accessToken": token, "expiresOn": local_time, "tenant": TENANT, "tokenType": "Bearer"}
        return as_json(200, output if self.is_az_old else output | {"expires_on": expiry})

    def _fabric(self, request: Request) -> Reply:
        expected = {"x-ms-partner-token": HOST_SECRET, "x-ms-proxy-host": "dummy-host"}
        expected |= dict.fromkeys(
            ("x-ms-cluster-identifier", "x-ms-workload-resource-moniker"), "dummy-cluster"
        )
        if any(request.headers[name] != value for name, value in expected.items()):
            return Reply(401)
        claims = {"exp": int(time.time()) + self.token_seconds, "jti": str(uuid.uuid4())}
        token, _ = self.issue("fabric", fields_of(request)["resource"], jwt.encode(claims, None, "none"))
        return Reply(200, token.encode())

    def _clouds(self, request: Request) -> Reply:
        cloud = {"name": "StandIn", "portal": "https://portal.azure.invalid", "resourceManager": self.https}
        cloud |= {
            "authentication": {"loginEndpoint": self.https},
            "suffixes": {"storage": "core.windows.net"},
        }
        return as_json(200, [cloud])

    def _datastore(self, request: Request) -> Reply:
        if not self._holder(request.headers["Authorization"] or "", self.https):
            return manager_error(401, "InvalidAuthenticationToken", "The access token is invalid.")
        if fields_of(request).get("api-version") != "2024-10-01-preview":
            return manager_error(400, "InvalidApiVersionParameter", "The api-version is invalid.")
        name, _, action = request.path.removeprefix(DATASTORES).partition("/")
        if name not in self.datastores:
            return manager_error(404, "UserError", f"Could not find datastore: {name}.")
        properties, secrets = self.datastores[name]
        if (request.method, action) == ("GET", ""):
            return as_json(200, {"id": request.path, "name": name, "properties": properties})
        is_json = request.headers.get_content_type() == "application/json"
        if (request.method, action) != ("POST", "listSecrets") or not is_json:
            return manager_error(405, "MethodNotAllowed", "No such action.")
        if json.loads(request.body) != {"expirableSecret": True, "expireAfterHours": 1}:
            return manager_error(400, "UserError", "The body is wrong.")
        if secrets is None:
            return manager_error(403, "AuthorizationFailed", "The client may not perform listSecrets/action.")
        if secrets == "sas":
            secrets = {"secretsType": "Sas", "sasToken": self.sas("datastore")}
        return as_json(200, secrets)

    def _blob(self, request: Request) -> Reply:
        bearer, signature = request.headers["Authorization"], fields_of(request).get("sig")
        if bearer:
            holder = self._holder(bearer, STORAGE)
        elif signature:
            holder = self._holder(signature, "sas")
        else:
            holder = "anyone" if self.is_public else None
        if holder is None:
            self.denials += bool(bearer or signature)
            code = "InvalidAuthenticationInfo" if bearer or signature else "NoAuthenticationInformation"
            return Reply(401, f"<Error><Code>{code}</Code></Error>".encode(), {"x-ms-error-code": code})
        self.readers.add(holder)
        content = self.blobs.get(unquote(request.path).removeprefix(f"/{AZURE_ACCOUNT}/{BUCKET}/"))
        if content is None:
            return Reply(404, headers={"x-ms-error-code": "BlobNotFound"})
        headers = {
            "ETag": '"1"',
            "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT",
            "x-ms-blob-type": "BlockBlob",
        }
        wanted = re.fullmatch(
            r"bytes=(\d+)-(\d*)", request.headers["x-ms-range"] or request.headers["Range"] or ""
        )
        if not wanted:
            return Reply(200, content, headers)
        first, last = int(wanted[1]), min(int(wanted[2] or len(content)), len(content) - 1)
        headers["Content-Range"] = f"bytes {first}-{last}/{len(content)}"
        return Reply(206, content[first : last + 1], headers)


@contextlib.contextmanager
def azure_cloud(folder: Path, keys: Keys) -> Iterator[Azure]:
    folder.mkdir()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(keys.pem)
    with relay_to(None) as plain, relay_to(None) as secure:
        accept = secure.get_request

        def accept_with_tls():
            connection, address = accept()
            return tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False), address

        secure.get_request = accept_with_tls
        yield Azure(folder, keys, plain, secure)
