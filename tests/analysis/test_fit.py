from gridcondor.analysis import Analyst, Verdict, fit_jobs
from tests.analysis.support import GIB, job, jobs, slot


def fitted(ads, slots=None):
    """Whatever is reported as mended must match."""
    slots = slots or [slot()]
    result = fit_jobs(ads, slots)
    verdicts = {Analyst(slots).analyse(ad).verdict for ad in result.jobs}
    assert (Verdict.NEVER in verdicts) == bool(result.unmended)
    return result


def test_a_job_that_can_match_is_left_alone_even_in_a_busy_pool():
    ad = job("request_cpus = 4")
    result = fitted([ad], [slot(used={"Cpus": 3})])
    assert (result.jobs, result.changes) == ([ad], [])


def test_requests_are_clamped_and_the_original_is_kept():
    ad = job("request_cpus = 64\nrequest_memory = 900GB\nrequest_disk = 2TB")
    result = fitted([ad])
    assert [result.jobs[0][f"Request{name}"] for name in ("Cpus", "Memory", "Disk")] == [4, 8192, 100 * GIB]
    assert result.changes == [
        "lowered RequestCpus from 64 to 4",
        "lowered RequestMemory from 900 GiB to 8 GiB",
        "lowered RequestDisk from 2 TiB to 100 GiB",
    ]
    assert ad["RequestCpus"] == 64


def test_a_resource_that_no_slot_has_is_dropped():
    result = fitted([job("request_gpus = 2\ngpus_minimum_capability = 8.0")])
    assert "RequestGPUs" not in result.jobs[0]
    assert "RequireGPUs" not in result.jobs[0]
    assert result.changes[-1] == "dropped RequestGPUs = 2: the slots offer no GPUs"
    assert fitted([job("request_gpus = 2")], [slot(GPUs=1)]).jobs[0]["RequestGPUs"] == 1


def test_only_the_failing_requirements_are_dropped():
    result = fitted([job(requirements="HasCVMFS && (Cpus > 1 || HasGluster) && CUDA >= 10.1")])
    assert result.changes == ["dropped the requirement HasCVMFS", "dropped the requirement CUDA >= 10.1"]
    assert "Cpus > 1 || HasGluster" in map(str, result.jobs[0]["Requirements"].conjuncts())


def test_an_image_goes_with_its_clauses_and_its_place_among_the_inputs():
    result = fitted([job("container_image = osdf:///images/r.sif\ntransfer_input_files = data.csv")])
    (ad,) = result.jobs
    assert ad["TransferInput"] == "data.csv"
    assert "ContainerImage" not in ad
    assert result.changes == ["dropped container_image: no worker has Apptainer, which a .sif image needs"]


def test_the_slot_that_needs_the_least_change_is_chosen():
    result = fitted([job("request_cpus = 32")], [slot(Cpus=2), slot(Cpus=16), slot(Cpus=8)])
    assert result.changes == ["lowered RequestCpus from 32 to 16"]


def test_each_job_of_a_cluster_is_fitted_and_each_change_is_told_once():
    result = fitted(jobs("request_cpus = $(n)\nrequest_memory = 1TB", "queue 2 n in 2 64"))
    assert [(ad["ProcId"], ad["RequestCpus"]) for ad in result.jobs] == [(0, 2), (1, 2), (2, 4), (3, 4)]
    assert result.jobs[0].parent["RequestMemory"] == 8192
    assert len(result.changes) == 2


def test_what_cannot_be_mended_is_said():
    assert "URLs" in fitted([job("transfer_input_files = https://example.org/data")]).unmended[0]
    assert fitted([job()], [slot(start="false")]).unmended == ["the slots refuse the job, by START: false"]
    assert fitted([job("+Ready = false", requirements="MY.Ready")]).unmended == [
        "the requirement MY.Ready is not true on any machine"
    ]
    assert fit_jobs([job()], []).unmended == ["this pool has no slots"]


def test_in_front_of_htcondor_only_the_slots_decide_what_is_dropped():
    image = job("universe = docker\ndocker_image = debian")
    assert fit_jobs([image], [slot(HasDocker=True)], embedded=False).changes == []
    assert fit_jobs([image], [slot()], embedded=False).changes == ["dropped docker_image: no slot offers it"]
    grid = job("universe = grid\ngrid_resource = batch slurm\nrequest_cpus = 64")
    result = fit_jobs([grid], [slot()], embedded=False)
    assert (result.changes, result.unmended) == ([], [])
    assert Analyst([slot()], lambda: False).analyse(grid).verdict is Verdict.SLOTLESS
