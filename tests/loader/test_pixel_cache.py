"""`pixel_cache` spares later epochs the reading and the decoding, and changes no result."""

import copy
import json
import pickle
import warnings

import numpy as np
import pytest
from PIL import Image
from torchvision import transforms as theirs

import shardpack as sp
from shardpack import transforms as T
from shardpack.torch import Loader as TorchLoader
from support.image_kinds import oriented, photo, saved, undecodable_png
from support.images import mask, png
from support.loading import flat, numbered, numbered_shards, one_pass, packed_once, python
from support.trees import read_tree

SIZE = (203, 141)
CROP = [T.RandomResizedCrop(24), T.RandomHorizontalFlip()]
CACHE_FIGURES = ("pixel_cache_hits", "pixel_cache_samples", "pixel_cache_bytes")


@pytest.fixture(scope="module")
def kinds():
    """Images of many kinds, each with a mask."""
    image = photo(1, SIZE)
    images = {f"sub{n}.jpg": saved(image, "JPEG", subsampling=n) for n in (0, 1, 2)}
    images |= {f"turn{n}.jpg": oriented(image, n) for n in (3, 6)}
    images |= {
        "grey.jpg": saved(image.convert("L"), "JPEG"),
        "cmyk.jpg": saved(image.convert("CMYK"), "JPEG"),
        "progressive.jpg": saved(image, "JPEG", progressive=True),
        "colour.png": saved(image, "PNG"),
        "lossy.webp": saved(image, "WEBP"),
    }
    tree = {f"images/{name}": content for name, content in images.items()}
    for number, name in enumerate(images):
        tree[f"masks/{name.split('.')[0]}.png"] = saved(mask("L", number, SIZE), "PNG")
    return sp.open(packed_once(tree))


def plain(value):
    """Arrays, and lists and dictionaries of them, in a form that `==` compares."""
    if isinstance(value, dict):
        return {name: plain(part) for name, part in value.items()}
    if isinstance(value, list):
        return [plain(part) for part in value]
    return value.shape, value.dtype, value.tobytes()


def epochs(loader, count=3) -> list:
    found = []
    for _ in range(count):
        for batch in loader:
            arrays = [batch.images, batch.masks, batch.labels, batch.indices, batch.sources, batch.crops]
            found.append((plain(arrays), batch.keys, [sample.image for sample in batch.samples]))
    return found


def check_same(ds, pixel_cache="1GB", **options) -> dict:
    """Holds three epochs against those with no cache, and gives the statistics."""
    cached = sp.Loader(ds, 4, pixel_cache=pixel_cache, **options)
    assert epochs(cached) == epochs(sp.Loader(ds, 4, **options))
    return cached.stats()


RECIPES = {
    "crop": {"transform": [T.RandomResizedCrop(80), T.RandomHorizontalFlip()]},
    "whole": {"transform": []},
    "padded": {"transform": [T.RandomCrop(150, padding=40), T.ColorJitter(0.4, 0.4, 0.4)]},
    "only padding": {"transform": [T.Pad((300, 300, 0, 0)), T.Pad((0, 0, -400, -400))]},
    "masks": {"transform": [T.RandomResizedCrop(80), T.RandomRotation(20)], "masks": "mask"},
    "upright": {"transform": [T.RandomResizedCrop(80)], "masks": "mask", "exif": True},
    "grey": {"transform": [T.RandomResizedCrop(80)], "mode": "L"},
    "floats": {"transform": [T.RandomResizedCrop(80)], "mode": "F"},
    "views": {"transform": T.Views([T.RandomResizedCrop(80)], [T.RandomCrop(50)], CROP)},
    "python": {"transform": [lambda image: image.rotate(90), T.RandomResizedCrop(80)]},
    "buckets": {"transform": [], "buckets": [(96, 128), (128, 96)]},
}


@pytest.mark.parametrize("recipe", RECIPES)
def test_later_epochs_decode_nothing_and_give_the_same(kinds, recipe):
    stats = check_same(kinds, **RECIPES[recipe])
    assert stats["pixel_cache_hits"] == (0 if recipe == "only padding" else 2 * len(kinds))


