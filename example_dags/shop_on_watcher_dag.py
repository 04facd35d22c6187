"""An Airflow DAG that refreshes the shop whenever its sources move, whoever loaded them. It needs a triggerer.

Trigger `shop_ingest` once to create the shop's tables. Then insert a row into `raw.orders`, on any day.
"""

from airflow_provider_sqb import SqbDag

dag = SqbDag(
    dag_id="shop_on_watcher",
    project_dir="shop",
    refresh_on="watchers",
    watcher_args={"poke_interval": 30, "settle": 2},  # Seconds between looks, and of quiet that end a load.
    doc_md=__doc__,
)
