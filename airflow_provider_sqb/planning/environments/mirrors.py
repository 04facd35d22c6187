"""An environment's state as it will be once it has caught up with prod."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from msgspec import structs

from airflow_provider_sqb.planning.inputs.plan_inputs import Situation
from airflow_provider_sqb.planning.inputs.renames import unseen
from airflow_provider_sqb.state.changes import Change, merged
from airflow_provider_sqb.state.environments import Fork
from airflow_provider_sqb.state.records import Head
from airflow_provider_sqb.state.versions import Mirror, mirrored


def mirrors(names: Collection[str], own: Collection[str], ours: Situation, prod: Situation) -> Iterator[Mirror]:
    """All models but the `own` show prod's. Those that are gone from the project show nothing."""
    for name in names:
        head, theirs = ours.head(name), prod.head(name)
        fork = head.fork
        level = fork is not None and (fork.seq, fork.version) == (theirs.seq, theirs.version)
        if name in own and fork and not level:
            apart = merged([*fork.apart, *_since(fork, theirs, prod)])
            yield Mirror(name=name, base=head.seq, fork=Fork(theirs.seq, theirs.version, fork.origin, apart))
        elif name not in own and not (level and head.borrowed and not head.intent):
            changes = merged([*fork.apart, *_since(fork, theirs, prod), *_unsettled(head)]) if fork else ()
            fork = Fork(theirs.seq, theirs.version)
            yield Mirror(name=name, base=head.seq, fork=fork, built=theirs.built, changes=changes)
    for name, head in ours.heads.items():
        if head.fork and head.built and name not in names:
            yield Mirror(name=name, base=head.seq, fork=Fork(0, ""), changes=(Change("code"),))


def with_mirrors(ours: Situation, found: Sequence[Mirror]) -> Situation:
    heads, records = dict(ours.heads), dict(ours.records)
    for mirror in found:
        heads[mirror.name], record = mirrored(ours.head(mirror.name), mirror, ours.now)
        records[record.name, record.seq] = record
    return replace(ours, heads=heads, records=records)


def wanted_of_prod(ours: Situation, prod: Situation) -> Iterator[tuple[str, int]]:
    for name, head in ours.heads.items():
        yield from unseen(prod.head(name), {name: head.fork.seq}) or () if head.fork else ()


def taken_over(head: Head) -> Head:
    """As a branch has it. Only finished tables are shared: the rest is prod's again, until it is built anew."""
    built, settled = head.built, not (head.intent or head.shadow)
    head = structs.replace(head, shown=None, retired=(), intent=None, shadow=None)
    if built is None or head.fork is None or head.borrowed:
        return head
    if built.versioned and settled:
        return structs.replace(head, built=structs.replace(built, shared=True))
    return structs.replace(head, built=None, fork=structs.replace(head.fork, origin="borrowed", version="?"))


def _since(fork: Fork, theirs: Head, prod: Situation) -> list[Change]:
    keys = unseen(theirs, {theirs.name: fork.seq})
    return [Change("code")] if keys is None else [change for key in keys for change in prod.records[key].changes]


def _unsettled(head: Head) -> tuple[Change, ...]:
    return head.intent.owed.changes if head.intent else ()
