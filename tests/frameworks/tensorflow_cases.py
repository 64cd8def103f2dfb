"""The tests of `shardpack.tensorflow`. `test_tensorflow.py` runs them in a process without PyTorch."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import shardpack as sp
from shardpack import transforms as T
from shardpack.tensorflow import dataset
from support.annotated import coco_tree
from support.image_kinds import photo, saved
from support.images import mask, png
from support.numbered_images import EVERY_NUMBER, joined, numbered_tree, numbers

BATCHES = 6


@pytest.fixture
def loader(packed):
    ds = sp.open(packed(numbered_tree()))
    return lambda **options: sp.Loader(ds, **{"batch_size": 8, "transform": []} | options)


def plain_loop(loader, epochs: int) -> list[list[int]]:
    return [numbers(batch.images) for _ in range(epochs) for batch in loader]


def fit(data, **options) -> list[list[int]]:
    """The numbers in each batch that Keras trains on."""
    seen = []

    class Recorder(keras.Model):
        def call(self, images):
            return images

        def train_step(self, batch):
            tf.py_function(lambda images: seen.append(numbers(images)), [batch[0]], [])
            return {"loss": tf.constant(0.0)}

    model = Recorder()
    model.compile(jit_compile=False)
    model.fit(data, verbose=0, shuffle=False, **options)
    return seen


@pytest.mark.parametrize(
    ("options", "shape", "dtype"),
    [
        ({}, (None, None, 3), tf.uint8),
        ({"transform": [T.Resize(4)]}, (None, None, 3), tf.uint8),
        ({"transform": [T.RandomResizedCrop((4, 5))]}, (4, 5, 3), tf.uint8),
        ({"transform": [T.CenterCrop(4), T.Normalize([0.5], [0.5])], "mode": "L"}, (4, 4, 1), tf.float32),
    ],
)
def test_shapes_and_length_are_known_without_spending_an_epoch(loader, options, shape, dtype):
    data = dataset(loader(**options))
    assert data.element_spec == (tf.TensorSpec((None, *shape), dtype), tf.TensorSpec((None,), tf.int64))
    assert data.cardinality() == len(data) == BATCHES
    for (images, labels), batch in zip(data, loader(**options), strict=True):
        assert np.array_equal(images, batch.images) and np.array_equal(labels, batch.labels)


@pytest.mark.filterwarnings("error:Your input ran out of data")
@pytest.mark.parametrize("prefetch", [False, True])
def test_fit_gets_the_epochs_of_a_plain_loop(loader, prefetch):
    data = dataset(loader())
    seen = fit(data.prefetch(2) if prefetch else data, epochs=3)
    assert seen == plain_loop(loader(), 3)
    assert sorted(joined(seen[-BATCHES:])) == EVERY_NUMBER


@pytest.mark.parametrize("steps", [2, BATCHES])
def test_a_state_saved_by_a_callback_resumes_with_exactly_the_remaining_steps(loader, steps):
    stopped, resumed, states = loader(), loader(), []
    saving = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: states.append(stopped.state_dict())
    )
    whole = fit(dataset(stopped), epochs=2, callbacks=[saving])
    resumed.load_state_dict(states[steps - 1])
    rest_of_epoch = fit(dataset(resumed)) if steps < BATCHES else []
    assert rest_of_epoch + fit(dataset(resumed)) == whole[steps:]


def test_the_rest_of_an_epoch_does_not_pass_for_a_whole_one(loader):
    stopped, resumed = loader(), loader()
    next(iter(stopped))
    resumed.load_state_dict(stopped.state_dict())
    with pytest.raises(tf.errors.OpError, match=r"has 5 batches.*has 6: call shardpack"):
        fit(dataset(resumed), epochs=2)


def test_a_loader_that_decodes_nothing_is_refused(loader):
    with pytest.raises(sp.UsageError, match=r"transform=\[\]"):
        dataset(loader(transform=None))


def test_an_iterator_overtaken_by_another_is_refused(loader):
    data = dataset(loader())
    first, second = iter(data), iter(data)
    next(first), next(first), next(second)
    with pytest.raises(tf.errors.OpError, match="two iterators"):
        next(first)


def test_a_state_saved_in_a_loops_last_step_resumes_with_the_next_epoch(loader):
    stopped, resumed = loader(), loader()
    states = [stopped.state_dict() for _ in stopped]
    resumed.load_state_dict(states[-1])
    assert [numbers(images) for images, _ in dataset(resumed)] == plain_loop(stopped, 1)


def test_a_mask_takes_the_place_of_the_label(packed):
    tree = {"images/1.png": png(0, (37, 23)), "masks/1.png": saved(mask("P"), "PNG")}
    data = dataset(sp.Loader(sp.open(packed(tree)), transform=[], masks="mask"))
    [(_, masks)] = data
    assert masks.dtype == tf.int32 and np.array_equal(masks[0], mask("P"))


def test_lists_of_labels_are_rows_of_0_and_1(packed):
    ds = sp.open(packed({"a.png": png(), "t.csv": b"id,x,y,z\na,1,0,1\n"}, labels="t.csv"))
    [(_, labels)] = dataset(sp.Loader(ds, transform=[]))
    assert labels.numpy().tolist() == [[1, 0, 1]]


@pytest.mark.parametrize("method", ["INTEGER_FAST", "INTEGER_ACCURATE"])
def test_tiled_jpegs_decode_to_the_pixels_of_the_originals(packed, method):
    tree = {
        f"{s}-{p}.jpg": saved(photo(s, (203, 151)), "JPEG", subsampling=s, progressive=p)
        for s in (0, 1, 2)
        for p in (False, True)
    }
    for sample in sp.open(packed(tree, tile_jpeg=True)):
        files = sample.image, tree[f"{sample.key}.jpg"]
        tiled, original = (tf.io.decode_jpeg(file, dct_method=method) for file in files)
        assert files[0] != files[1] and np.array_equal(tiled, original)


@pytest.mark.parametrize(
    ("options", "images", "labels"),
    [
        (
            {"transform": [T.CenterCrop(4), T.Pad(1), T.Grayscale(), T.ToDtype("float16")]},
            [((6, 6, 1), tf.float16)],
            (),
        ),
        (
            {"transform": T.Views(T.RandomCrop(4), T.ToTensor())},
            [((4, 4, 3), tf.uint8), ((None, None, 3), tf.float32)],
            (),
        ),
        (
            {"transform": T.RandomCrop(4), "batch_transform": T.MixUp(num_classes=9)},
            [((4, 4, 3), tf.uint8)],
            (9,),
        ),
        ({"transform": T.Lambda(lambda pixels: pixels[:3, :2] / 2)}, [((3, 2, 3), tf.float64)], ()),
    ],
)
def test_shapes_and_types_follow_from_any_recipe(loader, options, images, labels):
    data = dataset(loader(**options))
    specs = [tf.TensorSpec((None, *shape), dtype) for shape, dtype in images]
    label_spec = tf.TensorSpec((None, *labels), tf.float32 if labels else tf.int64)
    assert data.element_spec == (specs[0] if len(specs) == 1 else tuple(specs), label_spec)
    for found, batch in zip(data, loader(**options), strict=True):
        wanted = tf.nest.flatten((batch.images, batch.labels))
        assert all(np.array_equal(*pair) for pair in zip(tf.nest.flatten(found), wanted, strict=True))


def test_output_chooses_columns_and_padded_batches_keep_an_open_size(dest):
    with sp.Writer(dest) as writer:
        for n in range(5):
            writer.write(str(n), {"png": png(n, (3 + 4 * n, 6)), "txt": f"é{n}", "npy": np.full(2, n / 2)})
    loader = sp.Loader(dest, 2, transform=[], fields=["txt", "npy"], pad_to=4, shuffle=False)
    data = dataset(loader, output={"x": "images", "caption": "txt", "row": "npy", "size": "sizes"})
    assert data.element_spec["x"].shape.as_list() == [None, None, None, 3]
    batches = list(data.as_numpy_iterator())
    assert [batch["x"].shape[2] for batch in batches] == [8, 16, 20]
    assert batches[1]["caption"].tolist() == ["é2".encode(), "é3".encode()]
    assert batches[1]["row"].tolist() == [[1, 1], [1.5, 1.5]] and batches[2]["size"].tolist() == [[6, 19]]
    with pytest.raises(sp.UsageError, match="pass pad_to="):
        dataset(sp.Loader(dest, 2, transform=[], stack=False))


def test_objects_are_padded_with_labels_of_minus_one(tmp_path, dest):
    coco_tree(tmp_path / "coco", 6)
    sp.pack(tmp_path / "coco", dest, quiet=True)
    loader = sp.Loader(dest, 4, transform=[T.Resize((16, 16))], objects=["masks"], shuffle=False)
    for (images, objects), batch in zip(list(dataset(loader).as_numpy_iterator()), loader, strict=True):
        assert images.shape[1:] == (16, 16, 3) and objects["masks"].shape[2:] == (16, 16)
        for boxes, labels, own in zip(objects["boxes"], objects["labels"], batch.objects, strict=True):
            assert labels.tolist() == own.labels.tolist() + [-1] * (len(labels) - len(own))
            np.testing.assert_array_equal(boxes[: len(own)], own.boxes)
