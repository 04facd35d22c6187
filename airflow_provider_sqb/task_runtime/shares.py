"""Divides a plan among tasks. A share is a model's step and its audits, or an audit of several models."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec import structs

if TYPE_CHECKING:
    from airflow_provider_sqb.plan.plan import Plan


def shares(plan: Plan) -> dict[str, set[str]]:
    """The name of each share that has work, and those that it waits for."""
    audited = {audit.task for audit in plan.audits}
    found = {step.name: {*step.depends_on, *audited.intersection(step.work.inputs)} for step in plan.models}
    for audit in plan.audits:
        found.setdefault(audit.task, set()).update(audit.depends_on)
    return found


def part_of(plan: Plan, names: Iterable[str]) -> Plan:
    """The plan with only the named shares."""
    kept = set(names)
    return structs.replace(
        plan,
        models=tuple(step for step in plan.models if step.name in kept),
        audits=tuple(audit for audit in plan.audits if audit.task in kept),
    )
