"""Each limit refuses by name, with little memory and time, and its setting counts wherever input is read."""

import contextlib
import gzip
import json
import pickle
import subprocess
import sys
import tracemalloc
import zlib

import psutil
import pytest

from gridcondor.accounts._replies import reply_to
from gridcondor.classad import ClassAdSyntaxError, parse_ads, parse_expr
from gridcondor.languages import InputError
from gridcondor.limits import SUBMIT_JOBS
from gridcondor.local_host import LocalHost
from gridcondor.messages.common import CONDOR, InvalidJob
from gridcondor.messages.scheduler import Submit
from gridcontainer.limits import declared, take_limits_of
from gridcontainer.messages.core import ReloadConfiguration
from gridcontainer.soap import escape
from gridinput import limits
from tests.container.ports.test_wsrf_properties import CLASSAD, query
from tests.container.wire import Wire, envelope
from tests.dag.test_language import read as read_dag
from tests.docs.pages import manual, names_in
from tests.input.capped import CASES, CPU_SECONDS, MORE_MEMORY_BYTES, lines
from tests.languages.support import job, refusal
from tests.pool import ROOT
from tests.services.support import Condor

LIMITS = declared()
LIST = "<gc:listServices/>"
LAUGHS = '<!ENTITY x0 "ha">' + "".join(f'<!ENTITY x{n + 1} "{f"&x{n};" * 10}">' for n in range(12))


def naming(key, value=None):
    limit = LIMITS[key]
    return f"the limit of {limit.default if value is None else value:,} {limit.unit} (limits.{key})"


def test_the_manuals_table_is_that_of_the_code():
    (rows,) = (rows for header, rows in manual()["limits"].tables() if header[0] == "`[limits]`")
    documented = {names_in(row[0])[0]: row[1:3] for row in rows}
    assert documented == {
        key: [f"{one.default:,}", f"{one.least:,} to {one.most:,}"] for key, one in LIMITS.items()
    }


def test_every_limit_is_tested():
    here = {case.key for case in CASES.values()} | set(MESSAGES) | {"subdag_depth", "message_tokens"}
    assert LIMITS.keys() - here == {"query_memory_bytes"}  # In tests/container/queries/test_xpath.py.


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    command = [sys.executable, "-m", "tests.input.capped", tmp_path_factory.mktemp("capped")]
    return json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout)


def test_a_command_refuses_by_name_and_obeys_the_setting(outcomes):
    """One test for all, so that they are run once however many processes share the suite."""
    for name, case in CASES.items():
        hostile, modest, lowered = outcomes[name].values()
        assert naming(case.key) in hostile["said"], name
        assert (modest["status"], "limit" in modest["said"]) == (0, False), name
        assert naming(case.key, LIMITS[case.key].least) in lowered["said"], name


def nested(levels):
    return envelope(LIST, "<s:a>" * levels + "</s:a>" * levels)


def bomb(mib):
    """One compressed piece, repeated."""
    packer = zlib.compressobj(wbits=31)
    start = packer.compress(b" " * 2**20) + packer.flush(zlib.Z_FULL_FLUSH)
    return start + (packer.compress(b" " * 2**20) + packer.flush(zlib.Z_FULL_FLUSH)) * (mib - 1)


ENDLESS = envelope(query("//*" + "[count(//*" * 8 + ")]" * 8))
GZIP = {"Content-Encoding": "gzip"}
# By key: what is past the default, what is only past the least, and the headers of each.
MESSAGES = {
    "message_bytes": (("", {"Content-Length": str(2**40)}), (envelope(LIST).ljust(2**23 + 1), {})),
    "inflated_bytes": ((bomb(10_000), GZIP), (gzip.compress(envelope(LIST).encode().ljust(2000)), GZIP)),
    "xml_depth": ((nested(10**5), {}), (nested(30), {})),
    "xml_nodes": (("<a/>" * 4_000_001, {}), (envelope(LIST, "<s:a/>" * 10_001), {})),
    "query_characters": ((envelope(query("1+" * 10**6 + "1")), {}), (envelope(query("1+" * 60 + "1")), {})),
    "query_milliseconds": (None, (ENDLESS, {})),  # Its default is met in tests/container/queries.
}


