"""The training loader."""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from shardpack import _api, _checks, _native, _output
from shardpack._errors import UsageError
from shardpack._keywords import suggesting
from shardpack._location import Location
from shardpack._native import Batch, Dataset, Mix
from shardpack._output import Output
from shardpack._ranks import find_ranks, publish_local_world_size, ranks_in, warn_of_unsplit_tasks
from shardpack._recipes import batches, recipe
from shardpack._recipes.batch_host import BatchHost
from shardpack._recipes.batches import Layout
from shardpack._recipes.recipe import Recipe, Step
from shardpack._recipes.report import Costs
from shardpack._samplers import Sampling
from shardpack.transforms import Transform

if TYPE_CHECKING:
    from PIL.Image import Image

Steps = Transform | Callable[..., Any] | Sequence[Any]

# By their names in the native loader and in checkpoints.
_SHUFFLES = {True: "blocks", False: "none", "blocks": "forced_blocks", "full": "full"}


class Loader:
    """Batches of a dataset, read, decoded and transformed on native threads. Each pass is the next epoch.

    Each sample comes once across the ranks, and every rank gets the same number of batches.

    A copy, pickled or not, has the original's state and the same next pass, and goes its own way from there.

    Args:
        dataset: What `shardpack.open` gives, a view of it, a `shardpack.mix`, or a location to open.
        batch_size: Samples in a batch of one rank. An epoch's last two batches may be shorter.
        transform: A step or a list of them: from `shardpack.transforms`, torchvision, timm, open_clip,
            Hugging Face or Albumentations, or any callable. `steps` says which run natively. With None
            nothing is decoded.
        batch_transform: `MixUp` and `CutMix`, ours or torchvision's, timm's `Mixup`, or a callable that gets
            and returns `(images, labels)`. A list or a container may hold several.
        shuffle: True mixes blocks that can be read in large requests, "full" mixes single samples.
            True gives the full shuffle to shards that `pack` did not mix, such as another program's.
            "blocks" takes your word that those are in a random order, and keeps their reads large.
        seed: Chooses the order and the random transforms. It must be the same on every rank.
        rank, world_size: By default those of `torch.distributed` if it was started, else RANK and WORLD_SIZE.
            Tasks of Slurm or MPI share an epoch only if there is a world size, and then know their rank.
        process_group: The data-parallel group of `torch.distributed`, in place of `rank` and `world_size`.
            Processes that have the same rank in their groups get the same batches.
        drop_last: Leave out the samples that do not fill a batch on every rank.
        threads: How many threads decode; by default one for each core, divided among this machine's ranks.
        weights: One number for each sample. An epoch then draws `len(dataset)` samples with replacement.
        on_error: "substitute" puts another sample in place of one that is damaged or will not decode.
        mode: "L" gives one channel. "F" gives one of float32 with the values that the files store, for images
            of 16 bits or more.
        exif: Turn images upright as their EXIF orientation says.
        masks: Fields such as "mask", which follow each step that moves pixels, by nearest neighbour.
        mask_fill: What masks show where a step brings in pixels from outside, such as 255 for "ignore".
        target: A member of each sample's JSON, whose number takes the place of the label.
        objects: True gives each sample's boxes and classes, moved with its pixels. A list of "masks" or
            "keypoints" adds those.
        fields: Fields such as "txt" or "npy", as `sample.decode` gives them.
        stack: False gives a list of images, which may then differ in size.
        pad_to: Pads a batch's images at the bottom and right, to a multiple of this.
        output: Yields these columns, as a tuple or a dict, or else what this callable makes of the batch.
        buckets: Pairs of a height and a width. An image is resized and cropped to the one nearest to its
            shape, and each batch has one of them.
        sampler: Any iterable of indices, in place of `shuffle`. It is not split among the ranks.
        batch_sampler: Any iterable of lists of indices, in place of `sampler` and `batch_size`.
        pixel_cache: Memory in which to keep decoded images and masks, such as "20GB" or a number of bytes.
            Later epochs then only crop and augment, with the same results. The first samples that fit stay.
            Each rank has its own, and a copy or a checkpoint holds none of it.
    """

    _BLOCK_BYTES: int | None = None
    _WINDOW_BYTES: int | None = None
    _channels_first = False
    _yields_tensors = False
    # A loader that an earlier release has pickled lacks these.
    _output: Output | None = None
    _sampling: Sampling | None = None
    # The epoch of the next pass, once a pass has begun. The state then says only how far that one has come.
    _next_epoch: int | None = None
    # The state of the loader that this is a copy of, until this one moves.
    _copied_state: str | None = None

    @suggesting
    def __init__(
        self,
        dataset: Dataset | Mix | Location,
        batch_size: int = 1,
        *,
        transform: Steps | None = None,
        batch_transform: Steps | None = None,
        shuffle: bool | Literal["blocks", "full"] = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        process_group: Any = None,
        drop_last: bool = False,
        threads: int | None = None,
        weights: ArrayLike | None = None,
        on_error: Literal["raise", "substitute"] = "raise",
        mode: Literal["RGB", "L", "F"] = "RGB",
        exif: bool = False,
        masks: Sequence[str] | str = (),
        mask_fill: int = 0,
        target: str | None = None,
        objects: bool | Sequence[str] | str = False,
        fields: Sequence[str] | str = (),
        stack: bool = True,
        pad_to: int | None = None,
        output: Output | None = None,
        buckets: Iterable[tuple[int, int]] | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        pixel_cache: int | str | None = None,
    ) -> None:
        if isinstance(dataset, str | os.PathLike):
            dataset = _api.open(dataset)
        if not isinstance(dataset, Dataset | Mix):
            raise TypeError(
                f"a Loader takes a location or what shardpack.open() gives, not {type(dataset).__name__}"
            )
        self.dataset = dataset
        self.batch_size = _checks.whole_number("batch_size", batch_size, minimum=1)
        if process_group is not None and (rank, world_size) != (None, None):
            raise UsageError("process_group gives the rank and the world size: pass either it or them")
        self._given_ranks = (rank, world_size) if process_group is None else ranks_in(process_group)
        self._weights = None if weights is None else np.array(weights, dtype=np.float64)
        if self._weights is not None and self._weights.ndim != 1:
            raise UsageError(
                f"weights must be one number for each sample, not of shape {self._weights.shape}"
            )
        self._masks = _checks.names(masks)
        self._sampling = Sampling.of(sampler, batch_sampler, self.batch_size, bool(drop_last))
        # A list that is changed afterwards, as for another loader, must not change this one.
        self._transform = list(transform) if isinstance(transform, list) else transform
        self._batch_transform = (
            list(batch_transform) if isinstance(batch_transform, list) else batch_transform
        )
        self._settings: dict[str, Any] = {
            "batch_size": self._sampling.usual_batch_size if self._sampling else self.batch_size,
            "shuffle": _checks.choice("shuffle", shuffle, _SHUFFLES),
            "seed": _checks.whole_number("seed", seed, minimum=0),
            "drop_last": bool(drop_last),
            "threads": None if threads is None else _checks.whole_number("threads", threads, minimum=1),
            "on_error": _checks.choice("on_error", on_error, {"raise": "raise", "substitute": "substitute"}),
            "grey": _checks.choice("mode", mode, {"RGB": False, "L": True, "F": True}),
            "floats": mode == "F",
            "exif": bool(exif),
            "masks": self._masks,
            "mask_fill": _checks.whole_number("mask_fill", mask_fill, minimum=0, bits=16),
            "target": target,
            "channels_first": self._channels_first,
            "block_bytes": self._BLOCK_BYTES,
            "window_bytes": self._WINDOW_BYTES,
            "objects": _checks.object_parts(objects),
            "fields": _checks.names(fields),
            "stacking": _checks.stacking(stack, pad_to),
            "buckets": _checks.buckets(buckets),
            "sampler": self._sampling and self._sampling.kind,
            "pixel_cache": _checks.size_in_bytes("pixel_cache", pixel_cache),
        }
        self._output = output
        if output is not None:
            self._check_output(output)
        self._connect(find_ranks(*self._given_ranks, for_now=True))

    def __iter__(self) -> Iterator[Any]:
        """The next epoch's batches: each a `Batch`, or what `output` makes of it."""
        return self._pass(self._shape)

    def _shape(self, batch: Batch) -> Any:
        return batch if self._output is None else _output.apply(self._output, batch)

    def _pass(self, shape: Callable[[Batch], Any]) -> Iterator[Any]:
        # As a generator this starts nothing before the first batch is asked for: Lightning makes its
        # iterator first, and sets the epoch afterwards.
        if self._sampling is None:
            warn_of_unsplit_tasks(world_size=self._given_ranks[1])
        self._share_machine()
        self._follow_changes()
        indices = self._sampling.batches(*self._native.next_start()) if self._sampling else None
        running = self._ranked().start(self._host(self._recipes, pin=self._pinning()), indices)
        self._next_epoch = self._copied_state = None
        for number, batch in enumerate(running):
            if number == 0:
                self._next_epoch = (json.loads(self._state())["epoch"] + 1) % 2**64
            for problem in batch._substitutions:
                warnings.warn(f"another sample takes the place of {problem}", RuntimeWarning, stacklevel=2)
            yield shape(batch)

    def __len__(self) -> int:
        """How many batches a pass yields. After `load_state_dict`, those left of the resumed epoch."""
        if self._sampling is not None:
            _, position = self._native.next_start()
            return self._sampling.count(position)
        return self._ranked().batches()

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch of the next pass. A loaded state is kept if it is in that epoch."""
        epoch = _checks.whole_number("epoch", epoch, minimum=0)
        self._native.set_epoch(epoch)
        self._copied_state = None
        if self._next_epoch is not None:
            self._next_epoch = epoch

    def state_dict(self) -> dict[str, Any]:
        """Where the loader stands, as small plain JSON that is the same on every rank."""
        state: dict[str, Any] = json.loads(self._state())
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from a state, with any batch size and number of ranks.

        With `buckets`, `batch_size × ranks` must be the same. A sampler is run again, and the items that
        were handed out are passed over.

        Raises:
            UsageError: The state is from another dataset, view, seed or kind of order.
        """
        if not isinstance(state, Mapping):
            raise UsageError(
                f"this is not a loader's state: state_dict() gives a dict, not a {type(state).__name__}"
            )
        text = json.dumps(dict(state), default=repr)
        if self._settings.get("buckets"):
            self._ranked().check_resumable(text)
        self._native.load_state(text)
        self._next_epoch = self._copied_state = None

    def stats(self) -> dict[str, Any]:
        """Where the time went: waiting for storage, waiting for decoding, or in your own step.

        `stats()["verdict"]` says it in one line. `"steps"` has what each step has cost, and `"gil_bound"`
        says whether Python steps keep the threads waiting for each other. `"damaged"`, `"clipped"` and
        `"decoded_by_pillow"` count such images. `"pixel_cache_hits"` counts the samples that the cache has
        served, and `"pixel_cache_samples"` and `"pixel_cache_bytes"` say what it holds.
        `"entry_point_bytes"` is the memory of the entry points into JPEGs that the loader has learned.
        """
        return self._costs().add_to(json.loads(self._native.stats()))

    @property
    def steps(self) -> list[Step]:
        """Each step of `transform` and then of `batch_transform`, without containers such as `Compose`.

        A step has a `name`, says whether it is `native`, and if it is not, gives the `reason`.
        """
        return [entry.step for each in self._recipes for entry in each.entries]

    def explain(self) -> str:
        """`steps` as a table, with each one's share of the threads' time once batches have run."""
        if self._transform is None:
            return self._costs().table(decodes=False)
        return self._costs().table(decodes=True, expects_pillow=self._native.expects_pillow())

    def preview(self, path: str | os.PathLike[str] | None = None, count: int = 16) -> "Image":
        """Draws the next pass's first `count` samples as they are augmented, with their annotations.

        It uses up no batch. Batch steps that run in Python are left out.

        Returns:
            A Pillow image, which a notebook shows. With `path` it is saved there too.
        """
        from shardpack import _preview

        if self._transform is None:
            raise UsageError("the loader has transform=None, so it decodes no images: give it one, or []")
        batch = self._peek(_checks.whole_number("count", count, minimum=1, bits=10), is_preview=True)
        images = Layout(self._channels_first).to_arrays(batch.images)
        if self._channels_first:
            images = batches.map_leaves(_channels_last, images)
        captions = _preview.captions(batch.labels, self.dataset.classes, batch.keys)
        masks = list(batch.masks.values())
        fill = self._settings["mask_fill"]
        classes = () if batch.objects is None else self.dataset.object_classes
        page = _preview.draw(
            images,
            masks,
            captions,
            self._recipes[0].description,
            fill,
            objects=batch.objects,
            object_classes=classes,
        )
        if path is not None:
            _preview.save(page, path)
        return page

    def __repr__(self) -> str:
        state = self.state_dict()
        place = f"epoch {state['epoch']}, {state['position']} samples in"
        return f"<shardpack.Loader of {self.dataset!r}, batches of {self.batch_size}, {place}>"

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_native": self._state(), "_recipes": None}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        self.__dict__.update(attributes if "_transform" in attributes else _from_version_1(attributes))
        self._reconnect(attributes["_native"])

    def _state(self) -> str:
        return self._copied_state or self._native.state()

    def _reconnect(self, state: str) -> None:
        """Makes a new native loader that stands where the old one, whose state this is, stood."""
        # A spawned process may not know its rank yet. Each pass asks for it.
        self._connect(ranks=(0, 1))
        start = json.loads(state)
        if self._next_epoch is not None:
            start |= {"epoch": self._next_epoch, "position": 0}
            start.pop("step_samples", None)
        self._native.load_state(json.dumps(start))
        self._copied_state = state

    def _share_machine(self) -> None:
        """The number of threads is fixed in the native loader, which may be older than the other ranks."""
        publish_local_world_size()
        if self._settings["threads"] is None and self._local_ranks != os.environ.get("LOCAL_WORLD_SIZE"):
            self._reconnect(self._state())

    def _connect(self, ranks: tuple[int, int]) -> None:
        self._local_ranks = os.environ.get("LOCAL_WORLD_SIZE")
        self._recipes = self._read_recipes()
        transforms = self._described(self._recipes)
        settings = json.dumps(self._settings)
        self._native = _native.Loader(self.dataset, settings, transforms, self._weights, ranks)

    def _read_recipes(self) -> tuple[Recipe, Recipe]:
        mask_fill = self._settings["mask_fill"] if self._masks else None
        for_samples = recipe.read(self._transform, mask_fill=mask_fill, has_objects=self._has_objects)
        for_batches = recipe.read(self._batch_transform, for_batch=True)
        return for_samples, for_batches

    def _described(self, recipes: tuple[Recipe, Recipe]) -> str:
        for_samples, for_batches = recipes
        sample_steps = None if self._transform is None else for_samples.description
        return json.dumps([sample_steps, for_batches.description])

    def _follow_changes(self) -> None:
        """Training loops change their objects between epochs, as with timm's `mixup_enabled`."""
        recipes = self._read_recipes()
        if not all(map(Recipe.is_same_as, recipes, self._recipes)):
            self._native.set_transforms(self._described(recipes))
            self._recipes = recipes

    @property
    def _has_objects(self) -> bool:
        return self._settings.get("objects") is not None

    @property
    def _layout(self) -> Layout:
        return Layout(self._channels_first, is_stacked=self._settings.get("stacking") != "list")

    def _check_output(self, output: Output) -> None:
        fields = self._settings.get("fields", [])
        _output.check(output, masks=self._masks, fields=fields, has_objects=self._has_objects)

    def _host(self, recipes: tuple[Recipe, Recipe], **options: Any) -> BatchHost:
        return BatchHost(
            recipes[0],
            batch_recipe=recipes[1],
            layout=self._layout,
            mixed_classes=self._native.mixed_classes(),
            as_tensors=self._yields_tensors,
            **options,
        )

    def _pinning(self) -> Callable[[Any], Any] | None:
        """What copies a tensor to page-locked memory, if batches are to be."""
        return None

    def _peek(self, samples: int, *, is_preview: bool = False) -> Batch:
        """A batch of the next pass's first samples, which counts in neither the state nor the times."""
        self._follow_changes()
        host = self._host(self._read_recipes(), skips_batch_steps=is_preview)
        return self._native.peek(samples, is_preview, host)

    def _costs(self) -> Costs:
        return Costs.of(*self._recipes, self._native.times())

    def _ranked(self) -> _native.Loader:
        # Frameworks start the process group after the loader was made.
        self._native.set_ranks(find_ranks(*self._given_ranks))
        return self._native

    def _batches_per_epoch(self) -> int:
        return self._sampling.count(0) if self._sampling else self._ranked().batches_per_epoch()


def _from_version_1(attributes: dict[str, Any]) -> dict[str, Any]:
    """A loader that version 1 has pickled holds only the descriptions of its steps."""
    settings = attributes["_settings"] | {"mask_fill": 0}
    described = settings.pop("transform")
    steps = None if described is None else [Transform(**step) for step in described]
    return attributes | {"_settings": settings, "_transform": steps, "_batch_transform": None}


def _channels_last(images: Any) -> Any:
    if isinstance(images, np.ndarray) and images.ndim >= 4:
        return np.moveaxis(images, -3, -1)
    return images
