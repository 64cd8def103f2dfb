"""One rank of examples/finetune_transformers.py, which notes the samples that reach the model.

    torchrun trainer_rank.py FOLDER STOP_AFTER ARGUMENT...

It runs the example whole, then stopped after so many batches, then from each checkpoint of the stopped run.
The runs share a process, because importing Transformers takes longer than all of them.
"""

import contextlib
import json
import os
import runpy
import sys
from pathlib import Path
from unittest import mock

import torch

from support.numbered_images import numbers
from support.paths import ROOT


class Stopped(Exception):
    pass


def run(folder: Path, *arguments: object, stop_after: int | None = None) -> list[list[int]]:
    """The numbers of the images in each batch that the model was given."""
    batches = []

    def note(module, inputs):
        # The model's only convolution is the one that cuts images into patches.
        if not isinstance(module, torch.nn.Conv2d):
            return
        if len(batches) == stop_after:
            raise Stopped
        pixels = (inputs[0] + 1) / 2 * 255
        batches.append(numbers(pixels.round().long()))

    example = ROOT / "examples" / "finetune_transformers.py"
    sys.argv = [str(word) for word in (example, *arguments, "--output_dir", folder)]
    with torch.nn.modules.module.register_module_forward_pre_hook(note), contextlib.suppress(Stopped):
        runpy.run_path(str(example), run_name="__main__")
    # Rank 0 may still be writing a checkpoint.
    torch.distributed.barrier()
    return batches


def main(folder: Path, stop_after: int, arguments: list[str]) -> None:
    runs = {"whole": run(folder / "whole", *arguments)}
    stopped = folder / "stopped"
    runs["stopped"] = run(stopped, *arguments, stop_after=stop_after)
    for checkpoint in sorted(stopped.glob("checkpoint-*")):
        resumed = folder / f"from-{checkpoint.name}"
        runs[checkpoint.name] = run(resumed, *arguments, "--resume_from_checkpoint", checkpoint)
    (folder / f"{os.environ['RANK']}.json").write_text(json.dumps(runs))


if __name__ == "__main__":
    # Each run would end the process group, which the next needs.
    with mock.patch("transformers.Trainer.end"):
        main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
    torch.distributed.destroy_process_group()
