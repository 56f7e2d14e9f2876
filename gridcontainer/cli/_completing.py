"""What a Tab offers from a container that is up. It never starts one, waits long or complains."""

import functools
import re
from collections.abc import Callable, Iterable
from itertools import islice

import click
from click.shell_completion import CompletionItem

from gridcontainer import plugins
from gridcontainer.client import Client, choose_container, silence_of_at_most
from gridcontainer.messages.core import ListDeployments, ListServices, ListSettings
from gridcontainer.settings import BATCH_ENGINES, BUILT_IN_ENGINE

MOST_OFFERED = 500
_PATIENCE_SECONDS = 1.0
# Others choose these names, and a shell puts a completion on the command line as it is.
_PLAIN = re.compile(r"\w[\w.@/-]*", re.ASCII)

Completer = Callable[[click.Context, click.Parameter, str], list[CompletionItem]]
Offer = str | tuple[str, str]  # With a description, for the shells that show one.


def live(find: Callable[[Client, click.Context, str], Iterable[Offer]]) -> Completer:
    @functools.wraps(find)
    def complete(context: click.Context, parameter: click.Parameter, begun: str) -> list[CompletionItem]:
        try:
            with silence_of_at_most(_PATIENCE_SECONDS):
                client = choose_container(context.params.get("url") or context.find_root().params.get("url"))
                offers = ((one, "") if isinstance(one, str) else one for one in find(client, context, begun))
                fitting = (one for one in offers if one[0].startswith(begun) and _PLAIN.fullmatch(one[0]))
                chosen = dict(islice(fitting, MOST_OFFERED))
        except Exception:  # Anything printed would land in the middle of the user's line.
            return []
        return [
            CompletionItem(word, help=re.sub(r"[^\w./-]+", " ", about)[:60] or None)
            for word, about in chosen.items()
        ]

    return complete


def files(context: click.Context, parameter: click.Parameter, begun: str) -> list[CompletionItem]:
    return [CompletionItem(begun, type="file")]


def engines(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    return sorted(
        one for one in {BUILT_IN_ENGINE, *BATCH_ENGINES, *plugins.engines()} if one.startswith(begun)
    )


@live
def service_names(client: Client, context: click.Context, begun: str) -> Iterable[Offer]:
    """Instances are many, so they come only once a type and its slash are typed."""
    page = client.call("Registry", ListServices(persistent_only="/" not in begun))
    return [one.name for one in page.services]


@live
def deployment_names(client: Client, context: click.Context, begun: str) -> Iterable[Offer]:
    return [(one.name, one.state.value) for one in client.call("Master", ListDeployments()).services]


@live
def operation_names(client: Client, context: click.Context, begun: str) -> Iterable[Offer]:
    from gridcontainer.api.remote import Remote

    operations = Remote.connect(client, context.params["name"]).description.operations
    return [(name, operation.documentation) for name, operation in operations.items()]


def setting_names(context: click.Context, parameter: click.Parameter, begun: str) -> list[CompletionItem]:
    if "." in begun:
        return _settings_in_force(context, parameter, begun)
    return [CompletionItem(name) for name in sorted(plugins.installed("settings")) if name.startswith(begun)]


@live
def _settings_in_force(client: Client, context: click.Context, begun: str) -> Iterable[Offer]:
    return [one.name for one in client.call("Master", ListSettings()).settings]
