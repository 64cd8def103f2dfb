"""Signing in to Azure. The first tests show that the stand-ins satisfy Microsoft's own SDKs."""

import json
import multiprocessing
import os
import pickle
import time
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest
from azure.identity import DefaultAzureCredential
from azure.storage.blob import BlobClient, generate_container_sas
from stand_ins import azure as stand_in
from stand_ins.azure import CLIENT_SECRET, GROUP, HOST_SECRET, SUBSCRIPTION, VM_PATH, WORKSPACE, oauth_error

import shardpack as sp
from support.cli import shardpack
from support.digests import digest, one_pass
from support.relay import Reply, relay_to
from support.services import AZURE_ACCOUNT, AZURE_KEY, BUCKET
from support.trees import class_tree, read_tree, write_tree

URL = f"abfss://{BUCKET}@{AZURE_ACCOUNT}.dfs.core.windows.net/shards"
SHORT = "azureml://datastores/data/paths/shards"
IN_WORKSPACE = f"azureml://subscriptions/{SUBSCRIPTION}/resourcegroups/{GROUP}/workspaces/{WORKSPACE}"
LONG = f"{IN_WORKSPACE}/datastores/data/paths/shards"
# Who reads the store, for each way to sign in.
READERS = {
    "secret": "secret",
    "certificate": "certificate",
    "workload": "workload",
    "vm": f"{VM_PATH} as system",
    "app-service": "/app-service as system",
    "azure-ml": "/MSI/auth as system",
    "cloud-shell": "/cloud-shell",
    "submitter": "/OBO/token",
    "az": "az",
}
PRINCIPAL_SECRET = {"secretsType": "ServicePrincipal", "clientSecret": CLIENT_SECRET}

# Microsoft's SDKs give hundreds about their own code.
pytestmark = pytest.mark.filterwarnings(
    "ignore:::azure[.]ai[.].*", "ignore:::marshmallow[.].*", "ignore:::msal[.].*"
)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return stand_in.make_keys(tmp_path_factory.mktemp("keys"))


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    root = tmp_path_factory.mktemp("azure")
    sp.pack(write_tree(root / "source", class_tree()), root / "shards", shard_size="8KiB", quiet=True)
    return root / "shards"


@pytest.fixture
def cloud(tmp_path, keys, local, monkeypatch):
    """A VM with one identity, on which every address that a client might ask is the stand-in's."""
    monkeypatch.chdir(tmp_path)
    with stand_in.azure_cloud(tmp_path / "cloud", keys) as cloud, mock.patch.dict(os.environ):
        for name in list(os.environ):
            if name.startswith("AZURE_"):
                del os.environ[name]
        os.environ.update(cloud.addresses, HOME=str(tmp_path))
        cloud.blobs = {f"shards/{path}": content for path, content in read_tree(local).items()}
        yield cloud


@pytest.fixture
def reads(local):
    def check(url: str = URL, **options) -> None:
        assert digest(sp.open(url, storage_options=options)) == digest(sp.open(local))

    return check


def sign_in(cloud, way: str) -> None:
    """Later ways stay possible, so that a test sees which one comes first."""
    os.environ.update(cloud.environment(way))
    cloud.is_logged_in = True
    if way == "az":
        cloud.identities = []


def refusal(url: str = URL, **options) -> str:
    with pytest.raises(sp.ShardpackError) as caught:
        sp.open(url, storage_options=options)
    message = str(caught.value)
    assert not [secret for secret in (CLIENT_SECRET, HOST_SECRET, "dummy-token") if secret in message]
    return message


def sdk_credential(way: str):
    if way == "submitter":
        from azure.ai.ml.identity import AzureMLOnBehalfOfCredential

        return AzureMLOnBehalfOfCredential()
    # Otherwise it would ask Microsoft whether the stand-in is an authority.
    return DefaultAzureCredential(disable_instance_discovery=True)


def sdk_reads(cloud, credential) -> bool:
    name, content = next(iter(cloud.blobs.items()))
    with BlobClient(f"{cloud.https}/{AZURE_ACCOUNT}", BUCKET, name, credential=credential) as blob:
        return blob.download_blob().readall() == content


