"""One call to a schedd, in the account of a job's owner: `python -m gridcondor.bindings.errand FOLDER`.

The folder holds the order, in JSON. The reply is on standard output.
"""

import base64
import contextlib
import json
import os
import re
import sys
import time
from collections.abc import Callable
from typing import Any

from gridcondor.bindings import queue
from gridcondor.bindings import submit as submitting
from gridcondor.bindings._library import Refused, Unreachable, library, schedd, schedd_location, target

CUT_SHORT = "its submission was cut short"

_COMPLETED = 4
_LEAVING_SECONDS = 45
_DENIED = re.compile(r"AUTHENTICATE|authenticat|DENIED|not authorized", re.IGNORECASE)
_USUAL_CONFIGURATIONS = ("/etc/condor/condor_config", "/usr/local/etc/condor_config", "~condor/condor_config")


def _of(attempt: str) -> str:
    return f'SubmitterAttempt =?= "{attempt}"'


def abandon(attempt: str, condition: str = "true") -> None:
    """Remove a job that is held for its inputs. By constraint, so that one that may have run is spared."""
    waiting = f"{_of(attempt)} && JobStatus == 5 && HoldReasonCode =?= 16 && {condition}"
    if schedd().query(waiting, ["ClusterId"]):
        queue.act("Remove", waiting, CUT_SHORT)


def _remove_unspooled(attempt: str) -> None:
    abandon(attempt, "StageInFinish =?= undefined")


def find(attempt: str) -> str | None:
    """The job of an earlier submission, if that was whole. It may have left the queue, by being removed."""
    _remove_unspooled(attempt)
    whole = f"{_of(attempt)} && (StageInFinish =!= undefined || SubmitterSpools =?= false)"
    rows = queue.query(whole, ("ClusterId",))[0] or queue.history(whole, ("ClusterId",), 1)
    return f"{rows[0].cluster}.{rows[0].proc}" if rows else None


def submit(attempt: str, fields: list[Any]) -> str:
    cluster = submitting.Cluster(*fields)
    cluster.common["SubmitterSpools"] = str(cluster.spooled).lower()
    try:
        return f"{submitting.submit(cluster, None)[0]}.0"
    except Refused:
        _remove_unspooled(attempt)
        raise


def describe(ids: dict[str, str], names: list[str]) -> list[str]:
    def among(attempts: list[str]) -> str:
        clusters = ",".join(ids[attempt].partition(".")[0] for attempt in attempts)
        return f"member(ClusterId, {{{clusters}}}) && SubmitterAttempt =!= undefined"

    texts = [row.text for row in queue.query(among(list(ids)), tuple(names))[0]]
    seen = {json.loads(text).get("SubmitterAttempt") for text in texts}
    if left := [attempt for attempt in ids if attempt not in seen]:
        texts += (row.text for row in queue.history(among(left), tuple(names), len(left)) or ())
    return texts


def retrieve(job_id: str, folder: str) -> None:
    submitting.retrieve([job_id], folder, confined=False)


def refresh(job_id: str, path: str) -> None:
    schedd().refreshGSIProxy(*map(int, job_id.split(".")), path, 0)


def let_go(attempt: str) -> None:
    """A job that has completed is recorded as such. Any other is removed, and waited for."""
    if not (ads := schedd().query(_of(attempt), ["JobStatus"])):
        return
    if all(ad["JobStatus"] == _COMPLETED for ad in ads):
        queue.edit(_of(attempt), {"LeaveJobInQueue": "false"})
        return
    queue.act("Remove", _of(attempt), "the queue that sent it has given it up")
    deadline = time.monotonic() + _LEAVING_SECONDS
    while schedd().query(_of(attempt), ["JobStatus"]):
        if time.monotonic() > deadline:
            raise Unreachable("the job has been removed, and has not stopped yet")
        time.sleep(0.2)


_CALLS: dict[str, Callable[..., Any]] = {
    call.__name__: call for call in (abandon, find, submit, describe, retrieve, refresh, let_go)
}


def _use_token(path: str, folder: str) -> None:
    """Then it is the only credential. HTCondor's own tokens are signed with a shared key."""
    with open(path) as file:
        token = file.read(65_536).strip()
    is_idtoken = False
    with contextlib.suppress(ValueError, AttributeError):
        is_idtoken = (
            json.loads(base64.urlsafe_b64decode(token.partition(".")[0] + "==")).get("alg") == "HS256"
        )
    os.mkdir(tokens := f"{folder}/tokens", 0o700)
    with open(os.open(f"{tokens}/token", os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
        file.write(f"{token}\n")
    knobs = {
        "SEC_CLIENT_AUTHENTICATION_METHODS": "IDTOKENS" if is_idtoken else "SCITOKENS",
        "SEC_TOKEN_DIRECTORY": tokens,
        "SCITOKENS_FILE": f"{tokens}/token",
        # Or, as root, it would answer a refusal of the token by signing one of its own.
        **dict.fromkeys(
            ("SEC_PASSWORD_DIRECTORY", "SEC_PASSWORD_FILE", "SEC_TOKEN_POOL_SIGNING_KEY_FILE"),
            f"{folder}/none",
        ),
    }
    os.environ.update({f"_CONDOR_{knob}": value for knob, value in knobs.items()})


def _carry_out(order: dict[str, Any], folder: str) -> dict[str, Any]:
    os.environ["_CONDOR_SUBMIT_FACTORY_JOBS_BY_DEFAULT"] = "false"
    if not any(os.path.exists(os.path.expanduser(path)) for path in _USUAL_CONFIGURATIONS):
        os.environ.setdefault("CONDOR_CONFIG", "ONLY_ENV")
    if order["proxy"]:
        os.environ.update(X509_USER_PROXY=order["proxy"], _CONDOR_AUTH_SSL_USE_CLIENT_PROXY_ENV_VAR="true")
    try:
        if order["token"]:
            _use_token(order["token"], folder)
    except (OSError, ValueError) as error:
        return {"refused": f"the token cannot be read: {error}", "code": 4}
    target.schedd, target.collector = order["schedd"], order["pool"] or None
    try:
        if (address := schedd_location()["MyAddress"]) != order["address"]:
            return {"moved": address}  # The container has yet to say that it may be dialled.
        return {"result": _CALLS[order["call"]](*order["arguments"])}
    except Refused as refusal:
        return {"refused": str(refusal)}
    except (Unreachable, OSError, library().HTCondorException) as error:
        return (
            {"refused": str(error), "code": 4} if _DENIED.search(str(error)) else {"unreachable": str(error)}
        )


def main() -> None:
    with open(f"{sys.argv[1]}/order") as file:
        order = json.load(file)
    with os.fdopen(os.dup(1), "w") as reply:
        os.dup2(2, 1)  # The library prints.
        json.dump(_carry_out(order, sys.argv[1]), reply)


if __name__ == "__main__":
    main()
