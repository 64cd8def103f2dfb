"""Starts and stops real servers and mounts, for tests and benchmarks.

Each listens on a free loopback port, has dummy credentials, and is ended by its process id.
`tests/rigs/install` fetches the programs.
"""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from .paths import RIGS, ROOT

TOOLS = ROOT / ".venv" / "tools"
WAIT_SECONDS = 90

BUCKET = "bucket"
S3_KEY_ID, S3_SECRET = "dummy-key-id", "dummy-s3-secret"
AZURE_ACCOUNT, AZURE_KEY = "dummyaccount", "ZHVtbXktYXp1cmUta2V5"


class Unavailable(Exception):
    """This machine lacks a program or a privilege. The message says which."""


@dataclass(frozen=True)
class Server:
    """A running server. `url` is its bucket, container or root, and `options` are its `storage_options`."""

    url: str
    port: int
    options: dict[str, str]

    @property
    def endpoint(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def flags(self) -> list[str]:
        """The options, for a command line."""
        return [f"--storage-option={key}={value}" for key, value in self.options.items()]

    @property
    def environment(self) -> dict[str, str]:
        """The options, as environment variables."""
        return {key.upper(): value for key, value in self.options.items()}

    def through(self, port: int) -> Self:
        """The same server, reached through a relay on `port`."""

        def moved(text: str) -> str:
            return text.replace(self.endpoint, f"http://127.0.0.1:{port}")

        options = {key: moved(value) for key, value in self.options.items()}
        return replace(self, url=moved(self.url), port=port, options=options)


@dataclass(frozen=True)
class SlowMount:
    path: Path
    _process: subprocess.Popen[bytes]
    _stats: Path

    def counts(self) -> dict[str, int]:
        """The requests served so far: `opens`, `reads`, `bytes_read` and so on."""
        self._stats.unlink(missing_ok=True)
        self._process.send_signal(signal.SIGUSR1)
        wait_until(self._stats.exists, "slowfs wrote no counts")
        counts: dict[str, int] = json.loads(self._stats.read_text())
        return counts

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        """Meanwhile the mount answers nothing."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, self._process.pid, os.WSTOPPED)
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)


def wait_until(condition: Callable[[], object], complaint: str) -> None:
    deadline = time.monotonic() + WAIT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(complaint)
        time.sleep(0.01)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port: int = listener.getsockname()[1]
        return port


def program(name: str) -> str:
    folders = [TOOLS / "conda/bin", TOOLS / "azurite/node_modules/.bin", TOOLS / "nginx/usr/sbin"]
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), *os.get_exec_path(), "/usr/sbin"]))
    if found is None:
        raise Unavailable(f"{name} is not installed: run tests/rigs/install")
    return found


def require_fuse() -> None:
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        raise Unavailable("mounts need FUSE, and this user cannot open /dev/fuse")


def _require_package(name: str) -> None:
    if find_spec(name) is None:
        raise Unavailable(f"{name} is not installed: see tests/requirements.txt")


def _listening(port: int) -> Callable[[], bool]:
    def check() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    return check


@contextlib.contextmanager
def _running(
    command: Sequence[object], ready: Callable[[], bool], environment: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    line = list(map(str, command))
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile() as log:
        # Nothing else is inherited, so that no server finds the user's credentials or proxy.
        env = {"PATH": os.environ["PATH"], "HOME": home, **(environment or {})}
        with subprocess.Popen(line, env=env, cwd=home, stdout=log, stderr=log) as process:
            try:
                wait_until(lambda: process.poll() is not None or ready(), f"{line} did not start")
                if process.poll() is not None:
                    log.seek(0)
                    raise RuntimeError(f"{line} ended: {log.read().decode(errors='replace')}")
                yield process
            finally:
                process.kill()


def s3_at(port: int) -> Server:
    options = {
        "aws_endpoint": f"http://127.0.0.1:{port}",
        "aws_access_key_id": S3_KEY_ID,
        "aws_secret_access_key": S3_SECRET,
        "aws_region": "us-east-1",
        "aws_allow_http": "true",
    }
    return Server(f"s3://{BUCKET}", port, options)


def azure_at(port: int) -> Server:
    options = {
        "azure_storage_endpoint": f"http://127.0.0.1:{port}/{AZURE_ACCOUNT}",
        "azure_storage_account_name": AZURE_ACCOUNT,
        "azure_storage_account_key": AZURE_KEY,
        "azure_allow_http": "true",
    }
    return Server(f"az://{BUCKET}", port, options)


def gcs_at(port: int) -> Server:
    account = {"gcs_base_url": f"http://127.0.0.1:{port}", "disable_oauth": True}
    account |= dict.fromkeys(("client_email", "private_key", "private_key_id"), "")
    options = {"google_service_account_key": json.dumps(account), "google_allow_http": "true"}
    return Server(f"gs://{BUCKET}", port, options)


def s3_client(server: Server) -> Any:
    """Amazon's own client, to set things up and to look at what was written."""
    return import_module("boto3").client(
        "s3",
        endpoint_url=server.endpoint,
        aws_access_key_id=S3_KEY_ID,
        aws_secret_access_key=S3_SECRET,
        region_name="us-east-1",
    )


def azure_client(server: Server) -> Any:
    """Microsoft's own client for the account."""
    credential = {"account_name": AZURE_ACCOUNT, "account_key": AZURE_KEY}
    service = import_module("azure.storage.blob").BlobServiceClient
    return service(f"{server.endpoint}/{AZURE_ACCOUNT}", credential)


@contextlib.contextmanager
def minio(folder: Path) -> Iterator[Server]:
    """S3, with one empty bucket, kept in `folder`."""
    _require_package("boto3")
    folder.mkdir(parents=True, exist_ok=True)
    port = free_port()
    command = [program("minio"), "server", folder.absolute(), "--quiet", "--address", f"127.0.0.1:{port}"]
    environment = {"MINIO_ROOT_USER": S3_KEY_ID, "MINIO_ROOT_PASSWORD": S3_SECRET}
    environment |= dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
    server = s3_at(port)
    with _running(command, _listening(port), environment):
        client = s3_client(server)

        def has_bucket() -> bool:
            # MinIO listens before it is ready.
            with contextlib.suppress(client.exceptions.ClientError):
                return bool(client.list_buckets()["Buckets"] or client.create_bucket(Bucket=BUCKET))
            return False

        wait_until(has_bucket, "MinIO made no bucket")
        yield server


@contextlib.contextmanager
def azurite(folder: Path) -> Iterator[Server]:
    """Azure Blob Storage, with one empty container, kept in `folder`."""
    _require_package("azure")
    folder.mkdir(parents=True, exist_ok=True)
    port = free_port()
    command = [program("azurite-blob"), "--blobHost", "127.0.0.1", "--blobPort", port]
    command += ["--location", folder.absolute(), "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    server = azure_at(port)
    with _running(command, _listening(port), {"AZURITE_ACCOUNTS": f"{AZURE_ACCOUNT}:{AZURE_KEY}"}):
        container = azure_client(server).get_container_client(BUCKET)
        if not container.exists():
            container.create_container()
        yield server


@contextlib.contextmanager
def gcs_emulator() -> Iterator[Server]:
    """Google Cloud Storage in memory, with one empty bucket. Its XML API has no listing or multipart."""
    _require_package("gcp_storage_emulator")
    port = free_port()
    command = [sys.executable, "-m", "gcp_storage_emulator", "start", "-H", "127.0.0.1", "--port", port]
    command += ["--in-memory", "--default-bucket", BUCKET, "-q"]
    with _running(command, _listening(port)):
        yield gcs_at(port)


@contextlib.contextmanager
def nginx(folder: Path, directives: str = "") -> Iterator[Server]:
    """Serves the files in `folder`. With the directive `max_ranges 0;` it ignores ranges."""
    folder.mkdir(parents=True, exist_ok=True)
    port = free_port()
    settings = (RIGS / "nginx.conf").read_text()
    for word, value in {"ROOT": folder.absolute(), "PORT": port, "DIRECTIVES": directives}.items():
        settings = settings.replace(f"@{word}@", str(value))
    with tempfile.TemporaryDirectory() as prefix:
        Path(prefix, "nginx.conf").write_text(settings)
        with _running([program("nginx"), "-p", prefix, "-c", "nginx.conf", "-e", "stderr"], _listening(port)):
            yield Server(f"http://127.0.0.1:{port}", port, {})


@contextlib.contextmanager
def slowproxy(port: int, *flags: object) -> Iterator[int]:
    """Relays to `port` with delay or faults. Yields its own port, for `Server.through`."""
    own = free_port()
    with _running([sys.executable, RIGS / "slowproxy", own, port, *flags], _listening(own)):
        yield own


@contextlib.contextmanager
def _mounted(
    command: Sequence[object], mount: Path, environment: Mapping[str, str]
) -> Iterator[subprocess.Popen[bytes]]:
    require_fuse()
    unmount = [program("fusermount3"), "-u", "-z", str(mount)]
    mount.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        try:
            process = stack.enter_context(_running(command, mount.is_mount, environment))
        except RuntimeError as error:
            if any(words in str(error) for words in ("not permitted", "Permission denied")):
                raise Unavailable("mounts need root or a working fusermount3") from error
            raise
        # Lazily, since a dataset that is still open keeps the mount busy.
        stack.callback(subprocess.run, unmount, check=True)
        yield process


@contextlib.contextmanager
def slowfs(backing: Path, mount: Path, *flags: object) -> Iterator[SlowMount]:
    """Mounts `backing` on `mount` as a network file system. `tests/rigs/slowfs --help` lists the flags."""
    _require_package("mfusepy")
    library = Path(os.environ.get("FUSE_LIBRARY_PATH", TOOLS / "conda/lib/libfuse3.so"))
    if not library.exists():
        raise Unavailable("libfuse 3.17 is not installed: run tests/rigs/install")
    backing.mkdir(parents=True, exist_ok=True)
    mount = mount.absolute()
    with tempfile.TemporaryDirectory() as scratch:
        stats = Path(scratch, "counts.json")
        command = [sys.executable, RIGS / "slowfs", backing.absolute(), mount, "--stats", stats, *flags]
        with _mounted(command, mount, {"FUSE_LIBRARY_PATH": str(library)}) as process:
            yield SlowMount(mount, process, stats)


@contextlib.contextmanager
def rclone_mount(server: Server, mount: Path, *flags: object) -> Iterator[Path]:
    """Mounts the bucket of `minio` or the container of `azurite`."""
    environment = {
        "RCLONE_S3_PROVIDER": "Minio",
        "RCLONE_S3_ENDPOINT": server.endpoint,
        "RCLONE_S3_ACCESS_KEY_ID": S3_KEY_ID,
        "RCLONE_S3_SECRET_ACCESS_KEY": S3_SECRET,
        "RCLONE_AZUREBLOB_ENDPOINT": f"{server.endpoint}/{AZURE_ACCOUNT}",
        "RCLONE_AZUREBLOB_ACCOUNT": AZURE_ACCOUNT,
        "RCLONE_AZUREBLOB_KEY": AZURE_KEY,
    }
    kind = "s3" if server.url.startswith("s3:") else "azureblob"
    mount = mount.absolute()
    with _mounted([program("rclone"), "mount", f":{kind}:{BUCKET}", mount, *flags], mount, environment):
        yield mount
