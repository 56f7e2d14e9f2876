"""The macro language under HTCondor's submit, configuration and DAG files."""

from ._reader import MacroReader, Statement, canonical_name
from ._table import Definition, Macros

__all__ = ["Definition", "MacroReader", "Macros", "Statement", "canonical_name"]
