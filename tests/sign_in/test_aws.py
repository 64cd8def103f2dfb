"""Each way to sign in to AWS gives us the identity that it gives botocore, for as long as we read."""

import hashlib
import json
import os
import shlex
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import boto3
import botocore.credentials
import botocore.tokens
import pytest

import shardpack as sp
from sign_in.stand_ins.aws import (
    ACCOUNT,
    BUCKET,
    CONTAINER_TOKEN,
    ROLE_PREFIX,
    WEB_TOKEN,
    Aws,
    as_json,
    sts_error,
)
from support.cli import shardpack
from support.digests import digest, one_pass
from support.relay import Reply, relay_to
from support.trees import class_tree, read_tree, write_tree

URL = f"s3://{BUCKET}/data"
START_URL = "https://lab.test/start"
SECONDS = float(os.environ.get("SIGN_IN_SECONDS", "3"))
# It stands for any `credential_process`, and for the `aws` command.
PROGRAM = """#!{python} -IS
import json, socket, sys
body = json.dumps(sys.argv[1:]).encode()
with socket.create_connection(("127.0.0.1", {port})) as service:
    service.sendall(b"POST /process HTTP/1.0\\r\\nContent-Length: %d\\r\\n\\r\\n%s" % (len(body), body))
    keys = service.makefile().read().partition("\\n\\n")[2]
print(keys) if keys else sys.exit("the vault is locked")
"""


