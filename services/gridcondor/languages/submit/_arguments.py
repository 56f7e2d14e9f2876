"""HTCondor's two spellings of an argument list.

The old one (`Args`) splits at white space and cannot quote. In the new one (`Arguments`) single quotes group
and '' inside them is one quote; a submit file marks it with double quotes around the whole value.
"""

import re
from collections.abc import Iterable

from gridcondor.classad import UNDEFINED, ClassAd
from gridinput.patterns import runs_of

from .._errors import excerpt
from .._text import BLANKS

_OLD_WORD = re.compile(r"[^ \t\r\n]+")
_NEW_WORD = re.compile(runs_of(r"[^ \t\r\n']++|'[^']*+'", at_least_one=True) + "|(')")
_SINGLE_QUOTED = re.compile("'({})'".format(runs_of("[^']++|''")))
_DOUBLE_QUOTED = re.compile('"({})"'.format(runs_of('[^"]++|""')))
_NEEDS_QUOTES = re.compile(r"[ \t\r\n']+")
_BARE_DOUBLE_QUOTE = re.compile(r'(?<!\\)"')
_SHELL_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")
_SHELL_WORD = re.compile(runs_of(r""""[^"]*"|'[^']*'|\S""", at_least_one=True))


def job_arguments(ad: ClassAd) -> list[str]:
    """Return the job's argv[1:]."""
    text = string_attribute(ad, "Arguments")
    return split_new(text) if text else _OLD_WORD.findall(string_attribute(ad, "Args"))


def string_attribute(ad: ClassAd, name: str) -> str:
    """The attribute's text, which is empty if it is not defined."""
    value = ad.evaluate(name)
    if value is UNDEFINED:
        return ""
    if not isinstance(value, str):
        raise ValueError(f"{name} must be a string")
    return value


def split_new(text: str) -> list[str]:
    if "'" not in text:
        return _OLD_WORD.findall(text)
    words = []
    for word in _NEW_WORD.finditer(text):
        if word[1]:
            raise ValueError(
                f"the single quote in {excerpt(text)} is never closed; a literal one is '' within single "
                "quotes, as in 'it''s'"
            )
        words.append(_SINGLE_QUOTED.sub(lambda quoted: quoted[1].replace("''", "'"), word[0]))
    return words


def join_new(words: Iterable[str]) -> str:
    """Quote as little as HTCondor does, so that the ads of the two agree to the letter."""
    return " ".join([_NEEDS_QUOTES.sub(_quote, word) or "''" for word in words])


def _quote(found: re.Match[str]) -> str:
    return "'" + found[0].replace("'", "''") + "'"


def read_new(written: str) -> list[str]:
    """Split a submit command's value that starts with a double quote."""
    found = _DOUBLE_QUOTED.fullmatch(written)
    if not found:
        raise ValueError(
            "a value that starts with a double quote must end with one, and group words with single "
            f"quotes; write {_right_spelling(written)}"
        )
    return split_new(found[1].replace('""', '"'))


def read_old(written: str) -> list[str]:
    if '"' in written:
        if _BARE_DOUBLE_QUOTE.search(written):
            raise ValueError(
                "double quotes go around the whole value, and single quotes group words; "
                f"write {_right_spelling(written)}"
            )
        written = written.replace('\\"', '"')
    return _OLD_WORD.findall(written)


def grouping_advice(written: str) -> str | None:
    """Warn of single quotes in the old syntax that were plainly meant to group words."""
    if "'" not in written or not re.search(r"(?:^|[\s=])'[^' ]* [^']*'(?:\s|$)", written):
        return None
    return (
        "single quotes group words only inside double quotes, and here reach the program as they are; "
        f"to group, write {_right_spelling(written)}"
    )


def _right_spelling(written: str) -> str:
    """Guess that the author was quoting as for a shell, and say the same in the new syntax."""
    written = written[:2000]
    wrapped = written.startswith('"') and written.endswith('"') and re.match(r'"[^"]*"\S', written)
    if wrapped:
        written = written[1:-1]
    elif written.count('"') == 1:
        written = written.strip('"')
    words = [
        _SHELL_QUOTED.sub(lambda quoted: quoted[1] or quoted[2] or "", word)
        for word in _SHELL_WORD.findall(written.strip(BLANKS))
    ]
    grouped = [
        "'" + word.replace("'", "''") + "'" if not word or _NEEDS_QUOTES.search(word) else word
        for word in words
    ]
    return '"' + " ".join(grouped).replace('"', '""') + '"'
