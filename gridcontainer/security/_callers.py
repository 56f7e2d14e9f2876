import os
import pwd
from dataclasses import dataclass
from enum import Enum

from gridcontainer.soap import SOAP_11, NotAuthorized, SoapVersion


class Level(Enum):
    READ = "read"
    WRITE = "write"
    NEGOTIATOR = "negotiator"
    DAEMON = "daemon"
    ADMINISTRATOR = "administrator"


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    levels: frozenset[Level]
    base_url: str  # The container's address as this caller knows it.
    soap: SoapVersion = SOAP_11  # What it speaks, and so what its consumers are sent.

    def require(self, level: Level) -> None:
        if level not in self.levels:
            raise NotAuthorized(f"{self.name} lacks the {level.value} level")


def account_name() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:  # Images are often run under an id that has no account.
        return f"uid{os.geteuid()}"
