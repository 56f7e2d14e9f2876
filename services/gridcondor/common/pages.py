"""Answering a query for ads: constraint, projection, format and paging."""

import json
from collections.abc import Iterable

from gridcondor.classad import ClassAd, ClassAdSyntaxError, Expr, from_json_object, parse_expr, to_json_object
from gridcondor.messages.common import Ad, AdFormat, AdPage
from gridcondor.messages.matchmaking import QueryAds
from gridcondor.messages.scheduler import QueryHistory, QueryJobs
from gridcontainer.hosting import sliced
from gridcontainer.soap import InvalidRequest

DEFAULT_PAGE = 1000
MAX_PAGE = 10_000
# A page ends early past this, so that it fits in a message however large its ads are.
_PAGE_CHARACTERS = {AdFormat.JSON: 8 * 2**20, AdFormat.ATTRIBUTES: 2 * 2**20}

_encode = json.JSONEncoder(separators=(",", ":")).encode


def parse_constraint(text: str | None) -> Expr | None:
    try:
        return parse_expr(text) if text and text.strip() else None
    except ClassAdSyntaxError as error:
        raise InvalidRequest(f"constraint: {error}") from None


def page_limit(wanted: int | None) -> int:
    if wanted is not None and wanted < 1:
        raise InvalidRequest("limit must be at least 1")
    return min(wanted or DEFAULT_PAGE, MAX_PAGE)


async def page_of(
    query: QueryAds | QueryJobs | QueryHistory,
    candidates: Iterable[tuple[str, ClassAd | None]],
    sequence: int | None = None,
) -> AdPage:
    """Each candidate comes with the cursor that goes on after it. None stands for one to pass over."""
    constraint, limit = parse_constraint(query.constraint), page_limit(query.limit)
    form = query.format or AdFormat.ATTRIBUTES
    texts: list[str] = []
    ads: list[Ad] = []
    room, last, more = _PAGE_CHARACTERS[form], None, False
    async for cursor, ad in sliced(candidates):
        if ad is None or (constraint and not constraint.is_true(ad)):
            continue
        if more := len(texts) == limit or room <= 0:
            break
        projected = to_json_object(ad, query.projections or None)
        texts.append(_encode(projected))
        if form is AdFormat.ATTRIBUTES:
            ads.append(Ad.typed(from_json_object(projected)))
        room, last = room - len(texts[-1]), cursor
    text = f"[{','.join(texts)}]" if form is AdFormat.JSON else None
    return AdPage(tuple(ads), text, last if more else None, sequence)
