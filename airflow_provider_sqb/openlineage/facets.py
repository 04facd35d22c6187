"""What a task built, in OpenLineage's classes. Only the provider's own call leads here."""

from collections.abc import Sequence
from typing import Any

from airflow.providers.openlineage.extractors import OperatorLineage
from openlineage.client.event_v2 import InputDataset, OutputDataset
from openlineage.client.facet_v2 import (
    column_lineage_dataset,
    documentation_dataset,
    output_statistics_output_dataset,
    ownership_dataset,
    schema_dataset,
    sql_job,
)

from airflow_provider_sqb.workspace.provenance import Dataset, Field, Provenance


def make_operator_lineage(built: Sequence[Provenance], sql: str | None) -> OperatorLineage[Any, Any]:
    """Returns the datasets that these steps read and wrote, with the task's query if it ran only one."""
    inputs = {}
    for step in built:
        for dataset in step.inputs:
            inputs[dataset.name] = dataset
    job_facets = {}
    if sql:
        job_facets["sql"] = sql_job.SQLJobFacet(query=sql)
    return OperatorLineage(
        inputs=[_make_input(dataset) for dataset in inputs.values()],
        outputs=[_make_output(step) for step in built],
        job_facets=job_facets,
    )


def _make_input(dataset: Dataset) -> InputDataset:
    return InputDataset(dataset.name.namespace, dataset.name.name, facets=_make_schema_facets(dataset))


def _make_output(built: Provenance) -> OutputDataset:
    facets = _make_schema_facets(built.output)
    if built.columns:
        facets["columnLineage"] = _make_column_lineage(built)
    if built.description:
        facets["documentation"] = documentation_dataset.DocumentationDatasetFacet(description=built.description)
    if built.owner:
        facets["ownership"] = ownership_dataset.OwnershipDatasetFacet(owners=[ownership_dataset.Owner(built.owner)])
    output_facets: dict[str, Any] = {}
    if built.rows is not None:
        statistics = output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet(rowCount=built.rows)
        output_facets["outputStatistics"] = statistics
    name = built.output.name
    return OutputDataset(name.namespace, name.name, facets=facets, outputFacets=output_facets)


def _make_schema_facets(dataset: Dataset) -> dict[str, Any]:
    if not dataset.columns:
        return {}
    fields = [schema_dataset.SchemaDatasetFacetFields(name=column.name, type=column.type) for column in dataset.columns]
    return {"schema": schema_dataset.SchemaDatasetFacet(fields=fields)}


def _make_column_lineage(built: Provenance) -> column_lineage_dataset.ColumnLineageDatasetFacet:
    fields = {}
    for name, origins in built.columns.items():
        fields[name] = column_lineage_dataset.Fields(inputFields=_make_input_fields(origins))
    deciding = _make_input_fields(built.deciding, column_lineage_dataset.Transformation(type="INDIRECT"))
    return column_lineage_dataset.ColumnLineageDatasetFacet(fields=fields, dataset=deciding)


def _make_input_fields(
    fields: Sequence[Field], *transformations: column_lineage_dataset.Transformation
) -> list[column_lineage_dataset.InputField]:
    return [
        column_lineage_dataset.InputField(dataset.namespace, dataset.name, column, list(transformations))
        for dataset, column in fields
    ]
