"""Finds the code samples, links and anchors in Markdown pages."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

from .paths import ROOT

MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_EXCUSE = re.compile(r"<!-- not run: (\S.*) -->\s*")
_OUR_COMMAND = re.compile(r"(^|[|;&(])\s*(shard)?pack\s", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    """A block of code. `excuse` is the reason in a `<!-- not run: … -->` just before it."""

    line: int
    language: str
    code: str
    excuse: str | None

    @property
    def runs(self) -> bool:
        is_ours = self.language == "sh" and _OUR_COMMAND.search(self.code) is not None
        return self.excuse is None and (is_ours or self.language == "python")


def _tokens(page: Path) -> list[Token]:
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page: Path) -> Iterator[Block]:
    before = ""
    for token in _tokens(page):
        if token.type in ("fence", "code_block"):
            excuse = _EXCUSE.fullmatch(before)
            yield Block(token.map[0] + 1, token.info, token.content, excuse and excuse[1])
        before = token.content


def links(page: Path) -> Iterator[str]:
    for token in _tokens(page):
        for child in token.children or ():
            if child.type in ("link_open", "image"):
                yield child.attrs.get("href") or child.attrs["src"]


def anchors(page: Path) -> set[str]:
    """The anchors that GitHub gives the page's headings."""
    tokens = _tokens(page)
    headings = (tokens[n + 1].content for n, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
