"""Datasets on the Hugging Face Hub, and a bearer token for a web server."""

import base64
import json
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import shardpack as sp
from sign_in.stand_ins.hub import NAME, Hub, Reply, file_reply, serving
from support.cli import TIMEOUT_SECONDS, shardpack, started
from support.digests import digest, epoch
from support.foreign_shards import labelled, samples_of, shard_of, tar_of, three_shards
from support.images import png
from support.services import wait_until
from support.trees import class_tree, pngs, read_tree, write_tree

URL = f"hf://datasets/{NAME}"
SECONDS = float(os.environ.get("SIGN_IN_SECONDS", "3"))

LIBRARY_CHECK = """
import sys
import huggingface_hub as hf
from huggingface_hub import errors
from huggingface_hub.utils import parse_ratelimit_headers

name, sha, stranger = sys.argv[1:]
api, files = hf.HfApi(), hf.HfFileSystem()

def refused(kind, path="a b/big.tar", repo=name, at=sha, token=None):
    try:
        hf.get_hf_file_metadata(hf.hf_hub_url(repo, path, repo_type="dataset", revision=at), token=token)
    except kind:
        return True

assert api.dataset_info(name, revision="refs/pr/1", expand=["sha"]).sha == sha
tree = list(api.list_repo_tree(name, repo_type="dataset", revision=sha, recursive=True))
assert [entry.path for entry in tree] == ["a b", "a b/big.tar", "a b/c", "a b/c/small.json", "top.txt"]
assert tree[1].lfs.size == 1024
assert [it.path for it in api.list_repo_tree(name, "a b/c", repo_type="dataset")] == ["a b/c/small.json"]
for path, content in ("a b/big.tar", bytes(range(256)) * 4), ("a b/c/small.json", b"{}"):
    with open(hf.hf_hub_download(name, path, repo_type="dataset", revision=sha), "rb") as file:
        assert file.read() == content
with files.open(f"hf://datasets/{name}@refs/pr/1/a b/big.tar", block_size=4) as file:
    file.seek(258)
    assert file.read(3) == bytes([2, 3, 4])
assert refused(errors.GatedRepoError, token=False) and refused(errors.GatedRepoError, token=stranger)
assert refused(errors.RepositoryNotFoundError, repo="owner/other", token=False)
assert refused(errors.RevisionNotFoundError, at="other") and refused(errors.EntryNotFoundError, path="other")
print("done", flush=True)
input()
try:
    api.dataset_info(name, revision="main")
except errors.HfHubHTTPError as error:
    limit = parse_ratelimit_headers(error.response.headers)
    print(limit.remaining, limit.reset_in_seconds, limit.window_seconds)
"""


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with Hub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.delenv("HF_TOKEN_PATH")
        yield hub
        assert not any(request.token for request in hub.file_requests)


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """Our own dataset of 200 samples in several shards."""
    root = tmp_path_factory.mktemp("hub")
    tree = {f"{'ab'[n % 2]}/{n}.png": png(n, (40, 40)) for n in range(200)}
    sp.pack(write_tree(root / "source", tree), root / "shards", shard_size="400kB", quiet=True)
    return root / "shards"


@pytest.fixture
def commit(hub, shards) -> str:
    return hub.commit(read_tree(shards))


def below(folder: str, tree):
    return {f"{folder}/{path}": content for path, content in tree.items()}


def save_token(path, token: str):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".new").write_text(f"{token}\n")
    path.with_suffix(".new").replace(path)


def shard_lookups(hub) -> Counter:
    return Counter(request.path for request in hub.requests_for(".tar"))


