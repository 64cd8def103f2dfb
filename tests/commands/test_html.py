"""`inspect --html`, as headless Chromium shows it."""

import io
import json
import os
import re
import shutil
import subprocess
from html import escape
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import shardpack as sp
from support import services
from support.annotated import as_version_1, coco_tree, voc_tree, voc_xml, yolo_tree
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
GREY = (101, 101, 101)
# Of a picture with boxes, a mask or a caption.
SIDE = 184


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

    def captions(self) -> list[str]:
        return [element["text"] for element in self.elements["p"] if element.get("class") == "caption"]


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
            xml = voc_xml((6, 8), [(escape(texts[2]), [1, 1, 4, 4])])
            writer.write(text, {"png": png(), "txt": text, "xml": xml.encode()}, text)
    shardpack("inspect", dest, "--html", out)
    page, _ = in_chromium(out)
    assert page.texts("figcaption")[8:11] == page.texts("h3")[:3] == texts and set(texts) < set(page.texts("th"))
    assert set(page.texts("strong")) == set(texts) and page.texts("title") == [dest.name]
    assert set(page.texts("text")) == set(texts[2:]) and set(page.captions()) == set(texts)
    assert not page.elements.keys() & {"script", "u", "link", "iframe"}
    assert [image["src"][:23] for image in page.elements["img"]] == ["data:image/jpeg;base64,"] * 11


def rgb(colour: str) -> list[int]:
    return list(bytes.fromhex(colour[-6:]))


def samples_part(page: Path) -> Page:
    """Without the pairs, which equal images would add."""
    return Page(page.read_text().split("<h2>Samples</h2>")[1])


def galleries(page: Path) -> dict[str, list[str]]:
    """The keys under each title."""
    found = {}
    for section in page.read_text().split("<h3>")[1:]:
        parsed = Page("<h3>" + section)
        found[parsed.texts("h3")[0]] = sorted(it["title"].split(": ")[1] for it in parsed.elements["figure"])
    return found


def balance(page: Path, title: str) -> dict[str, list[int]]:
    """Each class's count in each split."""
    table = page.read_text().split(f"<h2>{title}</h2>")[1].split("</table>")[0]
    rows = [Page(row) for row in table.split("<tr>")[2:]]
    return {row.texts("th")[0]: [int(text) for text in row.texts("td") if text] for row in rows}


def test_masks_and_boxes_are_drawn_where_they_belong_in_the_colours_of_their_names(dest, out):
    mask = np.zeros((256, 256), np.uint8)
    mask[160:, :64], mask[160:, 64:128] = 1, 7
    boxes = {"cat": [128, 32, 224, 96], "dog": [160, 160, 240, 240]}
    with sp.Writer(dest, classes=["pets"]) as writer:
        xml = voc_xml((256, 256), list(boxes.items())).encode()
        writer.write("a", {"png": plain(GREY), "mask.png": mask, "xml": xml}, "pets")
    shardpack("inspect", dest, "--html", out)
    page, shot = in_chromium(out)
    is_grey = np.abs(shot - GREY).max(axis=2) <= 2
    top, left = np.argmax(is_grey.sum(axis=1) > 150), np.argmax(is_grey.sum(axis=0) > 80)
    thumbnail = shot[top : top + SIDE, left : left + SIDE]

    colours = dict(zip(page.texts("text")[:2], (rgb(it["color"]) for it in page.elements["g"]), strict=False))
    assert colours.keys() == boxes.keys() and colours["cat"] != colours["dog"]
    for name, box in boxes.items():
        x0, y0, x1, y1 = (round(value * SIDE / 256) for value in box)
        has_colour = np.abs(thumbnail - colours[name]).max(axis=2) < 50
        assert has_colour[y1 - 1 : y1 + 1, x0:x1].any(axis=0).all(), "the bottom edge"
        assert has_colour[y0:y1, x1 - 1 : x1 + 1].any(axis=1).all(), "the right edge"
        assert has_colour[y0 - 13 : y0 - 3, x0 : x0 + 24].sum() > 10, "the name"
        assert not has_colour[y0 + 4 : y1 - 4, x0 + 4 : x1 - 4].any()

    legend = dict(re.findall(r'background:(#\w+)"></i>(\d+)', out.read_text()))
    assert list(legend.values()) == ["1", "7"]
    for colour, column in zip(legend, (20, 68), strict=True):
        assert np.allclose(thumbnail[150, column], 0.55 * np.array(rgb(colour)) + 0.45 * GREY[0], atol=8)


def test_pairs_come_first_and_stand_side_by_side(packed, out):
    red, blue = (io.BytesIO(), io.BytesIO())
    Image.fromarray(plain((200, 0, 0))).save(red, "PNG")
    Image.fromarray(plain((0, 0, 200))).save(blue, "PNG")
    copies = dict.fromkeys(["train/cat/r.png", "val/dog/r.png"], red.getvalue())
    copies |= dict.fromkeys(["train/cat/b1.png", "train/cat/b2.png"], blue.getvalue())
    dataset = packed(class_tree(splits=("train", "val")) | copies)
    shardpack("inspect", dataset, "--html", out)
    page, shot = in_chromium(out)
    assert page.texts("h2")[0] == "Findings"
    assert page.texts("b") == ["label-conflict", "split-leak", "duplicate"]
    titles = [figure["title"] for figure in page.elements["figure"][:6]]
    assert titles == ["train: cat/r", "val: dog/r"] * 2 + ["train: cat/b1", "train: cat/b2"]
    assert page.texts("strong")[:2] == ["cat", "dog"]
    is_red = np.abs(shot - (200, 0, 0)).max(axis=2) < 10
    first_row = is_red[np.argmax(is_red.any(axis=1)) + 20]
    assert first_row.sum() == 2 * 128 and np.count_nonzero(np.diff(first_row)) == 4

    shardpack("inspect", dataset, "--html", out, "--class", "dog")
    assert Page(out.read_text()).texts("b") == ["label-conflict", "split-leak"]
    assert list(galleries(out)) == list(balance(out, "Class balance")) == ["dog"]


