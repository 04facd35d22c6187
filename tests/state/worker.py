"""A process beside the tests' own: `python worker.py ROLE ROOT URL STATE`. An empty argument stands for None.

It pauses by printing `paused` and waiting for a line. Except for `migrate`, the roles run under any release.
"""

import sys
from pathlib import Path

from airflow_provider_sqb import Listener, Request, SqbError, Workspace


def pause():
    print("paused", flush=True)
    input()


class PauseOnce(Listener):
    """Pauses before a step takes its lock, or else at its first statement."""

    def __init__(self, moment):
        self._moment = moment

    def started(self, step):
        self._reach("before_step")

    def statement(self, step, sql):
        self._reach("within_step")

    def _reach(self, moment):
        if moment == self._moment:
            self._moment = None
            pause()


def build(workspace, moment):
    """Builds the model `extra`. Then it plans again, and prints how both ended."""
    result = workspace.run(workspace.prepare(Request(select=("extra",))), listener=PauseOnce(moment))
    print(result.outcomes[0].status, flush=True)
    pause()
    try:
        workspace.plan()
    except SqbError as error:
        print(error)


def migrate(root, url, state):
    """Writes to state, and prints whether it was the one to convert the rows."""
    from airflow_provider_sqb.state.backend import open_backend
    from airflow_provider_sqb.state.migration import migrate as migration
    from airflow_provider_sqb.state.records import Namespace
    from airflow_provider_sqb.warehouses.registry import open_url

    backend = open_backend(open_url(url or "duckdb:///warehouse.duckdb", root), state)
    convert_row = migration.convert_row
    converted = []

    def convert_after_a_pause(*arguments):
        if not converted:
            pause()
        converted.append(arguments)
        return convert_row(*arguments)

    migration.convert_row = convert_after_a_pause
    pause()
    backend.with_store(Namespace("frozen", "analytics"), lambda store: store.lock("daily"))
    print("converted" if converted else "found it done")


def main(role, root, url, state):
    if role == "migrate":
        migrate(Path(root), url, state)
    else:
        build(Workspace(root, url=url, state=state), role)


if __name__ == "__main__":
    main(*(argument or None for argument in sys.argv[1:]))
