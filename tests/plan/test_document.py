"""A plan's document, as it goes through XCom."""

import pytest

from airflow_provider_sqb import Plan, SqbError, Workspace

FILES = {
    "functions/twice.sql": "FUNCTION (arguments (x integer), returns integer); x * 2",
    "models/numbers.sql": "select twice(1) as n",
    "models/seen.sql": "MODEL (materialized view); select n from numbers",
    "python/notify.py": "from airflow_provider_sqb.nodes import task\n\n@task\ndef notify(ctx): ...\n",
}


@pytest.fixture
def plan(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return Workspace(tmp_path, state="state.db", offline=True).plan()


def test_each_kind_of_step_comes_back_as_it_went(plan):
    read = Plan.from_dict(plan.to_dict())
    assert read.models == plan.models
    kinds = {step.name: type(step.work).__name__ for step in read.models}
    assert kinds == {"twice": "FunctionWork", "numbers": "TableWork", "seen": "ViewWork", "notify": "ActionWork"}


@pytest.mark.parametrize(
    "work", [{"mark": [0, "key"], "portion": {"mode": "cursor"}}, {"version": 999}], ids=["0.1.0", "a later version"]
)
def test_another_versions_work_is_refused(plan, work):
    document = plan.to_dict()
    document["models"][0]["work"] = work
    with pytest.raises(SqbError, match=r"another version.*Start a new run") as refusal:
        Plan.from_dict(document)
    assert not refusal.value.retryable
