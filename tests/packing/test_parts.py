"""A pack in parts gives the bytes of one pack, whatever happens to a part."""

import functools
import io
import os
import shutil
import tarfile
import zlib

import pytest

import shardpack as sp
from support import services
from support.backends import assert_same_files
from support.cli import OBEYING_PERMISSIONS, pack, shardpack, skips, warning_codes
from support.images import png
from support.trees import awkward_tree, class_tree, pngs, read_tree, write_tree
from support.updating import KINDS, assert_nothing_left_over, at_once, forked, pack_onto, unfinished_uploads

# Four samples fill a shard, so this tree has six.
TREE, SHARDS = class_tree(12), 6
SMALL = {"shard_size": 10_000}


def run(source, dest, **options) -> dict:
    return sp.pack(source, dest, quiet=True, **SMALL | options)


def plan_and_build(source, dest, count=3, **options) -> list[dict]:
    run(source, dest, plan_only=True, **options)
    return [run(source, dest, part=(number, count), **options) for number in range(count)]


def in_parts(source, dest, **options) -> dict:
    """The last run's report. It must have had no shard left to build."""
    plan_and_build(source, dest, **options)
    report = run(source, dest, **options)
    assert report["resumed_shards"] == report["packed"]["shards"] > 0
    return report


@pytest.fixture
def source(tmp_path):
    return write_tree(tmp_path / "source", TREE)


@pytest.fixture
def as_one(tmp_path):
    """`as_one(source, **options)` gives the files of one pack. A second call packs onto the same dataset."""

    def files(source, **options):
        run(source, tmp_path / "one", **options)
        return read_tree(tmp_path / "one")

    return files


@pytest.mark.parametrize("kind", KINDS)
def test_parts_at_once_give_the_bytes_of_one_pack(places, source, as_one, kind, shard_format):
    place, options = places.new(kind), {"format": shard_format, "shard_size": 3000}
    plan = pack_onto(place, source, plan_only=True, **options)
    assert (plan["plan_only"], plan["part"], plan["packed"]["samples"]) == (True, None, len(TREE))
    parts = at_once(*(functools.partial(pack_onto, place, source, part=(n, 3), **options) for n in range(3)))
    assert [part["part"] for part in parts] == ["0/3", "1/3", "2/3"]
    assert sum(part["packed"]["samples"] for part in parts) == len(TREE)
    assert "manifest.json" not in place.read()
    assert pack_onto(place, source, **options)["resumed_shards"] == plan["packed"]["shards"] > 3
    assert_same_files(place.read(), as_one(source, **options))
    assert_nothing_left_over(place)


TABLE = "id,label,age\n" + "".join(f"{n},{'a b c'[: 1 + n % 3 * 2]},{n}\n" for n in range(12))
FLAT = pngs(*(f"{n}.png" for n in range(12)))
CASES = {
    "awkward names and fields": (awkward_tree(), {}),
    "splits": (class_tree(4, splits=("train", "val")), {"zstd": True, "seed": 7}),
    "holdout": (TREE, {"holdout": {"val": 0.3}, "no_shuffle": True}),
    "rewritten": (TREE, {"max_side": 4, "image_format": "jpg", "check": "full"}),
    "table": (FLAT | {"t.csv": TABLE.encode()}, {"labels": "t.csv", "label_separator": " "}),
    "masks inside": (FLAT | {f"m/{path}": png(99) for path in FLAT}, {"with_": "mask=m"}),
    "a bad file": (TREE | {"cat/3.png": png()[:60]}, {"skip_bad": True}),
}


@pytest.mark.parametrize("case", CASES)
def test_every_kind_of_source_gives_the_bytes_of_one_pack(tmp_path, dest, as_one, case):
    tree, options = CASES[case]
    source = write_tree(tmp_path / "other", tree)
    in_parts(source, dest, **options)
    assert_same_files(read_tree(dest), as_one(source, **options))


