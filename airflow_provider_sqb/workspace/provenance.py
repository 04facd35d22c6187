"""What finished steps read and wrote, by dataset and by column. It analyses their own queries and no other."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from airflow_provider_sqb.analysis.flows import ALL, ROWS, Flow
from airflow_provider_sqb.compiler.graph import Graph
from airflow_provider_sqb.compiler.python import FILLS
from airflow_provider_sqb.plan.plan import Plan, Step
from airflow_provider_sqb.plan.work import ReuseWork, Work
from airflow_provider_sqb.project.environments import relation_in
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.datasets import DatasetName, file_name, naming
from airflow_provider_sqb.workspace.api import Workspace

Written = Sequence[tuple[Step, int | None]]
"""Steps, each with the number of rows that it wrote."""
Field = tuple[DatasetName, str]
Places = dict[str, Relation | str]
"""By input, its relation or the pattern of its files."""


class Dataset(Struct, frozen=True):
    name: DatasetName
    columns: tuple[Column, ...] = ()


class Provenance(Struct, frozen=True, kw_only=True):
    output: Dataset
    inputs: tuple[Dataset, ...]
    rows: int | None
    columns: dict[str, list[Field]]
    """What each column of the output is computed from. Empty where analysis cannot tell."""
    deciding: list[Field]
    """What decides which rows it has."""
    description: str | None
    owner: str | None


def written_since(workspace: Workspace, plan: Plan, began: datetime) -> Written:
    """The steps that state shows a failed run to have finished. No one record counts the rows of all batches."""
    return [
        (step, record.rows if (step.batches or 1) == 1 else None)
        for step in plan.models
        for record in workspace.history(step.name, limit=10)
        if record.kind == "build" and record.done and record.outcome != "skipped"
        if record.plan_id == plan.plan_id and record.at >= began
    ]


def provenance(workspace: Workspace, written: Written, graph: Callable[[], Graph]) -> list[Provenance]:
    """For the steps that left rows to read. `graph` is called only for a source that a step does not place."""
    steps = [(step, rows, output, _inputs(step.work, graph)) for step, rows in written if (output := _output(step))]
    if not steps:
        return []
    places = (place for _, _, output, inputs in steps for place in (output, *inputs.values()))
    reader = _Reader(workspace, {place for place in places if isinstance(place, Relation)})
    return [reader.of(step.work, rows, output, inputs) for step, rows, output, inputs in steps]


def _output(step: Step) -> Relation | None:
    """A versioned table goes by the view that shows it."""
    work = step.work
    if work.is_action:
        return work.relations.get(FILLS)
    return None if step.action == "record" or work.kind == "function" else work.placement.public_relation


def _promoted_from(work: Work) -> str:
    return work.promotion.environment if work.promotion and isinstance(work, ReuseWork) else ""


def _inputs(work: Work, graph: Callable[[], Graph]) -> Places:
    if environment := _promoted_from(work):
        return {"": relation_in(work.placement.public_relation, environment)}
    if work.definition.seed:
        return {"": work.path}
    return {**work.parents, **dict(_sources(work, graph))}


def _sources(work: Work, graph: Callable[[], Graph]) -> Iterator[tuple[str, Relation | str]]:
    for name in work.source_columns:
        source = work.sources.get(name) or graph().sources.get(name)
        if source and (place := source.relation or source.files):
            yield name, place


class _Reader:
    def __init__(self, workspace: Workspace, relations: set[Relation]) -> None:
        warehouse = workspace.connections.warehouse
        self._analyst, self._root, self._traits = workspace.files.analyst, workspace.config.root, warehouse.sql.traits
        self._naming = naming(warehouse.sql.dialect, warehouse.engine.url)
        self._entries = warehouse.atomically(lambda tx: warehouse.catalog(tx, relations))

    def of(self, work: Work, rows: int | None, relation: Relation, places: Places) -> Provenance:
        # A parent that the catalog lacks is a function.
        places = {name: at for name, at in places.items() if name not in work.parents or at in self._entries}
        output, inputs = self._dataset(relation), {name: self._dataset(at) for name, at in places.items()}
        columns: dict[str, list[Field]] = {}
        deciding: list[Field] = []
        if _promoted_from(work):
            columns = {column.name: [(inputs[""].name, column.name)] for column in output.columns}
        elif work.definition.kind == "model":
            columns, deciding = self._flows(work, relation, places)
        return Provenance(
            output=output,
            inputs=tuple(inputs.values()),
            rows=rows,
            columns=columns,
            deciding=deciding,
            description=work.definition.settings.description,
            owner=work.definition.settings.owner,
        )

    def _dataset(self, place: Relation | str) -> Dataset:
        if isinstance(place, str):
            return Dataset(file_name(place, self._root))
        if (entry := self._entries.get(place)) is None:
            return Dataset(self._naming.of(place))
        columns = tuple(Column(self._naming.spelt(column.name), column.type) for column in entry.columns)
        return Dataset(self._naming.of(Relation(entry.relation.schema, entry.relation.name, place.catalog)), columns)

    def _flows(self, work: Work, relation: Relation, places: Places) -> tuple[dict[str, list[Field]], list[Field]]:
        shapes = dict.fromkeys(work.parents) | work.source_columns
        shapes |= {name: names for name, place in places.items() if (names := self._names(place))}
        lineage = self._analyst.lineage(work.definition, shapes, self._traits)
        datasets = {name: self._dataset(place).name for name, place in places.items()}
        spellings = {name: self._spellings(shapes[name] or ()) for name in places}

        def fields(flow: Flow) -> list[Field]:
            reads = ((name, column) for name, column in flow.reads if name in places)
            found = ((name, _spelling(column, spellings[name])) for name, column in reads)
            return [(datasets[name], column) for name, column in found if column]

        own = self._spellings(self._names(relation))
        return {own[name]: fields(flow) for name, flow in lineage.columns.items() if name in own}, fields(lineage.rows)

    def _names(self, place: Relation | str) -> tuple[str, ...]:
        return self._entries[place].names if isinstance(place, Relation) and place in self._entries else ()

    def _spellings(self, names: Iterable[str]) -> dict[str, str]:
        return {self._traits.fold(name): self._naming.spelt(name) for name in names}


def _spelling(column: str, known: Mapping[str, str]) -> str | None:
    """None for what is no one column."""
    return known.get(column) if known or column in (ROWS, ALL) else column
