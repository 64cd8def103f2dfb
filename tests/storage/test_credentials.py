"""Credentials are found where each cloud's tools keep them, are renewed, and are never shown."""

import json
import re
import time
import traceback
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, quote

import pytest

import shardpack as sp
from support.backends import STORES, assert_same_files
from support.cli import shardpack
from support.digests import digest
from support.relay import Reply, relay_to
from support.services import AZURE_ACCOUNT, AZURE_KEY, BUCKET, S3_KEY_ID, S3_SECRET
from support.trees import class_tree, read_tree

KEYS = ("aws_access_key_id", "aws_secret_access_key", "azure_storage_account_key")
WRONG_KEY = "d3JvbmctZHVtbXkta2V5"
TOKEN_SECONDS = 2


@pytest.fixture
def local(packed):
    return packed(class_tree(), shard_size="8KiB")


@pytest.fixture(autouse=True)
def setenv(monkeypatch, tmp_path):
    """Takes the dummy keys out of the environment. Its endpoints and metadata addresses stay on loopback."""
    monkeypatch.setenv("HOME", str(tmp_path))
    for key in KEYS:
        monkeypatch.delenv(key.upper())

    def set_all(settings):
        for name, value in settings.items():
            monkeypatch.setenv(name.upper(), value)

    return set_all


def assert_reads(url, local, **options):
    assert digest(sp.open(url, **options)) == digest(sp.open(local))


def assert_hidden(secret: str, text: str):
    forms = "|".join(map(re.escape, (secret, quote(secret), quote(secret, safe=""))))
    assert [text[max(0, found.start() - 200) : found.end()] for found in re.finditer(forms, text)] == []


def token_of(place) -> str:
    return place.options["azure_storage_sas_key"]


def signature_of(place) -> str:
    return parse_qs(token_of(place))["sig"][0]


def token_url(place, scheme: str) -> str:
    root = place.url if scheme == "az" else f"{place.server.endpoint}/{AZURE_ACCOUNT}/{BUCKET}/{place.name}"
    return f"{root}?{token_of(place)}"


@pytest.mark.parametrize("kind", [*STORES, "gcs"])
def test_the_environment_is_enough(places, local, setenv, kind):
    place = places.new(kind, read_tree(local))
    setenv(place.options)
    assert_reads(place.url, local)


@pytest.mark.parametrize("kind", STORES)
def test_storage_options_win_over_the_environment(places, local, setenv, kind):
    place = places.new(kind, read_tree(local))
    setenv(dict.fromkeys(KEYS, WRONG_KEY))
    assert_reads(place.url, local, storage_options=place.options)


def test_a_misspelt_option_is_named(places, local):
    place = places.new("s3").given(aws_secret_acess_key=WRONG_KEY)
    message = shardpack("inspect", place.url, *place.flags, expect=2).stderr
    assert "aws_secret_acess_key" in message and WRONG_KEY not in message
    assert "did you mean aws_secret_access_key?" in message


def test_a_key_from_a_file_may_end_in_a_line_break(places, local, setenv):
    place = places.new("s3", read_tree(local))
    setenv({name: f"{value}\n" for name, value in place.options.items()})
    assert_reads(place.url, local)


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("aws_session_token", f"{WRONG_KEY}\nmore", "token holds a line break"),
        ("aws_region", "US East (Ohio)", "not the name of a region"),
        ("read_timeout", "soon", "read_timeout is not a time"),
    ],
)
def test_a_setting_that_no_request_can_hold_is_named(places, key, value, words):
    place = places.new("s3").given(**{key: value})
    message = shardpack("inspect", place.url, *place.flags, expect=2).stderr
    assert words in message and WRONG_KEY not in message


@pytest.mark.parametrize("text", ["30", "9500ms", "1.5 m", "1m 30s", "30secs"])
def test_times_are_written_as_object_store_takes_them(places, local, text):
    place = places.new("http", read_tree(local))
    assert_reads(place.url, local, storage_options={"read_timeout": text})


@pytest.mark.parametrize("profile", ["default", "training"])
def test_an_aws_profile_gives_the_keys(places, local, setenv, monkeypatch, tmp_path, profile):
    place = places.new("s3", read_tree(local))
    setenv(place.without(*KEYS).options | ({} if profile == "default" else {"AWS_PROFILE": profile}))
    monkeypatch.delenv("AWS_SHARED_CREDENTIALS_FILE")
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text(
        f"[other]\naws_access_key_id = other\naws_secret_access_key = {WRONG_KEY}\n\n"
        f"# A comment\n[{profile}]\naws_access_key_id = {S3_KEY_ID}\naws_secret_access_key={S3_SECRET}\n"
    )
    assert_reads(place.url, local)


