"""`mount`, on real FUSE mounts: what it shows, what it checks, how it reads and how it ends."""

import errno
import mmap
import os
import random
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import shardpack as sp
from support.annotated import coco_tree, yolo_tree
from support.cli import TIMEOUT_SECONDS, shardpack
from support.damage import flipped, locate, shards_of
from support.images import png
from support.mounting import is_mounted, messages, mounted, unmount
from support.services import require_fuse, wait_until
from support.trees import awkward_tree, class_tree, pngs, read_tree, write_tree

TREE = class_tree(splits=("train", "val"))


@pytest.fixture
def view(tmp_path):
    """An empty folder, which every test must leave unmounted."""
    require_fuse()
    folder = tmp_path / "view"
    folder.mkdir()
    yield folder
    assert not unmount(folder)


def assert_shows_what_unpack_writes(dataset, view, *flags):
    unpacked = view.with_name("unpacked")
    shutil.rmtree(unpacked, ignore_errors=True)
    expected = shardpack("unpack", dataset, unpacked, "--json", *flags).json
    with mounted(dataset, view, *flags) as process:
        subprocess.run(["diff", "-r", view, unpacked], check=True)
    assert process.report.pop("path") == str(view)
    assert process.report == {name: expected[name] for name in ("samples", "files", "bytes", "warnings")}
    assert expected["files"] > 0


def assert_unreadable(path):
    with pytest.raises(OSError) as raised:
        path.read_bytes()
    assert raised.value.errno == errno.EIO


@pytest.mark.parametrize("options", [{}, {"format": "tfrecord"}, {"zstd": True}, {"max_side": 4}])
def test_it_shows_what_unpack_writes(packed, view, options):
    odd = {os.fsdecode(b"cat/caf\xe9.png"): png(90), "cat/empty.png": png(91), "cat/empty.txt": b""}
    assert_shows_what_unpack_writes(packed(awkward_tree() | odd, **options), view)


def test_so_it_does_with_a_split_a_class_or_by_label(packed, view):
    dataset = packed(TREE, holdout={"test": 0.4})
    for flags in (["--split", "val"], ["--class", "dog"], ["--by-label"]):
        assert_shows_what_unpack_writes(dataset, view, *flags)


def test_so_it_does_for_written_samples_and_for_cls_files(packed, dest, view):
    with sp.Writer(dest, classes=["a", "b"]) as writer:
        for number in range(3000):
            writer.write(f"{number:06}", {"txt": b"%d" % number}, number % 2)
    assert_shows_what_unpack_writes(dest, view)
    labelled = pngs("0.png", "1.png", "2.png") | {"0.cls": b"1\n", "1.cls": b"0\n", "2.cls": b"1\n"}
    assert_shows_what_unpack_writes(packed(labelled), view)


@pytest.mark.parametrize("write", [yolo_tree, coco_tree])
def test_an_annotated_set_is_there_whole(source, dest, view, write):
    write(source)
    sp.pack(source, dest, quiet=True)
    with mounted(dest, view):
        assert read_tree(view) == read_tree(source)


def test_files_behave_as_files_and_cannot_be_changed(dest, view):
    content = random.Random(0).randbytes(5_000_001)
    with sp.Writer(dest) as writer:
        writer.write("a/b/large", {"bin": content})
    path = view / "a/b/large.bin"
    with mounted(dest, view), path.open("rb", buffering=0) as file:
        assert os.pread(file.fileno(), 100, 4_999_990) == content[4_999_990:]
        assert os.pread(file.fileno(), 100, 6_000_000) == b""
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            assert mapped[:] == content
        assert (path.stat().st_size, (view / "a").stat().st_nlink) == (len(content), 3)
        assert not (view / "a/large.bin").exists() and os.listdir(view / "a/b/..") == ["b"]
        for change in (path.unlink, (view / "new").mkdir, lambda: path.open("ab")):
            with pytest.raises(OSError, match="Read-only file system"):
                change()


def test_image_folder_reads_it_in_forked_workers(packed, view):
    import torch
    from torchvision import datasets, transforms

    def load(root):
        images = datasets.ImageFolder(os.path.join(root, "train"), transforms.PILToTensor())
        loader = torch.utils.data.DataLoader(images, num_workers=2, multiprocessing_context="fork")
        return images.classes, [(image.tolist(), label.item()) for image, label in loader]

    dataset = packed(TREE)
    with sp.mount(dataset, view) as mount:
        assert load(mount) == load(dataset.with_name("source"))
        assert read_tree(view) == TREE


