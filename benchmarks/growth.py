"""Prints the figures of growth in docs/limits.md. Run it as `python -m benchmarks.growth [NAME...]`.

Each input is read at a size and at ten times it, in a new process. It fails if a cost grows twice as fast.
"""

import asyncio
import contextlib
import ctypes
import functools
import gc
import gzip
import multiprocessing
import re
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from gridcondor.classad import ClassAd, evaluate_strictly, format_ads, parse_ads, parse_expr
from gridcondor.languages.dag import read_dag
from gridcondor.languages.gram import Site, job_ads, read_request
from gridcondor.languages.submit import expand_submit
from gridcondor.local_host import LocalHost
from gridcondor.messages.common import Ad
from gridcondor.messages.scheduler import Submit
from gridcondor.policy import Policy
from gridcontainer.queries._xpath import XPath
from gridcontainer.security.mapfile import Mapfile
from gridcontainer.server._inflating import inflated
from gridcontainer.soap import decode, parse_request, parse_xml, write_request

ROUNDS = 3
MOST_GROWTH = 20
LEAST_MIB = 1  # Below this, resident memory says more of the allocator than of the input.


def each(pattern, count, between="\n"):
    """`#` is the number of the copy, and `@` that of the next."""
    return between.join(pattern.replace("#", str(n)).replace("@", str(n + 1)) for n in range(count))


def saved(name, text):
    (path := Path(name).absolute()).write_text(text)
    return path


def message(count):
    data = write_request(Submit(jobs=(Ad.typed(ClassAd({"Cmd": "/bin/true", "N": 1})),) * count))
    return lambda: decode(parse_request(data, None)[-1][0], Submit)


def compressed(kib):
    data, request = (
        gzip.compress(b"<a>1</a>" * 128 * kib),
        SimpleNamespace(headers={"Content-Encoding": "gzip"}),
    )

    async def sent():
        yield data

    async def inflate():
        return len(b"".join([piece async for piece in inflated(request, sent())]))

    return lambda: asyncio.run(inflate())


def xml(text):
    return lambda: parse_request(text.encode(), None)


def xpath(count):
    root = parse_xml(f"<all>{each('<job><id>#</id></job>', count)}</all>".encode())
    return lambda: XPath("count(job[id mod 2 = 0])", {}).select(root, {})


def expression(text, **attributes):
    return lambda: str(expr := parse_expr(text)) and evaluate_strictly(expr, ClassAd(attributes))


def ads(count, form):
    text = apart(lambda: format_ads(parse_ads(each("A# = B# + 1", count)), form))
    return lambda: format_ads(parse_ads(text), form)


def submit(lines, **files):
    for name, text in files.items():
        saved(name, text)
    text = f"executable = /bin/true\n{lines}"
    return lambda: expand_submit(text, source="job.sub", host=LocalHost(), owner="ada", check_files=False)


def dag(text, **files):
    for name, content in {"main": text, **files}.items():
        saved(name, content)
    return lambda: read_dag("main", LocalHost())


def request(text):
    site = Site("/session", "/home/ada", "ada", "/home/ada")
    return lambda: [
        job_ads(job, grid_resource=None, owner="ada")
        for job in read_request(text, source="job", site=site).jobs
    ]


def policy(count):
    path = saved("policy", each("KNOB# = $(MINUTE) * #", count))
    return lambda: Policy(str(path)).warnings()


def mapfile(count):
    path = saved("mapfile", each('"/O=Grid/CN=User #" user#', count))
    return lambda: Mapfile(path)


