"""Where things are in the repository."""

import os
from pathlib import Path

ROOT = Path(__file__).parents[2]
SPECIFICATION = ROOT / "format-spec"
GOLDEN = SPECIFICATION / "golden"
TESTS = ROOT / "tests"
RIGS = TESTS / "rigs"
SCRIPTS = TESTS / "support" / "scripts"


def environment_with_support() -> dict[str, str]:
    """The environment for a child process that imports this package."""
    folders = [str(TESTS)]
    if inherited := os.environ.get("PYTHONPATH"):
        folders.append(inherited)
    return os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
