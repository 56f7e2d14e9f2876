"""BirdBath through stock zeep. Every reply is checked against the served schema."""

import zeep
from zeep import xsd

from tests.container.wire import schema
from tests.pool import eventually

IDLE, RUNNING, REMOVED, COMPLETED, HELD = "12345"
NEVER = 'TARGET.Name == "no such slot"'


class _Validating(zeep.Plugin):
    def ingress(self, envelope, http_headers, operation):
        if (payload := envelope.find("{*}Body")[0]).tag.startswith("{urn:condor}"):
            schema().assertValid(payload)
        return envelope, http_headers


def connect(url, token, daemon):
    transport = zeep.Transport()
    transport.session.trust_env, transport.session.auth = False, ("anyone", token)
    settings = zeep.Settings(xml_huge_tree=True)
    wsdl = f"{url}/birdbath/{daemon}?wsdl"
    return zeep.Client(wsdl, transport=transport, settings=settings, plugins=[_Validating()]).service


def status(reply):
    return getattr(reply, "status", reply)


def code(reply):
    return status(reply).code


def ok(reply):
    assert code(reply) == "SUCCESS", status(reply)
    return reply


def refused(reply, expected="FAIL"):
    """The message."""
    assert code(reply) == expected, status(reply)
    return status(reply).message


def items(array):
    """zeep makes None of an empty element."""
    return array.item if array else []


def values(ad):
    return {attr.name: attr.value for attr in ad.item}


def expression(text):
    return "EXPRESSION-ATTR", text


def struct(**attributes):
    """A value is a string, or a type and a text."""
    typed = {name: ("STRING-ATTR", one) if isinstance(one, str) else one for name, one in attributes.items()}
    return {"item": [{"name": name, "type": kind, "value": text} for name, (kind, text) in typed.items()]}


class Schedd:
    """The operations themselves, and the usual runs of them. A job is the pair of its ids."""

    def __init__(self, url, token):
        self._service = connect(url, token, "schedd")

    def __getattr__(self, name):
        return self._service[name]

    def begin(self, duration=60):
        return ok(self.beginTransaction(duration)).transaction

    def new_job(self, transaction, cluster=None):
        cluster = cluster or ok(self.newCluster(transaction)).integer
        return cluster, ok(self.newJob(transaction, cluster)).integer

    def send(self, transaction, job, name, data):
        ok(self.declareFile(transaction, *job, name, len(data), "NOHASH"))
        ok(self.sendFile(transaction, *job, name, 0, data))

    def template(self, job, cmd="/bin/true", args="", requirements=None, **more):
        ad = ok(self.createJobTemplate(*job, None, "VANILLA", cmd, args, requirements)).classAd
        return {"item": ad.item + struct(**more)["item"]}

    def add(self, transaction, cluster=None, *, files=None, **template):
        job = self.new_job(transaction, cluster)
        for name, data in (files or {}).items():
            self.send(transaction, job, name, data)
        ok(self.submit(transaction, *job, self.template(job, **template)))
        return job

    def queue(self, **options):
        job = self.add(transaction := self.begin(), **options)
        ok(self.commitTransaction(transaction))
        return job

    def hold(self, job, transaction=xsd.Nil, reason=None):
        return self.holdJob(transaction, *job, reason, False, False, False)

    def release(self, job, transaction=xsd.Nil):
        return self.releaseJob(transaction, *job, None, False, False)

    def remove(self, job, transaction=xsd.Nil):
        return self.removeJob(transaction, *job, None, False)

    def ad(self, job, transaction=None):
        return values(ok(self.getJobAd(transaction, *job)).classAd)

    def state(self, job, transaction=None):
        """Its JobStatus, or None if it is unknown."""
        reply = self.getJobAd(transaction, *job)
        return None if code(reply) == "UNKNOWNJOB" else values(ok(reply).classAd)["JobStatus"]

    def procs(self, cluster, constraint="true", transaction=None):
        ads = ok(self.getJobAds(transaction, f"ClusterId == {cluster} && ({constraint})")).classAdArray
        return [int(values(ad)["ProcId"]) for ad in items(ads)]

    def finish(self, job):
        eventually(lambda: self.state(job) not in (IDLE, RUNNING), timeout=90)
        ad = self.ad(job)
        assert (ad["JobStatus"], ad.get("ExitCode")) == (COMPLETED, "0"), ad
        return ad

    def listing(self, job, transaction=None):
        return {file.name: file.size for file in items(ok(self.listSpool(transaction, *job)).info)}

    def read(self, job, name):
        return ok(self.getFile(None, *job, name, 0, self.listing(job)[name])).data or b""
