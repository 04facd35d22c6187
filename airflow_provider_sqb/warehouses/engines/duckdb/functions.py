"""Sorts DuckDB's functions by how they behave. A macro behaves like the functions in its body."""

import re
from collections.abc import Collection

from airflow_provider_sqb.analysis.flows import Behaviour
from airflow_provider_sqb.warehouses.catalog import Function
from airflow_provider_sqb.warehouses.engines.routines import words_behind
from airflow_provider_sqb.warehouses.transaction import Transaction

_FUNCTIONS = """
SELECT lower(function_name), bool_or(NOT internal), bool_or(function_type = 'aggregate'),
       bool_or(stability IN ('VOLATILE', 'CONSISTENT_WITHIN_QUERY')),
       string_agg(parameters::text || macro_definition, ' ' ORDER BY macro_definition)
FROM duckdb_functions() WHERE function_type IN ('scalar', 'aggregate', 'macro', 'table_macro') GROUP BY 1"""
_WORDS = re.compile(r'\w+(?="?\()|\bselect\b')
_STRONGEST_FIRST: tuple[Behaviour, ...] = ("set", "aggregate", "volatile", "scalar")


def functions(tx: Transaction, names: Collection[str]) -> dict[str, Function]:
    known = {row[0]: row for row in tx.rows(_FUNCTIONS)}
    macros = {name: row[4] for name, row in known.items()}

    def function(name: str) -> Function:
        words = words_behind(name, macros, _WORDS)
        rows = [known[word] for word in sorted(words & known.keys())]
        holds = ("unnest" in words, any(row[2] for row in rows), any(row[3] for row in rows), True)
        bodies = " ".join(row[4] or "" for row in rows if row[1])
        return Function(_STRONGEST_FIRST[holds.index(True)], known[name][1], None if "select" in words else bodies)

    return {name: function(name) for name in names if name in known}
