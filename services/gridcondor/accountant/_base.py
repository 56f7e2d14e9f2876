import re

from gridcondor.accountant._accounts import MAX_FACTOR
from gridcondor.common.unsupported import EngineService
from gridcondor.messages.accounting import SetPriorityFactor
from gridcondor.messages.common import CONDOR
from gridcontainer.soap import InvalidRequest

_USER = re.compile(r"[\w.+-]{1,255}@[\w.-]{1,255}", re.ASCII)


class BaseAccountant(EngineService):
    interface = CONDOR["Accountant"]


def checked_user(user: str) -> str:
    if not _USER.fullmatch(user):
        raise InvalidRequest(f"user: {user[:100]!r} is not a name such as alice@example.org")
    return user


def checked_factor(request: SetPriorityFactor) -> float:
    if not 1 <= request.factor <= MAX_FACTOR:
        raise InvalidRequest(f"factor must be from 1 to {MAX_FACTOR:g}")
    return request.factor