def test_reduced_decodes_give_the_same_and_take_only_their_own_size(packed):
    image = photo(3, (1001, 739))
    tree = {f"{n}.jpg": saved(image, "JPEG", subsampling=n) for n in (0, 2)} | {"t.jpg": oriented(image, 7)}
    ds = sp.open(packed(tree))
    for seed in range(3):
        check_same(ds, transform=[T.RandomResizedCrop(40, scale=(0.01, 1))], exif=True, seed=seed)
    stats = check_same(ds, transform=[T.Resize((32, 32))])
    assert stats["pixel_cache_hits"] == 6
    stored_bytes = stats["bytes"] // 3
    assert stats["pixel_cache_bytes"] - stored_bytes < 3 * (1001 * 739 * 3) / 40


def test_a_dataset_that_is_larger_than_the_budget_keeps_the_first_that_fit():
    stats = check_same(numbered(101), pixel_cache=100_000, transform=CROP)
    assert 95_000 < stats["pixel_cache_bytes"] <= 100_000
    assert 20 < stats["pixel_cache_samples"] < 80
    # Threads that meet at the end of the budget may each leave a sample without its pixels.
    assert 0 <= stats["pixel_cache_samples"] - stats["pixel_cache_hits"] / 2 <= stats["threads"]
    assert "The pixel cache holds" in stats["verdict"]
    nothing = check_same(numbered(8), pixel_cache=1, transform=CROP)
    assert [nothing[name] for name in CACHE_FIGURES] == [0, 0, 0]


def test_a_sample_that_comes_several_times_is_kept_once():
    ds = numbered(8)
    repeated = check_same(ds.select([5, 2, 5, 5, 2] * 4), transform=CROP)
    weighted = check_same(ds, transform=CROP, weights=[0, 0, 1, 0, 0, 1, 0, 0])
    sampled = check_same(ds, transform=CROP, sampler=[2, 5, 5, 2, 2, 2])
    for stats in (repeated, weighted, sampled):
        assert stats["pixel_cache_samples"] == 2
        assert stats["pixel_cache_bytes"] == repeated["pixel_cache_bytes"]


def test_the_datasets_of_a_mix_are_kept_apart(kinds):
    stats = check_same(sp.mix([numbered(8), kinds, numbered(8)[4:]]), transform=CROP)
    assert stats["pixel_cache_samples"] == 8 + len(kinds) + 4


def test_objects_follow_the_kept_pixels(packed):
    tree = {f"images/{n}.png": png(n, (40, 30)) for n in range(4)}
    tree |= {f"labels/{n}.txt": b"0 0.5 0.5 0.4 0.6\n" for n in range(4)}
    ds = sp.open(packed(tree))

    def boxes(**options):
        loader = sp.Loader(ds, 2, transform=CROP, objects=True, **options)
        return [each.boxes.tolist() for _ in range(3) for batch in loader for each in batch.objects]

    assert boxes(pixel_cache="1MB") == boxes() and any(boxes())


def test_the_pixels_outlast_a_change_of_the_transform():
    step = theirs.Compose([theirs.RandomResizedCrop(8)])
    loader = sp.Loader(numbered(8), 4, transform=step, pixel_cache="1MB")
    one_pass(loader)
    step.transforms[0] = theirs.RandomResizedCrop(16)
    assert {batch.images.shape for batch in loader} == {(4, 16, 16, 3)}
    assert loader.stats()["pixel_cache_hits"] == 8


@pytest.mark.filterwarnings("ignore:another sample")
def test_a_bad_image_is_not_kept_and_gets_the_same_substitute(packed):
    ds = sp.open(packed({f"{n}.png": png(n) for n in range(7)} | {"bad.png": undecodable_png()}))
    stats = check_same(ds, transform=CROP, on_error="substitute")
    assert (stats["substituted"], stats["pixel_cache_samples"]) == (3, 7)


def test_damage_and_clipping_are_told_although_a_preview_has_decoded_them(packed):
    damaged = saved(photo(2, (160, 120)), "JPEG")[:-22] + b"\xff\xd9"
    wide = saved(Image.fromarray(np.full((8, 8), 999, np.uint16)), "PNG")
    ds = sp.open(packed({"damaged.jpg": damaged, "wide.png": wide}))
    loader = sp.Loader(ds, 2, transform=[T.Resize((100, 100))], pixel_cache="1MB")
    loader.preview()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        epochs(loader, 2)
    assert len(caught) == 2
    assert [loader.stats()[name] for name in ("damaged", "clipped", "pixel_cache_hits")] == [2, 2, 4]


