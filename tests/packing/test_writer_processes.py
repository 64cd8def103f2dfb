"""A `Writer` among signal handlers, forks and Ctrl-C."""

import json
import signal
import time

import pytest

import shardpack as sp
from support.cli import TIMEOUT_SECONDS
from support.loading import python, python_started
from support.services import wait_until


def test_a_signal_handler_can_commit_what_was_written(dest):
    script = """
        import signal, numpy as np
        writer = sp.Writer(sys.argv[1], threads=1)
        pixels = np.random.randint(0, 255, (1200, 1200, 3), np.uint8)

        def on_signal(*_):
            print(writer.close()["splits"]["train"]["samples"])
            os._exit(0)

        signal.signal(signal.SIGALRM, on_signal)
        for n in range(10_000):
            writer.write(str(n), {"png": pixels})
            # By now the encoder is so far behind that `write` does little but wait.
            if n == 15:
                signal.setitimer(signal.ITIMER_REAL, 0.1)
    """
    committed = int(python(script, dest))
    assert committed > 15 and sp.open(dest).keys() == [str(n) for n in range(committed)]


def test_a_writer_goes_on_after_a_handler_has_raised(dest):
    script = """
        import signal, numpy as np
        pixels, written = np.random.randint(0, 255, (1200, 1200, 3), np.uint8), 0
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        with sp.Writer(sys.argv[1], threads=1) as writer:
            try:
                for written in range(10_000):
                    writer.write(str(written), {"png": pixels})
                    if written == 15:
                        signal.setitimer(signal.ITIMER_REAL, 0.1)
            except KeyboardInterrupt:
                writer.write("last", {"txt": ""})
    """
    python(script, dest)
    *keys, last = sp.open(dest).keys()
    assert last == "last" and len(keys) > 15 and keys == [str(n) for n in range(len(keys))]


@pytest.mark.parametrize(
    "child", ["sys.exit(0)", "pass", "refuse(writer.close)", "refuse(writer.write, 'x', {'txt': ''})"]
)
def test_a_forked_child_leaves_the_parents_writer_alone(dest, child):
    script = f"""
        import glob, time

        def refuse(method, *args):
            try:
                method(*args)
            except sp.UsageError as error:
                sys.exit("before a fork" not in str(error))
            sys.exit(1)

        with sp.Writer(sys.argv[1]) as writer:
            for n in range(20):
                writer.write(str(n), {{"bin": bytes(100_000)}})
            while not glob.glob(sys.argv[1] + "/.work/*.tar"):
                time.sleep(0.01)
            if os.fork() == 0:
                {child}
            else:
                print(os.wait()[1])
    """
    assert python(script, dest) == "0\n"
    assert len(sp.open(dest)) == 20 and sp.validate(dest)["findings"] == []


@pytest.mark.parametrize("megabytes", [1, 200], ids=["in close", "in write"])
def test_ctrl_c_stops_a_writer_on_a_silent_store(places, relayed, megabytes):
    place, relay = relayed(places.new("s3"))
    waiting = []

    def fall_silent_at_first_shard(request):
        if waiting or (request.method != "HEAD" and "/.work/" not in request.path and ".tar" in request.path):
            waiting.append(request)
            return relay.hang(request)

    relay.answer = fall_silent_at_first_shard
    script = """
        import json, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with sp.Writer(sys.argv[1], storage_options=json.loads(sys.argv[2])) as writer:
            for n in range(int(sys.argv[3])):
                writer.write(str(n), {"bin": bytes(1 << 20)})
    """
    with python_started(script, place.url, json.dumps(place.options), megabytes) as process:
        wait_until(lambda: waiting, "the writer sent no shard")
        start = time.monotonic()
        process.send_signal(signal.SIGINT)
        _, message = process.communicate(timeout=TIMEOUT_SECONDS)
    assert message.rstrip().endswith("KeyboardInterrupt"), message
    # The store's own timeouts would take minutes.
    assert time.monotonic() - start < 20
