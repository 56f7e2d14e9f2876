import asyncio
import itertools

import psutil
import pytest
from lxml import etree

from gridcontainer.queries import XPATH, Atom, BadQuery, QueryFailed, UnknownDialect
from gridcontainer.soap import AnyElement, QName
from gridinput import limits
from tests.pool import is_alive

CHILDREN = {
    "count": "<a:count>3</a:count>",
    "item": '<a:item id="1"><a:size>5</a:size></a:item><a:item id="2"><a:count>7</a:count></a:item>',
    "div": "<a:div>2</a:div>",
}
OUTLINE = {QName("urn:a", local): local == "item" for local in CHILDREN}
ENDLESS = "//*" + "[count(//*" * 40 + ")]" * 40


def document(children=CHILDREN):
    xml = f'<a:resourceProperties xmlns:a="urn:a">{"".join(CHILDREN[local] for local in children)}'
    return AnyElement(QName("urn:a", "resourceProperties"), xml + "</a:resourceProperties>")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a:count > 2", [Atom("boolean", "true")]),
        ("count(/*/a:item)", [Atom("number", "2")]),
        ("1 div 100000000", [Atom("number", "0.00000001")]),
        ("-1 div 0", [Atom("number", "-Infinity")]),
        ("concat(a:count, '<')", [Atom("string", "3<")]),
        ("a:item/@id", [Atom("string", "1"), Atom("string", "2")]),
        ("a:div", [AnyElement(QName("urn:a", "div"), '<a:div xmlns:a="urn:a">2</a:div>')]),
        ("/", [document()]),
        ("count", []),
    ],
)
def test_select_gives_elements_or_values(host, text, expected):
    assert host.run(host.compile(XPATH, text).select(document())) == expected


def test_holds_judges_a_batch_and_an_error_is_false(host):
    batch = [document(), document(["count"])] * 500
    assert host.run(host.compile(XPATH, "a:item").holds(batch)) == [True, False] * 500
    wrong_type = host.compile(XPATH, "a:item or count(1)")
    assert host.run(wrong_type.holds(batch[:2])) == [True, False]
    with pytest.raises(QueryFailed, match="cannot be evaluated"):
        host.run(wrong_type.select(batch[1]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" ", "empty"),
        ("a:item[", "not an XPath"),
        ("true(", "not an XPath"),
        ("1) or (1", "not an XPath"),
        ("b:item", "prefix of b:item"),
        ("$x", "no variables"),
        ("document('values.xml')", r"document\(\) is not"),
        ("math:max (a:count)", r"math:max\(\) is not"),
        ("(" * 8000 + "1" + ")" * 8000, "not an XPath"),
        ("1+" * 9000 + "1", "limit of 16,384"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_expression_is_refused_before_it_runs(host, text, cause):
    with pytest.raises(BadQuery, match=cause):
        host.compile(XPATH, text)


def test_an_unknown_dialect_is_told_the_known_ones(host):
    with pytest.raises(UnknownDialect, match=XPATH):
        host.compile("urn:sql", "1")


def test_an_endless_query_is_stopped_and_others_pass_it(host):
    async def scenario():
        endless = asyncio.create_task(host.compile(XPATH, ENDLESS).holds([document()]))
        await asyncio.sleep(0)
        assert await host.compile(XPATH, "a:count").holds([document()]) == [True]
        assert not endless.done()
        with pytest.raises(QueryFailed, match="limit of 2,000 ms"):
            await endless

    host.run(scenario())


def test_a_query_that_wants_too_much_memory_fails_and_is_not_taken_for_false(host, request):
    host.run(host.compile(XPATH, "1").select(document()))
    (worker,) = (
        child
        for child in psutil.Process().children()
        if is_alive(child.pid) and child.cmdline()[-2:] == ["gridcontainer.queries", "0"]
    )
    assert worker.rlimit(psutil.RLIMIT_AS)[0] == 2**30
    limits.apply({"query_memory_bytes": worker.memory_info().vms + 2**24})  # Quicker to reach.
    request.addfinalizer(lambda: limits.apply({}))
    large = AnyElement(QName("", "x"), f"<x>{'a' * 1_000_000}</x>")
    with pytest.raises(QueryFailed, match="query_memory_bytes"):
        host.run(host.compile(XPATH, f"concat({'string(), ' * 100}.)").holds([large]))


def test_a_cancelled_query_does_not_answer_the_next(host):
    async def scenario():
        cancelled = asyncio.create_task(host.compile(XPATH, "1").select(document()))
        await asyncio.sleep(0)
        cancelled.cancel()
        assert await host.compile(XPATH, "2").select(document()) == [Atom("number", "2")]

    host.run(scenario())


@pytest.mark.parametrize(
    ("text", "mentioned", "needed"),
    [
        ("a:count * a:div", "count div", "count div"),
        ("/*/a:item[a:count > 1]/*", "item", "item"),
        ("/a:resourceProperties[a:count]/child::a:div/text()", "count div", "count div"),
        ("./*[local-name() = 'div']", "div", "div"),
        ("a:item[/*/a:div = 2]//a:size", "item div", "item div"),
        ("//a:count", "count item div", "count"),
        ("//a:size", "count item div", "count item div"),
    ],
)
def test_a_query_knows_what_it_can_do_without(host, text, mentioned, needed):
    query = host.compile(XPATH, text)
    assert [name.local for name in OUTLINE if query.mentions(name, OUTLINE)] == mentioned.split()
    assert [name.local for name in OUTLINE if query.needs(name, OUTLINE)] == needed.split()


def test_leaving_out_what_is_not_mentioned_changes_no_result(host):
    def value(text, children):
        return etree.fromstring(document(children).xml).xpath(text, namespaces={"a": "urn:a"})

    steps = [".", "..", "*", "a:item", "a:count", "@id", "node()", "self::*", "following::*", "*[string()]"]
    paths = [
        f"{start}{first}{join}{second}"
        for start, first, join, second in itertools.product(["", "/", "//", "/*/"], steps, ["/", "//"], steps)
    ]
    forms = ["string({})", "count({})", "count(a:div[{}])", "count(self::*[{} = 7])", "count(({})[last()]/*)"]
    for text in ["string()", "string(/)", *(form.format(path) for form in forms for path in paths)]:
        query = host.compile(XPATH, text)
        mentioned = [name.local for name in OUTLINE if query.mentions(name, OUTLINE)]
        assert value(text, mentioned) == value(text, CHILDREN), text
