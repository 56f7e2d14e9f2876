"""The verb `eval`."""

import click

from gridcondor.classad import (
    ERROR,
    ClassAd,
    ClassAdSyntaxError,
    LimitExceeded,
    evaluate_strictly,
    parse_ads,
    parse_expr,
    unparse,
)
from gridcondor.cli._parameters import EXPRESSION_ARGUMENTS, refuse_unknown_options
from gridcondor.client.source import read_source
from gridcondor.local_host import LocalHost
from gridcontainer.cli import BadInput, printable
from gridcontainer.limits import take_limits_of


@click.command("eval", context_settings=EXPRESSION_ARGUMENTS)
@click.argument("texts", metavar="EXPR...", nargs=-1, required=True)
@click.option("--my", metavar="AD", help="A file with the ad that MY names; - is standard input.")
@click.option("--target", metavar="AD", help="A file with the ad that TARGET names.")
def evaluate(texts: tuple[str, ...], my: str | None, target: str | None) -> None:
    """Evaluate ClassAd expressions, and print each value on a line."""
    refuse_unknown_options(texts)
    take_limits_of(None)
    expressions = []
    for number, text in enumerate(texts, 1):
        try:
            expressions.append(parse_expr(text))
        except ClassAdSyntaxError as error:
            raise _located(f"<expression {number}>", error) from None
    host = LocalHost()
    my_ad, target_ad = (None if path is None else _read_ad(host, path) for path in (my, target))
    for number, expression in enumerate(expressions, 1):
        try:
            value = evaluate_strictly(expression, my_ad, target_ad)
        except LimitExceeded as error:
            value = ERROR
            click.echo(f"<expression {number}>: {error}", err=True)
        click.echo(printable(unparse(value)))


def _read_ad(host: LocalHost, path: str) -> ClassAd:
    source, text = read_source(host, path)
    try:
        ads = parse_ads(text)
    except ClassAdSyntaxError as error:
        raise _located(source, error) from None
    if len(ads) > 1:
        raise BadInput(f"{source}:1: it holds {len(ads)} ads, and one is needed")
    return ads[0] if ads else ClassAd()


def _located(source: str, error: ClassAdSyntaxError) -> BadInput:
    return BadInput(f"{source}:{error.line}: {error.cause}, at column {error.column}")
