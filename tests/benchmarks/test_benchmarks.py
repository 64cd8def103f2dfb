"""The benchmarks measure what they say, on the files that they say. No test here judges a speed."""

import io
import json
import os
import random
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image, JpegImagePlugin

import class_folders
import image_sets
from peers import clock, targets
from peers.results import Cell, Measurement, Results
from turns import later_epochs

BENCHES = Path(image_sets.__file__).parent


def test_a_set_is_made_again_only_when_its_recipe_changes(tmp_path):
    def files_made(name, recipe):
        root = image_sets.made_once("set", lambda folder: (folder / name).touch(), tmp_path, recipe)
        return os.listdir(root)

    assert files_made("a", "") == ["a"]
    assert files_made("b", "") == ["a"]
    (tmp_path / "set.recipe").unlink()
    assert files_made("c", "new") == ["c"]
    assert files_made("d", "new") == ["c"]
    assert files_made("e", "newer") == ["e"]


@pytest.fixture
def drawn(monkeypatch):
    """A thousand of a set's images, of a small picture in place of the photographs."""
    monkeypatch.setattr(image_sets, "_crop_photo", lambda rng: Image.new("RGB", (16, 16)))

    def draw(image_set):
        contents = [image_set.draw(random.Random(number))[1] for number in range(1000)]
        return [Image.open(io.BytesIO(content)) for content in contents]

    return draw


def test_photos_have_the_mix_of_imagenet(drawn):
    # Pillow numbers 4:4:4, 4:2:2 and 4:2:0 from 0, and gives -1 for grey and CMYK.
    kinds = Counter(map(JpegImagePlugin.get_sampling, drawn(image_sets.PHOTOS)))
    assert kinds == pytest.approx({0: 760, 2: 200, 1: 20, -1: 20}, rel=0.15, abs=12)


def test_web_photos_are_subsampled_and_a_tenth_progressive(drawn):
    images = drawn(image_sets.WEB)
    assert set(map(JpegImagePlugin.get_sampling, images)) == {2}
    assert sum("progressive" in image.info for image in images) == pytest.approx(100, abs=30)


@pytest.fixture
def folder(tmp_path):
    """Class folders as users have them."""
    root = tmp_path / "my photos"
    for name, codec, mode in [
        ("cat/1.JPEG", "JPEG", "RGB"),
        ("cat/2.JPEG", "PNG", "RGB"),
        ("dog/1.JPEG", "JPEG", "L"),
        ("dog/deep/1.2.jpg", "JPEG", "CMYK"),
    ]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new(mode, (300, 200)).save(root / name, codec)
    (root / "cat/notes.txt").write_text("not an image")
    return root


def test_any_folder_becomes_a_plain_tree(folder, tmp_path, capsys):
    tree = class_folders.tree_of(str(folder), None, tmp_path / "tree")
    assert sorted(path.relative_to(tree).as_posix() for path in tree.glob("*/*")) == [
        "class000000/00000000.jpg",
        "class000000/00000001.png",
        "class000001/00000002.jpg",
        "class000001/00000003.jpg",
    ]
    assert "leaving out 1 files" in capsys.readouterr().err

    part = class_folders.tree_of(str(folder), 2, tmp_path / "part")
    assert [len(os.listdir(each)) for each in part.iterdir()] == [1, 1]


def test_a_folder_without_class_folders_is_refused(folder, tmp_path):
    with pytest.raises(SystemExit, match="cat has no JPEG or PNG files in class folders"):
        class_folders.tree_of(str(folder / "cat"), None, tmp_path / "tree")


def test_the_first_epoch_chooses_the_way_and_does_not_count():
    def rates(*figures):
        return iter(figures).__next__

    peer = {"two workers": rates(5), "three workers": rates(6, 7, 9)}
    ours = {"ours": rates(10, 20, 22)}
    assert later_epochs([peer, ours], 2, lambda: None) == {"three workers": 8, "ours": 21}


def test_the_start_of_workers_is_off_the_clock_and_their_reading_on_it():
    from torch.utils.data import DataLoader

    from peers import pytorch

    class SlowToStart(DataLoader):
        def __iter__(self):
            time.sleep(0.5)
            return super().__iter__()

    def read_slowly(batch):
        time.sleep(0.2)
        return batch

    wall_start, start = time.monotonic(), clock.now()
    batches = pytorch.cold_batches(
        lambda **options: SlowToStart([1, 2], collate_fn=read_slowly, **options), 2
    )
    assert list(batches) == [[1], [2]]
    wall_seconds, seconds = time.monotonic() - wall_start, clock.now() - start
    assert 0.2 <= seconds <= wall_seconds - 0.5


def test_targets_are_held_against_the_right_figures():
    rates = {"shardpack": 3000, "first-epoch": 2100, "entry-points": 2900, "pixel-cache": 5000}
    rates |= {"version-1": 2000, "imagefolder": 500, "spdl": 1200}
    cells = {name: Cell([rate], [1], [1], stored_bytes=1_100_000) for name, rate in rates.items()}
    cells["entry-points"].stored_bytes += 5_000
    results = Results()
    results.add(Measurement("decoded", "photos", 10, 1_000_000, 64, "machine", "date", cells))
    lines = {(line[0], line[3]): line[5:] for line in (row.cells() for row in targets.rows(results))}
    assert lines["decoded", "shardpack version 1"] == ("1.50", ">= 1.3", "yes")
    assert lines["decoded", "best peer: SPDL"] == ("2.50", ">= 3", "NO")
    assert lines["decoded", "ImageFolder"] == ("6.00", ">= 5", "yes")
    assert lines["decoded: shardpack, first epoch", "shardpack version 1"] == ("1.05", "", "")
    assert lines["decoded: shardpack with pixel_cache", "shardpack version 1"] == ("2.50", ">= 3", "NO")
    assert lines["entry points, of the images' bytes", "limit"] == ("0.50", "<= 1", "yes")


def test_the_comparison_runs_on_a_folder(folder, tmp_path):
    results = tmp_path / "results.json"
    options = ["--rows", "decoded", "--peers", "shardpack", "first-epoch", "--repeats", "1"]
    command = [sys.executable, BENCHES / "compare.py", *options, "--sets", folder, "--results", results]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    measurement = json.loads(results.read_text())["measurements"][f"decoded, {folder}"]
    assert measurement["samples"] == 4
    assert {name: len(cell["figures"]) for name, cell in measurement["cells"].items()} == {
        "shardpack": 1,
        "first-epoch": 1,
    }