@pytest.mark.parametrize("way", READERS)
def test_the_sdk_signs_in_at_the_stand_ins(cloud, way):
    sign_in(cloud, way)
    assert sdk_reads(cloud, sdk_credential(way))
    assert cloud.readers == {READERS[way]}


@pytest.mark.parametrize("way", ["vm", "app-service", "azure-ml"])
def test_the_sdk_picks_an_identity_at_the_stand_ins(cloud, way):
    sign_in(cloud, way)
    cloud.identities = ["first", "second"]
    os.environ["AZURE_CLIENT_ID"] = "second"
    assert sdk_reads(cloud, sdk_credential(way))
    assert cloud.readers == {READERS[way].replace("system", "second")}


def test_the_sdk_opens_the_stand_ins_datastores(cloud, tmp_path):
    from azure.ai.ml import MLClient
    from azure.ai.ml._artifacts._artifact_utilities import get_datastore_info

    sign_in(cloud, "azure-ml")
    write_workspace_config(tmp_path / "config.json")
    client = MLClient.from_config(sdk_credential("azure-ml"), enable_telemetry=False)
    for kind, credentials, secrets, reader in [
        ("AzureBlob", "AccountKey", "sas", "datastore"),
        ("AzureBlob", "AccountKey", None, READERS["azure-ml"]),
        ("AzureDataLakeGen2", "None", None, READERS["azure-ml"]),
    ]:
        cloud.readers.clear()
        cloud.add_datastore("data", kind, credentials, secrets)
        found = get_datastore_info(client.datastores, "data")
        assert (found["storage_account"], found["container_name"]) == (AZURE_ACCOUNT, BUCKET)
        assert sdk_reads(cloud, found["credential"]) and cloud.readers == {reader}

    cloud.add_datastore("data", "AzureBlob", "AccountKey", {"secretsType": "AccountKey", "key": AZURE_KEY})
    assert get_datastore_info(client.datastores, "data")["credential"] == AZURE_KEY
    cloud.add_datastore("data", "AzureDataLakeGen2", "ServicePrincipal", PRINCIPAL_SECRET)
    principal = client.datastores.get("data", include_secrets=True).credentials
    assert (principal.tenant_id, principal.client_secret) == (stand_in.TENANT, CLIENT_SECRET)


@pytest.mark.parametrize("way", READERS)
def test_each_way_needs_no_option(cloud, reads, way):
    sign_in(cloud, way)
    reads()
    assert cloud.readers == {READERS[way]}


@pytest.mark.parametrize(
    ("way", "variable"),
    [
        ("vm", "AZURE_CLIENT_ID"),
        ("app-service", "AZURE_CLIENT_ID"),
        ("azure-ml", "AZURE_CLIENT_ID"),
        ("azure-ml", "DEFAULT_IDENTITY_CLIENT_ID"),
    ],
)
def test_one_of_several_identities_has_to_be_picked(cloud, reads, way, variable):
    os.environ.update(cloud.environment(way))
    cloud.identities = ["first", "second"]
    message = refusal()
    assert "Multiple user assigned identities exist" in message and "Please run 'az login'" in message
    os.environ[variable] = "second"
    reads()
    assert cloud.readers == {READERS[way].replace("system", "second")}


@pytest.mark.parametrize(
    ("way", "variables", "options", "reader"),
    [
        ("vm", {"AZURE_TOKEN_CREDENTIALS": "dev"}, {}, "az"),
        ("secret", {"AZURE_TOKEN_CREDENTIALS": "AzureCliCredential"}, {}, "az"),
        ("submitter", {"AZURE_TOKEN_CREDENTIALS": "ManagedIdentityCredential"}, {}, READERS["azure-ml"]),
        ("secret", {}, {"use_azure_cli": "true"}, "az"),
        ("secret", {}, {"credential_type": "azure_cli"}, "az"),
        ("workload", {"AZURE_CLIENT_SECRET": CLIENT_SECRET}, {}, "secret"),
        ("workload", {"AZURE_CLIENT_SECRET": "dummy-stale"}, {}, "workload"),
        ("workload", {"AZURE_TOKEN_CREDENTIALS": "dev"}, {"client_secret": CLIENT_SECRET}, "secret"),
        ("vm", {"MSI_ENDPOINT": "no URL"}, {}, "az"),
    ],
)
def test_the_settings_choose_among_the_ways(cloud, reads, way, variables, options, reader):
    sign_in(cloud, way)
    os.environ.update(variables)
    reads(**options)
    assert cloud.readers == {reader}


