from gridcondor.view._series import POINTS, STEPS, Levels, Series

START = 7200 * 200_000


def test_a_point_has_the_means_over_the_time_that_it_covers():
    series = Series()
    series.note(START + 5, Levels(idle=4, cpus=2))
    series.note(START + 12, Levels(idle=9, cpus=2), completed=3)
    step, points = series.points(START + 20, 3600)
    assert step == 10
    assert [(one.time - START, one.idle, one.cpus, one.completed) for one in points] == [
        (0, 4, 2, 0),
        (10, 8, 2, 3),
    ]
    step, (point,) = series.points(START + 20, 86_400)
    assert (step, point.idle, point.completed) == (240, round((4 * 7 + 9 * 8) / 15, 3), 3)


def test_time_down_is_a_gap_and_what_is_kept_is_bounded():
    series = Series()
    series.note(START, Levels(running=1))
    series.note(START + 10, Levels(running=1))
    again = Series((key, bucket) for key, bucket in series.take_unsaved(START + 10))
    again.note(START + 100, Levels(running=2))
    assert [(one.time - START, one.running) for one in again.points(START + 110, 3600)[1]] == [
        (0, 1),
        (100, 2),
    ]
    again.note(later := START + 10**9, Levels())
    again.note(later - 500, Levels())  # The clock was set back.
    assert len([bucket for _, bucket in again.take_unsaved(later) if bucket]) <= len(STEPS) * (POINTS + 1)
