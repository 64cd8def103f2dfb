"""The README and docs/: their code samples run, and their links lead somewhere.

A page's samples run in order in a folder that holds `readers_files`, and share their variables. A block that
cannot run here has `<!-- not run: REASON -->` on the line before it.
"""

import itertools
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

import shardpack as sp
from support import services
from support.cli import BIN
from support.foreign_shards import record_of, shard_of
from support.images import jpeg, png
from support.markdown import MANUAL, anchors, blocks, links
from support.paths import ROOT, SCRIPTS
from support.trees import Tree, write_tree

# Their shell blocks build and measure the project.
FOR_MAINTAINERS = {"architecture.md", "benchmarks.md"}
WITH_SAMPLES = [page for page in MANUAL if any(block.runs for block in blocks(page))]


def name_of(page: Path) -> str:
    return page.relative_to(ROOT).as_posix()


def coco_file(images: int) -> bytes:
    """A dog in each image."""
    dog = {"category_id": 18, "bbox": [4, 2, 20, 10], "segmentation": [[4, 2, 24, 2, 24, 12]]}
    file = {
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 32, "height": 24} for n in range(images)],
        "annotations": [dog | {"id": n, "image_id": n} for n in range(images)],
        "categories": [{"id": 18, "name": "dog"}],
    }
    return json.dumps(file).encode()


def readers_files() -> Tree:
    """What the samples suppose a reader to have. No two images are equal."""
    photos = (jpeg(seed, (32, 24)) for seed in itertools.count())
    paths = itertools.product(("train", "val"), ("cat", "dog"), range(8))
    tree = {f"images/{split}/{name}/{n}.jpg": next(photos) for split, name, n in paths}
    tree["new/100.jpg"] = next(photos)
    for n in range(8):
        tree |= {f"photos/{n}.jpg": next(photos), f"masks/{n}.png": png(n, (32, 24))}
        tree |= {f"captioned/{n}.jpg": next(photos), f"captioned/{n}.txt": b"photo number %d" % n}
        tree[f"coco/train2017/{n}.jpg"] = next(photos)
    tree["coco/annotations/instances_train2017.json"] = coco_file(images=8)
    tree["labels.csv"] = b"file,label\n" + b"".join(
        b"%d.jpg,%s\n" % (n, (b"cat", b"dog")[n % 2]) for n in range(8)
    )
    for shard in range(2):
        samples = {f"s{shard}{n}": {"cls": b"%d" % (n % 2), "jpg": next(photos)} for n in range(4)}
        tree[f"wds/train-{shard:06}.tar"] = shard_of(samples)
        records = ({"image/encoded": next(photos), "image/class/label": n % 2} for n in range(4))
        tree[f"records/train-{shard:05}-of-00002"] = b"".join(map(record_of, records))
    return tree


@pytest.fixture(scope="module")
def run_page():
    """`run_page(**job)` gives the exit code of `manual_runner.run_page`."""
    line = [sys.executable, SCRIPTS / "manual_runner.py"]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as runner:

        def run(**job) -> int:
            print(json.dumps(job), file=runner.stdin, flush=True)
            return int(runner.stdout.readline())

        yield run


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    with services.minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def s3(minio):
    """MinIO with an empty bucket, since the pages use the same URLs."""
    client = services.s3_client(minio)
    for entry in client.list_objects_v2(Bucket=services.BUCKET).get("Contents", []):
        client.delete_object(Bucket=services.BUCKET, Key=entry["Key"])
    return minio


@pytest.fixture
def azure(tmp_path_factory):
    with services.azurite(tmp_path_factory.mktemp("azurite")) as server:
        services.azure_client(server).create_container("container")
        yield server


@pytest.mark.parametrize("page", WITH_SAMPLES, ids=name_of)
def test_the_samples_run(request, tmp_path, run_page, s3, page):
    samples = [(block.line, block.language, block.code) for block in blocks(page) if block.runs]
    code = "".join(code for _, _, code in samples)
    write_tree(tmp_path, readers_files())
    if not re.search(r"^pack \./images shards/ *(#|$)", code, re.MULTILINE):
        sp.pack(tmp_path / "images", tmp_path / "shards", quiet=True)

    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "HOME": str(tmp_path)}
    if "export AWS_ENDPOINT_URL" in code:
        # Only the page's own variables lead to MinIO. Without them, requests go to a port that refuses.
        environment["AWS_ENDPOINT_URL"] = environment["AWS_ENDPOINT"]
        environment = {name: value for name, value in environment.items() if name not in s3.environment}
    else:
        environment |= s3.environment
    if "az://" in code:
        environment |= request.getfixturevalue("azure").environment

    def pointed_at_minio(code: str) -> str:
        code = code.replace("http://localhost:9000", s3.endpoint)
        code = code.replace("KEY_ID=minioadmin", f"KEY_ID={services.S3_KEY_ID}")
        return code.replace("ACCESS_KEY=minioadmin", f"ACCESS_KEY={services.S3_SECRET}")

    schemes = set(re.findall(r"(\w+)://", code.replace("http://localhost:9000", "")))
    assert schemes <= {"s3", "az"}, "no server here stands in for such a URL"
    samples = [(line, language, pointed_at_minio(code)) for line, language, code in samples]
    status = run_page(page=str(page), blocks=samples, folder=str(tmp_path), environment=environment)
    assert status == 0, (tmp_path / "output.log").read_text()


@pytest.mark.parametrize("page", MANUAL, ids=name_of)
def test_every_block_runs_or_is_json_or_says_why_not(page):
    for block in blocks(page):
        if block.language == "json":
            json.loads(block.code)
        elif not (block.language == "sh" and page.name in FOR_MAINTAINERS):
            assert block.runs or block.excuse, f"{name_of(page)}:{block.line} needs <!-- not run: REASON -->"


@pytest.mark.parametrize("page", [*MANUAL, *sorted((ROOT / "format-spec").rglob("*.md"))], ids=name_of)
def test_relative_links_and_anchors_resolve(page):
    for link in links(page):
        url = urlsplit(link)
        if not url.scheme:
            target = page.parent / unquote(url.path) if url.path else page
            assert target.exists(), link
            assert not url.fragment or url.fragment in anchors(target), link


def test_the_readme_lists_every_page():
    readme, *pages = MANUAL
    assert set(map(name_of, pages)) <= set(links(readme))
