"""One rank of a job on the numbered dataset: torch_rank.py DRIVER SHARDS FOLDER

It writes the numbers in each batch of each epoch to FOLDER/RANK.json. Every step synchronises the ranks, so
unequal batch counts would hang.
"""

import json
import os
import pickle
import sys
import warnings
from pathlib import Path

import torch
from torch.distributed.device_mesh import init_device_mesh

from shardpack.torch import Loader
from support.numbered_images import numbers

EPOCHS = 2
BATCH_SIZE = 5


def plain(shards: str, folder: Path) -> dict:
    # With the variables gone, only the process group can tell the loader its rank, and it starts later.
    rank, world_size = int(os.environ.pop("RANK")), int(os.environ.pop("WORLD_SIZE"))
    # The group also says that these tasks belong together, so there is nothing to warn of.
    os.environ |= {"SLURM_PROCID": str(rank), "SLURM_NTASKS": str(world_size)}
    del os.environ["LOCAL_WORLD_SIZE"]
    warnings.simplefilter("error", RuntimeWarning)
    loader = Loader(shards, batch_size=BATCH_SIZE)
    torch.distributed.init_process_group("gloo", rank=rank, world_size=world_size)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
    epochs = [[] for _ in range(EPOCHS)]
    for seen in epochs:
        for images, _ in loader:
            model(images.float()).sum().backward()
            seen.append(numbers(images))
            if len(seen) == 2:
                state = loader.state_dict()
    return {
        "epochs": epochs,
        "length": len(loader),
        "state": state,
        "threads": loader.stats()["threads"],
        "data parallel": in_a_mesh(shards, (2, 1)),
        "tensor parallel": in_a_mesh(shards, (1, 2)),
    }


def in_a_mesh(shards: str, shape: tuple[int, int]) -> list[list[int]]:
    mesh = init_device_mesh("cpu", shape, mesh_dim_names=("data", "tensor"))
    loader = Loader(shards, batch_size=BATCH_SIZE, process_group=mesh.get_group("data"))
    return [numbers(images) for images, _ in pickle.loads(pickle.dumps(loader))]


def spawned(rank: int, loader: Loader, folder: Path) -> None:
    """What `torch.multiprocessing.spawn` calls, with a copy of its caller's loader."""
    torch.distributed.init_process_group("gloo", rank=rank, world_size=2)
    epochs = [[numbers(images) for images, _ in loader] for _ in range(EPOCHS)]
    result = {"epochs": epochs, "length": len(loader), "threads": loader.stats()["threads"]}
    (folder / f"{rank}.json").write_text(json.dumps(result))
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


def with_lightning(shards: str, folder: Path) -> dict:
    from lightning.pytorch.callbacks import ModelCheckpoint

    from support.lightning_training import fit

    # Lightning's own launcher does not set them.
    del os.environ["RANK"], os.environ["LOCAL_WORLD_SIZE"]
    options = {"devices": 2, "strategy": "ddp", "max_epochs": EPOCHS}
    saving = ModelCheckpoint(folder, "{step}", every_n_train_steps=2, save_top_k=-1)
    loader = Loader(shards, batch_size=BATCH_SIZE)
    trained = fit(loader, callbacks=[saving], **options).trained
    resumed = fit(
        Loader(shards, batch_size=BATCH_SIZE), resume_from=folder / "step=2.ckpt", **options
    ).trained
    return {
        "epochs": [[batch for at, batch in trained if at == epoch] for epoch in range(EPOCHS)],
        "length": len(loader),
        "resumed": [batch for _, batch in resumed],
        "threads": loader.stats()["threads"],
        "fabric": with_fabric(shards, folder),
    }


def with_fabric(shards: str, folder: Path) -> dict:
    from lightning.fabric import Fabric

    fabric = Fabric(accelerator="cpu", devices=2, strategy="ddp")
    fabric.launch()
    model = fabric.setup(torch.nn.Linear(8, 1))
    loader = Loader(shards, batch_size=BATCH_SIZE)
    epochs = [[] for _ in range(EPOCHS)]
    for seen in epochs:
        for batch in loader:
            images, _ = fabric.to_device(batch)
            fabric.backward(model(images.float()).sum())
            seen.append(numbers(images))
            if seen is epochs[0] and len(seen) == 2:
                fabric.save(folder / "fabric.ckpt", {"loader": loader})
    fabric.load(folder / "fabric.ckpt", {"loader": loader})
    resumed = [numbers(images) for _ in range(EPOCHS) for images, _ in loader]
    return {"epochs": epochs, "length": len(loader), "resumed": resumed}


def with_accelerate(shards: str, folder: Path) -> dict:
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True)
    assert accelerator.num_processes == 2
    model, loader = accelerator.prepare(torch.nn.Linear(8, 1), Loader(shards, batch_size=BATCH_SIZE))
    accelerator.register_for_checkpointing(loader)
    epochs = [[] for _ in range(EPOCHS)]
    for seen in epochs:
        for images, _ in loader:
            accelerator.backward(model(images.to(accelerator.device).float()).sum())
            seen.append(numbers(images))
            if seen is epochs[0] and len(seen) == 2:
                accelerator.save_state(folder / "state")
    accelerator.wait_for_everyone()
    accelerator.load_state(folder / "state")
    resumed = [numbers(images) for _ in range(EPOCHS) for images, _ in loader]
    gathered = []
    for images, _ in loader:
        gathered += accelerator.gather_for_metrics(images[:, 0, 0, 0].tolist())
    return {"epochs": epochs, "length": len(loader), "resumed": resumed, "gathered": gathered}


if __name__ == "__main__":
    driver, shards, folder = sys.argv[1:]
    out = Path(folder, f"{os.environ['LOCAL_RANK']}.json")
    out.write_text(json.dumps(globals()[driver](shards, Path(folder))))
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
