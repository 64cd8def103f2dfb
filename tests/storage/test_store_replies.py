"""Replies that real stores and CDNs give and the emulators do not, played by a relay."""

import gzip
import itertools
import re
import time
from dataclasses import replace
from email.utils import formatdate

import pytest

import shardpack as sp
from support.backends import STORES, assert_same_files
from support.cli import shardpack
from support.digests import digest
from support.images import png
from support.relay import Reply, relay_to
from support.services import s3_at
from support.trees import class_tree, read_tree

TREE = class_tree()


def refusal(status: int, code: str) -> Reply:
    return Reply(status, f"\n\n<Error><Code>{code}</Code><Message>No.</Message></Error>".encode())


def completes_upload(request) -> bool:
    return "comp=blocklist" in request.target or (request.method == "POST" and "uploadId=" in request.target)


def with_headers(relay, headers: dict[str, str], end: str = ""):
    """An answer that adds headers to the files whose names end so."""

    def answer(request):
        if request.path.endswith(end) and "list" not in request.target:
            reply = relay.forward(request)
            return replace(reply, headers=reply.headers | headers)

    return answer


@pytest.fixture
def local(packed):
    return packed(TREE)


@pytest.fixture
def pack_in_parts(noise):
    """Packs one shard that is too large for a single request."""
    return lambda place: sp.pack(noise.parent / "source", place.url, storage_options=place.options)


@pytest.mark.parametrize(
    ("kind", "status", "code", "words"),
    [
        ("s3", 403, "InvalidObjectState", "archived.*restore"),
        ("azure", 409, "BlobArchived", "archived.*restore"),
        ("s3", 400, "ExpiredToken", "expired"),
        ("azure", 403, "AuthenticationFailed", "expired"),
        ("s3", 403, "RequestTimeTooSkewed", "set the clock"),
    ],
)
def test_a_refusal_that_can_be_mended_stops_a_pack_that_skips_bad_files(
    places, relayed, dest, kind, status, code, words
):
    place, relay = relayed(places.new(kind, TREE))
    relay.answer = lambda request: refusal(status, code) if request.path.endswith("cat/1.png") else None
    with pytest.raises(sp.StorageError, match=rf"cat/1\.png.*{words}"):
        sp.pack(place.url, dest, skip_bad=True, storage_options=place.options)
    assert not (dest / "manifest.json").exists()


def test_a_denial_says_that_the_file_may_be_missing(places, relayed):
    place, relay = relayed(places.new("s3"))
    relay.answer = lambda request: refusal(403, "AccessDenied")
    with pytest.raises(sp.StorageError, match="right to list the bucket, a missing file"):
        place.open()


@pytest.mark.parametrize(
    ("status", "code", "words"),
    [(501, "NotImplemented", "lacks conditional writes"), (507, "XMinioStorageFull", "free some space")],
)
def test_a_write_that_will_never_succeed_is_not_repeated(places, relayed, local, status, code, words):
    place, relay = relayed(places.new("s3"))
    relay.answer = lambda request: refusal(status, code) if request.method == "PUT" else None
    with pytest.raises(sp.StorageError, match=words):
        sp.pack(local.parent / "source", place.url, storage_options=place.options)
    assert sum(request.method == "PUT" for request in relay.requests) == 1


@pytest.mark.parametrize("form", ["seconds", "date"])
def test_retry_after_is_obeyed(places, relayed, local, form):
    place, relay = relayed(places.new("http", read_tree(local)))

    def busy_once(request):
        if len(relay.requests) == 1:
            when = "1" if form == "seconds" else formatdate(time.time() + 3, usegmt=True)
            return Reply(429, headers={"Retry-After": when})

    relay.answer = busy_once
    place.open()
    assert relay.requests[1].time - relay.requests[0].time >= 1


def test_a_redirect_that_loses_the_signature_is_named(places, relayed, local):
    direct = places.new("s3", read_tree(local))
    place, relay = relayed(direct)
    relay.answer = lambda request: Reply(307, headers={"Location": direct.server.endpoint + request.target})
    with pytest.raises(sp.StorageError, match=f"redirected to {direct.server.endpoint}"):
        place.open()


