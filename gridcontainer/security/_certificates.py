"""Where a container's certificates are, and what those files hold now."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from gridcontainer.home import Home, HomeError
from gridcontainer.settings import BadSetting, Settings

if TYPE_CHECKING:
    from gridcontainer.security.pki import Credential, Trust

GRID_CA_FOLDER = Path("/etc/grid-security/certificates")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TlsSettings:
    certificate: str | None = None
    key: str | None = None  # None: it is in the certificate's file.
    ca_directory: str | None = field(default=None, metadata={"environment": "X509_CERT_DIR"})

    def __post_init__(self) -> None:
        if self.key is not None and self.certificate is None:
            raise BadSetting("key", "needs tls.certificate too")


def ca_folders(home: Home, chosen: Path | None = None) -> tuple[Path, ...]:
    """The home's own, and the one that is chosen or in `X509_CERT_DIR`. Failing both, the grid's usual."""
    if not chosen and (named := os.environ.get("X509_CERT_DIR")):
        chosen = Path(named).absolute()
    if not chosen and not home.trusted.is_dir():
        chosen = GRID_CA_FOLDER
    return (home.trusted, chosen) if chosen else (home.trusted,)


class Certificates:
    """A container's host credential and trusted CAs. Both follow their files and the settings."""

    def __init__(self, home: Home, settings: Callable[[], Settings]) -> None:
        self._home, self._settings = home, settings
        self._trust: Trust | None = None
        self._trust_settings: Settings | None = None
        self._host: Credential | None = None
        self._host_stamp: object = None
        if (folder := self._path("ca_directory")) and not folder.is_dir():
            raise settings().error("tls", "ca_directory", f"tls.ca_directory: {folder} is not a folder")
        self.host()

    def _path(self, key: str) -> Path | None:
        settings = self._settings()
        with settings.noting_tables():  # It is no table of whichever service is asking.
            text: str | None = getattr(settings.table("tls", TlsSettings), key)
        if text is None:
            return None
        return (settings.file.parent if settings.file else Path.cwd()) / os.path.expanduser(text)

    def ca_folders(self) -> tuple[Path, ...]:
        return (*ca_folders(self._home, self._path("ca_directory")), self._home.revocations)

    def own_crl(self) -> str:
        """That of the CA which issued the host certificate, in PEM, for a head to pass on. May be empty."""
        host = self.host()
        return self.trust().current().crl_of(host.certificate.issuer) if host else ""

    def take_crl(self, pem: str) -> None:
        """It goes in a folder of its own, since a multi-user container cannot write among the CAs."""
        from gridcontainer.security.pki import install_crl

        try:
            if pem:
                install_crl(self._home.revocations, pem, self.trust().current().authorities)
        except OSError as error:
            log.warning("the pool's CRL cannot be saved: %s", error)

    def trust(self) -> "Trust":
        if self._trust is None or self._trust_settings is not self._settings():
            from gridcontainer.security.pki import Trust

            self._trust, self._trust_settings = Trust(*self.ca_folders()), self._settings()
        return self._trust

    def host_files(self) -> tuple[Path, Path] | None:
        """The certificate's and the key's."""
        if certificate := self._path("certificate"):
            return certificate, self._path("key") or certificate
        return (self._home.host_credential,) * 2 if self._home.host_credential.exists() else None

    def host(self) -> "Credential | None":
        """The same object until its files change. If they are then unusable, the last good one stays."""
        if (files := self.host_files()) and (stamps := tuple(map(stamp, files))) != self._host_stamp:
            from gridcontainer.security.pki import BadCredential, Credential, weakness_of

            try:
                host = Credential.read(*files)
                if weakness := weakness_of(host.certificate):
                    raise BadCredential(f"{files[0]} {weakness}")
                self._host = host
            except BadCredential as error:
                if self._host is None:
                    raise HomeError(f"the host certificate cannot be used: {error}") from None
                log.warning("the old host certificate stays in use: %s", error)
            self._host_stamp = stamps
        return self._host


def stamp(path: Path) -> object:
    """Changes when a file does, or when a folder gains or loses one."""
    try:
        status = path.stat()
    except OSError:
        return path
    return status.st_ino, status.st_size, status.st_ctime_ns
