"""RSL, xRSL and GT4 job XML: what is read from them, what is refused, and the ads that they make."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridcondor.classad import ClassAd
from gridcondor.client.source import is_request
from gridcondor.languages import InputError, decode_text
from gridcondor.languages.gram import Site, impossible_transfers, job_ads, read_request, understood
from gridcondor.languages.submit import job_arguments, job_environment, substitute_match

SITE = Site("/state/7f", "/home/ann", "ann", "/home/ann/here")
WORK = "/state/7f/work"


def read(text, site=SITE, source="job", **options):
    return read_request(text, source=source, site=site, **options)


def job(text, **options):
    (only,) = read(text if text[0] in "&<" else f"&(executable=/bin/x){text}", **options).jobs
    return only


def ads(text, grid_resource=None, **options):
    return job_ads(job(text, **options), grid_resource=grid_resource, owner="ann")


def ends(transfers):
    return [(one.source, one.destination) for one in transfers]


def warnings(text):
    return [f"{one.line}: {one.message}" for one in read(text).warnings]


@pytest.mark.parametrize(
    ("written", "arguments"),
    [
        ("a  b\n\tc", ["a", "b", "c"]),
        ('"a ""b""" \'it\'\'s\' ""', ['a "b"', "it's", ""]),
        ('^*a ** "b*', ['a * "b']),
        (r'"a\"\" b"', ["a\\", "\\", " b"]),
        ("a (* not ) this *) b '(* this *)'", ["a", "b", "(* this *)"]),
        ("a # 'b c' # $(HOME) d", ["ab c/home/ann", "d"]),
        ('x$(LOGNAME)y$(LOGNAME)"/z" $(LOGNAME) w', ["xannyann/z", "ann", "w"]),
        ("$(NONE fallback) $(HOME fallback) '$(HOME)'", ["fallback", "/home/ann", "$(HOME)"]),
        ("-Dname=value http://host:1/a?b=c", ["-Dname=value", "http://host:1/a?b=c"]),
    ],
)
def test_values(written, arguments):
    assert list(job(f"(arguments = {written})").arguments) == arguments


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("a \"'\\$()#*&<\n\té", max_size=8), min_size=1, max_size=3))
def test_any_text_reaches_the_program_as_it_is(words):
    words = [*words, "$$(Memory) $(Process)"]
    quoted = ['"' + word.replace('"', '""') + '"' for word in words]
    (ad,) = ads(f"(arguments={' '.join(quoted)})(environment=(V {quoted[0]}))(stdout=out # {quoted[-1]})")
    started = ClassAd(substitute_match(ad, ClassAd({"Memory": 1})), parent=ad)
    assert job_arguments(started) == words
    assert job_environment(started) == {"V": words[0]}
    assert started["Out"] == f"out{words[-1]}"


def test_names_ignore_case_and_underscores():
    assert job("(MAX_wall_Time=2)(Host__Count=3)").needs == job("(maxwalltime=2)(hostcount=3)").needs
    assert job('("Max_Memory"=70)').needs.memory_mib == 70


