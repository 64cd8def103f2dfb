"""The specification of the order, its golden vectors, a model of it and the loader all agree."""

import ast
import json
import re
from pathlib import Path

import numpy as np
import pytest

import shardpack as sp
from support import spec_order
from support.images import png
from support.loading import numbered_shards, one_pass, packed_once, ranks
from support.paths import SPECIFICATION
from support.trees import write_tree

PAGE = (SPECIFICATION / "order.md").read_text()
GOLDEN = json.loads((SPECIFICATION / "golden" / "order.json").read_bytes())


def numbers(value):
    return int(value, 16) if isinstance(value, str) else list(map(numbers, value))


def mean_bytes(dataset: Path) -> int:
    segments = json.loads((dataset / "manifest.json").read_bytes())["splits"]["train"]["segments"]
    shards = [shard for segment in segments for shard in segment["shards"]]
    return sum(shard["bytes"] for shard in shards) // sum(shard["samples"] for shard in shards)


def appended(segments: list[dict]) -> Path:
    dataset = None
    for number, segment in enumerate(segments):
        tree = {f"{number}-{n}.png": png(n) for n in range(segment["samples"])}
        options = {"no_shuffle": not segment["mixed"], "append": True}
        if dataset is None:
            dataset = packed_once(tree, **options)
        else:
            sp.pack(write_tree(dataset.parent / "source", tree), dataset, quiet=True, **options)
    return dataset


def by_step(loaders) -> list:
    return list(map(list, zip(*map(one_pass, loaders), strict=True)))


def loaded(dataset, *, n, block, window, batch, epoch=0, start=0, view=None, **options) -> list:
    """What `spec_order.batches` gives, from the real loader."""

    class Loader(sp.Loader):
        _BLOCK_BYTES, _WINDOW_BYTES = block * mean_bytes(dataset), window * mean_bytes(dataset)

    ds = sp.open(dataset).select(view or list(range(n)))
    loaders = ranks(ds, options.pop("ranks", 1), Loader, batch_size=batch, threads=1, **options)
    for loader in loaders:
        loader.load_state_dict(loader.state_dict() | {"epoch": epoch, "position": start})
    return by_step(loaders)


@pytest.mark.parametrize("name", spec_order.FUNCTIONS)
def test_the_model_gives_the_golden_vectors(name):
    assert len(GOLDEN[name]) >= 4
    for case in GOLDEN[name]:
        assert spec_order.FUNCTIONS[name](*numbers(case["arguments"])) == numbers(case["result"]), case


@pytest.mark.parametrize("case", GOLDEN["epochs"])
def test_the_model_and_the_loader_give_the_golden_epochs(case):
    assert spec_order.batches(**case["given"]) == case["batches"]
    given = dict(case["given"])
    dataset = appended(given.pop("segments")) if "segments" in given else numbered_shards(300)
    assert loaded(dataset, **given) == case["batches"]


@pytest.mark.parametrize("sizes", [(1, 1), (64, 1), (3, 65, 16), (17, 2, 33, 1, 8)], ids=str)
@pytest.mark.parametrize("first_is_mixed", [True, False])
def test_the_loader_follows_the_model_over_generations(sizes, first_is_mixed):
    segments = [{"samples": size, "mixed": (at % 2 == 0) == first_is_mixed} for at, size in enumerate(sizes)]
    dataset, n = appended(segments), sum(sizes)
    for view in (None, list(range(n - 1, -1, -3)) * 2, list(range(sizes[0] - 1, n))):
        given = {"n": len(view or range(n)), "block": 4, "window": 16, "ranks": 2, "batch": 3, "view": view}
        assert loaded(dataset, **given) == spec_order.batches(**given, segments=segments)


def test_forced_blocks_take_every_generation_for_mixed():
    segments = [{"samples": 33, "mixed": False}, {"samples": 20, "mixed": True}]
    given = {"n": 53, "block": 4, "window": 16, "ranks": 2, "batch": 3, "start": 7}
    all_mixed = [segment | {"mixed": True} for segment in segments]
    found = loaded(appended(segments), **given, shuffle="blocks")
    assert found == spec_order.batches(**given, segments=all_mixed)
    assert found != spec_order.batches(**given, segments=segments)


class Wrapping(ast.NodeTransformer):
    """Gives `+`, `*` and `<<` of integers the meaning that the page states."""

    def visit_FunctionDef(self, node):
        # The page says that its products are exact.
        return node if node.name == "interleave" else self.generic_visit(node)

    def visit_BinOp(self, node):
        self.generic_visit(node)
        wraps = isinstance(node.op, ast.Add | ast.Mult | ast.LShift)
        return ast.Call(ast.Name("wrap", ast.Load()), [node], []) if wraps else node


def test_the_code_on_the_page_gives_the_golden_vectors():
    code = Wrapping().visit(ast.parse("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL))))
    page = {"wrap": lambda value: value % 2**64 if isinstance(value, int) else value}
    exec(compile(ast.fix_missing_locations(code), "order.md", "exec"), page)
    for name in ("mix", "hash", "epoch_key", "permute", "riffle", "interleave", "turn_at"):
        for case in GOLDEN[name]:
            assert np.array(page[name](*numbers(case["arguments"])), object).tolist() == numbers(
                case["result"]
            )
    sums = [0.0, 1.0, 1.1, 6.1, 6.1]
    assert [page["draw"](7, p, sums) for p in range(99)] == [spec_order.draw(7, p, sums) for p in range(99)]


def test_the_example_on_the_page_is_the_first_golden_epoch():
    rows = re.findall(r"^\| \d \| [^|]+ \| ([\d, ]+) \| ([\d, ]+) \|$", PAGE.partition("## Example")[2], re.M)
    assert [[json.loads(f"[{cell}]") for cell in row] for row in rows] == GOLDEN["epochs"][0]["batches"]


@pytest.mark.parametrize(("block", "window"), [(1, 1), (1, 16), (4, 4), (4, 16), (16, 128), (512, 1024)])
@pytest.mark.parametrize("n", [2, 3, 15, 16, 17, 63, 64, 65, 255, 256, 257])
def test_the_loader_follows_the_model_around_powers_of_two(n, block, window):
    for world_size, batch in [(1, 7), (2, 16), (min(n, 5), 3)]:
        given = {"n": n, "block": block, "window": window, "ranks": world_size, "batch": batch}
        given |= {"seed": 2**64 - n, "epoch": block}
        assert loaded(numbered_shards(300), **given) == spec_order.batches(**given)


@pytest.mark.parametrize(
    ("packing", "shuffle", "is_full"),
    [
        ({}, True, False),
        ({}, "full", True),
        ({}, "blocks", False),
        ({"no_shuffle": True}, True, True),
        ({"no_shuffle": True}, "blocks", False),
    ],
)
def test_block_and_window_come_from_the_manifest(packed, shard_format, packing, shuffle, is_full):
    # One large sample brings the mean to where a block holds fewer samples than the dataset.
    tree = {f"{n}.png": png(n) for n in range(40)} | {"0.txt": bytes(12_000_000)}
    dataset = packed(tree, format=shard_format, **packing)
    assert spec_order.block_and_window(mean_bytes(dataset)) == [16, 1024]
    grain = {"block": 1 if is_full else 16, "window": 1024}
    loaders = ranks(sp.open(dataset), 2, batch_size=6, shuffle=shuffle)
    assert loaders[0].state_dict().items() >= grain.items()
    for epoch in range(2):
        assert by_step(loaders) == spec_order.batches(n=40, ranks=2, batch=6, epoch=epoch, **grain)
