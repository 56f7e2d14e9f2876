"""Condor's additions to `gridcontainer up`."""

import click

from gridcontainer.cli import SettingOption

slots = SettingOption(
    "--slots", "startd.cpus", type=click.IntRange(1), help="CPUs to offer to jobs. Default: this machine's."
)
policy = SettingOption(
    "--policy",
    "policy.file",
    type=click.Path(dir_okay=False, resolve_path=True),
    help="The pool's and this machine's policy, in HTCondor's configuration syntax.",
)
