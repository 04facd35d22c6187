"""Keeps the types of a seed's columns that have lost all their values, so that its readers still bind."""

from airflow_provider_sqb.execution.writing.job import Job
from airflow_provider_sqb.project.seeds.model import SeedProfile, SeedSettings
from airflow_provider_sqb.project.seeds.read import find_untyped_columns
from airflow_provider_sqb.state.records import Built


def keep_types(job: Job, seed: SeedProfile, built: Built | None, query: str) -> str:
    """Return the query of a seed's rows, in which a column that shows no type has the one that it had."""
    if built is None:
        return query
    untyped = find_untyped_columns(seed, job.work.definition.loading or SeedSettings())
    old_types = {column.name: column.type for column in built.columns if column.type}
    if untyped.isdisjoint(old_types):
        return query
    selected = []
    for column in seed.columns:
        name = job.sql.name(column.name)
        if column.name in untyped and column.name in old_types:
            selected.append(f"{job.sql.cast('NULL', old_types[column.name])} AS {name}")
        else:
            selected.append(name)
    return f"SELECT {', '.join(selected)} FROM (\n{query}\n) AS sqb_seed"
