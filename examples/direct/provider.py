"""Makes a Speller, and keeps its ad in the Collector until it is stopped.

gridcontainer up --detach --service examples/direct/speller.py:Speller
python provider.py
"""

import contextlib
import json

import gridcontainer

REFRESH_SECONDS = 30

collector = gridcontainer.connect("Collector")
speller = gridcontainer.connect("SpellerFactory").create()
with contextlib.suppress(KeyboardInterrupt), speller.subscribe("holder") as changes:
    while True:
        ad = {
            "MyType": "Speller",
            "Name": speller.handle,
            "MyAddress": speller.handle,
            "Language": "en",
            "Requirements": not speller.service_data("holder"),
        }
        collector.advertise(ad=[{"text": json.dumps(ad)}], lifetime=3 * REFRESH_SECONDS)
        changes.pull(wait=REFRESH_SECONDS)
collector.invalidateAds(adType="Speller", name=[speller.handle])
speller.destroy()
