"""Amazon's driver."""

from typing import Any

from airflow_provider_sqb.warehouses.engines.carrier import Carrier


class Driver(Carrier):
    """PostgreSQL's dialect would begin by asking for settings that Redshift lacks."""

    name = "redshift"
    module = "redshift_connector"
    numbers = ("timeout", "_statements", "_idle", "_interval", "_count", "_port", "_version")
    supports_statement_cache = False

    def is_disconnect(self, e: Any, connection: Any, cursor: Any) -> bool:
        return not fields(e)


def fields(error: BaseException) -> dict[str, str]:
    """Of the server's answer: `C` is its SQLSTATE, `M` the message, `D` the detail. Empty if none came."""
    return error.args[0] if error.args and isinstance(error.args[0], dict) else {}
