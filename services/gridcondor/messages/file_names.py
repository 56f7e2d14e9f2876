"""File names as they travel. A name may hold bytes that XML cannot, and must arrive as it left."""

import re
from typing import Annotated, TypeAlias

from gridcontainer.soap import Scalar

# Control characters, bytes that are not UTF-8, non-characters and the escape itself.
_UNSAFE = re.compile("[\x01-\x08\x0b\x0c\x0e-\x1f\udc80-\udcff\ufffd-\uffff]")
_ESCAPED = re.compile("\ufffd([0-9a-f]{4})")


def escape_name(name: str) -> str:
    return _UNSAFE.sub(lambda found: f"\ufffd{ord(found[0]):04x}", name)


def unescape_name(text: str) -> str:
    def restore(found: re.Match[str]) -> str:
        character = chr(int(found[1], 16))
        return character if _UNSAFE.match(character) else found[0]

    return _ESCAPED.sub(restore, text)


FileName: TypeAlias = Annotated[str, Scalar(unescape_name, escape_name)]
