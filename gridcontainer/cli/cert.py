"""The verbs under `cert`. They work on files, so no container need be up."""

import contextlib
import json
import os
import socket
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gridcontainer.cli._support import BadInput, Failure, json_option, printable, table, usage_errors
from gridcontainer.home import Home
from gridcontainer.soap import NotAuthorized

if TYPE_CHECKING:
    from cryptography import x509

DAY = 86_400
_FILE = click.Path(dir_okay=False, path_type=Path)


@contextlib.contextmanager
def _bad_credentials() -> Iterator[None]:
    from gridcontainer.security.pki import BadCredential

    try:
        yield
    except BadCredential as error:
        raise BadInput(f"gridcontainer: {error}") from None


@click.group()
def cert() -> None:
    """Make, show and revoke X.509 certificates."""
    click.get_current_context().with_resource(_bad_credentials())


def _days(default: int) -> Callable[[Callable[..., None]], Callable[..., None]]:
    kind = click.FloatRange(0, 36_500, min_open=True)
    return click.option("--days", type=kind, default=default, show_default=True, help="How long it lasts.")


def _made(what: str, chain: "tuple[x509.Certificate, ...]", place: Path) -> None:
    from gridcontainer.security import pki

    name, until = pki.slash_form(pki.end_entity(chain).subject), pki.when(pki.expiry(chain))
    click.echo(printable(f"Made {what} {name} in {place}, good until {until}."))


@cert.command()
@click.option("--name", metavar="DN", help="Its name. Default: /O=THIS-HOST/CN=CA.")
@_days(3650)
def ca(name: str | None, days: float) -> None:
    """Make this home's CA, and trust it."""
    from gridcontainer.security import pki

    with usage_errors():
        subject = pki.parse_dn(name or f"/O={socket.gethostname()}/CN=CA")
    if not (home := Home.default()).path.is_dir():
        home.create()
    authority = pki.Authority.create(home.authority, subject, pki.new_key(3072), days * DAY)
    authority.publish(home.roots_folder(home.trusted))
    _made("the CA", (authority.certificate,), home.authority)
    click.echo(f"Clients need a copy of {home.trusted}.")


@cert.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--out", type=_FILE, help="For another machine. Default: host.pem in the home.")
@_days(397)
def host(names: tuple[str, ...], out: Path | None, days: float) -> None:
    """Make or renew a host certificate. NAME is each name or address that clients will dial."""
    from gridcontainer.security import pki

    if out and not names:
        raise click.UsageError("give the NAME of the machine that it is for")
    home = Home.default()
    path = out or home.host_credential
    if not names and path.exists():
        names = pki.hosts_in(pki.read_chain(path)[0])
    names = names or tuple(dict.fromkeys((socket.getfqdn(), socket.gethostname(), "localhost", "127.0.0.1")))
    authority, key = pki.Authority(home.authority), pki.new_key()
    certificate = authority.issue(authority.name_for("Hosts", names[0]), key.public_key(), days * DAY, names)
    pki.Credential((certificate,), key).write(path)
    if not out and home.multi_user:
        path.chmod(0o640)  # The container reads it through its group.
    _made("the host certificate", (certificate,), path)
    if not out and (address := home.address()) and not address.fingerprint:
        click.echo("The container will speak TLS from its next start.")


@cert.command()
@click.argument("name")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to write, which its user keeps as ~/.globus. Default: ./NAME.",
)
@_days(397)
def user(name: str, out: Path | None, days: float) -> None:
    """Make a user's certificate and key, with a copy of the CA."""
    from gridcontainer.security import pki

    authority, key = pki.Authority(Home.default().authority), pki.new_key()
    subject = authority.name_for("Users", name)
    if not out and ("/" in name or name.startswith(".")):
        raise click.UsageError(f"{name!r} cannot name a folder; give --out")
    folder = out or Path(name)
    if os.path.lexists(folder / "userkey.pem"):
        raise Failure(f"{folder / 'userkey.pem'} exists, and may be another CA's; move it away first")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    certificate = authority.issue(subject, key.public_key(), days * DAY)
    pki.Credential((certificate,), key).write(folder / "usercert.pem", folder / "userkey.pem")
    authority.publish(folder / "certificates")
    _made("the certificate", (certificate,), folder)


