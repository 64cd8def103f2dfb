"""Trains with Lightning on the numbered dataset, and records what each step was given."""

import lightning
import torch

from .numbered_images import numbers


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.trained: list[tuple[int, list[int]]] = []
        self.validated: list[int] = []

    def training_step(self, batch):
        self.trained.append((self.current_epoch, numbers(batch[0])))
        return self.weight.sum()

    def validation_step(self, batch):
        self.validated += numbers(batch[0])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


class OneCycle(Recorder):
    """Asks for the number of steps, which makes Lightning set up its loaders before it reads a checkpoint."""

    def configure_optimizers(self):
        optimizer = super().configure_optimizers()
        steps = self.trainer.estimated_stepping_batches
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=0.1, total_steps=steps)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


def fit(train, validation=None, *, module=Recorder, resume_from=None, callbacks=(), **options) -> Recorder:
    model = module()
    lightning.Trainer(
        accelerator="cpu",
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        enable_checkpointing=bool(callbacks),
        callbacks=list(callbacks),
        num_sanity_val_steps=0,
        limit_val_batches=0 if validation is None else None,
        **options,
    ).fit(model, train, validation, ckpt_path=resume_from)
    return model
