"""Shards for PyTorch: `ImageFolder` goes into a `DataLoader`, and `Loader` replaces one."""

import functools
import json
import operator
import os
import warnings
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, NoReturn, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from shardpack import _api, _checks, _lightning, _loader, _native, _output, _pillow
from shardpack._errors import CorruptDataError, UsageError
from shardpack._extras import needing
from shardpack._location import Location
from shardpack._native import Batch, Dataset, Mix, Sample
from shardpack._recipes import batches, forms, recipe
from shardpack._recipes.host import SampleHost
from shardpack.transforms import Transform

with needing("torch", {"torch", "PIL"}, "shardpack.torch needs PyTorch and Pillow"):
    import torch
    from PIL import Image

    from shardpack._torch_batch import TensorBatch, target

__all__ = ["ImageFolder", "Loader"]


class ImageFolder(torch.utils.data.Dataset[tuple[Any, Any]]):
    """torchvision's `ImageFolder`, read from shards: the same samples, in the same order.

    An item is an RGB PIL image and its label, or what the transforms make of them. Reading uses only two
    arrays of integers, so forked workers share its memory, and it pickles at a size that does not depend on
    the number of samples.

    Args:
        location: A dataset's location, or a dataset or view that is already open.
        root: torchvision's name for `location`.
        native: Decodes and transforms as `Loader` does, but in the `DataLoader`'s own processes. That suits a
            recipe whose Python steps keep `Loader`'s threads waiting for the GIL. The draws come from
            PyTorch's generator. A recipe with steps from `shardpack.transforms` gives tensors of (C, H, W).

    Raises:
        CorruptDataError: On reading an image that is damaged or will not decode.
    """

    _program: "_NativeProgram | None" = None

    def __init__(
        self,
        location: Location | Dataset | None = None,
        transform: Any = None,
        target_transform: Callable[[Any], Any] | None = None,
        split: str | None = None,
        *,
        root: Location | None = None,
        native: bool = False,
    ) -> None:
        given = [value for value in (location, root) if value is not None]
        if len(given) != 1:
            raise TypeError("ImageFolder takes one location, as its first argument or as root=")
        self.root = given[0]
        self.transform = transform
        self.target_transform = target_transform
        self._dataset = _opened(self.root, split)
        self.classes = list(self._dataset.classes)
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}
        self._indices, self._labels = _folder_order(self._dataset)
        self._chosen_by_user = False
        self._program = _NativeProgram(transform) if native else None
        if not native and isinstance(transform, Transform | list) and not callable(transform):
            raise UsageError(
                "a list, or a step from shardpack.transforms, needs ImageFolder(..., native=True)"
            )

    @functools.cached_property
    def targets(self) -> list[int]:
        """Each sample's label, or -1 for none. As in torchvision, changing it does not change the items."""
        labels: list[int] = self._labels.tolist()
        return labels

    @property
    def samples(self) -> list[tuple[str, int]]:
        """Each sample's path below the packed folder, and its label.

        Assign a new list of such pairs to filter, reorder or relabel the items.
        """
        return self._samples

    @samples.setter
    def samples(self, samples: Iterable[tuple[str, int]]) -> None:
        index_of = {os.fsdecode(path): index for index, path in enumerate(self._dataset._source_paths())}
        samples = list(samples)
        for path, _ in samples:
            if path not in index_of:
                raise UsageError(f"{path!r} is not the source path of a sample in {self._dataset!r}")
        labels = np.array([operator.index(label) for _, label in samples], np.int64)
        self._indices = np.array([index_of[path] for path, _ in samples], np.int64)
        self._labels = labels
        self._chosen_by_user = True
        for stale in ("_samples", "targets"):
            vars(self).pop(stale, None)

    imgs = samples

    @functools.cached_property
    def _samples(self) -> list[tuple[str, int]]:
        paths = self._dataset._source_paths()
        ordered = (os.fsdecode(paths[index]) for index in self._indices.tolist())
        return _SampleList(zip(ordered, self._labels.tolist(), strict=True))

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: SupportsIndex) -> tuple[Any, Any]:
        position = operator.index(index)
        return self._items([self._dataset[self._indices[position]]], [int(self._labels[position])])[0]

    def __getitems__(self, indices: Iterable[SupportsIndex]) -> list[tuple[Any, Any]]:
        """Reads a batch together. A `DataLoader` calls this in place of `__getitem__`."""
        positions = [operator.index(index) for index in indices]
        # A subclass that changes the items must not be passed over.
        if type(self).__getitem__ is not ImageFolder.__getitem__:
            return [self[position] for position in positions]
        samples = self._dataset.take(self._indices[positions])
        return self._items(samples, self._labels[positions].tolist())

    def _items(self, samples: list[Sample], labels: list[int]) -> list[tuple[Any, Any]]:
        if self._program is not None:
            self._program.follow(self.transform, thoroughly=len(samples) > 1)
        return list(map(self._item, samples, labels))

    def _item(self, sample: Sample, label: int) -> tuple[Any, Any]:
        if self._program is not None:
            image = self._program.run(sample)
        elif self.transform is not None:
            image = self.transform(_decode(sample))
        else:
            image = _decode(sample)
        if self.target_transform is not None:
            return image, self.target_transform(label)
        return image, label

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self).copy()
        state.pop("_samples", None)
        if "targets" in state and np.array_equal(state["targets"], self._labels):
            del state["targets"]
        if not self._chosen_by_user:
            del state["_indices"], state["_labels"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if not self._chosen_by_user:
            self._indices, self._labels = _folder_order(self._dataset)

    def __repr__(self) -> str:
        # `root` may hold a signature or a password, which the dataset leaves out.
        return f"<{type(self).__name__} of {len(self)} images from {self._dataset!r}>"


class _NativeProgram:
    """Runs a transform on one sample at a time, on the calling thread."""

    def __init__(self, transform: Any) -> None:
        self._read(transform)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._transform,)

    def follow(self, transform: Any, *, thoroughly: bool) -> None:
        """Takes on a transform that has been replaced or changed.

        Looking into it can take as long as a sample does, so that is done for a batch and in a new worker.
        """
        if thoroughly or transform is not self._transform or os.getpid() != self._process:
            self._read(transform)

    def _read(self, transform: Any) -> None:
        latest = recipe.read(transform)
        self._native = _native.Program(json.dumps(latest.description))
        self._transform = transform
        self._recipe = latest
        self._process = os.getpid()

    def run(self, sample: Sample) -> Any:
        # Each worker has a seed of its own for PyTorch's generator, and another in each epoch.
        seed = int(torch.randint(2**63 - 1, (), device="cpu"))
        views = self._native.run(sample, seed, SampleHost(self._recipe, on_own_threads=False))
        images = [image if form is None else self._as_object(image, form) for image, form in views]
        return images if self._native.has_views else images[0]

    def _as_object(self, channels_first: NDArray[Any], form: str) -> Any:
        frame = forms.Frame(channels_first.transpose(1, 2, 0), form)
        if self._recipe.has_own_steps and not frame.is_tensor:
            frame = frame._replace(form="tensor")
        return forms.to_object(frame)


