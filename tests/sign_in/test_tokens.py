"""The token cache, as seen through a credential provider and a store that takes only live tokens."""

import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import shardpack as sp
from sign_in.stand_ins.provider import SECRET, Issuer, azure_machine, credentials, token_store
from support.cli import shardpack
from support.digests import digest
from support.loading import numbered_shards
from support.services import wait_until

SECONDS = float(os.environ.get("SIGN_IN_SECONDS", 3))
SAMPLES = 24

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def store():
    with token_store(numbered_shards(SAMPLES)) as store:
        yield store


def opened(store, provider, **options):
    return sp.open(store.url(), storage_options=store.options() | options, credential_provider=provider)


def in_forked_workers(work, count: int = 2) -> None:
    workers = [multiprocessing.get_context("fork").Process(target=work, daemon=True) for _ in range(count)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(SECONDS + 30)
        worker.kill()
    assert [worker.exitcode for worker in workers] == [0] * count


def test_one_token_serves_all_threads(store, tmp_path):
    issuer = Issuer(tmp_path / "log")
    ds = opened(store, issuer)
    with ThreadPoolExecutor(8) as pool:
        assert digest(pool.map(ds.__getitem__, range(SAMPLES))) == digest(sp.open(store.folder))
    assert len(issuer.callers()) == 1


def test_a_token_is_renewed_before_it_expires_with_no_read_to_ask_for_it(store):
    given = []

    def provider():
        given.append((time.time(), credentials("s3", lifetime=2)))
        return given[-1][1]

    ds = opened(store, provider)
    wait_until(lambda: len(given) > 1, "the token was not renewed")
    assert given[0][0] + 0.5 < given[1][0] < given[0][1]["expires_at"].timestamp()
    assert ds[0].image and store.denials() == 0


def test_a_slow_renewal_delays_no_read(store):
    is_renewing, may_end = threading.Event(), threading.Event()
    first = [credentials("s3", lifetime=6)]

    def provider():
        if first:
            return first.pop()
        is_renewing.set()
        may_end.wait(30)
        return credentials("s3")

    ds = opened(store, provider)
    assert is_renewing.wait(30)
    began = time.monotonic()
    assert digest(ds) == digest(sp.open(store.folder))
    assert time.monotonic() - began < 10 and len(store.tokens()) == 1
    may_end.set()
    wait_until(lambda: ds[0] and len(store.tokens()) == 2, "the new token was not used")
    assert store.denials() == 0


@pytest.mark.parametrize("failure", ["raises", "returns nothing", "returns an expired token"])
def test_a_good_token_is_kept_through_failed_renewals(store, failure):
    first, failures = [credentials("s3", lifetime=6)], []

    def provider():
        if first:
            return first.pop()
        failures.append(failure)
        if failure == "raises":
            raise TimeoutError
        return None if failure == "returns nothing" else credentials("s3", lifetime=-1)

    ds = opened(store, provider, retry_timeout="3s")
    wait_until(lambda: len(failures) >= 2, "a failed renewal was not repeated")
    assert digest(ds) == digest(sp.open(store.folder))
    assert (len(store.tokens()), store.denials()) == (1, 0)


def test_past_the_expiry_a_read_gives_the_answer_and_works_again_with_the_service(store):
    given, is_down = [], False

    def provider():
        if is_down:
            raise ConnectionError(f"cannot renew {given[-1]['token']} now")
        given.append(credentials("s3", lifetime=0.5))
        return given[-1]

    ds = opened(store, provider, retry_timeout="3s")
    is_down = True
    time.sleep(0.6)
    answer = "credential_provider: it raised ConnectionError: cannot renew <hidden> now"
    with pytest.raises(sp.StorageError, match=answer):
        ds[0]
    is_down = False
    assert ds[0].image


def test_a_token_that_the_store_has_revoked_is_replaced(store, tmp_path):
    issuer = Issuer(tmp_path / "log")
    ds = opened(store, issuer)
    store.revoked |= store.tokens()
    with ThreadPoolExecutor(8) as pool:
        assert digest(pool.map(ds.__getitem__, range(SAMPLES))) == digest(sp.open(store.folder))
    assert len(issuer.callers()) == 2


@pytest.mark.parametrize("lifetime", [3600, 0.05, 0.0005])
def test_a_store_that_takes_no_token_ends_in_an_error_without_it(store, lifetime):
    store.delay = 0.12
    with pytest.raises(sp.StorageError, match="InvalidToken") as raised:
        opened(store, lambda: credentials("s3", lifetime) | {"token": f"{SECRET}-unknown"})
    assert SECRET not in str(raised.value) and len(store.requests) < 10


def test_forked_workers_start_with_their_parents_token(store, tmp_path):
    issuer = Issuer(tmp_path / "log")
    ds, expected = opened(store, issuer), digest(sp.open(store.folder))

    def work():
        assert digest(ds) == expected

    in_forked_workers(work)
    assert issuer.callers() == [os.getpid()]


def test_forked_loaders_outlast_short_tokens_and_failed_renewals(store, tmp_path):
    issuer = Issuer(tmp_path / "log", lifetime=2, fails_one_in_three=True)
    ds, expected = opened(store, issuer), sorted(digest(sp.open(store.folder)))

    def work():
        loader, end = sp.Loader(ds, 8), time.monotonic() + SECONDS
        while time.monotonic() < end:
            assert sorted(digest(sample for batch in loader for sample in batch.samples)) == expected
            time.sleep(0.1)

    in_forked_workers(work)
    assert len(set(issuer.callers())) == 3 and len(store.tokens()) > 3
    assert store.denials() == 0


def test_doctor_names_the_option_or_variable_that_holds_a_fixed_secret(store):
    store.is_public = True
    endpoint = f"--storage-option=aws_endpoint={store.origin}"
    report = shardpack("doctor", store.url(), "--json", endpoint).json
    assert report["sign_in"] == {"source": "the variable AWS_SECRET_ACCESS_KEY", "tried": []}

    keys = ["--storage-option=access_key_id=dummy-id", f"--storage-option=secret_access_key={SECRET}"]
    text = shardpack("doctor", store.url(), endpoint, *keys).text
    assert "  sign-in    the storage option secret_access_key\n" in text and SECRET not in text


def test_the_error_and_doctor_list_each_source_with_its_answer(tmp_path):
    with azure_machine(tmp_path, numbered_shards(SAMPLES)) as cloud:
        cloud.identities = []
        with pytest.raises(sp.StorageError) as raised:
            sp.open("az://bucket/shards")

        cloud.is_public = True
        unsigned = shardpack("doctor", "az://bucket/shards", "--json").json["sign_in"]
        assert unsigned["source"] is None
        machine, login = unsigned["tried"]
        assert "managed identity" in machine["source"] and login["source"] == "az login"
        for tried in (machine, login):
            assert f"{tried['source']}: {tried['answer']}" in str(raised.value)

        cloud.is_public, cloud.is_logged_in = False, True
        text = shardpack("doctor", "az://bucket/shards").text
        assert f"  sign-in    az login\n  tried      {machine['source']}: {machine['answer']}\n" in text
        assert not any(token in text for token in cloud.grants)


def test_doctor_has_no_sign_in_for_a_disk():
    assert shardpack("doctor", numbered_shards(SAMPLES), "--json").json["sign_in"] is None
