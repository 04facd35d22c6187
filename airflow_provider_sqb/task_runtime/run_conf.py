"""What the DAG run itself asks for: its trigger form and, in a backfill, its interval."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from msgspec import Struct, structs

from airflow_provider_sqb.errors import UsageError
from airflow_provider_sqb.plan.request import Request, Restatement
from airflow_provider_sqb.task_runtime.selection import narrowed, selectors

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_sqb.operators.base import SqbOperator


class Form(Struct, frozen=True, kw_only=True):
    """The trigger form's values. They are data, and never pass through Jinja."""

    select: tuple[str, ...] = ()
    full_refresh: bool = False
    restate: tuple[str, ...] = ()
    start: str | None = None
    end: str | None = None


def read_form(params: Mapping[str, Any], prefix: str) -> Form:
    full_refresh = params.get(f"{prefix}full_refresh")
    if not isinstance(full_refresh, bool | None):
        raise UsageError(f"`{prefix}full_refresh` cannot be {full_refresh!r}. Give true or false.")
    form = Form(
        select=selectors(params.get(f"{prefix}select")),
        full_refresh=bool(full_refresh),
        restate=selectors(params.get(f"{prefix}restate")),
        start=_bound(params, f"{prefix}start"),
        end=_bound(params, f"{prefix}end"),
    )
    if form.full_refresh and (form.restate or form.start or form.end):
        raise UsageError(f"`{prefix}full_refresh` builds all history. Leave `restate`, `start` and `end` empty.")
    return form


def for_this_run(task: SqbOperator, context: Context, own: Request, form: Form) -> Request:
    """The task's own request, with what the run adds. An interval in the form replaces a backfill's."""
    wanted = narrowed(own, task.workspace.graph, form.select) if form.select else own
    if form.full_refresh or ((form.start or form.end) and not form.restate):
        return structs.replace(wanted, full_refresh=form.full_refresh, start=form.start, end=form.end)
    start, end = (form.start, form.end) if form.start or form.end else _backfilled(task, context)
    if not (form.restate or start):
        return wanted
    restatement = Restatement(models=form.restate, start=start, end=end, token=token(context))
    return structs.replace(wanted, restate=restatement)


def asks_for_work(context: Context, form_prefix: str | None) -> bool:
    """Whether the run asks for models to be built though nothing has made them stale."""
    form = Form() if form_prefix is None else read_form(context["params"], form_prefix)
    return context["dag_run"].run_type == "backfill" or structs.replace(form, select=()) != Form()


def token(context: Context) -> str:
    """The same for every try of a task.

    Airflow reuses a run's id when an ended run is cleared, backfilled again or deleted and made anew. Those ask for the
    work again, so the run's start and its count of clears tell them apart.
    """
    ti, run = context["ti"], context["dag_run"]
    started = run.start_date.isoformat() if run.start_date else ""
    return "/".join(map(str, (ti.dag_id, ti.run_id, ti.task_id, ti.map_index, started, run.clear_number or 0)))


def _backfilled(task: SqbOperator, context: Context) -> tuple[str | None, str | None]:
    """A backfill run's interval. Equal ends stand for the partition that holds that moment."""
    run = context["dag_run"]
    start, end = run.data_interval_start, run.data_interval_end
    if start is None or end is None or start == end:
        start = end = run.logical_date
    if run.run_type != "backfill" or start is None or end is None:
        return None, None
    zone = task.dag.timezone
    return start.astimezone(zone).isoformat(), end.astimezone(zone).isoformat()


def _bound(params: Mapping[str, Any], name: str) -> str | None:
    value = params.get(name)
    if isinstance(value, bool) or not isinstance(value, str | int | None):
        raise UsageError(f'`{name}` cannot be {value!r}. Give a date, a time or a number, such as "2026-06-20".')
    return None if value is None else str(value).strip() or None
