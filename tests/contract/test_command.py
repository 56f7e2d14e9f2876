"""The verbs, from the home and from afar. tests/cli has their wording."""

import json

from tests.cli.support import cluster_in, read_until


def test_a_job_is_submitted_listed_steered_and_waited_for(condor):
    condor.write("job.sub", "shell = echo $(Cluster).$(Process) $$(OpSys)\noutput = $(Cluster).out\nqueue")
    cluster = cluster_in(
        condor.cli("submit", "job.sub", "--hold", "--submission-id", condor.folder.name).stdout
    )
    again = condor.cli("submit", "job.sub", "--submission-id", condor.folder.name).stdout
    assert again == f"1 job(s) were already submitted to cluster {cluster}.\n"
    assert condor.cli("q").stdout.endswith("1 job: 0 idle, 0 running, 1 held\n")
    condor.cli("edit", cluster, "Note", '"a b"')
    condor.cli("release", cluster)
    condor.cli("wait", cluster)
    assert condor.read(f"{cluster}.out") == f"{cluster}.0 LINUX\n"
    assert [job["Note"] for job in condor.pool.json("history", cluster)] == ["a b"]
    watched = condor.cli("watch", cluster, "--after", 0, "--json").stdout.splitlines()
    assert [json.loads(line)["type"] for line in watched] == [
        *("Submit", "Held", "Edited", "Released", "Execute", "Terminated")
    ]


def test_a_remote_user_follows_a_spooled_job_and_fetches_its_outputs(alice):
    pause = f"until [ -e {alice.folder}/gate.go ]; do sleep 0.02; done"
    alice.write("job.sh", f"#!/bin/sh\necho one; {pause}; echo two; rev data/in > result", executable=True)
    alice.write("data/in", "abc\n")
    alice.write("job.sub", "executable = job.sh\ntransfer_input_files = data\noutput = out\nqueue")
    cluster = cluster_in(alice.cli("submit", "job.sub").stdout)
    with alice.popen("tail", "-f", cluster) as following:
        try:
            assert read_until(following.stdout, "one") == "one\n"
        finally:
            alice.let_go()
        assert (following.stdout.read(), following.wait()) == ("two\n", 0)
    assert not (alice.folder / "result").exists()
    alice.cli("fetch", cluster, "--to", "fetched")
    assert (alice.read("fetched/out"), alice.read("fetched/result")) == ("one\ntwo\n", "cba\n")


def test_a_job_that_no_slot_suits_is_explained_and_removed(condor):
    condor.write("job.sub", "executable = /bin/true\nrequest_memory = 900TB\nqueue")
    result = condor.cli("run", "job.sub", expect=1)
    assert "can never match" in result.stderr
    assert "RequestMemory is 900 TiB" in result.stderr
    assert condor.wait(f"{cluster_in(result.stdout)}.0").state.value == "Removed"
    assert "of 8 CPUs free" in condor.cli("status").stdout
