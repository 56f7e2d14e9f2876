"""What the runner keeps for a Starter, so that another container process can take the job over."""

import json
from dataclasses import dataclass
from typing import Any

from gridcondor.classad import ClassAd, from_json_object, to_json_object
from gridcondor.starter._sandbox import Sandbox
from gridcontainer.home import HomeError

_FORMAT = 1


@dataclass(frozen=True)
class Note:
    job: ClassAd
    claim: list[Any]
    sandbox: Sandbox
    started: ClassAd
    account: tuple[int, int] | None

    def text(self) -> str:
        job, started = to_json_object(self.job), to_json_object(self.started)
        fields = {"job": job, "claim": self.claim, "sandbox": vars(self.sandbox), "started": started}
        return json.dumps({"format": _FORMAT, "account": self.account, **fields}, separators=(",", ":"))

    @classmethod
    def read(cls, text: str) -> "Note":
        fields = json.loads(text)
        if fields["format"] > _FORMAT:
            raise HomeError("a newer gridcontainer started jobs that are still here; start that one")
        job, started = from_json_object(fields["job"]), from_json_object(fields["started"])
        account = tuple(fields.get("account") or ()) or None
        return cls(job, fields["claim"], Sandbox(**fields["sandbox"]), started, account)
