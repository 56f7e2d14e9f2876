"""`GET /metrics`. This is imported at the first scrape, so a container that nobody watches pays nothing."""

import asyncio
import contextlib
import itertools
import logging
import shutil
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from importlib import metadata

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric as Family
from prometheus_client.registry import Collector

from gridcontainer.events import EventLog, Form, Subscription, Subscriptions
from gridcontainer.hosting import BOUNDS, MAX_SERIES, Container, Durations, Metric, Service, sliced
from gridcontainer.messages.core import State
from gridcontainer.soap import Fault

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
SERVICE_SECONDS = 3  # For each to give its own.

_PREFIX = "gridcontainer_"
_MODES = ("push", "pull", "paused")
_EDGES = (*map(str, map(float, BOUNDS)), "+Inf")
_VERSION = metadata.version("gridcontainer")

log = logging.getLogger(__name__)


class Scrapes:
    """Get it with `container.shared(Scrapes)`. Those that arrive together share one reading."""

    def __init__(self, container: Container) -> None:
        self._container = container
        self._reading: asyncio.Task[bytes] | None = None

    async def text(self, of_the_listener: list[Metric]) -> bytes:
        async def latest() -> bytes:
            if self._reading is None or self._reading.done():
                self._reading = self._container.spawn(self._read(of_the_listener), awaited=True, shared=True)
            return await asyncio.shield(self._reading)

        return await self._container.answer(latest)

    async def _read(self, of_the_listener: list[Metric]) -> bytes:
        container = self._container
        metrics = [
            *await _of_services(container),
            *await _of_deliveries(container),
            *_of_container(container),
            *_of_store(container),
            *container.calls.metrics(),
            *of_the_listener,
        ]
        families: dict[str, Family] = {}
        for metric in metrics:  # Prometheus refuses a name that comes twice.
            families.setdefault(metric.name, _family(metric))
        registry = CollectorRegistry(auto_describe=False)
        registry.register(_Fixed(list(families.values())))
        ProcessCollector(registry=registry)
        return await asyncio.to_thread(generate_latest, registry)


class _Fixed(Collector):
    def __init__(self, families: list[Family]) -> None:
        self._families = families

    def collect(self) -> list[Family]:
        return self._families


def _family(metric: Metric) -> Family:
    name, given = _PREFIX + metric.name, metric.values
    values: Mapping[tuple[str, ...], float | Durations] = given if isinstance(given, Mapping) else {(): given}
    histogram = HistogramMetricFamily(name, metric.help, labels=metric.labels)
    kind = CounterMetricFamily if metric.kind == "counter" else GaugeMetricFamily
    plain = kind(name, metric.help, labels=metric.labels)
    for labels, value in itertools.islice(values.items(), MAX_SERIES + 1):
        if isinstance(value, Durations):
            buckets = list(zip(_EDGES, itertools.accumulate(value.counts), strict=True))
            histogram.add_metric(labels, buckets, value.seconds)
        else:
            plain.add_metric(labels, value)
    return histogram if metric.kind == "histogram" else plain


async def _of_services(container: Container) -> list[Metric]:
    """Only those that are running are asked, so a scrape wakes none."""
    failed: dict[tuple[str, ...], float] = {}

    async def ask(service: Service) -> list[Metric]:
        failed[service.path,] = 1
        try:
            async with asyncio.timeout(SERVICE_SECONDS):
                metrics = await container.answer(service.metrics, service)
        except Exception as error:
            expected = isinstance(error, Fault | TimeoutError)
            log.log(
                logging.DEBUG if expected else logging.ERROR, "%s gave no metrics: %r", service.path, error
            )
            return []
        failed[service.path,] = 0
        return metrics

    asked = [
        container.persistent[name]
        for name, deployment in container.deployments.items()
        if deployment.state is State.RUNNING and deployment.cls.metrics is not Service.metrics
    ]
    given = itertools.chain(*await asyncio.gather(*map(ask, asked)))
    return [
        Metric("scrape_failed", "1 if the service's own metrics are missing.", failed, ("service",)),
        *given,
    ]


def _of_container(container: Container) -> Iterator[Metric]:
    deployments, peers = container.deployments, container.peers
    facts = {(_VERSION, container.id, container.settings.batch_engine or container.engine): 1}
    yield Metric("info", "Always 1.", facts, ("version", "container", "engine"))
    states = {(name, state.value): one.state is state for name, one in deployments.items() for state in State}
    yield Metric("service_state", "1 for the state that it is in.", states, ("service", "state"))
    restarts = {(name,): one.restarts for name, one in deployments.items()}
    yield Metric("service_restarts", "Restarts after failures.", restarts, ("service",), "counter")
    instances = {
        (type_name,): len(container.transient[type_name][1])
        for name, deployment in deployments.items()
        if deployment.state is State.RUNNING
        for type_name in container.hosted_by(name)
    }
    yield Metric("instances", "Transient instances.", instances, ("service",))
    known = [peers.head] if peers.head else [one for one in peers.members.values() if not one.is_visitor]
    linked = sum(peer.key in peers.linked for peer in known)
    links = {("up",): linked, ("down",): len(known) - linked}
    yield Metric("links", "Links with members, or with the manager.", links, ("state",))
    if host := container.process.certificates.host():
        expires = host.certificate.not_valid_after_utc.timestamp()
        yield Metric("certificate_expiry_timestamp_seconds", "When the host certificate ends.", expires)


def _of_store(container: Container) -> Iterator[Metric]:
    path, sizes = container.home.store, {}
    for label, suffix in (("database", ""), ("wal", "-wal")):
        with contextlib.suppress(OSError):
            sizes[label,] = path.with_name(path.name + suffix).stat().st_size
    yield Metric("commit_seconds", "Time in a group commit.", container.store.commits, (), "histogram")
    yield Metric("store_bytes", "The size of the store's files.", sizes, ("file",))
    yield Metric("disk_free_bytes", "Room on the home's disk.", shutil.disk_usage(container.home.path).free)
    yield Metric("event_sequence", "The number of the last event.", container.shared(EventLog).last)


async def _of_deliveries(container: Container) -> list[Metric]:
    """Of a producer's subscriptions in one mode, only the one furthest behind is looked up in the store."""
    counts = Counter({(mode,): 0 for mode in _MODES})
    failing = 0
    hindmost: dict[tuple[str, str], Subscription] = {}
    async for one in sliced(list(container.shared(Subscriptions).every())):
        mode = "paused" if one.is_paused else "pull" if one.terms.form is Form.PULL else "push"
        counts[mode,] += 1
        failing += one.error is not None
        key = mode, one.terms.source
        if not one.awaits_news and one.cursor <= hindmost.get(key, one).cursor:
            hindmost[key] = one
    events, lag = dict.fromkeys(counts, 0), dict.fromkeys(counts, 0.0)
    began = time.monotonic()
    async for (mode, _), one in sliced(sorted(hindmost.items(), key=lambda item: item[1].cursor)):
        count, seconds = one.backlog()
        events[mode,], lag[mode,] = max(events[mode,], count), max(lag[mode,], seconds)
        if time.monotonic() - began > SERVICE_SECONDS:
            break
    return [
        Metric("subscriptions", "Subscriptions.", dict(counts), ("mode",)),
        Metric("subscriptions_failing", "Those whose last delivery failed.", failing),
        Metric("delivery_lag_seconds", "The age of the oldest event that is undelivered.", lag, ("mode",)),
        Metric("delivery_backlog_events", "The longest backlog of one subscription.", events, ("mode",)),
    ]
