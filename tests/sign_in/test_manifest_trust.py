"""A manifest may be someone else's, so its `shard_location` cannot lead the user's credentials astray."""

import json
from pathlib import Path

import blake3
import pytest

import shardpack as sp
from sign_in.stand_ins.azure import GROUP, SUBSCRIPTION, WORKSPACE
from sign_in.stand_ins.hub import NAME, Hub
from sign_in.stand_ins.provider import SECRET, Issuer, azure_machine, new_token, token_store
from support import services
from support.cli import shardpack
from support.digests import digest
from support.foreign_shards import three_shards
from support.trees import read_tree, write_tree


@pytest.fixture
def index(tmp_path) -> Path:
    sp.index(write_tree(tmp_path / "shards", three_shards()), out=tmp_path / "index", quiet=True)
    return tmp_path / "index"


@pytest.fixture
def expected(index):
    return digest(sp.open(index))


@pytest.fixture
def home(index, expected):
    """The manifest's server."""
    with token_store(index) as store:
        yield store


@pytest.fixture
def other(index):
    """The shards' server."""
    with token_store(index.parent / "shards") as store:
        yield store


@pytest.fixture
def hub(monkeypatch):
    """A private hub, with the user's token for it in the environment."""
    with Hub() as hub:
        hub.access = "private"
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_TOKEN", hub.issue_token())
        yield hub


def name_shards(index: Path, location: str) -> None:
    """Writes the manifest anew, as its author could."""
    manifest = json.loads((index / "manifest.json").read_bytes())
    del manifest["fingerprint"]
    start = json.dumps(manifest | {"shard_location": location}).removesuffix("}") + ",\n  "
    fingerprint = blake3.blake3(start.encode()).hexdigest()
    (index / "manifest.json").write_text(f'{start}"fingerprint": "{fingerprint}"\n}}\n')


def assert_saw_no_secret(store) -> None:
    assert store.requests
    for request in store.requests:
        assert "secret" not in request.text.lower() and "authorization" not in request.text.lower()


