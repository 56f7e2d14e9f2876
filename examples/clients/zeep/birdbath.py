"""Submits a job and prints its output through HTCondor's SOAP API, with stock zeep."""

import os
import time

import zeep

transport = zeep.Transport()
transport.session.auth = ("any", os.environ["GRIDCONTAINER_TOKEN"])
transport.session.trust_env = False  # No HTTP proxy should see the token.
schedd = zeep.Client(os.environ["GRIDCONTAINER_URL"] + "/birdbath/schedd?wsdl", transport=transport).service


def ok(reply):
    status = getattr(reply, "status", reply)
    if status.code != "SUCCESS":
        raise SystemExit(f"{status.code}: {status.message}")
    return reply


transaction = ok(schedd.beginTransaction(60)).transaction
cluster = ok(schedd.newCluster(transaction)).integer
job = cluster, ok(schedd.newJob(transaction, cluster)).integer

script = b"#!/bin/sh\necho $(($1 * $2))\n"
ok(schedd.declareFile(transaction, *job, "multiply.sh", len(script), "NOHASH"))
ok(schedd.sendFile(transaction, *job, "multiply.sh", 0, script))

ad = ok(schedd.createJobTemplate(*job, None, "VANILLA", "multiply.sh", "6 7")).classAd
ad.item.append({"name": "Out", "type": "STRING-ATTR", "value": "product"})
ok(schedd.submit(transaction, *job, ad))
ok(schedd.commitTransaction(transaction))
print("submitted", *job, flush=True)

while True:
    attributes = {attr.name: attr.value for attr in ok(schedd.getJobAd(None, *job)).classAd.item}
    if attributes["JobStatus"] in ("3", "4", "5"):  # Removed, completed or held.
        break
    time.sleep(0.2)

print(ok(schedd.getFile(None, *job, "product", 0, 1000)).data.decode(), end="")
ok(schedd.closeSpool(None, *job))
