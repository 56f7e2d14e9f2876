"""Each deliberate difference from HTCondor that docs/classads.md lists."""

import pytest

from gridcondor.classad import ClassAdSyntaxError, parse_expr
from tests.classad.oracle import classad2, ours, theirs

DIFFERENCES = [
    ("pow(-2, 3)", "-8"),
    ("pow(3, 39)", "4052555153018976267"),
    ("pow(2, 100)", "error"),
    ("int(1e30)", "error"),
    ('int("9007199254740993")', "9007199254740993"),
    ("{1, 2}[4294967296]", "error"),
    ("-64 >>> 0", "-64"),
    ('stringListMax("-2,-3")', "-2"),
    ('replaceAll("x*", "ab", "-")', '"-a-b-"'),
    (r'regexps("(a)(b)?", "a", "\\1\\2")', '"a"'),
    ('regexpMember("(", {"a"})', "error"),
    ('isRelTime(relTime("1:30"))', "true"),
    ('absTime("2020-01-01T00:00:00Z") + relTime("1+0:0:0")', 'absTime("2020-01-02T00:00:00Z")'),
    ("relTime(90) > 60", "true"),
    ('relTime(strcat("1:", "30"))', "relTime(90)"),
    ('absTime("no date")', "error"),
    ("int(absTime(4102444800, 0))", "4102444800"),
    ('formatTime(absTime(0, 3600), "%H %z %s")', '"01 +0100 0"'),
    ("string({1 + 2})", '"{ 3 }"'),
    ("[x = 1; inner = [x = 2; all = {x}]; total = sum(inner.all)].total", "2"),
    ("[Target = 1; disk = TARGET.Disk].disk", "1000"),
    ("unparse(MY.Double)", '"Cpus * 2"'),
    ("evalInEachContext(Id, TARGET.Gpus)", '{"a", "b"}'),
    ("Missing ?: -Cpus", "-4"),
]


@pytest.mark.parametrize(("text", "expected"), DIFFERENCES)
def test_we_give_the_right_value_and_htcondor_does_not(text, expected):
    assert ours(text) == ours(expected)
    try:
        classad2.ExprTree(text)
    except classad2.ClassAdException:
        return
    assert theirs(text) != ours(expected)


@pytest.mark.parametrize("text", ["9223372036854775808", "1e999"])
def test_we_refuse_what_htcondor_misreads(text):
    classad2.ExprTree(text)
    with pytest.raises(ClassAdSyntaxError):
        parse_expr(text)
