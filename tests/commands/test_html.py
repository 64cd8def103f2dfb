"""`inspect --html`, as headless Chromium shows it."""

import io
import json
import os
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import shardpack as sp
from support import services
from support.cli import shardpack
from support.damage import flipped, locate
from support.foreign_shards import three_shards
from support.images import png
from support.paths import RIGS
from support.trees import class_tree, write_tree

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1200,1200",
]
GREY, BOX_COLOUR = (101, 101, 101), (255, 212, 0)


class Page(HTMLParser):
    """The attributes and the first text of every element, by its name."""

    def __init__(self, html: str):
        super().__init__()
        self.elements: dict[str, list[dict]] = {}
        self._last = {}
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self._last = dict(attrs)
        self.elements.setdefault(tag, []).append(self._last)

    def handle_data(self, data):
        self._last.setdefault("text", data.strip())

    def texts(self, tag: str) -> list[str]:
        return [element.get("text", "") for element in self.elements.get(tag, [])]


@pytest.fixture
def out(tmp_path) -> Path:
    return tmp_path / "page.html"


def in_chromium(page: Path) -> tuple[Page, np.ndarray]:
    """The document as the browser has it, and a screenshot."""
    program = shutil.which("chromium")
    if program is None:
        raise services.Unavailable("chromium is not on the PATH")
    shot, as_root = page.with_suffix(".png"), ["--no-sandbox"] * (os.geteuid() == 0)
    options = [f"--user-data-dir={page.with_name('profile')}", f"--screenshot={shot}", "--dump-dom"]
    line = [RIGS / "offline", program, *FLAGS, *as_root, *options, page.as_uri()]
    done = subprocess.run(line, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()
    return Page(done.stdout.decode()), np.asarray(Image.open(shot).convert("RGB")).astype(int)


def plain(colour: tuple[int, int, int]) -> np.ndarray:
    return np.full((256, 256, 3), colour, np.uint8)


def test_keys_and_class_names_stay_text(dest, out):
    texts = ["<script>document.title='run'</script>", '"><img src=x onerror=alert(1)>', "&lt;'</style><u>猫"]
    with sp.Writer(dest, classes=texts) as writer:
        for text in texts:
            writer.write(text, {"png": png()}, text)
    shardpack("inspect", dest, "--html", out)
    page, _ = in_chromium(out)
    assert page.texts("figcaption") == page.texts("h3") == texts and set(texts) < set(page.texts("th"))
    assert set(page.texts("code")) & set(texts) and page.texts("title") == [dest.name]
    assert not page.elements.keys() & {"script", "u", "link", "iframe"}
    assert [image["src"][:23] for image in page.elements["img"]] == ["data:image/jpeg;base64,"] * 3


def test_a_mask_and_a_box_are_drawn_where_they_belong(dest, out):
    mask = np.zeros((256, 256), np.uint8)
    mask[160:, :128] = 1
    with sp.Writer(dest) as writer:
        writer.write("a", {"png": plain(GREY), "mask.png": mask, "json": [{"bbox": [128, 32, 96, 64]}]})
    shardpack("inspect", dest, "--html", out)
    _, shot = in_chromium(out)
    is_grey = np.abs(shot - GREY).max(axis=2) <= 2
    top, left = np.argmax(is_grey.sum(axis=1) > 100), np.argmax(is_grey.sum(axis=0) > 60)
    thumbnail = shot[top : top + 128, left : left + 128]
    assert (
        np.ptp(thumbnail[90:120, 8:56], axis=2).min() > 50 > np.ptp(thumbnail[90:120, 80:120], axis=2).max()
    )
    rows, columns = np.nonzero(np.abs(thumbnail - BOX_COLOUR).max(axis=2) < 60)
    assert np.allclose([columns.min(), rows.min(), columns.max(), rows.max()], [64, 16, 112, 48], atol=2)


@pytest.mark.parametrize(
    ("field", "content"),
    [
        ("json", json.dumps({"objects": {"bbox": [[64, 32, 128, 64]]}})),
        ("xml", "<bndbox><xmin>64</xmin><ymin>32</ymin><xmax>192</xmax><ymax>96</ymax></bndbox>"),
        ("txt", "3 0.5 0.25 0.5 0.25\n"),
    ],
)
def test_boxes_of_hugging_face_voc_and_yolo_are_known(dest, out, field, content):
    with sp.Writer(dest) as writer:
        writer.write("a", {"png": plain(GREY), field: content.encode()})
        writer.write("b", {"png": plain(GREY), "txt": "1 cat on 2 mats"})
    shardpack("inspect", dest, "--html", out)
    [box] = Page(out.read_text()).elements["rect"]
    assert [float(box[name]) for name in ("x", "y", "width", "height")] == [64, 32, 128, 64]


def test_a_second_photograph_is_not_taken_for_a_mask(dest, out):
    with sp.Writer(dest) as writer:
        writer.write("alone", {"left.png": plain(GREY)})
        writer.write("pair", {"left.png": plain(GREY), "right.png": png(1, (256, 256))})
    shardpack("inspect", dest, "--html", out)
    alone, pair = Page(out.read_text()).elements["img"]
    assert alone == pair


def test_charts_and_findings_count_all_samples(packed, out):
    shardpack("inspect", packed(class_tree(20) | {"dog/copy.png": png(0)}), "--html", out)
    page = Page(out.read_text())
    assert page.texts("th")[-4:] == ["dog", "cat", "5 to 8 px", "png"]
    assert [text for text in page.texts("td") if text][-4:] == ["21", "20", "41", "41"]
    assert page.texts("b") == ["duplicate", "label-conflict"]


def test_bare_shards_and_a_damaged_sample_are_shown(source, out):
    shardpack("inspect", write_tree(source, three_shards()), "--html", out)
    assert len(Page(out.read_text()).elements["img"]) == 12
    sp.index(source)
    with flipped(*locate(source, png(5))):
        shardpack("inspect", source, "--html", out)
    page = Page(out.read_text())
    assert len(page.elements["img"]) == 11 and "The sample is damaged." in page.texts("div")


def test_it_reads_only_the_samples_that_it_shows(noise_on, relayed, out):
    place, relay = relayed(noise_on("http"))
    shardpack("inspect", place.url, "--html", out, *place.flags)
    assert len(relay.shard_reads()) == len(Page(out.read_text()).elements["img"]) <= 48
    assert relay.shard_bytes() < 48 * 11000


def test_very_many_classes_of_noise_stay_under_five_megabytes(dest, out):
    saved = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 2, (64, 64, 3), np.uint8) * 255).save(saved, "BMP")
    with sp.Writer(dest, classes=[f"class {n}" for n in range(1200)]) as writer:
        for n in range(1200):
            writer.write(f"{'k' * 300}{n}", {"bmp": saved.getvalue()}, n)
    shardpack("inspect", dest, "--html", out)
    assert out.stat().st_size < 5_000_000 and "200 more classes are not shown" in out.read_text()
