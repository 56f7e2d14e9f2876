"""From the spool to a folder of the user's."""

from collections.abc import Callable, Sequence

from gridcondor.messages.common import FileInfo, InvalidJob, UnknownFile
from gridcondor.messages.scheduler import ReadUpload
from gridcondor.spool._content import Spool
from gridcondor.transfer import Account, Source, receive
from gridcontainer.hosting import Container, Quota


async def accept(container: Container, user: str, quota: Quota, files: Sequence[FileInfo]) -> list[FileInfo]:
    """Each by the checksum of what is now in the spool. Raises InvalidJob."""
    try:
        return await container.shared(Spool).of(user, quota).take(files)
    except UnknownFile as fault:
        raise InvalidJob(fault.description) from None


async def unpack(
    container: Container, user: str, account: Account, files: Sequence[FileInfo], place: Callable[[str], str]
) -> None:
    """Write files that were accepted, each at the path for its name. Raises InvalidJob."""
    scheduler = container.port(container.handle("Scheduler"))
    checksums = {file.name: file.sha256 or "" for file in files}
    if problem := await receive(
        account,
        [Source(place(file.name), file) for file in files],
        lambda part: scheduler.call(ReadUpload(checksums[part.name], part.offset, part.length, user)),
        durable=True,
    ):
        raise InvalidJob(problem.message)
