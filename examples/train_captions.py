"""Learns to match images with their captions, as CLIP does.

pack ./captioned shards/
python examples/train_captions.py shards
"""

import argparse
import re
import zlib

import torch
from torch import nn

from shardpack import transforms as T
from shardpack.torch import Loader

TEMPERATURE = 0.1
VOCABULARY = 4096
WORDS = 32
PADDING = 0
WIDTH = 32


def tokenize(captions: list[str]) -> torch.Tensor:
    """Numbers each word by its hash, which needs no vocabulary file."""
    tokens = torch.full((len(captions), WORDS), PADDING)
    for row, caption in enumerate(captions):
        words = re.findall(r"\w+", caption.lower())[:WORDS]
        numbers = [1 + zlib.crc32(word.encode()) % VOCABULARY for word in words]
        tokens[row, : len(numbers)] = torch.tensor(numbers)
    return tokens


class SmallClip(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs in ((3, 16), (16, 32), (32, 64)):
            layers += [nn.Conv2d(inputs, outputs, 3, stride=2), nn.BatchNorm2d(outputs), nn.ReLU()]
        self.vision = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, WIDTH))
        self.text = nn.Sequential(
            nn.EmbeddingBag(1 + VOCABULARY, 64, padding_idx=PADDING), nn.Linear(64, WIDTH)
        )

    def forward(self, images: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        """The loss: each image must pick its caption out of the batch, and each caption its image."""
        seen = nn.functional.normalize(self.vision(images))
        read = nn.functional.normalize(self.text(tokens))
        similarities = seen @ read.T / TEMPERATURE
        partners = torch.arange(len(images), device=images.device)
        by_image = nn.functional.cross_entropy(similarities, partners)
        by_caption = nn.functional.cross_entropy(similarities.T, partners)
        return (by_image + by_caption) / 2


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small model to match images with captions.")
    parser.add_argument("shards", help="a dataset with a field txt")
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()

    recipe = [T.RandomResizedCrop(arguments.size, scale=(0.9, 1)), T.Normalize(mean=0.5, std=0.25)]
    loader = Loader(arguments.shards, 64, transform=recipe, fields=["txt"], output=("images", "txt"))

    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    model = SmallClip().to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for epoch in range(arguments.epochs):
        total = 0.0
        for images, captions in loader:
            loss = model(images.to(device), tokenize(captions).to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(loader):.3f}")


if __name__ == "__main__":
    main()
