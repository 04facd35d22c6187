"""Tells Airflow's OpenLineage provider what a task built. Where that is absent or off, it imports and reads nothing."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from airflow_provider_sqb import clock
from airflow_provider_sqb.assets.project import ModelAsset
from airflow_provider_sqb.errors import SqbError
from airflow_provider_sqb.operators.base import SqbOperator

if TYPE_CHECKING:
    from airflow.providers.openlineage.extractors import OperatorLineage

    from airflow_provider_sqb.plan.plan import Plan
    from airflow_provider_sqb.workspace.provenance import Provenance, Written

Summaries = dict[str, dict[str, Any]]


class LineageOperator(SqbOperator):
    """A task that may build.

    It gathers the facts before it lets go of the warehouse. The provider asks later, from a fork that has ten
    seconds, which is too little to wait for a file's lock or to analyse many models.
    """

    sql: str | None = None
    """The query, in a task that runs only one."""

    _provenance: Sequence[Provenance] = ()
    _started = False

    def reported(self, plan: Plan, build: Callable[[], Summaries]) -> Summaries:
        """Calls `build`, and notes the steps that it finished, even if others failed."""
        self._started = True
        if not (plan.models and is_listening()):
            return build()
        workspace, began = self.workspace, clock.now()

        def before_failure() -> Written:
            from airflow_provider_sqb.workspace.provenance import written_since

            return written_since(workspace, plan, began)

        with workspace.connected():
            try:
                summaries = build()
            except Exception:
                self.report(before_failure)
                raise
            self.report(lambda: _written(plan, summaries))
        return summaries

    def report(self, written: Callable[[], Written]) -> None:
        """Notes what these steps read and wrote. A failure to do so is only a warning."""
        self._started = True
        if not is_listening():
            return
        try:
            from airflow_provider_sqb.workspace.provenance import provenance

            holder = self._declared[0] if hasattr(self, "_declared") else self.workspace  # The parse has read it.
            self._provenance = provenance(self.workspace, written(), cache(lambda: holder.graph))
        except Exception as error:
            cause = str(error) if isinstance(error, SqbError) else type(error).__name__  # Only ours hold no secret.
            self.log.warning("OpenLineage will not hear what this task built: %s", cause)

    def get_openlineage_facets_on_start(self) -> None:
        """Given no datasets, the provider reports the outlets, which until a build are all that might be built."""
        if not self._started:
            self._drop_model_outlets()

    def get_openlineage_facets_on_complete(self, task_instance: object) -> OperatorLineage[Any, Any]:
        """Also called when the task has failed or skipped itself."""
        from airflow_provider_sqb.openlineage.facets import operator_lineage

        self._drop_model_outlets()
        if hasattr(self, "_declared"):
            self.inlets = self._declared[2]
        return operator_lineage(self._provenance, self.sql)

    def _drop_model_outlets(self) -> None:
        """No asset event is lost: a build sets these anew, and Airflow takes them before it reports the end."""
        self.outlets = [outlet for outlet in self.outlets if not isinstance(outlet, ModelAsset)]


def is_listening() -> bool:
    """Airflow loads the provider's plugin before a task starts, if it is installed."""
    settings = sys.modules.get("airflow.providers.openlineage.conf")
    return settings is not None and not settings.is_disabled()


def _written(plan: Plan, summaries: Mapping[str, Mapping[str, Any]]) -> Written:
    ended = ((step, summaries[step.name]) for step in plan.models)
    return [(step, summary["rows"]) for step, summary in ended if summary["status"] == "built"]
