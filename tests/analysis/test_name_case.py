"""Names are compared as each engine compares them, whatever a release of sqlglot calls the engine's rule."""

import pytest
from sqlglot import Dialect, exp

from airflow_provider_sqb.analysis.syntax import Names


@pytest.mark.parametrize(
    ("dialect", "quoted_column", "tables_keep_case"),
    [
        ("bigquery", "total", True),
        ("databricks", "total", False),
        ("duckdb", "total", False),
        ("postgres", "Total", False),
        ("redshift", "total", False),
        ("snowflake", "Total", False),
        ("trino", "total", False),
    ],
)
def test_the_case_of_names(dialect, quoted_column, tables_keep_case):
    names = Names.in_dialect(Dialect.get_or_raise(dialect))
    assert names.of(exp.to_identifier("Total", quoted=True)) == quoted_column
    assert names.of(exp.to_identifier("Total", quoted=False)) == "total"
    assert names.tables_keep_case is tables_keep_case
