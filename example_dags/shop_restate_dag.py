"""An Airflow DAG that computes some days of the shop's revenue again. Trigger it with the first and last day.

Trigger `shop_ingest` once before it, to create the shop's tables.
"""

from airflow.sdk import DAG, Param

from airflow_provider_sqb import SqbRestateOperator

with DAG(
    dag_id="shop_restate",
    schedule=None,
    params={
        "first_day": Param("2026-06-01", type="string", format="date"),
        "last_day": Param("2026-06-02", type="string", format="date"),
    },
    doc_md=__doc__,
) as dag:
    SqbRestateOperator(
        task_id="restate_revenue",
        project_dir="shop",
        models="daily_revenue",
        start="{{ params.first_day }}",
        end="{{ params.last_day }}",
        run=True,  # Without it, the days stay owed until the next run of `shop` builds them.
        retries=2,  # A retry resumes after the last batch that committed.
    )