class _SampleList(list[tuple[str, int]]):
    """Refuses changes in place, which the dataset would not see. Its copies are plain lists."""

    def _refuse(self, *args: Any, **keywords: Any) -> NoReturn:
        raise TypeError("samples cannot be changed in place: assign a new list to dataset.samples")

    append = extend = insert = remove = pop = clear = sort = reverse = _refuse
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def _folder_order(dataset: Dataset) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The indices and labels of the samples as torchvision lists them: by class, folder, then file name."""
    # A NUL sorts first, which puts a folder's own files before those of any folder with a longer path.
    names = [os.fsdecode(b"\0".join(path.rpartition(b"/")[::2])) for path in dataset._source_paths()]
    by_name = np.array(sorted(range(len(names)), key=names.__getitem__), np.int64)
    labels = dataset.labels
    indices = by_name[np.argsort(labels[by_name], kind="stable")]
    return indices, labels[indices]


def _decode(sample: Sample) -> Image.Image:
    content = sample.image
    try:
        stored = _pillow.open_image(content)
        image = stored.convert("RGB")
    except MemoryError:
        raise
    # Pillow's decoders report bad data with many types, from SyntaxError to struct.error.
    except Exception as error:
        raise CorruptDataError(f"{sample._describe()}: Pillow cannot decode the image: {error}") from error
    if _pillow.has_wide_greys(stored):
        message = 'greys of 16 bits or more are clipped to 8; a Loader with mode="F" keeps their values'
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    return image


def _opened(source: Location | Dataset, split: str | None) -> Dataset:
    if not isinstance(source, Dataset):
        return _api.open(source, split)
    if split not in (None, source.split):
        raise UsageError(f"split={split!r} was given with a dataset that is open on {source.split!r}")
    return source


class Loader(_loader.Loader):
    """`shardpack.Loader`, yielding `(images, labels)` as tensors that share the batch's memory.

    With `objects=`, a list of torchvision's targets takes the place of the labels. `masks=` adds a dictionary
    of tensors, and `fields=` another. `output=` chooses other columns.

    It splits the data among the ranks itself. It is no `DataLoader`, so Lightning and Accelerate do not split
    it again.

    Args:
        dataset: A dataset, a view, a mix or a location.
        transform: As for `shardpack.Loader`. Without one, images keep their own size.
        split: The split to open, if `dataset` is a location.
        channels_last: Keeps the shape (B, C, H, W), but in the memory format `torch.channels_last`.
        pin_memory: Copies each batch to page-locked memory on the loader's threads, if there is a GPU.
        first_label: The label of the first class of objects. torchvision's detectors keep 0 for background.
        **options: The other arguments of `shardpack.Loader`.
    """

    _yields_tensors = True
    _first_label = 0
    _given_batch_sampler: Any = None

    def __init__(
        self,
        dataset: Location | Dataset | Mix,
        batch_size: int = 1,
        *,
        transform: _loader.Steps | None = None,
        split: str | None = None,
        channels_last: bool = False,
        pin_memory: bool = False,
        first_label: int = 0,
        **options: Any,
    ) -> None:
        self._channels_first = not channels_last
        self.pin_memory = pin_memory
        transform = [] if transform is None else transform
        self._first_label = _checks.whole_number("first_label", first_label, minimum=0, bits=32)
        if isinstance(dataset, Mix) and split is not None:
            raise UsageError(f"split={split!r} was given with a mix: open its datasets on that split")
        data = dataset if isinstance(dataset, Mix) else _opened(dataset, split)
        super().__init__(data, batch_size=batch_size, transform=transform, **options)

    @property
    def sampler(self) -> "_Sampler":
        """Offers `sampler.set_epoch(n)`, which Lightning and loops written for a `DataLoader` call."""
        is_sequential = self._settings["shuffle"] == "none" and self._weights is None and not self._sampling
        return _SequentialSampler(self) if is_sequential else _Sampler(self)

    @property
    def batch_sampler(self) -> Any:
        """Offers `batch_sampler.batch_size`, which Lightning passes on to DeepSpeed."""
        if self._given_batch_sampler is not None:
            return self._given_batch_sampler
        return _BatchSampler(self.sampler, self.batch_size, self._settings["drop_last"])

    @batch_sampler.setter
    def batch_sampler(self, batch_sampler: Any) -> None:
        self._given_batch_sampler = batch_sampler

    def __len__(self) -> int:
        """The batches of a whole epoch, even if the next pass resumes in the middle of one.

        Lightning and learning-rate schedules ask once, and use the answer for every epoch.
        """
        return self._batches_per_epoch()

    def __repr__(self) -> str:
        return super().__repr__().replace("shardpack.Loader", "shardpack.torch.Loader", 1)

    def _shape(self, batch: Batch) -> Any:
        tensors = TensorBatch(batch, self._layout)
        if callable(self._output):
            return self._output(tensors)

        def column(name: str) -> Any:
            if name == "objects":
                return batches.map_leaves(lambda objects: target(objects, self._first_label), batch.objects)
            return _output.column(tensors, name)

        if self._output is not None:
            return _output.shape(self._output, column)
        dictionaries = [each for each in (tensors.masks, tensors.fields) if each]
        return tensors.images, column("objects" if self._has_objects else "labels"), *dictionaries

    def _pinning(self) -> Callable[[Any], Any] | None:
        if not self.pin_memory:
            return None
        available = (module for module in (torch.cuda, torch.xpu) if module.is_available())
        if (module := next(available, None)) is None:
            return None
        # Each thread has a current device of its own, and pinning makes a context on that one.
        device = module.current_device() if module.is_initialized() else None

        def pin(value: Any) -> Any:
            if device is not None:
                module.set_device(device)
            return value.pin_memory() if isinstance(value, torch.Tensor) and value.is_cpu else value

        return pin


class _Sampler:
    """The one part of a `DistributedSampler` that a training loop calls."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def set_epoch(self, epoch: int) -> None:
        if (state := _lightning.undelivered_state(self._loader)) is not None:
            self._loader.load_state_dict(state)
        self._loader.set_epoch(epoch)


class _SequentialSampler(_Sampler, torch.utils.data.SequentialSampler):
    """Tells Lightning by its type that every epoch has the same order, as `overfit_batches` needs."""

    def __init__(self, loader: Loader) -> None:
        super().__init__(loader)
        self.data_source = loader.dataset


class _BatchSampler(NamedTuple):
    """The attributes of PyTorch's `BatchSampler`."""

    sampler: _Sampler
    batch_size: int
    drop_last: bool
