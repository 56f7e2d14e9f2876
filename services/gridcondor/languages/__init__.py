"""Job description languages: text in, job ads out."""

from ._errors import InputError, InputWarning
from ._text import decode_text

__all__ = ["InputError", "InputWarning", "decode_text"]
