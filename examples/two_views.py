"""Learns without labels from two views of each image, as SimCLR does.

pack ./images shards/
python examples/two_views.py shards
"""

import argparse

import torch
from torch import nn

from shardpack import transforms as T
from shardpack.torch import Loader

TEMPERATURE = 0.2


def contrastive_loss(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """Each embedding must pick its other view out of all others in the batch."""
    embeddings = nn.functional.normalize(torch.cat([first, second]))
    similarities = (embeddings @ embeddings.T / TEMPERATURE).fill_diagonal_(-torch.inf)
    partners = torch.arange(len(embeddings), device=embeddings.device).roll(len(first))
    return nn.functional.cross_entropy(similarities, partners)


def small_encoder() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in ((3, 16), (16, 32), (32, 64)):
        layers += [nn.Conv2d(inputs, outputs, 3, stride=2), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 32))


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small encoder on two views of each image.")
    parser.add_argument("shards")
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()

    view = [
        T.RandomResizedCrop(arguments.size, scale=(0.2, 1)),
        T.RandomHorizontalFlip(),
        T.RandomApply([T.ColorJitter(0.4, 0.4, 0.4, 0.1)], p=0.8),
        T.RandomGrayscale(0.2),
        T.RandomApply([T.GaussianBlur(5)], p=0.5),
        T.Normalize(mean=0.5, std=0.25),
    ]
    loader = Loader(arguments.shards, batch_size=128, transform=T.Views(view, view))

    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    model = small_encoder().to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for epoch in range(arguments.epochs):
        total = 0.0
        for (first, second), _ in loader:
            loss = contrastive_loss(model(first.to(device)), model(second.to(device)))
            optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(loader):.3f}")


if __name__ == "__main__":
    main()
