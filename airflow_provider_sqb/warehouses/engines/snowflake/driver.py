"""Snowflake's driver."""

from typing import Any

from sqlalchemy import URL

from airflow_provider_sqb.warehouses.engines.carrier import Carrier

_DOMAINS = (".snowflakecomputing.com", ".snowflakecomputing.cn")


class Driver(Carrier):
    """It reads the URLs of snowflake-sqlalchemy, whose release 1.11 cannot be imported beside SQLAlchemy 2.1."""

    name = "snowflake"
    module = "snowflake.connector"
    numbers = ("_timeout", "_port", "_threads")
    supports_statement_cache = False

    def create_connect_args(self, url: URL) -> tuple[list[Any], dict[str, Any]]:
        """The URL's host is an account, unless it has Snowflake's domain or a port."""
        _, options = super().create_connect_args(url)
        database, _, schema = options.pop("database", "").partition("/")
        host = options.get("host", "")
        account = host.partition(".")[0] if url.port or host.endswith(_DOMAINS) else options.pop("host", "")
        return [], {"account": account, "database": database, "schema": schema or None} | options

    def do_commit(self, dbapi_connection: Any) -> None:
        """Each statement has committed by itself, so this would be a round trip for nothing."""

    def do_rollback(self, dbapi_connection: Any) -> None:
        """Likewise."""

    def is_disconnect(self, e: Any, connection: Any, cursor: Any) -> bool:
        return str(getattr(e, "sqlstate", "")).startswith("08")
