"""WS-ResourceLifetime. Its one termination time is OGSI's `before`, and setting it sets `after` too."""

import math
import time

from gridcontainer.hosting import Adapter, Lifetime, Service, operation, service_data
from gridcontainer.messages import ogsi
from gridcontainer.messages import wsrf_lifetime as rl
from gridcontainer.security import Caller, Level
from gridcontainer.soap import WSRF_RLW, Expiry, Instant, instant_after


class LifetimePort(Adapter[Service]):
    interfaces = (WSRF_RLW["ImmediateResourceTermination"], WSRF_RLW["ScheduledResourceTermination"])

    @operation(Level.WRITE, owned=True)
    async def destroy(self, request: rl.Destroy, caller: Caller) -> ogsi.Done:
        try:
            await self.service.destroy()
        except ogsi.ServiceNotDestroyed as refusal:
            raise rl.ResourceNotDestroyed(refusal.description) from None
        return ogsi.Done()

    @operation(Level.WRITE, owned=True)
    async def set_termination_time(self, request: rl.SetTerminationTime, caller: Caller) -> rl.Granted:
        service, now = self.service, time.time()
        wanted = _requested(request, now)
        if wanted < now + 0.001:  # A duration of zero, once rounded, may end a hair later than now.
            raise rl.TerminationTimeChangeRejected("the time is in the past: to end it now, use Destroy")
        if not service.fixed_lifetime:
            service.container.grant(service, Lifetime(wanted, wanted))
        elif wanted != service.lifetime.before:
            raise rl.UnableToSetTerminationTime(f"the container decides when {service.path} ends")
        return rl.Granted(service.lifetime.before, now)

    @service_data
    def current_time(self, caller: Caller) -> Instant:
        return time.time()

    @service_data
    def termination_time(self, caller: Caller) -> Expiry:
        return self.service.lifetime.before


def _requested(request: rl.SetTerminationTime, now: float) -> float:
    if request.requested_lifetime_duration is None:
        return math.inf if request.requested_termination_time is None else request.requested_termination_time
    if (end := instant_after(now, request.requested_lifetime_duration.strip())) is None:
        raise rl.UnableToSetTerminationTime(f"{request.requested_lifetime_duration!r} is not a duration")
    return end
