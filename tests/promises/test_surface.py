"""A program that was written against a release keeps working."""

import click
import pytest
from lxml import etree

from gridcontainer.soap import QName
from gridcontainer.soap.contracts import Contracts
from tests.promises.surface import PARTS, breaks, command, contracts, python, recorded


@pytest.mark.parametrize("part", PARTS)
def test_nothing_public_is_gone_and_all_that_is_new_is_recorded(part):
    today = set(PARTS[part].facts())
    assert breaks(recorded(part), today) == []
    assert sorted(today ^ recorded(part)) == [], "record these with `python -m tests.promises.surface`"


@pytest.mark.parametrize(
    ("changed", "broken"),
    [
        (lambda job, when=0, why="": None, []),
        (lambda job=None, when=0: None, []),
        (lambda job: None, ["gone: f(when)", "gone: f(when) is argument 2"]),
        (lambda job, why="", when=0: None, ["gone: f(when) is argument 2"]),
        (lambda job, when: None, ["new: f needs when"]),
    ],
)
def test_a_function_may_gain_but_not_lose(changed, broken):
    released = set(python.facts_of("f", lambda job, when=0: None))
    assert breaks(released, set(python.facts_of("f", changed))) == broken


@pytest.mark.parametrize(
    ("options", "broken"),
    [
        ([click.Option(["--all", "-a"], is_flag=True), click.Option(["--limit"])], []),
        ([click.Option(["--all"])], ["gone: q --all"]),
        ([click.Option(["--all"], is_flag=True), click.Argument(["id"])], ["new: q needs <1>"]),
    ],
)
def test_a_verb_may_gain_but_not_lose(options, broken):
    released = set(command.facts(click.Command("q", params=[click.Option(["--all"], is_flag=True)]), "q"))
    assert breaks(released, set(command.facts(click.Command("q", params=options), "q"))) == broken


@pytest.mark.parametrize(
    ("members", "is_broken"),
    [
        ('<annotation/><element type="int" name="a"/>', False),
        ('<element name="a" type="long"/>', True),
        ('<element name="a" type="int"/><element name="b" type="int" minOccurs="0"/>', True),
        ("", True),
    ],
)
def test_a_message_may_not_change(members, is_broken):
    def facts(members):
        part = f'<complexType xmlns="http://www.w3.org/2001/XMLSchema"><sequence>{members}</sequence></complexType>'
        return set(contracts.Spelling(Contracts()).facts_of(QName("urn:x", "T"), etree.fromstring(part)))

    assert bool(breaks(facts('<element name="a" type="int"/>'), facts(members))) is is_broken
