"""This machine's clock, against the store's times and the containers that it deals with, and no other."""

import contextlib
import sqlite3
import time
from collections.abc import Iterator
from functools import partial

from gridcontainer.backup import as_it_lies
from gridcontainer.client import Client
from gridcontainer.doctor._patient import Finding, Patient, failure, fine, span, warning
from gridcontainer.home import Home
from gridcontainer.soap import Fault

SET_THE_CLOCK = "Set the clock, and keep it right: `timedatectl set-ntp true`."

_NOTICEABLE_SECONDS = 5
_GRAVE_SECONDS = 300  # Signed messages and new certificates allow for this much.
_LATEST_EVENT = "SELECT max(time) FROM (SELECT time FROM events ORDER BY sequence DESC LIMIT 1000)"


def check_clock(client: Client, patient: Patient) -> Iterator[Finding]:
    if not (home := patient.home):
        if client.answered:
            yield _compared(client, "the container")
        return
    yield _against_the_store(home)
    if joined := home.membership():
        from gridcontainer.security.dialling import verifying

        tls = partial(verifying, (home.trusted, home.revocations), system_too=False)
        try:
            with contextlib.closing(Client(url=joined.head_url, tls=tls)) as manager:
                yield _compared(manager, "the pool's manager")
        except Fault as error:
            yield failure(
                f"The pool's manager cannot be asked: {error}",
                "Start it, or open the way to it. If its certificate seems out of date, check both clocks.",
            )


def _against_the_store(home: Home) -> Finding:
    latest = None
    with contextlib.suppress(sqlite3.Error, OSError), as_it_lies(home) as store:
        (latest,) = store.execute(_LATEST_EVENT).fetchone()
    now = f"It is {time.strftime('%Y-%m-%d %H:%M:%S UTC', time.gmtime())}"
    if latest is None:
        return fine(f"{now}. The store has no event to compare that with.")
    if (ahead := latest - time.time()) <= _NOTICEABLE_SECONDS:
        return fine(f"{now}, which is after the store's latest event.")
    text = f"{now}, but the store has an event of {span(ahead)} later: the clock has gone back."
    remedy = f"{SET_THE_CLOCK} If it was fast before, leases and lifetimes of then will end late."
    return (failure if ahead > _GRAVE_SECONDS else warning)(text, remedy)


def _compared(client: Client, whom: str) -> Finding:
    before = time.time()
    theirs = client.clock()
    # Their answer is in whole seconds, and of some moment during the call.
    ahead = max(before - (theirs + 1), 0) + min(time.time() - theirs, 0)
    if abs(ahead) <= _NOTICEABLE_SECONDS:
        return fine(f"The clock agrees with that of {whom}.")
    text = f"The clock is {span(ahead)} {'ahead of' if ahead > 0 else 'behind'} that of {whom}."
    return (failure if abs(ahead) > _GRAVE_SECONDS else warning)(text, f"On both machines: {SET_THE_CLOCK}")
