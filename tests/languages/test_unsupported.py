import pytest

from gridcondor.classad import ClassAd, parse_expr
from gridcondor.languages.submit import unsupported_features
from tests.languages.support import job, slot, warnings

DROPPABLE = [
    ("request_gpus = 1\ngpus_minimum_capability = 7.5", "require_gpus"),
    ("cuda_version = 12.1", "cuda_version"),
    ("x509userproxy = proxy", "x509userproxy"),
    ("use_oauth_services = box\nbox_oauth_permissions_a = read", "use_oauth_services"),
    ("output_directory = results", "output_directory"),
    ("encrypt_execute_directory = true", "encrypt_execute_directory"),
    ("encrypt_input_files = a", "encrypt_input_files"),
]
ESSENTIAL = [
    ("universe = vm\nvm_type = kvm\nvm_memory = 64\nvm_disk = a:b:c", "universe = vm"),
    ("noop_job = true", "noop_job"),
]


@pytest.mark.parametrize(("lines", "command"), DROPPABLE + ESSENTIAL)
def test_a_feature_is_reported_and_warned_of_once(lines, command):
    (feature,) = unsupported_features(job(lines))
    assert feature.command == command
    assert feature.droppable == ((lines, command) in DROPPABLE)
    (message,) = warnings(lines)
    assert message.endswith(f"keeps the job from matching: {feature.reason}")


@pytest.mark.parametrize("lines", [lines for lines, _ in DROPPABLE])
def test_a_job_matches_once_its_feature_is_dropped(lines):
    ad = job(lines)
    (feature,) = unsupported_features(ad)
    kept = [str(clause) for clause in ad["Requirements"].conjuncts() if clause not in feature.clauses]
    fitted = ClassAd({name: value for name, value in ad.items() if name not in feature.attributes})
    fitted.update(Requirements=parse_expr("(" + ") && (".join(kept) + ")"))
    assert unsupported_features(fitted) == []
    assert fitted["Requirements"].is_true(fitted, slot(GPUs=1))
    assert ad["Requirements"].is_true(ad, slot(GPUs=1)) == (not feature.clauses)


def test_a_shared_disk_does_not_satisfy_a_url():
    ad = job('transfer_input_files = https://example.org/a\n+FileSystemDomain = "here"')
    assert not ad["Requirements"].is_true(ad, slot(FileSystemDomain="here"))


@pytest.mark.parametrize(
    "lines", ["", "universe = local", "universe = scheduler", "noop_job = false", "max_retries = 2"]
)
def test_ordinary_jobs_have_none(lines):
    assert unsupported_features(job(lines)) == []


def test_a_raw_ad_is_judged_by_its_attributes():
    (feature,) = unsupported_features(ClassAd({"cmd": "prog", "cudaversion": 12}))
    assert (feature.attributes, feature.clauses) == (("CUDAVersion",), ())
