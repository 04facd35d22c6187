"""What only Trino needs: its own functions, and Iceberg's types and partitioning."""

import re
from decimal import Decimal

import pytest

from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.warehouses.engines.trino import functions
from airflow_provider_sqb.warehouses.registry import open_url
from behaviour import test_partitions
from support.behaviour import assert_settled, create, day, insert, noon
from support.site import cursored, partitioned


@pytest.mark.parametrize("site", ["trino"], indirect=True)
def test_trino_writes_partitions(site):
    """The smoke test of Trino, whose other tests are `thorough`."""
    test_partitions.test_every_strategy_replaces_the_changed_partitions_and_no_other(site)


@pytest.mark.thorough
def test_only_a_function_that_is_not_listed_has_the_server_list_its_own(trino_url, tmp_path, monkeypatch):
    warehouse, reports = open_url(trino_url, tmp_path), []
    reported = functions.list_server_functions
    monkeypatch.setattr(
        functions, "list_server_functions", lambda tx: reports.append(dict(reported(tx))) or reports[-1]
    )

    def behaviours(*names):
        found = warehouse.atomically(lambda tx: warehouse.functions(tx, names))
        return {name: function.behaviour for name, function in found.items()}

    found = behaviours("abs", "shuffle", "histogram", "coalesce", "over", "an_alias")
    assert (found, reports) == ({"abs": "scalar", "shuffle": "volatile", "histogram": "aggregate"}, [])

    monkeypatch.delitem(functions.BUILT_IN, "geometric_mean")
    assert behaviours("geometric_mean") == {"geometric_mean": "aggregate"}
    with_lambdas = {
        "map_filter",
        "map_zip_with",
        "reduce",
        "transform",
        "transform_keys",
        "transform_values",
        "zip_with",
    }
    assert {name for name, behaviour in functions.BUILT_IN.items() if reports[0][name] != behaviour} == with_lambdas


@pytest.mark.thorough
def test_types_that_iceberg_lacks_are_stored_and_never_look_changed(lake):
    create(lake, "raw.events", "id, day, changed", (1, day(1), noon(1)))
    columns = {
        "tiny": "tinyint '1'",
        "money": "1.50",
        "letters": "char 'ab'",
        "short": "'abc'",
        "nothing": "null",
        "moment": "timestamp '2026-03-01 12:00:00'",
        "zoned": "timestamp '2026-03-01 12:00:00.123 Europe/Berlin'",
        "doc": "json '[1]'",
        "list": "array[1.5]",
        "pair": "cast(row(1, 'a', 2) as row(n smallint, s varchar(1), d decimal(4, 1)))",
        "lookup": "map(array['a'], array[tinyint '1'])",
    }
    query = f"select id, day, changed, {', '.join(f'{v} as {name}' for name, v in columns.items())} from raw.events"
    lake.build(whole=query, days=partitioned(query, extra="on_schema_change fail"))
    insert(lake, "raw.events", (2, day(2), noon(2)))
    assert lake.run() == {"whole", "days"}
    for name in lake.models:
        found = lake.rows(f"select tiny, money, letters, nothing, moment, doc, pair.n from analytics.{name}")
        assert found == [(1, Decimal("1.50"), "ab", None, noon(1), "[1]", 1)] * 2
    assert lake.planned() == set()

    warehouse, table = open_url(lake.url, lake.root), Relation("analytics", "days")
    listed, read = warehouse.atomically(lambda tx: (warehouse.catalog(tx, [table]), warehouse.columns(tx, table)))
    assert listed[table].columns == read


@pytest.mark.thorough
def test_a_cursor_with_a_zone_keeps_its_microseconds(lake):
    def land(n):
        return f"select {n} as id, timestamp '2026-03-01 12:00:00.00000{n} +02:00' as changed"

    lake.sql(f"create table raw.events as {land(1)}")
    lake.build(kept=cursored("select id, changed from raw.events", "append"))
    lake.sql(f"insert into raw.events {land(2)}")
    lake.run()
    assert_settled(lake)


@pytest.mark.thorough
def test_a_partitioning_that_no_longer_fits_the_columns_is_replaced_only_by_a_full_rebuild(lake):
    def partitioning():
        return re.findall(r"partitioning = ARRAY\['(.*)'\]", lake.value("show create table analytics.days"))

    create(lake, "raw.events", "id, day", (1, day(1)), (2, day(2)))
    lake.build(days=partitioned("select id, day from raw.events"))
    assert partitioning() == ["day(day)"]

    lake.write(days=partitioned("select id, day, id as day_day from raw.events"))
    (error,) = lake.attempt(forward_only=True).errors
    assert "`day_day`" in str(error) and "Refresh it fully" in str(error)
    lake.run(full_refresh=True)
    assert partitioning() == ["month(day)"]

    lake.build(days=partitioned("select id, cast(day as varchar) as day from raw.events"))
    assert partitioning() == ["truncate(day, 10)"]

    moved = partitioned("select id, day as other from raw.events").replace("column day", "column other")
    lake.write(days=moved)
    lake.run(full_refresh=True)
    assert lake.run(force=True) == {"days"}
    assert partitioning() == ["day(other)"]
    assert_settled(lake)
