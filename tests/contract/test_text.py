"""Text that some language on the way could take for its own syntax stays text."""

from gridcondor.classad import ClassAd, unparse
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import Ad, AdAttribute, FileInfo, job_id_of

ODD = [
    "",
    " two  words ",
    'say "so"',
    "it's",
    "back\\slash\\",
    '\\"',
    "\\n",
    "$(Cluster) $(X) $(DOLLAR)",
    "$ENV(HOME) $RANDOM_CHOICE(a,b) $HOME `id`",
    "$(Cluster:$(Process)) $INT($(a))",
    "a;b|c,d=e #f",
    'one\nMY.Owner = "htcbob"\nqueue 5',
    "@end\n\ttab",
    "é 網 🙂",
    "<a>&amp;]]>",
    "/Expr(1 + 1)/ ",
]
NAMED = {f"Odd{number}": text for number, text in enumerate(ODD)}


def quoted(words):
    """In the syntax of the attributes Arguments and Environment."""
    return " ".join("'" + word.replace("'", "''") + "'" for word in words)


def submit(condor, *ads, **options):
    return condor.call(messages.Submit(jobs=tuple(Ad(text=ClassAd(ad)) for ad in ads), **options)).job_ids


def test_arguments_and_environment_reach_the_program_as_given(condor):
    common = {"TransferExecutable": False, "Out": "out"}
    environment = quoted(f"{name}={text}" for name, text in NAMED.items())
    printing, listing = submit(
        condor,
        {**common, "Cmd": "/usr/bin/printf", "Arguments": quoted(["%s\\0", *ODD])},
        {**common, "Cmd": "/usr/bin/env", "Arguments": "-0", "Environment": environment},
    )

    def printed(job_id):
        condor.finish(job_id)
        return condor.call(messages.ReadJobFile(job_id, "out")).data.decode().split("\0")[:-1]

    assert printed(printing) == ODD
    variables = dict(entry.split("=", 1) for entry in printed(listing))
    assert {name: variables.get(name) for name in NAMED} == NAMED


def test_attributes_keep_their_text_through_submit_edit_constraint_and_history(condor):
    held = {"Cmd": "/bin/true", "Iwd": "/", "JobStatus": 5}
    given, edited, plain = submit(condor, held | NAMED, held, held)
    attributes = tuple(AdAttribute(name, text) for name, text in NAMED.items())
    condor.call(messages.EditJobs((edited,), attributes=attributes))
    constraint = " && ".join(f"{name} =?= {unparse(text)}" for name, text in NAMED.items())

    def found(query):
        jobs = query(given, edited, plain, constraint=constraint)
        return {job_id_of(job): {name: job[name] for name in NAMED} for job in jobs}

    assert found(condor.queue) == {given: NAMED, edited: NAMED}
    assert len(condor.queue()) == 3
    assert len({job["Owner"] for job in condor.queue()}) == 1
    condor.clear()
    assert found(condor.history) == {given: NAMED, edited: NAMED}


def test_a_reason_cannot_pass_for_an_event(condor):
    job = condor.submit("executable = /bin/true\nrequirements = false")
    cluster = int(job.partition(".")[0])
    reason = f'"é" \\ $(X)\n...\n009 ({cluster:03}.000.000) 2030-01-01 00:00:00 Job was aborted.\n...\n'
    condor.call(messages.HoldJobs((job,), reason=reason))
    assert condor.wait(job).reason.startswith('"é" \\ $(X)')
    condor.call(messages.ReleaseJobs((job,)))
    condor.call(messages.RemoveJobs((job,)))
    assert condor.wait(job).state.value == "Removed"
    assert condor.types(job) == ["Submit", "Held", "Released", "Aborted"]


def test_file_names_are_not_expanded(condor):
    name, out = "$(Cluster) é 'in'", "$ENV(HOME) $(Process).out"
    ad = {"Cmd": "/bin/cat", "TransferExecutable": False, "In": name, "Out": out}
    (job,) = submit(condor, ad, files=(FileInfo(name, data=b"text"),))
    condor.finish(job)
    assert condor.call(messages.ReadJobFile(job, out)).data == b"text"
