"""A queue of a million beside one of 10,000, and a container full of instances."""

from functools import partial

import uvloop

from benchmarks.races.calls import post_many
from benchmarks.races.model import OURS, Race, Row
from benchmarks.races.stands import HELD, IN_PLACE, container, median_seconds, mib_of, seconds_for
from gridcondor.messages.common import CONDOR, AdFormat
from gridcondor.messages.scheduler import QueryJobs
from gridcontainer.messages import wsn
from gridcontainer.messages.wsa import EndpointReference
from gridcontainer.soap import write_request
from tests.pool import ROOT

CLUSTER = 10_000
CREATE = (
    b'<e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/">'
    b'<e:Body><createCounter xmlns="urn:example:counter"/></e:Body></e:Envelope>'
)
PULLED = EndpointReference("http://www.w3.org/2005/08/addressing/anonymous")


def with_queue(jobs, sized):
    """The jobs that fill it are idle, and match no slot."""

    def restart():
        pool.up().client.call("Scheduler", page)

    with container() as pool:
        for _ in range(jobs // CLUSTER):
            pool.submit(
                f"{IN_PLACE}arguments = $(Process)\nrequirements = TARGET.Absent\nqueue {sized(CLUSTER)}"
            )
        page = QueryJobs(format=AdFormat.JSON, limit=100)
        pool.run(f"{IN_PLACE}queue 8")
        figures = {
            "rate": sized(2000) / seconds_for(pool.run, f"{IN_PLACE}queue {sized(2000)}"),
            "submit": 1000 * median_seconds(50, pool.submit, f"{HELD}queue"),
            "page": 1000 * median_seconds(50, pool.client.call, "Scheduler", page),
        }
        pool.kill()
        figures["restart"] = seconds_for(restart)
        (idle,) = pool.client.service_data("Scheduler", CONDOR["totalIdleJobs"])
        assert idle.decode(int) == jobs // CLUSTER * sized(CLUSTER)
        return figures


def with_instances(sized):
    with container(1, "--service", f"{ROOT}/examples/counter/counter.py:Counter") as pool:
        uvloop.run(post_many(f"{pool.url}/services/CounterFactory", CREATE, pool.token, sized(100_000) - 32))
        subscribe = write_request(wsn.Subscribe(PULLED))
        uvloop.run(post_many(f"{pool.url}/services/Scheduler", subscribe, pool.token, sized(10_000)))
        return {"memory": mib_of(pool.family())}


_SHORT = "a queue of 10,000"
RACES = (
    Race(
        "million",
        {OURS: partial(with_queue, 1_000_000), _SHORT: partial(with_queue, 10_000)},
        (
            Row("rate", "Jobs run beside 1,000,000 that are queued", "jobs/s", leads={_SHORT: 1 / 1.5}),
            Row("submit", "A submit there", "ms", leads={_SHORT: 1 / 1.5}),
            Row("page", "A page of 100 there", "ms", leads={_SHORT: 1 / 1.5}),
            Row("restart", "From a restart there to the first answer", "s", 10),
        ),
        most_rounds=1,
    ),
    Race(
        "instances",
        {OURS: with_instances},
        (Row("memory", "100,000 instances and 10,000 subscriptions", "MiB", 300),),
        most_rounds=1,
    ),
)