# By what is counted: the usual size, and what makes the work of a size.
INPUTS = {
    "SOAP: jobs in a `submit`": (1000, message),
    "SOAP: KiB inflated": (6000, compressed),
    "XML: attributes of one element": (
        10_000,
        lambda n: xml(f"<a {each('a#=%s', n, ' ')}/>".replace("%s", "''")),
    ),
    "XML: namespaces of one element": (5000, lambda n: xml("<a " + each("xmlns:a#='u:#'", n, " ") + "/>")),
    "XPath: elements searched": (20_000, xpath),
    "ClassAd: clauses": (2000, lambda n: expression(each('Name == "node#"', n, " || "), Name="x")),
    "ClassAd: items of a list": (5000, lambda n: expression(f"sum({{{each('#', n, ',')}}})")),
    "ClassAd: matches replaced": (1000, lambda n: expression('replaceAll("a+", S, "b")', S="aa " * n)),
    "ClassAd: words split and joined": (10_000, lambda n: expression("join(split(S))", S="aa " * n)),
    "Ad, long form: attributes": (2000, lambda n: ads(n, "long")),
    "Ad, new form: attributes": (2000, lambda n: ads(n, "new")),
    "Ad, JSON: attributes": (2000, lambda n: ads(n, "json")),
    "Ad, XML: attributes": (2000, lambda n: ads(n, "xml")),
    "Submit: jobs of one `queue`": (10_000, lambda n: submit(f"arguments = $(Process)\nqueue {n}")),
    "Submit: rows of a list": (
        10_000,
        lambda n: submit("arguments = $(a) $(b)\nqueue a, b from rows", rows=each("# @", n)),
    ),
    "Submit: `queue` statements": (500, lambda n: submit(each("arguments = #\nqueue", n))),
    "Submit: `queue` statements, each with a new macro": (
        200,
        lambda n: submit(each("m# = #\narguments = $(m#)\nqueue", n)),
    ),
    "Submit: attributes": (1000, lambda n: submit(each("+A# = #", n) + "\nqueue")),
    "Submit: macros that nothing uses": (1000, lambda n: submit(each("name# = #", n) + "\nqueue")),
    "Submit: additions to one macro": (500, lambda n: submit(each("arguments = $(arguments) #", n))),
    "Submit: input files": (2000, lambda n: submit(f"transfer_input_files = {each('in#', n, ', ')}")),
    "Submit: variables": (2000, lambda n: submit(f'environment = "{each("V#=#", n, " ")}"')),
    "Submit: includes": (100, lambda n: submit(each("include : part", n), part=each("m# = #", 20))),
    "Policy: knobs": (1000, policy),
    "Mapfile: lines": (5000, mapfile),
    "DAG: nodes in a chain": (
        10_000,
        lambda n: dag(each("JOB n# s\nPARENT n# CHILD n@", n) + f"\nJOB n{n} s"),
    ),
    "DAG: parents, all with as many children": (
        5000,
        lambda n: dag(
            each("JOB p# s\nJOB c# s", n) + f"\nPARENT {each('p#', n, ' ')} CHILD {each('c#', n, ' ')}"
        ),
    ),
    "DAG: `VARS` of one node": (1000, lambda n: dag("JOB a s\n" + each('VARS a v#="#"', n))),
    "DAG: splices of 10 nodes": (1000, lambda n: dag(each("SPLICE s# part", n), part=each("JOB n# s", 10))),
    "RSL: arguments": (5000, lambda n: request(f"&(executable=a)(arguments={each('#', n, ' ')})")),
    "RSL: substitutions": (2000, lambda n: request(f"&(executable=a)(rsl_substitution={each('(V# #)', n)})")),
    "RSL: files to stage": (1000, lambda n: request(f"&(executable=a)(inputFiles={each('(f# g#)', n)})")),
    "RSL: jobs": (100, lambda n: request("+" + each("(&(executable=a)(arguments=#))", n))),
    "GT4 XML: arguments": (
        2000,
        lambda n: request(f"<job><executable>a</executable>{each('<argument>#</argument>', n)}</job>"),
    ),
}


def resident_mib(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def apart(work):
    """The result of work in a process of its own, so that no cache or free memory is left from another."""
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=lambda: theirs.send(work()))
    child.start()
    theirs.close()
    try:
        return ours.recv()
    finally:
        child.join()


def timed(work):
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak.
    before, start = resident_mib("VmRSS"), time.process_time()
    work()
    return time.process_time() - start, resident_mib("VmHWM") - before


def cost(make, size):
    """The least processor time and the most memory, of some rounds."""
    make(2)()  # Whatever is imported or compiled on first use.
    work = make(size)
    gc.collect()
    gc.freeze()
    ctypes.CDLL(None).malloc_trim(0)
    seconds, mib = zip(*(apart(lambda: timed(work)) for _ in range(ROUNDS)), strict=True)
    return min(seconds), max(mib)


def main():
    too_fast = []
    print("| Input | Usual size | ms | At ten times | MiB | At ten times |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, (size, make) in INPUTS.items():
            if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
                (seconds, mib), (more_seconds, more_mib) = (
                    apart(functools.partial(cost, make, count)) for count in (size, 10 * size)
                )
                figures = f"{seconds * 1000:,.0f} | {more_seconds * 1000:,.0f} | {mib:.1f} | {more_mib:.1f}"
                print(f"| {name} | {size:,} | {figures} |", flush=True)
                if max(more_seconds / seconds, more_mib / max(mib, LEAST_MIB)) > MOST_GROWTH:
                    too_fast.append(name)
    if too_fast:
        sys.exit(f"These grow faster than their input: {'; '.join(too_fast)}")


if __name__ == "__main__":
    main()
