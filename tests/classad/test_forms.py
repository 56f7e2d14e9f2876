import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridcondor.classad import (
    ERROR,
    UNDEFINED,
    AbsTime,
    ClassAd,
    ClassAdSyntaxError,
    RelTime,
    format_ads,
    from_json_object,
    parse_ads,
    parse_expr,
    to_json_object,
    unparse,
)

FORMS = ["long", "new", "json", "xml"]

PIECES = [
    "/Expr(",
    ")/",
    "\\",
    '"',
    "'",
    "\n",
    "\r",
    "\0",
    "\t",
    " ",
    "#",
    "a",
    "é",
    "\udcff",
    "<&",
    "\u2028",
    "0",
]
strings = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
integers = st.integers(-(2**63), 2**63 - 1)
scalars = st.one_of(
    st.sampled_from([True, False, UNDEFINED, ERROR]),
    integers,
    st.floats(),
    strings,
    strings.map("/Expr({})/".format),
    st.builds(AbsTime, integers | st.integers(0, 2**31), st.sampled_from([0, 3600, -19800, 7])),
    st.builds(RelTime, st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(10**6), 10**6)),
)
names = st.sampled_from(["a", "B", "Requirements", "two words", "true", "é'\n", "/Expr(a)/"])
values = st.recursive(
    scalars | scalars.map(lambda item: parse_expr(f"f({unparse(item)}, x) is !y")),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=2),
    max_leaves=4,
)
ads = st.dictionaries(names, values, min_size=1, max_size=4).map(ClassAd)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(ads)
def test_every_ad_survives_every_form(ad):
    stored = json.dumps(to_json_object(ad), allow_nan=False)
    assert repr(from_json_object(json.loads(stored))) == repr(ad)
    for form in FORMS:
        text = format_ads([ad, ad], form).encode().decode()
        assert parse_ads(text) == [ad, ad]


def test_json_objects_follow_condor_q():
    (ad,) = parse_ads('[A = 1; B = x + 1; C = undefined; D = {1, y}; E = [f = "g"]; H = error]')
    assert to_json_object(ad) == {
        "A": 1,
        "B": "/Expr(x + 1)/",
        "C": None,
        "D": [1, "/Expr(y)/"],
        "E": {"f": "g"},
        "H": "/Expr(error)/",
    }
    assert r'"B": "\/Expr(x + 1)\/"' in format_ads([ad], "json")


def test_a_projection_includes_the_parent_and_skips_what_is_missing():
    ad = from_json_object({"ProcId": 1, "Other": 2}, parent=ClassAd({"Cmd": "x"}))
    assert to_json_object(ad, ["cmd", "PROCID", "Missing"]) == {"Cmd": "x", "ProcId": 1}


@pytest.mark.parametrize("data", [[], {"": 1}, {"a": 2**64}, {"a": "/Expr(1 +)/"}, {"a": [b"x"]}])
def test_data_that_is_not_an_ad_is_refused(data):
    with pytest.raises(ClassAdSyntaxError):
        from_json_object(data)


SLOTS = [
    ClassAd({"Name": "slot1", "Start": parse_expr('Owner != "x"')}),
    ClassAd({"Name": "slot2", "Cpus": 2}),
]

UNTIDY = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(" = ", "\t=\t").replace("\n", " \t\n\t"),
    "blank lines": lambda text: "\n \n" + text.replace("\n\n", "\n\n\n") + "\n\n",
    "comments": lambda text: '# the "pool\n// of today\n' + text,
    "no last newline": str.rstrip,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("change", UNTIDY)
def test_an_untidy_file_reads_like_a_clean_one(form, change):
    assert parse_ads(UNTIDY[change](format_ads(SLOTS, form))) == SLOTS


@pytest.mark.parametrize(
    "text",
    [
        "\n-- Schedd: x\nA = 1\n*** Offset = 0 ClusterId = 1\n# note\nA = 2 // two\n",
        "{\n[A = 1]\n,\n# it's next\n[A = 2;]\n}",
        '{"A": 1}\n{"A": 2}\n',
        '[{"A": 1}]\n# more\n[{"A": 2}]',
        '<classads><!-- c --><c><a n="A"><i> 1 </i></a></c><c><a n="A"><e>2</e></a></c></classads>',
    ],
)
def test_the_layouts_of_htcondors_tools(text):
    assert parse_ads(text) == [{"A": 1}, {"A": 2}]


@pytest.mark.parametrize("form", FORMS)
def test_no_ads(form):
    assert parse_ads(format_ads([], form)) == []


def test_a_newline_in_a_string_cannot_add_an_attribute():
    text = format_ads([ClassAd({"Note": 'x"\nOwner = "root'})], "long")
    assert len(text.splitlines()) == 1


def test_strings_in_xml_carry_classad_escapes():
    assert parse_ads(r'<c><a n="A"><s>a\n\\&lt;"</s></a></c>') == [{"A": 'a\n\\<"'}]


@pytest.mark.parametrize(
    ("text", "cause", "line"),
    [
        ("A = 1\nB = (2\n", "in 'B': expected ')'", 2),
        ("# note\nA = 1\nB 2\n", "expected Name = value", 3),
        ("[A = 1]\n[B = 2", "expected ';' or ']'", 2),
        ('\n[{"A": 1},\n{"B": }]', "bad JSON", 3),
        ('[{"A": 1}, 2]', "ad 2 of 2: an ad in JSON must be an object", 1),
        ('[{"A": 1}, {"A": "/Expr(+)/"}, {"A": 3}]', "ad 2 of 3: in 'A': expected a value", 1),
        ("\n<classads>\n<c>\n</classads>", "bad XML", 4),
        ('<c>\n<a n="A"><i>one</i></a></c>', "'one'", 2),
        ("<html/>", "expected an ad", 1),
        ("A\0 \0=\0 \0001\0", "UTF-16", 1),
    ],
)
def test_a_bad_file_gets_its_cause_and_line(text, cause, line):
    with pytest.raises(ClassAdSyntaxError) as caught:
        parse_ads(text)
    assert cause in str(caught.value)
    assert caught.value.line == line


@pytest.mark.parametrize(
    "doctype", ['[<!ENTITY e "text">]', '[<!ENTITY e SYSTEM "{path}">]', 'SYSTEM "{path}"']
)
def test_xml_entities_are_refused(doctype, tmp_path):
    path = tmp_path / "entities.dtd"
    path.write_text('<!ENTITY e "text">')
    with pytest.raises(ClassAdSyntaxError, match="not allowed"):
        parse_ads(f'<!DOCTYPE c {doctype.format(path=path)}><c><a n="A"><s>&e;</s></a></c>')


def test_equal_values_of_different_kinds_keep_their_own_lines():
    values = [1, True, 1.0, 0, False, 0.0, -0.0, "a", parse_expr("a"), parse_expr("A"), (1,), (1.0,), (True,)]
    for value in [*values, ClassAd({"b": 1}), *values]:
        assert format_ads([ClassAd({"x": value})], "long").strip() == f"x = {unparse(value, old_syntax=True)}"
