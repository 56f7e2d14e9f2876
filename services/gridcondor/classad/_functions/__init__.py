"""The function library. Importing a module registers its functions."""

from . import conversions, lists, numbers, strings  # noqa: F401
from .registry import compile_call

__all__ = ["compile_call"]
