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
@click.option("--groups", is_flag=True, help="List the accounting groups, with their quotas.")
@json_option
@with_client
def userprio(
    client: Client, user: str | None, set_factor: float | None, reset_usage: bool, groups: bool, as_json: bool
) -> None:
    """List users' priorities and usage, best first. A USER is NAME@DOMAIN."""
    if user is None and (set_factor is not None or reset_usage):
        raise click.UsageError("name the USER to change")
    if user and groups:
        raise click.UsageError("--groups takes no USER")
    pool, kind = Pool(client), "IsAccountingGroup" if groups else "!IsAccountingGroup"
    try:
        if user and set_factor is not None:
            pool.call(SetPriorityFactor(user, set_factor), "Accountant")
        if user and reset_usage:
            pool.call(ResetUsage(user), "Accountant")
        ads = list(pool.ads(QueryPriorities(f"Name =?= {unparse(user)}" if user else kind)))
    except NoSuchServiceStarted:
        raise Failure("this pool has no Accountant") from None
    if user and not ads:
        raise Failure(f"there is no account for {user}")
    ads.sort(key=lambda ad: ad.get_float("Priority"))
    if as_json:
        click.echo(format_ads(ads, "json"), nl=False)
    elif groups:
        click.echo(table(("GROUP", "QUOTA", "SURPLUS", "IN_USE", "HOURS"), [_group_row(ad) for ad in ads]))
    else:
        click.echo(table(("USER", "PRIORITY", "FACTOR", "IN_USE", "HOURS"), [_row(ad) for ad in ads]))


def _row(ad: ClassAd) -> list[str]:
    return [
        ad.get_str("Name"),
        f"{ad.get_float('Priority'):.2f}",
        f"{ad.get_float('PriorityFactor'):.2f}",
        *_usage(ad),
    ]


def _group_row(ad: ClassAd) -> list[str]:
    surplus = "no" if ad.get_str("SurplusPolicy", "no") == "no" else "yes"
    return [ad.get_str("Name"), f"{ad.get_float('EffectiveQuota'):g}", surplus, *_usage(ad)]


def _usage(ad: ClassAd) -> tuple[str, str]:
    return (
        f"{ad.get_float('WeightedResourcesUsed'):g}",
        f"{ad.get_float('WeightedAccumulatedUsage') / 3600:.2f}",
    )
