import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridcondor.languages import InputError
from gridcondor.limits import EXPANDED_CHARACTERS
from tests.languages.support import job, jobs, refusal, warnings


def doubling(leaf, levels=40):
    chain = "".join(f"m{level + 1} = $(m{level})$(m{level})\n" for level in range(levels))
    return f"m0 = {leaf}\n{chain}arguments = $(m{levels})"


@pytest.mark.parametrize(
    ("lines", "limit"),
    [
        ("queue 1000000000", "limit of 1,000,000"),
        ("queue 600000\nqueue 600000", "limit of 1,000,000"),
        ("queue 500000 in a b c", "limit of 1,000,000"),
        (doubling("x"), "limit of 4,000,000 characters"),
        (doubling("$SUBSTR(Process,9)"), "limit of 200,000 macro references"),
        ("x = 0123456789\n" + "x = $(x)$(x)\n" * 40, "limit of 4,000,000 characters"),
        ("arguments = " + "$INT(" * 5000 + "1" + ")" * 5000, "limit of 64"),
        ("".join(f"m{n} = $INT(m{n + 1})\n" for n in range(500)) + "arguments = $(m0)", "limit of 64"),
        ("arguments = $INT(1,%999999999d)", "one conversion"),
        ("requirements = " + "(" * 5000 + "1" + ")" * 5000, "not an expression"),
    ],
    ids=range(10),
)
def test_runaway_input_is_refused_with_its_limit(lines, limit):
    error = refusal(lines)
    assert limit in error.cause
    assert len(error.cause) < 10_000


def test_all_the_jobs_of_a_file_share_one_budget(monkeypatch):
    monkeypatch.setattr(EXPANDED_CHARACTERS, "value", 1_000_000)
    lines = f"arguments = {'x' * 1000} $(Process)\nqueue "
    assert len(jobs(lines + "500")) == 500
    assert "in all" in refusal(lines + "2000").cause


def test_a_wide_tree_of_empty_macros_is_expanded_once():
    assert job(doubling(""))["Arguments"] == ""


def test_warnings_are_bounded():
    assert len(warnings("".join(f"z{n} = 1\n" for n in range(500)))) == 100


def test_a_large_cluster():
    ads = jobs("arguments = $(Process)\nqueue 21000")
    assert (len(ads), dict(ads[-1].own())) == (21000, {"ProcId": 20999, "Args": "20999"})


NAMES = """arguments environment universe request_memory request_gpus request_x1 require_gpus requirements +A
    +JobUniverse +RequestX +TransferInput +Out gpus_minimum_memory transfer_input_files retry_until getenv
    transfer_output_remaps container_image deferral_time max_retries kill_sig log initialdir x y if queue"""
PIECES = """$( ) $$( $(x) $(y: $(Process) $INT( $Fpnx( $CHOICE( $SUBSTR( $EVAL( $REAL(
    ( [ ] : , ; = " ' \\ % %d
    # 1 2 -1 1e999 0.5 G x y in from table true vm java a://b / { } ? || \u00b2 \u201c"""
VALUES = st.lists(st.sampled_from([*PIECES.split(), " ", "\n"]), max_size=4).map("".join)
LINES = st.tuples(st.sampled_from(NAMES.split()), st.sampled_from([" = ", " = ", " = ", " "]), VALUES)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(LINES.map("".join), max_size=3))
def test_any_text_gives_jobs_or_an_input_error(lines):
    with contextlib.suppress(InputError):
        assert all("Requirements" in ad for ad in jobs("\n".join(lines)))