class User:
    """Sets up a home folder and an environment. Each `with_` method returns whom S3 should see."""

    def __init__(self, aws: Aws, home: Path, monkeypatch: pytest.MonkeyPatch):
        self.aws, self.home, self.monkeypatch = aws, home, monkeypatch
        self.options: dict[str, str] = {}

    def set(self, **variables: object) -> None:
        for name, value in variables.items():
            self.monkeypatch.setenv(name, str(value))

    def write(self, path: str, text: str) -> Path:
        file = self.home / path
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("a") as stream:
            stream.write(text)
        return file

    def section(self, title: str, file: str = "config", **settings: object) -> None:
        lines = "".join(f"{name} = {value}\n" for name, value in settings.items())
        self.write(f".aws/{file}", f"[{title}]\n{lines}")

    def keys(self, holder: str) -> dict[str, str]:
        keys = self.aws.issue(holder, lasting=True)
        return {"aws_access_key_id": keys.key_id, "aws_secret_access_key": keys.secret}

    def program(self, name: str) -> Path:
        file = self.write(f"my bin/{name}", PROGRAM.format(python=sys.executable, port=self.aws.relay.port))
        file.chmod(0o755)
        return file

    def sso_cache(self, session: str = "lab") -> Path:
        return self.home / f".aws/sso/cache/{hashlib.sha1(session.encode()).hexdigest()}.json"

    def open(self, **options: str):
        return sp.open(URL, storage_options=self.options | options)

    def read_with_botocore(self) -> bytes:
        session = boto3.Session(profile_name=self.options.get("profile"))
        key = f"data/{min(self.aws.files)}"
        return session.client("s3").get_object(Bucket=BUCKET, Key=key)["Body"].read()

    def with_environment_keys(self):
        keys = self.aws.issue("environment")
        self.set(AWS_ACCESS_KEY_ID=keys.key_id, AWS_SECRET_ACCESS_KEY=keys.secret)
        self.set(AWS_SECURITY_TOKEN=keys.token)
        return "environment"

    def with_role_chain(self):
        self.section("user", "credentials", **self.keys("user"))
        self.section("profile team", role_arn=f"{ROLE_PREFIX}team", source_profile="user")
        self.section("default", role_arn=f"{ROLE_PREFIX}reader", source_profile="team")
        return "user > team > reader"

    def with_role_that_is_its_own_source(self):
        self.section("default", "credentials", **self.keys("user"))
        self.section("default", role_arn=f"{ROLE_PREFIX}reader", source_profile="default")
        return "user > reader"

    def role_from(self, holder: str, **source: str):
        self.section("profile work", role_arn=f"{ROLE_PREFIX}reader", **source)
        self.options["profile"] = "work"
        return f"{holder} > reader"

    def with_role_from_environment(self):
        return self.role_from(self.with_environment_keys(), credential_source="Environment")

    def with_role_from_container(self):
        return self.role_from(self.with_container(), credential_source="EcsContainer")

    def with_role_from_instance(self):
        return self.role_from(self.with_instance(), credential_source="Ec2InstanceMetadata")

    def with_role_from_sso(self):
        return self.role_from(self.with_sso(), source_profile="default")

    def with_role_from_process(self):
        return self.role_from(self.with_process(), source_profile="default")

    def with_role_from_web_identity(self):
        return self.role_from(self.with_web_identity_in_profile(), source_profile="default")

    def with_web_identity(self):
        token = self.write("web-token", WEB_TOKEN)
        self.set(AWS_WEB_IDENTITY_TOKEN_FILE=token, AWS_ROLE_ARN=f"{ROLE_PREFIX}pod")
        return "web > pod"

    def with_web_identity_in_profile(self):
        token = self.write("web-token-2", WEB_TOKEN)
        self.section("default", web_identity_token_file=token, role_arn=f"{ROLE_PREFIX}ci")
        return "web > ci"

    def with_sso(self, *, is_expired=False, **more):
        self.section("sso-session lab", sso_start_url=START_URL, sso_region="us-west-2")
        self.section("default", sso_session="lab", sso_account_id=ACCOUNT, sso_role_name="Reader", **more)
        self.write(self.sso_cache(), json.dumps(self.aws.sso_login(is_expired=is_expired)))
        return "sso Reader"

    def with_expired_sso_token(self):
        return self.with_sso(is_expired=True)

    def with_sso_without_session(self):
        account = {"sso_account_id": ACCOUNT, "sso_role_name": "Reader"}
        self.section("default", sso_start_url=START_URL, sso_region="us-west-2", **account)
        self.write(self.sso_cache(START_URL), json.dumps(self.aws.sso_login()))
        return "sso Reader"

    def with_profile_keys(self):
        self.section("default", "credentials", **self.keys("user"))
        return "user"

    def with_process(self, **more):
        line = f"""{shlex.quote(str(self.program("vault")))} 'a b' "c d" $HOME"""
        self.section("default", credential_process=line, **more)
        return "run with a b|c d|$HOME"

    def with_process_beside_keys(self):
        return self.with_process(**self.keys("user"))

    def with_login(self, **settings):
        self.set(PATH=self.program("aws").parent)
        self.section("default", **(settings or {"login_session": f"arn:aws:iam::{ACCOUNT}:user/me"}))
        return "run with configure|export-credentials|--format=process|--profile=default"

    def with_container(self):
        self.set(AWS_CONTAINER_CREDENTIALS_FULL_URI=f"{self.aws.url}/container")
        self.set(AWS_CONTAINER_AUTHORIZATION_TOKEN=CONTAINER_TOKEN)
        return "container"

    def with_container_token_file(self):
        self.with_container()
        self.set(AWS_CONTAINER_AUTHORIZATION_TOKEN="the file comes first")
        self.set(AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=self.write("pod-token", CONTAINER_TOKEN))
        return "container"

    def with_container_without_token(self):
        self.set(AWS_CONTAINER_CREDENTIALS_FULL_URI=f"{self.aws.url}/container")
        self.aws.container_token = None
        return "container"

    def with_instance(self):
        self.monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
        return "instance"

    def with_old_instance(self):
        self.aws.has_metadata_tokens = False
        return self.with_instance()

    def sets_up(self, way: str) -> str:
        return getattr(self, f"with_{way}")()


WAYS = [name.removeprefix("with_") for name in vars(User) if name.startswith("with_")]
# botocore needs a native library for this one, and we leave it to the command.
WAYS.remove("login")


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    root = tmp_path_factory.mktemp("aws")
    sp.pack(write_tree(root / "source", class_tree()), root / "shards", shard_size="8KiB", quiet=True)
    return root / "shards"


@pytest.fixture
def aws(local):
    with relay_to(None) as relay:
        yield Aws(relay, read_tree(local))


