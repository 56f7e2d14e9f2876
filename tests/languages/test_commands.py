import pytest

from gridcondor.classad import UNDEFINED, ClassAd, parse_expr, symmetric_match
from gridcondor.languages import InputError
from gridcondor.languages.submit import complete_job_ad
from tests.languages.support import expand, job, refusal, slot, warnings


def clauses(ad):
    return [str(clause) for clause in ad["Requirements"].conjuncts()]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("", {"Cmd": "prog", "Owner": "ada", "JobUniverse": 5, "JobStatus": 1, "Arguments": "", "Iwd": None}),
        ("", {"In": "/dev/null", "TransferIn": False, "RequestCpus": 1, "RequestMemory": 128, "Rank": 0.0}),
        ("", {"ShouldTransferFiles": "IF_NEEDED", "WhenToTransferOutput": "ON_EXIT", "QDate": None}),
        ("initialdir = run//1\nlog = l", {"Iwd": "run//1", "UserLog": "l"}),
        ("request_memory = 2048\nrequest_disk = 2048", {"RequestMemory": 2048, "RequestDisk": 2048}),
        ("request_memory = 2 GB\nrequest_disk = 2 GB", {"RequestMemory": 2048, "RequestDisk": 2 * 1024**2}),
        ("request_memory = 1.5g\nrequest_disk = 1.1", {"RequestMemory": 1536, "RequestDisk": 2}),
        ("RequestMemory = 100k\nrequest_disk = 1 MiB", {"RequestMemory": 1, "RequestDisk": 1024}),
        ("request_memory = max({1, Size})", {"RequestMemory": parse_expr("max({1, Size})")}),
        ("request_memory = undefined", {"RequestMemory": None}),
        ("request_Licences = 2\nrequest_gpus = 1", {"RequestLicences": 2, "RequestGPUs": 1}),
        (
            "request_gpus = 1\ngpus_minimum_memory = 2G",
            {"RequireGPUs": parse_expr("GlobalMemoryMb >= GPUsMinMemory")},
        ),
        ("hold = true", {"JobStatus": 5, "HoldReasonCode": 15}),
        ("prio = -3\nrank = Memory", {"JobPrio": -3, "Rank": parse_expr("Memory")}),
        ("kill_sig = 2\nremove_kill_sig = usr1", {"KillSig": "SIGINT", "RemoveKillSig": "SIGUSR1"}),
        ("job_lease_duration = 5", {"JobLeaseDuration": 20}),
        ('batch_name = "a b"\nnotification = Error', {"JobBatchName": "a b", "JobNotification": 3}),
        ("universe = Local", {"JobUniverse": 12, "KillSig": "SIGTERM"}),
        (
            "shell = echo $HOME",
            {"Cmd": "/bin/sh", "Arguments": "-c echo' '$HOME", "TransferExecutable": False},
        ),
        ("stdout = o\ntransfer_output = false", {"Out": "o", "TransferOut": False, "StreamOut": None}),
        ('transfer_input_files = "a b, c ,,d/"', {"TransferInput": "a b,c,d/"}),
        ('transfer_output_files = ""', {"TransferOutput": ""}),
        ("transfer_output_files =", {"TransferOutput": None}),
        ("should_transfer_files = no", {"ShouldTransferFiles": "NO", "WhenToTransferOutput": None}),
        ("when_to_transfer_output = on_exit_or_evict", {"ShouldTransferFiles": "YES"}),
        ("accounting_group = g", {"AccountingGroup": "g.ada", "AcctGroup": "g", "AcctGroupUser": "ada"}),
        ("concurrency_limits = B:2, a", {"ConcurrencyLimits": "a,b:2"}),
        (
            "universe = parallel\nmachine_count = 3\noutput = $(Node)",
            {"MaxHosts": 3, "Out": "#pArAlLeLnOdE#"},
        ),
        ('+A = "x\\y"\nMY.B = {1, 2}\n+C =', {"A": "x\\y", "B": (1, 2), "C": UNDEFINED}),
        ("+RequestMemory = 7\nrequest_memory = 9", {"RequestMemory": 7}),
        ('+Owner = "root"\n+ProcId = 9\n+JobStatus = 2', {"Owner": "ada", "ProcId": 0, "JobStatus": 1}),
        (
            "retry_until = 5\non_exit_remove = a ? b : c",
            {
                "JobMaxRetries": 2,
                "OnExitRemove": parse_expr(
                    "NumJobCompletions > JobMaxRetries || ExitCode =?= 0 || ExitCode =?= 5 || (a ? b : c)"
                ),
            },
        ),
    ],
)
def test_commands_become_attributes(lines, expected):
    ad = job(lines)
    assert {name: ad.get(name) for name in expected} == expected


