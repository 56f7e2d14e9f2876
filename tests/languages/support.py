"""Short ways to expand a submit text."""

import re

import pytest

from gridcondor.classad import ClassAd
from gridcondor.languages import InputError
from gridcondor.languages.submit import NO_HOST, expand_submit


def expand(text, host=NO_HOST, **options):
    return expand_submit(text, source="job.sub", host=host, owner="ada", **options)


def whole(lines):
    """Add `executable = prog` as line 1 and a last `queue`, unless the lines have their own."""
    if not re.search(r"(?m)^(executable|shell) =", lines):
        lines = "executable = prog\n" + lines
    return lines if re.search(r"(?m)^queue", lines) else lines + "\nqueue\n"


def jobs(lines, host=NO_HOST, **options):
    return expand(whole(lines), host, **options).jobs


def job(lines, host=NO_HOST, **options):
    (only,) = jobs(lines, host, **options)
    return only


def column(lines, attribute="Args", host=NO_HOST, **options):
    return [ad.get(attribute) for ad in jobs(lines, host, **options)]


def warnings(lines, host=NO_HOST, **options):
    return [warning.message for warning in expand(whole(lines), host, **options).warnings]


def refusal(lines, host=NO_HOST, **options):
    with pytest.raises(InputError) as caught:
        jobs(lines, host, **options)
    return caught.value


def slot(**changes):
    here = job('+Arch = "$(Arch)"\n+OpSys = "$(OpSys)"')
    resources = {"Cpus": 4, "Memory": 4096, "Disk": 10**7, "HasFileTransfer": True, "Requirements": True}
    return ClassAd({"Arch": here["Arch"], "OpSys": here["OpSys"], **resources, **changes})
