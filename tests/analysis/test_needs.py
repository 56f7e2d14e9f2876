"""What a job needs of a worker: matched on, explained and, where that is sensible, dropped."""

import pytest

from gridcondor.analysis import Analyst, Verdict, fit_jobs, lacked_by
from gridcondor.classad import ClassAd
from gridcondor.common.universes import for_matching
from tests.analysis.support import job, slot

CONTAINERS = {"Universes": "container,docker", "HasContainer": True}
# The lines, what a worker must advertise, a part of the explanation, and whether --fit can do without.
NEEDS = [
    ("universe = java\narguments = Main", {"Universes": "java", "HasJava": True}, "the java universe", False),
    ("universe = python", {"Universes": "vanilla,python"}, "no worker has the python universe", False),
    ('+UniverseName = "R"', {"Universes": "r"}, "universe = r: no worker has", False),
    ("docker_image = a", {**CONTAINERS, "HasDockerURL": True}, "Apptainer, Podman or Docker", True),
    ("universe = docker\ndocker_image = a", {**CONTAINERS, "HasDocker": True}, "Docker or Podman", True),
    ("container_image = a.sif", {**CONTAINERS, "HasSIF": True}, "which a .sif image needs", True),
    ("container_image = /cvmfs/a", {**CONTAINERS, "HasSandboxImage": True}, "image in a folder", True),
    ("checkpoint_exit_code = 85", {"HasSelfCheckpointTransfers": True}, "checkpoints", True),
    ("when_to_transfer_output = ON_EXIT_OR_EVICT", {"HasSelfCheckpointTransfers": True}, "checkpoints", True),
    ("want_io_proxy = true", {"HasIOProxy": True}, "Chirp", True),
    ("transfer_plugins = x = p\ninput = x://a/b", {"HasJobTransferPlugins": True}, "plug-ins", False),
    *(
        (lines, {"Universes": "vanilla", "HasFileTransferPluginMethods": "s3"}, "for s3:// URLs", droppable)
        for lines, droppable in (
            ("transfer_input_files = a, S3://bucket/b", False),
            ("input = s3://bucket/b", False),
            ("error = s3://bucket/b", False),
            ('transfer_output_remaps = "a = token+s3://bucket/b"', False),
            ("output_destination = s3://bucket", True),
        )
    ),
]


def matches(ad, machine):
    return for_matching(ad, "")["Requirements"].is_true(ad, machine)


@pytest.mark.parametrize(("lines", "offer", "words", "droppable"), NEEDS)
def test_a_need_is_met_or_explained(lines, offer, words, droppable):
    ad, without, able = job(lines), slot(), slot(**offer)
    assert matches(ad, able)
    assert Analyst([without, able]).analyse(ad).matching == 1
    assert lacked_by([without, able], [ad]) == []

    analysis = Analyst([without]).analyse(ad)
    assert analysis.verdict is Verdict.NEVER
    assert words in analysis.lacking[0]
    assert not any(clause.rejected for clause in analysis.clauses)
    assert lacked_by([without], [ad, ad]) == list(analysis.lacking)

    fitted = fit_jobs([ad], [without])
    assert (not fitted.unmended) == droppable == matches(fitted.jobs[0], without)


@pytest.mark.parametrize("lines", [row[0] for row in NEEDS])
def test_replacing_requirements_does_not_get_a_job_onto_an_older_worker(lines):
    boasting = slot(HasJava=True, HasDocker=True, HasSIF=True, HasFileTransferPluginMethods="s3")
    ad = ClassAd({"Requirements": True}, parent=job(lines))
    assert not matches(ad, boasting)
    assert Analyst([boasting]).analyse(ad).verdict is Verdict.NEVER


def test_a_worker_says_why_it_has_withdrawn_a_universe():
    broken = slot(Machine="ash", JavaOfflineReason="it exited with 1")
    (words,) = lacked_by([broken], [job("universe = java\narguments = Main")])
    assert words == "universe = java: no worker has the java universe (ash: it exited with 1)"


def test_an_attribute_that_a_probe_is_yet_to_give_is_waited_for():
    ad = job(requirements='PerlVersion >= "5"')
    assert Analyst([slot(PendingAttributes="Java,Perl")]).analyse(ad).verdict is Verdict.LATER
    assert Analyst([slot(PendingAttributes="Java")]).analyse(ad).verdict is Verdict.NEVER
    assert Analyst([slot(PendingAttributes="R")]).analyse(job("request_cpus = 99")).verdict is Verdict.NEVER
