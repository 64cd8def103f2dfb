"""What the native code calls for a sample's Python steps, on the loader's threads."""

import ctypes
import functools
import sys
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardpack import _native
from shardpack._errors import UsageError
from shardpack._recipes import forms
from shardpack._recipes.forms import Frame
from shardpack._recipes.python_steps import PythonStep, python_step
from shardpack._recipes.recipe import Recipe, Run
from shardpack._recipes.targets import Masks, StepObjects, Targets

_thread = threading.local()


@dataclass
class SampleHost:
    """Runs a recipe's Python steps on single samples."""

    recipe: Recipe
    on_own_threads: bool = True
    """Whether the threads that call it are the loader's."""

    def run_step(
        self,
        place: int,
        seed: int,
        array: NDArray[Any],
        form: str,
        masks: Masks,
        objects: tuple[_native.Objects, bool] | None,
        waited: float,
    ) -> tuple[Any, str | None, bool, Masks, StepObjects | None]:
        """Returns the image, its form, whether its channels are first, its masks and its objects.

        The form is None for a result that is no image.
        """
        if self.on_own_threads:
            keep_torch_to_this_thread()
        run = self.recipe.runs[place]
        run.calls += 1
        run.waited += waited
        frame = Frame(array, form)
        image: Any = Frame(array.transpose(1, 2, 0), form) if frame.is_tensor else frame
        targets = Targets(
            [np.atleast_3d(mask) for mask in masks], StepObjects.of(*objects) if objects else None
        )
        image, targets = _run_steps(run.steps, image, targets, seed, has_objects=self.recipe.has_objects)

        made = image if isinstance(image, Frame) else forms.to_frame(image, narrowing=run.rest is None)
        if made is None:
            other, targets = _finish_in_python(run, image, targets, seed)
            return other, None, False, list(map(np.ascontiguousarray, targets.masks)), targets.objects
        _check_masks(run.steps[-1].name, made, targets.masks)
        channels_first = made.pixels.transpose(2, 0, 1).flags.c_contiguous
        pixels = made.pixels.transpose(2, 0, 1) if channels_first else np.ascontiguousarray(made.pixels)
        masks = list(map(np.ascontiguousarray, targets.masks))
        return pixels, made.form, channels_first, masks, targets.objects

    @property
    def steps_with_objects(self) -> list[int]:
        """The places of the runs that `run_step` wants objects for."""
        runs = self.recipe.runs.items()
        return [place for place, run in runs if any(step.takes_objects for step in run.steps)]

    @property
    def finishes_all(self) -> bool:
        """Whether `finish` must see every batch."""
        return False


def _run_steps(
    steps: Sequence[PythonStep], image: Any, targets: Targets, seed: int, *, has_objects: bool = False
) -> tuple[Any, Targets]:
    for number, step in enumerate(steps):
        size = forms.size_of(image) if has_objects and not step.takes_objects else None
        image, targets = timed(step, step.run, image, targets, seed + number)
        if image is None:
            raise UsageError(f"{step.name}: it returned None, where the image is needed")
        if size is not None and forms.size_of(image) not in (size, None):
            raise _size_error(step.name, "objects")
    return image, targets


def _finish_in_python(run: Run, image: Any, targets: Targets, seed: int) -> tuple[Any, Targets]:
    """For a result that no native step can take, such as several crops: the libraries' own steps can."""
    given = f"{run.steps[-1].name}: it returned {forms.describe(image)}"
    if run.rest is None:
        raise UsageError(
            f"{given}, but the steps after it take one image, of 1 or 3 channels and of uint8 or floats; "
            "put them before it, or into it"
        )
    if not run.rest:
        return image, targets
    warnings.warn(f"{given}, so the steps after it run in Python", RuntimeWarning, stacklevel=1)
    rest = [python_step(step, has_masks=bool(targets.masks)) for step in run.rest]
    image, targets = _run_steps(rest, image, targets, seed + len(run.steps))
    if isinstance(image, Frame):
        image = forms.to_object(image)
    return image, targets


def _check_masks(name: str, image: Frame, masks: Masks) -> None:
    if any(mask.shape[:2] != image.pixels.shape[:2] for mask in masks):
        raise _size_error(name, "masks")


def _size_error(name: str, targets: str) -> UsageError:
    return UsageError(
        f"{name}: it changed the size of the image, and {targets} cannot follow it; "
        "use a native step, or one of torchvision v2 or Albumentations"
    )


def timed(step: PythonStep, function: Callable[..., Any], *arguments: Any) -> Any:
    """Runs a step, and names it in any exception."""
    started = time.perf_counter()
    try:
        return function(*arguments)
    except StopIteration as error:
        # As it is, it would end the training loop's epoch in silence.
        raise RuntimeError(f"the step {step.name} raised StopIteration") from error
    except Exception as error:
        error.add_note(f"in the step {step.name}")
        raise
    finally:
        elapsed = time.perf_counter() - started
        step.seconds += elapsed


def keep_torch_to_this_thread() -> None:
    """Keeps PyTorch from starting a thread for each core on each of ours, as in a `DataLoader`'s workers.

    `torch.set_num_threads` would change the rest of the process too. OpenMP's own setting is for one thread.
    """
    torch = sys.modules.get("torch")
    if torch is None or getattr(_thread, "is_limited", False) or not hasattr(torch, "get_num_threads"):
        return
    _thread.is_limited = True
    # PyTorch sets OpenMP's count when it first runs on a thread.
    if torch.get_num_threads() > 1 and (limit := _openmp_limit(torch._C.__file__)):
        limit(1)


@functools.cache
def _openmp_limit(library: str) -> Callable[[int], object] | None:
    """None where the library does not show its OpenMP, as on Windows."""
    return getattr(ctypes.CDLL(library), "omp_set_num_threads", None)
