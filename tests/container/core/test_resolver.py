import dataclasses
import time

import pytest

from gridcontainer.messages import ogsi
from gridcontainer.messages.core import Shutdown
from gridcontainer.soap import CORE, OGSI
from tests.container.sample.messages import Motto
from tests.container.wire import extension, from_now, path_of
from tests.pool import eventually, is_alive


def test_a_handle_resolves_to_a_reference_that_expires(wire):
    (handle,) = wire.counter().handles
    locator = wire.resolve("urn:example:alias", handle)
    assert locator.handles == ("urn:example:alias", handle)
    (reference,) = locator.references
    assert reference.address == f"{wire.pool.url}/services/{handle.split('/', 3)[3]}"
    assert reference.good_from == pytest.approx(time.time(), abs=20)
    assert reference.good_until == pytest.approx(reference.good_from + 600, abs=0.001)
    definitions = reference.definitions.element()
    assert len(definitions.findall("{*}service")) == 1
    assert definitions.find("{*}import").get("location") == f"{reference.address}?wsdl"


def test_a_reference_does_not_outlast_its_instance(wire):
    end = from_now(100)
    assert (
        wire.resolve(*wire.counter(ogsi.TerminationTime(before=end)).handles).references[0].good_until == end
    )


def test_it_names_its_scheme(wire):
    (container_id,) = wire.data("Master", CORE["containerId"], str)
    assert wire.data("HandleResolver", OGSI["handleResolverScheme"], str) == [f"gsh://{container_id}/"]


def test_a_reference_is_withheld_only_while_the_excluded_one_is_good(wire):
    locator = wire.counter()
    with pytest.raises(ogsi.NoAdditionalReferencesAvailable):
        wire.resolve(*locator.handles, excluding=locator)
    expired = dataclasses.replace(locator.references[0], good_from=from_now(-700), good_until=from_now(-100))
    for excluded in ogsi.Locator(references=(expired,)), ogsi.Locator(locator.handles), wire.counter():
        assert wire.resolve(*locator.handles, excluding=excluded).references[0].address == expired.address


def test_handles_that_do_not_resolve(wire):
    ended = wire.counter()
    wire.call(path_of(ended), ogsi.Destroy())
    root = ended.handles[0].removesuffix(path_of(ended))
    for handles, fault in [
        ([], "invalidHandleFault"),
        (["Registry"], "invalidHandleFault"),
        (["gsh:Registry"], "invalidHandleFault"),
        ([f"{root}a/b/c"], "invalidHandleFault"),
        ([f"{root}Registry", f"{root}Master"], "invalidHandleFault"),
        (["urn:example:alias"], "noReferencesAvailableFault"),
        (["gsh://stranger/Registry"], "noReferencesAvailableFault"),
        ([f"{root}Nothing"], "noSuchServiceStartedFault"),
        ([f"{root}Counter/nobody"], "noSuchServiceFault"),
        ([f"{root}RegistryEntry/{'RegistryEntry~' * 1000}Master"], "noSuchServiceFault"),
        (ended.handles, "serviceHasTerminatedFault"),
    ]:
        items = "".join(f"<ogsi:handle>{handle}</ogsi:handle>" for handle in handles)
        body = f"<ogsi:findByHandle><ogsi:handleSet>{items}</ogsi:handleSet></ogsi:findByHandle>"
        assert wire.send(body, "HandleResolver").fault == fault, handles


def test_it_redirects_to_a_resolver_in_the_registry(wire):
    neighbour = ogsi.Locator(("gsh://neighbour/HandleResolver",))
    wire.call("Registry", ogsi.Add(neighbour, extension(Motto())))
    with pytest.raises(ogsi.Redirection) as caught:
        wire.resolve("gsh://neighbour/Scheduler")
    assert caught.value.extension.locator == neighbour


def test_while_the_container_hands_back_work_it_says_when_to_ask_again(own):
    (handle,) = own.up().counter(name="busy").handles
    pid = own.pool.home.address().pid
    own.call("Master", Shutdown())

    def refusal():
        try:
            own.resolve(handle)
        except ogsi.TemporarilyUnavailable as fault:
            return fault

    assert eventually(refusal).extension.available > time.time()
    own.call("Master", Shutdown(keep_work=True))
    eventually(lambda: not is_alive(pid))
