"""One open transaction on a warehouse."""

from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import Connection, CursorResult


class Transaction:
    """Statements reach the driver as they are, so `%`, `:x` and `?` in users' SQL stay text."""

    def __init__(self, connection: Connection, check: Callable[[], None], log: Callable[[str], None] | None) -> None:
        self.connection = connection
        self._check, self._log = check, log

    def write(self, sql: str) -> int | None:
        """Runs and logs a statement. Returns how many rows it wrote, where the engine tells."""
        if self._log:
            self._log(sql)
        result = self.execute(sql)
        count = result.scalar() if result.returns_rows else result.rowcount
        return count if isinstance(count, int) and count >= 0 else None

    def rows(self, sql: str) -> Sequence[Sequence[Any]]:
        return self.execute(sql).all()

    def value(self, sql: str) -> Any:
        return self.execute(sql).scalar()

    def execute(self, sql: str) -> CursorResult[Any]:
        self._check()
        return self.connection.exec_driver_sql(sql, execution_options={"no_parameters": True})
