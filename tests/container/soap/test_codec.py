"""Every message class against the schema type that it stands for."""

import dataclasses
import importlib
import pkgutil
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Union, get_args, get_origin, get_type_hints

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from lxml import etree

from gridcondor.classad import ClassAd
from gridcondor.classad.series import Series
from gridcondor.messages import birdbath
from gridcondor.messages.common import Ad, Ads
from gridcontainer.messages import base_faults, ogsi, wsrf_lifetime, wsrf_properties
from gridcontainer.ports.faults import oasis_detail, ogsi_detail
from gridcontainer.soap import (
    OGSI,
    WSDL,
    AnyElement,
    Expiry,
    Fault,
    Instant,
    QName,
    Request,
    Scope,
    decode,
    element_name,
    encode,
    escape,
    is_one_way,
    parse_xml,
    response_name,
    response_type,
)
from gridcontainer.soap.contracts import Contracts
from tests.container.wire import schema

DEFINED = [
    cls
    for package in map(importlib.import_module, ("gridcontainer.messages", "gridcondor.messages"))
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    if not module.name.endswith(".delegation")  # Its contract is generated, and is not in wsdl/.
    for cls in vars(importlib.import_module(module.name)).values()
    if isinstance(cls, type) and cls.__module__ == module.name
]
MESSAGES = [cls for cls in DEFINED if dataclasses.is_dataclass(cls)]
REQUESTS = [cls for cls in MESSAGES if issubclass(cls, Request)]
FAULTS = [cls for cls in Fault.by_name.values() if not cls.__module__.startswith("tests.")]

CONTRACTS = Contracts()


def is_global(name):
    root = parse_xml(CONTRACTS.schema_text(CONTRACTS.schema_files[name.namespace]))
    return root.find(f"{{*}}element[@name='{name.local}']") is not None


# Each global element, with the class that it holds. Other classes occur inside these, or inside faults.
ROOTS = {
    **{element_name(cls): cls for cls in REQUESTS},
    **{response_name(cls): response_type(cls) for cls in REQUESTS if not is_one_way(cls)},
    **{element_name(cls): cls for cls in MESSAGES if is_global(element_name(cls))},
    OGSI["createServiceExtensibility"]: ogsi.CreateServiceExtensibility,
    OGSI["addExtensibility"]: ogsi.OperationExtensibility,
}

TEXT = st.text(st.sampled_from("ab <>&\"'\r\n\t]é\x85\u2028🐑"), max_size=6)
NAMES = st.builds(QName, st.sampled_from(["", "urn:a", "urn:b?c&d", OGSI.uri]), st.sampled_from(["x", "é.1"]))
URIS = st.sampled_from(["gsh://c/Name", "http://[::1]:80/a?b=1&c=2"])
DIGESTS = st.sampled_from(["0" * 64, "af" * 32])
INSTANTS = st.integers(0, 4 * 10**12).map(lambda milliseconds: milliseconds / 1000)
# Fields whose schema type is narrower than their Python type.
NARROWER = {
    **dict.fromkeys(["job_id", "job_ids"], st.sampled_from(["1", "12.3"])),
    **dict.fromkeys(["sha256", "checksums"], DIGESTS),
    **dict.fromkeys(["attempt", "claim_id", "id", "key"], st.sampled_from(["a", "12.3-f_0"])),
    **dict.fromkeys(
        ["handle", "handles", "url", "scheduler", "startd", "shadow", "service", "address", "dialect"], URIS
    ),
    **dict.fromkeys(["after", "before", "good_until", "termination_time"], INSTANTS | st.just(float("inf"))),
    **dict.fromkeys(["min_interval", "max_interval"], st.just("PT1.5S")),
    "definitions": st.just(AnyElement(WSDL["definitions"], f'<definitions xmlns="{WSDL.uri}"/>')),
}
UNSIGNED = {"port", "offset", "span"}
AT_LEAST_ONE = {"creates_interfaces", "notification_messages", "items", "names", "hosts", "roles"}
PLAIN = {
    str: TEXT,
    int: st.integers(-(2**31), 2**31 - 1),
    float: st.floats(allow_nan=False),
    bool: st.booleans(),
    bytes: st.binary(max_size=5),
    QName: NAMES,
    AnyElement: TEXT.map(
        lambda text: AnyElement(QName("urn:a", "x"), f'<x xmlns="urn:a">{escape(text)}</x>')
    ),
    ClassAd: st.dictionaries(st.sampled_from(["A", "Cmd"]), TEXT | st.integers(0, 9)).map(ClassAd),
}
PLAIN[list[Series]] = st.lists(PLAIN[ClassAd], min_size=2, max_size=3).map(lambda ads: [*Series.among(ads)])
SOME_ELEMENTS = st.lists(PLAIN[AnyElement], min_size=1, max_size=2).map(tuple)
CHANGES = st.builds(wsrf_properties.Delete, NAMES) | st.builds(wsrf_properties.Insert, SOME_ELEMENTS)
# Classes whose schema type is narrower than their fields say.
SPECIAL = {
    **{
        cls: st.builds(cls, SOME_ELEMENTS)
        for cls in (wsrf_properties.Values, wsrf_properties.Insert, wsrf_properties.Update)
    },
    wsrf_properties.SetResourceProperties: st.builds(
        wsrf_properties.SetResourceProperties, st.tuples(CHANGES.map(AnyElement.of))
    ),
    wsrf_lifetime.SetTerminationTime: st.sampled_from([(), (1.5,), (float("inf"),), (None, "PT1S")]).map(
        lambda choice: wsrf_lifetime.SetTerminationTime(*choice)
    ),
}