def test_pillow_decodes_an_image_once(packed):
    ds = sp.open(packed({"a.jp2": saved(photo(), "JPEG2000")}))
    assert check_same(ds, transform=CROP)["decoded_by_pillow"] == 1


@pytest.mark.parametrize("shuffle", [True, "full"])
def test_kept_samples_are_not_read_from_a_store_again(places, relayed, shuffle):
    place, relay = relayed(places.new("http", read_tree(numbered_shards(101, shard_size="16KB"))))
    check_same(place.open(), pixel_cache=100_000, transform=CROP, shuffle=shuffle)
    loader = sp.Loader(place.open(), 8, transform=CROP, shuffle=shuffle, pixel_cache="1MB")
    one_pass(loader)
    relay.requests.clear()
    assert sorted(flat(one_pass(loader))) == list(range(101))
    assert not relay.requests


def test_copies_and_checkpoints_hold_no_pixels():
    loader, uncached = (sp.Loader(numbered(101), 8, transform=CROP, pixel_cache=size) for size in ("1MB", 0))
    empty = len(pickle.dumps(loader))
    assert epochs(loader, 1) == epochs(uncached, 1)
    assert loader.state_dict() == uncached.state_dict()
    assert len(pickle.dumps(loader)) < empty + 100
    wanted = epochs(uncached, 2)
    for other in (pickle.loads(pickle.dumps(loader)), copy.deepcopy(loader)):
        assert epochs(other, 2) == wanted
        assert other.stats()["pixel_cache_hits"] == 101


def test_a_forked_child_has_the_pixels_that_were_kept_before():
    script = """
        import warnings
        warnings.filterwarnings("ignore", "This process", DeprecationWarning)
        loader = sp.Loader(sys.argv[1], 4, transform=[T.RandomResizedCrop(4)], pixel_cache="1MB")
        def epoch():
            loader.set_epoch(0)
            return [batch.images.tobytes() for batch in loader]
        wanted = epoch()
        if (child := os.fork()) == 0:
            print(epoch() == wanted, loader.stats()["pixel_cache_hits"])
            sys.exit()
        os.waitpid(child, 0)
    """
    assert python(script, numbered_shards(8)) == "True 8\n"


def test_a_budget_past_the_memory_stops_short_of_it_with_a_warning(packed):
    script = """
        import ctypes, json, resource, warnings
        ctypes.CDLL(None).mallopt(-8, 1)  # M_ARENA_MAX, since each arena takes 64 MiB of the limit
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (200 << 20), resource.RLIM_INFINITY))
        mix = sp.mix([sp.open(sys.argv[1])] * 100)
        loader = sp.Loader(mix, 4, transform=[T.CenterCrop(8)], threads=2, pixel_cache="1TB")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            count = sum(len(batch) for _ in range(2) for batch in loader)
        print(json.dumps([count, [str(each.message) for each in caught], loader.stats()]))
    """
    dataset = packed({"a.jpg": saved(Image.new("RGB", (1000, 1000)), "JPEG")})
    count, [message], stats = json.loads(python(script, dataset))
    assert count == 200 and "memory is running out" in message
    assert 30e6 < stats["pixel_cache_bytes"] < 150e6


def test_the_loader_for_pytorch_takes_it():
    loader = TorchLoader(numbered(8), 4, pixel_cache=np.int64(10**6))
    assert [len(images) for _ in range(2) for images, _ in loader] == [4] * 4
    assert loader.stats()["pixel_cache_hits"] == 8


@pytest.mark.parametrize("size", [True, -1, "much", "", 2**70])
def test_what_is_no_size_is_refused(size):
    with pytest.raises(sp.UsageError, match=r"pixel_cache.* size"):
        sp.Loader(numbered(8), transform=[], pixel_cache=size)


def test_it_needs_a_transform():
    with pytest.raises(sp.UsageError, match="pixel_cache keeps decoded images; give a transform"):
        sp.Loader(numbered(8), pixel_cache="1GB")