def test_a_damaged_file_is_an_error_with_its_name_and_spoils_no_other(packed, view):
    dataset = packed(TREE)
    damaged = "train/dog/1.png"
    with mounted(dataset, view) as process:
        with flipped(*locate(dataset, TREE[damaged])):
            for path, content in TREE.items():
                if path == damaged:
                    assert_unreadable(view / path)
                else:
                    assert (view / path).read_bytes() == content
        assert (view / damaged).read_bytes() == TREE[damaged]
        [message] = messages(process).splitlines()
    assert f"{view / damaged} cannot be read" in message and "train-000000.tar" in message


def test_a_replaced_dataset_gives_old_bytes_or_an_error(packed, source, view):
    dataset = packed(TREE)
    with mounted(dataset, view) as process:
        assert (view / "train/cat/0.png").read_bytes() == TREE["train/cat/0.png"]
        others = {path: png(100 + number) for number, path in enumerate(TREE)}
        sp.pack(write_tree(source, others), dataset, overwrite=True, quiet=True)
        # That shard is open already, and the other is not.
        assert (view / "train/dog/2.png").read_bytes() == TREE["train/dog/2.png"]
        assert_unreadable(view / "val/dog/2.png")
        assert "the dataset was replaced" in messages(process)


@pytest.mark.parametrize("cache", ["memory", "folder"])
def test_a_store_is_read_once_through_the_cache(noise, noise_on, relayed, view, tmp_path, cache):
    place, relay = relayed(noise_on("s3"))
    cache = "memory" if cache == "memory" else tmp_path / "cache"
    with mounted(place.url, view, "--cache", cache, "--cache-size", "100MB", *place.flags):
        assert read_tree(view) == read_tree(noise.with_name("source"))
    assert relay.shard_bytes() == sum(shard.stat().st_size for shard in shards_of(noise))
    assert len(relay.shard_reads()) < 30


def test_a_walk_is_read_ahead_and_single_files_are_not(noise_on, relayed, view):
    place, relay = relayed(noise_on("s3"))
    with sp.mount(place.url, view, storage_options=place.options):
        paths = list((view / "a").iterdir())
        assert paths == sorted(paths) and relay.shard_reads() == []
        for path in paths[100::100]:
            path.read_bytes()
        assert len(relay.shard_reads()) == 4
        for path in paths[:10]:
            path.read_bytes()
        wait_until(lambda: len(relay.shard_reads()) == 4 + 10 + 16, "nothing was read ahead")


def test_reads_that_hang_hold_up_no_other_and_no_unmount(noise, noise_on, relayed, view):
    place, relay = relayed(noise_on("s3"))
    hanging = set()

    def hang(request):
        hanging.add((request.path, request.first_byte))
        return relay.hang(request)

    def hang_again(request):
        return relay.hang(request) if (request.path, request.first_byte) in hanging else None

    with ThreadPoolExecutor(40) as pool, mounted(place.url, view, *place.flags) as process:
        paths = sorted((view / "a").iterdir())[::12][:40]
        relay.answer = hang
        reads = [pool.submit(path.read_bytes) for path in paths]
        wait_until(lambda: len(hanging) == len(paths), "some reads waited for others")
        relay.answer = hang_again
        assert (view / "b/1.png").read_bytes() == (noise.with_name("source") / "b/1.png").read_bytes()
        assert not any(read.done() for read in reads)
        messages(process)
        assert all(isinstance(read.exception(TIMEOUT_SECONDS), OSError) for read in reads)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda it: it.name)
def test_a_signal_unmounts_even_with_a_file_open(packed, view, number):
    with mounted(packed(TREE), view, under=["env", "--default-signal"]) as process:
        file = os.open(view / "val/cat/0.png", os.O_RDONLY)
        process.send_signal(number)
        assert process.wait(TIMEOUT_SECONDS) == 0 and not is_mounted(view)
        os.close(file)


def test_it_outlives_a_hangup_under_nohup_and_ends_when_unmounted(packed, view):
    with mounted(packed(TREE), view, under=["nohup"]) as process:
        process.send_signal(signal.SIGHUP)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.3)
        assert unmount(view) and process.wait(TIMEOUT_SECONDS) == 0


