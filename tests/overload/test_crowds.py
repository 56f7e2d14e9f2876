"""Whatever one client does, the others are served."""

import asyncio
import contextlib
import gzip
import hashlib
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest

from gridcondor.messages.common import AdFormat
from gridcondor.messages.execution import Stream
from gridcondor.messages.scheduler import CheckUploads, QueryJobs, Submit, TailJob, WaitForJob
from gridcontainer.client import _backoff, _connections
from gridcontainer.hosting import Turns, sliced
from gridcontainer.hosting._turns import current_turns
from gridcontainer.soap import Unavailable, read_reply, write_request
from tests.outside import missing
from tests.overload.support import has_news, head_of, is_cut, post, reply_on
from tests.pool import eventually

IDLE = "executable = /bin/true\ntransfer_executable = false\nrequest_cpus = 99\n"
QUERY = write_request(QueryJobs(("999999.0",)))


def one_job(user, more=""):
    return user.client.call("Scheduler", Submit(f"{IDLE}{more}\nqueue")).job_ids[0]


def fill_share_of_calls(site, crowd, user, share):
    """With long polls, which end when the job that is returned is removed."""
    job = one_job(site.home)
    polls = [crowd.open(post(user.token, write_request(WaitForJob(job, 60)))) for _ in range(share)]
    eventually(lambda: crowd.metric("requests") == share + 1)
    return job, polls


def assert_refused_for_now(connection, key):
    reply = reply_on(connection)
    assert (reply.status, reply.headers["Retry-After"], reply.headers["Safe-To-Retry"]) == (500, "1", "true")
    with pytest.raises(Unavailable, match=f"greedy@example.org has a full share of .*overload.{key}"):
        read_reply(reply.read(), QueryJobs)


def test_a_thousand_connections_of_one_user_leave_room_for_another(site, crowd, configure):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 2400:
        missing("the limit on open files is below 2,400")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2400), hard))
    configure("[overload]\nconnections = 1200")
    greedy = site.user("greedy")
    job, polls = fill_share_of_calls(site, crowd, greedy, 450)
    for excess in [crowd.open(post(greedy.token, QUERY)) for _ in range(550)]:
        assert_refused_for_now(excess, "connections")
    ada = site.user("ada")
    ada.condor.finish(ada.condor.submit("executable = /bin/true"))
    assert not any(map(has_news, polls))
    site.pool.cli("rm", job)
    assert {read_reply(reply_on(poll).read(), WaitForJob).state.value for poll in polls} == {"Removed"}
    assert one_job(greedy)


def test_at_the_limit_the_longest_idle_connection_makes_room_and_no_call_is_cut(site, crowd, configure):
    configure("[overload]\nconnections = 32")
    _, polls = fill_share_of_calls(site, crowd, site.user("greedy"), 10)
    silent = [crowd.open() for _ in range(100)]
    assert one_job(site.user("ada"))
    eventually(lambda: all(map(is_cut, silent[:78])))
    assert not any(map(is_cut, polls + silent[-15:]))
    assert crowd.metric("connections") <= 32


def test_our_clients_wait_and_then_do_the_thing_once(site, crowd, configure):
    configure("[overload]\nconnections = 32")
    greedy, data = site.user("greedy"), bytes(3 * 2**20)
    sha256, refusals = hashlib.sha256(data).hexdigest(), 'rejected_requests_total{fault="Overloaded"}'
    (job, _), before = fill_share_of_calls(site, crowd, greedy, 12), crowd.metric(refusals)
    tries = []
    with ThreadPoolExecutor() as threads:
        submitted = threads.submit(one_job, greedy, "+Mark = 7")
        blocks = lambda: tries.append(1) or [data]  # noqa: E731
        uploaded = threads.submit(greedy.client.upload, "Scheduler", sha256, len(data), blocks)
        eventually(lambda: crowd.metric(refusals) > before and tries)
        assert site.home.condor.queue(constraint="Mark == 7") == []
        site.pool.cli("rm", job)
    assert [f"{ad['ClusterId']}.0" for ad in greedy.condor.queue(constraint="Mark == 7")] == [
        submitted.result()
    ]
    assert (uploaded.result(), len(tries) > 1) == (None, True)
    assert greedy.call(CheckUploads((sha256,))).uploads[0].complete


def test_a_client_gives_up_on_a_container_that_stays_busy(site, crowd, configure, monkeypatch):
    configure("[overload]\nconnections = 32")
    fill_share_of_calls(site, crowd, greedy := site.user("greedy"), 12)
    monkeypatch.setattr(_connections, "BUSY_SECONDS", 0.5)
    with pytest.raises(Unavailable, match="the container is busy"):
        one_job(greedy)


def test_waits_are_spread_and_grow_from_what_was_asked():
    waits = [[backoff.next_wait("2") for _ in range(4)] for backoff in map(_backoff.Backoff, [60] * 200)]
    first, last = [one[0] for one in waits], [one[-1] for one in waits]
    assert 2 <= min(first) < 2.5 < 3.5 < max(first) <= 4 < max(last) <= 8
    assert _backoff.Backoff(60).next_wait("61") is None