def test_folders_outside_the_source_may_lie_elsewhere_for_each_part(tmp_path, dest, as_one):
    def options(machine: str) -> dict:
        return {
            "with_": {"inner": "m", "mask": tmp_path / machine / "masks", "depth": tmp_path / machine / "d"}
        }

    for seed, folder in enumerate(("images/m", "masks", "d"), 1):
        write_tree(tmp_path / "here" / folder, {path: png(100 * seed + n) for n, path in enumerate(FLAT)})
    source = write_tree(tmp_path / "here/images", FLAT)
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    run(source, dest, plan_only=True, **options("here"))
    built = run(tmp_path / "there/images", dest, part="0/1", **options("there"))
    assert run(source, dest, **options("here"))["resumed_shards"] == built["packed"]["shards"]
    assert_same_files(read_tree(dest), as_one(source, **options("here")))
    assert sp.open(dest)["5"]["depth"] == png(305)


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ({"format": "tfrecord"}, {"append": True}),
        ({"zstd": True}, {"overwrite": True}),
        ({"zstd": True}, {"overwrite": True, "split": "train", "format": "tfrecord"}),
        ({}, {"split": "val"}),
    ],
    ids=str,
)
def test_a_dataset_is_updated_in_parts(source, dest, as_one, first, then):
    in_parts(source, dest, **first)
    as_one(source, **first)
    write_tree(source, {f"ant/{n}.png": png(100 + n) for n in range(9)})
    plan_and_build(source, dest, **then)
    assert len(sp.open(dest)) == len(TREE) and sp.validate(dest, quiet=True)["ok"]
    report = run(source, dest, **then)
    assert report["resumed_shards"] == report["packed"]["shards"] > 0
    assert_same_files(read_tree(dest), as_one(source, **then))


def test_a_part_lists_nothing_and_reads_only_its_own_files(tmp_path, source, dest):
    run(source, dest, plan_only=True)
    with services.slowfs(source, tmp_path / "mount") as mount:
        samples = run(mount.path, dest, part="1/3")["packed"]["samples"]
        counts = mount.counts()
    assert (counts["readdirs"], counts["opens"], samples) == (0, 8, 8)
    assert run(source, dest)["resumed_shards"] == 2


def test_the_commands_say_what_comes_next(source, dest):
    line = ("pack", source, dest, "--shard-size", 10_000)
    assert "--part I/N" in shardpack(*line, "--plan-only").text
    assert "Part 1/2 is ready: 3 shards with 12 samples" in shardpack(*line, "--part", "1/2").text
    assert shardpack(*line, "--json").json["resumed_shards"] == 3
    assert "Nothing to do" in shardpack(*line, "--part", "0/2").text


@pytest.mark.parametrize("kind", KINDS)
def test_a_part_may_run_twice_and_after_the_commit(places, source, as_one, kind):
    place = places.new(kind)
    step = functools.partial(pack_onto, place, source, **SMALL)
    step(plan_only=True)
    twins = at_once(*[functools.partial(step, part="0/2")] * 2)
    # On a blob mount the two write one file, and either may find that the other has taken it away.
    assert all(isinstance(twin, dict) or kind == "blob-mount" for twin in twins), twins
    step(part="0/2")
    assert step(part="0/2")["resumed_shards"] == 3
    step(plan_only=True)
    assert step(part="0/2")["resumed_shards"] == step()["resumed_shards"] == 3
    assert step(part="1/2")["unchanged"] and step(plan_only=True)["unchanged"]
    assert_same_files(place.read(), as_one(source))


def held(relay, is_due):
    """Leaves the requests that are due unanswered, and returns the list that they go into."""
    waiting = []
    relay.answer = lambda request: waiting.append(request) or relay.hang(request) if is_due(request) else None
    return waiting


@pytest.mark.parametrize("at", ["tar", "receipt"])
def test_a_part_that_is_killed_while_it_writes_does_no_harm(places, relayed, source, as_one, at):
    place = places.new("s3")
    slow, relay = relayed(place)
    pack_onto(place, source, plan_only=True, **SMALL)
    puts = lambda: [r for r in relay.requests if r.method == "PUT" and r.path.endswith(at)]  # noqa: E731
    waiting = held(relay, lambda request: request in puts()[1:])
    with forked(pack_onto, slow, source, part="0/1", threads=1, **SMALL):
        services.wait_until(lambda: waiting, "the part wrote no second shard")
    assert pack_onto(place, source, part="0/2", **SMALL)["resumed_shards"] == 1
    assert pack_onto(place, source, **SMALL)["resumed_shards"] == 3
    assert_same_files(place.read(), as_one(source))
    assert unfinished_uploads(place) == []


