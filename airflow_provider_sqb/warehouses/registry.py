"""The engines, found by name or URL without importing any of them."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from airflow_provider_sqb.errors import UsageError, did_you_mean

if TYPE_CHECKING:
    from airflow_provider_sqb.warehouses.base import Warehouse

DEFAULT_URL = "duckdb:///warehouse.duckdb"
DEFAULT_DIALECT = "duckdb"
_CLASSES = {
    "duckdb": "DuckDB",
    "postgres": "Postgres",
    "trino": "Trino",
    "snowflake": "Snowflake",
    "bigquery": "BigQuery",
    "databricks": "Databricks",
    "redshift": "Redshift",
}
DIALECTS = tuple(_CLASSES)
STATE_SERVERS = ("postgres", "postgresql")
_ALIASES = {"postgresql": "postgres", "gcpbigquery": "bigquery", "google_cloud_platform": "bigquery"}
"""Other URL schemes and Airflow connection types."""


def resolve_dialect(name: str) -> str:
    """Return the dialect that an engine's name, a URL scheme or an Airflow connection type stands for."""
    dialect = _ALIASES.get(name.lower(), name.lower())
    if dialect not in _CLASSES:
        remedy = did_you_mean(dialect, _CLASSES, f"Use one of: {', '.join(_CLASSES)}.")
        raise UsageError(f"`{name}` is not a supported warehouse. {remedy}")
    return dialect


def parse_dialect(url: str) -> str:
    """Return the dialect of the warehouse that a URL names."""
    scheme, separator, _ = url.partition("://")
    is_scheme = scheme.replace("+", "").replace("_", "").isalnum()
    if not separator or not is_scheme:
        raise UsageError(f"The target's url is not a URL. Write one such as {DEFAULT_URL}.")
    engine_name, _, _driver = scheme.partition("+")
    return resolve_dialect(engine_name)


def load_warehouse_class(name: str) -> type["Warehouse"]:
    """Import the engine with this name, and return its class."""
    dialect = resolve_dialect(name)
    module = import_module(f"{__package__}.engines.{dialect}")
    engine_class: type[Warehouse] = getattr(module, _CLASSES[dialect])
    return engine_class


def open_url(url: str, root: Path) -> "Warehouse":
    """Return the warehouse that a URL names. A relative path in the URL starts at `root`."""
    return load_warehouse_class(parse_dialect(url)).from_url(url, root)
