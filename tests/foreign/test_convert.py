"""`convert`: one dataset made of others."""

import gzip
import io
import json

import pytest
from PIL import Image

import shardpack as sp
from support.cli import shardpack, skips
from support.damage import flipped, locate, shards_of
from support.foreign_shards import classes_by_key, labelled, samples_of, shard_of, tar_of, three_shards
from support.images import jpeg, png
from support.trees import awkward_tree, class_tree, pngs, read_tree, write_tree


def convert(*arguments) -> dict:
    return shardpack("convert", *arguments, "--json").json


def without_manifest(dataset) -> dict:
    return {path: data for path, data in read_tree(dataset).items() if path != "manifest.json"}


def test_classes_are_united_by_name(packed, dest):
    first = packed(pngs("train/cat/1.png", "train/dog/1.png"))
    second = packed(pngs("train/ant/1.png", "train/dog/2.png", "val/ant/3.png"), format="tfrecord")
    report = convert(first, second, dest)
    assert (report["classes"], report["format"]) == (["cat", "dog", "ant"], "tar")
    assert classes_by_key(dest) == {key: key[:3] for key in ("cat/1", "dog/1", "ant/1", "dog/2")}
    assert samples_of(dest, "val") == {"ant/3": {"cls": b"2", "png": png(2)}}
    assert convert(first, second, dest)["unchanged"] and sp.validate(dest)["ok"]


def test_clashing_keys_are_reported_and_skip_bad_keeps_the_first(packed, dest):
    first, second = packed(pngs("a/1.png", "b/1.png")), packed(pngs("b/1.png", "a/2.png"))
    said = shardpack("convert", first, second, dest, expect=1).stderr
    assert "b/1" in said and str(first) in said and str(second) in said and not dest.exists()
    assert skips(convert(first, second, dest, "--skip-bad")) == {"b/1": "clash"}
    assert {sample.key: sample.image for sample in sp.open(dest)} == {
        "a/1": png(0),
        "b/1": png(1),
        "a/2": png(1),
    }


def test_drop_leaves_out_the_listed_keys_and_names_an_unknown_one(packed, dest, tmp_path):
    dataset, listed = packed(class_tree(2, splits=("train", "val"))), tmp_path / "drop.txt"
    listed.write_text("cat/0\ncat/7\n")
    assert (
        'line 2: there is no key "cat/7"'
        in shardpack("convert", dataset, dest, "--drop", listed, expect=1).stderr
    )
    listed.write_text("cat/0\ncat/1\ndog/0\ndog/1\n")
    assert "no sample is left" in shardpack("convert", dataset, dest, "--drop", listed, expect=1).stderr
    listed.write_text("# leaks\r\ncat/0\r\n\r\nval\tdog/1\r\n")
    convert(dataset, dest, "--drop", listed)
    assert sorted(sp.open(dest).keys()) == ["cat/1", "dog/0", "dog/1"]
    assert sorted(sp.open(dest, "val").keys()) == ["cat/1", "dog/0"]


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        (["--labels", "labels.csv"], ["tame", "wild", "wild", "tame"]),
        (["--label-regex", r"(\d)\.png"], ["0", "1", "0", "1"]),
        (["--classes", "classes.txt"], ["cat", "cat", "dog", "dog"]),
        (["--no-labels"], [None] * 4),
    ],
)
def test_samples_are_relabelled(packed, dest, tmp_path, options, wanted):
    table = b"path,label\ncat/0.png,tame\ncat/1.png,wild\ndog/0.png,wild\ndog/1.png,tame\n"
    write_tree(tmp_path, {"labels.csv": table, "classes.txt": b"dog\nant\ncat\n"})
    shardpack("convert", packed(class_tree(2)), dest, *options, cwd=tmp_path)
    assert [name for _, name in sorted(classes_by_key(dest).items())] == wanted
    ds = sp.open(dest)
    assert [int(sample["cls"]) if "cls" in sample.fields else -1 for sample in ds] == ds.labels.tolist()
    assert "--classes" not in options or list(ds.classes) == ["dog", "ant", "cat"]


def test_the_numbers_of_foreign_shards_get_names(source, dest, tmp_path):
    (tmp_path / "names.txt").write_text("zebra\nant\ncat\n")
    convert(write_tree(source, three_shards()), dest, "--classes", tmp_path / "names.txt")
    assert classes_by_key(dest) == {f"s{n:03}": ("zebra", "ant", "cat")[n % 3] for n in range(12)}


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (["--shard-size", 7000, "--seed", 5], {"shard_size": 7000, "seed": 5}),
        (["--format", "tfrecord"], {"format": "tfrecord"}),
        (["--zstd"], {"zstd": True}),
        (["--max-side", 4, "--image-format", "jpg"], {"max_side": 4, "image_format": "jpg"}),
    ],
    ids=str,
)
def test_it_gives_what_pack_would_have(packed, dest, flags, options):
    convert(packed(class_tree(6)), dest, *flags)
    assert without_manifest(dest) == without_manifest(packed(class_tree(6), **options))


def test_no_shuffle_keeps_the_order(source, dest):
    convert(write_tree(source, three_shards()), dest, "--no-shuffle", "--shard-size", 6000)
    assert list(samples_of(dest).items()) == list(labelled(range(12)).items()) and len(shards_of(dest)) == 6


