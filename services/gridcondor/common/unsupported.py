from gridcondor.messages.common import NotSupported
from gridcontainer.hosting import Service, service_data
from gridcontainer.security import Caller


class EngineService(Service):
    """A service of which an engine may leave some operations out."""

    left_out: tuple[str, ...] = ()

    def not_supported(self, operation: str, reason: str) -> NotSupported:
        assert operation in self.left_out
        return NotSupported(f"the {self.container.engine} engine has no {operation}: {reason}")

    @service_data
    def unsupported(self, caller: Caller) -> tuple[str, ...]:
        return self.left_out
