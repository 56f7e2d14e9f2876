"""The java universe on a real JVM: whose fault each kind of failure is."""

import re
import shutil
import subprocess
import zipfile

import pytest

from tests.outside import need_program
from tests.pool import ROOT, eventually
from tests.universes.support import run, started

pytestmark = pytest.mark.slow

WRAPPER = ROOT / "services/gridcondor/universes/GridJavaWrapper"
SOURCES = {
    "Job": """
        class Job {
            public static void main(String[] words) throws Exception {
                System.out.println(System.getProperty("site") + " " + System.getProperty("own"));
                switch (words[0]) {
                    case "throw": throw new IllegalStateException("no data");
                    case "exit": System.exit(1);
                    case "save": if (new java.io.File("state").createNewFile()) System.exit(85); break;
                    case "library": System.out.println(org.lib.Library.name()); break;
                    case "thread": new Thread(() -> {
                        java.util.concurrent.locks.LockSupport.parkNanos(200_000_000);
                        System.out.println("late");
                    }).start(); break;
                    case "hoard": if (new java.io.File(words[1]).createNewFile()) {
                        long[] all = new long[1 << 28];
                    }
                }
            }
        }
    """,
    "Library": 'package org.lib; public class Library { public static String name() { return "library"; } }',
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    for name, text in SOURCES.items():
        (folder / f"{name}.java").write_text(text)
    sources = (*folder.glob("*.java"), f"{WRAPPER}.java", ROOT / "examples/java/Primes.java")
    quick = "-J-XX:TieredStopAtLevel=1"
    subprocess.run([need_program("javac"), quick, "--release", "8", "-d", folder, *sources], check=True)
    for jar, name in {"lib.jar": "org/lib/Library.class", "app.jar": "Job.class"}.items():
        with zipfile.ZipFile(folder / jar, "w") as archive:
            archive.write(folder / name, name)
            archive.writestr("META-INF/MANIFEST.MF", "Main-Class: Job\n" if jar == "app.jar" else "")
    return folder


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    java = (root := tmp_path_factory.mktemp("java")) / "java"
    java.write_text(f'#!/bin/sh\nexec {need_program("java")} $(cat {root}/damage 2>/dev/null) "$@"')
    java.chmod(0o755)
    knobs = f"JAVA = {java}\nJAVA_EXTRA_ARGUMENTS = -Dsite=north -Xint\nJAVA_MAXHEAP_ARGUMENT = -Xmx"
    with started(root, knobs=knobs) as pool:
        yield pool


def job(built, arguments, more="", executable="Job.class"):
    return (
        f"universe = java\nexecutable = {built}/{executable}\narguments = {arguments}\noutput = out\n{more}"
    )


def test_the_wrappers_class_file_is_what_its_source_compiles_to(built):
    def code_of(path):
        """Compilers differ in how they number constants."""
        text = subprocess.check_output([need_program("javap"), "-p", "-c", "-constants", path], text=True)
        return re.sub(r"#\d+", "", text).split()

    shipped, fresh = WRAPPER.with_suffix(".class"), built / "GridJavaWrapper.class"
    assert [path.name for path in built.glob("GridJavaWrapper*")] == [shipped.name]  # No other is sent.
    assert shipped.read_bytes()[6:8] == bytes((0, 52))  # For Java 8.
    assert shipped.read_bytes() == fresh.read_bytes() or code_of(shipped) == code_of(fresh)


def test_system_exit_can_take_a_checkpoint(condor, built):
    ad = condor.finish(condor.submit(job(built, "Job save", "checkpoint_exit_code = 85")))
    assert (ad["NumCkpts"], ad["NumJobStarts"], condor.read("out")) == (1, 1, "north null\n" * 2)


def test_the_example_runs_and_reports_an_exception(condor, built):
    shutil.copy(built / "Primes.class", condor.folder)
    shutil.copy(ROOT / "examples/java/primes.sub", condor.folder)
    condor.pool.cli("run", "primes.sub", cwd=condor.folder)
    assert (condor.read("primes.0.out"), condor.read("largest.1")) == ("9592 primes in block 0\n", "199999\n")
    said = condor.pool.cli("run", "primes.sub", "--set", "arguments=Primes many", cwd=condor.folder, expect=1)
    assert "threw java.lang.NumberFormatException" in said.stderr
    slot = condor.slots()["slot1"]
    assert slot["HasJava"] is True
    assert slot["JavaVendor"]
    assert slot["JavaVersion"].startswith(slot["JavaSpecificationVersion"])


@pytest.mark.parametrize("mode", ["YES", "NO"])
def test_jars_and_vm_arguments(condor, built, mode):
    more = (
        f"jar_files = {built}/lib.jar\njava_vm_args = \"'-Down=two words'\"\nshould_transfer_files = {mode}"
    )
    condor.finish(condor.submit(job(built, "Job library", more)))
    assert condor.read("out") == "north two words\nlibrary\n"
    assert [path.name for path in condor.folder.iterdir()] == ["out"]


def test_the_working_folders_name_may_hold_a_colon(condor, built):
    (folder := condor.folder / "run 12:30").mkdir()
    shutil.copy(built / "lib.jar", folder)
    more = f"initialdir = {folder}\njar_files = lib.jar\nshould_transfer_files = NO"
    condor.finish(condor.submit(job(built, "Job library", more)))
    assert (folder / "out").read_text().endswith("library\n")


@pytest.mark.parametrize("arguments", ["thread", "Job thread"])
def test_a_jar_may_name_its_main_class_and_threads_are_waited_for(condor, built, arguments):
    condor.finish(condor.submit(job(built, arguments, executable="app.jar")))
    assert condor.read("out").endswith("late\n")


@pytest.mark.parametrize(
    ("arguments", "name", "kind"),
    [
        ("Job throw", "IllegalStateException", "RuntimeException"),
        ("Job library", "NoClassDefFoundError", "LinkageError"),
        ("Misspelt", "ClassNotFoundException", "Exception"),
    ],
)
def test_an_exception_is_the_programs_result(condor, built, arguments, name, kind):
    job_id = condor.submit(job(built, arguments, "error = err\nshould_transfer_files = YES"))
    assert condor.wait(job_id).state.value == "Completed"
    ad = condor.job(job_id)
    assert (ad["ExitBySignal"], ad["ExitSignal"], ad.get("ExitCode")) == (True, 15, None)
    assert (ad["ExceptionName"], ad["ExceptionType"]) == (f"java.lang.{name}", f"java.lang.{kind}")
    assert ad["ExceptionHierarchy"].startswith("java.lang.Object java.lang.Throwable ")
    assert condor.read("err").startswith(f"java.lang.{name}")


def test_exiting_with_1_is_not_an_exception(condor, built):
    job_id = condor.submit(job(built, "Job exit"))
    assert condor.wait(job_id).exit_code == 1
    assert "ExceptionName" not in condor.job(job_id)


def test_a_jvm_that_runs_out_of_memory_gives_no_result(condor, built):
    job_id = condor.submit(job(built, f"Job hoard {condor.folder}/once"))
    assert "ExceptionName" not in condor.finish(job_id)
    (setback,) = (event for event in condor.events(job_id) if event.type == "ShadowException")
    assert "the JVM threw java.lang.OutOfMemoryError" in setback.reason


def test_a_job_for_which_no_jvm_starts_is_held_in_the_end(condor, built):
    ad = condor.held(condor.submit(job(built, "Job exit", "java_vm_args = -Xbogus")))
    assert (
        "the JVM did not start the program, and exited with 1: Unrecognized option: -Xbogus"
        in ad["HoldReason"]
    )
    assert "ExitCode" not in ad
    assert condor.slots()["slot1"]["HasJava"]


def test_a_broken_jvm_is_withdrawn_and_its_job_stays_in_the_queue(condor, built):
    """Last, since the universe stays withdrawn."""
    condor.finish(condor.submit(job(built, "Job nothing")))
    (condor.pool.folder.parent / "damage").write_text("-Xbroken")
    job_id = condor.submit(job(built, "Job nothing"))
    eventually(lambda: "HasJava" not in condor.slots()["slot1"] and "ShadowException" in condor.types(job_id))
    assert (condor.job(job_id)["JobStatus"], condor.job(job_id).get("ExitCode")) == (1, None)
    assert "no worker has the java universe" in run(condor, job(built, "Job nothing"), expect=1)
