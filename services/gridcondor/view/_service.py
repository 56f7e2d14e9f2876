import time

from gridcondor.messages import view
from gridcondor.messages.common import CONDOR, Chunk
from gridcondor.view._sampling import Sampler
from gridcontainer.hosting import Container, Service, Threads, bounded_wait, operation
from gridcontainer.security import Caller, Level

_EXPLAINING_THREADS = 2
_FIRST_SAMPLE_SECONDS = 5


class PoolView(Service):
    """What only a page asks for is imported on use, since every start would pay for it."""

    interface = CONDOR["PoolView"]
    relays_to = ("Scheduler", "SchedulerFactory", "ShadowFactory", "Collector")

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        self._sampler = Sampler(container)
        self._threads = Threads("explain", _EXPLAINING_THREADS)

    async def start(self) -> None:
        self._sampler.load()

    async def run(self) -> None:
        await self._sampler.run()

    async def stop(self) -> None:
        self._threads.close()
        self._sampler.finish()

    @operation(Level.READ)
    async def query_load(self, request: view.QueryLoad, caller: Caller) -> view.LoadHistory:
        sampler = self._sampler
        await sampler.sampled.until(lambda: sampler.version, _FIRST_SAMPLE_SECONDS)
        with sampler.watched():
            await sampler.sampled.until(lambda: sampler.version != request.after, bounded_wait(request.wait))
        step, points = sampler.series.points(now := time.time(), request.span)
        present = view.LoadPoint(now, *sampler.series.levels, sum(point.completed for point in points))
        return view.LoadHistory(present, tuple(points), step, sampler.version)

    @operation(Level.READ)
    async def explain_job(self, request: view.ExplainJob, caller: Caller) -> view.Explained:
        from gridcondor.client.why import reasons
        from gridcondor.view._asking import ask

        said = await ask(
            self.container,
            caller,
            request.scheduler,
            self._threads,
            lambda pool: tuple(reasons(pool, (request.job_id,))),
        )
        return view.Explained(said)

    @operation(Level.READ)
    async def read_output(self, request: view.ReadOutput, caller: Caller) -> Chunk:
        from gridcondor.view._output import read_output

        return await read_output(self.container, caller, request)
