"""The function library. Importing a module registers its functions."""

from . import ads, command_lines, conversions, lists, numbers, patterns, string_lists, strings, times  # noqa: F401
from .registry import compile_call

__all__ = ["compile_call"]
