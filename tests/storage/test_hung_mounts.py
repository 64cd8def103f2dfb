"""A mount that hangs ends in an error or with Ctrl-C, and one that is only slow does not."""

import select
import signal
import time
from pathlib import Path

import pytest

import shardpack as sp
from support.cli import TIMEOUT_SECONDS, started
from support.digests import digest, epoch
from support.loading import python_started
from support.services import slowfs, wait_until
from support.trees import class_tree, write_tree

SHORT_TIMEOUT = {"read_timeout": "1s"}
# Well short of the default timeout.
PROMPT_SECONDS = 30


@pytest.fixture
def mount(tmp_path) -> Path:
    return tmp_path / "mount"


@pytest.mark.parametrize("call", ["getattr", "open", "read"])
def test_a_read_that_hangs_is_an_error_that_names_the_file_and_the_option(packed, mount, call):
    with slowfs(packed(class_tree()), mount, "--hang", f"{call}:*.tar"):
        dataset = sp.open(mount, storage_options=SHORT_TIMEOUT)
        with pytest.raises(sp.StorageError, match=r"train-000000\.tar.*read_timeout"):
            epoch(dataset, on_error="substitute")


@pytest.mark.parametrize("cache", [None, "memory"])
def test_reads_that_hang_hold_up_no_later_ones(packed, mount, cache):
    with slowfs(packed(class_tree(40), shard_size=1), mount, "--hang", "read:*[!0].tar"):
        dataset = sp.open(mount, cache=cache, storage_options=SHORT_TIMEOUT)
        for _ in range(2):
            with pytest.raises(sp.StorageError, match=r"\.tar.*read_timeout"):
                dataset.take(range(1, 10))
        assert [sample.index for sample in dataset.take(range(0, 80, 10))] == list(range(0, 80, 10))


@pytest.mark.parametrize("hang", ["readdir:/cat", "getattr:/cat/0.png", "read:/cat/0.png"])
def test_a_source_that_hangs_fails_the_pack_even_with_skip_bad(source, dest, mount, hang):
    with (
        slowfs(write_tree(source, class_tree()), mount, "--hang", hang),
        pytest.raises(sp.StorageError, match="read_timeout"),
    ):
        sp.pack(mount, dest, skip_bad=True, storage_options={"read_timeout": "400ms"})
    assert not (dest / "manifest.json").exists()


@pytest.mark.parametrize("call", ["create", "write", "fsync", "flush"])
def test_a_write_that_hangs_fails_the_pack(source, dest, mount, call):
    write_tree(source, class_tree())
    with (
        slowfs(dest, mount, "--hang", f"{call}:*.tar"),
        pytest.raises(sp.StorageError, match=r"\.tar.*read_timeout"),
    ):
        sp.pack(source, mount, storage_options=SHORT_TIMEOUT)
    assert not (dest / "manifest.json").exists()


def test_a_silent_mount_is_an_error_and_is_read_again_once_it_answers(noise, mount):
    with slowfs(noise, mount) as share:
        dataset = sp.open(mount, storage_options=SHORT_TIMEOUT)
        with share.stopped():
            with pytest.raises(sp.StorageError, match="stopped answering"):
                epoch(dataset)
            with pytest.raises(sp.StorageError, match=f"{mount}: .*stopped answering"):
                sp.open(mount, storage_options=SHORT_TIMEOUT)
        share.counts()
        assert epoch(dataset) == epoch(sp.open(noise))


def test_a_loop_gets_one_error_from_a_silent_mount_and_goes_on_after_it(large_index, mount):
    with slowfs(large_index, mount, "--direct") as share:
        samples = iter(sp.open(mount, storage_options=SHORT_TIMEOUT))
        with share.stopped(), pytest.raises(sp.StorageError, match="stopped answering"):
            next(samples)
        share.counts()
        assert [sample.index for sample in samples] == list(range(1, 6000))


def test_a_mount_that_moves_whole_files_may_take_longer_than_the_timeout(noise, dest, mount):
    with slowfs(dest, mount, "--whole-files", "--mbps", 6):
        sp.pack(noise.parent / "source", mount, storage_options=SHORT_TIMEOUT)
        assert digest([sp.open(mount, storage_options=SHORT_TIMEOUT)[0]]) == digest([sp.open(dest)[0]])


