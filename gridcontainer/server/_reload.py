"""Taking a running container from one catalogue to another, wholly or not at all."""

import asyncio
import contextlib

from gridcontainer.home import HomeError
from gridcontainer.hosting import Container, StoreFailed
from gridcontainer.messages.core import BadConfiguration, Reloaded
from gridcontainer.server._catalogue import Catalogue
from gridcontainer.settings import SettingsError
from gridcontainer.soap import Unavailable
from gridcontainer.soap.contracts import ContractError

REFUSALS = (SettingsError, ContractError, HomeError)


async def change_over(container: Container, old: Catalogue, new: Catalogue) -> Reloaded:
    """Raises BadConfiguration, with `old` still in force."""
    try:
        return await _apply(container, new)
    except REFUSALS as error:
        raise BadConfiguration(str(error)) from None
    except StoreFailed:
        raise
    except Unavailable as error:  # Only starting a service could show this.
        with contextlib.suppress(Unavailable):
            await _apply(container, old)
        raise BadConfiguration(error.description) from None


async def _apply(container: Container, new: Catalogue) -> Reloaded:
    deployments = container.deployments
    added = [name for name in new.classes if name not in deployments]
    removed = [name for name in deployments if name not in new.classes]
    kept = [deployments[name] for name in deployments if name in new.classes]
    unread = {table for name in removed for table in deployments[name].tables}
    unread -= {table for deployment in kept for table in deployment.tables}
    changed = new.settings.succeed(container.settings, unread)
    tables = {setting.partition(".")[0] for setting in changed}
    renewed = [one for one in kept if one.cls is not new.classes[one.name] or one.tables & tables]

    _adopt(container, new, added)
    outcomes = await asyncio.gather(
        *(deployment.renew(new.classes[deployment.name]) for deployment in renewed),
        *(deployments[name].start() for name in added if not deployments.is_stopped(name)),
        return_exceptions=True,
    )
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
    for name in removed:
        await deployments[name].stop()
        deployments.discard(name)
    return Reloaded(tuple(changed), (), tuple(added), tuple(removed), tuple(one.name for one in renewed))


def _adopt(container: Container, new: Catalogue, added: list[str]) -> None:
    """One step, with nothing started or stopped: no request can see a change that is then refused."""
    settings, contracts = container.settings, container.contracts
    try:
        container.use_contracts(new.contracts(), new.classes.values())
        container.settings = new.settings
        for name in added:
            container.deployments.add(name, new.classes[name])
        new.settings.refuse_unread_tables()
    except BaseException:
        for name in container.deployments.keys() & set(added):
            container.deployments.discard(name)
        container.settings, container.contracts = settings, contracts
        raise
