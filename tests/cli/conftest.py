import pytest

from gridcondor.messages.scheduler import RemoveJobs
from tests.cli.support import Case
from tests.pool import eventually


@pytest.fixture
def case(shared_pool):
    """Starts with an empty queue, and leaves one."""
    case = Case(shared_pool)
    yield case
    shared_pool.client.call("Scheduler", RemoveJobs(constraint="true"))
    eventually(lambda: not case.queued())
