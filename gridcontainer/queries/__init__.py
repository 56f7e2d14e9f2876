"""Other people's expressions over XML documents, evaluated where they can be stopped. Private."""

from gridcontainer.queries._dialects import (
    XPATH,
    Atom,
    BadQuery,
    Expression,
    Outline,
    QueryFailed,
    UnknownDialect,
    dialects,
)
from gridcontainer.queries._query import OutlinedDocument, Query, compile_query

__all__ = [
    "XPATH",
    "Atom",
    "BadQuery",
    "Expression",
    "Outline",
    "OutlinedDocument",
    "Query",
    "QueryFailed",
    "UnknownDialect",
    "compile_query",
    "dialects",
]
