import asyncio
from types import SimpleNamespace

from gridcondor.common.following import Follower, News, Queued
from gridcondor.messages.common import JobStatus
from gridcondor.messages.scheduler import JobEvent


def test_a_job_whose_end_was_lost_in_a_gap_is_asked_after():
    async def play():
        batches, heard = asyncio.Queue(), asyncio.Queue()

        async def get_events(request):
            return SimpleNamespace(events=[await batches.get()], sequence=request.after + 1)

        async def submit():
            return Queued(7, 2, earlier=False)

        async def ask(queued):
            return [News(0, JobStatus.COMPLETED), News(1, JobStatus.COMPLETED, 3)]

        follower = Follower(
            SimpleNamespace(
                spawn=asyncio.create_task,
                shared=lambda _: SimpleNamespace(last=0),
                handle=str,
                port=lambda _: SimpleNamespace(call=get_events),
            )
        )
        follower._ask = ask
        await follower.follow(submit, lambda _: None, heard.put_nowait)
        batches.put_nowait(JobEvent(1, "7.0", "Terminated", 0, "", exit_code=0))
        batches.put_nowait(JobEvent(2, "0", "Gap", 0, ""))
        return [await heard.get(), await heard.get()], heard.qsize()

    assert asyncio.run(play()) == ([News(0, JobStatus.COMPLETED), News(1, JobStatus.COMPLETED, 3)], 0)
