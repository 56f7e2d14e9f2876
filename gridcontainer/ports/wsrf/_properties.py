"""WS-ResourceProperties: reading and querying."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import TypeVar, cast

from gridcontainer.events import written
from gridcontainer.hosting import Adapter, Service, operation, service_data
from gridcontainer.messages import wsrf_properties as rp
from gridcontainer.messages.ogsi import TargetInvalid
from gridcontainer.ports.ogsi import read_values
from gridcontainer.ports.wsrf._document import outline_of, properties_document
from gridcontainer.queries import Atom, BadQuery, Query, QueryFailed, UnknownDialect, compile_query, dialects
from gridcontainer.security import Caller, Level
from gridcontainer.soap import WSRF_RPW, AnyElement, QName, Request, element_name, usual_prefixes

T = TypeVar("T")

MAX_ASKING_SECONDS = 30


class _CallersPort:
    """A service's other operations, with no more rights than the caller has."""

    def __init__(self, service: Service, caller: Caller) -> None:
        self._service, self._caller = service, caller

    async def call(self, request: Request[T]) -> T:
        found = self._service.container.operation(self._service, element_name(type(request)))
        return cast(T, await found.invoke(self._service, request, self._caller))


class PropertiesPort(Adapter[Service]):
    interfaces = (
        WSRF_RPW["GetResourcePropertyDocument"],
        WSRF_RPW["GetResourceProperty"],
        WSRF_RPW["GetMultipleResourceProperties"],
        WSRF_RPW["QueryResourceProperties"],
    )

    @operation(Level.READ)
    async def get_document(self, request: rp.GetResourcePropertyDocument, caller: Caller) -> rp.Document:
        return rp.Document(await properties_document(self.service, caller))

    @operation(Level.READ)
    async def get_one(self, request: rp.GetResourceProperty, caller: Caller) -> rp.Values:
        return await self._values([request.name], caller)

    @operation(Level.READ)
    async def get_several(self, request: rp.GetMultipleResourceProperties, caller: Caller) -> rp.Values:
        return await self._values(request.names, caller)

    async def _values(self, names: Iterable[QName], caller: Caller) -> rp.Values:
        try:
            return rp.Values(await read_values(self.service, names, caller))
        except TargetInvalid as error:
            raise rp.InvalidResourcePropertyQName(error.description) from None

    @operation(Level.READ)
    async def query(self, request: rp.QueryResourceProperties, caller: Caller) -> rp.QueryResult:
        expression = request.query_expression
        scope = usual_prefixes() | dict(expression.scope)
        try:
            query = compile_query(self.service.container, expression.dialect, expression.text, scope)
            items = await self._select(query, caller)
        except UnknownDialect as error:
            raise rp.UnknownQueryExpressionDialect(str(error)) from None
        except BadQuery as error:
            raise rp.InvalidQueryExpression(str(error)) from None
        except QueryFailed as error:
            raise rp.QueryEvaluationError(str(error)) from None
        elements = [
            AnyElement.of(rp.QueryValue(*item)) if isinstance(item, Atom) else item for item in items
        ] or [AnyElement.of(rp.QueryValue("empty"))]
        text = "".join(item.text for item in items if isinstance(item, Atom))
        return rp.QueryResult(text, await written(elements))

    async def _select(self, query: Query, caller: Caller) -> Sequence[AnyElement | Atom]:
        try:
            async with asyncio.timeout(MAX_ASKING_SECONDS):
                found = await query.ask(_CallersPort(self.service, caller), outline_of(self.service))
        except TimeoutError:
            raise QueryFailed(f"the query was stopped at its limit of {MAX_ASKING_SECONDS} seconds") from None
        if found is not None:
            return found
        return await query.select(await properties_document(self.service, caller, query))

    @service_data
    def query_expression_dialects(self, caller: Caller) -> tuple[str, ...]:
        return dialects()
