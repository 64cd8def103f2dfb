"""Every command, reader and loader gives on each kind of storage what it gives on a local disk."""

import itertools
import os
import pickle
import subprocess

import numpy as np
import pytest

import shardpack as sp
from shardpack import transforms as T
from support import services
from support.backends import READABLE, STORES, WRITABLE, assert_same_files
from support.cli import pack, shardpack
from support.digests import SmallLoader, digest, epoch, one_pass
from support.images import png
from support.paths import ROOT
from support.trees import class_tree, pngs, read_tree, write_tree

# Each of these names means something else in a URL.
TREE = class_tree(splits=("train", "val")) | pngs(
    *(f"train/cat/{stem}.png" for stem in ("a b+c", "100%", "a%2Fb", "what?#", "猫", "[x]&y=~", "deep/er/z"))
)
TREE["train/cat/0.json"] = b'{"n": 0}'
TREE["train/cat/0.txt"] = b""


@pytest.mark.parametrize("kind", WRITABLE)
def test_pack_onto_it_gives_the_bytes_of_a_local_pack(places, packed, source, kind, shard_format):
    place = places.new(kind)
    pack(write_tree(source, TREE), place.url, "--format", shard_format, "--shard-size", "8KiB", *place.flags)
    assert_same_files(place.read(), read_tree(packed(TREE, format=shard_format, shard_size="8KiB")))


@pytest.mark.parametrize("kind", WRITABLE)
def test_pack_from_it_gives_the_bytes_of_a_local_pack(places, packed, dest, kind):
    place = places.new(kind, TREE)
    sp.pack(place.url, dest, storage_options=place.options)
    assert_same_files(read_tree(dest), read_tree(packed(TREE)))
    assert sp.validate(dest, source=place.url, storage_options=place.options)["ok"]


@pytest.mark.parametrize("kind", WRITABLE)
def test_a_second_split_joins_the_first(places, source, dest, kind):
    place = places.new(kind)
    write_tree(source, class_tree())
    for split in ("train", "val"):
        sp.pack(source, dest, split=split)
        sp.pack(source, place.url, split=split, storage_options=place.options)
    assert_same_files(place.read(), read_tree(dest))


@pytest.mark.parametrize("kind", WRITABLE)
def test_a_destination_that_holds_other_files_is_refused_and_left_alone(places, noise, source, kind):
    place = places.new(kind, {"notes.txt": b"mine"})
    shardpack("pack", write_tree(source, TREE), place.url, *place.flags, expect=2)
    shardpack("copy", noise, place.url, *place.flags, expect=2)
    assert place.read() == {"notes.txt": b"mine"}


def test_pack_goes_from_one_cloud_to_another(places, packed):
    origin, place = places.new("azure", TREE), places.new("s3")
    pack(origin.url, place.url, *origin.flags, *place.flags)
    assert_same_files(place.read(), read_tree(packed(TREE)))


def test_gcs_urls_list_and_upload_on_a_server_that_has_the_xml_api(places, noise, packed, dest):
    # The emulator cannot list or take parts. That API is S3's, so MinIO stands in, without conditional puts.
    bucket = places.public("s3", TREE, s3_action="s3:*").server
    url, options = bucket.url.replace("s3:", "gs:"), services.gcs_at(bucket.port).options
    options |= {"google_skip_signature": "true"}
    sp.pack(f"{url}/data", f"{url}/packed", storage_options=options)
    sp.copy(f"{url}/packed", dest, storage_options=options)
    assert_same_files(read_tree(dest), read_tree(packed(TREE)))
    sp.pack(noise.parent / "source", f"{url}/large", storage_options=options)
    assert sp.validate(f"{url}/large", source=noise.parent / "source", storage_options=options)["ok"]


@pytest.mark.parametrize("kind", STORES)
def test_a_shard_of_several_parts_arrives_whole(places, packed, kind):
    local = packed({f"{n}.png": png(n, (1024, 1024)) for n in range(12)})
    place = places.new(kind)
    sp.pack(local.parent / "source", place.url, storage_options=place.options)
    assert_same_files(place.read(), read_tree(local))


@pytest.mark.parametrize("kind", READABLE)
def test_commands_print_what_they_print_for_a_local_dataset(places, packed, tmp_path, kind):
    local = packed(TREE, shard_size="8KiB")
    place = places.new(kind, read_tree(local))
    commands = [["inspect", "--json"], ["ls", "--long"], ["cat", "cat/猫"]]
    # `validate` lists the folder, which the GCS emulator cannot do.
    if kind != "gcs":
        commands += [["validate", "--json"], ["validate", "--quick", "--json"]]
    for command, *rest in commands:
        expected = shardpack(command, local, *rest).stdout.replace(bytes(local), place.url.encode())
        assert shardpack(command, place.url, *rest, *place.flags).stdout == expected
    shardpack("unpack", place.url, tmp_path / "back", *place.flags)
    assert_same_files(read_tree(tmp_path / "back"), TREE)


