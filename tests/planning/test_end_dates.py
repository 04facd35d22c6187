"""`@end_ds` is a date, so a plan refuses it as the upper limit of a timestamp."""

import pytest

from airflow_provider_sqb import SqbError
from support.site import SOURCES, Site, partitioned

STAGED = "select day, seen_at as at_time, date_trunc('day', seen_at) as midnight from raw.visits"


@pytest.fixture
def visits(tmp_path):
    site = Site(tmp_path)
    site.sql(SOURCES)
    site.write(staged=STAGED)
    return site


@pytest.mark.parametrize(
    "query",
    [
        "select day from raw.visits\nwhere seen_at between @start_ds and @end_ds",
        "select day from raw.visits v\nwhere cast(@end_ds as timestamp) >= v.seen_at",
        "with a as (select day, seen_at as t from raw.visits) select day from a\nwhere t <= @end_ds",
        "select day from staged\nwhere at_time <= @end_ds",
    ],
)
def test_a_timestamp_up_to_the_end_date_is_refused(visits, query):
    visits.write(daily=partitioned(query))
    with pytest.raises(SqbError, match=r"models/daily.sql:2: .*@end_ds.*__cursor_end"):
        visits.plan()


def test_dates_up_to_the_end_date_keep_every_row(visits):
    tests = ["day <= @end_ds", "at_time::date <= @end_ds", "midnight <= @end_ds", "at_time::date < __cursor_end()"]
    visits.build(daily=partitioned(f"select day from staged where {' and '.join(tests)}"))
    visits.sql("insert into raw.visits values ('2026-03-02', 1, 1, '2026-03-02 23:00')")
    visits.run()
    assert visits.value("select count(*) from analytics.daily") == 8
