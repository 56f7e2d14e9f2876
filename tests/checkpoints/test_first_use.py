"""Without TLS, the services that need spyne are loaded when they are first used."""

import contextlib
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from gridcontainer.client import Client
from gridcontainer.messages import core, ogsi
from tests.pool import eventually


def test_they_answer_in_a_default_container_that_starts_without_spyne(pool):
    def deployed():
        listed = pool.client.call("Master", core.ListDeployments()).services
        return {one.name for one in listed} & {"CheckpointServer", "Delegation"}

    def create(_):
        with contextlib.closing(Client(home=pool.home)) as client:
            return client.call("CheckpointServer", ogsi.CreateService()).locator.handles[0]

    pool.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    pool.up()
    assert (deployed(), "spyne.model" in pool.home.log.read_text()) == (set(), False)
    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(create, range(4)))) == 4
    assert (deployed(), "spyne.model" in pool.home.log.read_text()) == ({"CheckpointServer"}, True)
    with urllib.request.urlopen(f"{pool.url}/services/Delegation?wsdl") as answer:
        assert b"createCredential" in answer.read()
    assert pool.client.call("Master", core.ReloadConfiguration()).removed_services == ()

    pool.kill()
    pool.up()
    assert eventually(deployed) == {"CheckpointServer"}  # It has instances.
    assert pool.client.call("Master", core.StopService("Delegation")).state is core.State.STOPPED
