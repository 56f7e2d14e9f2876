"""HTCondor's PCRE2 patterns on the `regex` library, within limits of size and time.

Patterns and subjects are bytes, as they are in HTCondor.
"""

from __future__ import annotations

import re
import time
import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from gridcondor.limits import REGEX_CHARACTERS, REGEX_MILLISECONDS

from .._errors import LimitExceeded
from .._scope import Run
from .._values import to_bytes

if TYPE_CHECKING:
    import regex

_PIECE = re.compile(
    rb"""(?sx)
      \\Q(?P<quoted>.*?)(?:\\E|\Z)
    | (?P<escape>\\(?:[xo]\{[0-9a-fA-F]{1,3}\}|[gk][{<'][-+\w]{1,32}[}>']|[pP]\{[\w^]{1,32}\}|g\d+|.))
    | (?P<set>\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*\]?)
    | (?P<repeat>[*+?]|\{\d+(?:,\d*)?\})
    | .
    """
)
_HIDES_STRUCTURE = rb"\(\?#|\(\?\w*x|\(\?[-\w]*\)\s*(?:[{+*?]|\\[EQ])"
_SET_PIECE = re.compile(rb"(?s)\[:\^?[a-z]+:\]|\\x\{\w+\}|\\.|.")
_SAME_MEANING = {
    rb"\z": rb"\Z",
    rb"\Z": rb"(?=\n?\Z)",
    rb"\e": rb"\x1b",
    rb"\E": b"",
    rb"\h": rb"[ \t\xa0]",
    rb"\H": rb"[^ \t\xa0]",
    rb"\v": rb"[\n-\r\x85]",
    rb"\V": rb"[^\n-\r\x85]",
    rb"\N": rb"[^\n]",
    # The regex library gives a brace more meanings than counting.
    b"{": rb"\{",
}
_SAME_MEANING_IN_SET = {b"[": rb"\[", rb"\h": rb" \t\xa0", rb"\v": rb"\n-\r\x85", rb"\e": rb"\x1b"}
_STEPS_PER_CHARACTER = 18
_STEPS_PER_PATTERN = 100
_STEPS_PER_SEARCH = 20
_SHORT_PATTERN = 500


class Pattern:
    def __init__(self, compiled: regex.Pattern[bytes], run: Run) -> None:
        self._compiled = compiled
        self._run = run

    def is_in(self, subject: str) -> bool:
        return next(self.matches(to_bytes(subject)), None) is not None

    def matches(self, subject: bytes) -> Iterator[regex.Match[bytes]]:
        run = self._run
        if (left := REGEX_MILLISECONDS.value / 1000 - run.regex_seconds) <= 0:
            raise LimitExceeded(REGEX_MILLISECONDS)
        found = self._compiled.finditer(subject, concurrent=False, timeout=left)
        while True:
            run.spend(_STEPS_PER_SEARCH)
            started = time.thread_time()
            try:
                match = next(found, None)
            except (TimeoutError, MemoryError):
                raise LimitExceeded(REGEX_MILLISECONDS) from None
            run.regex_seconds += time.thread_time() - started
            if match is None:
                return
            yield match


def compile_pattern(text: str, options: str, run: Run) -> Pattern | None:
    """None if the pattern is malformed. `options` may hold the letters i, m, s and x."""
    if len(text) > (most := REGEX_CHARACTERS.value):
        raise LimitExceeded(REGEX_CHARACTERS)
    letters = "".join([letter for letter in "imsx" if letter in options])
    compiled, size = (
        _compile_short(text, letters, _SHORT_PATTERN) if len(text) <= _SHORT_PATTERN else (None, len(text))
    )
    if size > _SHORT_PATTERN and compiled is None:
        compiled, size = _compile_large(text, letters, most)
    if size > most:
        raise LimitExceeded(REGEX_CHARACTERS)
    if compiled is None or compiled not in run.paid_patterns:
        # Charged even when cached, so that the verdict does not depend on what ran before.
        run.spend(_STEPS_PER_PATTERN + _STEPS_PER_CHARACTER * max(size, len(text)))
        run.paid_patterns = (compiled, *run.paid_patterns[:3])
    return None if compiled is None else Pattern(compiled, run)


