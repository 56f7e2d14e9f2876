"""The manual, as pages of prose and fenced blocks."""

import re
from bisect import bisect
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tests.pool import ROOT

RUNNABLE = ("sh", "console", "python")
_FENCE = re.compile(r"^( *)```(.*)\n((?:.*\n)*?)\1```\n", re.M)


class Block(NamedTuple):
    place: str  # FILE:LINE
    language: str
    text: str


class Page:
    def __init__(self, path: Path):
        self.path, self.name, self.text = path, path.stem, path.read_text()
        self._file = str(path.relative_to(ROOT))
        self._line_starts = [found.end() for found in re.finditer("\n", self.text)]
        self.blocks = [Block(self.place(one.start()), one[2], one[3]) for one in _FENCE.finditer(self.text)]
        # Blanked and not cut out, so that places stay the same.
        self.prose = _FENCE.sub(lambda found: re.sub(".", " ", found[0]), self.text)

    def place(self, offset):
        return f"{self._file}:{bisect(self._line_starts, offset) + 1}"

    def spans(self):
        """Each piece of inline code, with its place."""
        for found in re.finditer(r"`([^`]+)`", self.prose):
            yield self.place(found.start()), " ".join(found[1].split())

    def anchors(self):
        """As GitHub makes them."""
        anchors = []
        for heading in re.findall(r"^#+ (.*)", self.prose, re.M):
            slug = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
            anchors.append(slug if slug not in anchors else f"{slug}-1")
        return anchors

    def tables(self):
        """Each as its header and its rows, which are lists of cells."""
        for text in re.findall(r"(?:^\|.*\n)+", self.prose, re.M):
            header, _, *rows = (re.split(r"(?<!\\)\|", line)[1:-1] for line in text.splitlines())
            yield [cell.strip() for cell in header], [[cell.strip() for cell in row] for row in rows]


@cache
def manual():
    return {path.stem: Page(path) for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


def blocks_in(*languages):
    return [block for page in manual().values() for block in page.blocks if block.language in languages]


def names_in(cell):
    return re.findall(r"`([^`]+)`", cell)