def test_a_bucket_in_another_region_is_followed_there(places, relayed, local):
    place, relay = relayed(places.new("s3", read_tree(local)).given(aws_region="eu-west-1"))
    moved = Reply(301, headers={"x-amz-bucket-region": "us-east-1"})
    relay.answer = lambda request: moved if "eu-west-1" in request.headers["Authorization"] else None
    assert digest(place.open()) == digest(sp.open(local))


@pytest.mark.parametrize("code", ["InternalError", "ServiceUnavailable"])
def test_an_error_in_the_body_of_a_success_is_retried(places, relayed, pack_in_parts, code):
    place, relay = relayed(places.new("s3"))
    tries = itertools.count()
    relay.answer = lambda r: refusal(200, code) if completes_upload(r) and next(tries) == 0 else None
    pack_in_parts(place)
    assert next(tries) == 2 and sp.validate(place.url, storage_options=place.options)["ok"]


@pytest.mark.parametrize(
    ("kind", "status", "code"), [("s3", 404, "NoSuchUpload"), ("azure", 400, "InvalidBlockList")]
)
class TestPartsThatAreGone:
    def test_after_a_lost_reply_they_were_our_own(self, places, relayed, pack_in_parts, kind, status, code):
        place, relay = relayed(places.new(kind))
        tries = itertools.count()

        def lose_first_reply(request):
            if completes_upload(request):
                return refusal(status, code) if next(tries) else replace(relay.forward(request), status=503)

        relay.answer = lose_first_reply
        pack_in_parts(place)
        assert next(tries) == 2 and sp.validate(place.url, storage_options=place.options)["ok"]

    def test_otherwise_the_storage_has_failed(self, places, relayed, pack_in_parts, kind, status, code):
        place, relay = relayed(places.new(kind))
        relay.answer = lambda request: refusal(status, code) if completes_upload(request) else None
        with pytest.raises(sp.StorageError, match=r"discarded the parts.*again"):
            pack_in_parts(place)


def test_looking_for_unfinished_uploads_says_who_pays(places, relayed, local):
    place, relay = relayed(places.new("s3").given(aws_request_payer="true"))
    relay.answer = lambda r: Reply(400) if r.method == "PUT" and r.path.endswith("tar") else None
    shardpack("pack", local.parent / "source", place.url, *place.flags, expect=3)
    relay.answer = lambda request: None
    shardpack("pack", local.parent / "source", place.url, *place.flags)
    assert {r.headers["x-amz-request-payer"] for r in relay.requests if "uploads" in r.target} == {
        "requester"
    }


def test_a_folder_of_a_hierarchical_namespace_is_removed_after_the_commit(places, relayed, local):
    direct = places.new("azure")
    place, relay = relayed(direct)
    folder = Reply(200, headers={"x-ms-resource-type": "directory", "x-ms-meta-hdi_isfolder": "true"})
    relay.answer = lambda request: folder if request.path.endswith("/.work") else None
    sp.pack(local.parent / "source", place.url, storage_options=place.options)
    assert_same_files(direct.read(), read_tree(local))
    assert [r.method for r in relay.requests if r.path.endswith("/.work")][-1] == "DELETE"


def listing(*keys: str, folders=(), more: str = "") -> Reply:
    """A page of objects that each have the size of `png()`."""
    facts = f"<Size>{len(png())}</Size><LastModified>2026-01-01T00:00:00Z</LastModified>"
    entries = [f"<Contents><Key>{key}</Key>{facts}</Contents>" for key in keys]
    entries += [f"<CommonPrefixes><Prefix>{folder}</Prefix></CommonPrefixes>" for folder in folders]
    return Reply(200, f"<ListBucketResult>{''.join(entries)}{more}</ListBucketResult>".encode())


@pytest.fixture
def pack_listed(dest):
    """Packs a mock bucket that is listed in these pages, and gives the keys."""

    def run(pages) -> list[str]:
        def answer(request):
            if "list-type" in request.target:
                return pages(request.target)
            return Reply(200, png()) if request.path.endswith(".png") else Reply(404)

        with relay_to(None) as mock:
            mock.answer, server = answer, s3_at(mock.port)
            assert sp.pack(server.url, dest, no_labels=True, storage_options=server.options)["skipped"] == []
        return sorted(sample.key for sample in sp.open(dest))

    return run


