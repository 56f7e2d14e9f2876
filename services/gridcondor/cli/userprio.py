"""The verb `userprio`."""

import click

from gridcondor.classad import ClassAd, format_ads, unparse
from gridcondor.client.pool import Pool
from gridcondor.messages.accounting import QueryPriorities, ResetUsage, SetPriorityFactor
from gridcontainer.cli import Failure, json_option, table, with_client
from gridcontainer.client import Client
from gridcontainer.messages.ogsi import NoSuchServiceStarted


@click.command()
@click.argument("user", required=False)
@click.option("--set-factor", metavar="FACTOR", type=float, help="Set the user's priority factor.")
@click.option("--reset-usage", is_flag=True, help="Set the user's accumulated usage to zero.")
@json_option
@with_client
def userprio(
    client: Client, user: str | None, set_factor: float | None, reset_usage: bool, as_json: bool
) -> None:
    """List users' priorities and usage, best first. A USER is NAME@DOMAIN."""
    if user is None and (set_factor is not None or reset_usage):
        raise click.UsageError("name the USER to change")
    pool = Pool(client)
    try:
        if user and set_factor is not None:
            pool.call(SetPriorityFactor(user, set_factor), "Accountant")
        if user and reset_usage:
            pool.call(ResetUsage(user), "Accountant")
        ads = list(pool.ads(QueryPriorities(f"Name =?= {unparse(user)}" if user else "!IsAccountingGroup")))
    except NoSuchServiceStarted:
        raise Failure("this container has no Accountant; the htcondor engine has one") from None
    if user and not ads:
        raise Failure(f"there is no account for {user}")
    ads.sort(key=lambda ad: ad.get_float("Priority"))
    if as_json:
        click.echo(format_ads(ads, "json"), nl=False)
    else:
        click.echo(table(("USER", "PRIORITY", "FACTOR", "IN_USE", "HOURS"), [_row(ad) for ad in ads]))


def _row(ad: ClassAd) -> list[str]:
    return [
        ad.get_str("Name"),
        f"{ad.get_float('Priority'):.2f}",
        f"{ad.get_float('PriorityFactor'):.2f}",
        f"{ad.get_float('WeightedResourcesUsed'):g}",
        f"{ad.get_float('WeightedAccumulatedUsage') / 3600:.2f}",
    ]
