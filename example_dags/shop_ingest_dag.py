"""An Airflow DAG that loads a day of orders, then brings the shop's models up to date in a task group."""

from pathlib import Path

from airflow.sdk import DAG, task

from airflow_provider_sqb import SqbTaskGroup, Workspace

SHOP = Path(__file__).parent / "shop"


@task
def load(script: str) -> None:
    """Stands in for a real ingest: runs one of the project's scripts of sample rows."""
    Workspace(SHOP).query((SHOP / "raw" / script).read_text())


with DAG(dag_id="shop_ingest", schedule=None, max_active_runs=1, doc_md=__doc__) as dag:
    create_tables = load.override(task_id="create_tables")("tables.sql")
    load_orders = load.override(task_id="load_orders")("new_orders.sql")
    transform = SqbTaskGroup(group_id="transform", project_dir="shop")

    create_tables >> load_orders >> transform
