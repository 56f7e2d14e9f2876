import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridcontainer.backup._skips import MOST_PER_SECOND, Restore, next_restore
from gridcontainer.home import HomeError


@given(st.lists(st.floats(0, 10**8), min_size=1, max_size=25))
def test_each_restore_of_a_backup_is_past_what_those_before_could_count(pauses):
    now, earlier = 1000.0, [Restore(1000.0, 1000.0, 0)]
    for pause in pauses:
        earlier.append(next_restore(1000.0, now := now + pause, [], earlier))
        step = earlier[-1].skipped - earlier[-2].skipped
        assert step >= min(pause * MOST_PER_SECOND, (1_900_000_000 - earlier[-2].skipped) // 40)
        assert earlier[-1].skipped < 1_900_000_000


def test_restores_that_do_not_know_of_each_other_are_kept_apart_by_the_clock():
    first, second = (next_restore(0, 30 * 86_400 + late, [], []).skipped for late in (0, 60))
    assert abs(second - first) >= 60 * MOST_PER_SECOND


def test_a_clock_that_is_behind_is_refused():
    with pytest.raises(HomeError, match="clock is 10 s behind"):
        next_restore(100, 190, [], [Restore(100, 200, 5)])