@pytest.fixture
def user(aws, tmp_path, monkeypatch):
    """Somebody with no identity, for whom every service of AWS is the stand-in."""
    user = User(aws, tmp_path, monkeypatch)
    for name in list(os.environ):
        if name.startswith("AWS_") and name != "AWS_EC2_METADATA_DISABLED":
            monkeypatch.delenv(name)
    user.set(HOME=tmp_path, AWS_DEFAULT_REGION=aws.region, AWS_EC2_METADATA_SERVICE_ENDPOINT=aws.url)
    user.set(AWS_ENDPOINT_URL_S3=aws.url, AWS_ENDPOINT_URL_STS=f"{aws.url}/sts")
    user.set(AWS_ENDPOINT_URL_SSO=f"{aws.url}/sso", AWS_ENDPOINT_URL_SSO_OIDC=f"{aws.url}/oidc")
    # botocore looks up the home folder for these when it is imported.
    for provider in (botocore.credentials.SSOProvider, botocore.tokens.SSOTokenProvider):
        monkeypatch.setattr(provider, "_SSO_TOKEN_CACHE_DIR", str(user.sso_cache().parent))
    return user


def assert_reads_as(holder: str, user: User, local: Path, **options: str):
    user.aws.readers.clear()
    assert digest(user.open(**options)) == digest(sp.open(local))
    assert user.aws.readers == {holder}


def assert_botocore_reads_as(holder: str, user: User):
    user.aws.readers.clear()
    assert user.read_with_botocore() == user.aws.files[min(user.aws.files)]
    assert user.aws.readers == {holder}


def failure(user: User) -> str:
    with pytest.raises((sp.StorageError, ValueError)) as caught:
        user.open(retry_timeout="1s")
    assert "dummy-secret" not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


@pytest.mark.parametrize("way", WAYS)
def test_we_are_who_botocore_is(user, local, way):
    holder = user.sets_up(way)
    assert_botocore_reads_as(holder, user)
    assert_reads_as(holder, user, local)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("environment_keys", "role_chain"),
        ("role_chain", "web_identity"),
        ("web_identity", "sso"),
        ("sso", "profile_keys"),
        ("profile_keys", "process"),
        ("profile_keys", "login"),
        ("process", "container"),
        ("container", "instance"),
    ],
)
def test_the_order_is_that_of_botocore(user, local, first, second):
    user.sets_up(second)
    holder = user.sets_up(first)
    assert_botocore_reads_as(holder, user)
    assert_reads_as(holder, user, local)


def test_a_profile_in_the_options_switches_off_the_identity_of_the_environment(user, local):
    user.with_environment_keys()
    user.with_web_identity()
    holder = user.with_web_identity_in_profile()
    user.options["profile"] = "default"
    assert_botocore_reads_as(holder, user)
    assert_reads_as(holder, user, local)


def test_a_role_is_asked_for_in_the_words_of_botocore(user, aws, local):
    settings = {"role_session_name": "me@lab", "external_id": "a+b=c/d", "duration_seconds": "7200"}
    holder = user.role_from(user.with_profile_keys(), source_profile="default", **settings)
    assert_botocore_reads_as(holder, user)
    assert_reads_as(holder, user, local)
    assert aws.sts_forms[-1] == aws.sts_forms[0]


@pytest.mark.parametrize("place", ["AWS_ENDPOINT_URL", "endpoint_url", "services"])
def test_sts_is_found_where_botocore_finds_it(user, aws, local, monkeypatch, place):
    monkeypatch.delenv("AWS_ENDPOINT_URL_STS")
    settings = {place: f"{aws.url}/sts"}
    if place == "AWS_ENDPOINT_URL":
        user.set(**settings)
    elif place == "services":
        user.section("services own", sts=f"\n  endpoint_url = {aws.url}/sts")
        settings = {"services": "own"}
    holder = user.role_from(user.with_profile_keys(), source_profile="default", **settings)
    assert_botocore_reads_as(holder, user)
    assert_reads_as(holder, user, local)


def test_a_login_is_left_to_the_aws_command(user, local):
    user.with_instance()
    assert_reads_as(user.with_login(), user, local)


def test_a_role_that_needs_a_code_is_left_to_the_aws_command(user, local):
    user.section("user", "credentials", **user.keys("user"))
    holder = user.with_login(role_arn=f"{ROLE_PREFIX}reader", source_profile="user", mfa_serial="phone")
    assert_reads_as(holder, user, local)


