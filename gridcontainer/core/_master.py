"""Master: what condor_master does for a machine's daemons, for a container's services."""

import os
import time
from importlib import metadata

from gridcontainer.core._joining import Joining
from gridcontainer.core._tokens import IssuedToken, IssuedTokens
from gridcontainer.home import EXECUTE, MANAGER
from gridcontainer.hosting import Container, Deployment, Operation, Service, operation, service_data
from gridcontainer.messages import core
from gridcontainer.messages.ogsi import Done, NoReferencesAvailable
from gridcontainer.security import Caller, Level
from gridcontainer.soap import CORE, Instant, InvalidRequest

DEFAULT_TOKEN_SECONDS = 30 * 86_400
LONGEST_TOKEN_SECONDS = 3650 * 86_400


def _summary(token: IssuedToken) -> core.TokenSummary:
    return core.TokenSummary(token.id, token.user, tuple(token.levels.split()), token.expires)


class Master(Service):
    interface = CORE["Master"]

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        self._started = time.time()
        self._tokens, self._joining = container.shared(IssuedTokens), container.shared(Joining)

    def only_reads(self, operation: Operation) -> bool:
        name = operation.contract.name
        return name in ("shutdown", "stayUp") or name.startswith("list") or super().only_reads(operation)

    @operation(Level.ADMINISTRATOR)
    async def shutdown(self, request: core.Shutdown, caller: Caller) -> Done:
        self.container.process.shut_down(keep_work=request.keep_work)
        return Done()

    @operation(Level.ADMINISTRATOR)
    async def stay_up(self, request: core.StayUp, caller: Caller) -> Done:
        self.container.process.stay_up()
        return Done()

    @operation(Level.ADMINISTRATOR)
    async def list_deployments(self, request: core.ListDeployments, caller: Caller) -> core.DeploymentList:
        return core.DeploymentList(tuple(map(self._status, self.container.deployments.values())))

    @operation(Level.ADMINISTRATOR)
    async def start_service(self, request: core.StartService, caller: Caller) -> core.ServiceStatus:
        deployment = await self._deployment(request.name)
        await self.container.deployments.start(deployment.name)
        return self._status(deployment)

    @operation(Level.ADMINISTRATOR)
    async def stop_service(self, request: core.StopService, caller: Caller) -> core.ServiceStatus:
        deployment = await self._optional(request.name)
        await self.container.deployments.stop(deployment.name)
        return self._status(deployment)

    @operation(Level.ADMINISTRATOR)
    async def deactivate_service(self, request: core.DeactivateService, caller: Caller) -> core.ServiceStatus:
        if "/" in request.name:
            return await self._move_instance(request.name, core.State.DEACTIVATED)
        deployment = await self._optional(request.name)
        await deployment.deactivate()
        return self._status(deployment)

    @operation(Level.ADMINISTRATOR)
    async def activate_service(self, request: core.ActivateService, caller: Caller) -> core.ServiceStatus:
        if "/" in request.name:
            return await self._move_instance(request.name, core.State.RUNNING)
        deployment = await self._deployment(request.name)
        await self.container.reach(deployment.name)
        return self._status(deployment)

    @operation(Level.ADMINISTRATOR)
    async def reload_configuration(self, request: core.ReloadConfiguration, caller: Caller) -> core.Reloaded:
        return await self.container.process.reload()

    @operation(Level.ADMINISTRATOR)
    async def list_settings(self, request: core.ListSettings, caller: Caller) -> core.SettingList:
        return await self.container.process.list_settings()

    @operation(Level.ADMINISTRATOR)
    async def issue_token(self, request: core.IssueToken, caller: Caller) -> core.NewToken:
        known = {level.value: level for level in Level}
        if unknown := [name for name in request.levels if name not in known]:
            raise InvalidRequest(f"the level {unknown[0]!r} is not one of {', '.join(known)}")
        seconds = DEFAULT_TOKEN_SECONDS if request.lifetime is None else request.lifetime
        if not 0 < seconds <= LONGEST_TOKEN_SECONDS:
            raise InvalidRequest(f"lifetime must be above 0 and at most {LONGEST_TOKEN_SECONDS:,} seconds")
        levels = [known[name] for name in request.levels] or [Level.WRITE]
        issued, token = self._tokens.issue(request.user, levels, time.time() + seconds)
        return core.NewToken(token, _summary(issued))

    @operation(Level.ADMINISTRATOR)
    async def list_tokens(self, request: core.ListTokens, caller: Caller) -> core.TokenList:
        current = (one for one in self._tokens.by_id.values() if one.expires > time.time())
        return core.TokenList(tuple(map(_summary, sorted(current, key=lambda one: (one.user, one.expires)))))

    @operation(Level.ADMINISTRATOR)
    async def revoke_tokens(self, request: core.RevokeTokens, caller: Caller) -> core.TokenList:
        chosen = [one for one in self._tokens.by_id.values() if request.id_or_user in (one.id, one.user)]
        self._tokens.revoke(chosen)
        return core.TokenList(tuple(map(_summary, chosen)))

    @operation(Level.ADMINISTRATOR)
    async def invite_worker(self, request: core.InviteWorker, caller: Caller) -> core.Invitation:
        return await self._joining.invite(core.InviteMember(request.hosts, (EXECUTE,), (), request.lifetime))

    @operation(Level.ADMINISTRATOR)
    async def invite_member(self, request: core.InviteMember, caller: Caller) -> core.Invitation:
        return await self._joining.invite(request)

    @operation(Level.READ)
    async def list_members(self, request: core.ListMembers, caller: Caller) -> core.MemberList:
        peers = self.container.peers
        # A member has links only with heads, so it knows nothing worth telling of the others.
        known = [peers.head._replace(roles=(MANAGER,))] if peers.head else list(peers.members.values())
        known = [peer for peer in known if not peer.is_visitor or peer.key in peers.linked]
        known.sort(key=lambda peer: peer.host)
        return core.MemberList(
            tuple(
                core.Member(
                    one.host,
                    one.roles,
                    one.users,
                    one.key in peers.linked,
                    one.container_id,
                    one.url,
                )
                for one in (*known, *(host for host, _ in peers.hosts.values()))
            )
        )

    @operation(Level.READ)  # All that an invitation grants. Nothing else gets past `join`.
    async def join_pool(self, request: core.JoinPool, caller: Caller) -> core.Admission:
        return await self._joining.join(request, caller)

    @operation(Level.DAEMON)
    async def announce_worker(self, request: core.AnnounceWorker, caller: Caller) -> Done:
        await self._joining.announce(request, caller)
        return Done()

    async def _deployment(self, name: str) -> Deployment:
        await self.container.deploy_for(name)
        deployments = self.container.deployments
        if name in deployments:
            return deployments[name]
        if host := self.container.deployment_of(f"{name}/"):
            raise InvalidRequest(f"{name} is not a service of its own: it runs as part of {host.name}")
        raise InvalidRequest(f"there is no service {name}; this container has {', '.join(deployments)}")

    async def _optional(self, name: str) -> Deployment:
        if name in self.container.process.always_deployed:
            raise InvalidRequest(f"{name} is part of every container, and runs as long as the container does")
        return await self._deployment(name)

    async def _move_instance(self, path: str, state: core.State) -> core.ServiceStatus:
        try:
            instance = await self.container.reach(path)
        except NoReferencesAvailable as error:  # As it is, it would say that the Master is gone.
            raise InvalidRequest(error.description) from None
        move = instance.activate if state is core.State.RUNNING else instance.deactivate
        await self.container.answer(move, instance)
        return core.ServiceStatus(path, state, time.time(), restarts=0)

    def _status(self, deployment: Deployment) -> core.ServiceStatus:
        container, name = self.container, deployment.name
        running = deployment.state is core.State.RUNNING
        hosted = [container.transient[type_name][1] for type_name in container.hosted_by(name)]
        return core.ServiceStatus(
            name,
            deployment.state,
            deployment.since,
            deployment.restarts,
            sum(map(len, hosted)) if running and hosted else None,
            container.persistent[name].instances_in_memory() if running else None,
            deployment.last_error,
            deployment.retry_time,
        )

    @service_data
    def container_id(self, caller: Caller) -> str:
        return self.container.id

    @service_data
    def process_id(self, caller: Caller) -> int:
        return os.getpid()

    @service_data
    def start_time(self, caller: Caller) -> Instant:
        return self._started

    @service_data
    def settings_warnings(self, caller: Caller) -> tuple[str, ...]:
        return tuple(self.container.settings.warnings())

    @service_data
    def version(self, caller: Caller) -> str:
        return metadata.version("gridcontainer")
