"""The changes that a watcher has announced, kept in Airflow's asset state store where there is one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from airflow_provider_sqb.triggers.threads import off_loop

if TYPE_CHECKING:
    from airflow.sdk.types import Logger

    from airflow_provider_sqb.triggers.watch import Tokens, WatchResult


class Watermark:
    """Without a store, or with one that fails, a restart repeats the event of a change that no run has consumed."""

    def __init__(self, store: Any, key: str, log: Logger) -> None:
        self._store, self._key, self._log = store, key, log
        self._saved: Tokens = {}
        self.tokens: Tokens = {}

    async def load(self) -> None:
        if self._store is None:
            return
        try:
            self.tokens = self._saved = dict(await off_loop(lambda: self._store.get(self._key)) or {})
        except Exception as error:
            self._log.warning("The watermark cannot be read (%s). An event may repeat.", type(error).__name__)

    async def save(self) -> None:
        if self._store is None or self.tokens == self._saved:
            return
        try:
            await off_loop(lambda: self._store.set(self._key, self.tokens))
            self._saved = self.tokens
        except Exception as error:
            self._log.warning("The watermark cannot be stored (%s). It is tried again.", type(error).__name__)

    def advance(self, result: WatchResult) -> None:
        self.tokens = {**self.tokens, **{status.name: status.token for status in result.moved({})}}

    def forget_current(self, result: WatchResult) -> None:
        """A source that is current has no standing change, so whatever moves it next is news."""
        current = {status.name for status in result.statuses if status.state == "current"}
        self.tokens = {name: token for name, token in self.tokens.items() if name not in current}
