"""Reads and writes state inside a caller's transaction, so that a checkpoint can commit with its rows."""

from collections.abc import Collection, Iterable
from itertools import islice
from typing import Any, TypeVar

from msgspec import DecodeError, json, structs
from sqlalchemy import ColumnElement, Insert, Table, and_, bindparam, or_, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.schema import CreateTable

from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.errors import ConflictError, SqbError
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.environments import ACTIVITY, Activity
from airflow_provider_sqb.state.records import Namespace, NodeState, Record
from airflow_provider_sqb.state.tables import FORMAT, SCHEMA, leases, log, metadata, node_states, state_format
from airflow_provider_sqb.warehouses.database import Database
from airflow_provider_sqb.warehouses.transaction import Transaction

T = TypeVar("T")

_NODE_STATE, _RECORD = json.Decoder(NodeState), json.Decoder(Record)
_MOST_PARAMETERS = 30_000
_READ_NODE_STATES = (
    select(node_states.c.body).where(node_states.c.id.in_(bindparam("ids", expanding=True))).order_by(node_states.c.id)
)
_READ_LOG = select(log.c.body).where(log.c.id.in_(bindparam("ids", expanding=True)))
_UPDATE_NODE_STATE = node_states.update().where(node_states.c.id == bindparam("key"))
_INSERT_NODE_STATE, _INSERT_RECORD = node_states.insert(), log.insert()


