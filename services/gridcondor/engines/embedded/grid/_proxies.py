"""Where a grid job's proxy comes from: a delegated credential or, as in Condor-G, its owner's file."""

import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from gridcondor.classad import ClassAd
from gridcondor.common.grid import PROXY_ATTRIBUTE
from gridcondor.jobmanagers import Resource
from gridcondor.starter import CREDENTIAL_ATTRIBUTE, JobProxy, NoProxy, read_credential
from gridcondor.transfer import WorkerFailed, submit_path
from gridcontainer.soap import Unavailable

if TYPE_CHECKING:
    from gridcontainer.security import pki

Write = Callable[[bytes], Awaitable[object]]


def proxy_for(resource: Resource, job: ClassAd, write: Write) -> JobProxy | None:
    if CREDENTIAL_ATTRIBUTE in job:
        return JobProxy(resource.setup.container, job, write)
    return _FromFile(resource, job, write) if job.get_str(PROXY_ATTRIBUTE) else None


class _FromFile(JobProxy):
    def __init__(self, resource: Resource, job: ClassAd, write: Write) -> None:
        super().__init__(resource.setup.container, job, write)
        self._resource, self._path = resource, submit_path(job, job.get_str(PROXY_ATTRIBUTE))

    async def _obtain(self) -> "pki.Credential":
        from gridcontainer.security import pki

        try:
            content = await self._resource.as_user(read_credential, self._path)
            if isinstance(content, str):
                raise pki.BadCredential(content)
            proxy = pki.Credential.from_pem(content)
            if not pki.is_proxy(proxy.certificate):  # A long-lived key must not travel with a job.
                raise pki.BadCredential("it is not a proxy; `gridcontainer cert proxy` makes one")
            if pki.expiry(proxy.chain) <= time.time():
                raise pki.BadCredential("it has expired")
        except WorkerFailed as error:
            raise Unavailable(str(error)) from None
        except pki.BadCredential as error:
            # While the last one is good, its owner may be just replacing the file.
            problem = Unavailable if self._expires > time.time() else NoProxy
            raise problem(f"the proxy {self._path} cannot be used: {error}") from None
        return proxy
