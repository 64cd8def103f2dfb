"""Ctrl-C, fork and the interpreter's exit stay clean while the loader's threads are in Python."""

import signal

import pytest

from support.loading import numbered_shards, python, python_started

STEPS = {
    "quick": "lambda image: image.rotate(9)",
    "asleep": "lambda image: time.sleep(600)",
    "waking": "lambda image: [time.sleep(0.001) for _ in iter(int, 1)]",
    "spinning": "lambda image: [None for _ in iter(int, 1) if False]",
}


@pytest.mark.parametrize("name", STEPS)
def test_ctrl_c_ends_the_loop_and_the_process(name):
    script = f"""
        import signal, threading, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        entered = threading.Event()
        threading.Thread(target=lambda: (entered.wait(), print("running"))).start()
        loader = sp.Loader(sys.argv[1], 4, transform=[lambda image: entered.set() or image, {STEPS[name]}])
        try:
            while True:
                list(loader)
        except KeyboardInterrupt:
            sys.exit(42)
    """
    with python_started(script, numbered_shards(200)) as process:
        assert process.stdout.readline() == "running\n"
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=20)[1], process.returncode) == ("", 42)


@pytest.mark.parametrize("argument", ["transform", "batch_transform"])
def test_python_exits_in_the_middle_of_a_pass(argument):
    script = f"""
        import time
        def slow(*given):
            time.sleep(0.002)
            return given if len(given) == 2 else given[0]
        batches = iter(sp.Loader(sys.argv[1], 4, threads=8, **{{"transform": []}} | {{"{argument}": slow}}))
        print(len(next(batches)))
    """
    assert [python(script, numbered_shards(200)) for _ in range(8)] == ["4\n"] * 8


def test_a_forked_child_has_passes_of_its_own_and_exits_at_once():
    script = """
        import time, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        loader = sp.Loader(sys.argv[1], 4, transform=lambda image: time.sleep(0.0005) or image, threads=4)
        for number, batch in enumerate(loader):
            if number % 5 == 0:
                if os.fork() == 0:
                    sys.exit(sum(map(len, loader)))
                print(os.waitstatus_to_exitcode(os.wait()[1]), end=" ")
        print(number)
    """
    assert python(script, numbered_shards(200)) == "200 " * 10 + "49\n"


def test_a_loader_is_freed_although_its_step_refers_to_it():
    script = """
        import gc, time, weakref
        class Model:
            def augment(self, image):
                return image
        model = Model()
        model.loader = sp.Loader(sys.argv[1], 4, transform=model.augment)
        list(model.loader)
        alive = weakref.ref(model)
        del model
        for _ in range(1000):
            sp.open(sys.argv[1]), gc.collect(), time.sleep(0.01)
            if alive() is None:
                break
        print(alive())
    """
    assert python(script, numbered_shards(200)) == "None\n"
