"""HTCondor's submit language, and the small languages inside a job ad's attributes."""

from ..host import NO_HOST, Host
from ._arguments import job_arguments
from ._arguments import join_new as join_arguments
from ._complete import complete_job_ad
from ._cron import CronSchedule
from ._environment import job_environment
from ._expand import Submission, expand_submit
from ._features import Unsupported
from ._file_lists import (
    URL_COMMANDS,
    file_list,
    jar_files,
    job_plugins,
    output_remaps,
    url_file_name,
    url_scheme,
    urls_in,
    without_secrets,
)
from ._grid import REMOTE, grid_type
from ._match import substitute_match
from ._needs import Need, needs_of, not_in_htcondor
from ._policy import AT_MOST_ONCE, DEFAULT_LEASE, DEFERRAL_ATTRIBUTES, SHORTEST_LEASE
from ._requirements import has_own_requirements
from ._resources import as_size
from ._universes import UNIVERSE_NAME, UNIVERSE_PATTERN, image_kind, universe_of
from ._unsupported import FEATURE_ATTRIBUTES, unsupported_features

__all__ = [
    "AT_MOST_ONCE",
    "DEFAULT_LEASE",
    "DEFERRAL_ATTRIBUTES",
    "FEATURE_ATTRIBUTES",
    "NO_HOST",
    "REMOTE",
    "SHORTEST_LEASE",
    "UNIVERSE_NAME",
    "UNIVERSE_PATTERN",
    "URL_COMMANDS",
    "CronSchedule",
    "Host",
    "Need",
    "Submission",
    "Unsupported",
    "as_size",
    "complete_job_ad",
    "expand_submit",
    "file_list",
    "grid_type",
    "has_own_requirements",
    "image_kind",
    "jar_files",
    "job_arguments",
    "job_environment",
    "job_plugins",
    "join_arguments",
    "needs_of",
    "not_in_htcondor",
    "output_remaps",
    "substitute_match",
    "universe_of",
    "unsupported_features",
    "url_file_name",
    "url_scheme",
    "urls_in",
    "without_secrets",
]