def test_what_a_killed_mount_leaves_is_explained(packed, view):
    dataset = packed(TREE)
    with mounted(dataset, view) as process:
        process.kill()
    assert f"fusermount3 -u {view}" in shardpack("mount", dataset, view, expect=2).stderr
    assert unmount(view)


def test_the_handle_unmounts_and_so_does_the_end_of_its_process(packed, view):
    dataset = packed(TREE)
    mount = sp.mount(dataset, view, split="val", classes="dog", by_label=True, cache="memory")
    assert (mount.path, mount.report["files"]) == (str(view), 3)
    assert sorted(read_tree(view)) == [f"val/dog/{number}.png" for number in range(3)]
    mount.unmount()
    mount.unmount()
    assert not is_mounted(view)

    with sp.mount(dataset, view) as mount:
        assert unmount(view)
        mount.wait()

    start = "import os, sys, shardpack; shardpack.mount(*sys.argv[1:]); print(os.listdir(sys.argv[2]))"
    for end in ("", "; sys.stdout.flush(); os.kill(os.getpid(), 9)"):
        done = subprocess.run([sys.executable, "-c", start + end, dataset, view], capture_output=True)
        assert (done.stdout, done.stderr) == (b"['train', 'val']\n", b"")
        assert not is_mounted(view)


def test_wrong_arguments_are_refused_and_mount_nothing(packed, view, tmp_path):
    dataset = packed(TREE)
    for arguments, words in (
        ([dataset, tmp_path / "nowhere"], "nowhere: there is no such folder"),
        ([dataset, dataset], "it is not empty"),
        ([dataset, dataset / "manifest.json"], "it is not a folder"),
        ([dataset, view, "--cache", view / "cache"], "the cache is inside"),
        ([dataset, view, "--cache", "s3://bucket"], "on a local disk"),
        ([dataset, view, "--cache-size", "1GB"], "--cache <PLACE>"),
        ([dataset, view, "--split", "vall"], 'did you mean "val"'),
    ):
        assert words in shardpack("mount", *arguments, expect=2).stderr
    with pytest.raises(sp.NotFoundError, match="nowhere"):
        sp.mount(tmp_path / "nowhere", view)
    with pytest.raises(sp.UsageError, match="not empty"):
        sp.mount(dataset, dataset)
    assert os.listdir(view) == []


# Each runs in a mount namespace of its own, in which a part of FUSE is missing.
_WITHOUT_PRIVILEGE = "setpriv --bounding-set=-sys_admin --inh-caps=-sys_admin"
_OBEYING_MODES = "setpriv --bounding-set=-dac_override --inh-caps=-dac_override"
_NO_DEVICE = "mount -t tmpfs none /dev"
_NO_HELPER = "for name in $(type -ap fusermount3 fusermount); do mount --bind /dev/null $name; done"


@pytest.mark.parametrize(
    ("setup", "wrapper", "words"),
    [
        (_NO_DEVICE, "", "modprobe fuse"),
        (f"{_NO_DEVICE}; install -m 0 /proc/version /dev/fuse", _OBEYING_MODES, "chmod 666"),
        (_NO_HELPER, _WITHOUT_PRIVILEGE, "apt install fuse3"),
        ("true", _WITHOUT_PRIVILEGE, "--cap-add SYS_ADMIN"),
    ],
    ids=["device", "permission", "fusermount3", "capability"],
)
def test_it_says_what_is_missing_of_fuse(packed, view, setup, wrapper, words):
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    under = ["unshare", "--mount", *as_root, "bash", "-c", f'{setup}; exec {wrapper} "$@"', "bash"]
    error = shardpack("mount", packed(TREE), view, "--json", under=under, expect=3).json["error"]
    assert words in error["message"] and "shardpack unpack" in error["message"]


# Others than root may ask only where /etc/fuse.conf says so.
@pytest.mark.parametrize("flags", [[], ["--allow-other"]] if os.geteuid() == 0 else [[]])
def test_other_users_are_let_in_only_on_request(packed, view, flags):
    with mounted(packed(TREE), view, *flags):
        [line] = [line for line in Path("/proc/mounts").read_text().splitlines() if f" {view} " in line]
    assert ("allow_other" in line) == bool(flags)
