"""An engine for a connection of type `snowflake`."""

from airflow.sdk import Connection
from sqlalchemy import URL, Engine

from airflow_provider_sqb.errors import UsageError
from airflow_provider_sqb.hooks.borrowed import opener
from airflow_provider_sqb.warehouses.engines.snowflake.driver import Driver

_HOOK = "airflow.providers.snowflake.hooks.snowflake.SnowflakeHook"


def engine(connection: Connection) -> Engine:
    """The hook signs in, by whichever means. The URL only names the warehouse."""
    extra = {key.removeprefix("extra__snowflake__"): value for key, value in connection.extra_dejson.items()}
    if not (extra.get("account") and extra.get("database")):
        raise UsageError(f"Connection `{connection.conn_id}` must name an `account` and a `database`. Add them to it.")
    host = ".".join(filter(None, (extra["account"], extra.get("region"))))
    url = URL.create("snowflake", password=connection.password, host=host, database=extra["database"])
    return Driver.engine(url, opener(connection, _HOOK, "snowflake"))
