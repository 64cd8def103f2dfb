"""`credential_provider=` takes what obstore's does, in every function and in every process."""

import asyncio
import copy
import inspect
import multiprocessing
import pickle
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

import shardpack as sp
from sign_in.stand_ins.provider import SECRET, Issuer, credentials, expiry_of, new_token, token_store
from support import services
from support.backends import s3_client
from support.digests import digest
from support.foreign_shards import three_shards
from support.images import png
from support.loading import numbered_shards, python
from support.trees import class_tree, read_tree

CLOUDS = ("s3", "azure", "gcs")
S3_KEYS = {"access_key_id": services.S3_KEY_ID, "secret_access_key": services.S3_SECRET}

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def store():
    with token_store(numbered_shards(24)) as store:
        yield store


def opened(store, provider, cloud="s3", **options):
    options = store.options(cloud) | options
    return sp.open(store.url(cloud), storage_options=options, credential_provider=provider)


def assert_reads(store, provider, cloud="s3"):
    assert digest(opened(store, provider, cloud)) == digest(sp.open(store.folder))
    assert store.denials() == 0


def obstores_provider(cloud: str):
    """obstore's own, around the cloud's SDK."""
    token = new_token(3600)
    if cloud == "s3":
        import boto3
        from obstore.auth.boto3 import Boto3CredentialProvider

        return Boto3CredentialProvider(boto3.Session("dummy-id", "dummy-key", token, "eu-north-1"))
    if cloud == "azure":
        from azure.core.credentials import AccessToken
        from obstore.auth.azure import AzureCredentialProvider

        access = AccessToken(token, int(expiry_of(token).timestamp()))
        return AzureCredentialProvider(SimpleNamespace(get_token=lambda *_, **__: access))
    from google.oauth2.credentials import Credentials
    from obstore.auth.google import GoogleCredentialProvider

    renewed = token, expiry_of(token).replace(tzinfo=None)
    return GoogleCredentialProvider(Credentials(None, scopes=["a"], refresh_handler=lambda *_, **__: renewed))


@pytest.mark.parametrize("cloud", CLOUDS)
def test_obstores_providers_serve_obstore_and_us_alike(store, cloud):
    import obstore.store

    provider = obstores_provider(cloud)
    theirs = obstore.store.from_url(
        store.url(cloud),
        config=obstore_config(store, cloud),
        credential_provider=provider,
        client_options={"allow_http": True},
    )
    assert theirs.get("manifest.json").bytes() == (store.folder / "manifest.json").read_bytes()
    assert_reads(store, provider, cloud)
    assert len(store.tokens()) == 1


def obstore_config(store, cloud: str) -> dict[str, str]:
    return {key: value for key, value in store.options(cloud).items() if not key.endswith("allow_http")}


def test_the_region_of_obstores_provider_is_used_unless_one_is_given(store):
    provider = obstores_provider("s3")
    sp.open(store.url(), storage_options={"endpoint": store.origin}, credential_provider=provider)
    assert "/eu-north-1/s3/" in store.requests[-1].text
    opened(store, provider)
    assert "/us-east-1/s3/" in store.requests[-1].text


@pytest.mark.parametrize("form", ["query", "query with ?", "pairs"])
def test_a_sas_serves_azure(store, form):
    token = new_token(3600)
    forms = {
        "query": f"sv=1&sig={token}",
        "query with ?": f"?sig={token}",
        "pairs": [("sv", "1"), ("sig", token)],
    }
    assert_reads(store, lambda: {"sas_token": forms[form], "expires_at": None}, "azure")


def test_an_account_key_serves_azure(places, monkeypatch):
    monkeypatch.delenv("AZURE_STORAGE_ACCOUNT_KEY")
    local = numbered_shards(24)
    place = places.new("azure", read_tree(local)).without(
        "azure_storage_account_key", "azure_storage_sas_key"
    )
    ds = place.open(credential_provider=lambda: {"access_key": services.AZURE_KEY, "expires_at": None})
    assert digest(ds) == digest(sp.open(local))


def test_an_async_provider_keeps_its_event_loop(store):
    loops = []

    async def provider():
        await asyncio.sleep(0)
        loops.append(asyncio.get_running_loop())
        return credentials("s3")

    async def in_a_running_loop():
        assert_reads(store, provider)

    assert_reads(store, provider)
    asyncio.run(in_a_running_loop())
    assert len(loops) == 2 and loops[0] is loops[1]


