"""Submits three jobs, follows their events and prints their outputs. Start a container first."""

from gridcondor import PoolClient

SQUARES = """
executable = /bin/sh
arguments  = "-c 'echo $(n) squared is `expr $(n) \\* $(n)`'"
output     = square.out
queue n in 2, 3, 4
"""

with PoolClient() as pool:
    jobs = pool.submit(SQUARES, spool=True)
    for event in pool.events(jobs):
        print(event.job_id, event.type)
    for outcome in pool.wait(jobs):
        print(pool.read(outcome.job_id, "square.out").decode(), end="")
