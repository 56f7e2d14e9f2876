import pytest

from gridcondor.classad import parse_ads
from gridcondor.messages.common import CONDOR, Ad
from gridcontainer.queries import Atom, BadQuery, OutlinedDocument, QueryFailed, dialects
from gridcontainer.soap import OGSI, AnyElement

CLASSAD = "urn:gridcontainer:condor:1:classad"
OUTLINE = {CONDOR["job"]: True, CONDOR["totalIdleJobs"]: False, OGSI["entry"]: True}
EVENT = AnyElement(
    CONDOR["JobEvent"],
    f"""<JobEvent xmlns="{CONDOR.uri}">
      <sequence>7</sequence><jobId>12.10</jobId><type>Terminated</type><time>1970-01-02T00:00:00Z</time>
      <exitCode>3</exitCode><load>0.5</load><done>true</done><code>007</code><tag>a</tag><tag>b</tag>
      <place floor="2"><room>5</room></place>
      <attribute><name>RequestMemory</name><value>2048</value><type>integer</type></attribute>
      <attribute><name>Twice</name><value>RequestMemory * 2</value><type>expression</type></attribute>
      <attribute><name>Batch</name><value>42</value></attribute>
    </JobEvent>""",
)


def properties(*jobs):
    ads = "".join(AnyElement.of(Ad.typed(parse_ads(job)[0]), CONDOR["job"]).xml for job in jobs)
    xml = f'<root xmlns="{CONDOR.uri}">{ads}<totalIdleJobs>4</totalIdleJobs></root>'
    return OutlinedDocument(CONDOR["root"], xml, OUTLINE)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('type == "Terminated" && exitCode != 0 && RequestMemory > 1024', True),
        ('jobId == "12.10" && code == "007" && Batch == "42"', True),
        ("time == 86400 && load < 1 && done && Twice == 4096", True),
        ('member("b", tag) && place.room + place.floor == 7', True),
        ("exitSignal > 0", False),
        ('type + 1 == "error"', False),
    ],
)
def test_an_event_reads_as_an_ad(host, text, expected):
    assert host.run(host.compile(CLASSAD, text).holds([EVENT])) == [expected]


@pytest.mark.parametrize(
    ("text", "jobs", "expected"),
    [
        ("totalIdleJobs > 0", [], Atom("boolean", "true")),
        ("size(job)", [], Atom("number", "0")),
        ("size(job)", ["[A = 1; B = 2]"], Atom("number", "1")),
        ("job[0].Owner", ['[Owner = "ann"]'], Atom("string", "ann")),
        ("{totalIdleJobs, 1}", [], Atom("expression", "{ 4,1 }")),
    ],
)
def test_an_expression_about_properties_has_one_value(host, text, jobs, expected):
    assert host.run(host.compile(CLASSAD, text).select(properties(*jobs))) == [expected]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("JobStatus == 2", [2]),
        ("MY.JobStatus == 2", [2]),
        ("JobStatus > totalIdleJobs", [5]),
        ("CurrentTime > JobStatus", [1, 2, 5]),
        ("true", [1, 2, 5]),
        ("JobStatus == 3", []),
    ],
)
def test_any_other_expression_selects_ads(host, text, expected):
    query, document = host.compile(CLASSAD, text), properties(*(f"[JobStatus = {n}]" for n in (1, 2, 5)))
    assert [ad.decode(Ad).parsed()["JobStatus"] for ad in host.run(query.select(document))] == expected
    assert host.run(query.holds([document])) == [bool(expected)]


def test_a_constraint_selects_structures_and_the_items_of_arrays(host):
    books = "<books><Book><pages>5</pages></Book><Book><pages>50</pages></Book></books>"
    document = AnyElement(CONDOR["root"], f"<root>{books}<newest><pages>70</pages></newest></root>")
    found = host.run(host.compile(CLASSAD, "pages > 10").select(document))
    assert [(item.name.local, item.element()[0].text) for item in found] == [("Book", "50"), ("newest", "70")]


def test_a_query_names_what_it_reads(host):
    def mentioned(text):
        return [name.local for name in OUTLINE if host.compile(CLASSAD, text).mentions(name, OUTLINE)]

    assert host.compile(CLASSAD, "exitCode > 0 && MY.Site").attributes == {"exitcode", "site"}
    assert mentioned("totalIdleJobs > time() - CurrentTime") == ["totalIdleJobs"]
    assert mentioned("JobStatus == 2") == ["job", "totalIdleJobs"]
    assert mentioned('eval("entry")') == ["job", "totalIdleJobs", "entry"]


def test_errors_are_told_apart(host):
    assert CLASSAD in dialects()
    with pytest.raises(BadQuery, match="line 1, column"):
        host.compile(CLASSAD, "JobStatus ==")
    with pytest.raises(QueryFailed, match="evaluates to error"):
        host.run(host.compile(CLASSAD, "totalIdleJobs / 0").select(properties()))
