from datetime import UTC, datetime

import pytest
from pyiceberg.catalog.sql import SqlCatalog

from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.keys import key_ranges
from airflow_provider_sqb.partitions.spans import EVERYTHING
from airflow_provider_sqb.planning.inputs.source_changes import compare_snapshots
from airflow_provider_sqb.project.sources import SourceSettings
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.warehouses import registry
from airflow_provider_sqb.warehouses.catalog import Entry
from airflow_provider_sqb.warehouses.snapshots.iceberg import catalog
from support import trino

TABLE = Relation("raw", "t")


class Watched:
    """The table raw.t, which both readers follow, each from its own last snapshot."""

    def __init__(self, shared, warehouse):
        self.shared, self.warehouse = shared, warehouse
        self.axis, self.settings = Axis("day", "date", "day"), SourceSettings()
        self.source_changes = {}
        self.sql("create schema raw")

    def sql(self, *statements):
        for statement in statements:
            trino.execute(self.shared.url, statement)

    def compact(self):
        self.sql("alter table raw.t execute optimize")

    def expire(self):
        session = {f"{self.shared.url.rpartition('/')[2]}.expire_snapshots_min_retention": "0s"}
        with trino.connect(self.shared.url, session_properties=session) as db:
            db.cursor().execute("alter table raw.t execute expire_snapshots(retention_threshold => '0s')").fetchall()

    def open(self):
        return SqlCatalog(self.shared.name, uri=self.shared.uri, warehouse=self.shared.warehouse)

    @property
    def snapshot(self):
        return self.source_changes["trino"].snapshot

    def look(self):
        """What changed as each reader tells it, or just once if they agree."""
        found = {name: self.moved(name) for name in ("own", "trino")}
        one, other = (each.snapshot for each in self.source_changes.values())
        assert (one.token, one.version, one.columns) == (other.token, other.version, other.columns)
        return found["own"] if found["trino"] == found["own"] else found

    def begin(self):
        """Trino is slow, and can go on from the other reader's snapshot."""
        assert self.moved("own") == "all"
        self.source_changes["trino"] = self.source_changes["own"]

    def _trino(self, last):
        entry = Entry(TABLE, "table", self.source_changes["own"].snapshot.columns)
        return self.warehouse.atomically(lambda tx: self.warehouse.observe_metadata(tx, entry, self.axis, last))

    def _own(self, last):
        return catalog.observe_metadata(
            self.shared.name, {"uri": self.shared.uri}, TABLE.parts, self.axis, last, str.lower
        )

    def moved(self, name):
        last = self.source_changes[name].snapshot if name in self.source_changes else None
        seen = self._own(last) if name == "own" else self._trino(last)
        found = self.source_changes[name] = compare_snapshots(
            last, seen.snapshot, seen.reached, self.settings, datetime.now(UTC), str.lower
        )
        return "; ".join(map(self._told, found.changes))

    def _told(self, change):
        spans = change.within[0].spans if change.within else EVERYTHING
        where = "all" if spans == EVERYTHING else " ".join(key_ranges(spans, self.axis)).replace("2026-", "")
        return (
            f"+{' '.join(change.columns)}"
            if change.columns
            else f"expired {where}"
            if change.cause == "expiry"
            else where
        )


@pytest.fixture
def watched(trino_shared, tmp_path):
    warehouse = registry.open_url(trino_shared.url, tmp_path)
    with warehouse.connected():
        yield Watched(trino_shared, warehouse)
