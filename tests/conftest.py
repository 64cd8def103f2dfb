"""Fixtures for every test file. Helpers that need no fixture are in `support/`."""

import contextlib
import itertools
import os
import shutil
import socket
from pathlib import Path

import pytest

# Hugging Face reads these when it is imported.
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "HF_DATASETS_DISABLE_PROGRESS_BARS": "1"}
# Albumentations would ask the network for its latest version.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
pytest.register_assert_rewrite(
    "support.backends", "support.cli", "support.digests", "support.other_readers", "support.recipes"
)

import fashion_mnist  # noqa: E402
import shardpack as sp  # noqa: E402
from support import services  # noqa: E402
from support.backends import Place, Places  # noqa: E402
from support.cli import shardpack  # noqa: E402
from support.images import png  # noqa: E402
from support.packing import Packer  # noqa: E402
from support.pausing import Pauser  # noqa: E402
from support.relay import relay_to  # noqa: E402
from support.trees import Tree, read_tree, write_tree  # noqa: E402

FORMATS = ("tar", "tfrecord")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except services.Unavailable as lack:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(lack))


pytest_runtest_setup = pytest_runtest_call


def pytest_terminal_summary(terminalreporter):
    left_out = {}
    for report in terminalreporter.stats.get("skipped", []):
        left_out.setdefault(report.longrepr[2].removeprefix("Skipped: "), []).append(report.nodeid)
    for reason, tests in left_out.items():
        terminalreporter.section(f"{len(tests)} left out: {reason}", yellow=True)
        terminalreporter.line("\n".join(tests))


CLOUD_VARIABLES = (
    *("ARM_", "AZURE_", "AZUREML_", "DEFAULT_IDENTITY_", "IDENTITY_", "IMDS_", "MSI_", "OBO_"),
    *("AWS_", "CLOUDSDK_", "GCE_", "GOOGLE_", "SERVICE_ACCOUNT"),
)


@pytest.fixture(scope="session", autouse=True)
def dummy_clouds():
    """Keeps the user's credentials from every test, and every request on this machine."""
    with socket.socket() as refusing, pytest.MonkeyPatch.context() as patch:
        # Bound but not listening, so that no other program can answer there.
        refusing.bind(("127.0.0.1", 0))
        port = refusing.getsockname()[1]
        for name in list(os.environ):
            if name.startswith(CLOUD_VARIABLES):
                patch.delenv(name)
        for name in "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_HUB_DISABLE_IMPLICIT_TOKEN":
            patch.delenv(name, raising=False)
        host = f"127.0.0.1:{port}"
        settings = services.s3_at(port).environment | services.azure_at(port).environment
        settings |= services.gcs_at(port).environment
        settings |= dict.fromkeys(("AWS_EC2_METADATA_DISABLED", "NO_GCE_CHECK"), "true")
        settings |= dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull)
        settings |= dict.fromkeys(("AWS_METADATA_ENDPOINT", "AZURE_MSI_ENDPOINT"), f"http://{host}")
        # This leaves out `az`, which would give the user's own token.
        settings |= {"AZURE_TOKEN_CREDENTIALS": "prod"}
        settings |= dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_IP"), host)
        settings |= {"HF_ENDPOINT": f"http://{host}", "HF_TOKEN_PATH": os.devnull}
        settings |= dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1,localhost")
        for name, value in settings.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(params=FORMATS)
def shard_format(request) -> str:
    """Runs the test once for each format."""
    return request.param


@pytest.fixture
def source(tmp_path) -> Path:
    """Where a test's tree goes. It does not exist yet."""
    return tmp_path / "source"


@pytest.fixture
def dest(tmp_path) -> Path:
    """Where a test's dataset goes. It does not exist yet."""
    return tmp_path / "shards"


@pytest.fixture
def packed(tmp_path):
    """`packed(tree, **options)` writes a tree, packs it with `sp.pack` and returns the dataset's folder."""
    numbers = itertools.count()

    def make(tree: Tree, **options) -> Path:
        folder = tmp_path / f"packed{next(numbers)}"
        sp.pack(write_tree(folder / "source", tree), folder / "shards", **options)
        return folder / "shards"

    return make


@pytest.fixture
def packer(tmp_path) -> Packer:
    return Packer(tmp_path)


@pytest.fixture(scope="session")
def paused(tmp_path_factory) -> Pauser:
    return Pauser(tmp_path_factory.mktemp("pause"))


@pytest.fixture(scope="session")
def fashion_tree(tmp_path_factory):
    """Fashion-MNIST as 70,000 PNGs in `train/` and `test/` class folders. Tests must not change it."""
    root = tmp_path_factory.mktemp("fashion")
    yield fashion_mnist.write(root / "source")
    shutil.rmtree(root)


@pytest.fixture(scope="session")
def fashion_shards(fashion_tree) -> dict[str, Path]:
    """`fashion_tree` packed by the installed `pack`, by format. Tests must not change them."""
    datasets = {name: fashion_tree.parent / name for name in FORMATS}
    for name, folder in datasets.items():
        shardpack(
            fashion_tree, folder, "--format", name, "--shard-size", "16MiB", "--threads", 8, program="pack"
        )
    return datasets


@pytest.fixture(scope="session")
def places(tmp_path_factory):
    """`places.new(kind, tree)` gives a location on a server or mount, which starts at its first use."""
    with contextlib.ExitStack() as stack:
        yield Places(tmp_path_factory.mktemp("places"), stack)


@pytest.fixture(scope="session")
def noise(tmp_path_factory) -> Path:
    """1,500 PNGs of 8 kB in four shards, each of several cache entries. Tests must not change it."""
    root = tmp_path_factory.mktemp("noise")
    tree = {f"{'abc'[n % 3]}/{n}.png": png(n, (52, 52)) for n in range(1500)}
    sp.pack(write_tree(root / "source", tree), root / "shards", shard_size="4MiB", quiet=True)
    return root / "shards"


@pytest.fixture(scope="session")
def large_index(tmp_path_factory) -> Path:
    """A dataset whose long keys make its index too large to be read whole. Tests must not change it."""
    root, folders = tmp_path_factory.mktemp("large-index"), f"{'f' * 200}/" * 3
    tree = dict.fromkeys((f"{folders}{n:0200}.png" for n in range(6000)), png())
    sp.pack(write_tree(root / "source", tree), root / "shards", no_labels=True, quiet=True)
    return root / "shards"


@pytest.fixture(scope="session")
def noise_on(places, noise):
    """`noise_on(kind)` is where `noise` lies on that kind of storage. Tests must not change it."""
    uploaded = {}

    def place(kind: str) -> Place:
        if kind not in uploaded:
            uploaded[kind] = places.new(kind, read_tree(noise))
        return uploaded[kind]

    return place


@pytest.fixture
def relayed():
    """`relayed(place)` gives the same place behind a new `Relay`, and that relay."""
    with contextlib.ExitStack() as stack:

        def start(place: Place):
            relay = stack.enter_context(relay_to(place.server.port))
            return place.through(relay.port), relay

        yield start
