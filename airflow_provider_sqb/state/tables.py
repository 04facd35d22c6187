"""The tables that hold state, and their format."""

from sqlalchemy import BigInteger, Column, DateTime, Integer, MetaData, Table, Text

SCHEMA = "_sqb"
FORMAT = 1

metadata = MetaData(schema=SCHEMA)


def _keyed(name: str, *extra: Column[object]) -> Table:
    """`id` hashes the other keys, so that any set of rows is one indexed look-up."""
    keys = (Column(key, Text, nullable=False) for key in ("project", "target_schema", "environment", "name"))
    identity, seq = Column("id", Text, primary_key=True), Column("seq", BigInteger, nullable=False)
    return Table(name, metadata, identity, *keys, seq, *extra, Column("body", Text, nullable=False))


state_format = Table("format", metadata, Column("version", Integer, nullable=False))
node_states = _keyed("heads")
log = _keyed("log", Column("recorded_at", DateTime, nullable=False))

leases = Table(
    "leases",
    MetaData(schema=SCHEMA),
    Column("id", Text, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("machine", Text, nullable=False),
    Column("pid", BigInteger, nullable=False),
    Column("expires", BigInteger, nullable=False),
)
"""Only where state is outside the warehouse. `expires` is in seconds since 1970, by the database's clock."""
