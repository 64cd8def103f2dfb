"""The loader's threads and memory: stopping, forking, and what is left behind."""

import json
import signal
import threading

import numpy as np
import pytest

import shardpack as sp
from shardpack import transforms as T
from support.image_kinds import photo, saved
from support.images import png
from support.loading import flat, numbered, numbered_shards, one_pass, packed_once, python, python_started
from support.services import wait_until
from support.trees import read_tree

# Far more than stopping takes on a busy machine, and far less than the work that is given up.
STOP_TIMEOUT_SECONDS = 15

# One batch takes minutes to decode, so a stop that waits for a batch times out.
SLOW_LOADER = """
ds = sp.open(sys.argv[1])
view = ds.select([ds["small"].index] * 4000 + [ds["large"].index] * 40000)
loader = sp.Loader(view, batch_size=4000, shuffle=False, transform=[T.Resize((4, 4))], threads=2)
"""


@pytest.fixture(scope="module")
def slow():
    large = saved(photo().convert("1").resize((4000, 4000)).point(lambda _: 0), "PNG")
    return packed_once({"small.png": saved(photo(0, (4, 4)), "PNG"), "large.png": large})


def test_ctrl_c_stops_a_loop_that_waits_for_a_batch(slow):
    script = """
import signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    for batch in loader:
        threading.Timer(0.2, print, ["waiting"]).start()
except KeyboardInterrupt:
    print("interrupted")
"""
    with python_started(SLOW_LOADER + script, slow) as process:
        assert process.stdout.readline() == "waiting\n"
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=STOP_TIMEOUT_SECONDS) == ("interrupted\n", "")
    assert process.returncode == 0


