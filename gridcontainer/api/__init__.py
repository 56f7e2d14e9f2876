"""The Python client. What the package `gridcontainer` exports from here is public; the rest is private.

The names below are those that Condor's client builds on. They load no WSDL reader.
"""

from gridcontainer.api._arguments import home_of, several
from gridcontainer.api._awaiting import Facade, Feed, awaitable, awaitable_as
from gridcontainer.api._errors import ServiceFault, public_errors

__all__ = [
    "Facade",
    "Feed",
    "ServiceFault",
    "awaitable",
    "awaitable_as",
    "home_of",
    "public_errors",
    "several",
]
