"""The verb `delegate`."""

import math

import click

from gridcontainer.cli import Failure, chosen_url, url_option
from gridcontainer.cli.browse import api_errors
from gridcontainer.client import user_credential_files


@click.command()
@click.argument("handle", required=False)
@click.option(
    "--hours",
    type=click.FloatRange(0, 720, min_open=True),
    default=12,
    show_default=True,
    help="How long the proxy lasts, at most.",
)
@click.option("--limited", is_flag=True, help="Delegate a limited proxy, which cannot start jobs.")
@url_option
def delegate(handle: str | None, hours: float, limited: bool, url: str | None) -> None:
    """Delegate your X.509 proxy for jobs to use, and print its handle. With HANDLE, refresh that one.

    A job names it with +DelegatedCredential = "HANDLE".
    """
    import gridcontainer
    from gridcontainer.security import pki

    if math.isnan(hours):
        raise click.BadParameter("it must be a number", param_hint="--hours")
    if (files := user_credential_files()) is None:
        raise Failure("you have no proxy to delegate; `gridcontainer cert proxy` makes one")
    try:
        own = pki.Credential.read(*files)
        pki.check_can_sign(own.chain)
        with api_errors(), gridcontainer.connect(handle or "Delegation", url=chosen_url(url)) as service:
            credential = service if handle else service.create()
            key = pki.requested_key(credential.getRequest())
            proxy = pki.make_proxy(own, key, hours * 3600, limited)
            credential.refresh(pki.chain_pem((proxy, *own.chain)).decode())
            credential.SetTerminationTime(RequestedLifetimeDuration="P30D")
            click.echo(credential.handle)
    except pki.BadCredential as error:
        raise Failure(str(error)) from None
