"""`--zstd`: a frame for each sample."""

import subprocess

import pytest

import shardpack as sp
from support import spec_reader
from support.cli import shardpack, warning_codes
from support.damage import flipped, shards_of
from support.foreign_shards import samples_of
from support.images import encode, jpeg, png
from support.trees import class_tree, read_tree, write_tree


def test_tar_and_zstd_find_the_plain_shard_in_it(packed, tmp_path):
    [plain], [shard] = shards_of(packed(class_tree())), shards_of(packed(class_tree(), zstd=True))
    assert shard.name == "train-000000.tar.zst"
    assert (
        subprocess.run(["zstd", "-dc", shard], capture_output=True, check=True).stdout == plain.read_bytes()
    )
    subprocess.run(["tar", "--zstd", "-xf", shard, "-C", write_tree(tmp_path / "files", {})], check=True)
    assert read_tree(tmp_path / "files").items() >= class_tree().items()


def test_every_reader_of_ours_gives_what_the_plain_shards_do(packed, tmp_path):
    plain, dataset = packed(class_tree(9)), packed(class_tree(9), zstd=True, shard_size=9000)
    assert list(samples_of(dataset).items()) == list(samples_of(plain).items())
    assert {s.key: s.fields for s in spec_reader.Split(dataset, "train").samples} == samples_of(plain)
    ds = sp.open(dataset)
    assert [s.image for s in ds.take(["dog/0", "cat/1"])] == [png(9), png(1)] and ds["cat/2"].view(
        "png"
    ) == png(2)
    [ours], [theirs] = (
        sp.Loader(sp.open(d), batch_size=18, transform=[], shuffle=False) for d in (dataset, plain)
    )
    assert (ours.images == theirs.images).all()
    assert sp.validate(dataset, decode=True, source=dataset.with_name("source"))["findings"] == []
    shardpack("unpack", dataset, tmp_path / "files")
    assert read_tree(tmp_path / "files") == class_tree(9)


def test_a_sample_takes_one_read(packed, places, relayed):
    place, relay = relayed(places.new("http", read_tree(packed(class_tree(), zstd=True))))
    ds = place.open()
    assert ds["cat/0"].image == png(0)
    relay.requests.clear()
    assert ds["cat/1"].image == png(1)
    [request] = relay.requests
    assert request.reply_bytes < 512


def test_every_flipped_byte_is_noticed(packed):
    dataset = packed(class_tree(1), zstd=True)
    [shard], extents = shards_of(dataset), sp.open(dataset).to_arrow().to_pylist()
    for offset in range(shard.stat().st_size):
        with flipped(shard, offset):
            hit = [row["key"] for row in extents if 0 <= offset - row["offset"] < row["bytes"]]
            [finding] = sp.validate(dataset, quiet=True)["findings"]
            assert (finding["code"], finding["key"]) == ("checksum", hit[0] if hit else None)
            for key in hit:
                with pytest.raises(sp.CorruptDataError, match=shard.name):
                    sp.open(dataset)[key]


@pytest.mark.parametrize(
    ("image", "is_worth_it"),
    [(jpeg(0, (300, 300)), False), (encode("BMP")[:54] + bytes(144), True)],
    ids=["jpg", "bmp"],
)
def test_it_says_when_it_saves_little_and_who_cannot_read_it(source, dest, image, is_worth_it):
    report = sp.pack(write_tree(source, {"a/1.jpg": image}), dest, zstd=True)
    assert ("zstd-saves-little" not in warning_codes(report)) == is_worth_it
    [readers] = (warning["message"] for warning in report["warnings"] if warning["code"] == "zstd-readers")
    assert "webdataset" in readers and "DALI" in readers


def test_an_append_and_a_repair_stay_compressed(source, dest):
    sp.pack(write_tree(source, class_tree()), dest, zstd=True)
    sp.pack(write_tree(source, {"cat/new.png": png(50)}), dest, append=True)
    assert [shard.name for shard in shards_of(dest)] == ["train-000000.tar.zst", "train-000001.tar.zst"]
    assert sp.open(dest)[-1].image == png(50)
    before = read_tree(dest)
    shards_of(dest)[0].unlink()
    sp.pack(source, dest, repair=True)
    assert read_tree(dest) == before


def test_a_writer_compresses(dest):
    with sp.Writer(dest, zstd=True, shard_size=30000) as writer:
        for n in range(5):
            writer.write(str(n), {"txt": str(n) * 10000})
    assert samples_of(dest) == {str(n): {"txt": str(n).encode() * 10000} for n in range(5)}
    assert sum(shard.stat().st_size for shard in shards_of(dest)) < 1000 and sp.validate(dest)["ok"]


def test_it_goes_with_neither_tfrecord_nor_a_plain_dataset(source, dest):
    with pytest.raises(sp.UsageError, match="TensorFlow has no zstd"):
        sp.pack(write_tree(source, class_tree()), dest, zstd=True, format="tfrecord")
    sp.pack(source, dest)
    with pytest.raises(sp.UsageError, match="leave out --zstd"):
        sp.pack(write_tree(source, {"cat/new.png": png(50)}), dest, zstd=True, append=True)


def test_shards_that_lost_their_manifest_are_converted(packed, dest):
    dataset = packed(class_tree(), zstd=True)
    before = samples_of(dataset)
    (dataset / "manifest.json").unlink()
    with pytest.raises(sp.CorruptDataError, match=r"zstd.*shardpack convert"):
        sp.index(dataset)
    shardpack("convert", dataset, dest)
    assert samples_of(dest) == before
