"""Plans a project on assumed state, with no warehouse, no database of state and no other process."""

from dataclasses import replace

from airflow_provider_sqb import Request, clock
from airflow_provider_sqb.planning.inputs.scope import resolve_scope
from airflow_provider_sqb.planning.offline.assumed_state import assume_built
from airflow_provider_sqb.planning.planner import make_plan
from airflow_provider_sqb.planning.walk import draft_plan
from airflow_provider_sqb.warehouses import registry
from support.site import Site

SOURCE_COLUMNS = {
    "raw.visits": ("day", "shopper", "pages", "seen_at"),
    "raw.shoppers": ("shopper", "city", "level"),
}
"""Those of `support.site.SOURCES`."""


class Sketch(Site):
    """A site for tests whose subject is the plan. It has no rows, its sources never move, and it cannot run."""

    def __init__(self, root):
        super().__init__(root, "duckdb:///never/opened.duckdb")
        self._built = None
        self._built_at = None

    def assume_built(self, **models):
        """Writes models, and takes the whole project as built just now."""
        self.write(**models)
        self._built = self.workspace.graph
        self._built_at = clock.now()

    def plan(self, **request):
        """Returns the plan that leads from what is assumed to be built to the files as they are."""
        workspace = self.workspace
        graph = workspace.graph
        sql = registry.load_warehouse_class("duckdb").sql
        built = self._built or replace(graph, nodes={})
        inputs = assume_built(built, graph, SOURCE_COLUMNS, workspace.namespace, self._built_at or clock.now(), sql)
        catalog = dict(inputs.catalog)
        for name, source in graph.sources.items():
            if name not in SOURCE_COLUMNS:
                catalog.pop(source.relation, None)
        inputs = replace(inputs, catalog=catalog, now=clock.now(), timeless=False)
        draft = draft_plan(graph, resolve_scope(Request(**request), graph), inputs, sql, thorough=False)
        return make_plan(draft, sql)
