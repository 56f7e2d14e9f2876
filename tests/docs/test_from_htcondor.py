"""Keeps the tables of docs/from-htcondor.md true, of our code and of HTCondor's manual pages."""

import gzip
import re
from fnmatch import fnmatch

import pytest

from gridcondor.languages import InputError
from gridcondor.languages.submit._commands import COMMAND_NAMES
from tests.docs.pages import blocks_in, manual, names_in
from tests.htcondor.site import RELEASE, need_htcondor
from tests.languages.support import expand, whole
from tests.pki import Grid
from tests.pool import ROOT

GRID, DOCKER = "universe = grid\ngrid_resource = condor a b", "universe = docker\ndocker_image = x"
# What a keyword needs beside it, if it is to have an effect at all.
BESIDE = {
    "docker_*": DOCKER,
    "*container*": "universe = container\ncontainer_image = x.sif",
    "ja[rv]*": "universe = java\nexecutable = Main.class\narguments = Main",
    "machine_count": "universe = parallel",
    "*_window": "deferral_time = 5",
    "*_prep_time": "deferral_time = 5",
    **dict.fromkeys(("grid_*", "native_script", "x509userproxy", "scitokens_file"), GRID),
}
VALUES = {
    "universe": "vanilla",
    "grid_resource": "fork",
    "notification": "always",
    "should_transfer_files": "YES",
    "when_to_transfer_output": "ON_EXIT",
    "parallel_shutdown_policy": "WAIT_FOR_ALL",
    "output_destination": "https://example.org/",
    "environment": "a=b",
    "container_service_names": "web\nweb_container_port = 80",
    "transfer_plugins": "a=b",
    "transfer_output_remaps": '"a=b"',
}
_IGNORED = re.compile("no effect|not a submit command|keeps the job from matching")

KNOB_VALUES = {
    **dict.fromkeys(("GROUP_NAMES", "STARTD_CRON_JOBLIST", "STARTD_ATTRS"), "NAME"),
    **dict.fromkeys(("STARTD_CRON_NAME_EXECUTABLE", "JAVA", "SINGULARITY", "DOCKER", "PODMAN"), "/bin/false"),
    **dict.fromkeys(("FILETRANSFER_PLUGINS", "LIMIT_DIRECTORY_ACCESS"), "/bin/false"),
    **dict.fromkeys(("STARTD_NOCLAIM_SHUTDOWN", "STARTD_CRON_NAME_PERIOD", "MEMORY"), "1000"),
    "CGROUP_MEMORY_LIMIT_POLICY": "requested",
    "BASE_CGROUP": "$(NOTHING)",
    "SLOT_TYPE_1": "cpus=1",
    "VALID_COD_USERS": "ada@example.org",
}
# Each is passed over when its fellow is set.
ALTERNATIVES = ("NUM_SLOTS", "GROUP_QUOTA_NAME")
OLDER_KNOBS = {"NUM_VIRTUAL_MACHINES", "STARTD_EXPRS"}


def statuses(kind):
    (rows,) = (rows for header, rows in manual()["from-htcondor"].tables() if header[0] == kind)
    pairs = [(name, status) for names, status, _ in rows for name in names_in(names)]
    assert {status for _, status in pairs} <= {"Same", "Different", "Absent", "Added"}
    assert len(dict(pairs)) == len(pairs), "a name is in two rows"
    return dict(pairs)


def is_ignored(keyword):
    beside = next((lines for pattern, lines in BESIDE.items() if fnmatch(keyword, pattern)), "")
    outcomes = []
    for value in [VALUES[keyword]] if keyword in VALUES else ["7", "true", "false"]:
        try:
            warnings = expand(whole(f"{beside}\n{keyword} = {value}")).warnings
        except InputError:
            continue
        outcomes.append(any(_IGNORED.search(warning.message) for warning in warnings))
    assert outcomes, f"{keyword} needs a value in VALUES"
    return any(outcomes)


def test_a_keyword_is_absent_exactly_if_submitting_warns_of_it():
    wrong = []
    for pattern, status in statuses("Keyword").items():
        keywords = sorted(name for name in COMMAND_NAMES if fnmatch(name, pattern))[:1] or [pattern]
        wrong += [one for one in keywords if one != "queue" and is_ignored(one) != (status == "Absent")]
    assert wrong == []


def test_every_knob_that_the_code_names_is_listed():
    reading = re.compile(r'(?:policy\.(?:text|words|expression|number|flag)|knob)\(\s*"(\w+)"')
    read = {name for file in ROOT.glob("services/**/*.py") for name in reading.findall(file.read_text())}
    assert len(read) > 30
    assert (
        read - OLDER_KNOBS - {name for name, status in statuses("Knob").items() if status != "Absent"}
        == set()
    )


@pytest.mark.slow
def test_a_knob_is_absent_exactly_if_a_container_warns_of_it(pool, tmp_path):
    pool.configure(Grid(tmp_path).settings())  # Without TLS, nothing reads the knobs for flocking.

    start = ("up", "--detach", "--policy")

    def warned_of(text):
        policy = pool.write("policy", text)
        said = (pool.cli("master", "reload") if pool.home.address() else pool.cli(*start, policy)).stderr
        return set(re.findall(r"(\w+) has no effect", said))

    def setting(names):
        return "NAME = 1\n" + "".join(f"{name} = {KNOB_VALUES.get(name, 1)}\n" for name in names)

    knobs = statuses("Knob")
    absent = {name for name, status in knobs.items() if status == "Absent"}
    assert warned_of(setting(name for name in knobs if name not in ALTERNATIVES)) == absent
    assert warned_of(setting([*ALTERNATIVES, "GROUP_NAMES", "STARTD_ATTRS"])) == set()
    shown = "".join(block.text for block in blocks_in("policy"))
    assert warned_of(shown.replace("/usr/local/bin/print-temperature", "/bin/true")) == set()


@pytest.mark.slow
def test_the_tables_have_all_that_htcondors_manual_pages_do():
    need_htcondor()
    pages = RELEASE / "share/man/man1"
    programs = {path.name.removesuffix(".1.gz") for path in pages.glob("*condor_*.1.gz")}
    assert len(programs) > 50
    assert programs - set(statuses("Command")) == set()

    # The page has each keyword's name twice over, as an anchor and as text.
    text = gzip.decompress((pages / "htcondor-jdl.1.gz").read_bytes()).decode().lower()
    theirs, ours = set(re.findall(r"(?m)^\.b (\w+)\1 *=", text)), statuses("Keyword")
    assert len(theirs) > 180
    assert {name for name in theirs if not any(fnmatch(name, pattern) for pattern in ours)} == set()
    assert [name for name in theirs if ours.get(name) == "Added"] == []