@pytest.mark.parametrize("kind", ["disk", "blob-mount"])
def test_a_part_that_is_killed_while_it_reads_does_no_harm(tmp_path, places, source, as_one, kind):
    place = places.new(kind)
    pack_onto(place, source, plan_only=True, **SMALL)
    with (
        services.slowfs(source, tmp_path / "mount", "--latency-ms", 10) as mount,
        forked(pack_onto, place, mount.path, part="0/1", threads=1, **SMALL),
    ):
        services.wait_until(lambda: mount.counts()["opens"] > 5, "the part began no second shard")
    assert 1 <= pack_onto(place, source, **SMALL)["resumed_shards"] < SHARDS
    assert_same_files(place.read(), as_one(source))


def test_a_part_keeps_out_of_the_way_of_the_last_run(places, relayed, source, as_one):
    place = places.new("s3")
    slow, relay = relayed(place)
    pack_onto(place, source, plan_only=True, **SMALL)
    waiting = held(relay, lambda request: request.method == "PUT" and request.path.endswith("tar"))
    with forked(pack_onto, slow, source, **SMALL):
        services.wait_until(lambda: waiting, "the last run wrote no shard")
        with pytest.raises(sp.UsageError, match="another run has begun"):
            pack_onto(place, source, part="0/2", **SMALL)
    pack_onto(place, source, plan_only=True, **SMALL)
    pack_onto(place, source, part="0/2", **SMALL)
    assert pack_onto(place, source, **SMALL)["resumed_shards"] == 3
    assert_same_files(place.read(), as_one(source))


@pytest.mark.parametrize(
    "other",
    [
        {"seed": 1},
        {"shard_size": 20_000},
        {"format": "tfrecord"},
        {"zstd": True},
        {"max_side": 4},
        {"check": "full"},
        {"no_labels": True},
        {"exclude": "dog/*"},
        {"with_": "mask=m"},
    ],
    ids=str,
)
def test_a_part_with_other_options_is_refused(source, dest, other):
    run(source, dest, plan_only=True)
    before, [name] = read_tree(dest), other
    with pytest.raises(sp.UsageError, match=f"another --{name.strip('_').replace('_', '-')}:"):
        run(source, dest, part="0/2", **other)
    assert read_tree(dest) == before


@pytest.mark.parametrize(
    "options",
    [
        *({"part": text} for text in ("2/2", "0/0", "-1/2", "1", "a/b", "0/1/2")),
        {"part": "0/1", "plan_only": True},
        {"part": "0/1", "dry_run": True},
        {"plan_only": True, "repair": True},
    ],
    ids=str,
)
def test_a_part_that_makes_no_sense_is_refused(source, dest, options):
    with pytest.raises(sp.UsageError, match="part"):
        run(source, dest, **options)
    assert not dest.exists()


def test_a_part_without_a_plan_is_refused(source, dest):
    with pytest.raises(sp.UsageError, match="--plan-only first"):
        run(source, dest, part="0/2")
    assert not dest.exists()


def test_parts_with_another_count_leave_gaps_that_the_last_run_fills(source, dest, as_one):
    run(source, dest, plan_only=True)
    built = [run(source, dest, part=part) for part in ("0/2", "1/3", "99/100")]
    assert [(part["packed"]["shards"], part["resumed_shards"]) for part in built] == [(3, 0), (2, 1), (0, 0)]
    assert run(source, dest)["resumed_shards"] == 4
    assert_same_files(read_tree(dest), as_one(source))


@pytest.mark.parametrize("records", ["*", "*.outline", "*.samples-*"])
def test_a_plan_from_another_version_is_refused_and_can_be_made_again(source, dest, as_one, records):
    run(source, dest, plan_only=True)
    for path in (dest / ".work").glob(records):
        body = path.read_bytes()[:-4].replace(sp.__version__.encode(), b"99.0.0", 1)
        path.write_bytes(body + zlib.crc32(body).to_bytes(4, "little"))
    with pytest.raises(sp.UsageError, match="no plan that this version"):
        run(source, dest, part="0/2")
    in_parts(source, dest)
    assert_same_files(read_tree(dest), as_one(source))


