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
    """A subclass's `name` is that of the engine and of its extra."""

    driver = "sqb"
    module: ClassVar[str]
    numbers: ClassVar[tuple[str, ...]]
    """The endings of the options that the driver takes as integers."""

    @classmethod
    def import_dbapi(cls) -> Any:
        return import_module(cls.module)

    @classmethod
    def engine(cls, url: URL, connect: Callable[[], Any] | None = None) -> Engine:
        """With `connect`, the URL only names the warehouse."""
        registry.register(f"{cls.name}.{cls.driver}", cls.__module__, cls.__name__)
        creator = {"creator": connect} if connect else {}
        try:
            return create_engine(url.set(drivername=f"{cls.name}+{cls.driver}"), pool_size=0, **creator)
        except ImportError:
            remedy = f"Install this package with its `{cls.name}` extra."
            raise UsageError(f"{cls.name.title()} needs its driver. {remedy}") from None

    def create_connect_args(self, url: URL) -> tuple[list[Any], dict[str, Any]]:
        options = {key: self._option(key, str(value)) for key, value in url.query.items()}
        return [], url.translate_connect_args(username="user") | options

    def _option(self, key: str, text: str) -> str | int:
        return int(text) if key.endswith(self.numbers) and text.isdigit() else _SWITCHES.get(text.lower(), text)
