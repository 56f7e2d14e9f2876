"""The process around a container: its lock, its listener and its life cycle. Private."""

from gridcontainer.server._catalogue import Catalogue
from gridcontainer.server._formats import known_formats
from gridcontainer.server._process import listen, serve
from gridcontainer.server._server import Server
from gridcontainer.server._sources import Sources, deployable

__all__ = ["Catalogue", "Server", "Sources", "deployable", "known_formats", "listen", "serve"]