def test_az_is_not_run_in_production(cloud):
    sign_in(cloud, "az")
    os.environ["AZURE_TOKEN_CREDENTIALS"] = "prod"
    assert "Identity not found" in refusal()
    assert not cloud.requests_to("/az")


@pytest.mark.parametrize("way", ["secret", "workload"])
def test_a_signature_wins_over_an_identity(cloud, reads, way):
    sign_in(cloud, way)
    os.environ["AZURE_STORAGE_SAS_TOKEN"] = cloud.sas("signature")
    reads()
    assert cloud.readers == {"signature"}


def test_a_fabric_session_is_traded_for_a_token(cloud, reads):
    session = {"token_service_url": f"{cloud.https}/fabric", "session_token": HOST_SECRET}
    session |= {"workload_host": "dummy-host", "cluster_identifier": "dummy-cluster"}
    reads(**{f"fabric_{key}": value for key, value in session.items()})
    assert cloud.readers == {"fabric"}


def test_entras_reason_is_shown_and_no_other_identity_is_tried(cloud):
    sign_in(cloud, "secret")
    os.environ["AZURE_CLIENT_SECRET"] = f"{CLIENT_SECRET}-old"
    assert "AADSTS7000215: Invalid client secret provided" in refusal()
    assert not cloud.requests_to(VM_PATH) and not cloud.requests_to("/az")


def test_a_refused_submitter_does_not_become_the_compute(cloud):
    sign_in(cloud, "submitter")
    cloud.mishaps["/OBO/token"] = [oauth_error(403, "The user has left")]
    assert "The user has left" in refusal()
    assert not cloud.requests_to("/MSI/auth")


def test_a_secret_that_a_service_repeats_is_hidden(cloud):
    os.environ.update(cloud.environment("azure-ml"))
    cloud.mishaps["/MSI/auth"] = [oauth_error(401, f"{HOST_SECRET} is wrong")]
    assert "<hidden> is wrong" in refusal()


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        (["IDENTITY_ENDPOINT", "IMDS_ENDPOINT"], "Azure Arc's managed identity: it is not supported"),
        (["IDENTITY_ENDPOINT", "IDENTITY_HEADER", "IDENTITY_SERVER_THUMBPRINT"], "Service Fabric's"),
        (["AZURE_TOKEN_CREDENTIALS"], "AZURE_TOKEN_CREDENTIALS: it names no supported way"),
    ],
)
def test_an_unsupported_way_is_named(cloud, variables, words):
    os.environ.update(dict.fromkeys(variables, cloud.http))
    assert words in refusal()


def test_a_certificate_that_is_no_pem_gets_advice(cloud, tmp_path):
    (tmp_path / "client.pfx").write_bytes(b"\x30\x82")
    os.environ.update(cloud.environment("certificate"), AZURE_CLIENT_CERTIFICATE_PATH="client.pfx")
    assert "openssl pkcs12" in refusal()


@pytest.mark.parametrize("status", [404, 410, 429, 500])
def test_a_hiccup_of_the_vms_service_is_retried(cloud, reads, status):
    sign_in(cloud, "vm")
    cloud.mishaps[VM_PATH] = [oauth_error(status, "Try again")] * 2
    reads()
    assert cloud.readers == {READERS["vm"]}


def test_a_slow_service_is_waited_for(cloud, reads):
    cloud.delay_seconds = 1.2
    reads()
    assert cloud.readers == {READERS["vm"]}