def test_the_stand_in_satisfies_the_hubs_own_library(hub, tmp_path, monkeypatch):
    files = {"a b/big.tar": bytes(range(256)) * 4, "a b/c/small.json": b"{}", "top.txt": b"top"}
    hub.commit(files)
    sha = hub.commit(files, "refs/pr/1")
    hub.access, hub.page_entries = "gated", 2
    save_token(tmp_path / "hf/token", hub.issue_token())
    monkeypatch.delenv("HF_HUB_OFFLINE")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    line = [sys.executable, "-c", LIBRARY_CHECK, NAME, sha, hub.issue_token(has_access=False)]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as library:
        assert library.stdout.readline() == "done\n"
        hub.limit_for(600)
        hub.stated_wait = 55
        assert library.communicate("\n", TIMEOUT_SECONDS)[0] == "0 55 300\n"
    assert any(request.range for request in hub.file_requests)


# Reading


def test_a_file_costs_one_request_to_the_hub_however_many_ranges_are_read(hub, shards, commit):
    hub.resolve_seconds = 0.1
    dataset, expected = sp.open(URL), digest(sp.open(shards))
    for lookups in 1, 2:
        with ThreadPoolExecutor(50) as threads:
            assert digest(threads.map(dataset.__getitem__, range(200))) == expected
        assert len(shard_lookups(hub)) > 1 and set(shard_lookups(hub).values()) == {lookups}
        hub.revoke_links()
    assert len(hub.file_requests) >= 400
    assert len(hub.requests_for("/revision/")) == 1
    assert len(hub.requests) <= 6 + 2 * len(shard_lookups(hub))


def test_the_hubs_own_download_url_is_read_in_the_same_way(hub, shards, commit, monkeypatch):
    hub.access = "private"
    monkeypatch.setenv("HF_TOKEN", hub.issue_token())
    dataset = sp.open(f"{hub.url}/datasets/{NAME}/resolve/main")
    hub.commit({"README.md": b"moved"})
    assert digest(dataset[n] for n in range(200)) == digest(sp.open(shards))
    assert set(shard_lookups(hub).values()) == {1}
    assert len(pickle.loads(pickle.dumps(dataset))) == 200


@pytest.mark.parametrize("branch", ["v1", "my/branch", "refs/pr/3", "refs/convert/parquet"])
def test_a_revision_is_read_and_listed(hub, shards, dest, branch):
    sha = hub.commit(below("a b/#1", read_tree(shards)) | below("loose", three_shards()), branch)
    revision = branch if branch.startswith("refs/") else branch.replace("/", "%2F")
    assert sp.open(f"{URL}@{revision}/a b/#1")[7].image == sp.open(shards)[7].image
    sp.index(f"{URL}@{revision}/loose", out=dest, quiet=True)
    assert json.loads((dest / "manifest.json").read_text())["shard_location"] == f"{URL}@{sha}/loose"


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_stay_on_the_commit_that_was_opened(hub, shards, commit, monkeypatch, start):
    hub.access = "private"
    token = hub.issue_token()
    monkeypatch.setenv("HF_TOKEN", token)
    dataset, expected = sp.open(URL), epoch(sp.open(shards))
    hub.commit({"README.md": b"moved"})
    assert token.encode() not in pickle.dumps((dataset, dataset[0])) and token not in repr(dataset)
    context = multiprocessing.get_context(start)
    # A forked worker inherits its arguments, and a spawned one gets them pickled.
    worker = context.Process(target=epoch, args=(dataset,))
    worker.start()
    try:
        assert epoch(dataset) == expected
        worker.join(TIMEOUT_SECONDS)
        assert worker.exitcode == 0
    finally:
        worker.kill()
    assert len(hub.requests_for("/revision/")) == 1
    assert all(commit in request.path for request in hub.requests[1:])


def read_until(end: float, dataset, expected):
    while time.monotonic() < end:
        assert epoch(dataset) == expected
        time.sleep(0.2)


