"""Images that will not decode, in the loader, `validate --decode` and `pack --check full`."""

import json
import struct
import warnings
import zlib

import numpy as np
import pytest

import shardpack as sp
from shardpack import transforms as T
from support.cli import faults, pack, shardpack, skips
from support.damage import flipped, locate
from support.image_kinds import KINDS, difference, oriented, photo, pillow, png_file, saved, undecodable_png
from support.images import png
from support.loading import flat, only_batch, packed_once, python, ranks
from support.trees import class_tree, write_tree

BAD = undecodable_png()
# The key and the path differ, so that a message must hold each.
TREE = {f"{('cat', 'dog')[n % 2]}/{n}.png": png(n) for n in range(99)} | {"dog/broken.JPEG": BAD}
PHOTO = saved(photo(), "JPEG")


@pytest.fixture(scope="module", params=["tar", "tfrecord"])
def one_bad(request):
    return packed_once(TREE, format=request.param, shard_size="8KB")


def substituting(loaders) -> tuple[list[list], list[str]]:
    """A pass of each loader, and the warnings given."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return [list(loader) for loader in loaders], [str(warning.message) for warning in caught]


def test_the_error_has_the_key_the_path_and_the_shard(one_bad):
    ds = sp.open(one_bad)
    for attempt in (ds["dog/broken"].decode, lambda: list(sp.Loader(ds, batch_size=8, transform=[]))):
        with pytest.raises(sp.CorruptDataError) as error:
            attempt()
        message = str(error.value)
        assert "dog/broken.JPEG" in message and "dog/broken" in message.replace("dog/broken.JPEG", "")
        assert locate(one_bad, BAD)[0].name in message


def test_the_batches_before_a_bad_image_come_and_the_state_stops_at_it(one_bad):
    ds = sp.open(one_bad)
    view = ds.select([*(f"cat/{2 * n}" for n in range(35)), "dog/broken"])
    loader, indices = sp.Loader(view, batch_size=10, shuffle=False, transform=[]), []
    with pytest.raises(sp.CorruptDataError, match="substitute"):
        for batch in loader:
            indices += batch.indices.tolist()
    assert indices == list(range(30))
    forgiving = sp.Loader(view, batch_size=10, shuffle=False, transform=[], on_error="substitute")
    forgiving.load_state_dict(loader.state_dict())
    [[batch]], _ = substituting([forgiving])
    assert batch.indices[:5].tolist() == list(range(30, 35))


@pytest.mark.parametrize(("world_size", "batch_size"), [(1, 1), (1, 100), (3, 8), (4, 1)])
def test_a_substitute_is_counted_and_reported_and_keeps_the_counts(one_bad, world_size, batch_size):
    ds = sp.open(one_bad)
    loaders = ranks(ds, world_size, batch_size=batch_size, transform=[], on_error="substitute")
    passes, warned = substituting(loaders)
    assert {len(batches) for batches in passes} == {-(-100 // (world_size * batch_size))}
    keys = flat(batch.keys for batch in flat(passes))
    assert len(keys) == 100 and set(keys) == set(ds.keys()) - {"dog/broken"}
    for batch in flat(passes):
        assert list(batch.keys) == [ds[index].key for index in batch.indices]
        assert batch.labels.tolist() == [int(key.startswith("dog")) for key in batch.keys]
        assert np.array_equal(batch.images, [pillow(TREE[f"{key}.png"]) for key in batch.keys])
    assert sum(loader.stats()["substituted"] for loader in loaders) == 1
    [report] = flat(loader.stats()["substitutions"] for loader in loaders)
    assert "dog/broken" in json.dumps(report)
    assert len(warned) == 1 and "dog/broken" in warned[0]


def test_substitutes_do_not_depend_on_threads(one_bad):
    options = {"batch_size": 8, "transform": [T.RandomResizedCrop(4)], "on_error": "substitute"}
    passes, _ = substituting(sp.Loader(sp.open(one_bad), threads=threads, **options) for threads in (1, 8))
    assert [b.images.tobytes() for b in passes[0]] == [b.images.tobytes() for b in passes[1]]


@pytest.mark.parametrize("transform", [[], [T.Resize((4, 4))]])
def test_substituting_gives_up_when_every_image_is_bad(packed, transform):
    ds = sp.open(packed({f"{n}.png": undecodable_png(n) for n in range(5)}))
    with pytest.raises(sp.CorruptDataError):
        substituting([sp.Loader(ds, batch_size=2, transform=transform, on_error="substitute")])


def test_a_bad_image_is_no_fault_until_it_is_decoded(one_bad):
    assert len(only_batch(sp.open(one_bad)).keys) == 100
    assert shardpack("validate", one_bad, "--json").json["ok"]


def test_a_damaged_shard_reaches_the_loop_with_its_key(packed):
    tree = class_tree(20)
    dataset = packed(tree)
    with flipped(*locate(dataset, tree["cat/1.png"])), pytest.raises(sp.CorruptDataError, match="cat/1"):
        list(sp.Loader(sp.open(dataset), batch_size=8, transform=[]))


def test_validate_decode_names_the_bad_image(one_bad):
    verdict = shardpack("validate", one_bad, "--decode", "--json", expect=1).json
    [finding] = faults(verdict)
    assert (finding["severity"], finding["split"], finding["key"]) == ("error", "train", "dog/broken")
    assert finding["shard"] == locate(one_bad, BAD)[0].name
    assert "dog/broken.JPEG" in finding["message"]
    assert sp.validate(one_bad, decode=True) == verdict


def test_validate_decode_gathers_every_bad_image_of_every_split(packed):
    bad = {f"{split}/cat/bad{n}.png": undecodable_png(n) for split in ("train", "val") for n in range(3)}
    findings = faults(sp.validate(packed(class_tree(splits=("train", "val")) | bad), decode=True))
    assert sorted(f"{finding['split']}/{finding['key']}.png" for finding in findings) == sorted(bad)


def test_decode_and_quick_exclude_each_other(one_bad):
    assert "--quick" in shardpack("validate", one_bad, "--decode", "--quick", expect=2).stderr
    with pytest.raises(sp.UsageError):
        sp.validate(one_bad, decode=True, quick=True)


def test_stray_bytes_decode_and_validate_warns_with_the_name(packed):
    dataset = packed({"cat/stray.jpg": PHOTO[:-2] + b"\x12\x34" + PHOTO[-2:], "cat/sound.jpg": PHOTO})
    assert difference(sp.open(dataset)["cat/stray"].decode(), pillow(PHOTO)) < 1
    verdict = shardpack("validate", dataset, "--decode", "--json").json
    assert [(finding["severity"], finding["key"]) for finding in verdict["findings"]] == [
        ("warning", "cat/stray")
    ]


UNDECODABLE = {
    "no-zlib.png": BAD,
    "few-rows.png": png_file((8, 6), 8, 2, zlib.compress(bytes(25 * 3))),
    "cut-and-closed.jpg": PHOTO[: len(PHOTO) * 6 // 10] + b"\xff\xd9",
    "no-tables.jpg": PHOTO.replace(b"\xff\xdb", b"\xff\xfe"),
}


@pytest.mark.parametrize("name", UNDECODABLE)
def test_only_the_full_check_stops_an_image_whose_framing_is_sound(tmp_path, source, dest, name):
    write_tree(source, class_tree() | {f"cat/{name}": UNDECODABLE[name]})
    assert pack(source, tmp_path / "headers", "--check", "header")["splits"]["train"]["samples"] == 7
    assert f"cat/{name}" in shardpack("pack", source, dest, "--check", "full", expect=1).stderr
    assert not (dest / "manifest.json").exists()
    assert skips(pack(source, dest, "--check", "full", "--skip-bad")) == {f"cat/{name}": "bad-image"}
    assert len(sp.open(dest)) == 6


def test_the_full_check_changes_no_shard(packed):
    header, full = (packed(class_tree(), check=check) / "train-000000.tar" for check in ("header", "full"))
    assert header.read_bytes() == full.read_bytes()
    with pytest.raises(sp.UsageError, match="full"):
        packed(class_tree(), check="thorough")


@pytest.mark.parametrize("check", ["header", "full"])
def test_a_jpeg_cut_short_is_caught_while_packing(packed, check):
    with pytest.raises(sp.CorruptDataError, match=r"cat/cut\.jpg"):
        packed(class_tree() | {"cat/cut.jpg": PHOTO[: len(PHOTO) * 6 // 10]}, check=check)


@pytest.mark.filterwarnings("ignore:a damaged image", "ignore:.*greys of 16 bits")
def test_damaged_images_of_every_kind_decode_or_raise_our_error(packed, capfd):
    random, tree = np.random.default_rng(0), {}
    for name, make in KINDS.items():
        sound = np.frombuffer(make(), np.uint8)
        for n in range(3):
            content = sound.copy()
            content[random.integers(40, len(content) - 12, 4)] = random.integers(0, 256, 4)
            tree[f"{n}-{name}"] = content.tobytes()
    ds = sp.open(packed(tree, skip_bad=True))
    outcomes = set()
    for index in range(len(ds)):
        try:
            outcomes.add(only_batch(ds[index : index + 1], transform=[T.RandomResizedCrop(8)]).images.shape)
        except sp.CorruptDataError as error:
            outcomes.add(ds[index].key in str(error))
    assert outcomes == {(1, 8, 8, 3), True}
    assert "panicked" not in capfd.readouterr().err


def test_a_wrong_extension_decodes_by_content_and_keeps_its_bytes(packed):
    ds = sp.open(packed({"1.JPEG": png()}))
    batch = only_batch(ds, transform=[])
    assert batch.samples[0]["png"] == png()
    assert np.array_equal(batch.images[0], pillow(png()))


def test_a_turned_image_is_as_stored_unless_exif_is_set(packed):
    ds = sp.open(packed({"1.jpg": oriented(photo(0, (4, 2)), 6)}))
    assert only_batch(ds, transform=[]).images.shape == (1, 2, 4, 3)
    assert only_batch(ds, transform=[], exif=True).images.shape == (1, 4, 2, 3)


@pytest.mark.parametrize("on_error", ["raise", "substitute"])
@pytest.mark.parametrize("transform", [[], [T.RandomHorizontalFlip()], [T.Resize(4)]])
def test_images_of_different_sizes_get_an_error_that_says_what_to_add(packed, transform, on_error):
    ds = sp.open(packed({"landscape.png": png(0, (12, 6)), "portrait.png": png(1, (6, 12))}))
    with pytest.raises(sp.UsageError) as error:
        only_batch(ds, transform=transform, on_error=on_error)
    assert all(word in str(error.value) for word in (ds[1].key, "Resize", "Crop")), error.value
    assert len(list(sp.Loader(ds, batch_size=1, transform=transform))) == 2


def huge_jpeg() -> bytes:
    at = PHOTO.index(b"\xff\xc0") + 5
    return PHOTO[:at] + struct.pack(">HH", 60000, 60000) + PHOTO[at + 4 :]


@pytest.mark.parametrize(
    "content", [png_file((60000, 60000), 8, 2, zlib.compress(bytes(1000))), huge_jpeg()], ids=["png", "jpeg"]
)
def test_a_pixel_count_past_the_limit_is_refused_before_any_allocation(packed, content):
    dataset = packed({"huge.png": content})
    # Memory that is reserved and never touched shows only in the peak of the address space.
    done = python(
        """
        ds = sp.open(sys.argv[1])
        loaders = [sp.Loader(ds, transform=steps, threads=1) for steps in ([], [T.Resize((8, 8))])]
        for attempt in [ds[0].decode, *(lambda loader=loader: list(loader) for loader in loaders)]:
            try:
                attempt()
            except sp.CorruptDataError as error:
                print(error)
        print(open("/proc/self/status").read().split("VmPeak:")[1].split()[0])
        """,
        dataset,
    )
    *messages, peak_kilobytes = done.splitlines()
    assert len(messages) == 3
    assert all("huge" in message and "60000" in message and "limit" in message for message in messages)
    assert int(peak_kilobytes) * 1024 < 60000 * 60000
    assert not sp.validate(dataset, decode=True)["ok"]
    with pytest.raises(sp.CorruptDataError, match="limit"):
        packed({"huge.png": content}, check="full")
