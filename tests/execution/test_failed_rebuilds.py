"""The batches of a rebuild that failed are not published by a later one."""

import pytest

from airflow_provider_sqb import Request
from airflow_provider_sqb.execution.results import Listener
from support.site import partitioned

QUERY = "select day, pages + case when pages = 2 then (select n from raw.gate) else 0 end as pages from raw.visits"
KEYS = 'batch_size 1, audits [expression (name sane, expression "pages < 100")]'


class Interrupter(Listener):
    def batch(self, step, done, total):
        raise KeyboardInterrupt


@pytest.fixture
def gated(duck):
    duck.sql("create table raw.gate as select 0 as n")
    duck.config('[sources."raw.gate"]\nsnapshot = "sql"\nquery = "select 1"')
    duck.build(daily=partitioned(QUERY, extra=KEYS))
    return duck


@pytest.mark.parametrize("full_refresh", [True, False])
def test_every_batch_is_computed_again_after_a_failed_audit(gated, full_refresh):
    gated.sql("update raw.gate set n = 500")
    assert gated.attempt(full_refresh=True).errors
    gated.sql("update raw.gate set n = 1")
    gated.run(full_refresh=full_refresh)
    assert (gated.wrong(), gated.planned()) == ({}, set())


def test_a_new_full_refresh_does_not_resume_an_unfinished_one(gated):
    gated.sql("update raw.gate set n = 50")
    plan = gated.workspace.prepare(Request(full_refresh=True))
    with pytest.raises(KeyboardInterrupt):
        gated.workspace.run(plan, listener=Interrupter())
    gated.sql("update raw.gate set n = 1")
    gated.run(full_refresh=True)
    assert gated.wrong() == {}
