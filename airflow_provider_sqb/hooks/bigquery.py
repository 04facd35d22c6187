"""BigQuery, through the Google provider's hook."""

from importlib import import_module
from pathlib import Path
from typing import Any

from airflow.sdk import Connection
from sqlalchemy import URL, Engine

from airflow_provider_sqb.errors import UnreachableError
from airflow_provider_sqb.hooks.borrowed import hook_class
from airflow_provider_sqb.warehouses.engines.bigquery import BigQuery

_HOOK = "airflow.providers.google.cloud.hooks.bigquery.BigQueryHook"


def engine(connection: Connection) -> Engine:
    """On the hook's client. The hook's own engine would ignore its location, impersonation and stored keys."""
    make = _hook_class(connection)
    try:
        hook = make(gcp_conn_id=connection.conn_id, use_legacy_sql=False)
        client = hook.get_client(project_id=hook.project_id, location=hook.location or None)
    except Exception as error:  # its text may quote a key
        raise UnreachableError(
            f"Connection `{connection.conn_id}` gives no credentials for BigQuery ({type(error).__name__})."
            " Check its key and its project."
        ) from None
    config = import_module("google.cloud.bigquery").QueryJobConfig
    client.default_query_job_config = config(labels=hook.labels or {}, priority=hook.priority or "INTERACTIVE")
    url = URL.create("bigquery", host=client.project, query={"user_supplied_client": "true"})
    return BigQuery.make_engine(url, Path.cwd(), client=client)


def _hook_class(connection: Connection) -> Any:
    """It takes the connection in hand, which outside a task it could not look up again."""
    base = hook_class(connection, _HOOK, "bigquery")
    return type(base.__name__, (base,), {"get_connection": staticmethod(lambda conn_id: connection)})
