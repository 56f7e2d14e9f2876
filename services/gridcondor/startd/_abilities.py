"""What this worker can run and fetch, as its slots' ads say it."""

import asyncio
from collections.abc import Callable

from gridcondor.classad import ClassAd
from gridcondor.policy import Policy
from gridcondor.startd._settings import StartdSettings
from gridcondor.starter import METHODS_ATTRIBUTE, ScratchRoot, TransferPlugins
from gridcondor.universes.worker import Universes
from gridcontainer.settings import BadSetting, Settings


class Abilities:
    def __init__(
        self, settings: Settings, policy: Policy, scratch: ScratchRoot, changed: Callable[[], None]
    ) -> None:
        self._changed = changed
        try:
            tables = settings.table("startd", StartdSettings).universes
            self.universes = Universes(tables, policy.text, lambda: scratch.make({}), self._update)
        except BadSetting as error:
            raise settings.error("startd", error.key, f"startd.{error.key}: {error}") from None
        self.transfer_plugins = TransferPlugins(policy, self._update)
        self.ad = self._attributes()  # The parent of every slot's, so the owner's attributes come first.

    def _attributes(self) -> ClassAd:
        ad = self.transfer_plugins.attributes()
        ad.update(self.universes.attributes())
        if self.transfer_plugins.pending:
            ad["PendingAttributes"] = f"{METHODS_ATTRIBUTE},{ad.get_str('PendingAttributes')}".rstrip(",")
        return ad

    def _update(self) -> None:
        if (attributes := self._attributes()) != self.ad:
            self.ad.clear()
            self.ad.update(attributes)
            self._changed()

    async def run(self) -> None:
        await asyncio.gather(self.transfer_plugins.run(), self.universes.run())
