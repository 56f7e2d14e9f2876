"""Upload a program, run it and fetch its result, with stock zeep. Start a container first."""

import json
import subprocess

import zeep

info = json.loads(subprocess.check_output(["gridcontainer", "info", "--json"]))
transport = zeep.Transport()
transport.session.auth = ("", info["token"])
scheduler = zeep.Client(info["services"]["Scheduler"] + "?wsdl", transport=transport).service

program = b"#!/bin/sh\necho $(($1 * $2)) > product.txt\n"
submitted = scheduler.submit(
    submitText="executable = multiply.sh\narguments = 6 7\nqueue",
    file=[{"name": "multiply.sh", "data": program}],
)
job = submitted.jobId[0]
state = scheduler.waitForJob(job)
print(job, state.state, "with exit code", state.exitCode)
print(scheduler.readJobFile(job, "product.txt").data.decode(), end="")
