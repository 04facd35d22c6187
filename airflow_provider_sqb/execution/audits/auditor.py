"""Runs audits on rows, staged or published."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from airflow_provider_sqb.errors import WarehouseError
from airflow_provider_sqb.execution.results import AuditResult
from airflow_provider_sqb.plan.audit_work import ROWS, AuditWork
from airflow_provider_sqb.relation import Column
from airflow_provider_sqb.state.axes import ModelMismatchError, column_named
from airflow_provider_sqb.warehouses.base import Warehouse
from airflow_provider_sqb.warehouses.sql.audits import BadRows
from airflow_provider_sqb.warehouses.sql.upsert import Upsert
from airflow_provider_sqb.warehouses.transaction import Transaction

_SAMPLES = 5
_WIDEST = 60
_AT_ONCE = 500


class AuditError(ModelMismatchError):
    """Rows have failed an audit."""

    results: tuple[AuditResult, ...] = ()

    @classmethod
    def of(cls, results: Sequence[AuditResult]) -> "AuditError | None":
        if not (failed := [str(result) for result in results if result.status == "failed"]):
            return None
        error = cls("\n".join([*failed, "Mend the rows or the model, or give the audit `severity warn`."]))
        error.results = tuple(results)
        return error


@dataclass(frozen=True)
class Auditor:
    warehouse: Warehouse
    tx: Transaction
    rows: str
    """A FROM. Empty for an audit that names all that it reads."""
    joining: Upsert | None = None
    """The write that is to put these rows beside others."""

    def results(self, audits: Sequence[AuditWork]) -> list[AuditResult]:
        """A broken contract comes alone, since the other audits may name the columns that it misses."""
        found = [self._contract(audit) for audit in audits if audit.contract is not None]
        if any(result.status == "failed" for result in found):
            return found
        bad = {audit.name: self._bad_rows(audit) for audit in audits if audit.declared}
        counts = self._counts({name: test for name, each in bad.items() if (test := each.test)})
        for audit in (audit for audit in audits if audit.contract is None):
            query = self._query(audit, bad[audit.name]) if audit.declared else audit.query.replace(ROWS, self.rows)
            found.append(self._result(audit, query, counts.get(audit.name)))
        return found

    @cached_property
    def _columns(self) -> tuple[Column, ...]:
        return self._described(self.rows)

    def _described(self, source: str) -> tuple[Column, ...]:
        query = f"SELECT * FROM {source} AS sqb_rows"
        if (columns := self.warehouse.describe(self.tx, query)) is None:
            self.tx.rows(f"{query} LIMIT 0")  # raises the engine's own error
            raise WarehouseError("Its columns cannot be read.")
        return columns

    def _contract(self, audit: AuditWork) -> AuditResult:
        from airflow_provider_sqb.execution.audits.contracts import breaches

        found = tuple(breaches(self.warehouse, self.tx, audit.contract or {}, audit.dialect, self._columns))
        return AuditResult(audit.name, "failed" if found else "passed", len(found), found, "column")

    def _bad_rows(self, audit: AuditWork) -> BadRows:
        assert audit.declared
        known = {column.name: column for column in self._columns}
        columns = [known[column_named(name, known, audit.name)] for name in audit.declared.columns]
        return BadRows(self.warehouse.sql, audit.declared, columns, self.rows)

    def _query(self, audit: AuditWork, bad: BadRows) -> str:
        joining, to, field = self.joining, audit.to or self.rows, ""
        if bad.audit.kind == "relationships":
            names = [column.name for column in self._described(to)]
            field = column_named(bad.audit.field or bad.audit.columns[0], names, audit.name, f"`{bad.audit.to}`")
            if joining and not audit.to:  # it points into its own model
                sql = self.warehouse.sql
                sides = (
                    f"SELECT {sql.name(field)} FROM {each} AS sqb_side" for each in (to, sql.relation(joining.table))
                )
                to = f"({' UNION ALL '.join(sides)})"
        elif joining and bad.audit.kind == "unique":
            had = {column.name.lower() for column in self.warehouse.columns(self.tx, joining.table)}
            joining = joining if had.issuperset(column.name.lower() for column in bad.columns) else None
        return bad.query(to, field, joining)

    def _counts(self, tests: dict[str, str]) -> dict[str, int]:
        names, counts = list(tests), dict[str, int]()
        for at in range(0, len(names), _AT_ONCE):
            some = names[at : at + _AT_ONCE]
            sums = ", ".join(f"count(CASE WHEN {tests[name]} THEN 1 END)" for name in some)
            counts |= dict(zip(some, self.tx.rows(f"SELECT {sums} FROM {self.rows} AS sqb_rows")[0], strict=True))
        return counts

    def _result(self, audit: AuditWork, query: str, count: int | None) -> AuditResult:
        source = f"FROM (\n{query}\n) AS sqb_bad"
        count = int(self.tx.value(f"SELECT count(*) {source}") if count is None else count)
        if not count:
            return AuditResult(audit.name, "passed")
        result = self.tx.execute(f"SELECT * {source} LIMIT {_SAMPLES}")
        names = ["times" if name == "sqb_times" else name for name in result.keys()]  # noqa: SIM118
        samples = tuple(
            ", ".join(f"{n} = {_shown(value)}" for n, value in zip(names, row, strict=True)) for row in result
        )
        unit = "value" if audit.declared and audit.declared.kind == "unique" else "row"
        return AuditResult(audit.name, "failed" if audit.severity == "error" else "warned", count, samples, unit)


def _shown(value: object) -> str:
    text = "NULL" if value is None else repr(value) if isinstance(value, str) else str(value)
    return text if len(text) <= _WIDEST else f"{text[:_WIDEST]}..."
