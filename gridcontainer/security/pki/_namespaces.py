"""Globus's `HASH.signing_policy`, which keeps one CA of a federation from issuing another's names.

access_id_CA   X509    '/DC=org/DC=example/CN=Example CA'
pos_rights     globus  CA:sign
cond_subjects  globus  '"/DC=org/DC=example/*" "/O=Example/*"'
"""

import re
import shlex
from fnmatch import fnmatchcase


def namespaces(text: str, authority: str) -> list[str]:
    """The patterns of the names that a policy lets this CA issue. Raises ValueError."""
    patterns: list[str] = []
    concerned = granted = False
    words = iter(_words(text, comments=True))
    for keyword, _, value in zip(words, words, words, strict=True):
        match keyword.lower():
            case "access_id_ca":
                concerned, granted = _folded(value) == _folded(authority), False
            case "pos_rights":
                granted = value.lower() == "ca:sign"
            case "cond_subjects" if concerned and granted:
                patterns += _words(value, comments=False) if '"' in value else [value]
            case "cond_subjects":
                pass
            case _:
                raise ValueError(f"{keyword} is not understood")
    return patterns


def within(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(_folded(name), _folded(one).replace("[", "[[]")) for one in patterns)


def _words(text: str, *, comments: bool) -> list[str]:
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", "#" if comments else ""
    return list(lexer)


def _folded(name: str) -> str:
    return re.sub(r"/e(mail)?=", "/emailaddress=", name.lower()).replace("/userid=", "/uid=")