def test_slow_senders_are_cut_and_quiet_ones_are_not(site, crowd, configure):
    token = site.user("greedy").token
    _, (poll,) = fill_share_of_calls(site, crowd, site.user("ada"), 1)
    reply_on(rested := crowd.open(post(token, QUERY))).read()
    configure("[overload]\npatience = 0.5")
    upload = head_of(token, 10**6, f"PUT /services/Scheduler/files/{'0' * 64}")
    starts = (b"", b"POST /services/Scheduler HTTP/1.1\r\nX: ", head_of(token, 10**6), upload + bytes(5000))
    slow, steady = [crowd.open(start) for start in starts], crowd.open(head_of(token, 10**7) + QUERY)
    sent = len(QUERY)

    def dribble():
        nonlocal sent
        sent += steady.send(b" " * 4096)
        for connection in slow[1:]:
            with contextlib.suppress(OSError):
                connection.send(b"x")
        return all(map(is_cut, slow))

    eventually(dribble)
    assert not any(map(is_cut, (poll, rested, steady)))
    steady.sendall(b" " * (10**7 - sent))
    assert reply_on(steady).status == 200
    eventually(lambda: not list((site.pool.home.path / "spool").glob(f"*{'0' * 64}*")))


def test_declared_and_packed_messages_count_against_their_senders_memory(site, crowd, configure):
    configure("[overload]\nmemory_mib = 32")
    token, large = site.user("greedy").token, QUERY + b" " * 2**21
    begun = [crowd.open(head_of(token, len(large)) + large[:-1]) for _ in range(2)]
    eventually(lambda: crowd.metric("message_bytes") >= 6 * len(large))
    assert_refused_for_now(crowd.open(post(token, large)), "memory_mib")
    packed = post(token, gzip.compress(QUERY + b" " * 2**24)).replace(
        b"\r\n", b"\r\nContent-Encoding: gzip\r\n", 1
    )
    assert_refused_for_now(crowd.open(packed), "memory_mib")
    assert reply_on(crowd.open(post(site.user("ada").token, large))).status == 200
    for connection in begun:
        connection.sendall(large[-1:])
        assert reply_on(connection).status == 200
    assert reply_on(crowd.open(packed)).status == 200  # Alone, it may pass the whole allowance.
    eventually(lambda: crowd.metric("message_bytes") == 0)


def test_replies_that_are_not_read_are_bounded_and_then_dropped(site, crowd, configure):
    configure("[overload]\nmemory_mib = 32")
    site.home.call(Submit(f'{IDLE}+Bulk = "{"x" * 100_000}"\nqueue 80'))
    page = post(site.user("greedy").token, write_request(QueryJobs(format=AdFormat.JSON)))
    deaf = [crowd.open(page, receive_buffer=4096) for _ in range(6)]
    assert sorted(reply_on(connection).status for connection in deaf) == [200] * 2 + [500] * 4
    assert 16e6 < crowd.metric("message_bytes") <= 2**24
    assert len(site.user("ada").condor.queue()) == 80
    before = crowd.dropped("reply_not_read")
    configure("[overload]\npatience = 0.2")
    eventually(lambda: crowd.dropped("reply_not_read") == before + 2 and crowd.metric("message_bytes") == 0)


def test_a_reply_that_is_read_slowly_is_not_cut(site, crowd, configure):
    site.home.call(Submit(f'{IDLE}+Bulk = "{"x" * 100_000}"\nqueue 80'))
    page = post(site.user("ada").token, write_request(QueryJobs(format=AdFormat.JSON)))
    slow, deaf = (crowd.open(page, receive_buffer=4096) for _ in range(2))
    reply, _ = reply_on(slow), reply_on(deaf)
    before, pieces = crowd.dropped("reply_not_read"), []
    configure("[overload]\npatience = 1")
    eventually(lambda: pieces.append(reply.read(8192)) or crowd.dropped("reply_not_read") > before)
    assert len(b"".join([*pieces, reply.read()])) > 8e6


def test_a_long_poll_ends_when_its_client_leaves_and_so_do_the_calls_that_it_made(site, crowd):
    job = site.home.condor.gated(text="error = err")
    tail = post(site.pool.token, write_request(TailJob(job, Stream.STDERR, offset=1000, wait=60)))
    idle, polls = crowd.metric("calls_in_progress"), [crowd.open(tail) for _ in range(20)]
    eventually(lambda: crowd.metric("calls_in_progress") > idle + 50)  # Scheduler, Shadow and Starter.
    for poll in polls[1:]:
        poll.close()
    eventually(lambda: crowd.metric("requests") == 2 and crowd.metric("calls_in_progress") < idle + 10)
    assert not has_news(polls[0])


def test_strangers_together_hold_a_bounded_amount(site, crowd):
    endless = b"GET / HTTP/1.1\r\n" + b"".join(b"H%d: %s\r\n" % (n, b"x" * 8000) for n in range(120))
    strangers = [crowd.open(endless) for _ in range(100)]
    eventually(lambda: sum(not is_cut(one) for one in strangers) == 64 * 2**20 // len(endless))
    assert one_job(site.user("ada"))


def test_a_crowd_of_long_calls_takes_few_slices_from_a_lone_one(monkeypatch):
    monkeypatch.setattr("gridcontainer.hosting._turns._SLICE_SECONDS", -1)
    steps = []

    async def call(turns, name):
        current_turns.set(turns)
        await turns.begin()
        async for _ in sliced(range(20)):
            steps.append(name)

    async def together():
        greedy = Turns()
        crowd = [asyncio.create_task(call(greedy, number)) for number in range(200)]
        await call(Turns(), "ada")
        crowd[150].cancel()
        await asyncio.wait(crowd)

    asyncio.run(together())
    assert len(steps) == 200 * 20
    assert (
        len(steps) - steps[::-1].index("ada") < 20 * 9
    )  # Without turns, all 200 would step between two of hers.
