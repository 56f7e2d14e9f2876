import contextlib
import hashlib
import os
import time
from functools import partial
from types import SimpleNamespace

import psutil
import pytest

from gridcondor.messages import birdbath
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import Ad, FileInfo
from gridcondor.messages.workflows import StartDag
from gridcontainer import ServiceFault, connect
from gridcontainer.client import Client
from gridcontainer.hosting import QuotaSettings, Store
from gridcontainer.hosting._ownership import Ownership
from gridcontainer.messages import ogsi
from gridcontainer.security import Caller, account_name
from gridcontainer.server._admission import OverloadSettings
from gridcontainer.settings import Settings, SettingsError
from gridcontainer.soap import AnyElement, Fault, LimitExceeded, write_request
from tests.birdbath.support import Schedd, ok, refused
from tests.overload.support import granted_at_once, head_of, reply_on
from tests.pool import ROOT

IDLE = "executable = /bin/true\ntransfer_executable = false\nrequest_cpus = 99\n"


def queue(user, count, service="Scheduler", **options):
    return user.call(messages.Submit(f"{IDLE}queue {count}", **options), service).job_ids


def upload(user, size):
    data = os.urandom(size)
    user.client.upload("Scheduler", sha256 := hashlib.sha256(data).hexdigest(), size, lambda: [data])
    return sha256


def is_kept(user, sha256):
    return user.call(messages.CheckUploads((sha256,))).uploads[0].complete


def test_jobs_count_while_they_are_queued_or_staged(site, configure):
    configure('[quotas]\njobs = 5\n[quotas.users."big@*"]\nJobs = 7')
    ada = site.user("ada")
    first = queue(ada, 3, submission_id="once")
    begun = ada.call(messages.BeginTransaction()).transaction_id
    cluster, job = ada.call(messages.NewCluster(begun)).cluster_id, Ad(text=ada.condor.ads_of(IDLE)[0])
    ada.call(messages.AddJobs(begun, cluster, 0, jobs=(job,)))
    with pytest.raises(
        LimitExceeded, match=r"ada@example.org .* limit of 5 jobs for one user \(quotas.jobs\)"
    ):
        queue(ada, 2)
    assert len(ada.condor.queue(own=True)) == 3
    assert queue(ada, 3, submission_id="once") == first
    assert [len(queue(one, count)) for one, count in ((site.user("big"), 7), (site.home, 9))] == [7, 9]
    ada.call(messages.RemoveJobs(first[:1]))
    assert len(queue(ada, 2)) == 2
    assert len(ada.call(messages.CommitTransaction(begun)).job_ids) == 1


def test_a_private_scheduler_is_no_way_round(site, configure):
    configure("[quotas]\njobs = 5")
    ada = site.user("ada")
    with connect("SchedulerFactory", url=site.pool.url, token=ada.token).create() as private:
        name = private.url.partition("/services/")[2]
        jobs = queue(ada, 4, name)
        with pytest.raises(LimitExceeded, match=r"quotas\.jobs"):
            queue(ada, 2)
        ada.call(messages.RemoveJobs(jobs), name)
    assert len(queue(ada, 5)) == 5


def test_subscriptions_and_instances_have_a_quota_each(site, configure):
    configure("[quotas]\nsubscriptions = 2\ninstances = 1")
    factory = connect("PullPointFactory", url=site.pool.url, token=site.user("bob").token)
    point = factory.create()
    with pytest.raises(ServiceFault, match=r"limit of 1 instances of PullPoint .*quotas.instances"):
        factory.create()
    with point.subscribe(), point.subscribe(), pytest.raises(ServiceFault, match=r"quotas\.subscriptions"):
        point.subscribe()
    point.subscribe().close()


@pytest.mark.parametrize(
    ("limit", "shares"), [(20_000, [10_000, 5000, 2500]), (3000, [2000, 1000, 0]), (1, [1, 0, 0])]
)
def test_by_default_nobody_has_more_instances_than_are_left_for_the_others_or_2000(tmp_path, limit, shares):
    (config := tmp_path / "config.toml").touch()
    store, made = Store(tmp_path / "store.sqlite"), []
    ownership = Ownership(SimpleNamespace(store=store, settings=Settings(config)))
    for name in "ada", "bob", "eve":
        with contextlib.suppress(LimitExceeded):
            while free := limit - len(made):
                ownership.check_room(Caller(name, frozenset(), ""), "Counter", free=free)
                ownership.set(f"Counter/{len(made)}", name, durable=False)
                made.append(name)
    store.close_now()
    assert [made.count(name) for name in ("ada", "bob", "eve")] == shares


def test_requests_at_once_get_no_more_instances_than_one_after_another(pool):
    pool.configure(f'[accounts]\nshared = "{account_name()}"\n[quotas]\ninstances = 2')
    pool.up("--service", f"{ROOT}/examples/counter/counter.py:Counter")
    token = pool.user("ada@example.org")
    dag = FileInfo("a.dag", data=f"JOB a {{\n{IDLE}}}\n".encode())
    with contextlib.closing(Client(url=pool.url, token=token)) as client:
        for factory, parameters in [
            ("CounterFactory", None),
            ("SchedulerFactory", None),
            ("DAGManFactory", ogsi.Extensibility(AnyElement.of(StartDag("a.dag", files=(dag,))))),
        ]:
            request = ogsi.CreateService(creation_parameters=parameters)
            create = partial(client.call, factory, request)
            assert (factory, granted_at_once(8, lambda _, create=create: create(), "instances")) == (
                factory,
                2,
            )


