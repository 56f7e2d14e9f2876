import copy
import pickle
import time

import pytest

from gridcondor.classad import (
    ERROR,
    UNDEFINED,
    AbsTime,
    ClassAd,
    ClassAdSyntaxError,
    Expr,
    RelTime,
    is_attribute_name,
    parse_ads,
    parse_expr,
    parse_value,
    unparse,
)
from tests.classad.generator import Generator


def value(text, my=None, target=None):
    return parse_expr(text).evaluate(my, target)


def test_expressions_are_equal_by_canonical_text():
    assert parse_expr("a&&(b =?= 1)") == parse_expr("a && (b is 1) // why")
    assert len({parse_expr("a+1"), parse_expr("a + 1"), parse_expr("(a + 1)")}) == 2


def test_canonical_text_reads_back_as_itself():
    generator = Generator(7)
    awkward = ["- 1", "- -1", "1 .a", "a.'b c'", "'true'", ".a.b", "0.30000000000000004", "a ?: -b ?: c"]
    awkward += ["--0", "a - --0 ?: 1", "--0[1]", r'"\302" "\240" + a', '"\udcc2\\\udca0" + a']
    for text in awkward + [generator.expression() for _ in range(500)]:
        expr = parse_expr(text)
        assert parse_expr(str(expr)) == expr
        assert parse_expr(f"({unparse(expr, old_syntax=True)})", old_syntax=True) == parse_expr(f"({text})")


def test_an_evaluated_expression_can_be_pickled_and_copied():
    expr = parse_expr("1 + 1")
    assert expr.evaluate() == 2
    assert pickle.loads(pickle.dumps(expr)) == copy.deepcopy(expr) == expr


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[
            ("3", 3),
            (" -3 ", -3),
            ("-2.5", -2.5),
            ('"a"', "a"),
            ('""', ""),
            (r'"a\tb"', "a\tb"),
            ('"a" "b"', "ab"),
        ],
        *[("TRUE", True), ("undefined", UNDEFINED), ("error", ERROR), ("-9223372036854775808", -(2**63))],
        ('absTime("1970-01-01T01:00:00+01:00")', AbsTime(0, 3600)),
        ('relTime("1+02:03:04.5")', RelTime(93784.5)),
        ('relTime("-5:30")', RelTime(-330)),
        ('relTime("2h 3m")', RelTime(7380)),
        ('relTime("1d")', RelTime(86400)),
    ],
)
def test_a_scalar_literal_parses_to_its_value(text, expected):
    parsed = parse_value(text)
    assert (parsed, type(parsed)) == (expected, type(expected))
    assert parse_value(unparse(parsed)) == expected


@pytest.mark.parametrize("text", ["(3)", "a", "1 + 1", "{1}", '"a" + "b"'])
def test_anything_else_parses_to_an_expression(text):
    assert isinstance(parse_value(text), Expr)


@pytest.mark.parametrize(
    ("text", "expected"), [(r'"a\nb"', r"a\nb"), (r'"say \"hi\""', 'say "hi"'), ('"C:\\dir\\"', "C:\\dir\\")]
)
def test_old_strings_escape_only_the_quote(text, expected):
    assert parse_value(text, old_syntax=True) == expected
    assert unparse(expected, old_syntax=True) == text


@pytest.mark.parametrize(
    ("text", "cause", "line", "column"),
    [
        ("", "expected a value but found the end", 1, 1),
        ('Arch = "X"', "compare with ==", 1, 6),
        ("a &&\n  (b || c", "expected ')' but found the end", 2, 10),
        ('a == "open', "never closed", 1, 6),
        ("a /* open", "never closed", 1, 3),
        ("Memory > 2GB", "take no unit", 1, 10),
        ("007", "starts with 0", 1, 1),
        ("1.e5", "needs a digit", 1, 1),
        ("1.2.3", "not a number", 1, 1),
        ("1.", "needs a digit", 1, 1),
        ("9" * 5000, "does not fit", 1, 1),
        ("a == \u201cx\u201d", "curly quote", 1, 6),
        (r'"\0"', "not allowed", 1, 1),
        ("f(1 2)", "expected ',' or ')'", 1, 5),
        ("$(x)", "unexpected character '$'", 1, 1),
    ],
    ids=lambda part: str(part)[:20],
)
def test_a_syntax_error_names_its_cause_and_place(text, cause, line, column):
    with pytest.raises(ClassAdSyntaxError) as caught:
        parse_expr(text)
    assert cause in str(caught.value)
    assert (caught.value.line, caught.value.column) == (line, column)


