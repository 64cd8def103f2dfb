"""A copy of a loader behaves as the original does, whatever that has been through."""

import copy
import itertools
import pickle

import numpy as np
import pytest

import shardpack as sp
import shardpack.torch
from shardpack import transforms as T
from support.loading import numbered, one_pass

COPIES = {
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle": lambda loader: pickle.loads(pickle.dumps(loader)),
    "copy of a copy": lambda loader: copy.copy(copy.deepcopy(loader)),
}
BATCHES = 3


def make(kind=sp.Loader):
    return kind(numbered(8), 3, transform=[T.RandomResizedCrop(4)], threads=1)


def begin(loader, batches: int):
    running = iter(loader)
    list(itertools.islice(running, batches))
    return running


def load(loader, position: int) -> None:
    loader.load_state_dict(loader.state_dict() | {"epoch": 1, "position": position})


# A pass that an event returns is still under way when the copy is made.
EVENTS = {
    "look": lambda loader: begin(loader, 1).close(),
    "begin": lambda loader: begin(loader, 2),
    "reach the last batch": lambda loader: begin(loader, BATCHES),
    "finish": list,
    "set epoch 0": lambda loader: loader.set_epoch(0),
    "set epoch 1": lambda loader: loader.set_epoch(1),
    "load the middle": lambda loader: load(loader, 3),
    "load the end": lambda loader: load(loader, 8),
}


def future(loader) -> list:
    """The state before each of two passes, and their pixels."""
    seen = []
    for _ in range(2):
        seen.append(loader.state_dict())
        for batch in loader:
            images = batch[0] if isinstance(batch, tuple) else batch.images
            seen.append(np.asarray(images).tobytes())
    return seen


@pytest.mark.parametrize("kind", [sp.Loader, shardpack.torch.Loader], ids=["NumPy", "PyTorch"])
@pytest.mark.parametrize("how", COPIES)
def test_a_copy_has_the_originals_state_and_passes_after_any_two_events(kind, how):
    for history in itertools.product(EVENTS, repeat=2):
        loader = make(kind)
        under_way = [EVENTS[event](loader) for event in history]
        twin = COPIES[how](loader)
        assert future(twin) == future(loader), history
        del under_way


def test_a_copy_answers_each_event_as_the_original_does():
    for before, after in itertools.product(EVENTS, repeat=2):
        loader = make()
        EVENTS[before](loader)
        twin = copy.copy(loader)
        assert len(twin) == len(loader), before
        EVENTS[after](twin)
        EVENTS[after](loader)
        assert future(copy.copy(twin)) == future(twin) == future(loader), (before, after)


def test_a_copy_from_inside_a_loop_resumes_it_through_its_state():
    loader = make()
    running = begin(loader, 1)
    twin = copy.deepcopy(loader)
    twin.load_state_dict(twin.state_dict())
    assert one_pass(twin) == one_pass(running)


def test_a_copy_arrives_in_a_process_that_does_not_know_its_rank_yet(monkeypatch):
    pickled = pickle.dumps(make())
    monkeypatch.setenv("WORLD_SIZE", "2")
    twin = pickle.loads(pickled)
    monkeypatch.setenv("RANK", "1")
    assert one_pass(twin) == one_pass(sp.Loader(numbered(8), 3, rank=1, world_size=2))
