"""A schedd or a worker that dies or hangs costs a retry, and no more."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from gridcondor.messages import scheduler as messages
from gridcontainer.messages.core import ListServices
from gridcontainer.soap import Unavailable
from tests.htcondor.support import HELD, has_bindings, retried, stories, workers
from tests.pool import eventually, is_alive


def answers_meanwhile(condor, pending):
    """Whether calls that need no schedd are answered while another waits for it."""
    answered = 0
    while not pending.done() and answered < 20:
        assert condor.call(ListServices(), "Registry").services
        condor.call(messages.GetEvents())
        answered += 1
    return not pending.done()


def test_a_schedd_that_is_down_gives_the_retryable_fault_until_it_is_back(alone):
    condor = alone()
    pool, site = condor.pool, condor.pool.site
    site.stop_schedd()
    pool.up()
    with pytest.raises(Unavailable):
        condor.queue()
    site.start_schedd()
    first = retried(lambda: condor.submit(HELD, submission_id="first"))

    site.stop_schedd()
    for call in lambda: condor.submit(HELD, submission_id="second"), condor.clear:
        with pytest.raises(Unavailable):
            call()
    assert len(condor.slots()) == 2
    site.start_schedd()
    second = retried(lambda: condor.submit(HELD, submission_id="second"))
    condor.held(second)
    assert stories(condor) == {first: ["Submit", "Held"], second: ["Submit", "Held"]}
    assert len(site.queue()) == 2


def test_a_schedd_that_hangs_holds_up_nothing_else_and_gets_the_job_once(alone):
    condor = alone(keys={"patience": 3})
    site = condor.pool.up().site
    condor.submit(HELD)
    with ThreadPoolExecutor(1) as threads, site.frozen_schedd():
        pending = threads.submit(condor.submit, HELD, submission_id="patient")
        assert answers_meanwhile(condor, pending)
        assert isinstance(pending.exception(30), Unavailable)
    job_id = retried(lambda: condor.submit(HELD, submission_id="patient"))
    assert condor.held(job_id)["HoldReasonCode"] == 15
    assert len(site.queue()) == 2


def test_workers_that_die_or_hang_are_replaced(alone):
    condor = alone(keys={"patience": 3, "workers": 2})
    pool = condor.pool.up()
    container = pool.home.address().pid
    condor.submit(HELD)
    assert not has_bindings(container)

    for worker in eventually(lambda: workers(pool)):
        worker.kill()
    retried(lambda: condor.submit(HELD, submission_id="after a kill"))

    stopped = eventually(lambda: workers(pool))
    for worker in stopped:
        worker.suspend()
    with ThreadPoolExecutor(1) as threads:
        pending = threads.submit(retried, lambda: condor.submit(HELD, submission_id="after a stop"))
        assert answers_meanwhile(condor, pending)
        condor.held(pending.result())
    assert (len(pool.site.queue()), pool.home.address().pid) == (3, container)
    pool.cli("down")
    eventually(lambda: not any(is_alive(worker.pid) for worker in stopped))
