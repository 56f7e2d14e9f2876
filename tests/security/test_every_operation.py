"""Each operation in each deployed WSDL, tried by each kind of caller.

The request is the operation's element with a child that no schema allows. Callers are authorised before their
requests are read, so one who may call hears that the request is invalid, and nothing is ever carried out.
"""

import pytest
from lxml import etree

import gridcontainer
from gridcondor.classad import ClassAd
from gridcondor.messages.common import CONDOR, Ad
from gridcondor.messages.glideins import StartGlideins
from gridcondor.messages.gram import CreateManagedJob, QueryManagedJob
from gridcondor.messages.matchmaking import Advertise, RequestAllocation
from gridcontainer.messages import ogsi
from gridcontainer.soap.contracts import Contracts
from tests.container.wire import envelope, extension
from tests.pool import eventually

READER, USER, OWNER, ADMINISTRATOR = "stranger with read", "stranger with write", "owner", "administrator"
POOL_ROLES = ("negotiator", "daemon")
# The least that each takes. An operation that is not here fails the test, until someone has thought about it.
NEEDS = {
    READER: """findServiceData GetResourceProperty GetMultipleResourceProperties GetResourcePropertyDocument
        QueryResourceProperties GetCurrentMessage findByHandle listServices queryJobs queryHistory waitForJob
        GetEvents listJobFiles readJobFile queryAds waitForAds pullEvents getStatus tail readFile
        joinPool getRequest getVersionString getPlatformString createJobTemplate discoverJobRequirements
        getJobAd getJobAds listSpool getFile queryStartdAds queryScheddAds queryMasterAds querySubmittorAds
        queryLicenseAds queryStorageAds queryAnyAds listMembers listClaims tailJob followJob
        queryPriorities waitForMatch listCheckpoints read
        inspectFile getJobAttribute readCheckpoint queryNodes queryLinks
        searchServices listSubscriptions queryLoad explainJob readOutput
        surveyManagedJobs queryManagedJob readStream""",
    USER: """Subscribe subscribeToServiceData createService createCounter add AddEntry remove CreatePullPoint
        submit beginTransaction extendTransaction newCluster addJobs prepareTransaction commitTransaction
        abortTransaction holdJobs releaseJobs removeJobs vacateJobs editJobs checkUploads uploadChunk
        Renew Unsubscribe PauseSubscription ResumeSubscription Notify deliverNotification GetMessages
        DestroyPullPoint vacate negotiate createCredential refresh newJob declareFile sendFile closeSpool
        holdJob releaseJob removeJob removeCluster requestReschedule advertise invalidateAds
        requestAllocation requestClaim releaseClaim claimOnDemand put discard
        vacateWithSignal importClaim exportClaim startDag stopGlideins
        createManagedJob releaseManagedJob cancelManagedJob startStreaming stopStreaming
        requestWorkers dismissWorker sendLetter receiveLetters beginMaster endMaster""",
    OWNER: """setServiceData requestTerminationAfter requestTerminationBefore destroy SetResourceProperties
        InsertResourceProperties UpdateResourceProperties DeleteResourceProperties PutResourcePropertyDocument
        DestroyResource SetTerminationTime""",
    "negotiator": "getResourceRequests offerMatches notifyMatch preemptClaim recordUsage",
    "daemon": """readUpload reportAttempt reportProgress reportHostedJob reportDemand startJob Collector.add
        Collector.AddEntry Collector.remove announceWorker signProxy insertAd changeFile setJobAttributes
        logJobText storeCheckpoint findCheckpoint
        createCheckpoints CheckpointServer.createService Shadow.requestWorkers
        Shadow.dismissWorker Shadow.sendLetter
        Shadow.receiveLetters""",
    ADMINISTRATOR: """shutdown stayUp listSettings listDeployments startService stopService deactivateService
        activateService reloadConfiguration issueToken listTokens revokeTokens inviteWorker
        assignJob inviteMember setPriorityFactor resetUsage
        drainJobs cancelDrain ShadowFactory.createService""",
}
LEAST = {name: who for who, names in NEEDS.items() for name in names.split()}
ALICES = (
    "Subscription",
    "PullPoint",
    "Counter",
    "Credential",
    "Shadow",
    "Starter",
    "GridShell",
    "Allocation",
    "DAGMan",
    "ManagedJob",
    "FileStream",
    "Glideins",
    "PrivateCollectorEntry",
)  # Hers alone.
PRIVATE = ("PrivateScheduler", "PrivateCollector")  # Even an administrator has only their standard ports.
FOR_SHADOWS = (
    "checkUploads",
    "uploadChunk",
    "requestWorkers",
    "dismissWorker",
    "sendLetter",
    "receiveLetters",
)
DAEMONS = ("Shadow", "Starter", "GridShell", "CollectorEntry")


def allowed(kind, operation, own_operations):
    least = LEAST.get(f"{kind}.{operation}") or LEAST[operation]
    if least in (*POOL_ROLES, ADMINISTRATOR):
        return {least}
    if kind == "Checkpoints":  # The container that made it is its owner.
        return {ADMINISTRATOR}
    if kind in PRIVATE:
        shadows = ["daemon"] if operation in FOR_SHADOWS else []
        return {OWNER, *shadows, *([] if operation in own_operations else [ADMINISTRATOR])}
    if least == OWNER or kind in ALICES:
        owner = {OWNER} if kind in (*ALICES, "RegistryEntry") else set()
        return {ADMINISTRATOR, *owner, *(["daemon"] if kind in DAEMONS else [])}
    return {ADMINISTRATOR, OWNER, USER, "daemon", *([READER, "negotiator"] if least == READER else [])}


