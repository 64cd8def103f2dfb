"""Fine-tunes a timm model with timm's own recipe, which the loader runs natively.

pip install timm
pack ./images shards/
python examples/finetune_timm.py shards --val val
"""

import argparse

import timm
import torch
from timm.data import Mixup, create_transform, resolve_model_data_config

import shardpack as sp
from shardpack.torch import Loader


def main() -> None:
    parser = argparse.ArgumentParser(description="Fine-tune a timm model.")
    parser.add_argument("shards", help="a labelled dataset")
    parser.add_argument("--val", default="val", help="the split to evaluate on")
    parser.add_argument("--model", default="resnet18.a1_in1k")
    parser.add_argument("--from-scratch", action="store_true", help="download no weights")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = timm.create_model(arguments.model, pretrained=not arguments.from_scratch)
    settings = resolve_model_data_config(model) | {"input_size": arguments.size}
    classes = len(sp.open(arguments.shards).classes)
    model.reset_classifier(classes)
    model.to(device)

    augment = create_transform(
        **settings, is_training=True, scale=(0.4, 1), auto_augment="rand-m7-mstd0.5-inc1", re_prob=0.25
    )
    mixup = Mixup(mixup_alpha=0.2, cutmix_alpha=1.0, prob=0.5, num_classes=classes)
    train = Loader(
        arguments.shards, 64, split="train", transform=augment, batch_transform=mixup, pin_memory=True
    )
    val = Loader(
        arguments.shards, 256, split=arguments.val, transform=create_transform(**settings), shuffle=False
    )

    criterion = torch.nn.CrossEntropyLoss()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, total_steps=arguments.epochs * len(train))
    for epoch in range(arguments.epochs):
        model.train()
        for images, labels in train:
            optimizer.zero_grad()
            logits = model(images.to(device, non_blocking=True))
            criterion(logits, labels.to(device)).backward()
            optimizer.step()
            schedule.step()
        model.eval()
        with torch.no_grad():
            right = sum(
                int((model(images.to(device)).argmax(1).cpu() == labels).sum()) for images, labels in val
            )
        print(f"epoch {epoch}: accuracy {right / len(val.dataset):.3f}")
    print(train.explain())


if __name__ == "__main__":
    main()
