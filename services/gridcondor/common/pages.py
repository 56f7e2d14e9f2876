"""Answering a query for ads: constraint, projection, format and paging."""

import json
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace

from gridcondor.classad import ClassAd, ClassAdSyntaxError, Expr, from_json_object, parse_expr, to_json_object
from gridcondor.messages.accounting import QueryPriorities
from gridcondor.messages.common import Ad, AdFormat, AdPage, compact_json
from gridcondor.messages.matchmaking import QueryAds
from gridcondor.messages.scheduler import QueryHistory, QueryJobs
from gridcontainer.hosting import Port, sliced
from gridcontainer.soap import InvalidRequest

Query = QueryAds | QueryJobs | QueryHistory | QueryPriorities

DEFAULT_PAGE = 1000
MAX_PAGE = 10_000
# A page ends early past this, so that it fits in a message however large its ads are.
_PAGE_CHARACTERS = {AdFormat.JSON: 8 * 2**20, AdFormat.ATTRIBUTES: 2 * 2**20}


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
    query: Query,
    candidates: Iterable[tuple[str, ClassAd | None]],
    sequence: int | None = None,
) -> AdPage:
    """Each candidate comes with the cursor that goes on after it. None stands for one to pass over."""
    constraint, names = parse_constraint(query.constraint), query.projections or None

    def text_of(ad: ClassAd | None) -> str | None:
        wanted = ad is not None and (not constraint or constraint.is_true(ad))
        return compact_json(to_json_object(ad, names)) if ad is not None and wanted else None

    return await page_of_texts(query, ((cursor, text_of(ad)) for cursor, ad in candidates), sequence)


async def unwritten_page(query: Query, candidates: Iterable[ClassAd]) -> AdPage:
    """All the ads themselves, for a call that does not leave the process. They are only to be read."""
    constraint = parse_constraint(query.constraint)
    ads = [Ad(text=ad) async for ad in sliced(candidates) if not constraint or constraint.is_true(ad)]
    return AdPage(tuple(ads))


async def page_of_texts(
    query: Query,
    matches: Iterable[tuple[str, str | None]],
    sequence: int | None = None,
    *,
    more: bool = False,
) -> AdPage:
    """From ads in JSON that have been chosen and projected already. With `more`, others follow these."""
    limit, form = page_limit(query.limit), query.format or AdFormat.ATTRIBUTES
    texts: list[str] = []
    ads: list[Ad] = []
    room, last = _PAGE_CHARACTERS[form], None
    async for cursor, text in sliced(matches):
        if text is not None:
            if len(texts) == limit or room <= 0:
                more = True
                break
            texts.append(text)
            if form is AdFormat.ATTRIBUTES:
                ads.append(Ad.typed(from_json_object(json.loads(text))))
            room -= len(text)
        last = cursor
    joined = f"[{','.join(texts)}]" if form is AdFormat.JSON else None
    return AdPage(tuple(ads), joined, last if more else None, sequence)


def numbers_in_cursor(cursor: str | None, length: int) -> tuple[int, ...]:
    parts = cursor.split(".") if cursor else []
    if len(parts) not in (0, length) or not all(
        part.isascii() and part.isdigit() and len(part) < 19 for part in parts
    ):
        raise InvalidRequest("the cursor is not one that this query gave")
    return tuple(map(int, parts))


async def each_ad(service: Port, query: QueryAds | QueryJobs | QueryHistory) -> AsyncIterator[ClassAd]:
    query = replace(query, format=AdFormat.JSON)
    while True:
        page = await service.call(query)
        async for ad in sliced(page.each()):
            yield ad
        if page.next is None:
            return
        query = replace(query, cursor=page.next)