def test_the_hold_option_beats_the_file():
    assert job("hold = false", hold=True)["JobStatus"] == 5


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("request_memory = 2 gigs", "not a size, such as 2GB"),
        ("request_memory = 2GB # enough", "a comment needs a line of its own"),
        ("request_memory = 1,024", "without separators"),
        ('request_memory = "2GB"', "leave out the quotes"),
        ("request_cpus = -1", "negative"),
        ("request_memroy = 2GB", "did you mean request_memory?"),
        ("priority = high", "not an integer"),
        ("hold = maybe", "not true or false"),
        ("universe = vanila", "not one of vanilla"),
        ("universe = mpi", "use parallel"),
        ("universe = pyhton", "did you mean python?"),
        ("universe = julia", '+UniverseName = "julia"'),
        ("container_image = a.sif\nuniverse = python", "cannot be used in the python universe"),
        ("output_destination = results", "not a URL"),
        ("input = https://ada:secret@example.org?key=1", "https://...@example.org?... has no path"),
        ("output = https://example.org/a\nshould_transfer_files = NO", "a URL needs file transfer"),
        ("transfer_plugins = box", "METHOD = PROGRAM"),
        ("parallel_shutdown_policy = soon", "WAIT_FOR_NODE0"),
        ("max_workers = -1", "negative"),
        ("universe = docker", "needs docker_image"),
        ("universe = grid", "needs grid_resource"),
        ("universe = parallel", "needs machine_count"),
        ("kill_sig = SIGNOPE", "not a signal"),
        ("+Site = north pole", "a string needs double quotes"),
        ("requirements = Memory >", "not an expression"),
        ("requirements = Requirements && true", "$(requirements)"),
        ("transfer_output_remaps = a b", "NAME = NEW_NAME"),
        ("transfer_input_files = a\nshould_transfer_files = NO", "contradicts"),
        ("when_to_transfer_output = ON_EXIT_OR_EVICT\nshould_transfer_files = IF_NEEDED", "= YES"),
    ],
)
def test_bad_values_are_refused_at_their_line(lines, cause):
    error = refusal(lines)
    assert error.line == 2
    assert cause in error.cause


def test_a_misspelt_executable_is_pointed_out():
    with pytest.raises(InputError, match=r"job.sub:1: the job has no `executable`.*exectuable"):
        expand("exectuable = prog\nqueue")


@pytest.mark.parametrize("word", ["north", "'north'"])
def test_a_bare_word_is_a_reference_with_a_warning(word):
    assert job(f"+Site = {word}")["Site"] == parse_expr("north")
    (message,) = warnings(f"+Site = {word}")
    assert 'a string needs double quotes: +Site = "north"' in message


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("outptu = o", "outptu is not a submit command; did you mean output?"),
        ("transfer_inputs_files = a", "did you mean transfer_input_files?"),
        ("request_cpu = 4", "did you mean request_cpus?"),
        ("request_memroy = 4", "did you mean request_memory?"),
        ("num_retries = 2", "did you mean max_retries?"),
        ("zzz = 1", "no $(zzz) uses it"),
        ("output = $(Proces)", "did you mean $(process)?"),
        ("queue argument in a", "did you mean arguments?"),
        ("vm_type = kvm", "no effect on this job"),
        ("gpus_minimum_memory = 1G", "no effect on this job"),
        ("universe = local\ntransfer_input_files = a", "without file transfer"),
        ("request_memory = 1G, 2G", "sizes after the first"),
        ("+Owner = undefined", "the pool sets Owner"),
        ("environment = A=1 B=2", "only ; separates"),
        ("arguments = -c 'echo hi'", "write \"-c 'echo hi'\""),
    ],
)
def test_likely_mistakes_get_one_warning(lines, message):
    (only,) = warnings(lines)
    assert message in only


