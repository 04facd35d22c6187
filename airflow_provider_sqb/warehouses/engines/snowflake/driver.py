"""Snowflake's driver."""

from typing import Any

from sqlalchemy import URL

from airflow_provider_sqb.warehouses.engines.carrier import Carrier

_DOMAINS = (".snowflakecomputing.com", ".snowflakecomputing.cn")


class Driver(Carrier):
    """Connects through Snowflake's own connector, and reads the URLs of snowflake-sqlalchemy.

    That package is not used itself, since its release 1.11 cannot be imported beside SQLAlchemy 2.1.
    """

    name = "snowflake"
    module = "snowflake.connector"
    numbers = ("_timeout", "_port", "_threads")
    supports_statement_cache = False

    def create_connect_args(self, url: URL) -> tuple[list[Any], dict[str, Any]]:
        """Turn a URL into the connector's arguments.

        The URL's host is an account, unless it has Snowflake's domain or a port.
        """
        _, options = super().create_connect_args(url)
        database, _, schema = options.pop("database", "").partition("/")
        host = options.get("host", "")
        if url.port or host.endswith(_DOMAINS):
            account = host.partition(".")[0]
        else:
            account = host
            options.pop("host", None)
        return [], {"account": account, "database": database, "schema": schema or None} | options

    def do_commit(self, dbapi_connection: Any) -> None:
        """Do nothing. Each statement has committed by itself, so a commit would be a wasted round trip."""

    def do_rollback(self, dbapi_connection: Any) -> None:
        """Do nothing. Each statement has committed by itself, so a rollback would be a wasted round trip."""

    def is_disconnect(self, e: Any, connection: Any, cursor: Any) -> bool:
        """Return whether an error has the SQLSTATE of a lost connection."""
        return str(getattr(e, "sqlstate", "")).startswith("08")
