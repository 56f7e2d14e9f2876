"""Finds a Speller through the Negotiator, claims it and calls it: python client.py WORD"""

import sys

import gridcontainer

WANTED = '[TargetType = "Speller"; Requirements = TARGET.Language == "en"]'


def claimed():
    while True:
        made = gridcontainer.connect("Negotiator").requestAllocation(ad={"text": WANTED})
        allocation = gridcontainer.connect(made["handle"])
        while not (match := allocation.waitForMatch())["matched"]:
            print("Still waiting for a Speller", file=sys.stderr)
        allocation.destroy()
        speller = gridcontainer.connect(match["resource"])
        try:
            speller.claim(match["claimId"])
            return speller, match["claimId"]
        except gridcontainer.ServiceFault as fault:
            if fault.name != "Taken":
                raise


speller, claim_id = claimed()
try:
    print(speller.spell(claim_id, sys.argv[1]))
finally:
    speller.release(claim_id)