def submitting(*jobs):
    return envelope(f'<submit xmlns="{CONDOR.uri}">{"".join(f"<job>{one}</job>" for one in jobs)}</submit>')


def as_text(ad):
    return f"<text>{escape(ad)}</text>"


def as_typed(value):
    return f"<attribute><name>a</name><value>{value}</value><type>expression</type></attribute>"


def test_a_container_refuses_by_name_and_a_reload_changes_every_limit(pool):
    def answer(message):
        reply = wire.post(message[0], "Registry", message[1])
        return "taken" if reply.status == 200 else reply.reason

    def submitted(count):
        return len(pool.client.call("Scheduler", Submit(submit_text=f"{held}\nqueue {count}")).job_ids)

    wire, held = Wire(pool).up(), "executable = /bin/true\ntransfer_executable = false\nhold = true"
    container = psutil.Process(pool.home.address().pid)
    container.rlimit(psutil.RLIMIT_AS, (container.memory_info().vms + 4 * MORE_MEMORY_BYTES,) * 2)
    container.rlimit(psutil.RLIMIT_CPU, (3 * CPU_SECONDS,) * 2)
    for key, (hostile, modest) in MESSAGES.items():
        if hostile:
            assert naming(key) in answer(hostile)
            assert answer(modest) == "taken"
    stranger = {**GZIP, "Authorization": None}
    assert wire.http("POST", "/services/Registry", MESSAGES["inflated_bytes"][0][0], stranger).status == 401
    for encoding in "utf-8", "utf-16":
        laughs = f"<!DOCTYPE a [{LAUGHS}]><a b='&x12;'>&x12;</a>".encode(encoding)
        assert answer((laughs, {})) == "a document type declaration is not allowed"
    with pytest.raises(InvalidJob, match=r"1,000,000,000 jobs .*limits\.submit_jobs"):
        submitted(10**9)
    many_ads = submitting(as_text("[]" * 5_000_000))
    assert naming("message_tokens") in wire.post(many_ads, "Scheduler").reason
    assert container.memory_info().rss < MORE_MEMORY_BYTES
    deep = f"{'(' * 100}1{')' * 100}"
    kept = (condor := Condor(pool)).submit(f"{held}\n+Deep = {deep}\n+Sum = Other + {deep}")
    assert submitted(2) == 2

    least = {key: LIMITS[key].least for key in (*MESSAGES, "submit_jobs", "classad_steps", "classad_depth")}
    least["message_tokens"] = LIMITS["message_tokens"].least
    pool.configure("[limits]\nsubdag_depth = 0\n" + "".join(f"{key} = {n}\n" for key, n in least.items()))
    pool.client.call("Master", ReloadConfiguration())
    for key, (_, modest) in MESSAGES.items():
        assert naming(key, least[key]) in answer(modest)
    with pytest.raises(InvalidJob, match="limit of 1 jobs"):
        submitted(2)
    sums = [f"{n}" + "+b" * 20_000 for n in range(6)]
    for jobs in map(as_typed, sums), (as_text(f"a = {one}") for one in sums), [as_text("a=1\n\n" * 10**6)]:
        assert naming("message_tokens", 100_000) in wire.post(submitting(*jobs), "Scheduler").reason
    in_a_query_worker = envelope(query('size(split(strcat(regexp("a{999}", "a"))))', CLASSAD))
    assert naming("classad_steps", least["classad_steps"]) in answer((in_a_query_worker, {}))
    assert str(condor.job(kept)["Sum"]) == f"Other + {deep}"

    pool.write("two.sub", f"{held}\nqueue 2")
    assert naming("submit_jobs", 1) in pool.cli("submit", "two.sub", expect=2).stderr
    pool.write("inner.dag", "JOB a two.sub NOOP")
    pool.write("outer.dag", "SUBDAG EXTERNAL inner inner.dag")
    ran = pool.cli("run", "outer.dag", expect=1)
    assert naming("subdag_depth", 0) in ran.stdout + ran.stderr


