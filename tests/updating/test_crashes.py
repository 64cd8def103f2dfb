"""Whatever ends a run, and whoever runs beside it, there is the old dataset or the new one, whole."""

import functools
import json
import random
import shlex
import subprocess
import time

import pytest

import shardpack as sp
from support.backends import assert_same_files
from support.cli import TIMEOUT_SECONDS, command_line
from support.images import png
from support.services import Unavailable, wait_until
from support.trees import class_tree, pngs, read_tree, write_tree
from support.updating import (
    KINDS,
    assert_nothing_left_over,
    at_once,
    forked,
    pack_onto,
    rows,
    unfinished_uploads,
    verdict,
    whole_fingerprint,
)

KILLS = 8
SMALL = {"shard_size": "6KB", "threads": 2}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("job", ["pack", "append", "overwrite"])
def test_a_kill_at_any_moment_leaves_old_or_new_and_a_rerun_gives_the_same_bytes(
    places, packed, source, kind, job
):
    old = {} if job == "pack" else read_tree(packed(class_tree(2), **SMALL))
    options = SMALL | ({} if job == "pack" else {job: True})
    write_tree(source, class_tree(2) | pngs(*(f"bird/{n}.png" for n in range(6))))
    unbroken = places.new(kind, old)
    before, start = whole_fingerprint(unbroken), time.monotonic()
    with forked(pack_onto, unbroken, source, **options) as process:
        process.join(TIMEOUT_SECONDS)
    seconds, after = time.monotonic() - start, whole_fingerprint(unbroken)
    assert after not in (None, before)

    moments = random.Random(f"{kind} {job}")
    for number in range(KILLS):
        place = places.new(kind, old)
        # Every other rerun is killed too.
        for _ in range(1 + number % 2):
            with forked(pack_onto, place, source, **options):
                time.sleep(seconds * (number + moments.random()) / KILLS)
            assert whole_fingerprint(place) in (before, after)
        pack_onto(place, source, **options)
        assert_same_files(place.read(), unbroken.read())
        assert_nothing_left_over(place)


@pytest.mark.parametrize("rerun", [{}, {"overwrite": True, "seed": 1}], ids=["resumed", "discarded"])
def test_a_killed_multipart_upload_is_aborted_by_the_next_run(places, relayed, source, dest, rerun):
    write_tree(source, pngs("0.png", "1.png") | {"1.txt": bytes(9 << 20)})
    options, direct = {"shard_size": 1, "no_shuffle": True, "threads": 1}, places.new("s3")
    place, relay = relayed(direct)
    relay.answer = lambda request: relay.hang(request) if "partNumber=2" in request.target else None
    with forked(pack_onto, place, source, **options):
        wait_until(lambda: any("partNumber=2" in r.target for r in relay.requests), "no second part came")
    assert unfinished_uploads(direct) == [f"{direct.name}/train-000001.tar"]
    assert pack_onto(direct, source, **options | rerun)["resumed_shards"] == (0 if rerun else 1)
    sp.pack(source, dest, **options)
    assert rows(direct.open()) == rows(sp.open(dest))
    # Another job leaves the dead run its names.
    first = 2 if rerun else 0
    assert [f"train-{n:06}.tar" in direct.read() for n in range(4)] == [
        n in (first, first + 1) for n in range(4)
    ]
    if not rerun:
        assert_same_files(direct.read(), read_tree(dest))
    assert_nothing_left_over(direct)


def test_a_full_disk_keeps_the_old_dataset_and_with_room_the_rerun_goes_on(tmp_path, packed, source, dest):
    old, disk = packed(class_tree()), tmp_path / "disk"
    write_tree(source, class_tree() | {f"cat/new{n}.png": png(n, (100, 100)) for n in range(30)})
    options = ("--append", "--shard-size", "100KB", "--threads", 1, "--json")
    append = shlex.join(command_line("pack", source, "shards", *options))
    validate = shlex.join(command_line("validate", "shards", "--json"))
    script = f"""
        mount -t tmpfs -o size=600k none {disk} || exit 77
        cd {disk} && cp -r {old} shards
        {append} > ../full; echo $? > ../code
        {validate} > ../meanwhile
        mount -o remount,size=4m {disk} && {append} > ../rerun && cp -r shards {dest}
    """
    disk.mkdir()
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script], capture_output=True, timeout=TIMEOUT_SECONDS
    )
    if done.returncode == 77 or done.stderr.startswith(b"unshare:"):
        raise Unavailable("a full disk needs a mount namespace")
    assert done.returncode == 0, done.stderr
    code, full, meanwhile, rerun = (
        json.loads((tmp_path / name).read_bytes()) for name in ("code", "full", "meanwhile", "rerun")
    )
    assert code == 3 and "No space left" in full["error"]["message"]
    assert meanwhile["ok"] and meanwhile["fingerprint"] == sp.validate(old)["fingerprint"]
    assert rerun["resumed_shards"] >= 3
    sp.pack(source, old, append=True, shard_size="100KB")
    assert_same_files(read_tree(dest), read_tree(old))


@pytest.mark.parametrize("kind", ["disk", "s3"])
@pytest.mark.parametrize(
    "other", [{}, {"seed": 1}, {"seed": 1, "overwrite": True}, {"split": "val"}], ids=lambda o: "+".join(o)
)
def test_two_packers_at_once_never_damage_each_others_result(places, source, kind, other):
    write_tree(source, class_tree(6))
    delays = random.Random(f"{kind} {other}")

    def pack_after(seconds: float, place, **options) -> str:
        time.sleep(seconds)
        return pack_onto(place, source, **SMALL | options)["fingerprint"]

    for _ in range({"disk": 8, "s3": 3}[kind]):
        place, lead = places.new(kind), delays.uniform(-1, 1) ** 3 * {"disk": 0.02, "s3": 0.15}[kind]
        outcomes = at_once(
            functools.partial(pack_after, max(lead, 0), place),
            functools.partial(pack_after, max(-lead, 0), place, **other),
        )
        refusals = [outcome for outcome in outcomes if not isinstance(outcome, str)]
        assert all(isinstance(error, sp.UsageError) for error in refusals), outcomes
        # Each may have made way for the other.
        assert whole_fingerprint(place) in ([None] if len(refusals) == 2 else outcomes), outcomes
        pack_onto(place, source, **SMALL, overwrite=True)
        assert verdict(place, source=source)["findings"] == []
        assert_nothing_left_over(place)
