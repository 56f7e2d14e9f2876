"""Condor's keys in `[limits]`: each one's default, unit, least and ceiling. See docs/limits.md."""

from gridinput.limits import Limit

CLASSAD_DEPTH = Limit("classad_depth", 160, "levels", 40, 400)
CLASSAD_TOKENS = Limit("classad_tokens", 250_000, "tokens", 10_000, 10**7)
CLASSAD_STEPS = Limit("classad_steps", 1_000_000, "steps", 10_000, 10**9)
CLASSAD_STRING = Limit("classad_string_characters", 2**20, "characters", 1024, 2**30)
REGEX_CHARACTERS = Limit("regex_characters", 50_000, "characters", 500, 10**6)
REGEX_MILLISECONDS = Limit("regex_milliseconds", 200, "ms of processor time", 10, 10_000)

FILE_BYTES = Limit("file_bytes", 256 * 2**20, "bytes", 1024, 2**32)
MACRO_DEPTH = Limit("macro_depth", 64, "levels", 8, 200)
MACRO_CHARACTERS = Limit("macro_characters", 4_000_000, "characters", 10_000, 10**9)
MACRO_REFERENCES = Limit("macro_references", 200_000, "macro references", 1000, 10**8)
EXPANDED_CHARACTERS = Limit("expanded_characters", 500_000_000, "characters in all", 10**6, 10**12)
INCLUDE_DEPTH = Limit("include_depth", 20, "levels", 0, 100)
INCLUDES = Limit("includes", 1000, "includes", 0, 10**6)
SUBMIT_JOBS = Limit("submit_jobs", 1_000_000, "jobs", 1, 2_000_000)  # No queue holds more.
SUBMIT_ATTRIBUTES = Limit(
    "submit_attributes", 50_000_000, "attributes that differ between jobs", 1000, 10**10
)

DAG_DEPTH = Limit("dag_depth", 50, "levels", 0, 200)
DAG_NODES = Limit("dag_nodes", 1_000_000, "nodes", 1, 10**8)
DAG_COMMANDS = Limit("dag_commands", 10_000_000, "commands", 1, 10**9)
DAG_MENTIONS = Limit("dag_mentions", 20_000_000, "mentions", 1, 10**10)
SUBDAG_DEPTH = Limit("subdag_depth", 20, "levels", 0, 100)

RSL_CHARACTERS = Limit("rsl_characters", 2**20, "characters", 1000, 2**26)
RSL_DEPTH = Limit("rsl_depth", 32, "levels", 8, 100)
RSL_JOBS = Limit("rsl_jobs", 1000, "jobs", 1, 10_000)
