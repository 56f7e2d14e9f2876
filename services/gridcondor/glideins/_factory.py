import asyncio

from gridcondor.common.advertising import Advertiser
from gridcondor.common.private import PrivateFactory
from gridcondor.glideins._group import Glideins
from gridcondor.glideins._jobs import MAX_GLIDEINS, check_ranges, glidein_job
from gridcondor.glideins._passes import Passes
from gridcondor.glideins._record import SCHEMA, Record
from gridcondor.jobmanagers.catalogue import default_resource
from gridcondor.messages.common import CONDOR
from gridcondor.messages.glideins import AD_TYPE, GlideinsStopped, StartGlideins, StopGlideins
from gridcontainer.hosting import Container, Observer, Pulse, Service, operation
from gridcontainer.messages.ogsi import NoReferencesAvailable
from gridcontainer.security import Caller, Level
from gridcontainer.soap import Fault, InvalidRequest, LimitExceeded, NotAuthorized, Unavailable

_DEFAULT = StartGlideins("fork", automatic=True)


class _Arrivals(Observer):
    def __init__(self, groups: dict[str, Glideins]) -> None:
        self._groups = groups

    def linked(self, container_id: str) -> None:
        for group in self._groups.values():
            group.note_arrivals()


class GlideinFactory(PrivateFactory[Glideins]):
    interface = CONDOR["GlideinFactory"]
    creates = Glideins
    creation_parameters = (StartGlideins,)
    on_any_engine = False

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        self.passes = Passes(container)
        self.advertiser = Advertiser(
            container, path, AD_TYPE, lambda: (one.ad for one in self.instances.values())
        )
        self._used = Pulse()
        self._asked: Record | None = None  # Of the group that is being made.
        self._store.migrate("glideins", SCHEMA)
        container.observers.append(_Arrivals(self.instances))

    async def _bring_up(self, instance_id: str) -> Glideins:
        stored = self._store.value("SELECT record FROM glideins WHERE id = ?", (instance_id,))
        record = Record.parse(stored) if stored else self._asked
        assert record
        return Glideins(self, instance_id, record)

    async def run(self) -> None:
        for group in self.instances.values():
            group.begin()
        await super().run()
        await self._used.until(lambda: self.instances)  # Most pools never have any.
        await self.advertiser.run()

    async def create(self, parameters: object, caller: Caller) -> Glideins:
        if self.left_out:
            raise self.not_supported("createService", "a glide-in cannot join the pool behind it")
        terms = parameters if isinstance(parameters, StartGlideins) else _DEFAULT
        await self._check(terms, caller)
        warnings = glidein_job(terms)[1]
        if routed_to := default_resource(self.container):
            warnings.append(f"this container sends its jobs to {routed_to}, so none will run in a glide-in")
        self._asked = Record(terms, caller.name, caller.identity.record(), warnings)
        group = await super().create(parameters, caller)
        self._used.fire()
        group.add(0 if terms.automatic else terms.count)
        try:
            await group.submit_added()
        except Unavailable:
            pass  # The group asks again.
        except Fault:
            self.unlist(group)
            raise
        group.begin()
        await self.advertiser.flushed()  # A job that comes next must not be taken for hopeless.
        return group

    @operation(Level.WRITE)
    async def stop_glideins(self, request: StopGlideins, caller: Caller) -> GlideinsStopped:
        if request.name is None:
            groups = [group for group in self.instances.values() if group.record.owner == caller.name]
        elif group := self.instances.get(request.name.removeprefix(f"{Glideins.__name__}/")):
            group.access.require(caller, group.path)
            groups = [group]
        else:
            raise InvalidRequest(f"there is no group {request.name}")
        await asyncio.gather(*(group.destroy() for group in groups))
        await self.advertiser.flushed()
        return GlideinsStopped(tuple(group.path for group in groups))

    async def _check(self, terms: StartGlideins, caller: Caller) -> None:
        check_ranges(terms)
        self.passes.authorities()
        if caller.identity.limited:
            raise NotAuthorized("a limited proxy may move files, but not start jobs")
        if terms.for_everyone:
            caller.require(Level.ADMINISTRATOR)
            if terms.collector:
                raise InvalidRequest("glide-ins in a private collector serve its creator, and not everyone")
        if terms.collector:
            collector = await self._private(terms.collector, "PrivateCollector")
            if (collector.owner or self.container.own_caller.name) != caller.name:
                raise NotAuthorized(f"{terms.collector} answers only its creator")
        theirs = (one.record for one in self.instances.values() if one.record.owner == caller.name)
        if terms.count + sum(record.terms.count for record in theirs) > MAX_GLIDEINS:
            raise LimitExceeded(f"{caller.name} would be past the limit of {MAX_GLIDEINS:,} glide-ins")

    async def _private(self, path: str, kind: str) -> Service:
        try:
            if path.startswith(f"{kind}/"):
                return await self.container.reach(path)
        except NoReferencesAvailable:
            pass
        raise InvalidRequest(f"{path} is not a {kind} of this container")

    def unlist(self, instance: Glideins) -> None:
        self._store.write("DELETE FROM glideins WHERE id = ?", (instance.id,))
        super().unlist(instance)
        self.advertiser.changed()
