"""What a newcomer sees in Python: suggestions for slips, reprs, and pictures in a notebook."""

import io
import json

import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter
from PIL import Image

import shardpack as sp
from shardpack import transforms as T

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)


def saved(pixels, kind):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind)
    return file.getvalue()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manners") / "shards"
    with sp.Writer(folder) as writer:
        writer.write("cat/Whiskers", {"png": PIXELS, "mask.png": PIXELS[..., 0], "json": {"weight": 4}})
        writer.write("dog/large", {"jpg": np.zeros((600, 1200, 3), np.uint8)})
        writer.write("dog/bitmap", {"bmp": saved(PIXELS, "BMP")})
        writer.write("note", {"txt": "no picture"})
    return folder


@pytest.mark.parametrize(
    "typed",
    [
        "cat/Whiskers.png",
        "train/cat/Whiskers",
        "cat\\Whiskers.png",
        "cat/Whiskers\n",
        "cat/whiskers",
        "cat/Whiskres",
        "cats/Whiskers",
        "cat/Wiskers",
        "cat_Whiskers",
    ],
)
def test_a_mistyped_key_gets_a_suggestion(folder, typed):
    dataset = sp.open(folder)
    assert typed not in dataset
    with pytest.raises(KeyError, match='did you mean "cat/Whiskers"'):
        dataset[typed]


@pytest.mark.parametrize("typed", ["", "elephant", "é" * 100_000])
def test_a_key_like_no_other_gets_none(folder, typed):
    with pytest.raises(KeyError) as raised:
        sp.open(folder)[typed]
    assert "did you mean" not in str(raised.value)


def test_a_view_suggests_only_its_own_keys(folder):
    with pytest.raises(KeyError) as raised:
        sp.open(folder).select(["note"])["cat/Whiskers.png"]
    assert "did you mean" not in str(raised.value)


@pytest.mark.parametrize(
    ("slip", "advice"),
    [
        (lambda it: sp.open(it)[0]["masks"], 'did you mean "mask"'),
        (lambda it: sp.open(it)[1]["jpeg"], 'did you mean "jpg"'),
        (lambda it: sp.open(it, "trian"), 'did you mean "train"'),
        (lambda it: sp.open(it, cachesize=1), "did you mean 'cache_size'"),
        (lambda it: sp.Loader(it, num_workers=4), "did you mean 'threads'"),
        (lambda it: sp.Loader(it, cache="memory"), "'cache'; pass it to shardpack.open"),
        (lambda it: sp.Loader(it, prefetch_factor=4), "'prefetch_factor'; leave it out"),
        (lambda it: sp.Loader(it, collate_fn=list), "'collate_fn'; use output="),
        (lambda it: sp.Loader(it, transforms=[]), "did you mean 'transform'"),
        (lambda it: sp.Loader(it, mode="rgb"), "did you mean 'RGB'"),
        (lambda it: sp.Loader(it, on_error="subsitute"), "did you mean 'substitute'"),
        (lambda it: list(sp.Loader(sp.open(it)[:1], target="wieght")), 'did you mean "weight"'),
        (lambda it: sp.Loader(it).load_state_dict(json.dumps({})), "gives a dict, not a str"),
        (lambda it: T.RandomCrop(8, pading=1), "did you mean 'padding'"),
        (lambda it: T.Normalise, "did you mean 'Normalize'"),
        (lambda it: T.InterpolationMode, '"bicubic"'),
        (lambda it: T.ToImage, "leave it out"),
        (lambda it: sp.DataLoader, "did you mean 'Loader'"),
        (lambda it: sp.inspect, "`shardpack inspect`"),
    ],
)
def test_a_slip_gets_advice(folder, slip, advice):
    with pytest.raises((sp.ShardpackError, KeyError, TypeError, AttributeError), match=advice):
        slip(folder)


def test_a_notebook_shows_a_samples_picture(folder):
    shown = [DisplayFormatter().format(sample)[0] for sample in sp.open(folder)]
    assert all(bundle["text/plain"].startswith("<shardpack.Sample") for bundle in shown)
    png, large, bitmap = (np.asarray(Image.open(io.BytesIO(bundle["image/png"]))) for bundle in shown[:3])
    assert np.array_equal(png, PIXELS) and np.array_equal(bitmap, PIXELS)
    assert large.shape == (256, 512, 3)
    assert list(shown[3]) == ["text/plain"]


def test_a_loaders_repr_says_where_it_stands(folder):
    loader = sp.Loader(folder, 3)
    next(iter(loader))
    assert repr(loader).endswith("train: 4 samples, 0 classes>, batches of 3, epoch 0, 3 samples in>")