def test_tar_to_tfrecord_and_back_loses_nothing(packed, dest, tmp_path):
    tree = awkward_tree() | {"cat/odd.JPEG": png(77), "dog/turned.jpg": jpeg(1, orientation=6)}
    dataset = packed(tree, shard_size=30000)
    convert(dataset, tmp_path / "records", "--format", "tfrecord")
    convert(tmp_path / "records", dest, "--format", "tar", "--shard-size", 30000)
    assert without_manifest(dest) == without_manifest(dataset)
    assert sp.validate(dest, source=dataset.with_name("source"))["ok"]


def test_no_field_of_a_foreign_sample_is_lost_whatever_its_name(source, dest, shard_format):
    fields = {
        "jpg": png(1),
        "png": png(2),
        "key": b"k",
        "a b": b"1",
        "a_b": b"2",
        "x" * 90: b"3",
        "cls": b"cat",
    }
    convert(write_tree(source, {"a.tar": shard_of({"a": fields})}), dest, "--format", shard_format)
    assert sorted(samples_of(dest)["a"].values()) == sorted(fields.values())
    assert sp.open(dest)[0].image == png(1) and sp.validate(dest, decode=True)["ok"]


def test_an_image_that_changes_format_does_not_take_the_place_of_its_mask(source, dest):
    write_tree(source, {"a.tar": shard_of({"a": {"jpg": jpeg(), "png": png()}})})
    convert(source, dest, "--image-format", "png")
    [sample] = sp.open(dest)
    assert sample.fields == ("png", "x2.png") and sample["x2.png"] == png()


def test_what_an_unfinished_run_left_is_not_taken_for_all_the_shards(source, dest):
    write_tree(source, three_shards() | {".work/": b""})
    assert "did not finish" in shardpack("convert", source, dest, expect=1).stderr


def test_a_damaged_sample_is_named_and_never_passed_on(packed, dest):
    dataset = packed(class_tree())
    with flipped(*locate(dataset, png(1))):
        assert "cat/1" in shardpack("convert", dataset, dest, expect=1).stderr
        assert list(skips(convert(dataset, dest, "--skip-bad"))) == ["cat/1"]
    assert len(sp.open(dest)) == 5


def test_a_dataset_is_converted_in_place_with_overwrite(packed):
    dataset = packed(class_tree())
    before = samples_of(dataset)
    assert "--overwrite" in shardpack("convert", dataset, dataset, "--seed", 1, expect=2).stderr
    convert(dataset, dataset, "--format", "tfrecord", "--overwrite")
    assert samples_of(dataset) == before and not list(dataset.glob("*.tar"))


def test_compressed_tars_are_taken_as_a_folder_or_a_file(source, dest, tmp_path):
    write_tree(source, {f"{name}.gz": gzip.compress(data) for name, data in three_shards().items()})
    write_tree(tmp_path, {"more.tgz": gzip.compress(shard_of(labelled([12])))})
    convert(source, tmp_path / "more.tgz", dest)
    assert samples_of(dest) == labelled(range(13))


def test_a_cut_compressed_tar_is_named_or_left_out(source, dest):
    whole = gzip.compress(shard_of(labelled(range(4))))
    write_tree(
        source, {"a.tar.gz": whole, "b.tar.gz": gzip.compress(tar_of({"b.png": png(9, (40, 40))}))[:2000]}
    )
    said = shardpack("convert", source, dest, expect=1).stderr
    assert "b.tar.gz" in said and "again" in said
    convert(source, dest, "--skip-bad")
    assert samples_of(dest) == labelled(range(4))


def test_hugging_face_parquet_gives_images_classes_and_other_columns(source, dest):
    import datasets

    columns = {
        "image": datasets.Image(),
        "label": datasets.ClassLabel(names=["dog", "cat", "ant"]),
        "mask": datasets.Image(),
        "caption": datasets.Value("string"),
        "objects": {"bbox": datasets.List(datasets.List(datasets.Value("float32")))},
    }

    def row(n: int, label: int) -> dict:
        image, mask = {"bytes": jpeg(n), "path": f"{n}.jpg"}, {"bytes": png(n), "path": None}
        return {
            "image": image,
            "label": label,
            "mask": mask,
            "caption": f"猫{n}",
            "objects": {"bbox": [[n, 1, 2, 3]]},
        }

    for split, rows in {"train": [row(n, n % 2) for n in range(5)], "test": [row(5, -1)]}.items():
        table = datasets.Dataset.from_list(rows, datasets.Features(columns))
        table.to_parquet(source / "data" / f"{split}-00000-of-00001.parquet", batch_size=2)
    with pytest.raises(sp.CorruptDataError, match=r"Parquet.*shardpack convert"):
        sp.index(source)
    assert convert(source, dest, "--no-shuffle")["classes"] == ["dog", "cat", "ant"]
    assert [(s.image, s["mask"], s.label) for s in sp.open(dest)] == [
        (jpeg(n), png(n), n % 2) for n in range(5)
    ]
    [sample] = sp.open(dest, "test")
    assert sample.label is None and Image.open(io.BytesIO(sample.image)).size == (8, 6)
    assert json.loads(sample["json"]) == {
        "caption": "猫5",
        "image_path": "5.jpg",
        "objects": {"bbox": [[5, 1, 2, 3]]},
    }


@pytest.mark.parametrize("flags", [["--seed", 1], ["--no-shuffle"]], ids=str)
def test_remote_input_is_read_once_in_large_ranges(noise, noise_on, relayed, dest, flags):
    place, relay = relayed(noise_on("s3"))
    convert(place.url, dest, *flags, *place.flags)
    assert samples_of(dest) == samples_of(noise)
    assert len(relay.shard_reads()) <= 24
    assert relay.shard_bytes() <= sum(shard.stat().st_size for shard in shards_of(noise))