@pytest.fixture(scope="module")
def instances(site):
    """An address for every service, and for one instance of every type."""
    alice = site.user("alice")
    job_id = alice.condor.gated("matrix")
    attempt = eventually(lambda: alice.condor.job(job_id).get("ShadowHandle")).rpartition("/")[2]
    entry = alice.call(ogsi.Add(ogsi.Locator(("urn:example:x",)), extension(ogsi.QNames(()))), "Registry")
    slot_entry = site.home.wire.data("Collector", ogsi.OGSI["entry"], ogsi.Entry)[
        0
    ].service_group_entry_locator
    handles = [entry.service_locator.handles[0], slot_entry.handles[0]]
    for factory in "CounterFactory", "DAGManFactory", "Delegation", "SchedulerFactory", "CollectorFactory":
        handles.append(gridcontainer.connect(factory, url=site.pool.url, token=alice.token).create().handle)
    handles.insert(0, site.pool.client.call("CheckpointServer", ogsi.CreateService()).locator.handles[0])
    on_demand = extension(StartGlideins("fork", automatic=True, idle=1))
    handles.insert(0, alice.call(ogsi.CreateService(None, on_demand), "GlideinFactory").locator.handles[0])
    lathe = Ad(text=ClassAd({"MyType": "Lathe", "Name": "hers", "TargetType": "Lathe"}))
    alice.call(Advertise((lathe,)), collector := handles[-1].split("/", 3)[3])
    handles += alice.wire.data(collector, ogsi.OGSI["entry"], ogsi.Entry)[
        0
    ].service_group_entry_locator.handles
    handles.append(alice.call(RequestAllocation(lathe), "Negotiator").handle)
    waiting = CreateManagedJob("&(executable=/bin/true)(stdout=out)(hold_state=StageIn)")
    handles.append(alice.call(waiting, "ManagedJobFactory").handle)
    handles.append(alice.call(QueryManagedJob(), handles[-1].split("/", 3)[3]).parts[0].stdout)
    paths = [f"Shadow/{attempt}", f"Starter/{attempt}", *(handle.split("/", 3)[3] for handle in handles)]
    grid_job = alice.condor.gated("matrix", "universe = grid\ngrid_resource = fork\ngrid_shell = true", False)
    paths.append(eventually(lambda: alice.condor.job(grid_job).get("StarterHandle")).split("/", 3)[3])
    paths += [alice.subscriber.subscribe(to="Scheduler"), alice.subscriber.pull_point()]
    by_type = {path.partition("/")[0]: path for path in paths}
    names = site.home.wire.http("GET", "/services").body.decode().split()
    yield {name: by_type.get(name, name) for name in names if name != "GuestScheduler"}  # Needs another pool.
    alice.condor.let_go("matrix")
    alice.condor.finish(job_id)
    alice.call(ogsi.Destroy(), by_type["ManagedJob"])
    alice.call(ogsi.Destroy(), by_type["Glideins"])
    alice.condor.finish(grid_job)
    alice.subscriber.close()


def operations(wire, name):
    root = wire.http("GET", f"/services/{name}?wsdl").root
    for operation in root.iterfind("{*}portType/{*}operation"):
        message = operation.find("{*}input").get("message").partition(":")[2]
        prefix, local = root.find(f"{{*}}message[@name='{message}']/{{*}}part").get("element").split(":")
        yield (
            operation.get("name"),
            f'<x:{local} xmlns:x="{root.nsmap[prefix]}"><x:nonsense/><x:nonsense/></x:{local}>',
        )


def test_each_operation_admits_only_those_that_it_should(site, instances):
    tokens = {
        "anonymous": None,
        READER: site.user("reader", "read").token,
        USER: site.user("bob").token,
        OWNER: site.user("alice").token,
        ADMINISTRATOR: site.user("admin", "administrator").token,
        **{role: site.user(role, role).token for role in POOL_ROLES},
    }
    wrong, tried = {}, set()
    interfaces = Contracts().interfaces
    own_operations = {
        one.name for name in ("Scheduler", "Collector") for one in interfaces[CONDOR[name]].operations
    }
    for kind, path in instances.items():
        for operation, body in operations(site.home.wire, kind):
            admitted = set()
            for who, token in tokens.items():
                headers = {"Authorization": token and f"Bearer {token}", "Content-Type": "text/xml"}
                reply = site.home.wire.http("POST", f"/services/{path}", envelope(body).encode(), headers)
                # BirdBath tells of both in an ordinary reply.
                answer = etree.tostring(reply.detail if reply.status >= 400 else reply.payload).lower()
                refused = b"notauthorizedfault" in answer or b"<message>permission denied" in answer
                assert refused or b"breaks its schema" in answer, (kind, operation, who, answer)
                admitted |= set() if refused else {who}
            tried |= {operation, f"{kind}.{operation}"}
            if admitted != allowed(kind, operation, own_operations):
                wrong[kind, operation] = admitted
    assert wrong == {}
    assert set(LEAST) <= tried


def test_a_machines_owner_may_see_and_vacate_its_jobs_and_no_more(site, instances):
    owner = site.user("landlord", "owner").wire

    def admitted(kind):
        replies = (
            (name, owner.post(envelope(body), instances[kind])) for name, body in operations(owner, kind)
        )
        return {name for name, reply in replies if "breaks its schema" in reply.reason}

    assert (admitted("Starter"), admitted("Shadow")) == ({"getStatus", "vacate"}, set())
