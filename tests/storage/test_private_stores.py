"""Stores inside a company: their certificates, their proxies, and where they differ from S3."""

import itertools
import re
import subprocess
from urllib.parse import parse_qsl
from xml.sax.saxutils import escape

import pytest

import shardpack as sp
from support.backends import assert_same_files
from support.certificates import certificate, speak_tls
from support.cli import shardpack, skips
from support.digests import digest
from support.images import png
from support.relay import Reply, relay_to
from support.services import s3_at
from support.trees import class_tree, read_tree, write_tree

HOST = "127.0.0.1"
BUNDLE_VARIABLES = ("AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")


@pytest.fixture
def local(packed):
    return packed(class_tree())


@pytest.fixture
def behind_tls(places, relayed, local, monkeypatch):
    """`behind_tls(certificate)` gives a dataset on an S3 that shows it, and that server's URL."""
    for name in BUNDLE_VARIABLES:
        monkeypatch.delenv(name, raising=False)

    def start(shown):
        place, relay = relayed(places.new("s3", read_tree(local)))
        speak_tls(relay, shown)
        endpoint = f"https://{HOST}:{relay.port}"
        return place.given(aws_endpoint=endpoint), endpoint

    return start


@pytest.fixture
def authority(tmp_path):
    (tmp_path / "authorities").mkdir()
    return certificate(tmp_path / "authorities/company.pem", "company")


@pytest.fixture
def signed(behind_tls, authority, tmp_path):
    """A dataset on a server whose certificate is signed by `authority`."""
    return behind_tls(certificate(tmp_path / "server.pem", "server", [HOST], authority))[0]


@pytest.mark.parametrize("variable", BUNDLE_VARIABLES)
def test_a_variable_names_a_ca_bundle(signed, authority, local, monkeypatch, variable):
    monkeypatch.setenv(variable, str(authority.path))
    assert digest(signed.open()) == digest(sp.open(local))


def test_a_profile_names_a_ca_bundle(signed, authority, local, monkeypatch, tmp_path):
    (tmp_path / "config").write_text(f"[default]\nca_bundle = {authority.path}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    assert digest(signed.open()) == digest(sp.open(local))


def test_a_ca_bundle_may_be_a_folder(signed, authority, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(authority.path.parent))
    assert len(signed.open()) == len(class_tree())


def test_the_option_for_a_proxy_s_authority_is_trusted_alone(signed, authority):
    place = signed.given(proxy_ca_certificate=authority.path.read_text(), disable_system_certificates="true")
    assert len(place.open()) == len(class_tree())


def test_a_lost_bundle_matters_only_where_the_system_does_not_trust_the_server(
    signed, authority, monkeypatch, tmp_path
):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "lost.pem"))
    message = shardpack("inspect", signed.url, *signed.flags, expect=3).stderr
    assert re.search(r"lost\.pem: the CA bundle is left out", message)
    assert re.search("UnknownIssuer.*REQUESTS_CA_BUNDLE", message)
    monkeypatch.setenv("SSL_CERT_DIR", str(authority.path.parent))
    assert shardpack("inspect", signed.url, *signed.flags).stderr == ""


@pytest.mark.parametrize(
    ("common_name", "hosts", "days", "is_listed", "refusal"),
    [
        ("store", [HOST], 1, True, None),
        (HOST, [], 1, True, None),
        ("store", [HOST], 1, False, "UnknownIssuer.*REQUESTS_CA_BUNDLE"),
        ("store", [HOST], -1, True, "expired"),
        (f"{HOST}0", [], 1, True, "not valid for name"),
        (HOST, ["store.example"], 1, True, "not valid for name"),
    ],
)
def test_a_self_signed_certificate_is_trusted_where_curl_trusts_it(
    behind_tls, monkeypatch, tmp_path, common_name, hosts, days, is_listed, refusal
):
    shown = certificate(tmp_path / "shown.pem", common_name, hosts, days=days)
    listed = shown if is_listed else certificate(tmp_path / "same-name.pem", common_name, hosts)
    place, endpoint = behind_tls(shown)
    monkeypatch.setenv("CURL_CA_BUNDLE", str(listed.path))
    by_curl = subprocess.run(["curl", "--silent", endpoint], capture_output=True)
    assert (by_curl.returncode == 0) == (refusal is None)
    if refusal is None:
        assert len(place.open()) == len(class_tree())
    else:
        with pytest.raises(sp.StorageError, match=refusal):
            place.open()


def test_a_store_that_matches_etags_only_without_quotes_takes_an_append(places, relayed, source):
    place, relay = relayed(places.new("s3"))
    relay.answer = lambda request: Reply(412) if '"' in request.headers.get("If-Match", "") else None
    sp.pack(write_tree(source, class_tree()), place.url, storage_options=place.options)
    sp.pack(
        write_tree(source, {"cat/new.png": png(99)}), place.url, append=True, storage_options=place.options
    )
    assert len(place.open()) == len(class_tree()) + 1