def test_it_is_taken_wherever_storage_options_are():
    for name in sp.__all__:
        if inspect.isfunction(function := getattr(sp, name)) or name == "Writer":
            keywords = inspect.signature(function).parameters
            assert ("credential_provider" in keywords) == ("storage_options" in keywords), name


def test_every_job_signs_with_it(places, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-dummy-secret")
    source, foreign = places.new("s3", class_tree()), places.new("s3", three_shards())
    packed, copied = places.new("s3"), places.new("s3")
    access = {
        "storage_options": source.without("aws_access_key_id", "aws_secret_access_key").options,
        "credential_provider": lambda: S3_KEYS | {"expires_at": None},
    }
    sp.pack(source.url, packed.url, quiet=True, **access)
    assert sp.validate(packed.url, source=source.url, quiet=True, **access)["ok"]
    sp.unpack(packed.url, tmp_path / "back", quiet=True, **access)
    assert read_tree(tmp_path / "back") == class_tree()
    (tmp_path / "drop.txt").write_text(sp.open(packed.url, **access).keys()[0])
    sp.edit(packed.url, drop=tmp_path / "drop.txt", quiet=True, **access)
    with sp.Writer(packed.url, "val", **access) as writer:
        writer.write("new", {"png": png(99)}, "cat")
    sp.copy(packed.url, copied.url, quiet=True, **access)
    sp.export(copied.url, f"{source.url}/table.csv", quiet=True, **access)
    assert len(source.read()["table.csv"].splitlines()) == 1 + len(class_tree())
    sp.index(foreign.url, out=tmp_path / "index", quiet=True, **access)
    assert sp.open(tmp_path / "index", **access)[0].image


def test_a_mount_calls_it_in_this_process(store, tmp_path):
    services.require_fuse()
    access = {"storage_options": store.options(), "credential_provider": lambda: credentials("s3", 0.5)}
    sp.unpack(store.folder, tmp_path / "expected", quiet=True)
    (tmp_path / "view").mkdir()
    with sp.mount(store.url(), tmp_path / "view", quiet=True, **access):
        time.sleep(0.6)
        assert read_tree(tmp_path / "view") == read_tree(tmp_path / "expected")
    assert len(store.tokens()) > 1


def test_a_disk_and_a_web_server_do_not_call_it(store, tmp_path):
    issuer, store.is_public = Issuer(tmp_path / "log", "azure"), True
    for location in (store.folder, store.url("web")):
        assert sp.open(location, credential_provider=issuer)[0].image
    assert (issuer.callers(), store.tokens()) == ([], {None})


WRONG_VALUES = {
    "it returned None, not a dictionary": ("s3", None),
    "it returned a value of the type str, not a dictionary": ("gcs", SECRET),
    "it returned no expires_at": ("gcs", {"token": SECRET}),
    "its expires_at is a value of the type str": ("gcs", {"token": SECRET, "expires_at": SECRET}),
    "its expires_at has no time zone": ("gcs", {"token": SECRET, "expires_at": datetime(2100, 1, 1)}),
    "its token is a value of the type bytes": ("gcs", {"token": SECRET.encode(), "expires_at": None}),
    "its sas_token is a value of the type list": ("azure", {"sas_token": [SECRET], "expires_at": None}),
    "control character": ("gcs", {"token": f"{SECRET}\nmore", "expires_at": None}),
    "S3 needs access_key_id and secret_access_key": ("s3", {"token": SECRET, "expires_at": None}),
    "GCS needs token": ("gcs", {"token": "", "expires_at": None}),
    "Azure needs token, sas_token or access_key": ("azure", credentials("s3")),
    "credentials are malformed": ("azure", {"access_key": f"{SECRET}!", "expires_at": None}),
}


@pytest.mark.parametrize("message", WRONG_VALUES)
def test_a_wrong_value_is_explained_and_neither_shown_nor_sent(store, message):
    cloud, value = WRONG_VALUES[message]
    with pytest.raises(sp.StorageError, match=message) as raised:
        opened(store, lambda: value, cloud)
    assert SECRET not in str(raised.value) and store.requests == []


def test_credentials_in_place_of_a_callable_are_refused_unseen(store):
    with pytest.raises(TypeError, match=r"^credential_provider is a callable, not dict$"):
        opened(store, credentials("s3"))


@pytest.mark.parametrize("error", [KeyError("VAULT_ADDR"), SystemExit("VAULT_ADDR")])
def test_its_exception_is_its_answer(store, error):
    def provider():
        raise error

    began = time.monotonic()
    answer = rf"credential_provider: it raised {type(error).__name__}: '?VAULT_ADDR"
    with pytest.raises(sp.StorageError, match=answer):
        opened(store, provider)
    assert time.monotonic() - began < 10


def test_one_that_hangs_is_given_up(store):
    may_end = threading.Event()
    with pytest.raises(sp.StorageError, match="credential_provider: it took more than 300ms"):
        opened(store, may_end.wait, retry_timeout="300ms")
    may_end.set()


def test_a_pickle_has_the_callable_and_the_given_options_but_nothing_that_was_found(store, tmp_path):
    issuer = Issuer(tmp_path / "log")
    ds = sp.open(store.url(), storage_options={"endpoint": store.origin}, credential_provider=issuer)
    loader = sp.Loader(ds, 8)
    list(loader)
    for holder in (ds, ds[2:5], ds[0], loader, loader.state_dict(), sp.mix([ds, ds])):
        shown = repr(holder) + str(pickle.dumps(holder))
        assert SECRET not in shown and services.S3_SECRET not in shown

    token = new_token(3600)
    explicit = opened(store, None, aws_session_token=token)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert list(pool.map(digest, [ds, explicit])) == [digest(sp.open(store.folder))] * 2
    assert len(set(issuer.callers())) == 2


def test_a_lambda_is_refused_only_by_pickle(store):
    ds = opened(store, lambda: credentials("s3"))
    assert digest(copy.copy(ds)) == digest(copy.deepcopy(ds)) == digest(ds)
    with pytest.raises(pickle.PicklingError, match=r"credential_provider.*at the top of a module"):
        pickle.dumps(sp.Loader(ds, 8))


class Holder:
    def credentials(self):
        return credentials("s3")


def test_it_may_be_a_method_of_what_holds_the_dataset(store):
    holder = Holder()
    holder.ds = opened(store, holder.credentials)
    assert digest(pickle.loads(pickle.dumps(holder)).ds) == digest(holder.ds)


def test_a_fork_in_the_midst_of_a_call_leaves_no_lock_held(store):
    lock = threading.Lock()

    def provider():
        with lock:
            time.sleep(0.3)
            return credentials("s3", lifetime=0.6)

    def work():
        time.sleep(0.7)
        assert ds[0].image

    ds = opened(store, provider, retry_timeout="3s")
    services.wait_until(lock.locked, "the token was not renewed")
    worker = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    worker.start()
    worker.join(30)
    assert worker.exitcode == 0


def test_a_writer_that_is_dropped_can_get_a_token_to_clean_up_with(places):
    place, is_down = places.new("s3"), False

    def provider():
        if is_down:
            raise ConnectionError
        return S3_KEYS | {"expires_at": datetime.now(UTC) + timedelta(seconds=0.3)}

    def shards():
        listing = s3_client(place.server.port).list_objects_v2(
            Bucket=services.BUCKET, Prefix=f"{place.name}/"
        )
        return [entry["Key"] for entry in listing.get("Contents", []) if entry["Key"].endswith(".tar")]

    writer = sp.Writer(
        place.url, shard_size="256KiB", storage_options=place.options, credential_provider=provider
    )
    for number in range(12):
        writer.write(str(number), {"bin": bytes(200_000)})
    services.wait_until(shards, "no shard was written")
    is_down = True
    time.sleep(0.4)
    is_down = False
    with pytest.warns(RuntimeWarning, match="never closed"):
        del writer
    assert shards() == []


EXITING = """
    import asyncio, datetime, threading, time
    url, endpoint, token, how = sys.argv[1:]
    is_open, is_renewing = threading.Event(), threading.Event()

    def provider():
        if is_open.is_set():
            is_renewing.set()
            while how == "never returns":
                time.sleep(0.001)
        soon = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=2)
        keys = {"access_key_id": "a", "secret_access_key": "b", "token": token, "expires_at": soon}
        return asyncio.sleep(0.05, keys) if how == "awaits" else keys

    class SlowToFinalize:
        def __del__(self, sleep=time.sleep):
            sleep(0.3)

    slow = SlowToFinalize()
    ds = sp.open(url, storage_options={"endpoint": endpoint}, credential_provider=provider)
    is_open.set()
    is_renewing.wait()
    print(len(ds))
"""


@pytest.mark.parametrize("how", ["returns", "never returns", "awaits"])
def test_python_exits_cleanly_during_renewals(store, how):
    assert python(EXITING, store.url(), store.origin, new_token(3600), how) == "24\n"
