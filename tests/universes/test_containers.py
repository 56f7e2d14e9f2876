"""Real containers, from an image of one static busybox. No test reaches a registry.

Docker's own client is run, but against Podman's service for Docker's API, since that needs no daemon.
"""

import contextlib
import glob
import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from gridcondor.messages.scheduler import VacateJobs
from tests.accounts.conftest import make_pool  # noqa: F401
from tests.accounts.support import ALICE, BOB, CONTAINER, SETTINGS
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
        "CONTAINERS_CONF": f'{PODMAN}tmp_dir = "{root}/libpod"',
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


@pytest.fixture(scope="module")
def apptainer(rootfs, tmp_path_factory):
    root = tmp_path_factory.mktemp("apptainer")
    output(need_program("apptainer"), "build", root / "tiny.sif", rootfs)
    settings = '[startd.universes]\ncontainer.runtimes = ["apptainer"]\ndocker = false'
    with started(root, settings) as pool:
        images = {"apptainer": f"container_image = {root}/tiny.sif\n"}
        yield SimpleNamespace(pool=pool, images=images, containers=list)


@pytest.fixture(scope="module")
def engines(podman, tmp_path_factory):
    """Podman has the container universe, and Docker's client the docker universe."""
    need_program("docker")
    root = tmp_path_factory.mktemp("engines")
    variables = podman | {"DOCKER_HOST": f"unix://{root}/api"}
    command = ("podman", "system", "service", "--time", "0", variables["DOCKER_HOST"])
    settings = '[startd.universes]\ncontainer.runtimes = ["podman"]\ndocker.runtimes = ["docker"]'
    with contextlib.ExitStack() as stack:
        service = stack.enter_context(subprocess.Popen(command, env=os.environ | variables))
        stack.callback(service.terminate)
        eventually((root / "api").exists)
        yield SimpleNamespace(
            pool=stack.enter_context(started(root, settings, environment=variables)),
            images={
                "podman": f"universe = container\ndocker_image = {IMAGE}\n",
                "docker": f"universe = docker\ndocker_network_type = none\ndocker_image = {IMAGE}\n",
            },
            containers=lambda: output("podman", "ps", "--all", "--quiet", env=os.environ | variables).split(),
        )


@pytest.fixture(params=["apptainer", "podman", "docker"])
def runtime(request):
    site = request.getfixturevalue("apptainer" if request.param == "apptainer" else "engines")
    return SimpleNamespace(name=request.param, image=site.images[request.param], site=site)


@pytest.fixture
def condor(runtime, tmp_path):
    yield (condor := Condor(runtime.site.pool, tmp_path))
    condor.clear()
    assert runtime.site.containers() == []


def sleepers(seconds):
    return [one for one in psutil.process_iter(["cmdline"]) if one.info["cmdline"] == ["sleep", str(seconds)]]


def test_a_job_takes_checkpoints_in_place_and_before_a_vacate(condor, runtime):
    body = """
        step=$(cat step 2>/dev/null || echo 0); echo $((step + 1)) > step; echo $step
        case $step in 0) exit 85;; 2) exit 0;; esac
        trap 'exit 85' USR1; : > ready
        while :; do sleep 0.05; done
    """
    text = 'checkpoint_exit_code = 85\n+WantCheckpointSignal = true\n+CheckpointSig = "SIGUSR1"'
    job_id = condor.script(body, runtime.image + text)
    eventually(lambda: glob.glob(f"{condor.pool.scratch}/gridcontainer-*/**/ready", recursive=True))
    condor.call(VacateJobs((job_id,)))
    job = condor.finish(job_id)
    assert (job["NumCkpts"], job["NumJobStarts"], condor.read("out")) == (2, 2, "0\n1\n2\n")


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
    assert eventually(
        lambda: condor.slots()["slot1"].get("SingularityVersion" if slot["HasSIF"] else "DockerVersion")
    )


