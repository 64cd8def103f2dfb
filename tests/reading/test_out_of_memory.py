"""Running out of memory is an error where it can be foreseen, and never an abort."""

import io
import json

import pytest
from PIL import Image

import shardpack as sp
from shardpack import transforms as T
from support.images import png
from support.loading import only_batch, python
from support.trees import write_tree

# The limit counts from what the process has already. An arena for each thread would take 64 MiB of it.
UNDER_A_LIMIT = """
import ctypes, json, resource
ctypes.CDLL(None).mallopt(-8, 1)  # M_ARENA_MAX

def outcome(spare_mebibytes, work):
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (spare_mebibytes << 20), resource.RLIM_INFINITY))
    try:
        work()
        return "done"
    except sp.ShardpackError as error:
        return f"{type(error).__name__}: {error}"
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
"""


def outcomes(script: str, *args):
    return json.loads(python(UNDER_A_LIMIT + script, *args))


def blank(mode: str, side: int, kind: str, **options) -> bytes:
    Image.new(mode, (side, side)).save(saved := io.BytesIO(), kind, **options)
    return saved.getvalue()


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A source and its dataset, with a PNG that takes 244 MiB once it is decoded."""
    root = tmp_path_factory.mktemp("large")
    source = write_tree(root / "source", {"a.png": blank("RGBA", 8000, "PNG", compress_level=1)})
    sp.pack(source, root / "shards", quiet=True)
    return source, root / "shards"


def test_an_image_that_does_not_fit_is_an_error_of_the_machine_and_no_bad_sample(large, dest):
    script = """
source, shards, dest = sys.argv[1:]
ds = sp.open(shards)
load = lambda **options: list(sp.Loader(ds, threads=1, transform=[T.Resize((8, 8))], **options))
pack = lambda **options: sp.pack(source, dest, skip_bad=True, overwrite=True, quiet=True, **options)
print(json.dumps([outcome(200, work) for work in (
    load,
    lambda: load(on_error="substitute"),
    lambda: ds[0].decode(),
    lambda: ds[0].decode("png"),
    lambda: sp.validate(shards, decode=True, quiet=True),
    lambda: pack(max_side=8),
    lambda: pack(check="full"),
)]))
"""
    found = outcomes(script, *large, dest)
    assert all("not enough memory" in message for message in found), found
    assert all(message.startswith("UsageError") and "train-000000.tar" in message for message in found[:5])
    assert all("a.png" in message for message in found[5:])


def test_a_sample_that_does_not_fit_is_an_error_when_it_is_packed_read_or_decompressed(source, tmp_path):
    write_tree(source, {"a.png": blank("L", 1, "PNG"), "a.txt": bytes(120 << 20)})
    for name in ("plain", "zstd"):
        sp.pack(source, tmp_path / name, zstd=name == "zstd", quiet=True)
    script = """
plain, zstd = sp.open(sys.argv[2]), sp.open(sys.argv[3])
works = [lambda: sp.pack(sys.argv[1], sys.argv[4]), lambda: plain[0], lambda: list(plain), lambda: zstd[0]]
print(json.dumps([outcome(100, work) for work in works]))
"""
    found = outcomes(script, source, tmp_path / "plain", tmp_path / "zstd", tmp_path / "new")
    assert all(line.startswith("UsageError") and "not enough memory" in line for line in found), found


def test_what_a_recipe_makes_of_a_small_image_is_foreseen(dest):
    with sp.Writer(dest) as writer:
        for number in range(64):
            writer.write(f"k{number}", {"png": png(number), "mask.png": png(number)}, label=number % 2)
    script = """
def load(size, *steps, **options):
    next(iter(sp.Loader(sys.argv[1], size, threads=2, transform=steps, **options)))

works = (
    lambda: load(1, T.Resize((9000, 9000))),
    lambda: load(1, T.Pad(4500)),
    lambda: load(1, T.Resize((3000, 3000)), T.ToTensor(), T.GaussianBlur(3)),
    lambda: load(64, T.Resize((2000, 2000))),
    lambda: load(64, T.Resize((1400, 1400)), masks="mask", mode="L"),
    lambda: load(64, batch_transform=T.MixUp(num_classes=2_000_000)),
)
print(json.dumps(outcome(200, works[int(sys.argv[2])])))
"""
    # A process for each, since what one loader frees late would be spare memory for the next.
    found = [outcomes(script, dest, str(number)) for number in range(6)]
    assert all(message.startswith("UsageError") and "memory" in message for message in found), found


def test_threads_take_turns_where_only_one_image_fits_at_a_time(dest):
    image = blank("RGB", 5000, "JPEG")
    with sp.Writer(dest) as writer:
        for number in range(4):
            writer.write(f"k{number}", {"jpg": image})
    script = """
loader = sp.Loader(sys.argv[1], 4, threads=4, transform=[T.Resize((8, 8), interpolation="nearest")])
print(json.dumps(outcome(300, lambda: list(loader))))
"""
    assert outcomes(script, dest) == "done"


def test_a_thin_image_goes_through_a_resize_and_a_centre_crop(packed):
    ds = sp.open(packed({"a.png": png(0, (3000, 1))}))
    assert only_batch(ds, transform=[T.Resize(256), T.CenterCrop(224)]).images.shape == (1, 224, 224, 3)


ROWS = 600_000
TABLES = {
    "labels.csv": ("file,label\n", "{0}.png,c{1}\n"),
    "labels.txt": ("", "{0}.png c{1}\n"),
    "labels.jsonl": ("", '{{"file": "{0}.png", "label": "c{1}"}}\n'),
}


@pytest.mark.parametrize("name", TABLES)
def test_rows_without_files_take_bounded_memory_and_are_all_counted(tmp_path, source, dest, name):
    header, row = TABLES[name]
    (tmp_path / name).write_text(header + "".join(row.format(n, n % 10) for n in range(ROWS)))
    write_tree(source, {"0.png": png(0), f"{ROWS - 1}.png": png(1)})
    script = """
report = {}
pack = lambda: report.update(sp.pack(*sys.argv[1:3], labels=sys.argv[3], skip_bad=True, quiet=True))
print(json.dumps([outcome(200, pack), report.get("classes"), report.get("skipped_counts")]))
"""
    assert outcomes(script, source, dest, tmp_path / name) == ["done", ["c0", "c9"], {"bad-row": ROWS - 2}]


def test_a_table_that_does_not_fit_is_an_error(tmp_path, source, dest):
    (tmp_path / "labels.csv").write_text("file,label\n" + "0.png,cat\n" * 2_000_000)
    script = """
pack = lambda: sp.pack(*sys.argv[1:3], labels=sys.argv[3], threads=1, quiet=True)
print(json.dumps(outcome(200, pack)))
"""
    found = outcomes(script, write_tree(source, {"0.png": png()}), dest, tmp_path / "labels.csv")
    assert "labels.csv: there is not enough memory" in found
