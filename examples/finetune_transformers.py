"""Fine-tunes an image classifier with Hugging Face's `Trainer`, on any number of processes.

pip install 'transformers[torch]'
pack ./images shards/
torchrun --nproc-per-node 2 examples/finetune_transformers.py shards --output_dir run --save_steps 100

It takes all of `TrainingArguments`. `--resume_from_checkpoint run/checkpoint-100` goes on at the next batch.
"""

import argparse
from typing import Any

import transformers
from transformers import Trainer, TrainerCallback, TrainerState, TrainingArguments

import shardpack as sp
from shardpack import transforms as T
from shardpack.torch import Loader


class KeepLoaderState(TrainerCallback):  # type: ignore[misc]
    """Keeps the loader's state within the `Trainer`'s own, which every checkpoint holds."""

    def __init__(self, loader: Loader) -> None:
        self.loader = loader

    def on_train_begin(self, args: Any, state: TrainerState, control: Any, **others: Any) -> None:
        if state.global_step > 0:
            self.loader.load_state_dict(state.stateful_callbacks["loader"])

    def on_step_end(self, args: Any, state: TrainerState, control: Any, **others: Any) -> None:
        # The `Trainer` fetches all of a step's batches first, so only now has it used all that it took.
        state.stateful_callbacks["loader"] = self.loader.state_dict()


class LoaderTrainer(Trainer):  # type: ignore[misc]
    """A `Trainer` that takes its batches from a loader, which splits each epoch among the ranks itself."""

    def __init__(self, loader: Loader, **options: Any) -> None:
        super().__init__(**options)
        self.loader = loader
        self.add_callback(KeepLoaderState(loader))

    def get_train_dataloader(self) -> Loader:
        return self.loader

    def get_resumed_dataloader(self, dataloader: Loader, num_batches: int) -> Loader:
        """There is nothing to skip: the loader's state has put it at the next batch."""
        return dataloader


def main() -> None:
    parser = argparse.ArgumentParser(description="Fine-tune a Hugging Face model.", allow_abbrev=False)
    parser.add_argument("shards", help="a labelled dataset")
    parser.add_argument("--model", default="google/vit-base-patch16-224-in21k")
    parser.add_argument("--from-scratch", action="store_true", help="download no weights")
    arguments, others = parser.parse_known_args()
    [training] = transformers.HfArgumentParser(TrainingArguments).parse_args_into_dataclasses(others)

    dataset = sp.open(arguments.shards)
    config = transformers.AutoConfig.from_pretrained(arguments.model)
    config.id2label = dict(enumerate(dataset.classes))
    config.label2id = {name: label for label, name in config.id2label.items()}
    transformers.set_seed(training.seed)
    classifiers = transformers.AutoModelForImageClassification
    if training.resume_from_checkpoint:
        # The `Trainer` alone skips weights that are saved under other names, as ViT's layers are in 5.27.
        model = classifiers.from_pretrained(training.resume_from_checkpoint)
    elif arguments.from_scratch:
        model = classifiers.from_config(config)
    else:
        model = classifiers.from_pretrained(arguments.model, config=config, ignore_mismatched_sizes=True)

    loader = Loader(
        dataset,
        training.train_batch_size,
        transform=[T.RandomResizedCrop(config.image_size), T.RandomHorizontalFlip(), T.Normalize(0.5, 0.5)],
        seed=training.seed,
        output={"pixel_values": "images", "labels": "labels"},
    )
    trainer = LoaderTrainer(loader, model=model, args=training)
    trainer.train(resume_from_checkpoint=training.resume_from_checkpoint)
    trainer.save_model()
    trainer.end()


if __name__ == "__main__":
    main()
