"""The writes that only a model's last build shows not to be atomic."""

import pytest

from airflow_provider_sqb import Workspace

DAILY = "MODEL (materialized incremental, incremental_strategy delete_insert, grain day, partition_column day); "
BUILT = {
    "models/daily.sql": f"{DAILY} select cast(x as date) as day, 1 as n from raw.t",
    "functions/twice.sql": "FUNCTION (arguments (x integer), returns integer); x * 2",
}
RETYPED = "FUNCTION (arguments (x bigint), returns integer); x * 2"


@pytest.mark.parametrize(
    ("dialect", "path", "text", "gap"),
    [
        ("trino", "models/daily.sql", "select 1 as n from raw.t", "it loses `day`"),
        ("trino", "models/daily.sql", f"{DAILY} select cast(x as timestamp) as day, 1 as n from raw.t", "if `day`"),
        ("trino", "models/daily.sql", f"{DAILY} select cast(x as date) as day, 2 as n from raw.t", None),
        ("databricks", "models/daily.sql", "select 1 as n from raw.t", None),
        ("databricks", "functions/twice.sql", RETYPED, "its arguments get other types"),
        ("databricks", "functions/twice.sql", "FUNCTION (arguments (y INTEGER), returns integer); y + y", None),
        ("snowflake", "functions/twice.sql", RETYPED, None),
    ],
)
def test_the_plan_warns_of_a_drop(tmp_path, dialect, path, text, gap):
    def workspace(**options):
        return Workspace(tmp_path, url=f"{dialect}://127.0.0.1/unopened", state="state.db", offline=True, **options)

    for name, built in BUILT.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(built)
    workspace().commit()
    (tmp_path / path).write_text(text)
    for plan in (workspace().plan(), workspace(dialect=dialect).plan()):
        (step,) = plan.models
        assert [f"is not atomic: {gap}" in warning for warning in step.warnings] == [True] * bool(gap)
        assert set(step.warnings) <= set(plan.warnings)
