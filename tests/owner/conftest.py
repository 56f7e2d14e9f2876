import contextlib

import pytest

from tests.owner.support import Machine
from tests.pool import Pool

# Each rule is a dial of the probe's, or an attribute of the job's.
POLICY = """
    NUM_CPUS = 4
    MEMORY = 4000
    Room = "attic"
    STARTD_ATTRS = Room
    SLOT_WEIGHT = Cpus * 2
    IS_OWNER = OwnerIsHere =?= True
    START = $(START) && Closed =!= True
    RANK = TARGET.Favour ?: 0
    WANT_SUSPEND = TARGET.Pausable =?= True
    SUSPEND = Hot
    CONTINUE = Cool
    PREEMPT = Leave
    WANT_VACATE = TARGET.Rude =!= True
    KILL = Now
    WANT_HOLD = TARGET.DiskUsage > TARGET.DiskAllowed
    WANT_HOLD_REASON = "too much disk"
    WANT_HOLD_SUBCODE = 7
    MAXJOBRETIREMENTTIME = TARGET.Pension ?: 0
    MachineMaxVacateTime = 60
    CLAIM_WORKLIFE = 0
    VALID_COD_USERS = alice@example.org
    CONSOLE_DEVICES = {keyboard}
"""


@pytest.fixture(scope="package")
def shared_machine(tmp_path_factory):
    with contextlib.closing(Pool(tmp_path_factory.mktemp("owner"))) as pool:
        yield Machine(pool).up(POLICY.format(keyboard=pool.write("keyboard", "")))


@pytest.fixture
def machine(shared_machine):
    yield shared_machine
    shared_machine.clear()


@pytest.fixture
def own_machine(pool):
    """Not yet up."""
    return Machine(pool)
