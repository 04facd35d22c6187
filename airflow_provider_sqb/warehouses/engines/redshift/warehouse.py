"""Connections to Redshift, and its writes."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Engine

from airflow_provider_sqb.errors import ConflictError, TransientError, UsageError, WarehouseError
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.base import OwnViews, Rows, Warehouse
from airflow_provider_sqb.warehouses.catalog import Entry, Function, Kind
from airflow_provider_sqb.warehouses.engines.redshift import catalog, driver
from airflow_provider_sqb.warehouses.engines.redshift.reshape import keeping_grants, refill
from airflow_provider_sqb.warehouses.engines.redshift.statements import RedshiftStatements
from airflow_provider_sqb.warehouses.sql import values
from airflow_provider_sqb.warehouses.transaction import Transaction

_CONFLICTS = ("40001", "40P01")
_NOT_SERIALIZABLE = "1023"
"""Redshift's own code, which it gives as the message of an internal error."""
_PASSING = ("08", "25006", "53", "55P03", "57", "58")
_TRIAL, _RETYPED = Relation("", "sqb_trial"), Relation("", "sqb_retyped")
_HASHABLE = {
    "boolean": "CAST({} AS INTEGER)",
    "super": "JSON_SERIALIZE({})",
    "binary varying": "MD5(TO_HEX({}))",
    "geometry": "MD5(ST_AsEWKT({}))",
    "geography": "MD5(ST_AsEWKT({}))",
} | dict.fromkeys(("time with time zone", "time without time zone", "interval"), "CAST({} AS VARCHAR)")


