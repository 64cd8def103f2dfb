"""A seed keeps giving the crops, flips and mask pixels that it gave in version 1."""

import json
import runpy

import pytest

from support.paths import GOLDEN

RECORD = json.loads((GOLDEN / "draws.json").read_text())
SCRIPT = runpy.run_path(str(GOLDEN / "regenerate_draws.py"))


@pytest.mark.parametrize("name", RECORD)
def test_a_seed_gives_the_recorded_draws(name):
    assert SCRIPT["drawn"](SCRIPT["CASES"][name]) == RECORD[name]