def values(hint, field="", reached=None):
    origin, arguments = get_origin(hint), get_args(hint)
    if hint == Instant:
        return NARROWER.get(field, INSTANTS)
    if hint == Expiry:
        return INSTANTS | st.just(float("inf"))
    if hint == Scope:
        return st.sampled_from([(), (("wsnt", "urn:a"), ("", "urn:b"))])
    if origin is Annotated and arguments[0] is float:
        return values(Annotated[float, arguments[1]], field)
    if origin is Annotated:
        return values(arguments[0], field, reached)
    if hint == Ads | Ad:  # Either is read as the first.
        return values(Ads, field, reached)
    if origin in (Union, UnionType):
        return st.one_of(
            st.none() if item is NoneType else values(item, field, reached) for item in arguments
        )
    if origin is tuple:
        items = values(arguments[0], field, reached)
        return st.lists(items, min_size=field in AT_LEAST_ONE, max_size=2).map(tuple)
    if hint is int and field in UNSIGNED:
        return st.integers(0, 65_535)
    if hint in PLAIN:
        return NARROWER[field] if hint in (str, AnyElement) and field in NARROWER else PLAIN[hint]
    if issubclass(hint, Enum):
        return st.sampled_from(hint)
    if reached is not None:
        reached.add(hint)
    if hint in SPECIAL:
        return SPECIAL[hint]
    hints = get_type_hints(hint, include_extras=True)
    return st.builds(hint, **{name: values(item, name, reached) for name, item in hints.items()})


def plain(value):
    """Comparable: a wildcard's text gains the declarations in scope, and an ad has no equality."""
    if isinstance(value, AnyElement):
        return etree.tostring(value.element(), method="c14n", exclusive=True)
    if isinstance(value, ClassAd):
        return dict(value.items())
    if isinstance(value, list):
        return [plain(ad) for series in value for ad in series]
    if dataclasses.is_dataclass(value):
        return type(value), [
            plain(getattr(value, field.name)) for field in dataclasses.fields(value) if field.name != "scope"
        ]
    return tuple(map(plain, value)) if isinstance(value, tuple) else value


def seeded(examples):
    return settings(
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=examples,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


# Each stands for several schema types. Every reply that tests/birdbath gets is validated instead.
MANY_SHAPED = (birdbath.ResultReply, birdbath.AdsReply)


@pytest.mark.parametrize("name", [name for name in ROOTS if ROOTS[name] not in MANY_SHAPED], ids=str)
def test_a_message_is_valid_and_decodes_to_itself(name):
    @seeded(8)
    @given(values(ROOTS[name]))
    def check(value):
        element = parse_xml(encode(value, name).encode())
        schema().assertValid(element)
        assert plain(decode(element, ROOTS[name])) == plain(value)

    check()


@pytest.mark.parametrize("cls", dict.fromkeys(FAULTS), ids=lambda cls: cls.__name__)
def test_a_fault_is_valid_as_itself_and_as_a_subtype(cls):
    @seeded(4)
    @given(TEXT, values(cls.extension_type) if cls.extension_type else st.none())
    def check(description, more):
        schema().assertValid(element := parse_xml(oasis_detail(cls(description, more), None).encode()))
        assert decode(element, base_faults.BaseFault).descriptions == (description,)
        if cls.element.oasis_style:
            assert element.tag == cls.element.tag
            assert not more or plain(decode(element, cls.extension_type)) == plain(more)
            return
        for declared in cls.element, Fault.element:
            xml = ogsi_detail(cls(description, more), ogsi.Locator(("gsh://c/Name",)), [declared])
            schema().assertValid(element := parse_xml(xml.encode()))
            assert element.tag == declared.tag
            assert decode(element, ogsi.FaultDetail).descriptions == (description,)
            if more:
                assert plain(decode(element, cls.extension_type)) == plain(more)

    check()


def test_no_class_and_no_operation_is_left_out():
    reached = {ogsi.FaultDetail, birdbath.JobRequest, birdbath.SpoolFile}
    for cls in *ROOTS.values(), *filter(None, (fault.extension_type for fault in FAULTS)):
        values(cls, reached=reached)
    assert set(MESSAGES) - reached == set()
    operations = [item for interface in CONTRACTS.interfaces.values() for item in interface.operations]
    assert {(operation.input, operation.output) for operation in operations} == {
        (element_name(cls), None if is_one_way(cls) else response_name(cls)) for cls in REQUESTS
    }
    assert {name for operation in operations for name in operation.faults} <= {
        *Fault.by_name,
        Fault.element,
        element_name(base_faults.BaseFault),
    }


def test_a_character_that_xml_cannot_hold_is_replaced():
    element = parse_xml(encode(ogsi.Locator(("a\x00\x1b\udcff\uffffb",))).encode())
    assert decode(element, ogsi.Locator).handles == ("a\ufffd\ufffd\ufffd\ufffdb",)
