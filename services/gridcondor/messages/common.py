"""Ads, files and faults that several services exchange.

A ClassAd in a message is shared, not copied, when the call is direct: neither side may change it.
"""

import hashlib
import json
from collections.abc import Iterator
from enum import Enum, IntEnum
from typing import TYPE_CHECKING, Annotated, TypeAlias

from gridcondor.classad import (
    ClassAd,
    Expr,
    Value,
    from_json_object,
    is_attribute_name,
    parse_ads,
    parse_value,
    unparse,
)
from gridcondor.classad.json_text import compact_json as compact_json
from gridcondor.classad.json_text import to_json_text
from gridcondor.classad.series import Series, parse_json_array, to_json_array
from gridcondor.messages.file_names import FileName
from gridcontainer.soap import (
    Fault,
    InvalidRequest,
    Namespace,
    NotFound,
    Request,
    Scalar,
    is_xml_text,
    message,
)
from gridinput.limits import already_accepted, is_reading_again, spend

CONDOR = Namespace("condor", "urn:gridcontainer:condor:1")

CHUNK_BYTES = 4 * 2**20  # The most that one readFile returns.

SUSPENDED_STATUS = 7  # A JobStatus that counts as running.
# False in a job that max_materialize or max_idle keeps waiting. Only a query that mentions it lists those.
MATERIALIZED = "Materialized"
# What a Shadow adds to an outcome's update.
CLAIM_REFUSED = "ClaimRefused"
OUTCOME_UNKNOWN = "OutcomeUnknown"  # The job may have run, even if no start was reported.


class JobStatus(IntEnum):
    IDLE = 1
    RUNNING = 2
    REMOVED = 3
    COMPLETED = 4
    HELD = 5

    @classmethod
    def _missing_(cls, value: object) -> "JobStatus":
        """HTCondor has more: 6 is sending output, 7 is suspended, and later ones come before a start."""
        return cls.RUNNING if value in (6, 7) else cls.IDLE


class HoldCode(IntEnum):
    """HTCondor's values of HoldReasonCode."""

    UNSPECIFIED = 0
    USER_REQUEST = 1
    JOB_POLICY = 3
    CORRUPTED_CREDENTIAL = 4
    FAILED_TO_CREATE_PROCESS = 6
    UNABLE_TO_OPEN_OUTPUT = 7
    UNABLE_TO_OPEN_INPUT = 8
    TRANSFER_OUTPUT = 12
    TRANSFER_INPUT = 13
    INITIAL_FOLDER = 14
    SUBMITTED_ON_HOLD = 15
    MISSED_DEFERRAL = 20
    STARTD_HELD_JOB = 21
    UNABLE_TO_WRITE_LOG = 22
    INVALID_CRON = 25
    SYSTEM_POLICY = 26
    OUT_OF_RESOURCES = 34
    JOB_DURATION = 46
    EXECUTE_DURATION = 47


def job_id_of(job: ClassAd) -> str:
    """Empty for an ad that is in no queue."""
    cluster, proc = job.get_int("ClusterId", -1), job.get_int("ProcId", -1)
    return f"{cluster}.{proc}" if cluster >= 0 and proc >= 0 else ""


ad_to_text = to_json_text


def _spend_on_markup(text: str) -> None:
    spend(sum(map(text.count, "\n,[{<\\")))  # What the expression parser may never see.


def _ad_from_text(text: str) -> ClassAd:
    _spend_on_markup(text)
    ads = parse_ads(text)
    if len(ads) > 1:
        raise ValueError(f"expected one ClassAd, not {len(ads)}")
    return ads[0] if ads else ClassAd()


AdText: TypeAlias = Annotated[ClassAd, Scalar(_ad_from_text, ad_to_text)]


class AttributeType(Enum):
    STRING = "string"
    INTEGER = "integer"
    REAL = "real"
    BOOLEAN = "boolean"
    EXPRESSION = "expression"


_TYPE_OF = {int: AttributeType.INTEGER, float: AttributeType.REAL, bool: AttributeType.BOOLEAN}