ENDINGS = {
    "break": "for batch in loader: print('going'); break",
    "exit with a pass open": "running = iter(loader); next(running); print('going')",
    "exit inside the loop": "for batch in loader: print('going'); sys.exit()",
    "exit while a daemon thread waits": (
        "import threading, time; running = iter(loader); next(running);"
        "threading.Thread(target=list, args=[running], daemon=True).start(); time.sleep(0.2); print('going')"
    ),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_leaving_early_is_prompt_and_quiet(slow, ending):
    with python_started(SLOW_LOADER + ENDINGS[ending], slow) as process:
        assert process.stdout.readline() == "going\n"
        assert process.communicate(timeout=STOP_TIMEOUT_SECONDS) == ("", "")
    assert process.returncode == 0


def test_a_break_stops_the_work_while_the_loader_lives_on(slow):
    script = f"""
import time
for batch in loader:
    break
deadline = time.monotonic() + {STOP_TIMEOUT_SECONDS}
while time.monotonic() < deadline:
    before = time.process_time()
    time.sleep(0.3)
    if time.process_time() - before < 0.01:
        print("idle")
        break
"""
    assert python(SLOW_LOADER + script, slow) == "idle\n"


def test_the_first_batch_gets_the_threads_although_later_ones_are_read_sooner(packed, places, relayed):
    """The tests on `SLOW_LOADER` rely on this. They would wait minutes for a first batch that came second."""
    tree = {f"{number}.png": png(number, (number + 1, 1)) for number in range(3)}
    dataset = packed(tree, shard_size=1, no_shuffle=True)
    place, relay = relayed(places.new("http", read_tree(dataset)))
    decoded, step_has_run = [], threading.Event()

    def step(image):
        decoded.append(image.width - 1)
        step_has_run.set()
        return image

    def delay_first_shard(request):
        if request.path.endswith("train-000000.tar"):
            wait_until(lambda: relay.shard_bytes() > 0, "no later batch was read ahead")
            # A later batch that is free to go ahead does so in far less time.
            step_has_run.wait(0.5)

    relay.answer = delay_first_shard
    loader = sp.Loader(place.open(), batch_size=1, shuffle=False, transform=step, threads=1)
    assert one_pass(loader) == [[0], [1], [2]]
    assert decoded[0] == 0


def test_memory_threads_and_files_are_level_over_50_epochs():
    script = """
        import json, time, psutil
        loader = sp.Loader(sp.open(sys.argv[1]), batch_size=8, transform=[T.RandomResizedCrop(96)], threads=2)
        me, levels = psutil.Process(), []
        for epoch in range(50):
            for batch in loader:
                batch.keys, batch.samples
            next(iter(loader))
            if epoch in (9, 49):
                time.sleep(0.3)
                levels.append([me.memory_info().rss, me.num_threads(), me.num_fds()])
        print(json.dumps(levels))
    """
    early, late = json.loads(python(script, numbered_shards(101, shard_size="16KB")))
    # Keeping one batch for each pass would add 18 MB.
    assert late[0] - early[0] < 10_000_000
    assert late[1] <= early[1] + 2 and late[2] <= early[2]


def test_a_slow_loop_does_not_pile_up_batches():
    script = """
        import time, psutil
        view = sp.open(sys.argv[1]).select([0] * 20000)
        before = psutil.Process().memory_info().rss
        running = iter(sp.Loader(view, batch_size=8, transform=[T.Resize((256, 256))], threads=2))
        next(running)
        time.sleep(1)
        print(psutil.Process().memory_info().rss - before)
    """
    # A batch is 1.6 MB, and the epoch 4 GB.
    assert int(python(script, numbered_shards(8))) < 64_000_000


def test_nothing_is_in_shared_memory_and_no_process_is_started():
    script = """
        import psutil
        running = iter(sp.Loader(sp.open(sys.argv[1]), batch_size=8, transform=[T.Resize(32)]))
        batch, me = next(running), psutil.Process()
        held = [entry.path for entry in (*me.memory_maps(), *me.open_files())]
        print([path for path in held if path.startswith(("/dev/shm", "/SYSV", "/memfd"))], me.children())
    """
    assert python(script, numbered_shards(101)) == "[] []\n"


def test_jobs_run_side_by_side_and_after_a_killed_one():
    dataset = numbered_shards(101)
    files = sorted(dataset.rglob("*"))
    start = "running = iter(sp.Loader(sp.open(sys.argv[1]), batch_size=8, transform=[])); "
    count = start + "print(len(list(running)))"
    with python_started(start + "next(running); print('going'); import time; time.sleep(99)", dataset) as job:
        assert job.stdout.readline() == "going\n"
        assert python(count, dataset) == "13\n"
    assert job.returncode == -signal.SIGKILL
    assert python(count, dataset) == "13\n"
    assert sorted(dataset.rglob("*")) == files


def test_a_forked_child_loads_after_the_parent_has():
    script = """
        import signal, warnings
        warnings.filterwarnings("ignore", "This process", DeprecationWarning)
        loader = sp.Loader(sp.open(sys.argv[1]), batch_size=4, transform=[T.RandomResizedCrop(4)])
        def epoch():
            loader.set_epoch(0)
            return [batch.images.tobytes() for batch in loader]
        wanted = epoch()
        loader.set_epoch(0)
        running = iter(loader)
        next(running)
        for use_inherited_pass in (False, True):
            if (child := os.fork()) == 0:
                signal.alarm(30)
                if use_inherited_pass:
                    try:
                        assert [batch.images.tobytes() for batch in running] == wanted[1:]
                    except sp.UsageError as error:
                        assert "fork" in str(error)
                sys.exit(epoch() != wanted)
            print(os.waitpid(child, 0)[1])
        print([batch.images.tobytes() for batch in running] == wanted[1:])
    """
    assert python(script, numbered_shards(101, shard_size="16KB")).split() == ["0", "0", "True"]


@pytest.mark.parametrize("last", [[], [T.Normalize((0.5,) * 3, (0.5,) * 3)]], ids=["uint8", "float32"])
def test_a_kept_batch_is_never_overwritten(last):
    loader = sp.Loader(numbered(101), batch_size=8, transform=[T.RandomResizedCrop(32), *last])
    # A slice outlives its batch here, as a tensor made from it would.
    kept = [
        (array, array.copy())
        for step, batch in enumerate(loader)
        for array in (batch.images[1:], batch.labels, batch.indices, batch.crops, batch.flips)
        if step % 2
    ]
    for _ in range(3):
        for batch in loader:
            batch.images[:] = 0
    del loader, batch
    assert all(np.array_equal(array, copy) for array, copy in kept)


def test_batches_that_outlive_their_loader_give_their_memory_back_also_after_a_fork(dest):
    with sp.Writer(dest) as writer:
        # The allocator hands a block of this size back to the system as soon as it is freed.
        writer.write("large", {"bin": b"x" * 40_000_000})
    script = """
        import psutil, signal, time, warnings
        warnings.filterwarnings("ignore", "This process", DeprecationWarning)
        batches = list(sp.Loader(sp.open(sys.argv[1]).select([0] * 4)))
        kept = batches.pop().samples[0]
        child = os.fork()
        signal.alarm(60)
        before = psutil.Process().memory_info().rss
        batches.clear()
        while psutil.Process().memory_info().rss > before - 100_000_000:
            time.sleep(0.01)
        assert bytes(kept.view("bin")).count(b"x") == 40_000_000
        if child:
            print(os.waitpid(child, 0)[1])
    """
    assert python(script, dest) == "0\n"


def test_loaders_of_one_dataset_run_in_several_python_threads():
    ds, passes = numbered(101, shard_size="16KB"), {}

    def run(rank):
        passes[rank] = one_pass(sp.Loader(ds, batch_size=3, transform=[], rank=rank, world_size=4))

    threads = [threading.Thread(target=run, args=[rank]) for rank in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(flat(flat(passes.values()))) == list(range(101))


def test_one_shard_keeps_every_thread_at_work(slow):
    script = """
import psutil, time
running = iter(loader)
next(running)
me = psutil.Process()
spent = lambda: {thread.id: thread.user_time + thread.system_time for thread in me.threads()}
before, busy = spent(), 0
while busy < 2:
    time.sleep(0.05)
    busy = sum(now - before.get(thread, 0) > 0.1 for thread, now in spent().items() if thread != me.pid)
print(busy)
"""
    assert python(SLOW_LOADER + script, slow) == "2\n"


def test_a_shard_is_opened_once(packed):
    dataset = packed({f"{n}.bmp": saved(photo(n, (8, 6)), "BMP") for n in range(90)}, shard_size="4KB")
    loader = sp.Loader(sp.open(dataset), batch_size=4, shuffle="full")
    first = flat(one_pass(loader))
    shards = list(dataset.glob("*.tar"))
    assert len(shards) >= 25
    # Only a handle that was kept can read them now.
    for shard in shards:
        shard.unlink()
    assert sorted(flat(one_pass(loader))) == sorted(first) == list(range(90))
