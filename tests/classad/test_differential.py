"""Seeded comparisons with HTCondor's own library. CLASSAD_SEED picks other cases."""

import os
import random
import re

import pytest

from gridcondor.classad import ClassAd, ClassAdSyntaxError, format_ads, parse_ads, parse_expr, symmetric_match
from gridcondor.classad._functions.registry import FORMS
from tests.classad.generator import FUNCTIONS, MY, TARGET, Generator
from tests.classad.oracle import classad2, comparable, ours, theirs

SEED = os.environ.get("CLASSAD_SEED", "1")


def disagreements(texts, our_answer=ours, their_answer=theirs):
    answers = ((text, our_answer(text), their_answer(text)) for text in texts)
    return sorted((row for row in answers if row[1] != row[2]), key=lambda row: len(row[0]))[:10]


def expressions(count):
    generator = Generator(SEED)
    return [generator.expression() for _ in range(count)]


def test_operators_give_the_same_values():
    assert disagreements(expressions(6000)) == []


def test_expressions_unparse_to_the_same_text():
    def their_text(text):
        return repr(classad2.ExprTree(text))

    assert disagreements(expressions(2000), lambda text: str(parse_expr(text)), their_text) == []


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_gives_the_same_values(name):
    generator = Generator(SEED + name)
    assert disagreements([generator.call(name) for _ in range(150)]) == []


def test_every_function_is_compared_except_those_of_the_clock_and_chance():
    compared = {name.lower() for name in FUNCTIONS}
    assert set(FORMS) - compared == {"time", "currenttime", "daytime", "timezoneoffset", "random"}


def test_the_same_token_sequences_are_accepted():
    tokens = 'a b 1 2.5 "s" true ( ) ( ) { } [ ] , ; . ? : + * ! == = && is /**/'.split()  # noqa: SIM905
    pick = random.Random(SEED)
    texts = [" ".join(pick.choices(tokens, k=pick.randint(1, 6))) for _ in range(6000)]

    def accepts(parse, refusal):
        def answer(text):
            try:
                parse(f"({text}) + 0")
            except refusal:
                return False
            return True

        return answer

    # We alone take a unary operator after ?:, and HTCondor ignores what follows a stray ] or ;
    texts = [text for text in texts if not re.search(r"\? : [+!]|\) (/\*\*/ )*[];]", text)]
    we_accept = accepts(parse_expr, ClassAdSyntaxError)
    assert disagreements(texts, we_accept, accepts(classad2.ExprTree, classad2.ClassAdException)) == []
    assert sum(map(we_accept, texts)) > 100


def test_the_same_pairs_match():
    generator = Generator(SEED)
    matched = 0
    for _ in range(400):
        # HTCondor's binding reads the result of a && b, so both sides are made boolean.
        texts = [ad.replace("[", f"[Requirements = !({generator.expression(1)});", 1) for ad in (MY, TARGET)]
        verdict = symmetric_match(*parse_ads("".join(texts)))
        assert verdict == classad2.ClassAd(texts[0]).symmetricMatch(classad2.ClassAd(texts[1])), texts
        matched += verdict
    assert matched


SAMPLE = r"""[
    Name = "slot1@h\303\251"; Path = "C:\\dir \"x\""; Count = -3; Load = 0.1; Big = 1e30; On = true;
    None = undefined; Bad = error; Start = Load < 0.3 && Owner isnt "x<y" || !On; List = {1, "a", {Count}};
    Inner = [a = 1]; Since = absTime("2020-01-01T00:00:00+01:00"); Limit = real("INF")
]"""


@pytest.mark.parametrize(
    ("form", "parser"), [("long", "Old"), ("new", "New"), ("json", "JSON"), ("xml", "XML")]
)
def test_htcondor_reads_what_we_write(form, parser):
    (ad,) = parse_ads(SAMPLE)
    text = format_ads([ad], form)
    # The binding reads bare JSON objects, not the array that condor_q prints.
    (their_ad,) = classad2.parseAds(
        text.strip("[]\n") if form == "json" else text, classad2.ParserType[parser]
    )
    assert parse_ads(repr(their_ad)) == [ad]


@pytest.mark.parametrize("write", [repr, str, classad2.ClassAd.printOld, classad2.ClassAd.printJson])
def test_we_read_what_htcondor_writes(write):
    assert parse_ads(write(classad2.ClassAd(SAMPLE))) == parse_ads(SAMPLE)


def test_the_long_form_has_the_same_lines():
    their_lines = classad2.ClassAd(SAMPLE).printOld().strip().splitlines()
    assert sorted(format_ads(parse_ads(SAMPLE), "long").splitlines()) == sorted(their_lines)


def test_the_comparison_tells_types_apart():
    values = [1, 1.0, True, "1", (1,), ClassAd({"a": 1})]
    assert len({repr(comparable(value)) for value in values}) == len(values)
