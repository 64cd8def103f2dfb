"""Results beside their references and targets, as a Markdown table."""

from collections.abc import Sequence
from dataclasses import dataclass

_HEADER = ("Work", "Set", "shardpack", "Reference", "Its figure", "Ratio", "Target", "Met")
_DECIMALS = {"s": 2, "%": 2, "classes": 1}


@dataclass(frozen=True)
class Row:
    """One comparison. Its target, if it has one, bounds the ratio of our figure to the reference's."""

    work: str
    image_set: str
    unit: str
    ours: float
    reference_name: str
    reference: float
    target: float | None
    lower_is_better: bool = False

    def cells(self) -> tuple[str, ...]:
        ratio = self.ours / self.reference
        return (
            self.work,
            self.image_set,
            self._figure(self.ours),
            self.reference_name,
            self._figure(self.reference),
            f"{ratio:.2f}",
            *self._verdict(ratio),
        )

    def _verdict(self, ratio: float) -> tuple[str, str]:
        if self.target is None:
            return "", ""
        met = ratio <= self.target if self.lower_is_better else ratio >= self.target
        return f"{'<=' if self.lower_is_better else '>='} {self.target:g}", "yes" if met else "NO"

    def _figure(self, value: float) -> str:
        return f"{value:,.{_DECIMALS.get(self.unit, 0)}f} {self.unit}"


def render(rows: Sequence[Row], *more_headings: str) -> str:
    """Lays the rows out in aligned columns."""
    lines = [(*_HEADER, *more_headings), *(row.cells() for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, tuple("-" * width for width in widths))
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
