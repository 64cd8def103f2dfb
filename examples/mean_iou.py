"""Writes predicted masks as a dataset, joins it with the ground truth by key, and prints the mean IoU.

pack VOCdevkit/VOC2012 truth
python examples/mean_iou.py truth predictions --split val --classes 21
"""

import argparse

import numpy as np
from numpy.typing import NDArray

import shardpack as sp

IGNORED = 255
CHUNK = 512


def predict(truth: sp.Dataset, location: str) -> None:
    """The model is a stand-in: it takes bright pixels for class 1."""
    with sp.Writer(location, split=truth.split, overwrite=True) as writer:
        for sample in truth:
            if "mask" in sample:
                writer.write(sample.key, {"png": sample.decode().mean(axis=2) > 127})


def confusion(true: NDArray[np.integer], predicted: NDArray[np.integer], classes: int) -> NDArray[np.int64]:
    """Counts of pixels, with a row for each true class and a column for each predicted one."""
    counts = np.bincount((true.astype(np.int32) * classes + predicted).ravel(), minlength=classes**2)
    if predicted.max() >= classes or counts[classes**2 : IGNORED * classes].any():
        raise ValueError(f"a mask has more than {classes} classes")
    return counts[: classes**2].reshape(classes, classes)


def mean_iou(counts: NDArray[np.int64]) -> float:
    """The mean over the classes that occur."""
    union = counts.sum(axis=0) + counts.sum(axis=1) - counts.diagonal()
    return float((counts.diagonal()[union > 0] / union[union > 0]).mean())


def evaluate(truth: sp.Dataset, predictions: sp.Dataset, classes: int) -> float:
    counts = np.zeros((classes, classes), np.int64)
    for start in range(0, len(truth), CHUNK):
        samples = [sample for sample in truth[start : start + CHUNK] if "mask" in sample]
        # `take` fetches them together, and raises KeyError if one has no prediction.
        predicted = predictions.take([sample.key for sample in samples])
        for sample, prediction in zip(samples, predicted, strict=True):
            counts += confusion(sample.decode("mask"), prediction.decode("png"), classes)
    return mean_iou(counts)


def main() -> None:
    parser = argparse.ArgumentParser(description="Predict masks, and compute their mean IoU.")
    parser.add_argument("truth", help="a dataset with a field mask")
    parser.add_argument("predictions", help="where to write the predictions")
    parser.add_argument("--split")
    parser.add_argument("--classes", type=int, default=2)
    arguments = parser.parse_args()

    truth = sp.open(arguments.truth, arguments.split)
    predict(truth, arguments.predictions)
    print(f"mean IoU: {evaluate(truth, sp.open(arguments.predictions, truth.split), arguments.classes):.4f}")


if __name__ == "__main__":
    main()