def test_an_azure_connection_string_gives_account_key_and_endpoint(places, local, setenv, monkeypatch):
    place = places.new("azure", read_tree(local))
    for name in ("AZURE_STORAGE_ENDPOINT", "AZURE_STORAGE_ACCOUNT_NAME"):
        monkeypatch.delenv(name)
    account = f"DefaultEndpointsProtocol=http;AccountName={AZURE_ACCOUNT};AccountKey={AZURE_KEY}"
    endpoint = place.options["azure_storage_endpoint"]
    setenv({"AZURE_STORAGE_CONNECTION_STRING": f"{account};BlobEndpoint={endpoint};"})
    assert_reads(place.url, local)


@pytest.mark.parametrize("kind", STORES)
def test_a_public_bucket_needs_no_credentials(places, local, setenv, kind):
    place = places.public(kind, read_tree(local))
    setenv(place.without(*KEYS).options)
    assert_reads(place.url, local)


@pytest.mark.parametrize("kind", STORES)
def test_a_private_bucket_without_credentials_says_that_they_are_missing(places, local, kind):
    place = places.new(kind, read_tree(local)).without(*KEYS)
    assert "credentials" in shardpack("inspect", place.url, *place.flags, expect=3).stderr


@pytest.mark.parametrize("kind", STORES)
def test_a_wrong_key_is_refused_without_retries_and_not_shown(places, relayed, local, kind):
    place, relay = relayed(places.new(kind, read_tree(local)))
    place = place.given(**{KEYS[1 if kind == "s3" else 2]: WRONG_KEY})
    result = shardpack("inspect", place.url, "--json", *place.flags, expect=3)
    assert place.url in result.stderr and re.search("credentials|key", result.stderr)
    assert len(relay.requests) <= 3
    with pytest.raises(sp.StorageError) as caught:
        place.open()
    assert_hidden(WRONG_KEY, result.stderr + result.text + repr(caught.value))


@pytest.mark.parametrize("scheme", ["az", "http"])
def test_a_signature_in_the_url_gives_access_and_is_never_shown(places, local, setenv, tmp_path, scheme):
    place = places.shared_by_token(read_tree(local))
    setenv(place.server.options)
    url = token_url(place, scheme)
    dataset = sp.open(url, cache=tmp_path / "cache")
    assert digest(dataset) == digest(sp.open(local))
    loader = sp.Loader(dataset)
    shown = [
        repr(dataset),
        repr(dataset[0]),
        repr(loader),
        loader.state_dict(),
        loader.stats(),
        sp.validate(url),
    ]
    for arguments in (
        ["inspect", url],
        ["inspect", url, "--json"],
        ["validate", url],
        ["copy", url, tmp_path / "copy"],
        ["unpack", url, tmp_path / "tree"],
    ):
        shown.append(shardpack(*arguments))
    for arguments in (
        ["cat", url, "absent"],
        ["ls", url, "--split", "absent"],
        ["inspect", url.replace("/data?", "/absent?")],
    ):
        shown.append(shardpack(*arguments, expect=None))
        assert shown[-1].code != 0
    assert_hidden(signature_of(place), str(shown) + str(read_tree(tmp_path)))


@pytest.mark.parametrize("arguments", ["inspect azx://{}", "inspect . az://{}", "az://{}", "inspect az:/{}"])
def test_a_mistyped_command_does_not_show_the_signature(arguments):
    line = arguments.format(f"{BUCKET}/data?sv=2024-11-04&sig={WRONG_KEY}").split()
    assert_hidden(WRONG_KEY, str(shardpack(*line, expect=2)))


def test_no_signature_is_stored_in_the_manifest_or_in_work_files(places, relayed, local, setenv):
    origin, direct = places.shared_by_token(class_tree()), places.shared_by_token()
    place, relay = relayed(direct)
    setenv(place.server.options)
    result = shardpack("pack", token_url(origin, "az"), token_url(place, "az"), "--shard-size", "8KiB")
    assert_same_files(direct.read(), read_tree(local))
    written = {request.path: request.body for request in relay.requests if request.method == "PUT"}
    assert any(".work" in path for path in written)
    for secret in (signature_of(origin), signature_of(place)):
        assert_hidden(secret, f"{result}{written}")


