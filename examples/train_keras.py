"""Trains a small Keras model on Fashion-MNIST, from shards.

sudo apt-get install dataset-fashion-mnist
python benches/fashion_mnist.py fashion
pack fashion shards
python examples/train_keras.py shards
"""

import argparse

import keras

import shardpack as sp
from shardpack import transforms as T
from shardpack.tensorflow import dataset


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small Keras model on Fashion-MNIST.")
    parser.add_argument("shards", help="a dataset with the splits train and test")
    parser.add_argument("--epochs", type=int, default=2)
    arguments = parser.parse_args()

    # The images have this size already. Saying so gives TensorFlow their shape before it has seen one.
    transform = [T.CenterCrop(28), T.Normalize(mean=[0.286], std=[0.353])]
    train = sp.Loader(sp.open(arguments.shards, "train"), batch_size=128, transform=transform, mode="L")
    test = sp.Loader(
        sp.open(arguments.shards, "test"), batch_size=500, transform=transform, mode="L", shuffle=False
    )

    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [keras.layers.Flatten(), keras.layers.Dense(128, activation="relu"), keras.layers.Dense(10)]
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer="adam", loss=loss, metrics=["accuracy"])

    model.fit(dataset(train), epochs=arguments.epochs, shuffle=False, verbose=2)
    print(train.stats()["verdict"])
    _, accuracy = model.evaluate(dataset(test), verbose=0)
    print(f"test accuracy: {accuracy:.3f}")


if __name__ == "__main__":
    main()
