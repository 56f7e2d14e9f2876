"""Why a job does or does not match a pool's slots, and how to make it fit them. No I/O. Private."""

from gridcondor.analysis._fit import Fitted, fit_jobs
from gridcondor.analysis._matching import Analysis, Analyst, Clause, Verdict, lacked_by
from gridcondor.analysis._units import readable

__all__ = ["Analysis", "Analyst", "Clause", "Fitted", "Verdict", "fit_jobs", "lacked_by", "readable"]
