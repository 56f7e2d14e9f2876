"""An executor's decisions, on a clock of the test's own."""

from gridcondor.workers.plan import MOST_EVICTIONS, Assign, Plan, Quit, Task, Want


def plan_with(tasks, *workers, least=0, most=4):
    plan = Plan(least, most, idle_seconds=10, retries=1)
    plan.waiting.update((Task(b"", lambda: True), None) for _ in range(tasks))
    for name in workers:
        arrive(plan, name)
    return plan


def arrive(plan, name):
    plan.joined(name)
    plan.ready(name, 0)


def test_it_asks_for_no_more_than_it_can_use():
    assert [list(plan_with(tasks).decide(0)) for tasks in (0, 2, 9)] == [[], [Want(2)], [Want(4)]]


def test_spare_workers_time_out_while_one_does_a_trickle_of_tasks():
    plan = plan_with(0, "a", "b", "c", least=1)
    assert (list(plan.decide(0)), plan.next_time(0)) == ([Want(3)], 10)
    for now in (3, 6, 9):
        plan.waiting[task := Task(b"", lambda: True)] = None
        assert list(plan.decide(now)) == [Assign("c", task)]
        assert plan.ready("c", now) is task
    assert list(plan.decide(10)) == [Quit("a"), Quit("b"), Want(1)]
    assert list(plan.decide(99)) == []


def test_a_lost_task_goes_first_and_evictions_have_a_limit_of_their_own():
    plan = plan_with(2)
    first, given_up = next(iter(plan.waiting)), []
    for _ in range(MOST_EVICTIONS + 1):
        arrive(plan, "a")
        assert Assign("a", first) in list(plan.decide(0))
        given_up.append(plan.left("a", "evicted", 0, crashed=False))
    assert given_up == [None] * MOST_EVICTIONS + [first]


def test_one_bad_machine_only_slows_growth():
    plan = plan_with(9, "a")
    list(plan.decide(0))
    for _ in range(3):
        plan.failed("no python", 0)
    assert (plan.broken, list(plan.decide(1)), plan.next_time(1)) == (None, [Want(1)], 8)
    assert list(plan.decide(8)) == [Want(4)]
