import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.languages.support import column, expand, jobs, refusal, warnings
from tests.outside import need_module


@pytest.mark.parametrize(
    ("statement", "arguments"),
    [
        ("queue", ["0 0 0"]),
        ("queue 1+1", ["0 0 0", "1 0 1"]),
        ("queue 2 a in (x, y)", ["0 0 0 x", "1 0 1 x", "2 1 0 y", "3 1 1 y"]),
        ("queue a IN x y", ["0 0 0 x", "1 1 0 y"]),
        ("queue a in [1::2] (w x y z)", ["0 1 0 x", "1 3 0 z"]),
        ("queue a in [-1:] (\nw\nx\n)", ["0 1 0 x"]),
        ("queue 1 a, b from (\nx y z\n# note\nx , y\nx\n)", ["0 0 0 x y z", "1 1 0 x y", "2 2 0 x"]),
        ("queue a b from (x,y\x1fz)", ["0 0 0 x,y z"]),
        ("queue from table (\nb,a\n1,2\n)", ["0 0 0 2 1"]),
        ("queue b,a from table(csv,sep=;) (\n1 2;3\n)", ["0 0 0 3 1 2"]),
        ("queue 0", []),
    ],
)
def test_forms(statement, arguments):
    assert column(f"arguments = $(Process) $(Row) $(Step) $(a) $(b)\n{statement}") == arguments


@pytest.mark.parametrize(
    "statement",
    ["a in (x, y z)", "a in (\nx y\nz\n)", "a,b from (\n1 2 3\n4,5\n6,,7\n)", "a from (\none two, three\n)"],
)
def test_items_agree_with_htcondor(statement):
    lines = f"description = $(a)|$(b)\nqueue {statement}\n"
    rows = need_module("htcondor2").Submit(lines).itemdata()
    assert column(lines, "JobDescription") == [f"{row['a']}|{row.get('b', '')}" for row in rows]


def test_the_variable_is_item_unless_named_and_may_be_a_command():
    assert column("arguments = $(Item)\nqueue in (a b)") == ["a", "b"]
    assert column("queue arguments from (\n-n 1\n-n 2\n)") == ["-n 1", "-n 2"]


def test_an_older_file_with_several_queue_statements_is_one_cluster():
    ads = jobs(
        "executable = prog\narguments = a\nqueue 2\narguments = b\nqueue\nexecutable = other\n+New = 1\nqueue"
    )
    assert [(ad["ProcId"], ad["Cmd"], ad["Args"], ad.get("New")) for ad in ads] == [
        (0, "prog", "a", None),
        (1, "prog", "a", None),
        (2, "prog", "b", None),
        (3, "other", "b", 1),
    ]


def test_a_blank_line_in_a_list_is_skipped():
    assert column("arguments = $(a)\nqueue a from (\nx\n\n  \ny\n)") == ["x", "y"]


def test_jobs_share_one_cluster_ad_and_hold_only_what_differs():
    first, second = jobs("output = out.$(Process)\nrequest_cpus = $(n)\nqueue n in 2 2", cluster_id=4)
    assert first.parent is second.parent
    assert dict(second.own()) == {"ProcId": 1, "Out": "out.1"}
    assert (first.parent["ClusterId"], first.parent["RequestCpus"]) == (4, 2)
    assert "Out" not in first.parent


def test_values_that_python_holds_equal_stay_apart():
    assert [type(value) for value in column("+A = $(x)\nqueue x in 1 1.0 true", "A")] == [int, float, bool]


CHOICES = {
    "universe": ["", "local", "vanilla"],
    "arguments": ["", "a", '"b c"'],
    "output": ["", "out", "/dev/null"],
    "initialdir": ["", "run"],
    "log": ["", "log"],
    "request_cpus": ["", "1", "4"],
    "request_gpus": ["", "0", "1"],
    "request_fpga": ["", "2"],
    "gpus_minimum_memory": ["", "1G"],
    "transfer_input_files": ["", "a", "http://example.org/a"],
    "docker_image": ["", "image"],
    "max_retries": ["", "3"],
    "hold": ["", "true"],
    "+RequestMemory": ["", "7"],
}
SETTINGS = st.fixed_dictionaries({name: st.sampled_from(values) for name, values in CHOICES.items()})


def without_proc_id(ad):
    return {name: value for name, value in ad.items() if name != "ProcId"}


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(SETTINGS, min_size=2, max_size=5))
def test_each_job_of_a_cluster_is_what_it_would_be_alone(rows):
    blocks = ["".join(f"{name} = {value}\n" for name, value in row.items()) + "queue\n" for row in rows]
    alone = [without_proc_id(jobs(block)[0]) for block in blocks]
    assert [without_proc_id(ad) for ad in jobs("".join(blocks))] == alone

    commands = "".join(f"{name} = $(v{number})\n" for number, name in enumerate(CHOICES))
    variables = ",".join(f"v{number}" for number in range(len(CHOICES)))
    items = "".join(";".join(row[name] for name in CHOICES) + "\n" for row in rows)
    table = f"{commands}queue {variables} from table(csv,sep=;) (\n{items})"
    assert [without_proc_id(ad) for ad in jobs(table)] == alone


def test_a_file_without_queue_makes_one_job_and_says_so():
    submission = expand("executable = prog")
    assert len(submission.jobs) == 1
    assert "no `queue`" in submission.warnings[0].message


def test_a_file_that_makes_no_jobs_says_so():
    assert warnings("queue 0") == ["the file queues no jobs"]


@pytest.mark.parametrize(
    ("lines", "line", "cause"),
    [
        ("queue many", 2, "not a number of jobs"),
        ("queue -1", 2, "not a number of jobs"),
        ("queue = 5", 2, "write `queue 5`"),
        ("queue 2 # both", 2, "line of its own"),
        ("queue a in (\nx", 2, "closing )"),
        ("queue a in [::-1] x", 2, "step"),
        ("queue a in [x] y", 2, "START:END:STEP"),
        ("queue a from", 2, "needs a file"),
        ("queue\nrequest_cpus = 2", 3, "after the last `queue`"),
        ("request_cpus = $(n)\nqueue n in 1 2 (", 2, "'(' is not a number"),
    ],
)
def test_mistakes_are_refused_at_their_line(lines, line, cause):
    error = refusal(lines)
    assert error.line == line
    assert cause in error.cause
