import shutil
from pathlib import Path

import pytest

from gridcontainer.soap.contracts import ContractError, Contracts
from tests.container import sample

LOCATOR = "<ogsi:handleSet><ogsi:handle>urn:a</ogsi:handle>{}</ogsi:handleSet>"


@pytest.mark.parametrize(
    ("to", "body", "place", "cause"),
    [
        (
            "Registry",
            "<gc:listServices>\n\n<gc:limit>many</gc:limit></gc:listServices>",
            "gc:listServices/limit breaks its schema at line 3",
            "'many' is not a valid value of the atomic type 'xs:int'",
        ),
        (
            "Registry",
            "<gc:listServices><limit>1</limit></gc:listServices>",
            "gc:listServices/limit breaks",
            "{urn:gridcontainer:core:1}limit",
        ),
        ("CounterFactory", "<s:relay><s:handle/></s:relay>", "s:relay breaks", "{urn:example:sample}by"),
        ("CounterFactory", '<s:echo colour="red"/>', "s:echo breaks", "'colour' is not allowed"),
        ("CounterFactory", f"<s:echo><s:{'x' * 900}/></s:echo>", "s:echo", "is not expected"),
        (
            "CounterFactory",
            '<echo xmlns="urn:example:sample"><text/><text><b/></text><text/></echo>',
            "s:echo/text[2] breaks",
            "Element content is not allowed",
        ),
        (
            "HandleResolver",
            "<ogsi:findByHandle>"
            + LOCATOR.format("<ogsi:interface>s:a</ogsi:interface><ogsi:interface>no:b</ogsi:interface>")
            + "</ogsi:findByHandle>",
            "ogsi:findByHandle/handleSet/interface[2] breaks",
            "'no:b' has no corresponding namespace",
        ),
    ],
    ids=range(7),
)
def test_an_invalid_request_is_told_the_place(wire, to, body, place, cause):
    reply = wire.send(body, to)
    assert reply.code == "Client"
    assert reply.reason.startswith(place)
    assert cause in reply.reason
    assert len(reply.reason) < 800


def test_values_may_be_laid_out_with_white_space(wire):
    body = """<gc:listServices>
        <gc:interface>
            gc:Master
        </gc:interface>
        <gc:persistentOnly> 1 </gc:persistentOnly>
        <gc:limit>
            +1
        </gc:limit>
    </gc:listServices>"""
    assert wire.send(body, "Registry").texts("name") == ["Master"]


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("sample.xsd", "</schema>", "", "sample.xsd: not well-formed XML"),
        ("sample.xsd", 'type="NCName"', 'type="Nonsense"', "a schema is not valid: .*Nonsense"),
        ("sample.xsd", 'Namespace="urn:example:sample"', 'Namespace="urn:gridcontainer:core:1"', "already"),
        ("sample.wsdl", 'Namespace="urn:example:sample"', 'Namespace="urn:x"', "no schema has the namespace"),
        ("sample.wsdl", "ogsi:Factory", "osgi:Factory", "sample.wsdl: the prefix of 'osgi:Factory'"),
        ("sample.wsdl", '<output element="s:echoResponse"/>', "", "echo needs one input and one output"),
    ],
)
def test_a_broken_contract_is_named(tmp_path, file, old, new, cause):
    folder = Path(shutil.copytree(Path(sample.__file__).parent, tmp_path / "sample"))
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    with pytest.raises(ContractError, match=cause):
        Contracts([folder])
