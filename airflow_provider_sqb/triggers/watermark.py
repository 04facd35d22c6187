"""The changes that a watcher has announced, kept in Airflow's asset state store where there is one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from airflow_provider_sqb.triggers.threads import off_loop

if TYPE_CHECKING:
    from airflow.sdk.types import Logger

    from airflow_provider_sqb.triggers.watch import Tokens, WatchResult


class Watermark:
    """The token of each source's last announced change.

    Without a store, or with one that fails, a restart repeats the event of a change that no run has consumed.
    """

    def __init__(self, store: Any, key: str, log: Logger) -> None:
        self._store = store
        self._key = key
        self._log = log
        self._saved: Tokens = {}
        self.tokens: Tokens = {}

    async def load(self) -> None:
        """Reads the stored tokens."""
        if self._store is None:
            return
        try:
            stored = await off_loop(lambda: self._store.get(self._key))
            self.tokens = dict(stored or {})
            self._saved = self.tokens
        except Exception as error:
            self._log.warning("The watermark cannot be read (%s). An event may repeat.", type(error).__name__)

    async def save(self) -> None:
        """Stores the tokens, if they have changed."""
        if self._store is None or self.tokens == self._saved:
            return
        try:
            await off_loop(lambda: self._store.set(self._key, self.tokens))
            self._saved = self.tokens
        except Exception as error:
            self._log.warning("The watermark cannot be stored (%s). It is tried again.", type(error).__name__)

    def advance(self, result: WatchResult) -> None:
        """Notes the result's changes as announced."""
        moved = {status.name: status.token for status in result.list_moved({})}
        self.tokens = {**self.tokens, **moved}

    def forget_current(self, result: WatchResult) -> None:
        """Drops the tokens of current sources. They have no standing change, so whatever moves them next is news."""
        current = {status.name for status in result.statuses if status.state == "current"}
        self.tokens = {name: token for name, token in self.tokens.items() if name not in current}