@cert.command()
@click.option("--hours", type=click.FloatRange(0, 24 * 366, min_open=True), default=12, show_default=True)
@click.option("--limited", is_flag=True, help="It may move files, but not start jobs.")
@click.option("--path-length", type=click.IntRange(0, 127), help="How many proxies may descend from it.")
@click.option("--out", type=_FILE, help="Default: $X509_USER_PROXY, or /tmp/x509up_uUID.")
def proxy(hours: float, limited: bool, path_length: int | None, out: Path | None) -> None:
    """Make a proxy from $X509_USER_CERT and $X509_USER_KEY, or from ~/.globus."""
    from gridcontainer.security import dialling, pki

    files, out = dialling.user_certificate_files(), out or dialling.default_proxy_file()
    if out.exists() and any(file.exists() and out.samefile(file) for file in files):
        raise click.UsageError(f"the proxy would replace {out}, which it is made from")
    try:
        issuer = pki.Credential.read(*files)
    except pki.LockedKey:
        phrase = click.prompt(f"Pass phrase for {files[1]}", hide_input=True, err=True)
        issuer = pki.Credential.read(*files, phrase.encode())
    key = pki.new_key()
    chain = (pki.make_proxy(issuer, key.public_key(), hours * 3600, limited, path_length), *issuer.chain)
    pki.Credential(chain, key).write(out)
    _made("a limited proxy of" if pki.is_limited(chain) else "a proxy of", chain, out)


def _fields(chain: "tuple[x509.Certificate, ...]") -> dict[str, Any]:
    from gridcontainer.security import pki

    holder = pki.end_entity(chain)
    hosts = pki.hosts_in(holder)
    kind = "CA" if pki.is_authority(holder) else "host" if hosts else "user"
    if pki.is_proxy(chain[0]):
        kind = "limited proxy" if pki.is_limited(chain) else "proxy"
    return {
        "identity": pki.slash_form(holder.subject),
        "kind": kind,
        "issuer": pki.slash_form(holder.issuer),
        "serial": f"{holder.serial_number:x}",
        "hosts": list(hosts),
        "expires": datetime.fromtimestamp(pki.expiry(chain), UTC).isoformat(timespec="seconds"),
    }


@cert.command()
@click.argument("file", type=_FILE, required=False)
@json_option
def show(file: Path | None, as_json: bool) -> None:
    """Show whom a certificate stands for, and until when. Default: the one that you would present."""
    from gridcontainer.security import dialling, pki

    if not file:
        if not (files := dialling.user_credential_files()):
            raise Failure("you have no proxy or certificate; name a FILE")
        file = files[0]
    chain = pki.read_chain(file)
    fields = {"file": str(file), **_fields(chain), "problem": None}
    try:
        if fields["kind"] != "CA":
            pki.verify_chain(chain, pki.Trust(*dialling.user_ca_folders()))
    except NotAuthorized as refusal:
        fields["problem"] = refusal.description
    if as_json:
        click.echo(json.dumps(fields, indent=2))
        return
    hours = (pki.expiry(chain) - datetime.now(UTC).timestamp()) / 3600
    left = "past" if hours <= 0 else f"in {hours:.1f} hours" if hours < 48 else f"in {hours / 24:.0f} days"
    fields |= {"hosts": ", ".join(fields["hosts"]), "expires": f"{pki.when(pki.expiry(chain))} ({left})"}
    for label, value in fields.items():
        if value:
            click.echo(printable(f"{label.capitalize():<9} {value}"))


@cert.command("list")
@json_option
def list_certificates(as_json: bool) -> None:
    """Show all that this home's CA has issued."""
    from gridcontainer.security import pki

    authority = pki.Authority(Home.default().authority)
    revoked = {entry.serial_number for entry in authority.crl()}
    found: list[dict[str, Any]] = [
        _fields((one,)) | {"revoked": one.serial_number in revoked} for one in authority.issued()
    ]
    rows = [
        (one["serial"], "revoked" if one["revoked"] else one["expires"], one["identity"]) for one in found
    ]
    click.echo(json.dumps(found, indent=2) if as_json else table(("SERIAL", "EXPIRES", "IDENTITY"), rows))


@cert.command()
@click.argument("which", metavar="SERIAL|DN|FILE")
def revoke(which: str) -> None:
    """Revoke a certificate, or all with this name, and with it every proxy made from it."""
    from gridcontainer.security import pki

    home = Home.default()
    authority = pki.Authority(home.authority)
    chosen = [
        one
        for one in authority.issued()
        if which == pki.slash_form(one.subject) or which.lower().lstrip("0") == f"{one.serial_number:x}"
    ]
    if not chosen and not os.path.isfile(which):
        raise Failure(f"{which} is no file, nor a serial or a name that `gridcontainer cert list` shows")
    for certificate in chosen or [pki.end_entity(pki.read_chain(Path(which)))]:
        authority.revoke(certificate)
        authority.publish(home.roots_folder(home.trusted))
        click.echo(f"Revoked {certificate.serial_number:x}, of {pki.slash_form(certificate.subject)}.")
