"""HTCondor's submit language, and the small languages inside a job ad's attributes."""

from ..host import NO_HOST, Host
from ._arguments import job_arguments
from ._complete import complete_job_ad
from ._cron import CronSchedule
from ._environment import job_environment
from ._expand import Submission, expand_submit
from ._file_lists import file_list, output_remaps, url_scheme
from ._match import substitute_match
from ._policy import AT_MOST_ONCE, DEFAULT_LEASE, DEFERRAL_ATTRIBUTES, SHORTEST_LEASE
from ._unsupported import FEATURE_ATTRIBUTES, Unsupported, unsupported_features

__all__ = [
    "AT_MOST_ONCE",
    "DEFAULT_LEASE",
    "DEFERRAL_ATTRIBUTES",
    "FEATURE_ATTRIBUTES",
    "NO_HOST",
    "SHORTEST_LEASE",
    "CronSchedule",
    "Host",
    "Submission",
    "Unsupported",
    "complete_job_ad",
    "expand_submit",
    "file_list",
    "job_arguments",
    "job_environment",
    "output_remaps",
    "substitute_match",
    "unsupported_features",
    "url_scheme",
]
