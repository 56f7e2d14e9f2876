"""Calls each operation that a service lists in its `unsupported` service data."""

from lxml import etree

from gridcondor.classad import ClassAd
from gridcondor.messages import claims, remote, workers
from gridcondor.messages.accounting import RecordUsage
from gridcondor.messages.common import CONDOR, Ad, ReadFile
from gridcondor.messages.execution import AssignJob, VacateWithSignal
from gridcondor.messages.matchmaking import RequestAllocation
from gridcontainer.messages import ogsi, wsrf_groups
from gridcontainer.messages.wsa import EndpointReference
from gridcontainer.soap import AnyElement
from tests.container.wire import extension

MEMBER = ogsi.Locator(("gsh://elsewhere/Member",))
REQUESTS = {
    "add": ogsi.Add(MEMBER, extension(Ad())),
    "AddEntry": wsrf_groups.Add(
        EndpointReference.of("urn:member", MEMBER.handles[0]), wsrf_groups.Content(())
    ),
    "remove": ogsi.Remove(extension(ogsi.MatchByLocatorEquivalence((MEMBER,)))),
    "createService": ogsi.CreateService(),
    "requestClaim": claims.RequestClaim("claim", "slot1", ClassAd()),
    "releaseClaim": claims.ReleaseClaim("claim"),
    "notifyMatch": claims.NotifyMatch("claim", "slot1", ClassAd()),
    "preemptClaim": claims.PreemptClaim("slot1", ClassAd(), claims.Preemption.RANK),
    "claimOnDemand": claims.ClaimOnDemand("claim"),
    "drainJobs": claims.DrainJobs(),
    "cancelDrain": claims.CancelDrain(),
    "assignJob": AssignJob("attempt", ClassAd(), "gsh://a/Scheduler", "gsh://a/Startd", "claim"),
    "recordUsage": RecordUsage(0, ()),
    "requestAllocation": RequestAllocation(Ad()),
    "vacateWithSignal": VacateWithSignal(None, "SIGHUP"),
    "readFile": ReadFile("input"),
    "inspectFile": remote.InspectFile(remote.FileCall("stat", "x")),
    "changeFile": remote.ChangeFile(remote.FileCall("unlink", "x")),
    "getJobAttribute": remote.GetJobAttribute("x"),
    "setJobAttributes": remote.SetJobAttributes(ClassAd()),
    "logJobText": remote.LogJobText("x"),
    "storeCheckpoint": remote.StoreCheckpoint(remote.Checkpoint(0, 0, "0" * 64), 0, b""),
    "findCheckpoint": remote.FindCheckpoint(),
    "readCheckpoint": remote.ReadCheckpoint(0, 0),
    "requestWorkers": workers.RequestWorkers(1),
    "dismissWorker": workers.DismissWorker("x"),
    "sendLetter": workers.SendLetter("x", b""),
    "receiveLetters": workers.ReceiveLetters(0),
}


def assert_refuses_what_it_lists(wire, path, count):
    listed = wire.data(path, CONDOR["unsupported"], str)
    assert len(listed) == count
    for name in listed:
        reply = wire.send(AnyElement.of(REQUESTS[name]).xml, path)
        assert f"the htcondor engine has no {name}" in reply.reason
        assert b"notsupportedfault" in etree.tostring(reply.detail).lower()
