"""PausableSubscriptionManager."""

import math
import time
from dataclasses import replace

from gridcontainer.events import Subscription, consumer_of, without_credentials
from gridcontainer.hosting import Adapter, Lifetime, operation, service_data
from gridcontainer.messages import wsn
from gridcontainer.messages.ogsi import Done
from gridcontainer.messages.wsa import EndpointReference
from gridcontainer.security import Caller, Level
from gridcontainer.soap import WSNT, WSNTW, Instant


class ManagerPort(Adapter[Subscription]):
    interfaces = (WSNTW["SubscriptionManager"], WSNTW["PausableSubscriptionManager"])

    @operation(Level.WRITE)
    async def renew(self, request: wsn.Renew, caller: Caller) -> wsn.Renewed:
        end = math.inf if request.termination_time is None else request.termination_time
        if end <= time.time():
            raise wsn.UnacceptableTerminationTime(
                "the termination time is not in the future", wsn.AcceptableTimes(time.time() + 1)
            )
        return wsn.Renewed(self.service.container.grant(self.service, Lifetime(end, end)).before, time.time())

    @operation(Level.WRITE)
    async def unsubscribe(self, request: wsn.Unsubscribe, caller: Caller) -> Done:
        await self.service.destroy()
        return Done()

    @operation(Level.WRITE)
    async def pause(self, request: wsn.PauseSubscription, caller: Caller) -> Done:
        self.service.pause()
        return Done()

    @operation(Level.WRITE)
    async def resume(self, request: wsn.ResumeSubscription, caller: Caller) -> Done:
        self.service.resume()
        return Done()

    @service_data
    def consumer_reference(self, caller: Caller) -> EndpointReference:
        consumer = consumer_of(self.service.terms)
        return replace(consumer, address=without_credentials(consumer.address))

    @service_data
    def filter(self, caller: Caller) -> wsn.Elements | None:
        given = self.service.terms.given(WSNT["Filter"])
        return given.decode(wsn.Elements) if given else None

    @service_data
    def subscription_policy(self, caller: Caller) -> wsn.Elements | None:
        given = self.service.terms.given(WSNT["SubscriptionPolicy"])
        return given.decode(wsn.Elements) if given else None

    @service_data
    def creation_time(self, caller: Caller) -> Instant:
        return self.service.terms.created
