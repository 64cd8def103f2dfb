"""`shardpack.torch.Loader` under Lightning's `Trainer`, in one process."""

import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.strategies import DeepSpeedStrategy
from torch.utils.data import BatchSampler, DataLoader

import shardpack as sp
from shardpack.torch import Loader
from support.lightning_training import OneCycle, Recorder, fit
from support.numbered_images import EVERY_NUMBER, SAMPLES, numbered_tree, numbers

EPOCHS = 3
BATCHES = 4
BY_EPOCHS = {"max_epochs": EPOCHS}
BY_STEPS = {"max_steps": EPOCHS * BATCHES}
AT_EPOCH_END = {"save_on_train_epoch_end": True}


@pytest.fixture
def loader(packed):
    shards = packed(numbered_tree())
    return lambda **options: Loader(shards, batch_size=-(-SAMPLES // BATCHES), **options)


def plain_loop(loader) -> list[tuple[int, list[int]]]:
    return [(epoch, numbers(images)) for epoch in range(EPOCHS) for images, _ in loader]


def test_it_trains_on_the_epochs_of_a_plain_loop_and_validates_on_everything(loader):
    model = fit(loader(), loader(), max_epochs=EPOCHS)
    assert model.trained == plain_loop(loader())
    assert sorted(model.validated) == sorted(EVERY_NUMBER * EPOCHS)


@pytest.mark.parametrize("module", [Recorder, OneCycle])
@pytest.mark.parametrize(
    ("limit", "when", "validate", "saved_at"),
    [
        (BY_EPOCHS, AT_EPOCH_END, False, [4, 8, 12]),
        *((limit, {"save_on_train_epoch_end": False}, True, [4, 8, 12]) for limit in (BY_EPOCHS, BY_STEPS)),
        *(
            (limit, {"every_n_train_steps": 2}, validate, [2, 4, 6, 8, 10, 12])
            for limit in (BY_EPOCHS, BY_STEPS)
            for validate in (False, True)
        ),
    ],
    ids=str,
)
def test_every_checkpoint_resumes_with_exactly_the_remaining_steps(
    loader, tmp_path, module, limit, when, validate, saved_at
):
    def run(**options):
        return fit(loader(), loader() if validate else None, module=module, **limit, **options).trained

    whole = run(callbacks=[ModelCheckpoint(tmp_path / "saved", save_top_k=-1, **when)])
    assert whole == plain_loop(loader())
    checkpoints = {torch.load(path)["global_step"]: path for path in (tmp_path / "saved").iterdir()}
    assert sorted(checkpoints) == saved_at
    for step in saved_at[:-1]:
        assert run(resume_from=checkpoints[step]) == whole[step:], f"resumed at step {step}"


def test_several_loaders_each_resume_from_their_own_state_when_set_up_early(loader, tmp_path):
    class Pairs(OneCycle):
        def training_step(self, batch):
            return super().training_step([torch.cat([images for images, _ in batch])])

    def run(*seeds, **options):
        return fit([loader(seed=seed) for seed in seeds], module=Pairs, **BY_EPOCHS, **options).trained

    saving = ModelCheckpoint(tmp_path / "saved", "{step}", every_n_train_steps=5, save_top_k=-1)
    whole = run(1, 2, callbacks=[saving])
    assert run(1, 2, resume_from=tmp_path / "saved" / "step=5.ckpt") == whole[5:]
    with pytest.raises(sp.UsageError, match="states of 2 training loaders, but there are 1"):
        run(1, resume_from=tmp_path / "saved" / "step=5.ckpt")


def test_overfit_batches_repeats_the_first_batch_of_an_unshuffled_loader(loader):
    model = fit(loader(shuffle=False), loader(shuffle=False), overfit_batches=1, **BY_EPOCHS)
    _, first = plain_loop(loader(shuffle=False))[0]
    assert model.trained == [(epoch, first) for epoch in range(EPOCHS)]
    assert model.validated == first * EPOCHS


@pytest.mark.parametrize(
    "order", [{}, {"shuffle": False, "weights": [1] * SAMPLES}], ids=["shuffled", "drawn"]
)
def test_overfit_batches_never_runs_on_batches_that_change(loader, order):
    with pytest.raises(ValueError, match="needs to subclass"):
        fit(loader(**order), overfit_batches=1, **BY_EPOCHS)


def test_the_deepspeed_strategy_finds_the_batch_size(loader):
    # The strategy needs a GPU, but this step, its only look at the loader, needs just a trainer.
    train = loader()
    strategy = fit(train, max_steps=1).trainer.strategy
    assert DeepSpeedStrategy._auto_select_batch_size(strategy) == train.batch_size
    train.batch_sampler = BatchSampler(EVERY_NUMBER, batch_size=2, drop_last=False)
    assert DeepSpeedStrategy._auto_select_batch_size(strategy) == 2


def test_with_max_steps_an_epoch_end_checkpoint_resumes_as_with_a_data_loader(loader, tmp_path):
    # Lightning ends the first resumed epoch after one batch, whatever the loader.
    def resumed_epochs(name: str, make) -> list[int]:
        saving = ModelCheckpoint(tmp_path / name, "{step}", save_top_k=-1, **AT_EPOCH_END)
        fit(make(), callbacks=[saving], **BY_STEPS)
        trained = fit(make(), resume_from=tmp_path / name / f"step={BATCHES}.ckpt", **BY_STEPS).trained
        return [epoch for epoch, _ in trained]

    theirs = resumed_epochs("theirs", lambda: DataLoader(list(loader()), batch_size=None))
    assert resumed_epochs("ours", loader) == theirs == [0, 1, 1, 1, 1, 2, 2, 2]


def test_a_process_that_lightning_launched_makes_a_loader_before_it_knows_its_rank(loader, monkeypatch):
    for name, value in {"WORLD_SIZE": "4", "NODE_RANK": "1", "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    early = loader()
    assert repr(early).startswith("<shardpack.torch.Loader")
    with pytest.raises(sp.UsageError, match="rank is not known"):
        next(iter(early))
    monkeypatch.setenv("RANK", "3")
    assert plain_loop(early) == plain_loop(loader())
