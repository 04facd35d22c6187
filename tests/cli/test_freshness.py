import json

from airflow_provider_sqb.cli.main import main
from support.site import SOURCES, Site, partitioned


def test_freshness_shows_who_is_behind_and_fails_for_what_cannot_be_observed(tmp_path, capsys):
    site = Site(tmp_path)
    site.sql(SOURCES)
    site.build(base=partitioned("select day, pages from raw.visits"), cities="select city from raw.shoppers")
    site.sql("update raw.visits set pages = 0 where day = '2026-03-02'; drop table raw.shoppers")
    assert main(["freshness", "--project", str(tmp_path)]) == 1
    shown = capsys.readouterr()
    assert "base at 2026-03-02" in shown.out
    assert "`raw.shoppers` cannot be observed" in shown.err
    assert main(["freshness", "raw.v*", "--json", "--project", str(tmp_path)]) == 0
    (source,) = json.loads(capsys.readouterr().out)["sources"]
    assert (source["name"], source["state"], source["readers"]) == ("raw.visits", "moved", ["base"])