@pytest.mark.parametrize(
    "line",
    [
        "notification = always",
        "leave_in_queue = true",
        "stream_output = true",
        "when_to_transfer_output = ON_SUCCESS",
        "log_xml = true",
        "+StreamErr = true",
    ],
)
def test_a_command_without_effect_gets_one_warning_for_all_its_jobs(line):
    (only,) = warnings(line + "\nqueue 3")
    assert "no effect in this pool yet" in only
    assert only.startswith((line.split()[0], "ON_SUCCESS"))


def test_commands_that_are_honoured_or_ask_for_nothing_get_no_warning():
    lines = """
        periodic_hold = Size > $(Process)
        max_retries = 3
        accounting_group = g
        max_idle = 2
        cron_hour = 3
        at_most_once = true
        name = x
        arguments = "it''s $(name) $(optional)"
        log = l
        log_xml = false
        notification = never
        stream_output = false
        periodic_hold = false
        getenv = false
        priority = 1
        request_gpus = 1
        preserve_relative_paths = true
        job_max_vacate_time = 5
        +Copy = RequestMemory
        +Flag = True
    """
    assert warnings(lines) == []


@pytest.mark.parametrize(
    ("lines", "rejecting"),
    [
        ("", []),
        ("preserve_relative_paths = true\nrequest_gpus = 0", []),
        ("request_memory = 900GB", ["TARGET.Memory >= RequestMemory"]),
        ("request_cpus = 5\nrequest_disk = 1T", ["TARGET.Disk >= RequestDisk", "TARGET.Cpus >= RequestCpus"]),
        ("request_fpga = 1", ["TARGET.fpga >= Requestfpga"]),
        ('requirements = OpSys == "WINDOWS"', ['OpSys == "WINDOWS"']),
        ("should_transfer_files = no", ["TARGET.FileSystemDomain == MY.FileSystemDomain"]),
    ],
)
def test_each_need_is_a_clause_of_its_own(lines, rejecting):
    ad = job(lines)
    assert [str(c) for c in ad["Requirements"].conjuncts() if not c.is_true(ad, slot())] == rejecting


def test_a_platform_that_the_user_names_is_not_also_set_to_this_machines():
    ad = job('requirements = Arch == "ppc64le" && OpSysAndVer == "Rocky9"')
    assert symmetric_match(ad, slot(Arch="ppc64le", OpSys="OTHER", OpSysAndVer="Rocky9"))


def test_a_raw_ad_gets_the_defaults_of_a_submit_file():
    defaults = complete_job_ad(ClassAd({"Cmd": "prog"}))
    assert not defaults.difference(job(""))
    assert "Cmd" not in defaults
    assert symmetric_match(defaults, slot())


def test_a_raw_ad_keeps_what_it_has():
    ad = ClassAd({"cmd": "prog", "requestcpus": 2, "Out": "o", "ShouldTransferFiles": "NO"})
    defaults = complete_job_ad(ad)
    assert not {"RequestCpus", "Out", "TransferOut", "WhenToTransferOutput"} & set(defaults)
    assert "TARGET.Cpus >= RequestCpus" in clauses(defaults)
    assert "Requirements" not in complete_job_ad(ClassAd({"Cmd": "prog", "Requirements": False}))
    assert not complete_job_ad(job("output = o"))


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("jar_files = a.jar", "jar_files has no effect outside the java universe"),
        ("container_target_dir = /srv", "container_target_dir has no effect outside the container universe"),
        ("universe = parallel\nmachine_count = 2\nmax_idle = 1", "max_idle has no effect on a parallel job"),
    ],
)
def test_a_command_of_another_universe_is_warned_of(lines, words):
    assert warnings(lines) == [words]
