"""What differs between two versions of a query."""

from msgspec import Struct

from airflow_provider_sqb.analysis.flows import Lineage


class Diff(Struct, frozen=True):
    rows: bool = False
    """Rows may come or go, so every column may differ."""
    changed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    reordered: bool = False

    @property
    def columns(self) -> tuple[str, ...] | None:
        return None if self.rows else (*self.changed, *self.added, *self.removed)

    @property
    def breaking(self) -> bool:
        return bool(self.rows or self.changed or self.removed or self.reordered)

    def __bool__(self) -> bool:
        return self.breaking or bool(self.added)


def diff(old: Lineage, new: Lineage) -> Diff:
    if old.opaque or new.opaque:
        return Diff(rows=True)
    kept = [name for name in new.columns if name in old.columns]
    return Diff(
        rows=old.rows.digest != new.rows.digest,
        changed=tuple(name for name in kept if old.columns[name].digest != new.columns[name].digest),
        added=tuple(name for name in new.columns if name not in old.columns),
        removed=tuple(name for name in old.columns if name not in new.columns),
        reordered=kept != [name for name in old.columns if name in new.columns],
    )
