"""Real containers, from an image of one static busybox. No test reaches a registry.

Docker's own client is run, but against Podman's service for Docker's API, since that needs no daemon.
"""

import contextlib
import os
import shutil
import subprocess
from types import SimpleNamespace

import psutil
import pytest

from gridcondor.messages.scheduler import VacateJobs
from tests.outside import missing, need_program
from tests.pool import eventually
from tests.services.support import Condor
from tests.universes.support import started

pytestmark = pytest.mark.slow

IMAGE = "localhost/gridcontainer-test"
NO_REGISTRY = 'unqualified-search-registries = []\n[[registry]]\nlocation = "localhost"\nblocked = true\n'
# What also works where limits cannot be raised, cgroups are of both versions and there is no bridge.
PODMAN = """
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
netns = "none"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
tmp_dir = "{root}/libpod"
"""


def output(*argv, **options):
    return subprocess.run(argv, check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="module")
def rootfs(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("needs root, or a runtime that is set up for this account")
    busybox, root = need_program("busybox"), tmp_path_factory.mktemp("images") / "rootfs"
    if subprocess.run(["ldd", busybox], capture_output=True).returncode == 0:
        missing("busybox is not the static one")
    for name in ("bin", "dev", "etc", "proc", "root", "sys", "tmp", "var/tmp"):
        (root / name).mkdir(parents=True)
    shutil.copy(busybox, root / "bin")
    (root / "bin/sh").symlink_to("busybox")
    (root / "etc/release").write_text("tiny\n")
    return root


@pytest.fixture(scope="module")
def podman(rootfs):
    """The variables for a store of its own, which has the image."""
    program, root = need_program("podman"), rootfs.parent
    need_program("runc")
    texts = {
        "CONTAINERS_CONF": PODMAN.format(root=root),
        "CONTAINERS_STORAGE_CONF": f'[storage]\ndriver = "vfs"\ngraphroot = "{root}/g"\nrunroot = "{root}/r"',
        "CONTAINERS_REGISTRIES_CONF": NO_REGISTRY,
    }
    for name, text in texts.items():
        (root / name).write_text(text)
    variables = {name: str(root / name) for name in texts}
    output("tar", "-C", rootfs, "-cf", root / "image.tar", ".")
    changes = ("--change", 'CMD ["/bin/sh", "-c", "echo its own"]', "--change", "ENV PATH=/bin:/its/own")
    output(program, "import", *changes, root / "image.tar", IMAGE, env=os.environ | variables)
    return variables


@pytest.fixture(scope="module", params=["apptainer", "podman", "docker"])
def runtime(request, rootfs, tmp_path_factory):
    name, root = request.param, tmp_path_factory.mktemp(request.param)
    program, variables = need_program(name), {}
    with contextlib.ExitStack() as stack:
        if name == "apptainer":
            output(program, "build", root / "tiny.sif", rootfs)
            image = f"container_image = {root}/tiny.sif"
        else:
            variables, image = request.getfixturevalue("podman"), f"universe = docker\ndocker_image = {IMAGE}"
        listing = ("podman", "ps", "--all", "--quiet")
        if name == "docker":
            variables = variables | {"DOCKER_HOST": f"unix://{root}/api"}
            command = ("podman", "system", "service", "--time", "0", variables["DOCKER_HOST"])
            service = stack.enter_context(subprocess.Popen(command, env=os.environ | variables))
            stack.callback(service.terminate)
            eventually((root / "api").exists)
            image += "\ndocker_network_type = none"
        docker = "false" if name == "apptainer" else f'{{ runtimes = ["{name}"] }}'
        settings = f'[startd.universes]\njava = false\ncontainer.runtimes = ["{name}"]\ndocker = {docker}'
        yield SimpleNamespace(
            name=name,
            image=image + "\n",
            pool=stack.enter_context(started(root, settings, environment=variables)),
            containers=lambda: output(*listing, env=os.environ | variables).split() if variables else [],
        )


@pytest.fixture
def condor(runtime, tmp_path):
    yield (condor := Condor(runtime.pool, tmp_path))
    condor.clear()
    assert runtime.containers() == []


def sleepers(seconds):
    return [one for one in psutil.process_iter(["cmdline"]) if one.info["cmdline"] == ["sleep", str(seconds)]]


def test_a_job_sees_its_image_and_its_files_and_nothing_else(condor, runtime):
    condor.write("data", "data\n")
    condor.write("stdin", "stdin\n")
    body = f"""
        cat /etc/release data -; pwd; echo "$_CONDOR_SCRATCH_DIR $NOTE $1"
        ls {condor.folder} 2>/dev/null; echo made > made; echo oops >&2; exit 3
    """
    text = """
        transfer_input_files = data
        input = stdin
        arguments = "'two words'"
        environment = "NOTE='$(DOLLAR)HOME `id`'"
        container_target_dir = /srv/job
    """
    assert condor.wait(condor.script(body, runtime.image + text)).exit_code == 3
    assert condor.read("out") == "tiny\ndata\nstdin\n/srv/job\n/srv/job $HOME `id` two words\n"
    assert (condor.read("made"), condor.read("err")) == ("made\n", "oops\n")
    assert {path.name for path in condor.folder.iterdir()} == {
        "data",
        "stdin",
        "job.sh",
        "out",
        "err",
        "made",
    }
    slot = condor.slots()["slot1"]
    assert slot["HasSIF"] == (runtime.name == "apptainer")
    assert slot["SingularityVersion" if slot["HasSIF"] else "DockerVersion"]


def test_a_vacated_or_removed_job_leaves_no_container_even_after_a_restart(condor, runtime):
    seconds = 90_000 + os.getpid() % 10_000
    job_id = condor.script(f"trap '' TERM; sleep {seconds} & wait", runtime.image + "job_max_vacate_time = 0")
    (first,) = eventually(lambda: sleepers(seconds))
    assert len(runtime.containers()) == (runtime.name != "apptainer")
    condor.call(VacateJobs((job_id,)))
    eventually(lambda: sleepers(seconds) not in ([], [first]))
    assert len(sleepers(seconds)) == 1
    assert len(runtime.containers()) == (runtime.name != "apptainer")
    condor.pool.kill()
    condor.pool.up("--slots", 4)
    assert len(sleepers(seconds)) == 1
    condor.clear()
    assert sleepers(seconds) == []


def test_the_soft_signal_reaches_the_program(condor, runtime):
    seconds = 80_000 + os.getpid() % 10_000
    text = f"{runtime.image}should_transfer_files = NO\ntransfer_container = false\njob_max_vacate_time = 60"
    condor.script(f"trap 'echo > heard; exit' TERM; sleep {seconds} & wait", text)
    eventually(lambda: sleepers(seconds))
    condor.clear()
    assert (condor.folder / "heard").exists()


def test_an_image_that_cannot_be_used_holds_the_job(condor, runtime):
    condor.write("bad.sif", "not an image")
    image = "container_image = bad.sif" if runtime.name == "apptainer" else "docker_image = Not/A/Name"
    job = condor.held(condor.submit(f"{image}\nshell = true"))
    assert job["HoldReasonCode"] == (6 if runtime.name == "apptainer" else 35)
    assert ("format not recognized" if runtime.name == "apptainer" else "lowercase") in job["HoldReason"]


def test_an_images_own_program_and_path(condor, runtime, rootfs):
    if runtime.name != "apptainer":
        condor.finish(condor.submit(runtime.image + "output = out"))
        assert condor.read("out") == "its own\n"
    folder = f"container_image = {rootfs}\ntransfer_container = false\n"
    text = "executable = sh\ntransfer_executable = false\n"
    text += "arguments = \"-c 'cat /etc/release; exit 125'\"\noutput = out"
    assert (
        condor.wait(condor.submit((runtime.image if runtime.name == "docker" else folder) + text)).exit_code
        == 125
    )
    assert condor.read("out") == "tiny\n"
