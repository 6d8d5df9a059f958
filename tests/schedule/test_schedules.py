import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridgefill.record import NANOSECONDS, Gaps, Record, Stretch
from bridgefill.schedule import Schedule

DAY = 144
SLOTS = np.arange(28 * DAY)
HOUR = SLOTS % DAY / 6
DAYTIME = (HOUR >= 7) & (HOUR < 19)
WEEKDAY = SLOTS // DAY % 7 < 5


def schedule_of(*known, step=600):
    values = np.where(np.array(known).T, 1.0, np.nan)
    times, names = np.arange(len(values)) * step * NANOSECONDS, tuple("abc"[: len(known)])
    stretches = (Stretch(0, len(values), step),)
    return Schedule.of(Record(times, values, names, names, stretches, True))


def missed(known, beside=None, step=600):
    """The slots of one channel's gaps, beside a channel that is read in every row."""
    schedule = schedule_of(known, np.ones_like(known) if beside is None else beside, step=step)
    slots, channels = schedule.gaps(np.isnan(schedule.record.values)).cells
    return slots[channels == 0].tolist()


def at(slots):
    return np.isin(SLOTS, slots)


def between(start, stop):
    return at(range(start, stop))


@given(st.integers(2, 60), st.integers(0, 59), st.integers(40, 300), st.integers(0, 99))
def test_only_a_slow_channels_own_readings_can_be_missed(every, phase, readings, seed):
    known = np.arange(every * readings) % every == phase % every
    lost = np.sort(np.random.default_rng(seed).choice(np.flatnonzero(known), 5, replace=False))
    known[lost] = False
    assert missed(known) == lost.tolist()


@pytest.mark.parametrize(
    "due",
    [
        np.where(SLOTS < 2000, SLOTS % 6 == 0, SLOTS % 6 == 2),
        np.where(SLOTS < 2016, SLOTS % 3 == 0, SLOTS % 12 == 0),
        np.where(SLOTS < 2016, SLOTS % 6 == 0, SLOTS % 3 == 0),
        (SLOTS < 2016) | (SLOTS % 6 == 0),
        (SLOTS > 2016) | (SLOTS % 6 == 0),
        DAYTIME,
        WEEKDAY,
        DAYTIME & WEEKDAY,
        DAYTIME & (SLOTS % 6 == 0),
        DAYTIME | (SLOTS < 14 * DAY),
        DAYTIME | between(20 * DAY - 72, 20 * DAY + 72),
        np.where(SLOTS < 14 * DAY, DAYTIME, np.roll(DAYTIME, 6)),
    ],
    ids=[
        "phase shifts",
        "slows down",
        "speeds up",
        "every row, then hourly",
        "hourly, then every row",
        "nights",
        "weekends",
        "nights and weekends",
        "hourly by day",
        "begins to sleep",
        "one night awake",
        "clock change",
    ],
)
@pytest.mark.parametrize("whole_logger", [False, True])
def test_a_schedule_has_no_gaps_but_its_outages(due, whole_logger):
    assert missed(due, due if whole_logger else None) == []
    outages = between(2 * DAY + 60, 3 * DAY + 90) | between(23 * DAY + 42, 23 * DAY + 75)
    known = due & ~outages
    assert missed(known, known if whole_logger else None) == SLOTS[due & outages].tolist()


@pytest.mark.parametrize("seed", range(5))
def test_jitter_invents_no_gap(seed):
    random = np.random.default_rng(seed)
    read = np.arange(3, len(SLOTS), 6) + random.integers(-1, 2, len(SLOTS) // 6)
    assert missed(at(read)) == []
    assert np.abs(missed(at(np.delete(read, range(100, 110)))) - read[100:110]).max() <= 2
    wake, sleep = np.repeat(random.integers(-3, 4, (2, 28)) / 6, DAY, axis=1)
    assert missed((7 + wake <= HOUR) & (19 + sleep > HOUR)) == []


def test_a_clock_of_its_own_invents_no_gap():
    read = np.round(np.arange(0, len(SLOTS) - 1, 6.4))
    assert missed(at(read)) == []
    assert len(missed(at(np.delete(read, range(100, 150))))) == 50


def test_daily_rounds_hourly_bursts_and_working_days_are_schedules():
    assert missed(np.isin(HOUR, [8, 12, 17])) == []
    assert missed(np.arange(6 * 3600) % 3600 < 600, step=1) == []
    assert missed(np.arange(70) % 7 < 5, step=86_400) == []


@given(st.sampled_from([0.02, 0.2, 0.5, 0.7]), st.integers(100, 4000), st.integers(0, 99))
def test_scattered_losses_are_gaps(share, slots, seed):
    known = np.random.default_rng(seed).random(slots) > share
    assert missed(known) == np.flatnonzero(~known).tolist()
    assert schedule_of(known).describe(0) == ""


@pytest.mark.parametrize(
    "lost",
    [
        between(1000, 3000) & (SLOTS % 2 == 1),
        between(300, len(SLOTS)) & (SLOTS % 2 == 1),
        between(10 * DAY, 15 * DAY) & ~DAYTIME,
        (SLOTS // DAY % 2 == 1) & (HOUR > 10) & (HOUR < 16),
        HOUR == 12,
    ],
    ids=["alternating", "alternating to the end", "a few nights", "some days", "one row a day"],
)
def test_losses_that_only_resemble_a_schedule_are_gaps(lost):
    assert missed(~lost) == SLOTS[lost].tolist()


def test_an_outage_is_one_gap_across_the_nights():
    schedule = schedule_of(DAYTIME & ~between(5 * DAY, 8 * DAY) & ~at([60]))
    gaps = schedule.gaps(np.isnan(schedule.record.values))
    assert list(gaps) == [(0, 60, 61), (0, 5 * DAY + 42, 7 * DAY + 114)]
    assert gaps.length.tolist() == [1, 3 * 72]
    assert gaps[1:].cells[0].tolist() == SLOTS[DAYTIME & between(5 * DAY, 8 * DAY)].tolist()


def test_schedules_are_put_in_words():
    showers = Gaps.of([(0, s, s + 4) for s in np.random.default_rng(0).integers(0, 4000, 60)])
    schedule = schedule_of(SLOTS % 6 == 0, DAYTIME & WEEKDAY, showers.mask((len(SLOTS), 1))[:, 0])
    assert [schedule.describe(channel) for channel in range(3)] == [
        "read every 1 h",
        "not read at set times of the day and week",
        "mostly blank, with no schedule",
    ]
    assert schedule.interval(0) == 3600


def test_a_missed_reading_is_due_where_the_channels_file_has_its_row():
    rows = np.where(SLOTS < 1000, SLOTS % 6 == 0, SLOTS % 6 == 1)
    record = schedule_of(rows & ~between(900, 1100)).record
    np.testing.assert_array_equal(Schedule.of(record, rows[:, None]).due[:, 0], rows)


def test_a_reading_due_after_the_last_row_is_not_pulled_onto_it():
    rows = (SLOTS % 6 == 0) & (SLOTS < 2000 // 48 * 48 - 5)
    known = rows & (SLOTS % 48 == 0)
    due = Schedule.of(schedule_of(known).record, rows[:, None]).due[:, 0]
    np.testing.assert_array_equal(due, known)