def test_a_multi_request_shares_attributes_and_keeps_its_variables_apart():
    request = read("""&(arguments = $(A) $(B none)) (executable=/bin/all) (rsl_substitution = (A a) ($(A) b))
        (+ (&(rsl_substitution = (A inner) (B only)) (arguments = $(A) $(B) $(a)))
           (&(executable = /bin/own) (stagein = data))
           (&(arguments = $(A) $(B none))))""")
    assert [(one.executable, one.arguments) for one in request.jobs] == [
        ("/bin/all", ("inner", "only", "b")),
        ("/bin/own", ("a", "none")),
        ("/bin/all", ("a", "none")),
    ]
    assert request.jobs[1].directory == "/state/7f/1/work"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("&(executable=a)\n(count=2", 2, "never closed"),
        ("&(executable=a\n(count = 2))", 2, r"is a \) missing"),
        ('&(executable=a)\n(arguments="b)\n', 2, 'begins with " is never closed'),
        ("&(executable=a)\n(* why", 2, "comment is never closed"),
        ("&(executable=a)\n# why", 2, r"a comment is written \(\* so"),
        ("&(executable=a))", 1, "closes nothing"),
        ("&(executable=g++)", 1, "in quotes"),
        ("&(executable=a)\n(outputfiles=>(a b))", 2, "not an operator"),
        ("&(executable=a)(arguments=)", 1, "has no value"),
        ("&(executable=my program)", 1, "takes one value, and has 2"),
        ("&(executable=\u201cmy program\u201d)", 1, "curly quote"),
        ("&(count=1)\n(exectuable=a)", 2, "is exectuable a misspelling"),
        ("&(executable=a)\n(executable=b)", 2, "contradicts executable on line 1"),
        ("&(executable=a)\n(count=0)", 2, "whole number from 1"),
        ("&(executable=a)\n(count>2)", 2, "takes =, and not >"),
        ("&(executable=a)\n(cputime=%d)", 2, "number of minutes"),
        ('&(executable=a)\n(walltime="1 30")', 2, "number of minutes"),
        ("&(executable=a)\n(memory=lots)", 2, "megabytes"),
        ("&(executable=a)(environment=(A 1)\n(B))", 2, r"each entry is \(NAME VALUE\)"),
        ('&(executable=a)(inputfiles=\n(../up ""))', 2, "within the job's folder"),
        ("&(executable=a)\n(dryrun=yes)", 2, "--dry-run"),
        ("&(executable=a)\n(username=bob)", 2, "would run as ann"),
        ("&(executable=a)\n(holdState=Done)", 2, "one of StageIn, Pending"),
        ("&(executable=a.sub)(jobtype=condor)\n(count=2)", 2, "says for itself"),
        ("&(executable=Main)\n(codebases=https://host/classes/)", 2, "name a jar"),
        ("&(executable=a)" + "(&" * 40, 1, "limits.rsl_depth"),
        ("+" + "(executable=a)" * 1001, 1, "limits.rsl_jobs"),
        ("&(executable=a)\n(rsl_substitution=(A x)" + "(A $(A)$(A))" * 60 + ")", 2, "limits.rsl_characters"),
        ("<job>\n<executable>a</executible></job>", 2, "mismatched tag, in the <executable> of line 2"),
        ('\n<!DOCTYPE job [<!ENTITY a "b">]><job/>', 2, "no DOCTYPE"),
        ("<JobDefinition/>", 1, "a <job> or a <multiJob>"),
        ("<job><executable>a</executable>\n<environment><name>A</name></environment></job>", 2, "<value>"),
        ("<job>" + "<a>" * 40, 1, "limits.rsl_depth"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refusal_has_its_place_and_cause(text, line, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(text)
    assert (refusal.value.source, refusal.value.line) == ("job", line)


@pytest.mark.parametrize(
    "text",
    ["(* why *)\n&\n(executable=a)\n", "\n<?xml version='1.0'?>\n<job>\n<executable>a</executable></job>"],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_like_a_clean_one(text, encoding):
    saved = decode_text(text.replace("\n", "\r\n").encode(encoding), "job")
    assert is_request(saved)
    assert read(saved) == read(text)


def test_a_submit_file_that_begins_with_a_plus_is_no_request():
    assert not is_request("+Project = (1)\nexecutable = a\nqueue")


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        ("90", 5400),
        ("24h", 86_400),
        ('"1 hours"', 3600),
        ('"2 days, 12 hours"', 216_000),
        ('"1 min 5 s"', 65),
    ],
)
def test_times(written, seconds):
    assert job(f"(walltime={written})").needs.wall_seconds == seconds


def test_xrsl_runs_once_on_several_cores_in_a_folder_of_its_own():
    text = """&(executable=run.sh)(count=4)(memory=500)(disk=2GB)(cputime="1 hour")(stdout=out)(join=yes)
        (inputFiles=(a.txt b.txt)(tool "")(big "https://host;cache=no/big" threads=4))(executables=tool)
        (outputFiles=(result "")(deep/log https://host/log))"""
    described = job(text)
    assert [(one.source, one.destination, one.executable) for one in described.stage_in] == [
        ("client:b.txt", f"{WORK}/a.txt", False),
        ("client:tool", f"{WORK}/tool", True),
        ("https://host/big", f"{WORK}/big", False),
        ("client:run.sh", f"{WORK}/run.sh", True),
    ]
    assert ends(described.stage_out) == [
        (f"{WORK}/result", "client:result"),
        (f"{WORK}/deep/log", "https://host/log"),
        (f"{WORK}/out", "client:out"),
    ]
    told = understood(described)
    assert (told["Memory"], told["Disk"], told["CpuTime"]) == ("2000 MiB", "2048 MiB", "1 hour")
    (ad,) = ads(text)
    assert (ad["RequestCpus"], ad["RequestMemory"], ad["RequestDisk"]) == (4, 2000, 2**21)
    assert (ad["Out"], ad["Err"], ad["TransferInput"]) == ("out", "out", "a.txt,tool,big")


def test_rsl_runs_count_copies_in_the_submitters_folder():
    copies = ads("&(executable=prog)(count=3)(stdout=out)(max_memory=64)")
    assert [(ad["Cmd"], ad["Out"], ad["RequestMemory"]) for ad in copies] == [
        ("/home/ann/here/prog", f"out.part{n}", 64) for n in range(3)
    ]
    (single,) = ads("(count=3)(jobtype=single)(stdout=out)")
    assert (single["RequestCpus"], single["Out"]) == (3, "out")


def test_a_remote_submitters_files_come_and_go():
    described = job("&(executable=prog)(stdin=in)(stdout=out)", site=Site("/state/7f", "/home/ann", "ann"))
    assert ends(described.stage_in) == [("client:prog", f"{WORK}/prog"), ("client:in", f"{WORK}/in")]
    assert ends(described.stage_out) == [(f"{WORK}/out", "client:out")]


def test_a_scratch_folder_is_known_to_every_attribute():
    described = job("""(directory=$(SCRATCH_DIRECTORY))(scratch_dir=/tmp)(stdout=https://host/out)
        (file_stage_in=($(GLOBUSRUN_GASS_URL)/etc/group copy)(file:///data/a%20b in/))(file_clean_up=copy)""")
    scratch = "/tmp/gram_scratch_7f"
    assert described.directory == described.scratch == described.environment["SCRATCH_DIRECTORY"] == scratch
    assert ends(described.stage_in) == [
        ("client:/etc/group", f"{scratch}/copy"),
        ("/data/a b", f"{scratch}/in/a b"),
    ]
    assert [one.target for one in described.clean_up] == [f"{scratch}/copy"]
    assert described.streams_to == {"stdout": "https://host/out"}


@pytest.mark.parametrize(
    ("asked", "listed", "matches"),
    [
        ("(runtimeenvironment=APPS/X-1.2)", "ENV/A, APPS/X-1.2", True),
        ("(runtimeenvironment=APPS/X-1.2)", "APPS/X-1.3", False),
        ("(runtimeenvironment=APPS/X)", "APPS/X-1.3", True),
        ("(runtimeenvironment=APPS/X)", "APPS/XY-1.3", False),
        ("(runtimeenvironment>=APPS/X-1.9)", "ENV/A,APPS/X-1.10", True),
        ("(runtimeenvironment>=APPS/X-1.9)", "APPS/X-1.8,ENV/A-2.0", False),
        ("(runtimeenvironment=A)(runtimeenvironment=B)", "A", False),
        ("(|(runtimeenvironment=A)(architecture=sparc))", "A", True),
        ("(|(runtimeenvironment=A)(architecture=sparc))", "B", False),
        ("(architecture=sparc)", "", False),
        ("(architecture!=sparc)(min_memory=1000)", "", True),
        ("(min_memory=1001)", "", False),
        ('(requirements="Memory > 5000")', "", False),
        ('(condor_submit=(requirements "Memory > 5000"))(opsys=linux)', "", False),
    ],
)
def test_needs_reach_matchmaking(asked, listed, matches):
    (ad,) = ads(asked)
    (plain,) = ads("(count=1)")
    platform = dict(zip(("Arch", "OpSys"), str(plain["Requirements"]).split('"')[1::2], strict=True))
    slot = {"Memory": 1000, "Disk": 2**30, "HasFileTransfer": True, "RuntimeEnvironments": listed}
    assert (ad.evaluate("Requirements", ClassAd(platform | slot)) is True) == matches


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("(executable=a.sub)(jobType=condor)", ("single", "condor", None)),
        ("(executable=a.sh)(scheduler=Slurm)", ("single", "slurm", "slurm")),
        ("(executable=/bin/date)(scheduler=slurm)", ("multiple", None, "slurm")),
        ("(executable=a.sh)(jobmanager=jobmanager-slurm)", ("multiple", None, "slurm")),
        ("(executable=Main)(jobType=java)(jobmanager=condor)", ("java", None, "condor")),
        ("(executable=Main)(codebases=a.jar)", ("java", None, None)),
        ("(executable=a)(resourceManagerContact=localhost:2119/jobmanager-fork)", ("multiple", None, "fork")),
    ],
)
def test_job_types_and_managers(text, kind):
    described = job(f"&{text}")
    assert (described.job_type, described.native, described.manager) == kind