def test_time_that_a_process_spends_stopped_is_not_held_against_the_mount(packed, mount):
    script = """
        import signal, time
        ds = sp.open(sys.argv[1], storage_options={"read_timeout": "2s"})
        def stop(*_):
            print("stopping")
            os.kill(os.getpid(), signal.SIGSTOP)
        signal.signal(signal.SIGALRM, stop)
        print("open")
        while not os.path.exists(sys.argv[2]):
            time.sleep(0.01)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        print(ds[0].index)
    """
    go = mount.with_name("go")
    with slowfs(packed(class_tree()), mount) as share, python_started(script, mount, go) as process:
        assert process.stdout.readline() == "open\n"
        with share.stopped():
            go.touch()
            assert process.stdout.readline() == "stopping\n"
            time.sleep(2.5)
            process.send_signal(signal.SIGCONT)
            time.sleep(0.2)
        assert process.communicate(timeout=TIMEOUT_SECONDS) == ("0\n", "")


def test_ctrl_c_ends_every_wait_of_a_program_which_can_then_exit(large_index, noise, mount):
    script = """
        import signal, threading, time
        mount, source, go = sys.argv[1:]
        ds = sp.open(mount)
        print("open")
        while not os.path.exists(go):
            time.sleep(0.01)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        waits = [
            lambda: list(ds),
            lambda: ds[5000],
            lambda: ds.take(range(0, 6000, 50)),
            lambda: ds.keys(),
            lambda: list(sp.Loader(ds, 8)),
            lambda: sp.open(mount),
            lambda: sp.validate(mount, quiet=True),
            lambda: sp.pack(source, mount + "/new", quiet=True),
            lambda: sp.Writer(mount + "/new"),
        ]
        for wait in waits:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                wait()
            except KeyboardInterrupt:
                print("interrupted")
    """
    go = mount.with_name("go")
    with slowfs(large_index, mount) as share, python_started(script, mount, noise, go) as process:
        assert process.stdout.readline() == "open\n"
        with share.stopped():
            go.touch()
            assert process.communicate(timeout=PROMPT_SECONDS) == ("interrupted\n" * 9, "")


def test_ctrl_c_is_not_held_up_by_what_a_writer_tidies_away(dest, mount):
    script = """
        import signal, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with sp.Writer(sys.argv[1], shard_size="1MiB") as writer:
            for n in range(20):
                writer.write(str(n), {"bin": bytes(100_000)})
            print("written")
            while not os.path.exists(sys.argv[2]):
                time.sleep(0.01)
            print("closing")
    """
    go = mount.with_name("go")
    with slowfs(dest, mount, "--latency-ms", 50) as share, python_started(script, mount, go) as process:
        assert process.stdout.readline() == "written\n"
        with share.stopped():
            go.touch()
            assert process.stdout.readline() == "closing\n"
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            # The kernel holds its exit if the driver was stopped with a request in hand.
            assert select.select([process.stderr], [], [], PROMPT_SECONDS)[0]
        assert "KeyboardInterrupt" in process.communicate(timeout=TIMEOUT_SECONDS)[1]


def test_ctrl_c_ends_a_command_that_waits_for_a_mount(noise, mount):
    with slowfs(noise, mount) as share, share.stopped(), started("inspect", mount) as process:
        threads = Path(f"/proc/{process.pid}/task")

        def is_waiting() -> bool:
            return any(name.read_text() == "shardpack-mount\n" for name in threads.glob("*/comm"))

        wait_until(is_waiting, "the command did not reach the mount")
        process.send_signal(signal.SIGINT)
        assert process.wait(PROMPT_SECONDS) == -signal.SIGINT


def test_a_timeout_that_is_no_time_is_refused_on_a_mount_and_ignored_on_a_disk(noise, mount):
    options = {"read_timeout": "soon"}
    assert len(sp.open(noise, storage_options=options)) == 1500
    with slowfs(noise, mount), pytest.raises(sp.UsageError, match="read_timeout is not a time"):
        sp.open(mount, storage_options=options)