def test_a_listing_goes_on_past_empty_pages_and_need_not_be_sorted(pack_listed):
    def pages(target):
        number = int(re.search(r"continuation-token=(\d)|$", target)[1] or 0)
        more = f"<IsTruncated>true</IsTruncated><NextContinuationToken>{number + 1}</NextContinuationToken>"
        return listing(*[(), ("c.png", "a.png"), (), ("b.png",)][number], more=more * (number < 3))

    assert pack_listed(pages) == ["a", "b", "c"]


def test_a_listing_that_is_cut_short_without_a_token_is_refused(pack_listed):
    with pytest.raises(sp.StorageError, match="ListObjectsV2"):
        pack_listed(lambda target: listing("a.png", more="<IsTruncated>true</IsTruncated>"))


def test_names_that_start_with_a_slash_are_not_left_out_in_silence(pack_listed):
    with pytest.warns(RuntimeWarning, match="names start with /"):
        assert pack_listed(lambda target: listing("a.png", folders=["/"])) == ["a"]


def test_a_folder_marker_with_content_is_no_file(pack_listed):
    def pages(target):
        if found := re.search(r"prefix=(\d+)", target):
            return listing(f"{found[1]}/in/", f"{found[1]}/in/a.png")
        # With this many folders, each is listed whole.
        return listing(folders=[f"{n}/" for n in range(16)])

    assert len(pack_listed(pages)) == 16


@pytest.mark.parametrize("kind", STORES)
def test_metadata_that_is_not_ascii_does_no_harm(places, relayed, local, kind):
    place, relay = relayed(places.new(kind, read_tree(local)))
    names = ("Content-Disposition", "x-amz-meta-author", "x-ms-meta-author")
    relay.answer = with_headers(relay, dict.fromkeys(names, "café"))
    assert digest(place.open()) == digest(sp.open(local))


@pytest.mark.parametrize("header", ["Content-Encoding", "x-goog-stored-content-encoding"])
def test_a_file_that_was_compressed_on_upload_is_not_packed_so(places, relayed, dest, header):
    place, relay = relayed(places.new("s3", TREE | {"cat/1.txt": gzip.compress(b"a caption")}))
    relay.answer = with_headers(relay, {header: "gzip"}, ".txt")
    with pytest.raises(sp.StorageError, match=r"cat/1\.txt.*Content-Encoding gzip"):
        sp.pack(place.url, dest, storage_options=place.options)


@pytest.mark.parametrize(("encoding", "name"), [("gzip", "a.tar.gz"), ("aws-chunked", "a.tar")])
def test_an_encoding_that_changes_nothing_is_let_through(places, relayed, local, dest, encoding, name):
    shard = (local / "train-000000.tar").read_bytes()
    place, relay = relayed(places.new("s3", {name: gzip.compress(shard) if encoding == "gzip" else shard}))
    relay.answer = with_headers(relay, {"Content-Encoding": encoding}, name)
    shardpack("convert", place.url, dest, *place.flags)
    assert len(sp.open(dest)) == len(TREE)


def test_a_web_server_is_asked_not_to_compress(places, relayed, local):
    place, relay = relayed(places.new("http", read_tree(local)))
    place.open()[0]
    assert {request.headers["Accept-Encoding"] for request in relay.requests} == {"identity"}


@pytest.mark.parametrize("status", [403, 405])
def test_a_web_server_that_allows_only_get_still_tells_sizes(places, relayed, local, status):
    place, relay = relayed(places.new("http", read_tree(local)))
    relay.answer = lambda request: Reply(status) if request.method == "HEAD" else None
    assert sp.validate(place.url, quick=True)["ok"]
    assert any(request.method == "HEAD" for request in relay.requests)


def test_a_body_that_is_cut_after_its_last_byte_is_whole(places, relayed, local):
    place, relay = relayed(places.new("http", read_tree(local)))

    def promise_more(request):
        if request.reads_shard:
            reply = relay.forward(request)
            longer = {"Content-Length": str(len(reply.body) + 1)}
            return replace(reply, headers=reply.headers | longer, cut_at=len(reply.body))

    relay.answer = promise_more
    assert digest([place.open()[1]]) == digest([sp.open(local)[1]])
