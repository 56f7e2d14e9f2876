import asyncio

from gridcontainer.hosting import Pulse


def test_a_condition_that_comes_true_as_the_time_runs_out_counts():
    async def scenario():
        pulse, changes = Pulse(), []
        assert not await pulse.until(lambda: changes, 0)
        waiting = asyncio.create_task(pulse.until(lambda: changes, 0))
        await asyncio.sleep(0)
        changes.append("one")
        pulse.fire()
        return await waiting

    assert asyncio.run(scenario())
