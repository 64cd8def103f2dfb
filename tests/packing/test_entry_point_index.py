"""Entry points in the index: who makes them, who keeps them, and what they cost a remote reader."""

import struct
from pathlib import Path

import pytest

import shardpack as sp
from shardpack import transforms as T
from support.cli import faults, pack, shardpack, warning_codes
from support.damage import flipped
from support.foreign_shards import shard_of
from support.image_kinds import photo, saved
from support.images import png
from support.spec_reader import PAGE_BYTES, Index
from support.stored_entry_points import index_records, replace_points, stored
from support.trees import read_tree, write_tree

PHOTOS = [saved(photo(n, (480, 360)), "JPEG", quality=95) for n in range(8)]
WITHOUT = {
    "b/drawing.png": png(),
    "b/progressive.jpg": saved(photo(9, (480, 360)), "JPEG", progressive=True),
}
TREE = {f"{'ab'[n % 2]}/{n}.jpg": PHOTOS[n] for n in range(6)} | WITHOUT
CROP = [T.RandomResizedCrop(16)]


@pytest.fixture(scope="module")
def right(tmp_path_factory) -> dict[bytes, bytes]:
    root = tmp_path_factory.mktemp("entry-points")
    tree = {f"{n}.jpg": image for n, image in enumerate(PHOTOS)}
    sp.pack(write_tree(root / "source", tree), root / "shards", entry_points=True)
    points = stored(root / "shards")
    assert all(points.values()) and len(set(points.values())) == len(PHOTOS)
    return points | dict.fromkeys(WITHOUT.values(), b"")


def assert_right(dataset: Path, right: dict[bytes, bytes], samples: int = len(TREE)) -> None:
    found = stored(dataset)
    assert len(found) == samples and found == {image: right[image] for image in found}
    assert faults(sp.validate(dataset, decode=True)) == []


@pytest.fixture
def dataset(source, dest) -> Path:
    sp.pack(write_tree(source, TREE), dest, entry_points=True, shard_size=300_000)
    return dest


def test_they_come_last_in_a_section_that_is_not_required_and_change_nothing_else(
    packed, right, shard_format
):
    plain, dataset = packed(TREE, format=shard_format), packed(TREE, format=shard_format, entry_points=True)
    assert_right(dataset, right)
    [before], [record] = index_records(plain), index_records(dataset)
    sections = Index(dataset, record).sections
    assert len(sections.pop("points")) == record["entry_point_bytes"]
    assert sections == Index(plain, before).sections and "entry_point_bytes" not in before
    file = (dataset / record["path"]).read_bytes()
    name, flags, offset, size = struct.unpack_from("<8sQQQ", file, 32 + 32 * len(sections))
    assert (name, flags, offset % PAGE_BYTES) == (b"points\0\0", 0, 0)
    assert record["head_bytes"] + offset + size == len(file)
    shard = f"train-000000.{shard_format}"
    assert (dataset / shard).read_bytes() == (plain / shard).read_bytes()


def test_there_is_no_section_if_no_image_has_any(packed):
    assert index_records(packed(WITHOUT, entry_points=True)) == index_records(packed(WITHOUT))


def test_they_describe_the_image_as_it_is_stored(packed):
    shrunk = packed(TREE, entry_points=True, max_side=440, quality=98)
    again = packed({f"{n}.jpg": image for n, image in enumerate(stored(shrunk))}, entry_points=True)
    assert any(stored(shrunk).values()) and stored(shrunk) == stored(again)
    assert not any(stored(packed(TREE, entry_points=True, tile_jpeg=True)).values())


def test_inspect_gives_their_size(dataset, packed):
    [record] = index_records(dataset)
    contents = shardpack("inspect", dataset, "--json").json["contents"]["train"]
    assert contents["entry_point_bytes"] == record["entry_point_bytes"]
    assert "of entry points" in shardpack("inspect", dataset).text
    assert "entry points" not in shardpack("inspect", packed(TREE)).text


def test_later_runs_keep_them_and_give_them_to_new_samples_unasked(dataset, source, right, tmp_path):
    assert sp.pack(source, dataset, shard_size=300_000)["unchanged"]
    sp.pack(write_tree(source, {"a/6.jpg": PHOTOS[6]}), dataset, append=True)
    assert_right(dataset, right, len(TREE) + 1)
    sp.pack(write_tree(source, {"a/0.jpg": PHOTOS[7]}), dataset, sync=True)
    assert PHOTOS[7] in stored(dataset)
    write_tree(tmp_path, {"drop.txt": b"b/1\n", "labels.csv": b"key,label\na/2,b\n"})
    sp.edit(dataset, drop=tmp_path / "drop.txt", labels=tmp_path / "labels.csv")
    assert_right(dataset, right)
    with sp.Writer(dataset, append=True) as writer:
        writer.write("written", {"jpg": PHOTOS[0]}, "a")
    sp.copy(dataset, tmp_path / "copied")
    shardpack("convert", dataset, tmp_path / "converted", "--format", "tfrecord")
    for folder in (dataset, tmp_path / "copied", tmp_path / "converted"):
        assert_right(folder, right, len(TREE) + 1)


def test_overwriting_without_the_option_takes_them_out(dataset, source):
    sp.pack(source, dataset, overwrite=True)
    assert not any(stored(dataset).values())