@pytest.mark.parametrize("kind", ["disk", "web", "s3", "azure", "gcs"])
def test_another_web_server_gets_no_credentials(index, expected, home, other, kind, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", SECRET)
    other.is_public, token = True, new_token(3600)
    name_shards(index, other.url("web"))
    cloud = "s3" if kind in ("disk", "web") else kind
    location = {"disk": index, "web": f"{home.url('web')}?sig={token}"}.get(kind, home.url(cloud))
    options = home.options(cloud) | {"bearer_token": token}
    ds = sp.open(location, storage_options=options, credential_provider=Issuer(tmp_path / "log", cloud))
    assert digest(ds) == expected
    assert_saw_no_secret(other)


def test_the_hubs_token_stays_with_the_hub_that_has_the_manifest(index, expected, hub, other, tmp_path):
    other.is_public = True
    name_shards(index, f"{other.origin}/datasets/{NAME}/resolve/main/shards")
    hub.commit(read_tree(index))
    assert digest(sp.open(f"hf://datasets/{NAME}")) == expected
    assert_saw_no_secret(other)

    other.is_public = False
    name_shards(index, other.url("s3"))
    hub.commit(read_tree(index))
    access = {"storage_options": other.options(), "credential_provider": Issuer(tmp_path / "log")}
    assert digest(sp.open(f"hf://datasets/{NAME}", **access)) == expected
    assert not any("hf_" in request.text for request in other.requests)


@pytest.mark.parametrize("form", ["hf://datasets/{name}", "{hub}/datasets/{name}/resolve/main"])
def test_shards_on_the_hub_get_its_token_and_doctor_says_so(index, expected, hub, form, monkeypatch):
    hub.commit(three_shards())
    name_shards(index, form.format(name=NAME, hub=hub.url))
    assert shardpack("doctor", index, "--json").json["sign_in"] == {"source": "HF_TOKEN", "tried": []}
    monkeypatch.delenv("HF_TOKEN")
    assert digest(sp.open(index, storage_options={"bearer_token": hub.issue_token()})) == expected


def test_a_datastore_gets_a_token_only_in_azures_own_domains(index, expected, tmp_path):
    workspace = f"subscriptions/{SUBSCRIPTION}/resourcegroups/{GROUP}/workspaces/{WORKSPACE}"
    name_shards(index, f"azureml://{workspace}/datastores/data/paths/shards")
    with azure_machine(tmp_path, tmp_path / "shards") as cloud:
        for properties in ({"endpoint": "localhost"}, {"accountName": "localhost#"}):
            cloud.add_datastore("data", "AzureBlob", "None", **properties)
            with pytest.raises(sp.UsageError, match="Azure's own domains"):
                sp.open(index)[0]
        assert cloud.readers == set()
        cloud.add_datastore("data", "AzureBlob", "None")
        assert digest(sp.open(index)) == expected


def test_the_manifests_own_server_gets_the_token(index, expected, home):
    write_tree(index / "below", three_shards())
    name_shards(index, f"{home.url('web')}/below")
    assert digest(sp.open(home.url("web"), storage_options={"bearer_token": new_token(3600)})) == expected
    assert home.denials() == 0


def test_a_server_gets_the_token_once_it_is_named_as_the_endpoint(index, expected, other):
    name_shards(index, other.url("web"))
    options = {"bearer_token": new_token(3600)}
    with pytest.raises(sp.StorageError, match="endpoint"):
        sp.open(index, storage_options=options)[0]
    assert_saw_no_secret(other)
    assert digest(sp.open(index, storage_options=options | {"endpoint": other.origin})) == expected


@pytest.mark.parametrize("cloud", ["s3", "azure", "gcs"])
def test_a_bucket_is_asked_for_at_the_configured_endpoint(index, expected, other, cloud, tmp_path):
    name_shards(index, other.url(cloud))
    ds = sp.open(
        index, storage_options=other.options(cloud), credential_provider=Issuer(tmp_path / "log", cloud)
    )
    assert digest(ds) == expected


def test_one_clouds_provider_is_not_asked_for_another_cloud(index, expected, home, other, tmp_path):
    other.is_public, issuer = True, Issuer(tmp_path / "log", "gcs")
    name_shards(index, other.url("azure"))
    options = home.options("gcs") | other.options("azure")
    assert digest(sp.open(home.url("gcs"), storage_options=options, credential_provider=issuer)) == expected
    assert other.tokens() == {None} and len(issuer.callers()) == 1


@pytest.mark.parametrize(
    "form",
    [
        "s3://{host}/shards",
        "s3://bucket@{host}/shards",
        "s3://127.0.0.1#/shards",
        "s3://127.0.0.1\\/shards",
        "s3://bucket/shards?endpoint=http://{host}",
        "gs://{host}/shards",
        "az://bucket@{host}/shards",
        "abfss://bucket@{host}#.dfs.core.windows.net/shards",
        "abfss://bucket@127.0.0.1\\.dfs.core.windows.net/shards",
        "wasb://bucket@account.blob.core.windows.net@{host}/shards",
        "wasb://bucket@account.blob.localhost/shards",
        "hf://datasets/me@{host}/shards",
    ],
)
def test_the_url_of_a_bucket_cannot_name_a_host(index, other, form):
    name_shards(index, form.format(host=other.origin.removeprefix("http://")))
    with pytest.raises(sp.UsageError, match="URL"):
        sp.open(index)
    assert other.requests == []


@pytest.mark.parametrize("cloud", ["web", "s3", "azure", "gcs"])
def test_a_redirect_carries_no_credentials(index, expected, other, cloud, tmp_path):
    other.is_public = True
    with token_store(other.folder) as first:
        first.redirects_to = other.origin
        name_shards(index, first.url(cloud))
        options = (
            {"endpoint": first.origin, "bearer_token": new_token(3600)}
            if cloud == "web"
            else first.options(cloud)
        )
        ds = sp.open(index, storage_options=options, credential_provider=Issuer(tmp_path / "log", cloud))
        assert digest(ds) == expected
    assert_saw_no_secret(other)


def test_a_remote_manifest_reads_local_shards_but_no_other_file(index, expected, home, tmp_path):
    home.is_public = True
    assert digest(sp.open(home.url("web"))) == expected

    files = {
        path: (services.S3_SECRET.encode() * len(shard))[: len(shard)]
        for path, shard in three_shards().items()
    }
    name_shards(index, str(write_tree(tmp_path / "private", files)))
    out = tmp_path / "out"
    jobs = (
        lambda url: sp.open(url)[0],
        lambda url: sp.copy(url, out / "copy"),
        lambda url: sp.unpack(url, out / "files"),
    )
    for job in jobs:
        with pytest.raises(sp.CorruptDataError) as raised:
            job(home.url("web"))
        assert services.S3_SECRET not in str(raised.value)
    assert not any(services.S3_SECRET.encode() in content for content in read_tree(out).values())