def test_java_gets_its_codebases_and_parameters():
    (ad,) = ads("&(executable=org.Main)(codebases=https://host/a.jar,b.jar)(parameters=-Dx=1)(arguments=one)")
    assert (ad["JobUniverse"], ad["JarFiles"]) == (10, "codebase0-a.jar,codebase1-b.jar")
    assert (ad["JavaVMArguments"], job_arguments(ad)) == ("-Dx=1", ["org.Main", "one"])


def test_what_is_not_understood_reaches_the_job_manager():
    text = (
        "&(executable=a)(queue=long)\n(maxwaltime=5)\n(Node_Type=(fast 2) x)(gass_cache=/c)(arguments=$(NO))"
    )
    (ad,) = ads(text, "batch slurm")
    assert dict(ad["GridAttributes"]) == {
        "maxwaltime": "5",
        "Node_Type": '("fast" "2") "x"',
        "gass_cache": "/c",
    }
    assert (ad["JobUniverse"], ad["GridResource"], ad["BatchQueue"]) == (9, "batch slurm", "long")
    assert warnings(text) == [
        "2: maxwaltime: it is not known here, and is passed to the job manager; did you mean max_wall_time?",
        "3: $(NO) is not defined, and so is empty",
        "3: Node_Type: it is not known here, and is passed to the job manager",
        "3: gass_cache: it has no effect: there is no GASS cache or server",
    ]


