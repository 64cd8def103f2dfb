"""Every way in which google-auth and gcloud sign in, against stand-ins that google-auth accepts."""

import importlib
import json
import multiprocessing
import os
import time
from dataclasses import replace
from urllib.parse import quote_plus

import pytest
from google.auth import _cloud_sdk, default
from google.auth.compute_engine import _metadata
from google.auth.transport.requests import AuthorizedSession
from google.oauth2.credentials import Credentials
from stand_ins.google_cloud import (
    CLIENT,
    REFRESH_TOKEN,
    ROBOT,
    SCOPE,
    SUBJECT_TOKEN,
    TARGET,
    TOKEN_TYPE,
    GoogleCloud,
    json_reply,
)

import shardpack as sp
from support.digests import digest, epoch
from support.relay import Reply, relay_to
from support.services import wait_until
from support.trees import class_tree, read_tree

URL = "gs://bucket/data"
SECONDS = float(os.environ.get("SIGN_IN_SECONDS", "3.5"))
# Whom the store takes the reader for.
WAYS = {
    "service account": ROBOT,
    "user": "user",
    "workforce user": "user",
    "external file": "external",
    "external url": "external",
    "external executable": "external",
    "external aws": "external",
    "external aws keys": "external",
    "external workforce": "external",
    "external workforce client": "external",
    "external impersonating": TARGET,
    "impersonated by user": TARGET,
    "impersonated by service account": TARGET,
    "impersonated by workforce user": TARGET,
    "metadata": "machine",
    "gcloud": "gcloud",
}


@pytest.fixture
def local(packed):
    return packed(class_tree())


@pytest.fixture
def cloud(local, tmp_path, monkeypatch):
    """The stand-in. `cloud.sign_in(way)` sets the variables, and there are no other credentials."""
    for name in list(os.environ):
        if name.startswith(("GOOGLE_", "CLOUDSDK_", "AWS_", "APPDATA", "STORAGE_EMULATOR_HOST")):
            monkeypatch.delenv(name)
    (tmp_path / "home").mkdir()
    with relay_to(None) as relay:
        cloud = GoogleCloud(relay, tmp_path / "home", read_tree(local))

        def sign_in(way):
            for name, value in cloud.environment(way).items():
                monkeypatch.setenv(name, value)

        cloud.sign_in = sign_in
        yield cloud


def readers(cloud, **options) -> set:
    """Whom the store takes us for, and which project pays."""
    cloud.readers.clear()
    assert len(digest(sp.open(URL, storage_options=options))) == len(class_tree())
    return cloud.readers


def read_with_sdk(way: str) -> None:
    # It reads the metadata server's address when it is imported.
    importlib.reload(_metadata)
    if way == "gcloud":
        credentials = Credentials(_cloud_sdk.get_auth_access_token())
    else:
        credentials, _ = default([SCOPE])
    manifest = URL.replace("gs://", "https://storage.googleapis.com/") + "/manifest.json"
    AuthorizedSession(credentials).get(manifest).raise_for_status()


def sdk_readers(cloud, way: str) -> set:
    """It runs in a child, so that none of its threads outlives the stand-in."""
    cloud.readers.clear()
    child = multiprocessing.get_context("fork").Process(target=read_with_sdk, args=[way])
    child.start()
    child.join()
    assert child.exitcode == 0
    return cloud.readers


def failure(**options) -> str:
    with pytest.raises((sp.StorageError, ValueError)) as caught:
        sp.open(URL, storage_options=options)
    message = str(caught.value)
    assert not any(
        s in message for s in (REFRESH_TOKEN, SUBJECT_TOKEN, CLIENT["client_secret"], "dummy-token")
    )
    return message


@pytest.mark.parametrize("way", WAYS)
def test_we_sign_in_as_google_auth_does(cloud, way):
    cloud.sign_in(way)
    assert sdk_readers(cloud, way) == {(WAYS[way], None)}
    assert readers(cloud) == {(WAYS[way], None)}


