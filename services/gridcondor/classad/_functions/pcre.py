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

from .._errors import LimitExceeded
from .._limits import MAX_PATTERN
from .._scope import Run
from .._values import to_bytes

if TYPE_CHECKING:
    import regex

_PIECE = re.compile(
    rb"""(?sx)
      \\Q(?P<quoted>.*?)(?:\\E|\Z)
    | (?P<escape>\\(?:[xo]\{[0-9a-fA-F]{1,3}\}|[gk][{<'][-+\w]{1,32}[}>']|[pP]\{[^{}]{1,32}\}|g\d+|.))
    | (?P<set>\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*\]?)
    | \{(?P<fewest>\d+)(?:,\d*)?\}
    | .
    """
)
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
_STEPS_PER_CHARACTER = 4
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
        if run.regex_seconds <= 0:
            raise LimitExceeded
        found = self._compiled.finditer(subject, timeout=run.regex_seconds)
        while True:
            run.spend(_STEPS_PER_SEARCH)
            started = time.thread_time()
            try:
                match = next(found, None)
            except (TimeoutError, MemoryError):
                raise LimitExceeded from None
            run.regex_seconds -= time.thread_time() - started
            if match is None:
                return
            yield match


def compile_pattern(text: str, options: str, run: Run) -> Pattern | None:
    """None if the pattern is malformed. `options` may hold the letters i, m, s and x."""
    if len(text) > MAX_PATTERN:
        raise LimitExceeded
    letters = "".join([letter for letter in "imsx" if letter in options])
    compiled, size = (_compile_short if len(text) <= _SHORT_PATTERN else _compile_large)(text, letters)
    if size > _SHORT_PATTERN and compiled is None:
        compiled, size = _compile_large(text, letters)
    # Charged even when cached, so that the verdict does not depend on what ran before.
    run.spend(_STEPS_PER_SEARCH + _STEPS_PER_CHARACTER * size)
    return None if compiled is None else Pattern(compiled, run)


@lru_cache(maxsize=512)
def _compile_short(text: str, letters: str) -> tuple[regex.Pattern[bytes] | None, int]:
    return _compile(text, letters, _SHORT_PATTERN)


@lru_cache(maxsize=8)
def _compile_large(text: str, letters: str) -> tuple[regex.Pattern[bytes] | None, int]:
    return _compile(text, letters, MAX_PATTERN)


def _compile(text: str, letters: str, largest: int) -> tuple[regex.Pattern[bytes] | None, int]:
    import regex

    source, size = _translate(to_bytes(text), letters)
    if size > largest:
        return None, size
    flags = sum(getattr(regex, letter.upper()) for letter in letters)
    try:
        with warnings.catch_warnings(action="ignore"):
            return regex.compile(source, flags | regex.ASCII | regex.V0, cache_pattern=False), size
    except Exception:  # Malformed patterns raise KeyError, OverflowError and more, besides regex.error.
        return None, size


def _translate(pattern: bytes, letters: str) -> tuple[bytes, int]:
    """The pattern as the regex library spells it, and a bound on its size once the library unrolls it."""
    # A comment can hide a bracket from this scan, so then any repeat is taken to repeat everything.
    has_comments = b"#" in pattern and ("x" in letters or b"(?" in pattern)
    pieces = []
    group_sizes = [0]
    last_size = 0
    for found in _PIECE.finditer(pattern):
        piece = found[0]
        if found["fewest"]:
            repeats = max(int(found["fewest"][:7]), 1)
            group_sizes[-1] += last_size * (repeats - 1) + 1
            last_size *= repeats
        elif piece == b"(":
            group_sizes.append(1)
        elif piece == b")" and len(group_sizes) > 1:
            last_size = group_sizes.pop()
            group_sizes[-1] += last_size
        elif piece in (b"+", b"*", b"?") or piece.isspace():
            # X+ is compiled as XX*.
            group_sizes[-1] += 1 + (last_size if piece == b"+" else 0)
            last_size += last_size if piece == b"+" else 1
        else:
            last_size = len(piece)
            group_sizes[-1] += last_size
        if group_sizes[-1] > MAX_PATTERN:
            break
        pieces.append(_respell(found))
    size = sum(group_sizes)
    if has_comments:
        for repeat in re.findall(rb"\{(\d{1,7})|\)\s*\+", pattern):
            size = min(size * max(int(repeat or 2), 1), MAX_PATTERN + 1)
    return b"".join(pieces), size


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
