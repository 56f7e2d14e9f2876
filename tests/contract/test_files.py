"""The files of jobs that are not spooled."""

import pytest

from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import UnknownFile

YES = "should_transfer_files = YES\n"


def test_inputs_arrive_side_by_side(condor):
    for name in ("a.txt", "deep/b é.txt", "whole/x/c", "contents/d", "stdin"):
        condor.write(name, name)
    listing = "transfer_input_files = a.txt, deep/b é.txt, whole, contents/\ninput = stdin"
    condor.finish(condor.script("find . -type f ! -name '[._]*' | LC_ALL=C sort; cat", listing))
    assert condor.read("out") == "./a.txt\n./b é.txt\n./d\n./job.sh\n./stdin\n./whole/x/c\nstdin"


def test_a_job_that_never_ran_has_no_outputs(condor):
    condor.write("out", "from another job")
    assert condor.call(messages.ListJobFiles(condor.script("true", "hold = true"))).files == ()


def test_relative_paths_can_be_preserved(condor):
    condor.write("data/in", "x")
    text = "preserve_relative_paths = true\ntransfer_input_files = data/in\ntransfer_output_files = data/copy"
    condor.finish(condor.script("cp data/in data/copy", text))
    assert condor.read("data/copy") == "x"


@pytest.mark.parametrize("mode", ["", YES])
def test_output_and_error_may_be_one_file(condor, mode):
    condor.finish(condor.script("echo 1; echo 2 >&2; echo 3", mode + "error = ./out"))
    assert condor.read("out") == "1\n2\n3\n"


@pytest.mark.parametrize("mode", ["", YES], ids=["in place", "transferred"])
def test_a_finished_jobs_streams_are_listed_and_read(condor, mode):
    job = condor.script("echo said; echo oops >&2", mode)
    condor.finish(job)
    assert {file.name: file.size for file in condor.call(messages.ListJobFiles(job)).files} == {
        "out": 5,
        "err": 5,
    }
    assert condor.call(messages.ReadJobFile(job, "out", 1, 2)).data == b"ai"
    for name in "job.sh", "/etc/passwd":
        with pytest.raises(UnknownFile):
            condor.call(messages.ReadJobFile(job, name))