@pytest.mark.parametrize("kind", WRITABLE)
def test_unpack_restores_a_tree_onto_it(places, packed, kind):
    place = places.new(kind)
    shardpack("unpack", packed(TREE), place.url, *place.flags)
    assert_same_files(place.read(), TREE)


@pytest.mark.parametrize("kind", READABLE)
def test_the_reader_gives_the_same_samples(noise, noise_on, kind):
    local, remote = sp.open(noise), noise_on(kind).open()
    assert (len(remote), remote.classes, list(remote.keys())) == (1500, local.classes, list(local.keys()))
    assert np.array_equal(remote.labels, local.labels)
    assert digest(remote) == digest(local)
    picks = [7, "b/1", -1, 7, 900]
    assert digest(remote.take(picks)) == digest(remote[pick] for pick in picks) == digest(local.take(picks))
    assert digest(remote.select(remote.labels == 1)) == digest(local.select(local.labels == 1))
    assert digest([pickle.loads(pickle.dumps(remote))[3]]) == digest([local[3]])


@pytest.mark.parametrize("kind", READABLE)
def test_every_rank_gets_the_order_of_a_local_disk_also_after_a_resume(noise, noise_on, kind):
    local, remote = sp.open(noise), noise_on(kind).open()
    for rank in range(3):
        ranks = {"rank": rank, "world_size": 3, "seed": 5}
        expected = epoch(local, **ranks)
        first, resumed = SmallLoader(remote, 32, **ranks), SmallLoader(remote, 32, **ranks)
        batches = iter(first)
        before = one_pass(itertools.islice(batches, 7))
        resumed.load_state_dict(first.state_dict())
        assert before + one_pass(resumed) == expected


@pytest.mark.parametrize("kind", ["s3", "share"])
@pytest.mark.parametrize(
    "options",
    [{"shuffle": False}, {"shuffle": "full"}, {"weights": np.arange(200)}],
    ids=lambda o: str(o)[:18],
)
def test_the_other_orders_are_those_of_a_local_disk(noise, noise_on, kind, options):
    local, remote = (dataset.select(np.arange(200)) for dataset in (sp.open(noise), noise_on(kind).open()))
    assert epoch(remote, **options) == epoch(local, **options)


@pytest.mark.parametrize("kind", ["s3", "share"])
def test_augmented_pixels_are_those_of_a_local_disk(noise, noise_on, kind):
    def pixels(dataset):
        loader = SmallLoader(dataset, 64, transform=[T.RandomResizedCrop(8), T.RandomHorizontalFlip()])
        return np.concatenate([batch.images for batch in loader])

    assert np.array_equal(pixels(noise_on(kind).open()), pixels(sp.open(noise)))


@pytest.mark.parametrize("scheme", ["abfss://{}@{}.dfs", "wasbs://{}@{}.blob"])
def test_azure_urls_that_name_the_account_work(noise, noise_on, scheme):
    place = noise_on("azure")
    url = f"{scheme.format(services.BUCKET, services.AZURE_ACCOUNT)}.core.windows.net/{place.name}"
    assert sp.open(url, storage_options=place.options)[0].image == sp.open(noise)[0].image


# It takes a listing to tell, and the GCS emulator has none.
@pytest.mark.parametrize("kind", [*WRITABLE, "http"])
def test_a_location_that_does_not_exist_is_wrong_usage(places, kind):
    place = places.new(kind)
    assert place.name in shardpack("inspect", place.url, *place.flags, expect=2).stderr
    with pytest.raises(FileNotFoundError):
        place.open()


def test_http_is_read_only(places, noise, source):
    place = places.new("http")
    for command, origin in (("pack", write_tree(source, TREE)), ("copy", noise)):
        assert "read" in shardpack(command, origin, place.url, expect=2).stderr


@pytest.mark.parametrize("path", ["azureml://jobs/a/outputs/b/paths/shards", "azureml:shards:3"])
def test_an_azure_ml_location_outside_a_datastore_gets_advice(path, source, tmp_path):
    for arguments in (["inspect", path], ["pack", write_tree(source, TREE), path]):
        assert "mount" in shardpack(*arguments, expect=2, cwd=tmp_path).stderr
    with pytest.raises(sp.UsageError, match="mount"):
        sp.open(path)


@pytest.mark.parametrize("kind", [*WRITABLE, "http"])
def test_the_back_end_passes_the_conformance_suite(places, kind):
    place = places.new(kind)
    # These are the profile and the packages of `make test`. With any others it would compile again.
    command = ["cargo", "test", "--offline", "--profile=quick", "--workspace", "--test=conformance"]
    settings = {"SHARDPACK_TEST_LOCATION": place.url} | (place.server.environment if place.server else {})
    if kind == "http":
        settings["SHARDPACK_TEST_FOLDER"] = str(place.folder)
    done = subprocess.run(command, cwd=ROOT, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "ok. 0 passed" not in done.stdout