@pytest.mark.parametrize(
    "reply", [Reply(404, b"<html>404 - Not Found</html>"), Reply(401), Reply(200, b"hello")]
)
def test_another_clouds_metadata_service_leaves_it_to_az(cloud, reads, reply):
    sign_in(cloud, "vm")
    cloud.mishaps[VM_PATH] = [reply]
    reads()
    assert cloud.readers == {"az"}


@pytest.mark.parametrize("way", ["certificate", "azure-ml", "submitter", "az"])
def test_public_data_opens_when_an_identity_that_was_merely_found_is_refused(cloud, reads, way):
    os.environ.update(cloud.environment(way), AZURE_CLIENT_ID="unknown")
    cloud.identities, cloud.is_public = [], True
    cloud.mishaps["/OBO/token"] = [oauth_error(403, "The user has left")] * 10
    reads()
    assert cloud.readers == {"anyone"}


@pytest.mark.parametrize("way", ["vm", "azure-ml"])
def test_a_proxy_sees_no_request_to_an_identity_service(cloud, reads, way):
    sign_in(cloud, way)
    with relay_to(int(cloud.http.rpartition(":")[2])) as proxy:
        reads(proxy_url=f"http://127.0.0.1:{proxy.port}")
    assert proxy.requests and all(f"/{BUCKET}/" in request.path for request in proxy.requests)
    assert cloud.readers == {READERS[way]}


def test_a_rotated_federated_token_is_read_again(cloud, local):
    sign_in(cloud, "workload")
    dataset = sp.open(URL)
    cloud.rotate_federated_token()
    cloud.grants.clear()
    assert digest(dataset) == digest(sp.open(local))


def write_workspace_config(path) -> None:
    path.parent.mkdir(exist_ok=True)
    workspace = {"subscription_id": SUBSCRIPTION, "resource_group": GROUP, "workspace_name": WORKSPACE}
    path.write_text(json.dumps(workspace))


@pytest.mark.parametrize("way", READERS)
def test_each_way_opens_a_datastore_that_has_no_secret(cloud, reads, way):
    sign_in(cloud, way)
    cloud.add_datastore("data", "AzureDataLakeGen2", "None")
    reads(LONG)
    assert cloud.readers == {READERS[way]}
    assert not cloud.requests_to(f"{stand_in.DATASTORES}data/listSecrets")


@pytest.mark.parametrize(
    ("kind", "credentials", "secrets", "reader"),
    [
        ("AzureBlob", "AccountKey", "sas", "datastore"),
        ("AzureBlob", "AccountKey", None, READERS["vm"]),
        ("AzureBlob", "Sas", {"secretsType": "Sas", "sasToken": "?se=2020-01-01&sig=old"}, READERS["vm"]),
        ("AzureDataLakeGen2", "ServicePrincipal", PRINCIPAL_SECRET, "secret"),
    ],
)
def test_a_datastores_secret_comes_before_the_callers_token(cloud, reads, kind, credentials, secrets, reader):
    cloud.add_datastore("data", kind, credentials, secrets)
    reads(LONG, account_key=AZURE_KEY, skip_signature="true")
    assert cloud.readers == {reader} and cloud.denials == 0


def test_a_short_path_is_in_the_jobs_workspace_and_is_shown_as_written(cloud, local):
    cloud.add_datastore("data", "AzureBlob", "AccountKey", "sas")
    assert "config.json" in refusal(SHORT)
    os.environ.update(AZUREML_ARM_SUBSCRIPTION=SUBSCRIPTION, AZUREML_ARM_RESOURCEGROUP=GROUP)
    os.environ.update(AZUREML_ARM_WORKSPACE_NAME=WORKSPACE)
    dataset = sp.open(SHORT)
    pickled = pickle.dumps(dataset)
    assert SHORT in repr(dataset) and SHORT.encode() in pickled
    assert b"dummy-token" not in pickled and AZURE_ACCOUNT.encode() not in pickled
    assert digest(pickle.loads(pickled)) == digest(sp.open(local))
    assert f"{SHORT}/missing" in refusal(f"{SHORT}/missing")


