"""A path that is nearly a dataset's gets the right one, and never passes for something else."""

import pytest

from support.cli import shardpack
from support.trees import class_tree


@pytest.fixture
def top(tmp_path, packed):
    (tmp_path / "top").mkdir()
    packed(class_tree(4)).rename(tmp_path / "top" / "shards")
    return tmp_path / "top"


@pytest.mark.parametrize("command", ["validate", "inspect", "convert"])
@pytest.mark.parametrize(
    ("path", "advice"), [(".", "shards?"), ("shards/manifest.json", "give the folder that it lies in")]
)
def test_a_level_too_high_or_too_low_is_not_read_as_bare_shards(top, tmp_path, command, path, advice):
    rest = [tmp_path / "out"] if command == "convert" else []
    assert shardpack(command, top / path, *rest, expect=2).stderr.rstrip().endswith(advice)


def test_bare_shards_beside_another_programs_manifest_are_still_read(top):
    next((top / "shards").glob("*.index")).unlink()
    (top / "shards" / "manifest.json").write_text("{}")
    assert shardpack("validate", top, "--json").json["ok"]


def test_packing_shards_points_to_convert(top, tmp_path):
    assert "`shardpack convert`" in shardpack("pack", top, tmp_path / "out", expect=1).stderr


def test_copying_onto_another_dataset_points_to_sync(top, packed):
    assert "--sync" in shardpack("copy", packed(class_tree(5)), top / "shards", expect=2).stderr


def test_https_to_a_plain_server_says_so(places, noise):
    place = places.new("s3")
    flags = [flag.replace("http://", "https://") for flag in place.flags]
    assert "does not speak TLS" in shardpack("copy", noise, place.url, *flags, expect=3).stderr
