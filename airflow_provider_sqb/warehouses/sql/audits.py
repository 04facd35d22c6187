"""Queries for the rows that break a declared audit."""

from collections.abc import Sequence
from dataclasses import dataclass

from airflow_provider_sqb.partitions.axis import kind_of
from airflow_provider_sqb.project.models.quality import Audit
from airflow_provider_sqb.relation import Column
from airflow_provider_sqb.warehouses.sql.statements import Statements
from airflow_provider_sqb.warehouses.sql.upsert import Upsert


@dataclass(frozen=True)
class BadRows:
    sql: Statements
    audit: Audit
    columns: Sequence[Column]
    """Those that it names."""
    rows: str
    """A FROM."""

    @property
    def test(self) -> str | None:
        """For an audit of single rows, so that all of those take one scan."""
        audit, names = self.audit, self._names
        if audit.kind == "not_null":
            return self._where(" OR ".join(f"{name} IS NULL" for name in names))
        if audit.kind == "expression":
            return self._where(f"NOT (\n{audit.expression}\n)")
        return self._where(self._unaccepted) if audit.kind == "accepted_values" else None

    def query(self, to: str, field: str, joining: Upsert | None) -> str:
        """`joining` is the write that is to put these rows beside others."""
        sql, names = self.sql, self._names
        if self.test:
            return f"SELECT * FROM {self.rows} AS sqb_rows WHERE {self.test}"
        present = self._where(" AND ".join(f"{name} IS NOT NULL" for name in names))
        if self.audit.kind == "relationships":
            known = f"SELECT 1 FROM {to} AS sqb_to WHERE sqb_to.{sql.name(field)} = sqb_rows.{names[0]}"
            return f"SELECT * FROM {self.rows} AS sqb_rows WHERE {present} AND NOT EXISTS ({known})"
        listed = ", ".join(names)
        sides = [f"SELECT {listed}, 1 AS sqb_fresh FROM {self.rows} AS sqb_rows WHERE {present}"]
        if joining:
            stays = [present, *([f"NOT coalesce({joining.clear}, FALSE)"] if joining.clear else [])]
            stays += [f"NOT {joining.is_staged(sql)}"] if joining.key else []
            sides.append(
                f"SELECT {listed}, 0 FROM {sql.relation(joining.table)} AS sqb_old WHERE {' AND '.join(stays)}"
            )
        twice = f"GROUP BY {listed} HAVING count(*) > 1 AND max(sqb_fresh) = 1"
        return f"SELECT {listed}, count(*) AS sqb_times FROM ({' UNION ALL '.join(sides)}) AS sqb_both {twice}"

    @property
    def _names(self) -> list[str]:
        return [self.sql.name(column.name) for column in self.columns]

    @property
    def _unaccepted(self) -> str:
        sql, name, reported = self.sql, self._names[0], self.columns[0].type
        kind = kind_of(reported)
        if kind == "number" and all(
            value.removeprefix("-").replace(".", "", 1).isdecimal() and value.isascii() for value in self.audit.values
        ):
            return f"{name} NOT IN ({', '.join(f'({value})' for value in self.audit.values)})"
        if kind in (None, "text", "number") and not reported.lower().startswith("bool"):
            return f"{sql.any_text(name, reported)} NOT IN ({', '.join(map(sql.literal, self.audit.values))})"
        return f"{name} NOT IN ({', '.join(sql.from_text(value, kind, reported) for value in self.audit.values)})"

    def _where(self, test: str) -> str:
        return f"({test}) AND (\n{self.audit.where}\n)" if self.audit.where else f"({test})"
