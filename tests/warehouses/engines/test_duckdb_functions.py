"""DuckDB's functions are sorted alike on every version of DuckDB, though its catalog describes them differently."""

import pytest

from airflow_provider_sqb.warehouses.registry import open_url

MACROS = """
CREATE MACRO month_of(day) AS date_trunc('month', day);
CREATE MACRO age_in_days(day) AS date_diff('day', day, today());
CREATE MACRO position_by(value) AS row_number() OVER (ORDER BY value);
CREATE MACRO items_of(items) AS unnest(items);
"""
BEHAVIOURS = {
    "scalar": ["lower", "year", "date_trunc", "date_diff", "strftime", "time_bucket", "timezone", "month_of"],
    "volatile": ["now", "today", "random", "uuid", "current_schema", "age_in_days"],
    "aggregate": ["sum", "row_number", "lag", "rank_dense", "position_by"],
    "set": ["items_of"],
}


@pytest.mark.parametrize("behaviour", BEHAVIOURS)
def test_how_functions_behave(behaviour, duckdb_url, tmp_path):
    warehouse = open_url(duckdb_url, tmp_path)
    names = BEHAVIOURS[behaviour]

    def read(tx):
        tx.write(MACROS)
        return warehouse.functions(tx, [*names, "no_such_function"])

    behaviours = {name: function.behaviour for name, function in warehouse.atomically(read).items()}
    assert behaviours == dict.fromkeys(names, behaviour)
