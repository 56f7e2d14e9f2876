import copy
import enum
import math
import pickle

import pytest

from gridcondor.classad import UNDEFINED, ClassAd, PackedAd, parse_ads, parse_expr, symmetric_match


@pytest.fixture
def job():
    cluster = ClassAd({"Cmd": "a.out", "Size": 1, "Twice": parse_expr("Size * 2")})
    return ClassAd({"ProcId": 0, "SIZE": 5}, parent=cluster)


def test_names_ignore_case_and_keep_their_first_spelling_and_order():
    ad = ClassAd({"Zed": 1, "Alpha": 2})
    ad["ZED"] = 3
    ad.update(ClassAd({"alpha": 4, "New": 5}))
    assert list(ad.items()) == [("Zed", 3), ("Alpha", 4), ("New", 5)]
    del ad["zed"]
    assert "Zed" not in ad
    with pytest.raises(KeyError):
        ad["Zed"]


def test_a_string_is_never_parsed():
    assert ClassAd({"a": "1 + 1"}).evaluate("a") == "1 + 1"


def test_literals_are_held_as_plain_values():
    status = enum.IntEnum("Status", "IDLE").IDLE
    word = enum.StrEnum("Word", "yes").yes
    ad = ClassAd({"a": parse_expr("-3"), "b": parse_expr("{1, [c = 2]}"), "d": [status, word], "e": {"f": 1}})
    assert dict(ad) == {"a": -3, "b": (1, ClassAd({"c": 2})), "d": (1, "yes"), "e": ClassAd({"f": 1})}
    assert list(map(type, ad["d"])) == [int, str]
    assert ClassAd({"a": (1, parse_expr("b"))})["a"] == parse_expr("{1, b}")


@pytest.mark.parametrize(("item", "problem"), [(None, TypeError), (b"x", TypeError), (2**63, ValueError)])
def test_a_value_outside_the_language_is_refused(item, problem):
    ad = ClassAd()
    with pytest.raises(problem):
        ad["a"] = item
    assert not list(ad)


def test_reads_fall_through_to_the_parent(job):
    assert (job["cmd"], job["Size"], "CMD" in job, len(job)) == ("a.out", 5, True, 4)
    assert [name.lower() for name in job] == ["cmd", "size", "twice", "procid"]
    assert job.evaluate("Twice") == 10


def test_writes_leave_the_parent_alone(job):
    before = job.parent.copy()
    job["Cmd"] = "b.out"
    del job["Twice"]
    assert job["Twice"] is UNDEFINED
    job.copy().clear()
    assert job.parent == before


def test_copies_are_independent(job):
    assert job.own() == {"ProcId": 0, "Size": 5}
    for twin in job.copy(), copy.copy(job), ClassAd(job), pickle.loads(pickle.dumps(job)):
        assert twin == job
        twin["ProcId"] = 1
        assert job["ProcId"] == 0
    assert job.copy().parent is job.parent


def test_typed_reads_fall_back_to_the_default():
    (ad,) = parse_ads('[s = "x"; r = -2.9; i = 1 + 2; b = true; far = TARGET.n; inf = real("INF")]')
    assert (ad.get_str("s"), ad.get_str("i", "no"), ad.get_str("missing")) == ("x", "no", "")
    assert [ad.get_int(name, 7) for name in ("r", "i", "b", "s", "inf", "far")] == [-2, 3, 1, 7, 7, 7]
    assert ad.get_int("far", target=ClassAd({"n": 4})) == 4
    assert (ad.get_float("i"), ad.get_float("s", 0.5)) == (3.0, 0.5)
    assert [ad.get_bool(name) for name in ("b", "i", "s")] == [True, True, False]


def test_difference_is_strict_about_types():
    base = ClassAd({"a": 1, "b": 1, "c": (1,), "d": math.nan, "e": parse_expr("x+1"), "f": "x", "g": 1})
    ad = ClassAd(
        {"a": 1.0, "b": True, "c": (True,), "d": float("nan"), "E": parse_expr("x + 1"), "f": "X", "h": 1}
    )
    assert list(ad.difference(base)) == ["a", "b", "c", "f", "h"]
    assert ClassAd({"a": 1}) != ClassAd({"a": True})


def test_a_match_needs_both_requirements():
    job, small, large, choosy, silent = parse_ads("""
        [Requirements = TARGET.Memory >= Need; Need = 100; Owner = "ann"]
        [Requirements = true; Memory = 10] [Requirements = Owner == "ANN"; Memory = 100]
        [Requirements = Owner == "bob"; Memory = 100] [Memory = 100]
    """)
    assert [symmetric_match(job, slot) for slot in (small, large, choosy, silent)] == [
        False,
        True,
        False,
        False,
    ]


def test_a_packed_ad_comes_back_exactly():
    ads = [
        ClassAd({"Count": value, "Name": "a"}, parent=ClassAd({"Rank": parse_expr("Count + 1")}))
        for value in (1, True, 1.0, 0.0, -0.0, (1,), (True,))
    ]
    packed = [PackedAd(ad) for ad in ads]
    packed[0].unpacked()["Other"] = 2
    assert [repr(one.unpacked()) for one in packed] == [repr(ad) for ad in ads]
