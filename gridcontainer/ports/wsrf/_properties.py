"""WS-ResourceProperties: reading and querying."""

from collections.abc import Iterable

from gridcontainer.hosting import Adapter, Service, operation, service_data
from gridcontainer.messages import wsrf_properties as rp
from gridcontainer.messages.ogsi import TargetInvalid
from gridcontainer.ports.ogsi import read_values, written
from gridcontainer.ports.wsrf._document import properties_document
from gridcontainer.queries import Atom, BadQuery, QueryFailed, UnknownDialect, compile_query, dialects
from gridcontainer.security import Caller, Level
from gridcontainer.soap import WSRF_RPW, AnyElement, QName, usual_prefixes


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
            items = await query.select(await properties_document(self.service, caller, query))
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

    @service_data
    def query_expression_dialects(self, caller: Caller) -> tuple[str, ...]:
        return dialects()
