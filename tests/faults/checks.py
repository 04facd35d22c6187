"""What must hold after a fault, and after the run that follows it."""

import re

from faults.project import DAYS, NAMES, SOURCES, VIEWS
from faults.world import DEV, PROD, VERSIONS

_STATE_MOVED = 3


class DamageError(Exception):
    """A promise is broken."""


def require(holds, message):
    if not holds:
        raise DamageError(message)


def whole(found, olds, data, codes, by_day):
    """Each model is as in one of `olds`, or as new code computes it: all of it, or each day for those `by_day`.

    The first of `codes` is the old code. A view shows what any of them makes of the tables that were found.
    """
    news = [data.from_scratch(code) for code in codes[1:]]
    tables = {name: table for name, table in found.items() if name not in VIEWS}
    for name in NAMES:
        if name not in found:
            require(name not in olds[0], f"{name} is gone")
            continue
        others = [data.from_scratch(code, tables) for code in codes] if name in VIEWS else news
        table, allowed = found[name], [each[name] for each in (*olds, *others) if name in each]
        if name in by_day:
            mixed = [day for day in DAYS if table.on(day) not in (each.on(day) for each in allowed)]
            require(not mixed, f"{name} is neither old nor new on {mixed}: {table}")
        else:
            require(table in allowed, f"{name} is neither old nor new: {table}")


def all_or_nothing(found, old, new):
    require(found in (old, new), f"Only some were promoted: {[name for name in found if found[name] != old[name]]}")


def ended_well(heard, *, rivals):
    """Rivals may find that state has moved. Any other error must be one that a retry mends."""
    require("crash" not in heard, heard.get("crash"))
    for code, retryable, message in heard.get("errors", ()):
        require(code == _STATE_MOVED if rivals else retryable, f"It failed with exit code {code}: {message}")


def truthful(heard, found, old):
    for _, _, message in heard.get("errors", ()):
        untouched = NAMES if "Nothing was promoted" in message else re.findall(r"`(\w+)` failed, and is as it", message)
        changed = [name for name in untouched if name not in VIEWS and found.get(name) != old.get(name)]
        require(not changed, f"{changed} changed, but it said: {message}")


def settled(world, schema=PROD, *, promoted=False):
    """Every model is as from scratch, nothing is planned, and nothing else lies in the warehouse."""
    (found, relations), new = world.read(schema), world.data.from_scratch(world.code)
    for name in NAMES:
        require(found.get(name) == new[name], f"{schema}.{name} is {found.get(name)}, and from scratch {new[name]}")
    plan = world.command(environment="prod" if schema == PROD else "dev").workspace().plan()
    views = set(plan.views) - (VIEWS if promoted else set())  # one that only followed its inputs stays until a run
    require(not (plan.models or views), f"Still planned: {[step.name for step in plan.models]}, {views}")
    leftover_tables = [relation for relation in relations if not _belongs(*relation)]
    require(not leftover_tables, f"Left behind: {leftover_tables}")
    return found


def collected(world):
    """After `gc`, there is no versioned table but those that prod shows."""
    versions = sorted(name.partition("__")[0] for schema, name in world.read()[1] if schema == VERSIONS)
    require(versions == sorted(set(NAMES) - VIEWS if world.setup.virtual else ()), f"After gc there are {versions}")


def _belongs(schema, name):
    if schema == VERSIONS:
        return name.partition("__")[0] in NAMES
    return schema == "_sqb" or name in {"raw": SOURCES, PROD: NAMES, DEV: NAMES}.get(schema, ())
