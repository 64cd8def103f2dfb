"""Trains a small PyTorch model on Fashion-MNIST, from shards.

sudo apt-get install dataset-fashion-mnist
python benches/fashion_mnist.py fashion
pack fashion shards
python examples/train_torch.py shards
"""

import argparse

import torch
from torch import nn

from shardpack import transforms as T
from shardpack.torch import Loader


def accuracy(model: nn.Module, loader: Loader) -> float:
    correct = total = 0
    with torch.no_grad():
        for images, labels in loader:
            correct += int((model(images).argmax(dim=1) == labels).sum())
            total += len(labels)
    return correct / total


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small PyTorch model on Fashion-MNIST.")
    parser.add_argument("shards", help="a dataset with the splits train and test")
    parser.add_argument("--epochs", type=int, default=2)
    arguments = parser.parse_args()

    transform = [T.Normalize(mean=[0.286], std=[0.353])]
    train = Loader(arguments.shards, split="train", batch_size=128, transform=transform, mode="L")
    test = Loader(
        arguments.shards, split="test", batch_size=500, transform=transform, mode="L", shuffle=False
    )

    torch.manual_seed(0)
    # A model this small gains nothing from more threads, and the loader can use the cores.
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Flatten(), nn.Linear(28 * 28, 128), nn.ReLU(), nn.Linear(128, 10))
    optimizer = torch.optim.Adam(model.parameters())
    criterion = nn.CrossEntropyLoss()

    for epoch in range(arguments.epochs):
        for images, labels in train:
            optimizer.zero_grad()
            criterion(model(images), labels).backward()
            optimizer.step()
        print(f"epoch {epoch}: {train.stats()['verdict']}")
    print(f"test accuracy: {accuracy(model, test):.3f}")


if __name__ == "__main__":
    main()