class Redshift(Warehouse):
    sql: RedshiftStatements = RedshiftStatements()
    holds_state = False

    @classmethod
    def make_engine(cls, url: URL, root: Path) -> Engine:
        if not url.database:
            raise UsageError("Redshift needs a database to build in. Name it, as in redshift://user@host:5439/shop.")
        return driver.Driver.engine(url)

    def begin(self, tx: Transaction) -> None:
        """A rollback undoes these, so they are set each time."""
        tx.execute("SET timezone TO 'UTC'")
        tx.execute("SET datestyle TO 'ISO, YMD'")
        if "sqb_pid" not in tx.connection.info:
            tx.connection.info["sqb_pid"] = tx.value("SELECT pg_backend_pid()")

    def interrupt(self, tx: Transaction) -> None:
        """From another session, since the driver cannot cancel."""
        with self.engine.connect() as other:
            other.exec_driver_sql(f"SELECT pg_cancel_backend({int(tx.connection.info['sqb_pid'])})")

    def classify(self, error: BaseException) -> type[WarehouseError]:
        fields = driver.fields(error)
        if fields.get("C") in _CONFLICTS or fields.get("M") == _NOT_SERIALIZABLE:
            return ConflictError
        return TransientError if fields.get("C", "08").startswith(_PASSING) else WarehouseError

    def message(self, error: BaseException) -> str:
        fields = driver.fields(error)
        return "\n".join(fields[key].strip() for key in "MDH" if key in fields) or super().message(error)

    def schemas(self, tx: Transaction) -> set[str]:
        return {name for (name,) in tx.rows("SELECT nspname FROM pg_namespace")}

    def catalog(self, tx: Transaction, relations: Collection[Relation]) -> dict[Relation, Entry]:
        return catalog.entries(tx, self.sql, relations)

    def columns(self, tx: Transaction, relation: Relation) -> tuple[Column, ...]:
        entry = self.catalog(tx, [relation]).get(relation)
        if entry is None or not entry.usable:
            tx.execute(f"SELECT * FROM {self.sql.relation(relation)} LIMIT 0")  # raises the engine's own error
            raise WarehouseError(f"The columns of {relation} are not in the catalog. Check this user's grants on it.")
        return entry.columns

    def describe(self, tx: Transaction, query: str) -> tuple[Column, ...] | None:
        """In another session: there are no savepoints, so an error would end this transaction."""
        try:
            return self.atomically(lambda other: self._columns_of(other, query))
        except TransientError:
            raise
        except WarehouseError:
            return None

    def _columns_of(self, tx: Transaction, query: str) -> tuple[Column, ...]:
        tx.execute(self.sql.stage(_TRIAL, f"SELECT * FROM (\n{query}\n) AS sqb_rows LIMIT 0"))
        columns = self.columns(tx, _TRIAL)
        tx.execute(self.sql.drop("table", _TRIAL))
        return columns

    def functions(self, tx: Transaction, names: Collection[str]) -> Mapping[str, Function]:
        return catalog.functions(tx, self.sql, names)

    def routines(self, tx: Transaction, relations: Collection[Relation]) -> set[Relation]:
        return set(catalog.overloads(tx, self.sql, relations))

    def replace_function(self, tx: Transaction, relation: Relation, create: str, own: OwnViews) -> None:
        """New types would make a second function beside the old one, or be refused. A trial tells which they are."""
        name, trial = self.sql.relation(relation), Relation(relation.schema, _TRIAL.name)
        if old := catalog.overloads(tx, self.sql, [relation]).get(relation):
            tx.execute(create.replace(name, self.sql.relation(trial), 1))
            ((arguments, returns),) = catalog.overloads(tx, self.sql, [trial])[trial].items()
            tx.execute(f"DROP FUNCTION {self.sql.relation(trial)}({arguments})")
            for types, _ in sorted(old.items() - {(arguments, returns)}):
                tx.write(f"DROP FUNCTION {name}({types})")
        tx.write(create)

    @contextmanager
    def staged(self, tx: Transaction, columns: Sequence[Column], rows: Rows, beside: Relation) -> Iterator[str]:
        """By INSERT, since COPY reads only from Amazon's storage."""
        table = values.stage_for(self.sql, beside)
        for statement in values.filling(self.sql, table, len(columns), rows):
            tx.write(statement, quietly=True)
        yield values.reading(self.sql, table, columns)
        tx.execute(self.sql.drop("table", table))

    def row_hash(self, columns: Sequence[Column], stored: bool) -> str:
        """FNV_HASH reads every bit of a value, but sums of it collide when rows swap values. So MD5 follows."""
        texts = (f"coalesce(CAST(FNV_HASH({self._hashable(column)}) AS VARCHAR(20)), '')" for column in columns)
        joined = " || ',' || ".join(texts)
        return f"CAST(STRTOL(left(md5({joined}), 15), 16) AS DECIMAL(38, 0))"

    def _hashable(self, column: Column) -> str:
        return _HASHABLE.get(re.sub(r"\(.*\)", "", column.type), "{}").format(self.sql.name(column.name))

    def replace(
        self,
        tx: Transaction,
        kind: Kind,
        relation: Relation,
        query: str,
        found: Kind | None,
        own: OwnViews,
        axis: Axis | None = None,
    ) -> int | None:
        """It goes by what is there now: a killed try may have committed, and its state not."""
        sql, entry = self.sql, self.catalog(tx, [relation]).get(relation)
        if entry and entry.kind == kind == "table":
            stage = sql.stage_for(relation)
            self.stage(tx, stage, query)
            rows = refill(tx, sql, relation, stage)
            tx.execute(sql.drop("table", stage))
            return rows
        columns = self._columns_of(tx, query) if kind == "view" else None  # a late-binding view is not checked
        if entry is None or (entry.kind == kind and entry.columns == columns and own(relation)):  # ours binds late
            tx.write(sql.create(kind, relation, query, replace=entry is not None, axis=axis))
        else:
            with keeping_grants(tx, sql, relation, relation):
                super().replace(tx, kind, relation, query, entry.kind, own, axis)
        return self._count(tx, relation) if kind == "table" else None

    def stage(self, tx: Transaction, table: Relation, query: str) -> int | None:
        super().stage(tx, table, query)
        return self._count(tx, table)

    def _count(self, tx: Transaction, table: Relation) -> int:
        """CREATE does not tell."""
        return int(tx.value(f"SELECT count(*) FROM {self.sql.relation(table)}"))

    def swap_in(
        self,
        tx: Transaction,
        relation: Relation,
        built: Relation,
        found: Kind | None,
        own: OwnViews,
        axis: Axis | None = None,
    ) -> None:
        if found == "table":
            refill(tx, self.sql, relation, built)
            tx.write(self.sql.drop("table", built))
            return
        with keeping_grants(tx, self.sql, relation, relation):
            super().swap_in(tx, relation, built, found, own, axis)

    def move(self, tx: Transaction, kind: Kind, old: Relation, new: Relation) -> None:
        with keeping_grants(tx, self.sql, old, new):
            for statement in self.sql.move(kind, old, new):
                tx.write(statement)

    def alter(
        self,
        tx: Transaction,
        table: Relation,
        added: Sequence[Column],
        removed: Sequence[Column],
        retyped: Sequence[Column],
        own: OwnViews,
        axis: Axis | None = None,
    ) -> None:
        """To retype a column, or to drop one that is a key, the rows are written again."""
        sql, gone, types = self.sql, {column.name for column in removed}, {c.name: c.type for c in retyped}
        keys = catalog.keys(tx, sql, table) if gone else None
        if not types and not (keys and gone & {*keys.distributed_by, *keys.sorted_by}):
            super().alter(tx, table, added, removed, (), own)
            return
        kept = [column.name for column in self.columns(tx, table) if column.name not in gone]
        columns = [(sql.cast(sql.name(name), types[name]) if name in types else sql.name(name), name) for name in kept]
        columns += ((sql.cast("NULL", column.type), column.name) for column in added)
        listed = ", ".join(f"{value} AS {sql.name(name)}" for value, name in columns)
        tx.write(sql.stage(_RETYPED, f"SELECT {listed} FROM {sql.relation(table)}"))
        refill(tx, sql, table, _RETYPED)
        tx.execute(sql.drop("table", _RETYPED))
