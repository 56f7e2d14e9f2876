"""The verbs that work on any service: `services`, `inspect`, `call` and `wsdl`, and following its events."""

import contextlib
import itertools
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gridcontainer.cli._completing import operation_names, service_names
from gridcontainer.cli._support import (
    BadInput,
    Failure,
    chosen_url,
    json_option,
    printable,
    table,
    url_option,
    usage_errors,
    with_client,
)
from gridcontainer.cli._values import parse_arguments, read_request, to_json, to_text
from gridcontainer.client import Client, choose_service
from gridcontainer.limits import take_limits_of
from gridcontainer.messages.core import ListedService, ListServices

if TYPE_CHECKING:
    from gridcontainer.api.remote import Remote

_LONGEST_VALUE = 200


@contextlib.contextmanager
def api_errors() -> Iterator[None]:
    """For verbs that use the Python client."""
    from gridcontainer import ServiceFault

    try:
        with usage_errors():
            yield
    except ServiceFault as fault:
        if fault.name == "InvalidRequest":
            raise BadInput(f"gridcontainer: {fault}") from None
        raise Failure(str(fault)) from None


def _connect(name: str, url: str | None) -> "Remote":
    from gridcontainer.api.remote import Remote

    return Remote.connect(*choose_service(name, chosen_url(url)))


def _listed(client: Client) -> Iterator[ListedService]:
    cursor = None
    while True:
        page = client.call("Registry", ListServices(cursor=cursor))
        yield from page.services
        if (cursor := page.next) is None:
            return


@click.command()
@click.option("--interface", metavar="NAME", help="Only those that have it, such as Factory or ogsi:Factory.")
@json_option
@with_client
def services(client: Client, interface: str | None, as_json: bool) -> None:
    """List the services and instances in the container's registry."""
    listed = [
        service
        for service in _listed(client)
        if interface is None or any(interface in (str(one), one.local, one.tag) for one in service.interfaces)
    ]
    if as_json:
        fields = [
            {
                "name": one.name,
                "handle": one.handle,
                "url": one.url,
                "interfaces": [q.tag for q in one.interfaces],
            }
            for one in listed
        ]
        click.echo(to_json(fields, indent=2))
    else:
        rows = [(one.name, one.interfaces[0].local if one.interfaces else "", one.handle) for one in listed]
        click.echo(table(("NAME", "INTERFACE", "HANDLE"), rows))


@click.command()
@click.argument("name", shell_complete=service_names)
@click.argument("elements", metavar="[ELEMENT]...", nargs=-1)
@click.option("--operations", is_flag=True, help="Show its operations and their arguments instead.")
@json_option
@url_option
def inspect(name: str, elements: tuple[str, ...], operations: bool, as_json: bool, url: str | None) -> None:
    """Show a service's data. NAME may be a handle or a URL."""
    if operations and elements:
        raise click.UsageError("--operations takes no ELEMENT")
    with api_errors():
        remote = _connect(name, url)
        if operations:
            _show_operations(remote.signatures(), as_json)
            return
        values, refusals = (
            (remote.read(list(map(remote.member, elements))), {}) if elements else remote.read_all()
        )
    if as_json:
        click.echo(to_json(values, indent=2))
    else:
        click.echo(table(("ELEMENT", "VALUE"), list(_rows(values, whole=bool(elements)))))
    for element, refusal in refusals.items():
        click.echo(printable(f"{element} is left out: {refusal.description}"), err=True)


def _rows(values: dict[str, Any], *, whole: bool) -> Iterator[tuple[str, str]]:
    """A line for each value. Unless they were asked for by name, long ones are cut short."""
    for name, value in values.items():
        for index, item in enumerate((value or [""]) if isinstance(value, list) else [value]):
            text = to_text(item)
            yield (
                "" if index else name,
                text if whole or len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}...",
            )


def _show_operations(signatures: dict[str, tuple[str, str]], as_json: bool) -> None:
    if as_json:
        fields = {name: {"signature": one, "documentation": text} for name, (one, text) in signatures.items()}
        click.echo(to_json(fields, indent=2))
        return
    for signature, documentation in signatures.values():
        click.echo(printable(signature))
        if documentation:
            click.echo(
                printable(click.wrap_text(documentation, initial_indent="    ", subsequent_indent="    "))
            )


@click.command()
@click.argument("name", shell_complete=service_names)
@click.argument("operation", shell_complete=operation_names)
@click.argument("arguments", metavar="[VALUE | ARGUMENT=TEXT | ARGUMENT:=JSON]...", nargs=-1)
@click.option(
    "--input", "file", metavar="FILE", help="The arguments as a JSON object, or the request as XML."
)
@json_option
@url_option
def call(
    name: str, operation: str, arguments: tuple[str, ...], file: str | None, as_json: bool, url: str | None
) -> None:
    """Call an operation of a service, once. NAME may be a handle or a URL.

    `inspect NAME --operations` lists the operations. Repeat an argument to give it several values.
    """
    if file is not None:
        take_limits_of(None)
    request = {} if file is None else read_request(file)
    with api_errors():
        positional, named = parse_arguments(arguments)
        if isinstance(request, dict):
            result = _connect(name, url).call(operation, positional, request | named)
        elif arguments:
            raise ValueError("a request in XML takes no further arguments")
        else:
            result = _connect(name, url).call(operation, [request], {})
    if as_json:
        click.echo(to_json(result, indent=2))
    elif result is not None:
        click.echo(printable(to_text(result, indent=2)))


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@with_client
def wsdl(client: Client, folder: Path) -> None:
    """Save the WSDL of every service and instance type, with its schemas, for use with no network."""
    from gridcontainer.api.documents import fetch_all

    documents = fetch_all(client)
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in documents.items():
        (folder / name).write_bytes(text)
    count = sum(name.endswith(".wsdl") for name in documents)
    click.echo(printable(f"Saved {count} WSDL files and {len(documents) - count} schemas in {folder}"))


def follow_service(
    name: str,
    url: str | None,
    topics: Sequence[str],
    *,
    after: int | None,
    attributes: Sequence[str],
    limit: int | None,
    as_json: bool,
) -> None:
    """Print a service's notifications, a line each, until it ends."""
    from gridcontainer import connect

    for number in (signal.SIGTERM, signal.SIGHUP):  # So that the subscription is ended.
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    with api_errors():
        service = connect(name, url=chosen_url(url))
        with service.subscribe(*topics, after=after, attributes=attributes) as subscription:
            click.echo(printable(f"Watching {service.handle}"), err=True)
            for one in itertools.islice(subscription, limit):
                if as_json:
                    fields = {
                        "sequence": one.sequence,
                        "topic": one.topic,
                        "name": one.name,
                        "value": one.value,
                    }
                    click.echo(to_json(fields))
                else:
                    click.echo(printable(f"{one.sequence}  {one.topic or one.name}  {to_json(one.value)}"))
