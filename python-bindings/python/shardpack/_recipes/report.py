"""What each step of a recipe has cost, and whether Python is what limits the loader."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from shardpack._recipes.recipe import Recipe, Step

# The GIL is the limit once threads wait for it this share of their time, or this long for each call.
# Python lets a thread keep it for 5 ms, so a long step shows only in the second.
_GIL_SHARE = 0.15
_GIL_SECONDS = 0.002

_REMEDY = "make them native, or use shardpack.torch.ImageFolder(native=True) in a DataLoader with workers"

_PILLOW = Step("(decoding in Pillow)", native=False, reason="some images are of a kind that only it reads")


@dataclass(frozen=True)
class Costs:
    """Seconds of the loader's threads, which add up to more than the time that has passed."""

    decoding: float
    writing: float
    """Into the batch, with the flips and the normalising that are done on the way."""
    steps: list[tuple[Step, float]]
    gil_wait: float
    """The part of the Python steps' time that went to getting the GIL before they could start."""
    gil_wait_per_call: float

    @classmethod
    def of(
        cls, recipe: Recipe, batch_recipe: Recipe, times: tuple[list[float], list[float], list[float]]
    ) -> "Costs":
        (decoding, pillow, writing), sample_seconds, batch_seconds = times
        steps = _by_step(recipe, sample_seconds) + _by_step(batch_recipe, batch_seconds)
        if pillow:
            steps.insert(0, (_PILLOW, pillow))
            decoding = max(decoding - pillow, 0.0)
        runs = recipe.runs.values()
        waited = sum(run.waited for run in runs)
        # Python's own counts include the batches that are not handed out yet, so only their ratio is used.
        in_steps = sum(step.seconds for run in runs for step in run.steps)
        hosted = sum(sum(sample_seconds[place : place + 1]) for place in recipe.runs)
        gil_wait = hosted * waited / (waited + in_steps) if in_steps else 0.0
        calls = sum(run.calls for run in runs)
        return cls(decoding, writing, steps, gil_wait, waited / max(calls, 1))

    @property
    def total(self) -> float:
        return self.decoding + self.writing + sum(seconds for _, seconds in self.steps)

    @property
    def python(self) -> float:
        return sum((seconds for step, seconds in self.steps if not step.native), 0.0)

    @property
    def is_gil_bound(self) -> bool:
        return self.gil_wait > _GIL_SHARE * self.total or self.gil_wait_per_call > _GIL_SECONDS

    @property
    def _is_mostly_pillow(self) -> bool:
        return dict(self.steps).get(_PILLOW, 0.0) > self.total / 2

    def summary(self) -> str | None:
        """One line about Python, if it takes any of the time."""
        if not self.python:
            return None
        names = ", ".join(dict.fromkeys(step.name for step, _ in self.steps if not step.native))
        line = f"Python steps ({names}) take {self.python / self.total:.0%} of the threads' time"
        if self._is_mostly_pillow:
            return f"{line}: `shardpack convert --image-format jpg` makes the images native."
        if self.is_gil_bound:
            return f"{line}, and the GIL is the limit: {_REMEDY}."
        return f"{line}: {_REMEDY}." if self.python > self.total / 2 else f"{line}."

    def add_to(self, stats: dict[str, Any]) -> dict[str, Any]:
        stats = stats | {
            "steps": [asdict(step) | {"seconds": seconds} for step, seconds in self.steps],
            "python_seconds": self.python,
            "gil_wait_seconds": self.gil_wait,
            "gil_bound": self.is_gil_bound,
        }
        if stats["bottleneck"] == "decoding" and (self.is_gil_bound or self.python > self.total / 2):
            waiting = stats["decode_seconds"] / stats["seconds"]
            rate = f"at {stats['samples_per_second']:.0f} samples/s"
            verdict = f"Waiting for the transform takes {waiting:.0%} of the time, {rate}. {self.summary()}"
            stats |= {"bottleneck": "python", "verdict": verdict}
        return stats

    def table(self, *, decodes: bool, expects_pillow: bool = False) -> str:
        rows = self.steps
        if expects_pillow and not self.total:
            rows = [(_PILLOW, 0.0), *rows]
        if decodes:
            first = Step("(decoding)", native=True)
            last = Step("(writing the batch)", native=True)
            rows = [(first, self.decoding), *rows, (last, self.writing)]
        if not rows:
            return "Nothing is decoded, since transform is None."
        lines = [("Step", "Runs in", "Time", "Why" if any(step.reason for step, _ in rows) else "")]
        for step, seconds in rows:
            share = f"{seconds / self.total:4.0%}" if self.total else "   -"
            language = "Rust" if step.native else "Python"
            lines.append((_printable(step.name), language, share, step.reason or ""))
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        ending = self.summary() if self.total else "Times are shown once batches have run."
        return "\n".join([*table, "", ending] if ending else table)


def _by_step(recipe: Recipe, seconds: Sequence[float]) -> list[tuple[Step, float]]:
    costs = []
    for entry in recipe.entries:
        measured = sum(seconds[entry.places.start : entry.places.stop], 0.0)
        if entry.python is not None:
            run = recipe.runs[entry.places.start]
            whole = sum(step.seconds for step in run.steps)
            # The native code times a whole run of steps on samples, and no step on a batch.
            share = entry.python.seconds / whole if whole else 0.0
            measured = measured * share if run.calls else entry.python.seconds
        costs.append((entry.step, measured))
    return costs


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)
