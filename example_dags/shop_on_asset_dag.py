"""Three Airflow DAGs joined by assets: a load, a refresh of what it touched, and a report on one model.

Trigger `shop_ingest` once to create the shop's tables. Then trigger `shop_load`, and the other two follow.
"""

from datetime import UTC, datetime
from pathlib import Path

from airflow.sdk import DAG, task

from airflow_provider_sqb import SqbDag, Workspace, sqb_asset

SHOP = Path(__file__).parent / "shop"
ORDERS = sqb_asset("raw.orders", project_dir="shop")
REVENUE = sqb_asset("daily_revenue", project_dir="shop")


@task(outlets=[ORDERS])
def load_orders() -> None:
    """Stands in for a real ingest. It need not say which days it loaded."""
    Workspace(SHOP).query((SHOP / "raw" / "new_orders.sql").read_text())


@task(inlets=[REVENUE])
def report(inlet_events=None) -> list[str] | None:
    """The days that the latest build replaced, or None if it built them all."""
    return inlet_events[REVENUE][-1].extra["partitions"]


with DAG(dag_id="shop_load", schedule=None, doc_md=__doc__) as load:
    load_orders()

refresh = SqbDag(
    dag_id="shop_on_asset",
    project_dir="shop",
    refresh_on="assets",
    schedule="@daily",  # The backstop, for edited SQL and for loads that emit no event.
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    catchup=False,
    doc_md=__doc__,
)

with DAG(dag_id="shop_report", schedule=REVENUE, doc_md=__doc__) as reporting:
    report()
