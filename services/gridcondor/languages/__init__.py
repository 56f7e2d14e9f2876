"""Job description languages: text in, job ads out."""

from ._errors import InputError, InputWarning, Place, Warnings, excerpt
from ._text import decode_text, with_lookalike

__all__ = ["InputError", "InputWarning", "Place", "Warnings", "decode_text", "excerpt", "with_lookalike"]
