"""Many ranges and many batches give the right rows, with work that grows no faster than their number."""

from datetime import UTC, datetime

import pytest

from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.spans import NULL, OPEN, Spans
from airflow_provider_sqb.state.store import Store
from airflow_provider_sqb.warehouses.registry import open_url
from airflow_provider_sqb.warehouses.snapshot import NULL_PARTITION, pack, unpack
from airflow_provider_sqb.warehouses.sql import ranges

FIRST = int(datetime(2025, 10, 20, tzinfo=UTC).timestamp())
MOMENT = "timestamp '2025-10-20' + n * interval '{}'"
HALF_HOURS = MOMENT.format("30 minutes")
DAYS = f"cast({MOMENT.format('1 day')} as date)"

# An axis, the column's value in row `n`, and the place of row 0 and the distance from each row to the next.
CASES = [
    (Axis("x", "timestamp", "hour"), HALF_HOURS, FIRST, 1800),
    (Axis("x", "zoned", "hour", "Europe/Oslo"), f"cast({HALF_HOURS} as timestamptz)", FIRST, 1800),
    (Axis("x", "timestamp", "day", "Europe/Oslo"), MOMENT.format("5 hours"), FIRST, 18000),
    (Axis("x", "timestamp", "month"), MOMENT.format("10 days"), FIRST, 864000),
    (Axis("x", "date", "week"), DAYS, FIRST, 86400),
    (Axis("x", "text", "day"), f"cast({DAYS} as text)", FIRST, 86400),
    (Axis("x", "number", 5), "n - 500", -500, 1),
]


def test_many_ranges_select_their_rows(site):
    warehouse = open_url(site.url, site.root)
    for axis, value, first, step in CASES:
        numbers = range(axis.number(first) + 5, axis.number(first) + 205, 2)
        spans = Spans.of((axis.start(number), axis.start(number + 1)) for number in numbers)
        spans |= Spans.between(end=first + step) | Spans.between(first + 1900 * step) | NULL
        test = ranges.within(warehouse.sql, axis, spans)
        rows = f"select n, {value} as x from generate_series(0, 2000) g(n) union all select -1, null"
        selected = {n for (n,) in site.rows(f"select n from ({rows}) t where {test}")}
        expected = {n for n in range(2001) if any(start <= first + n * step < end for start, end in spans.ranges)}
        assert selected == expected | {-1}, axis
        assert " IN (" in test, axis


@pytest.mark.parametrize(
    ("spans", "starts"), [(Spans.between(end=10), [-OPEN, 0]), (Spans.between(10) | NULL, [10, NULL_PARTITION])]
)
def test_tallies_are_unpacked_within_spans(spans, starts):
    tallies = {-OPEN: (1, 2), 0: (3, 4), 10: (5, 6), NULL_PARTITION: (7, 8)}
    assert unpack(pack(tallies), spans) == {start: tallies[start] for start in starts}


def test_a_batch_does_not_read_the_records_of_all_before_it(duck, monkeypatch):
    read = []
    records = Store.records

    def count_records(store, keys):
        found = records(store, keys)
        read.extend(found)
        return found

    monkeypatch.setattr(Store, "records", count_records)
    duck.sql("create table raw.days as select date '2026-01-01' + cast(n as int) as day from range(20) numbers(n)")
    header = "materialized incremental, incremental_strategy delete_insert, grain day, partition_column day"
    duck.build(days=f"MODEL ({header}, batch_size 1);\nselect day from raw.days")
    assert duck.wrong() == {}
    assert sum(name == "days" for name, _ in read) <= 3 * 20