class Store:
    def __init__(self, database: Database, tx: Transaction, namespace: Namespace) -> None:
        self._database, self._tx, self._namespace = database, tx, namespace
        self.execute, self._run = tx.connection.execute, tx.bound
        self._absent: set[str] = set()

    def exists(self) -> bool:
        if not self._database.has_table(self._tx, Relation(SCHEMA, state_format.name)):
            return False
        version = max((version for (version,) in self._run(select(state_format.c.version))), default=None)
        if version is None:
            raise SqbError(f"State is damaged: its table `{state_format.name}` is empty. Restore it from a backup.")
        if version > FORMAT:
            raise SqbError(
                f"State has format {version}, from a newer release, and this one reads up to {FORMAT}. "
                "Nothing was changed. Upgrade airflow-provider-sqb here."
            )
        return True

    def create(self, *, outside: bool) -> None:
        """Whatever is missing."""
        if not self.exists():
            self._database.make_schemas(self._tx, {SCHEMA})
            for table in metadata.sorted_tables:
                self.execute(CreateTable(table))
            self._run(state_format.insert(), {"version": FORMAT})
        if outside and not self._database.has_table(self._tx, Relation(SCHEMA, leases.name)):
            self.execute(CreateTable(leases))

    def of(self, environment: str) -> "Store":
        """Another environment of the same target, in the same transaction."""
        return Store(self._database, self._tx, structs.replace(self._namespace, environment=environment))

    @property
    def environment(self) -> str:
        return self._namespace.environment

    def environments(self, *, dropped: bool = False) -> dict[str, Activity]:
        """Those that have run. Prod is among them if it is virtual."""
        query = select(node_states.c.environment, node_states.c.body).where(
            self._target(node_states), node_states.c.name == ACTIVITY
        )
        found = ((name, _read(_NODE_STATE, body).activity) for name, body in self._run(query))
        return {
            name: activity
            for name, activity in sorted(found, key=lambda pair: pair[0])
            if activity and (dropped or activity.at)
        }

    def copy_log(self, other: "Store") -> None:
        """Takes another environment's records for its own."""
        for (body,) in self._run(select(log.c.body).where(other._ours(log))):
            self._log(_read(_RECORD, body))

    def erase(self) -> None:
        """All but the environment's activity."""
        for table in (node_states, log):
            self._run(table.delete().where(self._ours(table), table.c.name != ACTIVITY))

    def all_node_states(self) -> dict[str, NodeState]:
        return _by_name(body for (body,) in self._run(select(node_states.c.body).where(self._ours(node_states))))

    def node_states(self, names: Collection[str], *, hold: bool = False) -> dict[str, NodeState]:
        """With `hold`, none of them can be built again until this transaction ends."""
        query = _READ_NODE_STATES.with_for_update(read=True) if hold and self._database.row_locks else _READ_NODE_STATES
        return _by_name(self._bodies(query, map(self.id, names)))

    def lock(self, name: str) -> NodeState:
        """Writing the head is the lock: a second writer waits or clashes, then starts again and sees our work."""
        node_state = self.node_states([name]).get(name)
        if node_state is not None:
            self.save(node_state)
            return node_state
        self._insert(_INSERT_NODE_STATE, self._row(self.id(name), NodeState(name)))
        return NodeState(name)

    def open_step(
        self, name: str, held: Collection[str], others: Collection[str], *, pure: bool
    ) -> dict[str, NodeState]:
        """Locks a head that will be saved, and reads it with others. The `held` cannot be built meanwhile.

        Where writers never wait for each other, saving is lock enough for a step that a rollback wholly undoes.
        """
        if not (pure and self._database.optimistic):
            return {name: self.lock(name)} | self.node_states(held, hold=True) | self.node_states(others)
        found = self.node_states([name, *held, *others])
        self._absent |= {name} - found.keys()
        return {name: NodeState(name)} | found

    def save(self, node_state: NodeState) -> None:
        if node_state.name in self._absent:
            self._absent.remove(node_state.name)
            self._insert(_INSERT_NODE_STATE, self._row(self.id(node_state.name), node_state))
            return
        self._run(
            _UPDATE_NODE_STATE,
            {"key": self.id(node_state.name), "seq": node_state.seq, "body": json.encode(node_state).decode()},
        )

    def append(self, node_state: NodeState, *records: Record) -> None:
        """Adds records to a locked head's log, and stores the head as they leave it."""
        for record in records:
            self._log(record)
        self.save(structs.replace(node_state, seq=records[-1].seq))

    def records(self, keys: Iterable[tuple[str, int]]) -> dict[tuple[str, int], Record]:
        found = (_read(_RECORD, body) for body in self._bodies(_READ_LOG, (self.id(*key) for key in keys)))
        return {(record.name, record.seq): record for record in found}

    def history(self, name: str | None, limit: int) -> list[Record]:
        """With a name, its records under former names too."""
        logs = self.node_states([name]).get(name, NodeState(name)).logs if name else ()
        parts = [and_(log.c.name == each, log.c.seq > first, log.c.seq <= last) for each, first, last in logs]
        query = select(log.c.body).where(self._ours(log), *([or_(*parts)] if parts else []))
        newest = query.order_by(log.c.recorded_at.desc(), log.c.seq.desc()).limit(limit)
        return [_read(_RECORD, body) for (body,) in self._run(newest)]

    def _log(self, record: Record) -> None:
        row = self._row(self.id(record.name, record.seq), record)
        self._insert(_INSERT_RECORD, row | {"recorded_at": record.at.replace(tzinfo=None)})

    def _insert(self, statement: Insert, row: dict[str, Any]) -> None:
        try:
            self._run(statement, row)
        except IntegrityError:
            raise ConflictError(f"Another run is building `{row['name']}`.") from None

    def _bodies(self, query: Any, ids: Iterable[str]) -> list[str]:
        bodies: list[str] = []
        remaining = iter(ids)
        while some := list(islice(remaining, _MOST_PARAMETERS)):
            bodies += (body for (body,) in self._run(query, {"ids": some}))
        return bodies

    def id(self, *key: object) -> str:
        return digest(*structs.astuple(self._namespace), *key)

    def _keys(self) -> dict[str, str]:
        return dict(zip(("project", "target_schema", "environment"), structs.astuple(self._namespace), strict=True))

    def _ours(self, table: Table) -> ColumnElement[bool]:
        return and_(self._target(table), table.c.environment == self.environment)

    def _target(self, table: Table) -> ColumnElement[bool]:
        return and_(table.c.project == self._namespace.project, table.c.target_schema == self._namespace.schema)

    def _row(self, identity: str, body: NodeState | Record) -> dict[str, Any]:
        return {"id": identity, **self._keys(), "name": body.name, "seq": body.seq, "body": json.encode(body).decode()}


def _by_name(bodies: Iterable[str]) -> dict[str, NodeState]:
    return {node_state.name: node_state for node_state in (_read(_NODE_STATE, body) for body in bodies)}


def _read(decoder: json.Decoder[T], body: str) -> T:
    try:
        return decoder.decode(body)
    except DecodeError as error:
        raise SqbError(f"State is damaged: a row cannot be read ({error}). Restore it from a backup.") from None
