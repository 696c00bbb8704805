from datetime import UTC, datetime

import pytest

from taskrec.errors import InvalidArgumentError

MOMENT = datetime(2024, 3, 15, 14, 30, tzinfo=UTC)
SPELLINGS = [
    "2024-03-15T14:30:00Z",
    "2024-03-15 14:30:00.000",
    "2024-03-15 14:30:00 UTC",
    "2024-03-15T20:00:00+05:30",
    "2024-03-15 15:30:00+01",
    "2024-03-15 09:30:00 -0500",
    "2024-03-15 14:30:00 +0000 UTC",
    "2024-03-15 15:30 CET",
    "2024/3/15 14:30",
    "20240315T143000Z",
    "20240315143000",
    "202403151430",
    "15/Mar/2024:16:30:00 +0200",
    "[15/Mar/2024:14:30:00 +0000]",
    "Fri, 15 Mar 2024 14:30:00 GMT",
    "Fri Mar 15 2024 15:30:00 GMT+0100 (Central European Standard Time)",
    "Fri Mar 15 14:30:00 2024",
    "March 15, 2024 at 2:30\u202fPM",
    "3/15/24 2:30 PM",
    "15.03.2024 14:30:00,0",
    "1710513000",
    "1710513000.0",
    "1710513000,000",
    "1,710,513,000",
    "1.710513000e9",
    "1710513000000",
    "1710513000000000",
    "1710513000000000000",
    "13354986600000000",
]


@pytest.fixture
def times(load):
    def times(*values, **options):
        rows = load("user;time;url\n" + "".join(f"u;{value};a.example\n" for value in values), **options)
        return rows["timestamp"].to_list()

    return times


@pytest.mark.parametrize("text", [*SPELLINGS, "45366.604166667"])
def test_each_spelling_gives_the_same_moment(times, text):
    assert times(text) == [MOMENT]


@pytest.mark.parametrize("order", [1, -1])
def test_spellings_can_be_mixed(times, order):
    assert times(*SPELLINGS[::order]) == [MOMENT] * len(SPELLINGS)


def test_microseconds_are_kept(times):
    values = "1710513000.123456", "1710513000123456789", "15 Mar 2024 14:30:00.1234567"
    assert times(*values) == [MOMENT.replace(microsecond=123456)] * 3


def test_what_is_no_time_is_not_guessed(times):
    values = "2024-02-30 10:00", "1.71E+09", "2024-03-15 14:30 IST", "14:30", "-5", "inf", "9" * 40
    assert times(SPELLINGS[0], *values) == [MOMENT] + [None] * len(values)


def test_the_zone_covers_only_times_without_one(times):
    values = "2024-03-15 15:30:00", "2024-03-15T14:30:00Z", "1710513000", "15.03.2024 15:30"
    assert times(*values, timezone="Europe/Paris") == [MOMENT] * 4


def test_clock_changes_lose_no_row(times):
    skipped, repeated = times("2024-03-31 02:30:00", "2024-10-27 02:30:00", timezone="Europe/Paris")
    assert (skipped.hour, repeated.hour) == (1, 0)


def test_the_order_of_day_and_month_is_proved_or_asked_for(times):
    with pytest.raises(InvalidArgumentError, match=r"line 2: '01/02/2024'.*--date-order"):
        times("01/02/2024")
    with pytest.raises(InvalidArgumentError, match=r"disagrees.*--date-order"):
        times("13/02/2024", "02/14/2024")
    assert times("01/02/2024", "13/02/2024")[0].month == 2
    assert times("01/02/2024", "02/13/2024")[0].month == 1
    assert times("01/02/2024", date_order="mdy")[0].month == 1
    assert times("24-02-01 10:00:00", date_order="ymd") == [datetime(2024, 2, 1, 10, tzinfo=UTC)]


def test_a_proved_order_lasts_into_later_blocks(times, small_blocks):
    assert times("01/31/2024", *["02/01/2024"] * 30)[-1].month == 2


def test_a_date_and_a_time_in_two_columns_are_joined(load):
    assert load("user,Date,Time,url\nu,15/03/2024,2:30 PM,a.example")["timestamp"][0] == MOMENT
