"""An SQLAlchemy engine over a bare driver. It only carries text, so it needs no package with the vendor's dialect."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, ClassVar

from sqlalchemy import URL, Engine, create_engine
from sqlalchemy.dialects import registry
from sqlalchemy.engine.default import DefaultDialect

from airflow_provider_sqb.errors import UsageError

_SWITCHES = {"true": True, "false": False}


class Carrier(DefaultDialect):
    """A dialect that passes statements to a driver as they are.

    A subclass's `name` is that of the engine, and of the extra that installs its driver.
    """

    driver = "sqb"
    module: ClassVar[str]
    """The driver's DB-API module."""
    numbers: ClassVar[tuple[str, ...]]
    """The endings of the options that the driver takes as integers."""

    @classmethod
    def import_dbapi(cls) -> Any:
        """Import the driver."""
        return import_module(cls.module)

    @classmethod
    def engine(cls, url: URL, connect: Callable[[], Any] | None = None) -> Engine:
        """Make an engine of this dialect. If `connect` opens its connections, the URL only names the warehouse."""
        registry.register(f"{cls.name}.{cls.driver}", cls.__module__, cls.__name__)
        options = {"creator": connect} if connect else {}
        try:
            return create_engine(url.set(drivername=f"{cls.name}+{cls.driver}"), pool_size=0, **options)
        except ImportError:
            remedy = f"Install this package with its `{cls.name}` extra."
            raise UsageError(f"{cls.name.title()} needs its driver. {remedy}") from None

    def create_connect_args(self, url: URL) -> tuple[list[Any], dict[str, Any]]:
        """Turn a URL's parts and options into the arguments of the driver's `connect`."""
        options = {key: self._parse_option(key, str(value)) for key, value in url.query.items()}
        return [], url.translate_connect_args(username="user") | options

    def _parse_option(self, key: str, text: str) -> str | int:
        if key.endswith(self.numbers) and text.isdigit():
            return int(text)
        return _SWITCHES.get(text.lower(), text)