def test_forked_workers_outlast_their_tokens_and_links(hub, shards, commit, tmp_path):
    hub.access, hub.link_seconds, hub.fails_one_renewal_in_three = "private", 1, True
    save_token(tmp_path / "hf/token", hub.issue_token(2))
    arguments = (time.monotonic() + SECONDS, sp.open(URL), epoch(sp.open(shards)))
    workers = [multiprocessing.get_context("fork").Process(target=read_until, args=arguments) for _ in "ab"]
    try:
        for worker in workers:
            worker.start()
        while any(worker.is_alive() for worker in workers) and time.monotonic() < arguments[0] + 60:
            save_token(tmp_path / "hf/token", hub.issue_token(2))
            time.sleep(0.2)
        assert [worker.exitcode for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    assert {401, 503} <= {request.status for request in hub.requests}
    assert 403 in {request.status for request in hub.file_requests}


# Commands


@pytest.mark.parametrize("path", ["", "/data", "/data/train-{000000..000002}.tar"])
def test_an_index_elsewhere_records_the_commit(hub, dest, path):
    hub.page_entries = 2
    sha = hub.commit(below("data", three_shards()) | {"README.md": b"text", ".gitattributes": b"*.tar"})
    sp.index(URL + path, out=dest, quiet=True)
    assert set(shard_lookups(hub).values()) == {1}
    location = json.loads((dest / "manifest.json").read_text())["shard_location"]
    assert location == f"{URL}@{sha}" + ("/data" if path else "")
    hub.commit({"data/train-000000.tar": shard_of(labelled([99]))})
    assert samples_of(dest) == labelled(range(12))


def test_convert_reads_shards(hub, dest):
    hub.commit(below("data", three_shards()))
    shardpack("convert", f"{URL}/data", dest)
    assert samples_of(dest) == labelled(range(12))


@pytest.mark.parametrize("command", ["inspect", "validate"])
def test_the_commands_that_check_take_a_dataset_or_bare_shards(hub, shards, command):
    hub.commit(below("ours", read_tree(shards)) | below("bare", three_shards()))
    for folder in "ours", "bare":
        assert ("200" if folder == "ours" else "12") in shardpack(command, f"{URL}/{folder}").text


def test_copy_downloads_a_dataset(shards, commit, dest):
    sp.copy(URL, dest, quiet=True)
    assert read_tree(dest) == read_tree(shards)


@pytest.mark.parametrize("path", ["images", "images.tar"])
def test_pack_takes_a_folder_of_several_pages_or_an_archive(hub, packed, dest, path):
    tree = class_tree(4, splits=("train", "val")) | pngs("train/cat/100% é?#+.png")
    hub.page_entries = 5
    hub.commit(below("images", tree) | below("images2", pngs("a/0.png")) | {"images.tar": tar_of(tree)})
    sp.pack(f"{URL}/{path}", dest, quiet=True)
    expected = packed(tree, quiet=True)
    for split in "train", "val":
        assert samples_of(dest, split) == samples_of(expected, split)
    assert len(hub.requests_for("/tree/")) == (5 if path == "images" else 0)


def test_writing_is_refused_without_a_request(hub, shards, source):
    write_tree(source, class_tree())
    for write in lambda: sp.pack(source, URL), lambda: sp.copy(shards, URL), lambda: sp.Writer(URL):
        with pytest.raises(sp.UsageError, match=r"hub can only be read.*hf upload"):
            write()
    assert not hub.requests


def test_an_index_beside_the_shards_is_refused_with_the_remedy(hub):
    hub.commit(three_shards())
    assert "pass --out" in shardpack("index", URL, expect=2).stderr


@pytest.mark.parametrize("rest", ["owner/model", "models/owner/model", "buckets/owner/name", "datasets/name"])
def test_other_forms_are_refused_with_the_right_one(hub, rest):
    with pytest.raises(sp.UsageError, match="hf://datasets/OWNER/NAME"):
        sp.open(f"hf://{rest}")
    assert not hub.requests


# Tokens and refusals


def test_the_token_is_looked_for_in_the_librarys_order(hub, commit, tmp_path, monkeypatch):
    def token_sent(**options):
        sp.open(URL, storage_options=options)
        return hub.requests[-1].token

    monkeypatch.delenv("HF_HOME")
    places = [
        ("HOME", str(tmp_path), ".cache/huggingface/token"),
        ("XDG_CACHE_HOME", str(tmp_path / "cache"), "cache/huggingface/token"),
        ("HF_HOME", "~/home", "home/token"),
        ("HF_TOKEN_PATH", str(tmp_path / "file"), "file"),
        ("HUGGING_FACE_HUB_TOKEN", None, None),
        ("HF_TOKEN", None, None),
    ]
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    for variable, value, file in places:
        token = hub.issue_token()
        monkeypatch.setenv(variable, value or token)
        if file:
            save_token(tmp_path / file, token)
        assert token_sent() == token, variable
    assert token_sent(skip_signature="true") is None
    for variable in "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN":
        monkeypatch.delenv(variable)
    # As PowerShell's `>` writes it.
    (tmp_path / "file").write_text(f"{token}\r\n", encoding="utf-16")
    assert token_sent() == token
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    assert token_sent() is None
    assert token_sent(bearer_token=token) == token


def test_a_public_dataset_opens_with_a_token_that_has_expired(hub, shards, commit, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", hub.issue_token(0))
    assert digest(sp.open(URL)) == digest(sp.open(shards))
    assert [request.status for request in hub.requests].count(401) == 1


@pytest.mark.parametrize(
    ("access", "token", "message"),
    [
        ("private", None, "private or does not exist.*no token could be read.*hf auth login"),
        ("private", {"seconds": 0}, "private or does not exist.*refused the token from HF_TOKEN"),
        ("private", {"has_access": False}, "private or does not exist.*the token from HF_TOKEN may read"),
        ("gated", None, f"is gated.*ask for access at http://127.0.0.1:.*/datasets/{NAME}.*hf auth login"),
        ("gated", {"has_access": False}, "is gated.*restricted.*the token from HF_TOKEN may read"),
    ],
)
def test_a_refusal_has_its_cause_and_remedy_and_skips_nothing(hub, dest, monkeypatch, access, token, message):
    hub.commit(class_tree() | three_shards())
    hub.access = access
    if token:
        monkeypatch.setenv("HF_TOKEN", hub.issue_token(**token))
    jobs = [
        lambda: sp.open(URL),
        lambda: sp.index(URL, out=dest, skip_bad=True, quiet=True),
        lambda: sp.pack(URL, dest, skip_bad=True, quiet=True),
    ]
    for job in jobs:
        with pytest.raises(sp.StorageError, match=message) as caught:
            job()
        assert URL in str(caught.value) and os.environ.get("HF_TOKEN", "no secret") not in str(caught.value)


def test_a_missing_revision_or_folder_is_named(hub, commit, dest):
    for revision in "v9", "0" * 40:
        with pytest.raises(sp.UsageError, match=f"{NAME} has no revision {revision}"):
            sp.open(f"{URL}@{revision}")
    for job in sp.open, lambda url: sp.pack(url, dest):
        with pytest.raises(sp.NotFoundError, match=f"{URL}/nothing"):
            job(f"{URL}/nothing")


def test_new_links_that_are_refused_end_the_read_and_are_not_shown(hub, commit):
    dataset = sp.open(URL)
    hub.link_seconds = 0
    with pytest.raises(sp.StorageError, match=r"\.tar.*the hub's link to the file was refused") as caught:
        dataset[0]
    assert "Signature" not in str(caught.value) and sum(shard_lookups(hub).values()) == 3


def test_a_mirror_may_redirect_everything_to_the_hub(hub, dest, monkeypatch):
    hub.commit(below("data", three_shards()))
    with serving(lambda request: Reply(308, {"Location": hub.url + request.target}), []) as mirror:
        monkeypatch.setenv("HF_ENDPOINT", mirror)
        shardpack("convert", f"{URL}/data", dest)
    assert samples_of(dest) == labelled(range(12))


def test_a_server_that_is_not_the_hub_is_named(monkeypatch):
    with serving(lambda _: Reply(200, {}, b"<html>"), []) as url:
        monkeypatch.setenv("HF_ENDPOINT", url)
        with pytest.raises(sp.StorageError, match="check HF_ENDPOINT"):
            sp.open(URL)


# Rate limits


def test_a_rate_limit_is_waited_out_beyond_the_retry_timeout(hub, shards, commit):
    dataset, expected = sp.open(URL, storage_options={"retry_timeout": "2s"}), digest(sp.open(shards))
    dataset[0]
    hub.limit_for(2.9)
    with pytest.warns(RuntimeWarning, match="rate limit") as warnings, ThreadPoolExecutor(50) as threads:
        later = threads.map(dataset.__getitem__, range(199, 150, -1))
        wait_until(lambda: 429 in {request.status for request in hub.requests}, "no request came")
        assert digest([dataset[1]]) == expected[1:2]
        assert hub.requests[-1].status == 429, "a link that is known needs no wait"
        assert digest(later) == expected[:150:-1]
    assert len(warnings) == 1
    assert [request.status for request in hub.requests].count(429) < len(shard_lookups(hub))


def test_a_rate_limit_that_never_ends_becomes_an_error(hub, commit):
    hub.limit_for(600)
    hub.stated_wait = 0
    assert "rate limit was still reached after 4 waits" in shardpack("inspect", URL, expect=3).stderr


def test_ctrl_c_ends_the_wait_for_a_rate_limit(hub, commit):
    hub.limit_for(300)
    with started("inspect", URL) as process:
        assert b"requests wait for" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(30) in (-signal.SIGINT, 128 + signal.SIGINT)
    assert len(hub.requests) == 1


# Other web servers


def test_a_bearer_token_goes_to_a_web_server_and_to_no_host_that_it_redirects_to(shards, monkeypatch):
    files, elsewhere = read_tree(shards), []
    monkeypatch.setenv("HF_TOKEN", "for the hub")

    def other_host(request):
        if not request.path.startswith("/moved/"):
            return Reply(302, {"Location": f"/moved{request.path}"})
        return file_reply(request, files[request.path.removeprefix("/moved/")], "tag")

    def own_host(request):
        if request.token != "right-token":
            return Reply(401, {"X-Error-Message": f"{request.token} is wrong"})
        if request.path.startswith("/old/"):
            return Reply(307, {"Location": request.path.removeprefix("/old")})
        return Reply(302, {"Location": other + request.path})

    with serving(other_host, elsewhere) as other, serving(own_host, []) as own:
        dataset = sp.open(f"{own}/old", storage_options={"bearer_token": "right-token"})
        assert digest(dataset) == digest(sp.open(shards))
        with pytest.raises(sp.StorageError, match=r"None is wrong.*bearer_token"):
            sp.open(own)
        with pytest.raises(sp.StorageError, match="<hidden> is wrong"):
            sp.open(own, storage_options={"bearer_token": "wrong-token"})
    assert elsewhere and not any(request.token for request in elsewhere)


def test_a_clouds_token_for_the_other_end_of_a_copy_reaches_no_web_server(shards):
    files, requests = read_tree(shards), []
    claims = base64.urlsafe_b64encode(b'{"aud": "https://storage.azure.com"}').decode().rstrip("=")
    with serving(lambda request: file_reply(request, files[request.path[1:]], "tag"), requests) as url:
        for token in "ya29.google", f"header.{claims}.signature":
            assert len(sp.open(url, storage_options={"bearer_token": token})) == len(sp.open(shards))
    assert requests and not any(request.token for request in requests)


def test_redirects_without_an_end_are_an_error():
    circle = serving(lambda request: Reply(302, {"Location": request.path}), [])
    with circle as url, pytest.raises(sp.StorageError, match="too many redirects"):
        sp.open(url)
