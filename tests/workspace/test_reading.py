"""What only reads creates nothing."""

from support.environments import Environment
from support.site import Site


def test_reading_does_not_create_a_duckdb_file(tmp_path):
    site, file = Site(tmp_path), tmp_path / "warehouse.duckdb"
    site.file("landing.csv", "n\n1\n")
    site.write(landed="select n from 'landing.csv'", total="select sum(n) as n from landed")
    workspace = site.workspace
    with workspace.connected():
        assert site.planned() == Environment(site, "dev").planned() == {"landed", "total"}
        assert (len(workspace.status()), workspace.history(), workspace.gc(dry_run=True).relations) == (2, [], ())
        assert not file.exists()
        assert not workspace.run(workspace.prepare()).errors
    assert (site.value("from analytics.total"), site.planned()) == (1, set())
