from gridcondor.messages.common import HoldCode


class Unreachable(Exception):
    """The system cannot be asked just now, or did not answer. The call is repeated later.

    The fault `Unavailable` counts as this.
    """


class Refused(Exception):
    """Asking again would not help. The attempt is cancelled, and the job held with this reason.

    Any other exception counts as this, except from `poll` and `wait`, whose failures never end a job.
    """

    def __init__(self, reason: str, code: int = HoldCode.UNSPECIFIED, subcode: int = 0) -> None:
        super().__init__(reason)
        self.code, self.subcode = int(code), subcode
