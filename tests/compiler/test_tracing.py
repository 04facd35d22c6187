"""Following columns through a project."""

import pytest

from airflow_provider_sqb.compiler.tracing import Part, Tracer
from airflow_provider_sqb.errors import SqbError
from support.site import CHAIN, SOURCES, Site


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    site.write(**CHAIN, busy="select shopper from visits where pages > 4", crowd="select count(*) as n from busy")
    site.write(last="select max(day) as day from daily")
    return site


def trace(site, target):
    workspace = site.workspace
    return Tracer(workspace.graph, workspace.lineages()).trace(target)


def ends(reads, end, kind):
    return {f"{getattr(read, end).name}.{getattr(read, end).column}" for read in reads if read.kind == kind}


def test_values_are_told_from_what_decides_rows(site):
    reads = trace(site, "total.pages").upstream
    assert {"daily.pages", "visits.pages", "raw.visits.pages"} <= ends(reads, "input", "value")
    assert "visits.day" in ends(reads, "input", "rows")
    assert not any(read.input.column in ("shopper", "seen_at") for read in reads)


def test_a_filter_carries_a_column_to_every_reader(site):
    reads = trace(site, "raw.visits.pages").downstream
    assert {"visits.pages", "daily.pages", "total.pages"} <= ends(reads, "reader", "value")
    assert "busy." in ends(reads, "reader", "rows")
    assert {read.reader.name for read in reads} == {"visits", "daily", "total", "busy", "crowd"}


def test_downstream_is_what_an_edit_rebuilds(site):
    site.sql(SOURCES)
    site.run()
    reached = {read.reader.name for read in trace(site, "visits.pages").downstream}
    site.write(visits="select day, shopper, pages * 2 as pages, seen_at from raw.visits")
    assert site.run() == {"visits", *reached}
    assert site.wrong() == {}


def test_a_whole_model_reaches_all_its_readers(site):
    found = trace(site, "DAILY")
    assert found.start == Part("daily")
    assert {read.input.name for read in found.upstream} == {"visits", "raw.visits"}
    assert {read.reader.name for read in found.downstream} == {"total", "last"}


def test_a_star_over_a_source_of_unknown_columns_is_followed(site):
    site.write(starred="select * from raw.other", reader="select n from starred")
    assert "raw.other" in {read.input.name for read in trace(site, "reader.n").upstream}
    assert {read.reader.name for read in trace(site, "raw.other.n").downstream} == {"starred", "reader"}
    assert "list its `columns` in sqb.toml" in trace(site, "reader.n").warnings[0]

    site.config('[sources."raw.other"]\ncolumns = ["n", "m"]')
    assert ends(trace(site, "reader.n").upstream, "input", "value") == {"starred.n", "raw.other.n"}
    assert {read.reader.name for read in trace(site, "raw.other.m").downstream} == {"starred"}


def test_what_is_not_understood_reads_everything(site):
    site.write(odd="select day from visits where where")
    found = trace(site, "visits.seen_at")
    assert {read.reader.name for read in found.downstream} == {"odd"}
    assert "`odd` counts as reading every column" in found.warnings[0]


@pytest.mark.parametrize(("target", "nearest"), [("dialy", "daily"), ("dialy.pages", "daily"), ("daily.page", "pages")])
def test_an_unknown_name_offers_the_nearest(site, target, nearest):
    with pytest.raises(SqbError, match=f"Did you mean `{nearest}`"):
        trace(site, target)


def test_a_source_column_that_nobody_names_is_a_warning(site):
    found = trace(site, "raw.visits.page")
    assert found.downstream == ()
    assert "Did you mean `pages`?" in found.warnings[0]