def test_the_sources_are_asked_in_google_auth_s_order(cloud, monkeypatch, tmp_path):
    for way in ("gcloud", "metadata", "user"):
        cloud.sign_in(way)
        assert readers(cloud) == {(WAYS[way], None)}
    for name, way in (("variable", "external file"), ("option", "service account")):
        (tmp_path / name).write_text(json.dumps(cloud.credentials(way)))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "variable"))
    assert readers(cloud) == {("external", None)}
    for option in ("application_credentials", "service_account"):
        assert readers(cloud, **{option: str(tmp_path / "option")}) == {(ROBOT, None)}


@pytest.mark.parametrize("status", [400, 404])
def test_another_cloud_s_metadata_service_leaves_the_turn_to_gcloud(cloud, status):
    cloud.sign_in("metadata")
    cloud.sign_in("gcloud")
    cloud.relay.answer = lambda r: Reply(status) if "computeMetadata" in r.path else cloud.answer(r)
    assert readers(cloud) == {("gcloud", None)}


def test_a_metadata_server_that_is_slow_to_start_is_waited_for(cloud):
    cloud.sign_in("metadata")
    hiccups = [Reply(503), Reply(200, b"{}", cut_at=1), Reply(429)]
    cloud.relay.answer = lambda r: hiccups.pop() if hiccups and "token" in r.path else cloud.answer(r)
    assert readers(cloud) == {("machine", None)}


@pytest.mark.parametrize("way", ["metadata", "external url", "external aws"])
@pytest.mark.parametrize("setting", ["HTTP_PROXY", "proxy_url"])
def test_metadata_requests_go_past_the_proxy(cloud, monkeypatch, way, setting):
    cloud.sign_in(way)
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name)
    for name in ("HTTP_PROXY", "http_proxy"):
        monkeypatch.setenv(name, cloud.url if setting == "HTTP_PROXY" else "")
    options = {"proxy_url": cloud.url} if setting == "proxy_url" else {}
    assert readers(cloud, base_url="http://storage.googleapis.com", **options) == {(WAYS[way], None)}
    # A request to a proxy names the whole URL.
    proxied = {r.headers["Host"] for r in cloud.relay.requests if r.target.startswith("http:")}
    assert proxied == {"storage.googleapis.com"}


@pytest.mark.parametrize("variable", [None, "other-project"])
def test_the_quota_project_is_that_of_google_auth(cloud, monkeypatch, variable):
    cloud.sign_in("user")
    cloud.log_in(cloud.credentials("user") | {"quota_project_id": "my-project"})
    if variable:
        monkeypatch.setenv("GOOGLE_CLOUD_QUOTA_PROJECT", variable)
    assert sdk_readers(cloud, "user") == {("user", variable or "my-project")}
    assert readers(cloud) == {("user", variable or "my-project")}
    cloud.is_public = True
    assert readers(cloud, skip_signature="true") == {(None, None)}


def test_a_quota_project_that_is_refused_is_left_out(cloud):
    cloud.sign_in("user")
    cloud.log_in(cloud.credentials("user") | {"quota_project_id": "my-project"})
    refusal = Reply(403, b"<Error><Code>UserProjectAccessDenied</Code></Error>")
    cloud.relay.answer = lambda r: refusal if r.headers["x-goog-user-project"] else cloud.answer(r)
    with pytest.warns(RuntimeWarning, match="quota project my-project was refused"):
        assert readers(cloud) == {("user", None)}


@pytest.mark.parametrize("way", ["external file", "impersonated by user", "user", "gcloud"])
def test_an_identity_that_is_refused_leaves_public_buckets_open(cloud, way):
    cloud.sign_in(way)
    cloud.refuses_everyone = True
    assert ("gcloud failed" if way == "gcloud" else "the account is disabled") in failure()
    cloud.is_public = True
    assert readers(cloud) == {(None, None)}
    cloud.refuses_everyone = False
    assert readers(cloud, skip_signature="true") == {(None, None)}
    assert cloud.tokens == {}


def test_without_any_identity_each_source_is_listed(cloud):
    cloud.sign_in("user")
    cloud.log_in({}).unlink()
    message = failure()
    assert "application_default_credentials.json: it does not exist" in message
    assert "gcloud auth login: nobody has logged in" in message


