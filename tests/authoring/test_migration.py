"""Stored instances, when their class changes."""

import pytest
from spyne import Array, ComplexModel, Integer, Unicode, Uuid, rpc

from gridcontainer.authoring import GridService, ServiceData, State, requires


class Place(ComplexModel):
    town = Unicode


def version(body=None, **options):
    """A class named Account."""

    def set_all(self, value):
        self.cents, self.home = value, Place(town="Leeds")

    first = {
        "cents": ServiceData(Integer, default=0),
        "home": State(Place),
        "on_create": rpc(Integer)(set_all),
    }
    return type(GridService)("Account", (GridService,), first if body is None else body, **options)


@pytest.fixture
def accounts(sandbox):
    factory = sandbox.deploy(version())
    return [factory.create(cents) for cents in (150, 275)]


def test_on_migrate_reads_the_old_values_and_the_old_code_is_then_refused(sandbox, accounts):
    def on_migrate(self, version, stored):
        assert version == 1
        self.cents = f"{stored('cents', Integer)}c"
        self.towns = [stored("home", Place).town]

    body = {"cents": ServiceData(Unicode), "towns": ServiceData(Array(Unicode)), "on_migrate": on_migrate}
    news = sandbox.capture(accounts[0], "cents")
    sandbox.deploy(version(body, state_version=2))
    assert len(news.pull(30)) == 1
    with pytest.raises(ValueError, match="have state_version 2, and this class has the older 1"):
        sandbox.deploy(version())
    sandbox.restart()
    migrated = sandbox.connect(accounts[1].handle)
    assert (migrated.service_data("cents"), migrated.service_data("towns")) == ("275c", ["Leeds"])


def test_fields_come_and_go_and_the_namespace_moves_with_no_new_version(sandbox, accounts):
    sandbox.deploy(version({"limit": ServiceData(Integer, default=9)}, namespace="urn:example:moved"))
    assert sandbox.connect(accounts[0].handle).service_data("limit") == 9
    sandbox.deploy(version())
    assert accounts[0].service_data("cents") == 150


def test_reading_a_value_that_older_code_stored_is_not_a_change(sandbox, accounts):
    def peek(self):
        return self.cents

    body = {
        "cents": ServiceData(Integer),
        "key": State(Uuid),
        "peek": rpc(_returns=Integer)(requires("read")(peek)),
    }
    sandbox.deploy(version(body))  # Uuid brings a namespace, which each value written from now on declares.
    assert accounts[0].peek() == 150


def test_a_migration_that_fails_for_one_instance_changes_none(sandbox, accounts):
    with pytest.raises(
        ValueError, match=r"in the stored Account/\w+, cents does not fit.*raise state_version"
    ):
        sandbox.deploy(version({"cents": ServiceData(Integer(le=200))}))

    def on_migrate(self, version, stored):
        self.cents = 1 // (275 - self.cents)

    with pytest.raises(ValueError, match="cannot be migrated: ZeroDivisionError"):
        sandbox.deploy(version({"cents": ServiceData(Integer), "on_migrate": on_migrate}, state_version=2))
    assert [account.service_data("cents") for account in accounts] == [150, 275]
