"""Finds the CTE that a bare name means. A CTE sees those before it, and under RECURSIVE all of them."""

from sqlglot import exp

from airflow_provider_sqb.analysis.syntax import Names

_Visible = tuple[exp.With, int]
"""A clause, and how many of its CTEs can be seen."""


class Ctes:
    """For one tree. It remembers its walks, since a long UNION is deep and a long WITH is wide."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._nearest: dict[int, _Visible | None] = {}
        self._places: dict[int, dict[str, int]] = {}

    def behind(self, table: exp.Table) -> exp.CTE | None:
        name, found = self._names.of(table.this), self._above(table)
        while found:
            clause, visible = found
            if (at := self._places_in(clause).get(name, visible)) < visible:
                cte: exp.CTE = clause.expressions[at]
                return cte
            found = self._above(clause)
        return None

    def _above(self, child: exp.Expr) -> _Visible | None:
        passed, found = [], None
        while not found and id(child) not in self._nearest and (node := child.parent) is not None:
            passed.append(id(child))
            found, child = _seen_from(child, node), node
        found = found or self._nearest.get(id(child))
        self._nearest.update(dict.fromkeys(passed, found))
        return found

    def _places_in(self, clause: exp.With) -> dict[str, int]:
        if id(clause) not in self._places:
            named = [(self._names.of(cte.args["alias"].this), at) for at, cte in enumerate(clause.expressions)]
            self._places[id(clause)] = dict(reversed(named))
        return self._places[id(clause)]


def _seen_from(child: exp.Expr, parent: exp.Expr) -> _Visible | None:
    if isinstance(parent, exp.With):
        return parent, len(parent.expressions) if parent.args.get("recursive") or child.index is None else child.index
    clause = parent.args.get("with_")
    return (clause, len(clause.expressions)) if clause is not None and clause is not child else None