@pytest.mark.parametrize("is_old", [False, True])
def test_yolo_has_its_balance_galleries_and_missing_classes_by_objects(source, dest, out, is_old):
    truth = yolo_tree(source, 6)
    write_tree(source, {"images/val/v.png": png(), "labels/val/v.txt": b"1 .5 .5 .5 .5\n1 .2 .2 .1 .1\n"})
    (source / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [cat, dog, bird]\n")
    sp.pack(source, dest, quiet=True)
    text = shardpack("inspect", as_version_1(dest) if is_old else dest, "--html", out).text
    assert "2 classes are missing" in text and "no label" not in text

    names = [name for objects in truth.values() for name, _ in objects]
    in_val = {"cat": 0, "dog": 2, "bird": 0}
    assert balance(out, "Objects by class") == {name: [names.count(name), in_val[name]] for name in in_val}
    having = {name: [key for key in truth if name in dict(truth[key])] for name in in_val}
    having["dog"].append("v")
    assert galleries(out) == having | {"(no objects)": ["0001"]}
    missing = "val has no objects of the classes cat, bird"
    assert missing in out.read_text() and "Class balance" not in out.read_text()
    assert [finding["message"] for finding in faults_of(dest, "missing-class")] == [missing]

    shardpack("inspect", dest, "--html", out, "--class", "bird")
    assert galleries(out) == {"bird": having["bird"]}


def test_the_page_does_not_say_that_no_class_is_missing_unless_it_knows(source, dest, out):
    yolo_tree(source, 6)
    (source / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [cat, dog, bird]\n")
    sp.pack(write_tree(source, {"images/val/v.png": png()}), dest, quiet=True)
    shardpack("inspect", dest, "--html", out)
    assert "val has no objects at all" in out.read_text() and "no class is missing" not in out.read_text()
    assert "no missing class" in shardpack("validate", dest, "--quick", "--fail-on", "missing-class").stderr


def faults_of(dataset: Path, code: str) -> list[dict]:
    return [finding for finding in sp.validate(dataset, quiet=True)["findings"] if finding["code"] == code]


def test_a_class_that_coco_lacks_is_reported_once(source, dest, out):
    path = coco_tree(source, 4)
    document = json.loads(path.read_text())
    document["categories"].append({"id": 99, "name": "yeti"})
    path.write_text(json.dumps(document))
    sp.pack(source, dest, quiet=True)
    [finding] = faults_of(dest, "missing-class")
    shardpack("inspect", dest, "--html", out)
    assert "yeti" in finding["message"] and "<b>missing-class</b> 1 " in out.read_text()


def test_a_notebook_shows_the_first_samples_of_a_view(source, dest, out):
    truth = voc_tree(source, 30)
    sp.pack(source, dest, quiet=True)
    ds = sp.open(dest)
    view = ds.select(["0004", "0002"])
    out.write_text(f'<meta charset="utf-8">{view._repr_html_()}', encoding="utf-8")
    page, _ = in_chromium(out)
    assert page.texts("figcaption") == ["0004", "0002"] and page.texts("code") == [repr(view)]
    assert sorted(page.texts("text")) == sorted(name for name, _ in truth["0004"] + truth["0002"])
    assert all(rule.startswith(".shardpack ") for rule in page.texts("style")[0].splitlines())
    assert Page(ds._repr_html_()).texts("figcaption") == ds.keys()[:24]
    assert "figure" not in Page(ds[:0]._repr_html_()).elements


def test_a_notebook_reads_only_what_it_shows(noise_on, relayed):
    place, relay = relayed(noise_on("http"))
    html = sp.open(place.url, storage_options=place.options)._repr_html_()
    assert len(relay.shard_reads()) == html.count("<img ") == 24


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
    [box] = samples_part(out).elements["rect"]
    assert samples_part(out).captions() == ["1 cat on 2 mats"]
    assert [float(box[name]) for name in ("x", "y", "width", "height")] == [64, 32, 128, 64]


def test_a_second_photograph_is_not_taken_for_a_mask(dest, out):
    with sp.Writer(dest) as writer:
        writer.write("alone", {"left.png": plain(GREY)})
        writer.write("pair", {"left.png": plain(GREY), "right.png": png(1, (256, 256))})
    shardpack("inspect", dest, "--html", out)
    alone, pair = samples_part(out).elements["img"]
    assert alone == pair


def test_charts_and_findings_count_all_samples(packed, out):
    shardpack("inspect", packed(class_tree(20) | {"dog/copy.png": png(0)}), "--html", out)
    page = Page(out.read_text())
    assert page.texts("th")[-4:] == ["dog", "cat", "5 to 8 px", "png"]
    assert [text for text in page.texts("td") if text][-4:] == ["21", "20", "41", "41"]
    assert page.texts("b") == ["label-conflict", "duplicate"]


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
