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


def operator_lineage(built: Sequence[Provenance], sql: str | None) -> OperatorLineage[Any, Any]:
    inputs = {dataset.name: dataset for each in built for dataset in each.inputs}
    return OperatorLineage(
        inputs=[InputDataset(name.namespace, name.name, facets=_schema(each)) for name, each in inputs.items()],
        outputs=[_output(each) for each in built],
        job_facets={"sql": sql_job.SQLJobFacet(query=sql)} if sql else {},
    )


def _output(built: Provenance) -> OutputDataset:
    facets, name = _schema(built.output), built.output.name
    if built.columns:
        facets["columnLineage"] = _column_lineage(built)
    if built.description:
        facets["documentation"] = documentation_dataset.DocumentationDatasetFacet(description=built.description)
    if built.owner:
        facets["ownership"] = ownership_dataset.OwnershipDatasetFacet(owners=[ownership_dataset.Owner(built.owner)])
    counted: dict[str, Any] = {}
    if built.rows is not None:
        statistics = output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet
        counted["outputStatistics"] = statistics(rowCount=built.rows)
    return OutputDataset(name.namespace, name.name, facets=facets, outputFacets=counted)


def _schema(dataset: Dataset) -> dict[str, Any]:
    fields = [schema_dataset.SchemaDatasetFacetFields(name=each.name, type=each.type) for each in dataset.columns]
    return {"schema": schema_dataset.SchemaDatasetFacet(fields=fields)} if fields else {}


def _column_lineage(built: Provenance) -> column_lineage_dataset.ColumnLineageDatasetFacet:
    return column_lineage_dataset.ColumnLineageDatasetFacet(
        fields={name: column_lineage_dataset.Fields(inputFields=_fields(read)) for name, read in built.columns.items()},
        dataset=_fields(built.deciding, column_lineage_dataset.Transformation(type="INDIRECT")),
    )


def _fields(
    fields: Sequence[Field], *transformations: column_lineage_dataset.Transformation
) -> list[column_lineage_dataset.InputField]:
    return [
        column_lineage_dataset.InputField(dataset.namespace, dataset.name, column, list(transformations))
        for dataset, column in fields
    ]
