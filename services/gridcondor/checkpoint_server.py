"""The CheckpointServer keeps jobs' checkpoints in place of their submit side. Private."""

import contextlib
from collections.abc import Iterator
from typing import Any

from gridcondor.checkpoint.shelf import Shelf
from gridcondor.chirp.protocol import PIECE_BYTES
from gridcondor.messages import remote
from gridcontainer import soap
from gridcontainer.authoring import Fault, GridService, ServiceData, requires

from spyne import ByteArray, ComplexModel, Long, Unicode, rpc  # isort: skip

Count = Long(ge=0)
Sha256 = Unicode(pattern="[0-9a-f]{64}")


class CheckpointRefused(Fault):
    pass


class Checkpoint(ComplexModel):  # type: ignore[misc]
    _type_info = (("serial", Count), ("size", Count), ("sha256", Sha256))


class Checkpoints(GridService, namespace="urn:gridcontainer:checkpoint:1", factory="CheckpointServer"):
    """The last two checkpoints of one job. Its Scheduler destroys this when the job leaves the queue."""

    latest = ServiceData(Checkpoint)
    bytesHeld = ServiceData(Count, default=0)

    @requires("daemon")
    @rpc()  # type: ignore[untyped-decorator]
    def on_create(self) -> None:
        """For a Shadow. Only its container may then call the instance."""

    @rpc(Count, Count, Sha256, Count, ByteArray, _returns=Count, _throws=CheckpointRefused)  # type: ignore[untyped-decorator]
    def put(self, serial: int, size: int, sha256: str, offset: int, data: list[bytes]) -> int:
        """Takes a piece, and answers the offset to go on from: the size, once it is verified and synced."""
        with self._shelf() as shelf:
            received = shelf.put(remote.Checkpoint(serial, size, sha256), offset, b"".join(data))
        if received >= size:
            self._take_stock()
        return received

    @requires("read")
    @rpc(_returns=Checkpoint.customize(max_occurs="unbounded"), _throws=CheckpointRefused)  # type: ignore[untyped-decorator]
    def listCheckpoints(self) -> list[Any]:
        """The latest first."""
        with self._shelf() as shelf:
            return [
                Checkpoint(serial=one.serial, size=one.size, sha256=one.sha256) for one in shelf.checkpoints()
            ]

    @requires("read")
    @rpc(Count, Count, _returns=ByteArray, _throws=CheckpointRefused)  # type: ignore[untyped-decorator]
    def read(self, serial: int, offset: int) -> list[bytes]:
        """Up to 1 MiB of a checkpoint."""
        with self._shelf() as shelf:
            return [shelf.read(serial, offset, PIECE_BYTES).data]

    @rpc(Count, _throws=CheckpointRefused)  # type: ignore[untyped-decorator]
    def discard(self, serial: int) -> None:
        """Drops a checkpoint that was found torn."""
        with self._shelf() as shelf:
            shelf.discard(serial)
        self._take_stock()

    def _take_stock(self) -> None:
        held = self.listCheckpoints()
        self.latest, self.bytesHeld = next(iter(held), None), sum(one.size for one in held)

    @contextlib.contextmanager
    def _shelf(self) -> Iterator[Shelf]:
        try:
            yield Shelf(self.data_folder)
        except (OSError, soap.Fault) as error:
            raise CheckpointRefused(getattr(error, "strerror", None) or str(error)) from None
