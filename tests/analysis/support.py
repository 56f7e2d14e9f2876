"""Slots as a Startd advertises them, and jobs as a submit file makes them."""

import textwrap

from gridcondor.classad import ClassAd, parse_expr
from gridcondor.languages.submit import NO_HOST, expand_submit

GIB = 2**20  # Disk is in KiB.


def slot(*, used=None, start="true", partitionable=True, **attributes):
    resources = {"Cpus": 4, "Memory": 8192, "Disk": 100 * GIB}
    resources.update({name: attributes.pop(name) for name in (*resources, "GPUs") if name in attributes})
    limits = (
        f"(TARGET.Request{name} =?= undefined || TARGET.Request{name} <= MY.{name})" for name in resources
    )
    return ClassAd(
        {
            "MyType": "Machine",
            "State": "Unclaimed",
            "PartitionableSlot": partitionable,
            "MachineResources": " ".join(resources),
            **{name: total - (used or {}).get(name, 0) for name, total in resources.items()},
            **{f"TotalSlot{name}": total for name, total in resources.items()},
            "Arch": "X86_64",
            "OpSys": "LINUX",
            "HasFileTransfer": True,
            "FileSystemDomain": "here",
            "Start": parse_expr(start),
            "WithinResourceLimits": parse_expr(" && ".join(limits)),
            "Requirements": parse_expr("START && WithinResourceLimits"),
            **attributes,
        }
    )


def jobs(lines, queue="queue", requirements="true"):
    """The platform is named, so that the ads are the same on any machine."""
    text = f"""
        executable = /bin/true
        requirements = Arch == "X86_64" && OpSys == "LINUX" && ({requirements})
    """
    text = "\n".join((textwrap.dedent(text), textwrap.dedent(lines), queue))
    return expand_submit(text, source="job.sub", host=NO_HOST, owner="ada", check_files=False).jobs


def job(lines="", requirements="true"):
    return jobs(lines, requirements=requirements)[0]
