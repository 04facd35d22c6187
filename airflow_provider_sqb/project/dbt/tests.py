"""dbt's tests as audits."""

from collections.abc import Iterator
from typing import Any

from airflow_provider_sqb.project.dbt.manifest import DbtNode
from airflow_provider_sqb.project.models.quality import Severity

_ANY = "!= 0"
_USUAL = {"fail_calc": "count(*)", "warn_if": _ANY, "error_if": _ANY, "where": None, "limit": None}


def as_declared(test: DbtNode) -> dict[str, Any] | None:
    """A plain `unique`, as a header would have it. As a query it would see only a batch's rows."""
    metadata, column = test.test_metadata or {}, test.column_name or ""
    usual = all((test.config.get(key) or value) == value for key, value in _USUAL.items())
    own = not metadata.get("namespace") and "macro.dbt.test_unique" in test.depends_on.macros
    if not (metadata.get("name") == "unique" and own and usual and column.isidentifier()):
        return None
    return {"unique": {"columns": [column], "severity": _severity(test)}}


def as_queries(test: DbtNode, sql: str) -> Iterator[tuple[str, Severity, str]]:
    """Names, severities and queries of bad rows. A test with two thresholds is two audits."""
    calculation, warn_if, error_if = (
        test.config.get(key) or _USUAL[key] for key in ("fail_calc", "warn_if", "error_if")
    )

    def query(threshold: object) -> str:
        if (calculation, threshold) == (_USUAL["fail_calc"], _ANY):
            return sql
        counted = f"select {calculation} as failures from (\n{sql}\n) as tested"
        return f"select failures from ({counted}) as counted where failures {threshold}"

    if _severity(test) == "warn":
        yield test.name, "warn", query(warn_if)
        return
    yield test.name, "error", query(error_if)
    if warn_if != error_if:
        yield f"{test.name}_warning", "warn", query(warn_if)


def _severity(test: DbtNode) -> Severity:
    return "warn" if str(test.config.get("severity")).lower() == "warn" else "error"
