"""The process around a container: its lock, its listener and its life cycle. Private."""

from gridcontainer.server._catalogue import Catalogue
from gridcontainer.server._process import listen, serve
from gridcontainer.server._rehearsal import known_formats, rehearse
from gridcontainer.server._server import Server
from gridcontainer.server._settings import ContainerSettings
from gridcontainer.server._sources import Sources, deployable

__all__ = [
    "Catalogue",
    "ContainerSettings",
    "Server",
    "Sources",
    "deployable",
    "known_formats",
    "listen",
    "rehearse",
    "serve",
]