def test_a_constraint_holds_when_true_or_not_zero():
    texts = ["true", "2", "0.5", "false", "0", "undefined", "error", '"true"', "{1}"]
    assert [text for text in texts if parse_expr(text).is_true()] == ["true", "2", "0.5"]


def test_a_bare_name_is_sought_in_my_ad_and_then_in_the_target():
    my, target = ClassAd({"a": 1}), ClassAd({"a": 2, "b": parse_expr("MY.a * 10 + TARGET.a")})
    assert value("{a, b, MY.b, other.a, self.a}", my, target) == (1, 21, UNDEFINED, 2, 1)
    assert value("TARGET.a", my) is UNDEFINED


def test_one_expression_in_both_ads_is_not_a_cycle():
    shared = parse_expr("Last ? 1 : TARGET.x + 1")
    assert value("x", ClassAd({"x": shared, "Last": False}), ClassAd({"x": shared, "Last": True})) == 2


def test_a_resulting_ad_is_the_callers_to_change():
    value("[inner = [a = 1]]")["inner"]["a"] = 2
    assert value("[inner = [a = 1]]") == {"inner": {"a": 1}}


def test_selection_maps_over_a_list_of_ads():
    assert value("{[a = 1], [b = 2], 3}.a") == (1, UNDEFINED, ERROR)


def test_references_cover_every_scope():
    expr = parse_expr('MY.A + TARGET.b + C + f(d.e) + other["F"] + [g = h].g')
    assert expr.references() == set("abcdefgh")


def test_target_references_follow_my_attributes():
    (my,) = parse_ads(
        "[Wants = Disk > Need && Loop; Need = TARGET.Unit; Loop = Wants; Inner = [x = other.Y]]"
    )
    expr = parse_expr("Wants && TARGET.Need && MY.Absent && Inner.x && CurrentTime && [own = 1; b = own].b")
    assert expr.target_references(my) == {"disk", "unit", "need", "y"}


def test_conjuncts_look_through_parentheses():
    clauses = parse_expr("((a && (b || c)) && (d > 1)) && f(x && y)").conjuncts()
    assert list(map(str, clauses)) == ["a", "b || c", "d > 1", "f(x && y)"]
    assert parse_expr("a && b || c").conjuncts() == (parse_expr("a && b || c"),)


def test_volatile_expressions():
    volatile = ["time()", "1 + random(3)", 'eval("a")', "MY.CurrentTime", "formatTime()", "TARGET[name]"]
    steady = ["TARGET.a + MY.b", "formatTime(0)", 'TARGET["a"]', '"time()"']
    assert [text for text in volatile + steady if parse_expr(text).volatile] == volatile


def test_functions_of_the_clock(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_700_000_000.5)
    offset = time.localtime(1_700_000_000).tm_gmtoff
    assert value("{time(), CurrentTime}") == (1_700_000_000, 1_700_000_000)
    assert value("currentTime()") == value("absTime()") == AbsTime(1_700_000_000, offset)
    assert value("timeZoneOffset()") == RelTime(offset)
    assert value("dayTime()") == RelTime((1_700_000_000 + offset) % 86_400)
    assert value("formatTime()") == time.strftime("%c", time.localtime(1_700_000_000))


def test_random_stays_below_its_limit():
    assert {value("random(2)") for _ in range(200)} == {0, 1}
    assert 0 <= value("random()") < 1
    assert value('{random(0), random("a")}') == (ERROR, ERROR)


def test_attribute_names():
    names = ["a", "_b1", "Parent", "", "1a", "a.b", "a b", "é", "True", "isnt", "a\n"]
    assert list(filter(is_attribute_name, names)) == ["a", "_b1", "Parent"]
