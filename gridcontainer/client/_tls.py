"""What a client believes and presents. Plain HTTP pays for none of it."""

import functools
import os
import ssl
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from gridcontainer.home import Home, is_loopback


def may_carry_secrets(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "https" or is_loopback(parts.hostname or "")


def user_credential_files() -> tuple[Path, Path] | None:
    """The files of the user's proxy or certificate, and of its key."""
    from gridcontainer.security import dialling

    return dialling.user_credential_files()


def pinned_to(home: Home) -> Callable[[], ssl.SSLContext]:
    """A home says which certificate its container has, so `down` works even once that has expired."""

    @functools.cache
    def context() -> ssl.SSLContext:
        from gridcontainer.security.dialling import pinning

        return pinning(lambda: address.fingerprint if (address := home.address()) else "")

    return context


def by_convention(*, with_credential: bool) -> ssl.SSLContext:
    from gridcontainer.security.dialling import user_ca_folders, verifying

    credential = user_credential_files() if with_credential else None
    return verifying(user_ca_folders(), credential, system_too=not os.environ.get("X509_CERT_DIR"))
