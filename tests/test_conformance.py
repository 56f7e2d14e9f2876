"""Keeps docs/conformance.md true."""

import ast
import re
from functools import cache

from gridcontainer.soap import OGSI, Fault
from gridcontainer.soap.contracts import OASIS_COMMON_FAULTS, Contracts
from tests import test_reports
from tests.pool import ROOT

PAGE = (ROOT / "docs/conformance.md").read_text()
TEST = re.compile(r"([\w/]+\.py)::(\w+)")


@cache
def sources_in(path):
    """Each function of a file, with its decorators."""
    functions = (node for node in ast.parse(path.read_text()).body if isinstance(node, ast.FunctionDef))
    return {function.name: ast.unparse(function) for function in functions}


def rows():
    """The operation, the outcome and the last cell, for each outcome in the tables of operations."""
    operation = None
    for first, outcomes, last in re.findall(
        r"^\|(.*)\|(.*)\|(.*)\|$", PAGE.partition("## Faults of")[0], re.M
    ):
        operation = first.strip(" `") or operation
        if operation not in ("Operation", "---"):
            yield from ((operation, outcome.strip(" `"), last.strip()) for outcome in outcomes.split(","))


def test_the_page_has_each_operation_and_fault_of_the_standards_once():
    common = {Fault.element, *OASIS_COMMON_FAULTS}
    declared = [
        (operation.input.local, outcome)
        for interface in Contracts().interfaces.values()
        if interface.name.oasis_style or interface.name.namespace == OGSI.uri
        for operation in interface.operations
        for outcome in (
            "Success",
            *(name.local.removesuffix("Fault") for name in set(operation.faults) - common),
        )
    ]
    assert sorted((operation, outcome) for operation, outcome, _ in rows()) == sorted(declared)


def test_each_fault_has_a_test_that_names_it_or_a_reason_to_have_none():
    for _, outcome, last in rows():
        if outcome == "Success" or not last.startswith("Never: "):
            file, name = TEST.search(last).groups()
            source = sources_in(ROOT / "tests/container" / file)[name]
            assert outcome == "Success" or outcome.lower() in source.lower(), f"{name} lacks {outcome}"


def test_every_test_that_is_pointed_to_exists():
    for text, folder in (PAGE, ROOT / "tests/container"), (test_reports.__doc__, ROOT):
        assert [name for file, name in TEST.findall(text) if name not in sources_in(folder / file)] == []
