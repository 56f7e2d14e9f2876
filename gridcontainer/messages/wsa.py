"""WS-Addressing's endpoint reference (`wsdl/ws-addr.xsd`), WSRF's counterpart of a locator."""

from gridcontainer.soap import OGSI, WSA, AnyElement, message

ANONYMOUS = f"{WSA.uri}/anonymous"
NONE = f"{WSA.uri}/none"


@message(WSA)
class Elements:
    values: tuple[AnyElement, ...] = ()


@message(WSA)
class EndpointReference:
    address: str
    reference_parameters: Elements | None = None
    metadata: Elements | None = None
    extensions: tuple[AnyElement, ...] = ()

    @staticmethod
    def of(address: str, handle: str, *more_metadata: AnyElement) -> "EndpointReference":
        """The address alone reaches the instance. Its handle outlasts the address."""
        return EndpointReference(
            address, metadata=Elements((AnyElement.of(handle, OGSI["handle"]), *more_metadata))
        )

    @property
    def handles(self) -> tuple[str, ...]:
        metadata = self.metadata.values if self.metadata else ()
        return tuple(item.decode(str).strip() for item in metadata if item.name == OGSI["handle"])