def test_the_command_line_overrides_and_defines():
    options = {"variables": {"N": "7"}, "overrides": {"ARGUMENTS": "'a b' $(N)", "request_cpus": "2"}}
    (ad,) = ads("(arguments=old)(stdout=out.$(N))", **options)
    assert (job_arguments(ad), ad["Out"], ad["RequestCpus"]) == (["a b", "7"], "out.7", 2)


MULTI_JOB = """<g:multiJob xmlns:g="urn:x"><g:directory>${GLOBUS_USER_HOME}</g:directory><g:count>2</g:count>
  <job>
    <factoryEndpoint><Address>https://localhost:8443/wsrf/services/ManagedJobFactoryService</Address>
      <ReferenceProperties><ResourceID>Fork</ResourceID></ReferenceProperties></factoryEndpoint>
    <executable> tool </executable><argument> a &amp; b </argument><argument>${HOME}</argument>
    <environment><name>A</name><value>1</value></environment><holdState>cleanup</holdState>
    <fileStageIn><transfer><sourceUrl>gsiftp://user:secret@host/tool</sourceUrl>
      <destinationUrl>file:///${GLOBUS_USER_HOME}/tool</destinationUrl></transfer></fileStageIn>
  </job>
  <job>
    <factoryEndpoint><Address>https://other:8443/wsrf/services/ManagedJobFactoryService</Address>
    </factoryEndpoint><executable>/bin/date</executable><count>1</count><maxWallTime>3</maxWallTime>
    <extensions><condorsubmit name="Rank">Memory</condorsubmit><nodes><kind id="1">fat</kind></nodes>
    </extensions>
  </job>
</g:multiJob>"""


def test_a_gt4_multi_job():
    first, second = (request := read(MULTI_JOB)).jobs
    assert (first.executable, first.arguments, first.count) == ("/home/ann/tool", (" a & b ", "${HOME}"), 2)
    assert (first.manager, first.contact, first.hold_state, first.environment) == (
        "fork",
        None,
        "CleanUp",
        {"A": "1"},
    )
    assert (first.stage_in[0].destination, first.stage_in[0].executable) == ("/home/ann/tool", True)
    assert (second.count, second.needs.wall_seconds, second.others) == (
        1,
        180,
        {"nodes": '<kind id="1">fat</kind>'},
    )
    assert str(job_ads(second, grid_resource=None, owner="ann")[0]["Rank"]) == "Memory"

    transfer, contact = impossible_transfers(request, ["https", "file"])
    assert str(transfer) == (
        "job:7: fileStageIn: nothing here can transfer gsiftp://...@host/tool; "
        "use a path on the container's machine, a file of yours, or a URL with https"
    )
    assert str(contact).startswith(
        "job:10: https://other:8443/wsrf/services/ManagedJobFactoryService is a Globus"
    )
    assert list(map(str, impossible_transfers(request, ["gsiftp"]))) == [str(contact)]


def test_a_file_that_is_written_twice_is_warned_of():
    twice = "is written more than once, and each replaces the one before"
    assert warnings("&(executable=/bin/x)(stagein=a/x b/x)") == [f"1: stagein: x {twice}"]
    shared = "&(executable=/bin/x)(stdout=o)(stderr=o){}(+(&(count=1))(&(count=2)))".format
    assert warnings(shared("")) == [f"1: stdout: o {twice}"]
    assert warnings(shared("(stagein=in)")) == [f"1: stdout: o {twice}"]
    assert not warnings("&(executable=/bin/x)(stdout=o)(join=yes)(stagein=a a)")