@pytest.mark.parametrize("kind", ["disk", "blob-mount"])
@pytest.mark.parametrize("spoil", [os.remove, lambda path: os.truncate(path, 50)], ids=["missing", "torn"])
@pytest.mark.parametrize("what", ["receipt", "shard"])
def test_a_shard_is_built_again_if_it_or_its_receipt_is_not_whole(places, source, as_one, kind, spoil, what):
    place = places.new(kind)
    plan_and_build(source, place.url)
    endings = (".receipt",) if what == "receipt" else (".part", ".tar")
    spoil(next(path for path in place.folder.rglob("*") if path.suffix in endings))
    # The mount may still have the old size, as any other machine's would not.
    services.wait_until(lambda: read_tree(place.mount / place.name) == place.read(), "the mount is stale")
    assert run(source, place.url)["resumed_shards"] == SHARDS - 1
    assert_same_files(place.read(), as_one(source))


@pytest.mark.parametrize("skip_bad", [False, True])
@pytest.mark.parametrize("content", [png(99), png(99, (9, 9)), None], ids=["same size", "other", "missing"])
def test_a_copy_of_the_source_that_differs_is_refused(tmp_path, source, dest, as_one, content, skip_bad):
    run(source, dest, plan_only=True, skip_bad=skip_bad)
    there = shutil.copytree(source, tmp_path / "there")
    (there / "cat/3.png").unlink()
    write_tree(there, {"cat/3.png": content} if content else {})
    with pytest.raises(sp.CorruptDataError, match=r"cat/3\.png.*when the plan was made"):
        run(there, dest, part="0/1", skip_bad=skip_bad)
    run(source, dest, skip_bad=skip_bad)
    assert_same_files(read_tree(dest), as_one(source))


def test_a_file_that_one_machine_may_not_read_is_not_left_out(tmp_path, source, dest, as_one):
    run(source, dest, plan_only=True, skip_bad=True)
    there = shutil.copytree(source, tmp_path / "there")
    (there / "cat/3.png").chmod(0)
    part = pack(there, dest, "--shard-size", 10_000, "--skip-bad", "--part=0/1", under=OBEYING_PERMISSIONS)
    assert skips(part) == {"cat/3.png": "unreadable"}
    assert run(source, dest, skip_bad=True)["resumed_shards"] == SHARDS - 1
    assert_same_files(read_tree(dest), as_one(source))


def test_an_archive_may_be_a_copy_but_not_another(tmp_path, dest, as_one):
    def archive(folder: str, tree, time: int):
        path = write_tree(tmp_path / folder, {}) / "images.tar"
        with tarfile.open(path, "w") as tar:
            for name, content in tree.items():
                member = tarfile.TarInfo(name)
                member.size, member.mtime = len(content), time
                tar.addfile(member, io.BytesIO(content))
        return path

    source = archive("here", TREE, 1)
    run(source, dest, plan_only=True)
    with pytest.raises(sp.CorruptDataError, match="not what the plan was made of"):
        run(archive("other", TREE | {"cat/3.png": png(99)}, 2), dest, part="0/1")
    run(archive("copy", TREE, 1), dest, part="0/1")
    assert run(source, dest)["resumed_shards"] == SHARDS
    assert_same_files(read_tree(dest), as_one(source))


def test_a_source_in_a_bucket_must_have_the_same_url(places, dest, as_one):
    here, other = places.new("s3", TREE), places.new("s3", TREE | {"cat/3.png": png(99)})
    options = {"storage_options": here.options}
    run(here.url, dest, plan_only=True, **options)
    with pytest.raises(sp.CorruptDataError, match="not what the plan was made of"):
        run(other.url, dest, part="0/1", **options)
    run(f"{here.url}/", dest, part="0/1", **options)
    here.write({"cat/4.png": png(98)})
    assert run(here.url, dest, **options)["resumed_shards"] == SHARDS - 1
    assert_same_files(read_tree(dest), as_one(here.url, **options))


def test_a_source_that_changes_after_the_parts_is_packed_as_it_is_then(source, dest, as_one):
    plan_and_build(source, dest)
    write_tree(source, {"cat/3.png": png(99)})
    report = run(source, dest)
    assert (report["resumed_shards"], "source-changed" in warning_codes(report)) == (SHARDS - 1, True)
    assert_same_files(read_tree(dest), as_one(source))


def test_a_bad_file_fails_its_part_and_the_last_run(source, dest):
    write_tree(source, {"cat/3.png": png()[:60]})
    run(source, dest, plan_only=True)
    for options in ({"part": "0/1"}, {}):
        with pytest.raises(sp.CorruptDataError, match=r"cat/3\.png"):
            run(source, dest, **options)
    assert not (dest / "manifest.json").exists()
