"""Sorts DuckDB's functions by how they behave. A macro behaves like the functions in its body."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from airflow_provider_sqb.analysis.flows import Behaviour
from airflow_provider_sqb.warehouses.catalog import Function
from airflow_provider_sqb.warehouses.engines.routines import collect_words
from airflow_provider_sqb.warehouses.transaction import Transaction

# DuckDB 1 lists window functions among the aggregates, and DuckDB 2 apart.
# A function that reads the clock is CONSISTENT_WITHIN_QUERY in all its overloads. DuckDB 2 says the same of the
# overloads of `year` or `date_trunc` that read the time zone, but ours is always UTC.
_FUNCTIONS = """
SELECT lower(function_name), bool_or(NOT internal), bool_or(function_type IN ('aggregate', 'window')),
       bool_or(stability = 'VOLATILE') OR bool_and(stability = 'CONSISTENT_WITHIN_QUERY'),
       string_agg(parameters::text || macro_definition, ' ' ORDER BY macro_definition)
FROM duckdb_functions() WHERE function_type IN ('scalar', 'aggregate', 'window', 'macro', 'table_macro') GROUP BY 1"""
_WORDS = re.compile(r'\w+(?="?\()|\bselect\b')


class _Overloads(NamedTuple):
    """What the catalog says of all the functions that share a name."""

    user_defined: bool
    aggregate: bool
    volatile: bool | None
    macro_text: str | None


def read_functions(tx: Transaction, names: Collection[str]) -> dict[str, Function]:
    """Returns those of the names that are functions, in any schema."""
    known = {name: _Overloads(*row) for name, *row in tx.rows(_FUNCTIONS)}
    macros = {name: overloads.macro_text for name, overloads in known.items()}
    functions = {}
    for name in names:
        if name not in known:
            continue
        words = collect_words(name, macros, _WORDS)
        called = [known[word] for word in sorted(words & known.keys())]
        functions[name] = Function(_classify(words, called), known[name].user_defined, _join_bodies(words, called))
    return functions


def _classify(words: Collection[str], called: Sequence[_Overloads]) -> Behaviour:
    """Returns the strongest behaviour among a function and those that it calls."""
    if "unnest" in words:
        return "set"
    if any(overloads.aggregate for overloads in called):
        return "aggregate"
    if any(overloads.volatile for overloads in called):
        return "volatile"
    return "scalar"


def _join_bodies(words: Collection[str], called: Sequence[_Overloads]) -> str | None:
    """Returns the text of the users' macros among those called, or None if any macro may read a table."""
    if "select" in words:
        return None
    return " ".join(overloads.macro_text or "" for overloads in called if overloads.user_defined)