def test_a_manifest_that_has_changed_is_not_offered_an_etag_without_quotes(places, relayed, source):
    direct = places.new("s3")
    place, relay = relayed(direct)
    sp.pack(write_tree(source, class_tree()), place.url, storage_options=place.options)
    theirs = {"manifest.json": direct.read()["manifest.json"] + b"\n"}

    def change_first(request):
        if request.headers["If-Match"] and request.path.endswith("/manifest.json"):
            direct.write(theirs)

    relay.answer = change_first
    write_tree(source, {"cat/new.png": png(99)})
    shardpack("pack", source, place.url, "--append", *place.flags, expect=None)
    tags = [r.headers["If-Match"] for r in relay.requests if r.headers["If-Match"]]
    assert tags and all(tag.startswith('"') for tag in tags)


def completed_upload(request) -> str | None:
    found = re.search("uploadId=([^&]+)", request.target)
    return found[1] if found and request.method == "POST" else None


@pytest.mark.parametrize("conflicts", [1, 99])
def test_a_conflict_on_completing_an_upload_starts_a_new_one(places, relayed, noise, conflicts):
    place, relay = relayed(places.new("s3"))
    conflict = Reply(409, b"<Error><Code>ConditionalRequestConflict</Code></Error>")
    tries = itertools.count()
    relay.answer = lambda request: conflict if completed_upload(request) and next(tries) < conflicts else None
    if conflicts == 1:
        sp.pack(noise.parent / "source", place.url, storage_options=place.options)
        assert sp.validate(place.url, storage_options=place.options)["ok"]
    else:
        with pytest.raises(sp.StorageError, match=r"another request.*again"):
            sp.pack(noise.parent / "source", place.url, storage_options=place.options)
    uploads = [upload for upload in map(completed_upload, relay.requests) if upload]
    assert len(set(uploads)) == len(uploads) == min(conflicts + 1, 3)


ODD_KEYS = ["/top.png", "cat//a & b.png", "cat/../up.png", "cat/deep//more//2.png"]


@pytest.fixture(params=[1, 16], ids=["level by level", "whole folders"])
def odd_bucket(request):
    """A mock, since the emulators refuse or tidy such keys. Gives it, and its good keys."""
    good = [f"cat/{name}.png" for name in ("1", "a & %41")] + [f"c{n}/1.png" for n in range(request.param)]
    sizes = dict.fromkeys((f"data/{key}" for key in good + ODD_KEYS), len(png())) | {"data/cat//": 0}

    def answer(request):
        query = dict(parse_qsl(request.target.partition("?")[2]))
        if "list-type" not in query:
            return Reply(200, png()) if request.path.endswith(".png") else Reply(404)
        prefix, entries = query.get("prefix", ""), set()
        for key in (key for key in sizes if key.startswith(prefix)):
            folder, slash, _ = key.removeprefix(prefix).partition("/")
            if slash and "delimiter" in query:
                entries.add(f"<CommonPrefixes><Prefix>{escape(prefix + folder)}/</Prefix></CommonPrefixes>")
            else:
                facts = f"<Size>{sizes[key]}</Size><LastModified>2026-01-01T00:00:00Z</LastModified>"
                entries.add(f"<Contents><Key>{escape(key)}</Key>{facts}</Contents>")
        return Reply(200, f"<ListBucketResult>{''.join(sorted(entries))}</ListBucketResult>".encode())

    with relay_to(None) as mock:
        mock.answer = answer
        yield s3_at(mock.port), good


def test_keys_that_are_no_paths_are_reported_alone(odd_bucket, dest):
    server, good = odd_bucket
    url = f"{server.url}/data"
    message = shardpack("pack", url, dest, *server.flags, expect=1).stderr
    assert all(key in message for key in ODD_KEYS)
    report = sp.pack(url, dest, skip_bad=True, storage_options=server.options)
    assert sorted(skip["path"] for skip in report["skipped"]) == sorted(ODD_KEYS)
    assert len(sp.open(dest)) == len(good)


@pytest.mark.parametrize(
    "patterns",
    [{"exclude": ["top.png", "cat//*", "up.png", "cat/deep"]}, {"include": ["1.png", "*41.png"]}],
    ids=["exclude", "include"],
)
def test_keys_that_are_no_paths_can_be_left_out(odd_bucket, dest, patterns):
    server, good = odd_bucket
    report = sp.pack(f"{server.url}/data", dest, storage_options=server.options, **patterns)
    assert "matches no image" not in str(report["warnings"])
    assert len(sp.open(dest)) == len(good)


def test_a_key_with_two_slashes_is_reported_on_azure_too(places, local, dest):
    place = places.new("azure", class_tree() | {"cat//odd.png": png()})
    report = sp.pack(place.url, dest, skip_bad=True, storage_options=place.options)
    assert [skip["path"] for skip in report["skipped"]] == ["cat//odd.png"]
    shard = "train-000000.tar"
    assert_same_files({shard: read_tree(dest)[shard]}, {shard: read_tree(local)[shard]})


def test_a_broken_link_can_be_left_out_like_such_a_key(source, dest):
    (write_tree(source, class_tree()) / "cat/lost.png").symlink_to("nowhere")
    report = sp.pack(source, dest, exclude=["lost.png"])
    assert skips(report) == {"cat/lost.png": "excluded"}