@pytest.fixture
def setting():
    yield limits.apply
    limits.apply({})


def test_a_command_accepts_the_limits_that_a_container_would(pool, setting, monkeypatch):
    monkeypatch.setattr("gridcontainer.limits._has_its_own", False)
    pool.configure(f"[container]\nmax_message_bytes = {2**28}\n[limits]\ninflated_bytes = {2**27}")
    take_limits_of(pool.home)
    assert limits.changed() == {"message_bytes": 2**28, "inflated_bytes": 2**27}


def allowed_jobs() -> int:
    return SUBMIT_JOBS.value


def test_a_users_worker_takes_the_limits_that_come_with_a_call(setting):
    reply_to(pickle.dumps(({"submit_jobs": 7}, allowed_jobs, ())))
    assert SUBMIT_JOBS.value == 7


def test_each_depth_works_at_its_ceiling(setting):
    most = {key: LIMITS[key].most for key in ("classad_depth", "macro_depth", "dag_depth")}
    setting(most)
    levels = most["classad_depth"] - 1
    assert parse_expr(str(parse_expr("int(" * levels + "1" + ")" * levels))).evaluate() == 1
    levels = most["macro_depth"] // 2 - 1
    assert job(f"m0 = 1\n{lines('m@ = $INT(m#)', levels)}\narguments = $(m{levels})")["Args"] == "1"
    files = {f"f{n}": f"SPLICE s f{n + 1}" for n in range(1, most["dag_depth"])}
    assert len(read_dag("SPLICE s f1", **files, **{f"f{most['dag_depth']}": "JOB a s"}).nodes) == 1


def test_files_that_are_first_met_near_the_top_cannot_nest_without_end(setting):
    setting({"dag_commands": 10**9, "expanded_characters": 10**12})
    files = {f"f{n}": f"INCLUDE f{n + 1}" for n in range(6000)} | {"f6000": ""}
    with pytest.raises(InputError, match=r"limits\.dag_depth"):
        read_dag("\n".join(f"INCLUDE f{n}" for n in range(6000, -1, -40)), **files)


def test_a_file_counts_each_time_that_it_is_included(setting, tmp_path):
    setting({"expanded_characters": 10**6})
    (tmp_path / "comments").write_text("#" * 10**5)
    assert job("include : comments\n" * 9, LocalHost(tmp_path), check_files=False)
    assert (
        naming("expanded_characters", 10**6)
        in refusal("include : comments\n" * 11, LocalHost(tmp_path)).cause
    )


@pytest.mark.parametrize(
    ("start", "piece", "end"),
    [("'", "a", ""), ("", "#\n", ""), ('a="', '\\"', 'x"'), ('[a="#', "\\n", '"]'), ("['", "\\1", "'=1]")],
)
def test_a_long_piece_of_an_ad_takes_a_few_times_its_size(start, piece, end):
    text = start + piece * 50_000 + end
    tracemalloc.start()
    try:
        with contextlib.suppress(ClassAdSyntaxError):
            parse_ads(text)
        assert tracemalloc.get_traced_memory()[1] < 20 * len(text)
    finally:
        tracemalloc.stop()


def test_nodes_share_the_variables_that_are_given_to_all():
    dag = read_dag('JOB a s\nJOB b s\nVARS ALL_NODES x="1"\nVARS a y="2"\nVARS ALL_NODES z="3"')
    assert [[one.name for one in node.variables] for node in dag.nodes] == [["x", "y", "z"], ["x", "z"]]
    assert dag.nodes[0].vars_lines[-1] is dag.nodes[1].vars_lines[-1]
