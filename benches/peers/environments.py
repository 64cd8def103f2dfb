"""Installs each peer, and our version 1, in an environment of its own under `benches/data/envs/`.

uv links packages from its cache, so the environments share one copy of PyTorch.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import commands
from image_sets import DATA
from peers.contenders import Contender

_REQUIREMENTS = Path(__file__).with_name("requirements")
_REPOSITORY = Path(__file__).resolve().parents[2]


class NotInstalled(Exception):
    """A peer will not install here. The message says why."""


def python_of(contender: Contender) -> Path:
    """Returns the interpreter that runs a contender, having installed it unless that was done before."""
    if not contender.environment:
        return Path(sys.executable)
    prefix = (DATA / "envs" / contender.environment).resolve()
    wanted = "".join(path.read_text() for path in sorted(_REQUIREMENTS.glob(f"{contender.environment}.*")))
    stamp = prefix / "requirements.stamp"
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"installing {contender.title} in {prefix}", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)
        _install(contender.environment, prefix)
        stamp.write_text(wanted)
    return prefix / "bin/python"


def pins_of(contender: Contender) -> list[str]:
    path = _REQUIREMENTS / f"{contender.environment}.txt"
    lines = path.read_text().splitlines() if contender.environment else []
    return [line for line in lines if not line.startswith("#")]


def _install(name: str, prefix: Path) -> None:
    uv = commands.installed("uv")
    build = {"REPOSITORY_URL": _REPOSITORY.as_uri()}
    if (libraries := _REQUIREMENTS / f"{name}.conda").exists():
        if not shutil.which("micromamba"):
            raise NotInstalled("its C libraries need micromamba")
        channel = ("--override-channels", "--channel", "conda-forge")
        _run("micromamba", "create", "--yes", "--quiet", "--prefix", prefix, *channel, "--file", libraries)
        # The way from a package's folder to the libraries is relative, since uv keeps the wheel for reuse.
        build |= {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig", "LDFLAGS": "-Wl,-rpath,$ORIGIN/../../.."}
    else:
        _run(uv, "venv", "--python", sys.executable, prefix)
    install = ("pip", "install", "--system-certs", *_index(), "--python", f"{prefix}/bin/python")
    _run(uv, *install, "--requirements", _REQUIREMENTS / f"{name}.txt", **build)


def _index() -> list[str]:
    """uv does not read pip's settings."""
    ask = [sys.executable, "-m", "pip", "config", "get", "global.index-url"]
    url = (
        os.environ.get("PIP_INDEX_URL") or subprocess.run(ask, capture_output=True, text=True).stdout.strip()
    )
    return ["--default-index", url] if url else []


def _run(*command: str | Path, **environment: str) -> None:
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if result.returncode:
        print(result.stderr, file=sys.stderr)
        said = " ".join(result.stderr.split())[-200:]
        raise NotInstalled(f"{Path(command[0]).name} failed: {said}")
