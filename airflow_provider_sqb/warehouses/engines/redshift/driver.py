"""Amazon's driver."""

from typing import Any

from airflow_provider_sqb.warehouses.engines.carrier import Carrier


class Driver(Carrier):
    """Connects through Amazon's own connector.

    PostgreSQL's dialect is not used, since it would begin by asking for settings that Redshift lacks.
    """

    name = "redshift"
    module = "redshift_connector"
    numbers = ("timeout", "_statements", "_idle", "_interval", "_count", "_port", "_version")
    supports_statement_cache = False

    def is_disconnect(self, e: Any, connection: Any, cursor: Any) -> bool:
        """Return whether an error came with no answer from the server."""
        return not get_error_fields(e)


def get_error_fields(error: BaseException) -> dict[str, str]:
    """Return the fields of the server's answer, or none if no answer came.

    `C` is the SQLSTATE, `M` the message, `D` the detail and `H` the hint.
    """
    if error.args and isinstance(error.args[0], dict):
        return error.args[0]
    return {}