def test_a_password_in_a_url_is_never_shown(places, relayed, local):
    place, relay = relayed(places.new("http", read_tree(local)))
    url = place.url.replace("://", f"://user:{WRONG_KEY}@")
    shown = [shardpack("inspect", url), shardpack("inspect", f"{url}/absent", expect=2), repr(sp.open(url))]
    assert all(request.headers["Authorization"].startswith("Basic ") for request in relay.requests)
    assert_hidden(WRONG_KEY, str(shown))


@pytest.mark.parametrize("scheme", ["az", "http"])
@pytest.mark.parametrize("status", [403, 400, 503])
def test_a_signature_that_stops_working_is_not_shown_even_if_the_server_repeats_it(
    places, relayed, local, setenv, scheme, status
):
    place, relay = relayed(places.shared_by_token(read_tree(local)))
    setenv(place.server.options)
    url = token_url(place, scheme)
    dataset = sp.open(url, storage_options={"retry_timeout": "1s"})
    dataset[0]
    relay.answer = lambda request: Reply(status, f"<Error>{request.target}</Error>".encode())
    with pytest.raises(sp.StorageError) as caught:
        dataset[1]
    assert status != 403 or "expired" in str(caught.value)
    assert_hidden(signature_of(place), "".join(traceback.format_exception(caught.value)))


def test_an_expired_signature_is_called_so(places, local, setenv):
    place = places.shared_by_token(read_tree(local), lifetime=timedelta(hours=-1))
    setenv(place.server.options)
    message = shardpack("inspect", token_url(place, "az"), expect=3).stderr
    assert "expired" in message
    assert_hidden(signature_of(place), message)


class Identity:
    """A machine's identity service, whose tokens last two seconds, and a store's check of them."""

    def __init__(self):
        self.expiries: dict[str, int] = {}
        self.is_up = True

    def issue(self, request) -> Reply:
        if not self.is_up:
            return Reply(500)
        if request.path.endswith(("/api/token", "/security-credentials/")):
            return Reply(200, b"dummy")
        token, expiry = f"dummy-token-{len(self.expiries)}", int(time.time()) + TOKEN_SECONDS + 1
        self.expiries[token] = expiry
        amazon = {"AccessKeyId": S3_KEY_ID, "SecretAccessKey": S3_SECRET, "Token": token}
        amazon["Expiration"] = datetime.fromtimestamp(expiry, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        others = {"access_token": token, "expires_on": str(expiry), "expires_in": TOKEN_SECONDS}
        return Reply(200, json.dumps(amazon | others).encode(), {"Content-Type": "application/json"})

    def check(self, request) -> Reply | None:
        token = request.headers["X-Amz-Security-Token"] or request.headers["Authorization"] or ""
        # The emulators know nothing of these tokens, so the request goes on as one from the public.
        del request.headers["X-Amz-Security-Token"], request.headers["Authorization"]
        return None if self.expiries.get(token.removeprefix("Bearer "), 0) > time.time() else Reply(403)

    def wait_for_expiry(self) -> None:
        time.sleep(max(0, max(self.expiries.values()) - time.time()) + 0.1)


@pytest.mark.parametrize("kind", [*STORES, "gcs"])
def test_a_managed_identity_is_renewed_when_it_expires(places, relayed, local, setenv, monkeypatch, kind):
    files = read_tree(local)
    place, store = relayed(places.new(kind, files) if kind == "gcs" else places.public(kind, files))
    place = place.without(*KEYS, "google_service_account_key").given(retry_timeout="2s")
    identity = Identity()
    with relay_to(None) as service:
        service.answer, store.answer = identity.issue, identity.check
        host = f"127.0.0.1:{service.port}"
        setenv(dict.fromkeys(("AWS_METADATA_ENDPOINT", "AZURE_MSI_ENDPOINT"), f"http://{host}"))
        setenv(dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_IP"), host))
        setenv({"GOOGLE_BASE_URL": place.server.endpoint})
        # Look-ups are switched on only now that each of their addresses is the mock's.
        for name in ("AWS_EC2_METADATA_DISABLED", "NO_GCE_CHECK", "GOOGLE_SERVICE_ACCOUNT_KEY"):
            monkeypatch.delenv(name)

        dataset = place.open()
        first = digest([dataset[0]])
        identity.wait_for_expiry()
        assert first + digest([dataset[1]]) == digest(sp.open(local))[:2]

        identity.is_up = False
        identity.wait_for_expiry()
        with pytest.raises(sp.StorageError, match="signing in failed") as caught:
            dataset[2]
    assert_hidden("dummy-token", str(caught.value))
