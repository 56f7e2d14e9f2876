"""Plain values to XML and back, through a service that was written with spyne."""

import math
import os
import uuid
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pytest

from gridcontainer import ServiceFault
from tests.authoring.conftest import library, shared

__all__ = ["library", "shared"]

KEY = uuid.UUID(int=2**100 + 7)
NOON = datetime(2031, 2, 3, 12, 0, 0, 250, UTC)


@pytest.mark.parametrize(
    ("name", "sent", "received"),
    [
        ("flag", False, False),
        ("ratio", -1e-7, -1e-7),
        ("ratio", math.inf, math.inf),
        ("price", Decimal("1E+3"), Decimal(1000)),
        ("price", 0.00001, Decimal("0.00001")),
        ("moment", NOON.astimezone(timezone(timedelta(hours=5))), NOON),
        ("moment", "2031-02-03T12:00:00.000250Z", NOON),
        ("day", date(2031, 2, 3), date(2031, 2, 3)),
        ("blob", b"\x00\xff", b"\x00\xff"),
        ("blob", "AP8=", b"\x00\xff"),
        ("key", KEY, str(KEY)),
        ("text", " <&>\r\n", " <&>\r\n"),
        ("text", None, None),
    ],
)
def test_a_value_comes_back_as_pythons_own(library, name, sent, received):
    echoed = library.echo(**{name: sent})[name]
    assert (echoed, type(echoed)) == (received, type(received))


def test_structures_lists_and_attributes(library):
    book = {"isbn": "1", "title": "T", "genre": "fiction", "authors": ["a", "b"]}
    assert library.shelve(book) == 1
    assert (library.service_data("books"), library.service_data("shelved")) == ([book], [book])
    assert (library.listTitles(), library.total(range(3)), library.total(2.0, 1)) == (["T"], 13, 3)
    assert library.fine(2)["total"] == 2
    library.set_service_data(address={"lines": ("a",)})
    assert library.service_data("address") == {"lines": ["a"], "postcode": None}
    with pytest.raises(ServiceFault) as caught:
        library.lend("overdue")
    assert (caught.value.name, caught.value.detail["days"]) == ("Overdue", 3)


def test_members_that_may_come_in_any_order_keep_the_callers(library):
    library.set_service_data(tags=["old"])
    library.SetResourceProperties(Delete={"ResourceProperty": "tags"}, Insert={"tags": ["new"]})
    assert library.service_data("tags") == ["new"]
    with pytest.raises(ServiceFault, match="InvalidResourcePropertyQName") as caught:
        library.GetResourceProperty("{urn:example:other}tags")
    assert caught.value.detail["Timestamp"].tzinfo == UTC


def test_a_forked_process_does_not_share_a_connection(library, monkeypatch):
    library.count()
    connections = library._remote.client._connections._idle
    (inherited,) = connections
    monkeypatch.setattr(os, "getpid", lambda: -1)
    assert (library.count(), inherited in connections) == (0, False)