@message(CONDOR, "attribute")
class AdAttribute:
    name: str
    value: str
    type: AttributeType | None = None

    def __post_init__(self) -> None:
        if self.type not in (None, AttributeType.STRING):
            spend(len(self.value) // 2)  # It is parsed later, when the message's budget has closed.

    @staticmethod
    def of(name: str, value: Value | Expr) -> "AdAttribute":
        if isinstance(value, str) and is_xml_text(value):
            return AdAttribute(name, value, AttributeType.STRING)
        text = unparse(value)
        if not is_xml_text(text):
            text = "".join(c if is_xml_text(c) or c > "\x7f" else f"\\{ord(c):03o}" for c in text)
        kind = _TYPE_OF.get(type(value)) if "(" not in text else None  # real("INF") is a call.
        return AdAttribute(name, text, kind or AttributeType.EXPRESSION)

    def parsed(self) -> Value | Expr:
        # An ad that came as text may have any name, in quotes, which must not spoil the page that it is on.
        if not is_attribute_name(self.name) and not is_reading_again():
            raise InvalidRequest(f"{self.name!r} is not an attribute name")
        if self.type in (None, AttributeType.STRING):
            return self.value
        try:
            value = parse_value(self.value)
        except ValueError as error:
            raise InvalidRequest(f"attribute {self.name}: {error}") from None
        if self.type is AttributeType.REAL and type(value) is int:
            return float(value)
        if self.type not in (AttributeType.EXPRESSION, _TYPE_OF.get(type(value))):
            raise InvalidRequest(f"attribute {self.name}: {self.value!r} is not of the type given")
        return value


@message(CONDOR, "classAd")
class Ad:
    """An ad as typed attributes, which suit generated stubs, or as text, which is quicker; or both."""

    attributes: tuple[AdAttribute, ...] = ()
    text: AdText | None = None

    @staticmethod
    def typed(ad: ClassAd) -> "Ad":
        return Ad(tuple(AdAttribute.of(name, value) for name, value in ad.items()))

    def parsed(self) -> ClassAd:
        ad = ClassAd() if self.text is None else self.text.copy()
        for attribute in self.attributes:
            ad[attribute.name] = attribute.parsed()
        return ad


def _ads_from_text(text: str) -> ClassAd | list[Series]:
    if not text.startswith("[{"):
        return _ad_from_text(text)
    _spend_on_markup(text)
    ads = parse_json_array(text)
    return ads[0].first if sum(map(len, ads)) == 1 else ads


def _ads_to_text(ads: ClassAd | list[Series]) -> str:
    return ad_to_text(ads) if isinstance(ads, ClassAd) else to_json_array(ads)


@message(CONDOR)
class Ads:
    """An `Ad` where its text may also be a JSON array of several, which spares each its own markup."""

    attributes: tuple[AdAttribute, ...] = ()
    text: Annotated[ClassAd | list[Series] | None, Scalar(_ads_from_text, _ads_to_text)] = None


def series_in(given: Ads | Ad) -> list[Series]:
    if not isinstance(given.text, list):
        return [Series(Ad(given.attributes, given.text).parsed())]
    if given.attributes:
        raise InvalidRequest("attributes cannot go with a text that holds several ads")
    return given.text


class AdFormat(Enum):
    ATTRIBUTES = "attributes"
    JSON = "json"


@message(CONDOR)
class AdPage:
    ads: tuple[Ad, ...] = ()
    json: str | None = None
    next: str | None = None
    sequence: int | None = None

    def parsed(self) -> list[ClassAd]:
        return list(self.each())

    def each(self) -> Iterator[ClassAd]:
        yield from map(from_json_object, json.loads(self.json or "[]"))
        for ad in self.ads:
            if (parsed := ad.text) is None or ad.attributes:
                with already_accepted():
                    parsed = ad.parsed()
            yield parsed


@message(CONDOR, "file")
class FileInfo:
    """A file or folder. Its content is `data` when small, and is otherwise read or uploaded apart."""

    name: FileName
    size: int | None = None
    sha256: str | None = None
    executable: bool = False
    directory: bool = False
    data: bytes | None = None


@message(CONDOR)
class Chunk:
    data: bytes
    offset: int
    size: int
    sha256: str  # Of `data`. One from `chunk_of` has it worked out only when asked, as it is to be sent.

    if not TYPE_CHECKING:  # Which would then allow any name.

        def __getattr__(self, name):
            if name != "sha256":
                raise AttributeError(name)
            return hashlib.sha256(self.data).hexdigest()


@message(CONDOR)
class ReadFile(Request[Chunk]):
    name: FileName
    offset: int = 0
    length: int | None = None


class _SenderFault(Fault):
    blames_sender = True


class UnknownJob(NotFound, namespace=CONDOR):
    pass


class UnknownFile(NotFound, namespace=CONDOR):
    pass


class UnknownTransaction(_SenderFault, namespace=CONDOR):
    pass


class WrongState(_SenderFault, namespace=CONDOR):
    pass


class InvalidJob(_SenderFault, namespace=CONDOR):
    pass


class ChecksumMismatch(_SenderFault, namespace=CONDOR):
    pass


class ClaimRefused(Fault, namespace=CONDOR):
    pass


class NotSupported(_SenderFault, namespace=CONDOR):
    """This engine cannot do it. The service data `unsupported` lists all such things."""
