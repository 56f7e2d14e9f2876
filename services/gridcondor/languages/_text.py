"""Text as people save and paste it, with the errors that these languages raise."""

from gridinput.text import BLANKS, NotText, name_lookalike, normalise_lines, text_of, with_lookalike

from ._errors import InputError

__all__ = ["BLANKS", "decode_text", "name_lookalike", "normalise_lines", "with_lookalike"]


def decode_text(data: bytes, source: str) -> str:
    try:
        return text_of(data)
    except NotText as error:
        raise InputError(source, error.line, error.cause) from None
