"""Submits a job, follows its events and prints its output, with stock zeep."""

import os
import time

import zeep

transport = zeep.Transport()
transport.session.auth = ("any", os.environ["GRIDCONTAINER_TOKEN"])
transport.session.trust_env = False  # No HTTP proxy should see the token.
wsdl = os.environ["GRIDCONTAINER_URL"] + "/services/Scheduler?wsdl"
scheduler = zeep.Client(wsdl, transport=transport).service

submitted = scheduler.submit(
    submitText="executable = multiply.sh\narguments = 6 7\noutput = product\nqueue",
    file=[{"name": "multiply.sh", "data": b"#!/bin/sh\necho $(($1 * $2))\n"}],
)
job, after = submitted.jobId[0], submitted.sequence

ended, failures = False, 0
while not ended:
    try:
        reply = scheduler.GetEvents(after=after, wait=30, jobId=[job])
    except (OSError, zeep.exceptions.Error):  # Asking again from the same number loses nothing.
        if (failures := failures + 1) > 60:
            raise
        time.sleep(1)
        continue
    for event in reply.event:
        print(event.jobId, event.type, flush=True)
        ended |= event.type in ("Terminated", "Aborted", "Held", "Gap")
    after, failures = reply.sequence, 0

print(scheduler.waitForJob(job).state)
print(scheduler.readJobFile(job, "product").data.decode(), end="")
