"""Packs a small tree and says what came of it, by class names and keys."""

import json
from dataclasses import dataclass
from pathlib import Path

import shardpack as sp

from .cli import faults, skips, warning_codes
from .trees import Tree, write_tree


@dataclass
class Outcome:
    source: Path
    dest: Path
    report: dict

    @property
    def samples(self) -> dict[str, sp.Sample]:
        """By `split:key`, or by the key alone in `train`."""
        return {
            ("" if split == "train" else f"{split}:") + sample.key: sample
            for split in self.report["splits"]
            for sample in sp.open(self.dest, split)
        }

    @property
    def labels(self) -> dict[str, str]:
        """Each sample's class names, with `+` between them."""
        classes = self.report["classes"]
        return {key: "+".join(classes[n] for n in sample.labels) for key, sample in self.samples.items()}

    def field(self, name: str) -> dict[str, bytes]:
        return {key: sample[name] for key, sample in self.samples.items() if name in sample}

    @property
    def json(self) -> dict:
        return {key: json.loads(content) for key, content in self.field("json").items()}

    @property
    def skips(self) -> dict[str, str]:
        return skips(self.report)

    @property
    def warnings(self) -> set[str]:
        return warning_codes(self.report)

    def findings(self) -> set[str]:
        """The codes that a comparison with the source gives."""
        return {found["code"] for found in faults(sp.validate(self.dest, source=self.source, quiet=True))}


class Packer:
    """`packer(tree, **options)`. A tree's texts are saved as UTF-8; a path is a source as it is."""

    def __init__(self, root: Path):
        self._root, self._runs = root, 0

    def __call__(self, tree: Tree | dict[str, str | bytes] | Path, **options) -> Outcome:
        self._runs += 1
        folder = self._root / f"run{self._runs}"
        if not isinstance(tree, Path):
            saved = {path: data.encode() if isinstance(data, str) else data for path, data in tree.items()}
            tree = write_tree(folder / "source", saved)
        return Outcome(tree, folder / "shards", sp.pack(tree, folder / "shards", quiet=True, **options))

    def refusal(self, tree, error: type[Exception] = sp.CorruptDataError, **options) -> str:
        """The message of a pack that must fail, and must leave no dataset."""
        try:
            outcome = self(tree, **options)
        except error as raised:
            assert not (self._root / f"run{self._runs}/shards/manifest.json").exists()
            return str(raised)
        raise AssertionError(f"it was packed, as {outcome.labels}")
