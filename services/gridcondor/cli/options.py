"""Condor's additions to `gridcontainer up`."""

import click

from gridcontainer.cli import SettingOption

slots = SettingOption(
    "--slots", "startd.cpus", type=click.IntRange(1), help="CPUs to offer to jobs. Default: this machine's."
)
