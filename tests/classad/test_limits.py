"""Costly input ends in a syntax error or in `error`; large honest input works."""

import subprocess
import sys

import pytest

from gridcondor.classad import (
    ERROR,
    UNDEFINED,
    ClassAd,
    ClassAdSyntaxError,
    format_ads,
    from_json_object,
    parse_ads,
    parse_expr,
)
from gridcondor.classad._limits import MAX_CONTAINERS
from gridcondor.limits import CLASSAD_DEPTH, CLASSAD_TOKENS


def ladder(first, step, count):
    """An ad in which each attribute is `step` of the one before, and `top` is the last."""
    ad = ClassAd({"a0": first, "top": parse_expr(f"a{count}")})
    ad.update({f"a{n + 1}": parse_expr(step.replace("@", f"a{n}")) for n in range(count)})
    return ad


@pytest.mark.parametrize("piece", ["(", "{", "[a=", "!", "f(", "a[", "a ? ", "a ?: -", "a.", "1 + ("])
def test_deep_text_is_a_syntax_error(piece):
    with pytest.raises(ClassAdSyntaxError, match="deep"):
        parse_expr(piece * 5000 + "a")


@pytest.mark.parametrize(
    ("before", "after"), [("(", ")"), ("int(", ")"), ("ifThenElse(false, 0, ", ")"), ("(0 + ", ")")]
)
def test_nesting_just_inside_the_limit_works(before, after):
    depth = CLASSAD_DEPTH.value - 1
    expr = parse_expr(before * depth + "1" + after * depth)
    assert expr.evaluate() == 1
    assert parse_expr(str(expr)) == expr


def test_containers_just_inside_the_limit_survive_every_form():
    half = MAX_CONTAINERS // 2
    ad = ClassAd({"a": parse_expr("{[a = " * half + "x" + "]}" * half)})
    for form in "long", "new", "json", "xml":
        assert parse_ads(format_ads([ad], form)) == [ad]


@pytest.mark.parametrize(
    "text",
    [
        '{"a":' + "[" * 100 + "]" * 100 + "}",
        '{"a":' * 100_000,
        '<c><a n="a">' + "<l>" * 100 + "</l>" * 100 + "</a></c>",
        "<c>" * 100_000,
    ],
    ids=["json", "endless json", "xml", "endless xml"],
)
def test_a_deep_file_is_a_syntax_error(text):
    with pytest.raises(ClassAdSyntaxError, match="deep"):
        parse_ads(text)


def test_an_expression_cannot_carry_containers_past_the_limit():
    with pytest.raises(ClassAdSyntaxError, match="deep"):
        from_json_object({"a": ["/Expr(" + "{" * MAX_CONTAINERS + "}" * MAX_CONTAINERS + ")/"]})


def test_very_long_text_is_a_syntax_error():
    with pytest.raises(ClassAdSyntaxError, match="longer than"):
        parse_expr("a+" * CLASSAD_TOKENS.value + "a")


def test_long_chains_work():
    machine = ClassAd({"Machine": "node4999", "N": 4999})
    hosts = parse_expr(" || ".join(f'TARGET.Machine == "node{n}"' for n in range(5000)))
    assert hosts.is_true(None, machine)
    assert hosts.target_references(ClassAd()) == {"machine"}
    assert parse_expr("".join(f"N == {n} ? {n} : " for n in range(5000)) + "0").evaluate(machine) == 4999
    assert parse_expr("1 + " * 5000 + "1").evaluate() == 5001
    assert parse_expr("x ?: " * 5000 + "1").evaluate() == 1
    assert len(parse_expr("x && " * 5000 + "1").conjuncts()) == 5001
    names = "|".join(f"node{n}" for n in range(4000, 5000))
    assert parse_expr(f'regexp("^({names})$", Machine)').is_true(machine)


@pytest.mark.parametrize("text", ["[a = a].a", "[a = b + 1; b = a].a", '[a = eval("a")].a'])
def test_a_cycle_is_undefined(text):
    assert parse_expr(text).evaluate() is UNDEFINED


def test_a_hundred_attributes_may_wait_on_each_other():
    assert ladder(0, "@ + 1", 100).evaluate("top") == 100


@pytest.mark.parametrize(
    ("first", "step", "count"),
    [
        (0, "@ + 1", 2000),
        (0, "int(" * 100 + "@" + ")" * 100, 50),
        (1, "@ + @", 60),
        (1, "{@, @}", 60),
        ("x" * 100_000, "strcat(@, @)", 20),
        ("x" * 100_000, "{@, @}", 12),
        ("x" * 2000, 'replaceAll("x", @, @)', 2),
        ("x," * 2000, "join(@, split(@))", 2),
        ('"', "string({@})", 40),
        ("eval(a0)", "eval(@)", 1),
    ],
    ids=lambda part: str(part)[:20],
)
def test_runaway_evaluation_is_an_error(first, step, count):
    assert ladder(first, step, count).evaluate("top") is ERROR


def test_running_out_cannot_be_caught():
    assert parse_expr("isError(top)").evaluate(ladder(0, "@ + 1", 2000)) is ERROR


@pytest.mark.parametrize(
    "text",
    [
        f'regexp("^(a|aa)+$", "{"a" * 80}!")',
        'regexp("((a{1000}){1000}){1000}", "a")',
        'regexp("((a{1000}(?#[)){1000}){1000}]", "a")',
        f'regexp("{"(" * 40}a{")+" * 40}", "a")',
        f'regexp("{"(" * 5000}{")" * 5000}", "a")',
        f'regexp("{"(" * 40}a{"){1,2}" * 40}", "a")',
        r'regexp("((a{1000})\\E{1000})\\E{1000}", "a")',
        'regexp("(?R)", "a")',
        'formatTime(0, "%999999999Y")',
        "pow(10, 9999999999)",
    ],
    ids=lambda text: text[:24],
)
def test_a_costly_call_is_an_error(text):
    assert parse_expr(text).evaluate() is ERROR


def test_nested_contexts_do_not_compile_exponentially():
    assert parse_expr("countMatches(" * 60 + "x" + ".a, {})" * 60).evaluate() == 0


def test_importing_loads_nothing_heavy():
    program = "import sys, gridcondor.classad; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert not {"regex", "lxml", "json", "xml", "random", "dataclasses", "gridcontainer"} & set(
        loaded.split()
    )