@pytest.mark.parametrize(
    ("way", "change", "words"),
    [
        ("user", {"type": "gdch_service_account"}, '"gdch_service_account" is not supported'),
        ("user", {"type": "external_account"}, "lacks the field `audience`"),
        ("user", {"client_secret": [CLIENT["client_secret"]]}, "wrong form"),
        ("service account", {"private_key": REFRESH_TOKEN}, "RSA private_key"),
        ("external file", {"credential_source": {"certificate": {}}}, "no file, url, executable or AWS"),
        ("external file", {"credential_source": {"file": "/absent"}}, "/absent cannot be read"),
        ("external file", {"credential_source": {"executable": {"command": "true"}}}, "ALLOW_EXECUTABLES=1"),
        (
            "external executable",
            {"credential_source": {"executable": {"command": "absent"}}},
            "not installed",
        ),
    ],
)
def test_a_file_that_cannot_be_used_is_explained_and_spares_public_buckets(cloud, way, change, words):
    cloud.sign_in(way)
    cloud.log_in(cloud.credentials(way) | change)
    assert words in failure()
    cloud.is_public = True
    assert readers(cloud) == readers(cloud, skip_signature="true") == {(None, None)}


def test_a_named_file_must_exist_unless_nothing_is_signed(cloud, monkeypatch):
    cloud.sign_in("user")
    cloud.is_public = True
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", json.dumps(cloud.credentials("user")))
    assert "GOOGLE_APPLICATION_CREDENTIALS" in failure()
    assert readers(cloud, skip_signature="true") == {(None, None)}


def test_a_secret_that_a_service_repeats_is_not_shown(cloud):
    cloud.sign_in("user")
    refusal = json_reply({"error_description": f"{REFRESH_TOKEN} is revoked"}, 400)
    cloud.relay.answer = lambda r: refusal if r.path == "/token" else cloud.answer(r)
    assert "<hidden> is revoked" in failure()


@pytest.mark.parametrize("seconds_left", [60, -60])
def test_an_executable_s_output_file_is_used_until_it_expires(cloud, tmp_path, seconds_left):
    cloud.sign_in("external executable")
    kept = {"version": 1, "success": True, "token_type": f"{TOKEN_TYPE}id_token", "id_token": SUBJECT_TOKEN}
    (tmp_path / "kept").write_text(json.dumps(kept | {"expiration_time": int(time.time()) + seconds_left}))
    source = {"executable": {"command": "false", "output_file": str(tmp_path / "kept")}}
    cloud.log_in(cloud.credentials("external executable") | {"credential_source": source})
    if seconds_left > 0:
        assert readers(cloud) == {("external", None)}
    else:
        assert "false failed" in failure()


def test_a_refresh_token_that_the_service_replaces_is_not_sent_again(cloud):
    cloud.sign_in("workforce user")
    cloud.token_seconds = 1
    original, sent = f"grant_type=refresh_token&refresh_token={quote_plus(REFRESH_TOKEN)}".encode(), []

    def rotate(request):
        if request.path != "/v1/oauthtoken":
            return cloud.answer(request)
        sent.append(request.body)
        granted = json.loads(cloud.answer(replace(request, body=original)).body)
        return json_reply(granted | {"refresh_token": "next"})

    cloud.relay.answer = rotate
    dataset = sp.open(URL)
    wait_until(lambda: dataset[0] and len(sent) > 1, "the token was not renewed")
    assert sent[:2] == [original, b"grant_type=refresh_token&refresh_token=next"]


@pytest.mark.parametrize("way", ["external impersonating", "metadata"])
def test_forked_workers_read_on_while_one_renewal_in_three_fails(cloud, local, way):
    cloud.sign_in(way)
    cloud.token_seconds, cloud.fails_one_in_three = 2, True
    dataset, expected = sp.open(URL), epoch(sp.open(local))
    end = time.monotonic() + SECONDS

    def train():
        while time.monotonic() < end:
            assert epoch(dataset) == expected
            time.sleep(0.1)

    workers = [multiprocessing.get_context("fork").Process(target=train) for _ in range(2)]
    for worker in workers:
        worker.start()
    train()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0, 0]
    assert cloud.readers == {(WAYS[way], None)}
    assert sum(who == WAYS[way] for who, _, _ in cloud.tokens.values()) > 3
