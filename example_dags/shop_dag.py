"""An Airflow DAG that looks at the shop project every hour and rebuilds what is stale.

The project reads tables in the schema `raw`. Trigger `shop_ingest` once to create them.
"""

from datetime import UTC, datetime

from airflow_provider_sqb import SqbDag

dag = SqbDag(
    dag_id="shop",
    project_dir="shop",  # Add conn_id="warehouse" to use an Airflow connection instead of the URL in sqb.toml.
    schedule="@hourly",
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    catchup=False,
    doc_md=__doc__,
)
