"""A user's operator on PostgreSQL is followed like a call of its function."""

import pytest

from airflow_provider_sqb.analysis.inspect import inspect

DEFINE = "create or replace function mix(a integer, b integer) returns integer language sql immutable return a * {} + b"


@pytest.mark.parametrize("operator", ["###", "<+>", "@@", "==="])
def test_a_new_body_behind_an_operator_reaches_the_model(pg, operator):
    pg.sql(f"{DEFINE.format(2)}; create operator {operator} (function = mix, leftarg = integer, rightarg = integer)")
    pg.build(mixed=f"select shopper {operator} level as x from raw.shoppers", other="select city from raw.shoppers")
    assert pg.planned() == set()
    pg.sql(DEFINE.format(3))
    assert pg.run() == {"mixed"}
    assert pg.rows("select x from analytics.mixed order by x") == [(12,), (4,), (8,)]
    assert pg.planned() == set()


def test_everyday_operators_strings_and_comments_are_no_calls():
    query = "select *, a>=-1, a || '###', a /* <+> */ + b, a===-1 from t"
    assert inspect(query, "postgres").calls == ("===",)
