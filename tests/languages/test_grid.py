import pytest

from gridcondor.languages.submit import needs_of, unsupported_features
from tests.languages.support import column, job, refusal, warnings

# The submit file with which a VO's user reaches a cluster in two hops, in Condor 6.7's spelling.
TWO_HOPS = """
universe = grid
grid_type = condor
notification=NEVER
remote_schedd = TEST_VO@service.example.org
+remote_jobuniverse = 9
+remote_jobgridtype="gt4"
+remote_globusresource="https://cluster.example.org/wsrf/services/ManagedJobFactoryService"
+remote_jobmanager_type="Fork"
+remote_x509userproxy="/tmp/x509up_u4017"
"""


@pytest.mark.parametrize(
    ("lines", "resource"),
    [
        ("grid_resource = batch slurm", "batch slurm"),
        ("grid_resource = fork", "fork"),
        ("grid_resource = gridcontainer https://b:8443\nscitokens_file = t", "gridcontainer https://b:8443"),
        ("grid_type = Condor\nremote_schedd = s@b\nremote_pool = cm:9618", "condor s@b cm:9618"),
        ("remote_schedd = s@b", "condor s@b"),
        ("grid_type = pbs", "pbs"),
        ("grid_type = gt4\nglobusscheduler = https://b\njobmanager_type = PBS", "gt4 https://b PBS"),
        ("universe = globus\nglobusscheduler = https://b", "gt4 https://b"),
    ],
)
def test_every_spelling_gives_one_grid_resource(lines, resource):
    lines = "universe = grid\ntransfer_input_files = https://example.org/a\n" + lines
    ad = job(lines)
    assert (ad["JobUniverse"], ad["GridResource"]) == (9, resource)
    assert (warnings(lines), unsupported_features(ad), needs_of(ad)) == ([], [], [])


def test_each_hop_has_the_same_spellings():
    ad = job(TWO_HOPS)
    assert ad["GridResource"] == "condor TEST_VO@service.example.org"
    factory = "https://cluster.example.org/wsrf/services/ManagedJobFactoryService"
    assert ad["Remote_GridResource"] == f"gt4 {factory} Fork"
    assert warnings(TWO_HOPS) == []
    three = "universe = grid\nremote_schedd = a\nremote_universe = grid\nremote_remote_schedd = b$(Process)\n"
    three += "remote_remote_universe = grid\nremote_remote_grid_resource = slurm\nqueue 2"
    assert column(three, "Remote_GridResource") == ["condor b0", "condor b1"]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("grid_resource = batch", "batch slurm"),
        ("grid_resource = https://b", "must start with a job manager's name"),
        ("grid_resource = gt2 b/jobmanager-pbs", "gt4 URL"),
        ("globusscheduler = b/jobmanager-pbs", "gt4 URL"),
        ("grid_type = condor", "needs remote_schedd"),
        ("remote_schedd = a\n+remote_jobuniverse = 9", "needs remote_grid_resource"),
    ],
)
def test_a_resource_that_cannot_be_reached_is_refused(lines, cause):
    assert cause in refusal("universe = grid\n" + lines).cause


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("grid_resource = slrum", "did you mean slurm?"),
        ("grid_resource = fork\nremote_universe = java", "no further queue"),
        ("grid_resource = fork\nremote_pool = cm", "remote_pool has no effect"),
        ("grid_resource = condor a b\nuse_x509userproxy = true", "use_x509userproxy has no effect"),
        ("grid_resource = pool\nx509userproxy = p", "x509userproxy has no effect"),
    ],
)
def test_what_may_not_take_effect_is_warned_of(lines, message):
    (warning,) = warnings("universe = grid\n" + lines)
    assert message in warning
