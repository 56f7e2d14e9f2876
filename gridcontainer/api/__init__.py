"""The Python client. What the package `gridcontainer` exports from here is public; the rest is private.

The names below are those that Condor's client builds on. They load no WSDL reader.
"""

from gridcontainer.api._awaiting import Facade, Feed, awaitable, on_thread
from gridcontainer.api._errors import ServiceFault, public_errors

__all__ = ["Facade", "Feed", "ServiceFault", "awaitable", "on_thread", "public_errors"]