@pytest.mark.parametrize("kind", ["apptainer", "engines"])
def test_a_vacated_or_removed_job_leaves_no_container_even_after_a_restart(request, kind, tmp_path):
    site, seconds = request.getfixturevalue(kind), 90_000 + os.getpid() % 10_000
    condor, count = Condor(site.pool, tmp_path), len(site.images)
    condor.write("job.sh", f"#!/bin/sh\ntrap '' TERM; sleep {seconds} & wait", executable=True)
    text = "executable = job.sh\njob_max_vacate_time = 0"
    job_ids = tuple(condor.submit(image + text) for image in site.images.values())
    eventually(lambda: len(sleepers(seconds)) == count)
    first = set(sleepers(seconds))
    condor.call(VacateJobs(job_ids))
    eventually(lambda: len(set(sleepers(seconds)) - first) == count)
    assert len(sleepers(seconds)) == count
    assert len(site.containers()) == (count if kind == "engines" else 0)
    condor.pool.kill()
    condor.pool.up("--slots", 4)
    assert len(sleepers(seconds)) == count
    condor.clear()
    assert (sleepers(seconds), site.containers()) == ([], [])


def test_the_soft_signal_reaches_the_program(condor, runtime):
    seconds = 80_000 + os.getpid() % 10_000
    text = f"{runtime.image}should_transfer_files = NO\ntransfer_container = false\njob_max_vacate_time = 60"
    condor.script(f"trap 'echo > heard; exit' TERM; sleep {seconds} & wait", text)
    eventually(lambda: sleepers(seconds))
    condor.clear()
    assert (condor.folder / "heard").exists()


def test_an_image_that_cannot_be_used_holds_the_job(condor, runtime):
    condor.write("bad.sif", "not an image")
    is_file = runtime.name == "apptainer"
    image = "container_image = bad.sif" if is_file else runtime.image.replace(IMAGE, "Not/A/Name")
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


@pytest.fixture
def rootless():
    """Podman keeps a process and a folder for each account that has run it."""
    yield
    for uid in (CONTAINER, ALICE):
        folder = Path(f"/tmp/podman-run-{uid}")
        with contextlib.suppress(FileNotFoundError, psutil.NoSuchProcess):
            pause = psutil.Process(int((folder / "libpod/tmp/pause.pid").read_text()))
            if pause.uids().real == uid and pause.name() in ("catatonit", "podman pause"):
                pause.kill()
        shutil.rmtree(folder, ignore_errors=True)


def test_rootless_podman_and_plugins_have_only_the_jobs_account(make_pool, rootfs, rootless, web):  # noqa: F811
    need_program("podman"), need_program("runc")
    web.files["/in"] = b"data"
    with contextlib.closing(make_pool()) as site:
        root = site.folder.parent
        shutil.copytree(rootfs, root / "image", symlinks=True)
        output("chown", "-hR", f"{ALICE}:{ALICE}", root / "image")
        for name, text in {"CONTAINERS_CONF": PODMAN, "CONTAINERS_REGISTRIES_CONF": NO_REGISTRY}.items():
            (root / name).write_text(text)
            site.environment[name] = str(root / name)
        site.configure(SETTINGS + '[startd.universes]\ncontainer.runtimes = ["podman"]\ndocker = false')
        site.up("--slots", 2)
        alice, bob = site.person("alice", ALICE), site.person("bob", BOB)
        text = f"""
            container_image = {root}/image
            transfer_container = false
            transfer_input_files = {web.url}/in
            output_destination = file://{alice.folder}/far
        """
        alice.finish(alice.script("cat /etc/release /proc/self/uid_map; cp in copy", text))
        assert alice.read("out").split()[:3] == ["tiny", "0", str(ALICE)]
        assert [(path.name, path.stat().st_uid) for path in (alice.folder / "far").iterdir()] == [
            ("copy", ALICE)
        ]
        job = bob.held(bob.script("cat", f"input = file://{alice.folder}/far/copy"))
        assert job["HoldReason"].endswith("far/copy: Permission denied")
