"""A warehouse that is never opened. Its statements can be written, and whatever else is asked of it is refused."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NoReturn

from airflow_provider_sqb.errors import UsageError
from airflow_provider_sqb.warehouses.base import Warehouse
from airflow_provider_sqb.warehouses.sql.statements import Statements


def refuse(*_: Any, **__: Any) -> NoReturn:
    raise UsageError("This needs a warehouse, and none is opened offline. Run the plan's SQL yourself, then commit it.")


class Absent(Warehouse):
    holds_state = False

    def __init__(self, sql: Statements, root: Path) -> None:
        self.sql, self.root = sql, root

    def connected(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()

    def cancel(self) -> None:
        """Nothing runs."""

    atomically = make_engine = begin = interrupt = classify = refuse
    schemas = catalog = columns = describe = functions = routines = staged = row_hash = refuse
