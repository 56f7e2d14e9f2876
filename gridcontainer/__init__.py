"""A hosting container for stateful SOAP grid services.

The names here are the public client, which `docs/python.md` describes. Each is loaded on first use.
"""

from importlib import import_module

TYPE_CHECKING = False  # Importing `typing` for this would slow every helper process.

if TYPE_CHECKING:
    from gridcontainer.api._consumer import Consumer
    from gridcontainer.api._errors import ServiceFault
    from gridcontainer.api._notifications import Notification
    from gridcontainer.api._proxy import AsyncProxy, Proxy, connect, connect_async
    from gridcontainer.api._subscription import AsyncSubscription, Subscription

__all__ = [
    "AsyncProxy",
    "AsyncSubscription",
    "Consumer",
    "Notification",
    "Proxy",
    "ServiceFault",
    "Subscription",
    "connect",
    "connect_async",
]

_MODULES = {
    "Consumer": "_consumer",
    "Notification": "_notifications",
    "ServiceFault": "_errors",
    **dict.fromkeys(("AsyncProxy", "Proxy", "connect", "connect_async"), "_proxy"),
    **dict.fromkeys(("AsyncSubscription", "Subscription"), "_subscription"),
}

if not TYPE_CHECKING:  # Or a type checker would accept any name.

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"gridcontainer.api.{_MODULES[name]}"), name)