def test_requests_at_once_get_no_more_of_the_spool(site, configure):
    configure("[quotas]\nspool_mib = 1")
    user = site.user("lee")

    def submit(_):
        files = tuple(FileInfo(f"in{number}", data=os.urandom(2**11)) for number in range(200))
        user.client.call("Scheduler", messages.Submit(f"{IDLE}queue", files=files))

    assert granted_at_once(4, submit, "spool_mib") == 2


def test_files_that_are_declared_at_once_get_no_more_of_the_spool(site, crowd, configure):
    configure("[quotas]\nspool_mib = 1")
    token, requests = site.user("max").token, []
    schedd = Schedd(site.pool.url, token)
    for begun in [schedd.begin() for _ in range(8)]:
        job = birdbath.Transaction(begun.id), *schedd.new_job(begun)
        body = write_request(birdbath.DeclareFile(*job, "a", 600_000, birdbath.HashType.NONE, None))
        requests.append(head_of(token, len(body), "POST /birdbath/schedd") + body)
    connections = [crowd.open(request[:-1]) for request in requests]
    (container := psutil.Process(site.pool.home.address().pid)).suspend()  # So that all end in one round.
    for connection, request in zip(connections, requests, strict=True):
        connection.send(request[-1:])
    container.resume()
    assert sum(b"quotas.spool_mib" in reply_on(one).read() for one in connections) == 7


def test_every_way_into_the_spool_counts(site, configure):
    configure("[quotas]\nspool_mib = 3")
    eve, data = site.user("eve"), os.urandom(2**21)
    kept, sha256 = upload(eve, 2**21), hashlib.sha256(data).hexdigest()
    past = r"limit of 3 MiB of files in the spool for one user \(quotas.spool_mib\)"
    for attempt in (
        lambda: upload(eve, 2**21),
        lambda: eve.call(messages.UploadChunk(sha256=sha256, size=len(data), offset=0, data=data[:10])),
        lambda: queue(eve, 1, files=(FileInfo("in", data=data),)),
    ):
        with pytest.raises(Fault, match=past):
            attempt()
    schedd = Schedd(site.pool.url, eve.token)
    job = schedd.add(transaction := schedd.begin())
    ok(schedd.declareFile(transaction, *job, "a", 2**19 + 1, "NOHASH", None))
    assert "quotas.spool_mib" in refused(schedd.declareFile(transaction, *job, "b", 2**19, "NOHASH", None))
    assert is_kept(eve, kept)
    assert upload(eve, 2**20)
    assert upload(site.user("bob"), 2**21)


def test_at_the_quota_only_old_content_that_no_job_holds_makes_room(site, configure):
    configure("[quotas]\nspool_mib = 3")
    kim = site.user("kim")
    held, spare = upload(kim, 2**20), upload(kim, 2**20)
    queue(kim, 1, files=(FileInfo("in", sha256=held),))
    writes = (
        IDLE.replace("true\n", "head\n", 1).replace("99", "1")
        + "arguments = -c 4000000 /dev/zero\noutput = o\nqueue"
    )
    kim.condor.finish(job := kim.call(messages.Submit(writes)).job_ids[0])  # An output is never refused.
    for path in (site.pool.home.path / "spool").iterdir():
        os.utime(path, (time.time() - 4000,) * 2)
    assert upload(kim, 2**21)
    assert (is_kept(kim, held), is_kept(kim, spare)) == (True, False)
    assert sum(map(len, kim.client.download("Scheduler", f"{job}/o"))) == 4_000_000


def test_by_default_a_user_may_not_fill_most_of_the_disk(site):
    room = os.statvfs(site.pool.home.path)
    chunk = messages.UploadChunk(
        sha256="1" * 64, size=room.f_bavail * room.f_frsize * 2 // 3, offset=0, data=b"x"
    )
    with pytest.raises(
        LimitExceeded,
        match=r"in the spool than are left for the others .*quotas.spool_mib|past the limit of 1,099",
    ):
        site.user("ada").call(chunk)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[quotas]\njobs = -1", r"2: quotas.jobs: cannot be negative"),
        ("[quotas.users.ada]\n\njob = 1", r"3: quotas.users.ada.job: .*did you mean jobs\?"),
        ("[overload]\nconnections = 15", r"2: overload.connections: must be from 16 to \d+"),
        ("[overload]\nconnections = 99999", r"2: overload.connections: must be from 16 to \d+"),
        ("[overload]\nmemory_mib = 15", r"2: overload.memory_mib: must be at least 16"),
        ("[overload]\npatience = 0", r"2: overload.patience: must be from 0.1"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, cause):
    (path := tmp_path / "config.toml").write_text(text)
    table = ("quotas", QuotaSettings) if "quotas" in text else ("overload", OverloadSettings)
    with pytest.raises(SettingsError, match=cause):
        Settings(path).table(*table)
