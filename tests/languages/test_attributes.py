"""Arguments, environments, file lists and $$(), from the submit file to what the job is given."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridcondor.classad import ClassAd, parse_expr
from gridcondor.languages.submit import (
    file_list,
    job_arguments,
    job_environment,
    output_remaps,
    substitute_match,
)
from gridcondor.local_host import LocalHost
from tests.languages.support import job, refusal


@pytest.mark.parametrize(
    ("written", "stored", "argv"),
    [
        (r"a\"b   c\d 'e'", {"Args": "a\"b c\\d 'e'"}, ['a"b', "c\\d", "'e'"]),
        (
            "\"a 'b c' '' 'it''s' \"\"q\"\"\"",
            {"Arguments": "a b' 'c '' it''''s \"q\""},
            ["a", "b c", "", "it's", '"q"'],
        ),
        ('""', {"Arguments": ""}, []),
    ],
)
def test_arguments(written, stored, argv):
    ad = job(f"arguments = {written}")
    assert {name: ad[name] for name in ("Args", "Arguments") if name in ad} == stored
    assert job_arguments(ad) == argv


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text("ab '\"\t\\;=#\u00e9"), max_size=4))
def test_any_words_survive_quoting(words):
    quoted = " ".join("'" + word.replace("'", "''") + "'" for word in words).replace('"', '""')
    assert job_arguments(job(f'arguments = "{quoted}"')) == words


@pytest.mark.parametrize(
    ("written", "spelling", "argv"),
    [
        ('--until "2031-02-03 04:05"', "\"--until '2031-02-03 04:05'\"", ["--until", "2031-02-03 04:05"]),
        ('"--until "2031 04""', "\"--until '2031 04'\"", ["--until", "2031 04"]),
        ('"in file" "out file"', "\"'in file' 'out file'\"", ["in file", "out file"]),
        ('--name="it\'s me"', "\"'--name=it''s me'\"", ["--name=it's me"]),
        ('"a b', '"a b"', ["a", "b"]),
    ],
)
def test_shell_quoting_is_refused_with_a_spelling_that_works(written, spelling, argv):
    error = refusal(f"arguments = {written}")
    assert error.line == 2
    assert error.cause.endswith(f"write {spelling}")
    assert job_arguments(job(f"arguments = {spelling}")) == argv


@pytest.mark.parametrize(
    ("line", "cause"),
    [('arguments = "it\'s"', "never closed"), ('environment = "A=b c"', "'c' is not NAME=VALUE")],
)
def test_other_bad_quoting(line, cause):
    assert cause in refusal(line).cause


@pytest.mark.parametrize(
    ("line", "variables"),
    [
        ("environment = \"B='x y' A=1 A=a=b C=\"", {"A": "a=b", "B": "x y", "C": ""}),
        ('environment = B=x y; A="1";', {"A": '"1"', "B": "x y"}),
        ("env = A=1;B=2", {"A": "1", "B": "2"}),
    ],
)
def test_environment(line, variables):
    assert job_environment(job(line)) == variables


@pytest.mark.parametrize(
    ("getenv", "names"),
    [("true", "A PATH PWD SEMI"), ("false", "A"), ("path, SEMI", "A PATH SEMI"), ("P*, !PWD", "A PATH")],
)
def test_getenv_imports_beneath_the_files_own_variables(tmp_path, getenv, names):
    host = LocalHost(tmp_path, {"A": "outer", "PATH": "/bin", "PWD": "/", "SEMI": "a;b", "LINES": "a\nb"})
    variables = job_environment(job(f"getenv = {getenv}\nenv = A=own", host, check_files=False))
    assert list(variables) == names.split()
    assert variables["A"] == "own"


def test_file_lists_and_remaps():
    assert file_list(" a b ,c/,, ") == ["a b", "c/"]
    ad = job(r'transfer_output_remaps = "a = out/a ; b\;c\= = d\;e; u = s://h/?x=1;"')
    assert output_remaps(ad) == {"a": "out/a", "b;c=": "d;e", "u": "s://h/?x=1"}
    assert output_remaps(ClassAd()) == {}


@pytest.mark.parametrize(
    ("read", "attributes", "cause"),
    [
        (job_arguments, {"Arguments": "'a"}, "never closed"),
        (job_arguments, {"Args": 5}, "must be a string"),
        (job_environment, {"Environment": "A"}, "not NAME=VALUE"),
        (output_remaps, {"TransferOutputRemaps": "a="}, "not NAME = NEW_NAME"),
    ],
)
def test_malformed_attributes_of_a_raw_ad(read, attributes, cause):
    with pytest.raises(ValueError, match=cause):
        read(ClassAd(attributes))


SLOT = ClassAd({"Memory": 1000, "Name": 'slot "1"'})


def test_match_macros_are_filled_from_the_slot():
    ad = job("arguments = $$(memory) $$(Gpu:none) $$([TARGET.Memory / 2 + RequestCpus]) $$(DOLLARDOLLAR)(x)")
    assert dict(substitute_match(ad, SLOT)) == {
        "Args": "1000 none 501 $$(x)",
        "MATCH_EXP_Args": "1000 none 501 $$(x)",
        "MATCH_memory": 1000,
        "MATCH_Gpu": "none",
    }


def test_match_macros_within_an_expressions_strings_stay_strings():
    ad = ClassAd({"Where": parse_expr('strcat("on $$(Name)", "!")')})
    assert substitute_match(ad, SLOT).evaluate("Where") == 'on slot "1"!'


def test_a_default_in_the_environment_is_recorded_nowhere_else():
    changes = substitute_match(ClassAd({"Env": "A=$$(Missing:secret);B=$$(Name)"}), SLOT)
    assert set(changes) == {"Env", "MATCH_EXP_Env", "MATCH_Name"}


def test_a_job_without_match_macros_is_unchanged():
    assert not substitute_match(job("arguments = $$ $$(date +%s)"), SLOT)


@pytest.mark.parametrize("macro", ["$$(Missing)", "$$([Missing])", "$$([1 +])", "$$([1"])
def test_a_match_macro_that_cannot_be_expanded_is_named(macro):
    with pytest.raises(ValueError, match="cannot expand") as caught:
        substitute_match(ClassAd({"Args": macro}), SLOT)
    assert macro in str(caught.value)