def test_a_missing_aws_command_does_not_make_us_the_instance(user, aws):
    user.with_instance()
    user.with_login()
    user.set(PATH=user.home)
    assert "aws (version 2) with the profile default: aws is not installed" in failure(user)
    assert not aws.readers


def test_a_refreshed_sso_token_is_saved_for_the_other_tools(user, aws, local):
    holder = user.with_expired_sso_token()
    before = json.loads(user.sso_cache().read_text())
    assert_reads_as(holder, user, local)
    after = json.loads(user.sso_cache().read_text())
    assert after.keys() == before.keys()
    assert after["refreshToken"] == aws.refresh_token != before["refreshToken"]
    assert os.name != "posix" or user.sso_cache().stat().st_mode & 0o077 == 0
    assert_botocore_reads_as(holder, user)


def test_ranks_that_start_together_share_one_sso_refresh(user, aws):
    holder = user.with_expired_sso_token()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda rank: user.open(user_agent=f"rank {rank}"), range(4)))
    assert aws.readers == {holder}


@pytest.mark.parametrize(
    ("cache", "words"),
    [(None, "nobody has logged in"), ("{", "is damaged"), ("stale", "Invalid refresh token")],
)
def test_sso_without_a_session_says_how_to_log_in(user, aws, cache, words):
    user.with_expired_sso_token()
    aws.refresh_token = "another"
    if cache is None:
        user.sso_cache().unlink()
    elif cache != "stale":
        user.sso_cache().write_text(cache)
    message = failure(user)
    assert words in message and "aws sso login --profile default" in message


def test_keys_beside_an_sso_session_that_has_ended_still_serve(user, local):
    user.with_sso()
    user.sso_cache().unlink()
    assert_reads_as(user.with_profile_keys(), user, local)


def test_a_refusal_of_sts_is_shown_without_the_token(user):
    user.with_web_identity()
    user.write("web-token", "-of-another")
    message = failure(user)
    assert f"web identity for {ROLE_PREFIX}pod" in message and "InvalidIdentityToken" in message


def test_a_refusal_in_a_chain_names_the_role(user):
    user.with_profile_keys()
    user.section("profile team", role_arn=f"{ROLE_PREFIX}forbidden", source_profile="default")
    user.role_from("", source_profile="team")
    message = failure(user)
    assert f"{ROLE_PREFIX}forbidden" in message and "user may not assume it" in message


@pytest.mark.parametrize(
    ("way", "reply", "words"),
    [
        ("process", Reply(503), "the vault is locked"),
        ("process", as_json({"Version": 2}), "Version 2"),
        ("process", as_json({"Version": "dummy-secret"}), "other JSON than expected"),
        ("container", as_json({"message": f"{CONTAINER_TOKEN} is old"}, 403), "<hidden> is old"),
        ("instance", as_json({"Code": "Unauthorized", "Message": "EC2 is not trusted"}), "is not trusted"),
        ("role_from_instance", Reply(503), "EC2 instance credentials: the service answered 503"),
    ],
)
def test_the_answer_of_a_source_is_shown(user, aws, way, reply, words):
    user.sets_up(way)
    aws.faults = [reply] * 1000
    assert words in failure(user)


@pytest.mark.parametrize(
    ("way", "reply"),
    [
        ("instance", Reply(410)),
        ("instance", Reply(200)),
        ("instance", Reply(429)),
        ("container", Reply(500)),
        ("web_identity", sts_error(400, "IDPCommunicationError", "Try again")),
        ("role_chain", sts_error(400, "Throttling", "Rate exceeded")),
        ("expired_sso_token", as_json({"error": "slow_down"}, 400)),
    ],
)
def test_a_hiccup_is_retried(user, aws, local, way, reply):
    holder = user.sets_up(way)
    aws.faults = [reply] * 2
    assert_reads_as(holder, user, local)


def test_a_session_token_that_never_arrives_is_done_without(user, aws, local):
    holder = user.with_old_instance()
    aws.relay.answer = lambda it: aws.relay.hang(it) if it.method == "PUT" else aws.answer(it)
    assert_botocore_reads_as(holder, user)
    assert_reads_as(holder, user, local)