def test_convert_and_a_writer_make_them_on_request(packed, right, tmp_path):
    shardpack("convert", packed(TREE), tmp_path / "converted", "--entry-points")
    assert_right(tmp_path / "converted", right)
    with sp.Writer(tmp_path / "written", entry_points=True, shard_size=300_000) as writer:
        for path, image in TREE.items():
            writer.write(path[:-4], {path[-3:]: image})
    assert_right(tmp_path / "written", right)


def test_shards_that_an_earlier_run_finished_bring_theirs(dataset, source, tmp_path):
    options = {"entry_points": True, "shard_size": 300_000}
    sp.pack(source, tmp_path / "parts", plan_only=True, **options)
    sp.pack(source, tmp_path / "parts", part="0/2", **options)
    assert sp.pack(source, tmp_path / "parts", **options)["resumed_shards"] > 0
    assert read_tree(tmp_path / "parts") == read_tree(dataset)


def test_a_lost_index_comes_back_with_them(dataset, source):
    whole, index = read_tree(dataset), dataset / "train-g1.index"
    index.unlink()
    assert sp.pack(source, dataset, repair=True)["repaired"] == [index.name] and read_tree(dataset) == whole
    index.unlink()
    assert sp.index(dataset)["written"] == [index.name] and read_tree(dataset) == whole


def test_a_dataset_without_them_says_how_to_add_them_and_index_does(source, dest, right):
    sp.pack(write_tree(source, TREE), dest, zstd=True)
    with pytest.raises(sp.UsageError, match="shardpack index DATASET --entry-points"):
        sp.pack(source, dest, entry_points=True)
    report = pack(write_tree(source, {"a/6.jpg": PHOTOS[6]}), dest, "--append", "--entry-points")
    assert "no-entry-points" in warning_codes(report)
    shards = {path: content for path, content in read_tree(dest).items() if ".tar" in path}

    assert shardpack("index", dest, "--entry-points", "--json").json["written"] == ["train-g3.index"]
    assert_right(dest, right, len(TREE) + 1)
    whole = read_tree(dest)
    assert shards.items() <= whole.items()
    assert sp.index(dest, entry_points=True)["written"] == []
    (dest / "train-g3.index").unlink()
    sp.pack(source, dest, repair=True)
    assert read_tree(dest) == whole


def test_foreign_shards_get_them_on_request_and_keep_them(source, right):
    samples = {path[:-4]: {path[-3:]: image} for path, image in TREE.items()}
    sp.index(write_tree(source, {"train-0.tar": shard_of(samples)}))
    assert not any(stored(source).values())
    assert sp.index(source, entry_points=True)["written"]
    assert_right(source, right)
    sp.index(write_tree(source, {"train-1.tar": shard_of({"new": {"jpg": PHOTOS[6]}})}))
    assert_right(source, right, len(TREE) + 1)


def test_validate_finds_damaged_wrong_and_missing_ones_and_index_mends_them(dataset, right):
    with flipped(dataset / "train-g1.index", -1):
        assert [fault["code"] for fault in faults(sp.validate(dataset))] == ["index"]
    wrong = {PHOTOS[0]: right[PHOTOS[1]], PHOTOS[1]: b""}
    replace_points(dataset, list((stored(dataset) | wrong).values()))
    assert faults(sp.validate(dataset)) == []
    found = {(it["key"], it["code"], it["severity"]) for it in faults(sp.validate(dataset, decode=True))}
    assert found == {("a/0", "entry-points", "error"), ("b/1", "entry-points", "warning")}
    sp.index(dataset, entry_points=True)
    assert_right(dataset, right)


SAMPLES = 1100


@pytest.mark.parametrize(
    ("value_bytes", "key_bytes", "shuffle", "min_share"),
    [
        # The rest of the index is fetched at once, or is so large that it comes page by page.
        (4000, 8, "full", 1),
        (4000, 4000, True, 1),
        # The section is larger than its cache.
        (62_000, 8, True, 0.5),
        (62_000, 8, "full", 0),
    ],
)
def test_a_remote_reader_fetches_them_only_to_decode_and_never_sample_by_sample(
    dest, places, relayed, value_bytes, key_bytes, shuffle, min_share
):
    with sp.Writer(dest.with_name("written"), entry_points=True) as writer:
        for n in range(SAMPLES):
            writer.write(f"{n:0{key_bytes}}", {"jpg": PHOTOS[0]} if n == 0 else {"png": png(n)})
    shardpack("convert", dest.with_name("written"), dest)
    # The decoder ignores values that do not fit their images.
    replace_points(dest, [bytes(value_bytes)] * SAMPLES)
    [record] = index_records(dest)
    place, relay = relayed(places.new("http", read_tree(dest)))

    def section_reads():
        start = record["bytes"] - record["entry_point_bytes"]
        of_index = [request for request in relay.requests if request.path.endswith("index")]
        return [request for request in of_index if request.first_byte + request.reply_bytes > start]

    assert len([sample.key for sample in place.open()]) == SAMPLES
    assert sum(len(batch.keys) for batch in sp.Loader(place.open(), 16)) == SAMPLES
    assert section_reads() == []

    loader = sp.Loader(place.open(), 16, transform=CROP, shuffle=shuffle)
    assert sum(len(batch.images) for batch in loader) == SAMPLES
    assert len(section_reads()) <= SAMPLES / 10
    assert sum(request.reply_bytes for request in section_reads()) >= min_share * value_bytes * SAMPLES
