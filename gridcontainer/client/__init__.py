"""A blocking client that starts fast, and the starting and stopping of a home's container. Private."""

from gridcontainer.client._choice import check_url, choose_container, choose_service
from gridcontainer.client._client import BadFile, Client, NoContainer, container_of, is_handle, name_in
from gridcontainer.client._connections import Unreachable, silence_of_at_most
from gridcontainer.client._interruption import Interrupted, Interruption
from gridcontainer.client._launch import SharedContainer, start_detached
from gridcontainer.client._patience import LONGEST_WAIT_SECONDS, PATIENCE_SECONDS, Patience, TimedOut
from gridcontainer.client._tls import user_credential_files

__all__ = [
    "LONGEST_WAIT_SECONDS",
    "PATIENCE_SECONDS",
    "BadFile",
    "Client",
    "Interrupted",
    "Interruption",
    "NoContainer",
    "Patience",
    "SharedContainer",
    "TimedOut",
    "Unreachable",
    "check_url",
    "choose_container",
    "choose_service",
    "container_of",
    "is_handle",
    "name_in",
    "silence_of_at_most",
    "start_detached",
    "user_credential_files",
]