def test_a_slow_metadata_service_is_waited_for(user, aws, local):
    def answer(request):
        time.sleep(1.2 if request.method == "PUT" else 0)
        return aws.answer(request)

    aws.relay.answer = answer
    assert_reads_as(user.with_instance(), user, local)


def test_asking_without_a_session_token_can_be_forbidden(user, aws):
    user.with_old_instance()
    user.set(AWS_EC2_METADATA_V1_DISABLED="true")
    assert "405" in failure(user)
    assert not any("meta-data" in request.path for request in aws.relay.requests)


@pytest.mark.parametrize("way", ["login", "container", "instance"])
def test_a_public_bucket_opens_beside_an_identity_that_is_refused(user, aws, local, way):
    user.sets_up(way)
    aws.faults, aws.is_public = [Reply(403)] * 1000, True
    assert_reads_as("anyone", user, local)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"source_profile": "default"}, "is in a circle"),
        ({"source_profile": "gone"}, "source_profile gone, which is missing"),
        ({"source_profile": "empty"}, "which has no credentials"),
        ({"source_profile": "empty", "credential_source": "Environment"}, "has both"),
        ({"credential_source": "Environment"}, "does not offer"),
        ({"credential_source": "Laptop"}, "not Environment"),
        ({"credential_process": "vault 'dummy-secret"}, "open quote"),
        ({"sso_account_id": ACCOUNT}, "lacks sso_region"),
        ({"sso_account_id": ACCOUNT, "sso_session": "gone"}, "sso-session gone, which is missing"),
    ],
)
def test_a_profile_that_cannot_be_used_is_named(user, aws, local, settings, words):
    user.section("profile empty")
    user.section("default", role_arn=f"{ROLE_PREFIX}reader", **settings)
    message = failure(user)
    assert "the AWS profile default" in message and words in message
    aws.is_public = True
    assert_reads_as("anyone", user, local, skip_signature="true")


def test_the_commands_sign_in_too(user, aws):
    holder = user.with_role_from_sso()
    result = shardpack("inspect", URL, "--json", "--storage-option=profile=work")
    assert aws.readers == {holder} and "dummy-secret" not in str(result)


def test_a_role_follows_its_bucket_to_another_region(user, aws, local):
    holder = user.with_role_chain()
    aws.region = "ap-south-1"
    assert_botocore_reads_as(holder, user)
    assert_reads_as(holder, user, local)


@pytest.mark.parametrize("how", ["profile", "option", "option with the bucket"])
def test_the_bucket_goes_before_the_host(user, aws, local, how):
    # The stand-in is its own proxy, since such names need not resolve.
    host = f"store.localhost:{aws.relay.port}"
    user.set(AWS_ENDPOINT_URL_S3=f"http://{host}", http_proxy=aws.url, HTTP_PROXY=aws.url)
    user.set(no_proxy="", NO_PROXY="")
    holder = user.with_profile_keys()
    if how == "profile":
        user.section("default", s3="\n  addressing_style = virtual")
        assert_botocore_reads_as(holder, user)
    else:
        user.options["virtual_hosted_style_request"] = "true"
    if how == "option with the bucket":
        user.options["endpoint"] = f"http://{BUCKET}.{host}"
    assert_reads_as(holder, user, local)
    assert all(it.target.startswith(f"http://{BUCKET}.{host}/data/") for it in aws.relay.requests)


def read_until(dataset, expected, end: float):
    while time.monotonic() < end:
        batches = one_pass(sp.Loader(dataset, 8))
        assert sorted(sample for batch in batches for sample in batch) == expected
        time.sleep(0.2)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("way", ["role_chain", "web_identity", "sso", "process", "container", "instance"])
def test_forked_workers_read_on_through_short_keys_and_failed_renewals(user, aws, local, way):
    aws.lifetime, aws.fails_one_in_three = 2, True
    holder = user.sets_up(way)
    task = (user.open(), sorted(digest(sp.open(local))), time.monotonic() + SECONDS)
    workers = [get_context("fork").Process(target=read_until, args=task, daemon=True) for _ in range(2)]
    for worker in workers:
        worker.start()
    read_until(*task)
    for worker in workers:
        worker.join(60)
    assert [worker.exitcode for worker in workers] == [0, 0]
    assert aws.readers == {holder} and aws.failures > 0