@pytest.mark.parametrize("name", ["config.json", ".azureml/config.json"])
def test_a_short_path_is_in_the_workspace_of_a_config_file_above(cloud, reads, tmp_path, monkeypatch, name):
    cloud.add_datastore("data", "AzureBlob", "None")
    write_workspace_config(tmp_path / name)
    monkeypatch.chdir(write_tree(tmp_path / "model", {"config.json": b'{"hidden_size": 8}'}))
    reads(SHORT)


@pytest.mark.parametrize(
    ("name", "kind", "properties", "words"),
    [
        ("other", "AzureBlob", {}, "Could not find datastore: data"),
        ("data", "AzureFile", {}, "its type is AzureFile, and only AzureBlob and AzureDataLakeGen2"),
        ("data", "OneLake", {"accountName": None}, "have the job mount it"),
        ("data", "AzureBlob", {"endpoint": "elsewhere.invalid"}, "no container in Azure's own domains"),
        ("data", "AzureBlob", {"containerName": "../other"}, "no container in Azure's own domains"),
    ],
)
def test_a_datastore_that_cannot_be_opened_says_why(cloud, name, kind, properties, words):
    cloud.add_datastore(name, kind, "None", **properties)
    message = refusal(LONG)
    assert words in message and LONG in message
    assert not cloud.readers


def test_a_datastore_without_any_identity_lists_what_was_tried(cloud):
    cloud.identities = []
    message = shardpack("inspect", LONG, expect=3).stderr
    assert "Identity not found" in message and "Please run 'az login'" in message


@pytest.fixture
def azurite_place(places):
    return places.new("azure")


@pytest.mark.parametrize("secret", ["key", "sasToken"])
def test_a_datastore_is_packed_into_and_out_of(azurite_place, cloud, reads, local, tmp_path, secret):
    expiry = datetime.now(UTC) + timedelta(hours=1)
    sas = generate_container_sas(AZURE_ACCOUNT, BUCKET, AZURE_KEY, permission="racwdl", expiry=expiry)
    cloud.add_datastore("data", "AzureBlob", "AccountKey", {secret: AZURE_KEY if secret == "key" else sas})
    os.environ["AZURE_STORAGE_ENDPOINT"] = azurite_place.options["azure_storage_endpoint"]
    folder = f"{IN_WORKSPACE}/datastores/data/paths/{azurite_place.name}"
    azurite_place.write({f"images/{path}": content for path, content in class_tree().items()})

    sp.pack(f"{folder}/images", f"{folder}/shards/", shard_size="8KiB", quiet=True)
    reads(f"{folder}/shards")
    written = {path.removeprefix("shards/") for path in azurite_place.read() if path.startswith("shards/")}
    assert written == set(read_tree(local))


def read_until(end: float, dataset, expected) -> None:
    while time.monotonic() < end:
        assert one_pass(sp.Loader(dataset, 8)) == expected
        time.sleep(0.2)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize(
    ("way", "url"), [("workload", URL), ("azure-ml", URL), ("az", URL), ("submitter", LONG)]
)
def test_forked_loaders_outlast_short_tokens_and_failing_renewals(cloud, local, way, url):
    sign_in(cloud, way)
    cloud.add_datastore("data", "AzureBlob", "AccountKey", "sas")
    cloud.token_seconds, cloud.fails_one_in_three, cloud.is_az_old = 2, True, True
    dataset = sp.open(url)
    end = time.monotonic() + float(os.environ.get("SIGN_IN_SECONDS", 4))
    arguments = (end, dataset, one_pass(sp.Loader(sp.open(local), 8)))
    fork = multiprocessing.get_context("fork")
    workers = [fork.Process(target=read_until, args=arguments, daemon=True) for _ in range(2)]
    for worker in workers:
        worker.start()
    read_until(*arguments)
    for worker in workers:
        worker.join(60)
    assert [worker.exitcode for worker in workers] == [0, 0]
    assert cloud.failures > 0 and cloud.readers == {"datastore" if url == LONG else READERS[way]}
