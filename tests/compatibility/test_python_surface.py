"""Every Python name, parameter and key that a release has offered is still there, and is called the same way.

`surface/python.json` is the record. Entries may be added to it, but never changed or removed:
`python tests/compatibility/test_python_surface.py` adds those of today.
"""

import importlib
import inspect
import json
import subprocess
import sys
from pathlib import Path

import pytest

import shardpack as sp
from shardpack._pack_options import PackOptions

RECORD = Path(__file__).parent / "surface" / "python.json"
GOLDEN = Path(__file__).parents[2] / "format-spec" / "golden" / "tar"
MODULES = ["shardpack", *(f"shardpack.{name}" for name in ("ray", "tensorflow", "torch", "transforms"))]
PROTOCOLS = {"__contains__", "__enter__", "__exit__", "__getitem__", "__getitems__", "__iter__", "__len__"}


def parameters(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD:
            yield f"{name}(**)", "keywords"
        elif parameter.name != "self":
            how = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"place {place}"
            default = "required" if parameter.default is parameter.empty else repr(parameter.default)
            yield f"{name}({parameter.name})", f"{how}, {default}"


def members(name, kind):
    yield from ((f"{name} is {base.__name__}", "base") for base in kind.__mro__[1:] if is_public(base))
    for owner in reversed([base for base in kind.__mro__ if base.__module__.startswith("shardpack")]):
        for member, value in vars(owner).items():
            if member == "__init__" and inspect.isfunction(value):
                yield from parameters(name, kind.__init__)
            elif member in PROTOCOLS:
                yield f"{name}.{member}", "protocol"
            elif not member.startswith("_"):
                yield f"{name}.{member}", "method" if callable(value) else "attribute"
                if callable(value):
                    yield from parameters(f"{name}.{member}", value)


def is_public(kind):
    return not kind.__name__.startswith("_") and kind.__name__ not in ("object", "Generic", "Iterable")


def entries():
    for module in map(importlib.import_module, MODULES):
        for short in module.__all__:
            name, value = f"{module.__name__}.{short}", getattr(module, short)
            yield name, "class" if inspect.isclass(value) else type(value).__name__
            if inspect.isclass(value):
                yield from members(name, value)
            elif callable(value):
                yield from parameters(name, value)
    yield from ((f"shardpack.pack({name})", "option") for name in PackOptions.__annotations__)

    loader = sp.Loader(GOLDEN, 7)
    list(loader)
    for method in ("stats", "state_dict"):
        for key, value in getattr(loader, method)().items():
            yield f"shardpack.Loader.{method}()[{key!r}]", type(value).__name__
    for name, instance in {
        "shardpack.Loader": loader,
        "shardpack.torch.ImageFolder": importlib.import_module("shardpack.torch").ImageFolder(GOLDEN),
    }.items():
        yield from ((f"{name}.{key}", "attribute") for key in vars(instance) if not key.startswith("_"))


@pytest.fixture(scope="module")
def offered():
    return dict(entries())


def test_nothing_that_was_offered_has_gone_or_changed(offered):
    recorded = json.loads(RECORD.read_text())
    assert {name: offered.get(name) for name in recorded} == recorded


def test_all_that_is_offered_is_recorded(offered):
    assert offered.keys() - json.loads(RECORD.read_text()).keys() == set(), "run this file to record them"


def test_the_stub_matches_the_native_module(tmp_path):
    command = [
        sys.executable,
        "-m",
        "mypy.stubtest",
        "shardpack._native",
        "--concise",
        "--allowlist",
        "allowed",
    ]
    # PyO3 lists everything there.
    (tmp_path / "allowed").write_text("shardpack._native.__all__")
    source = str(Path(sp.__file__).parent.parent)
    result = subprocess.run(
        command, cwd=tmp_path, env={"MYPYPATH": source, "PYTHONPATH": source}, capture_output=True, text=True
    )
    assert (result.returncode, result.stdout) == (0, "")


if __name__ == "__main__":
    old = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    RECORD.write_text(json.dumps(dict(entries()) | old, indent=1, sort_keys=True) + "\n")