def _compile(text: str, letters: str, largest: int) -> tuple[regex.Pattern[bytes] | None, int]:
    import regex

    pattern = to_bytes(text)
    size = _unrolled_size(pattern, letters, largest)
    if size > largest:
        return None, size
    flags = regex.ASCII | regex.V0 | sum(getattr(regex, letter.upper()) for letter in letters)
    try:
        with warnings.catch_warnings(action="ignore"):
            return regex.compile(_translate(pattern), flags, cache_pattern=False), size
    except Exception:  # Malformed patterns raise KeyError, OverflowError and more, besides regex.error.
        return None, size


_compile_short, _compile_large = lru_cache(maxsize=512)(_compile), lru_cache(maxsize=8)(_compile)


def _unrolled_size(pattern: bytes, letters: str, largest: int) -> int:
    """A bound on the pattern's size once the regex library has written out its repeats, as it does."""
    # A comment can hide a bracket from the scan below, so then each repeat is taken to repeat everything.
    if re.search(_HIDES_STRUCTURE, pattern) or ("x" in letters and b"#" in pattern):
        size = len(pattern)
        for repeat in re.findall(rb"\{\d+,?|(?<![\w.\]])\+", pattern):
            size = min(size * _copies(repeat), largest + 1)
        return size
    group_sizes = [0]
    last_size = 0
    for found in _PIECE.finditer(pattern):
        piece = found[0]
        if piece == b"(":
            group_sizes.append(1)
        elif piece == b")" and len(group_sizes) > 1:
            last_size = group_sizes.pop()
            group_sizes[-1] += last_size
        elif found["repeat"] or piece.isspace() or not _respell(found):
            copies = _copies(piece) if found["repeat"] else 1
            group_sizes[-1] += last_size * (copies - 1) + 1
            last_size *= copies
        else:
            last_size = len(piece) if found["quoted"] else 1 + len(piece) // 8
            group_sizes[-1] += last_size
        if group_sizes[-1] > largest:
            break
    return sum(group_sizes)


def _copies(repeat: bytes) -> int:
    """X{2,} is compiled as XXX*, and X+ as XX*."""
    fewest = re.match(rb"\{0*(\d{1,9})", repeat)
    return max(int(fewest[1]) + (b"," in repeat), 1) if fewest else 1 + (repeat == b"+")


def _translate(pattern: bytes) -> bytes:
    """The pattern as the regex library spells it."""
    pieces: list[bytes] = []
    for found in _PIECE.finditer(pattern):
        if found["repeat"] and pieces and pieces[-1] in (b"^", b"$"):
            raise ValueError("an anchor cannot be repeated")
        pieces.append(_respell(found))
    return b"".join(pieces)


def _respell(found: re.Match[bytes]) -> bytes:
    if found["quoted"] is not None:
        return re.escape(found["quoted"])
    if found["set"]:
        members = _SET_PIECE.findall(found["set"], 1)
        return b"[" + b"".join([_SAME_MEANING_IN_SET.get(item) or _respell_code(item) for item in members])
    piece = found[0]
    if reference := re.fullmatch(rb"\\(?:k[{<']|g\{|g(?=\d))(\w+)[}>']?", piece):
        return rb"\g<%s>" % reference[1]
    if call := re.fullmatch(rb"\\g[<'](\w+)[>']", piece):
        return (b"(?%s)" if call[1].isdigit() else b"(?&%s)") % call[1]
    return _SAME_MEANING.get(piece, _respell_code(piece))


def _respell_code(piece: bytes) -> bytes:
    code = re.fullmatch(rb"\\x\{([0-9a-fA-F]{1,2})\}", piece)
    return rb"\x" + code[1].zfill(2) if code else piece
