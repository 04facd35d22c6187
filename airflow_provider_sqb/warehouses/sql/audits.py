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
    """Writes the SQL that finds the rows which break one audit."""

    sql: Statements
    audit: Audit
    columns: Sequence[Column]
    """The columns that the audit names."""
    rows: str
    """The rows to audit, as they would stand after FROM."""

    @property
    def test(self) -> str | None:
        """A test that is true of a bad row, or None if the audit does not judge each row alone.

        All the audits that have such a test can share one scan.
        """
        if self.audit.kind == "not_null":
            return self._restrict(" OR ".join(f"{name} IS NULL" for name in self._names))
        if self.audit.kind == "expression":
            return self._restrict(f"NOT (\n{self.audit.expression}\n)")
        if self.audit.kind == "accepted_values":
            return self._restrict(self._write_unaccepted_test())
        return None

    def query(self, to: str, field: str, joining: Upsert | None) -> str:
        """Return a query of the bad rows.

        `to` and `field` are the relation and the column that a `relationships` audit refers to. `joining` is the write
        that is to put these rows beside others, from which they must differ too if they are to be unique.
        """
        if test := self.test:
            return f"SELECT * FROM {self.rows} AS sqb_rows WHERE {test}"
        has_values = self._restrict(" AND ".join(f"{name} IS NOT NULL" for name in self._names))
        if self.audit.kind == "relationships":
            return self._select_orphans(has_values, to, field)
        return self._select_duplicates(has_values, joining)

    @property
    def _names(self) -> list[str]:
        return [self.sql.name(column.name) for column in self.columns]

    def _select_orphans(self, has_values: str, to: str, field: str) -> str:
        parent = f"SELECT 1 FROM {to} AS sqb_to WHERE sqb_to.{self.sql.name(field)} = sqb_rows.{self._names[0]}"
        return f"SELECT * FROM {self.rows} AS sqb_rows WHERE {has_values} AND NOT EXISTS ({parent})"

    def _select_duplicates(self, has_values: str, joining: Upsert | None) -> str:
        """Select the values that occur twice, and at least once among the audited rows."""
        names = ", ".join(self._names)
        rows = f"SELECT {names}, 1 AS sqb_fresh FROM {self.rows} AS sqb_rows WHERE {has_values}"
        if joining:
            stays = has_values
            if joining.clear:
                stays += f" AND NOT coalesce({joining.clear}, FALSE)"
            if joining.key:
                stays += f" AND NOT {joining.is_staged(self.sql)}"
            rows += f" UNION ALL SELECT {names}, 0 FROM {self.sql.relation(joining.table)} AS sqb_old WHERE {stays}"
        return (
            f"SELECT {names}, count(*) AS sqb_times FROM ({rows}) AS sqb_both"
            f" GROUP BY {names} HAVING count(*) > 1 AND max(sqb_fresh) = 1"
        )

    def _write_unaccepted_test(self) -> str:
        """Test for a value that is not accepted, comparing as numbers, as text or in the column's own type."""
        subject = self._names[0]
        column_type = self.columns[0].type
        kind = kind_of(column_type)
        if kind == "number" and all(map(_is_plain_number, self.audit.values)):
            accepted = [f"({value})" for value in self.audit.values]
        elif kind in (None, "text", "number") and not column_type.lower().startswith("bool"):
            subject = self.sql.any_text(subject, column_type)
            accepted = [self.sql.literal(value) for value in self.audit.values]
        else:
            accepted = [self.sql.from_text(value, kind, column_type) for value in self.audit.values]
        return f"{subject} NOT IN ({', '.join(accepted)})"

    def _restrict(self, test: str) -> str:
        """Restrict a test to the rows that the audit's `where` selects."""
        if self.audit.where:
            return f"({test}) AND (\n{self.audit.where}\n)"
        return f"({test})"


def _is_plain_number(text: str) -> bool:
    """Whether a text is ASCII digits with at most a minus sign and a point, and so safe to write unquoted."""
    digits = text.removeprefix("-").replace(".", "", 1)
    return digits.isdecimal() and digits.isascii()
