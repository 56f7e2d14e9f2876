"""Subscriptions that a submission makes for its own jobs, in its own commit."""

from collections.abc import Sequence
from dataclasses import replace

from gridcondor.engines import Engine
from gridcontainer.events import Subscriptions, Terms
from gridcontainer.hosting import Service
from gridcontainer.messages import wsn
from gridcontainer.ports.wsn import prepare_subscription
from gridcontainer.security import Caller
from gridcontainer.soap import Fault, InvalidRequest, NotAuthorized


class Subscribers:
    def __init__(self, scheduler: Service, engine: Engine) -> None:
        self._scheduler, self._engine = scheduler, engine
        self._subscriptions = scheduler.container.shared(Subscriptions)

    def prepare(self, request: wsn.Subscribe, caller: Caller) -> str:
        """The terms as text, or a refusal. Nothing changes yet."""
        try:
            terms = prepare_subscription(self._scheduler, request, caller)
        except NotAuthorized:
            raise
        except Fault as refusal:
            raise InvalidRequest(f"Subscribe: {refusal}") from None
        if terms.watches or terms.start_after is not None:
            raise InvalidRequest(
                "Subscribe: it follows the new jobs from their start, so it takes only topics under"
                " condor:Job, and no startAfter"
            )
        return terms.text()

    def add(self, prepared: str, expires: float | None, clusters: Sequence[int]) -> str:
        """Call just before the jobs' first events. Returns the subscription's path."""
        terms = replace(Terms.read(prepared), families=tuple(map(str, clusters)))
        subscription = self._subscriptions.add(self._scheduler, terms, expires)
        if not clusters:
            subscription.finish(subscription.cursor)
        return subscription.path

    def cluster_left(self, cluster: int) -> None:
        for subscription in self._subscriptions.following(self._scheduler.path, str(cluster)):
            if not any(self._engine.has_cluster(int(one)) for one in reversed(subscription.terms.families)):
                subscription.finish(self._subscriptions.log.last)
