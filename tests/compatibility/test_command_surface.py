"""The commands keep all that `surface/commands.txt` records of them. They may offer more."""

import re

import pytest

from support.command_surface import KINDS, observe, recorded
from support.paths import ROOT


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_that_is_promised_has_gone(tmp_path, kind):
    promised = {fact for fact in recorded() if fact.startswith(f"{kind}: ")}
    assert promised and sorted(promised - observe(kind, tmp_path)) == []


def test_the_other_codes_are_still_in_the_source():
    """Those of warnings, skipped files and rare findings, which the tests of their causes bring about."""
    files = (ROOT / "crates").glob("*/src/**/*.rs")
    words = {word for file in files for word in re.findall(r'"([a-z-]+)"', file.read_text("utf-8"))}
    promised = {fact.split()[-1] for fact in recorded() if fact.startswith("code: ")}
    assert promised and sorted(promised - words) == []


def test_every_line_of_the_record_is_checked():
    assert {fact.partition(": ")[0] for fact in recorded()} == {*KINDS, "code"}
