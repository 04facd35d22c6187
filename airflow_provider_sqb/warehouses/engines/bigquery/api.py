"""What BigQuery's API tells for free, and its jobs. Resources are plain JSON, as its reference has them."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.errors import WarehouseError
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.warehouses.engines.bigquery.errors import suppressing

Resource = dict[str, Any]


@dataclass(frozen=True)
class Api:
    client: Any
    project: str
    """Of the names that have none."""

    @property
    def region(self) -> str:
        return f"region-{(self.client.location or 'us').lower()}"

    def datasets(self) -> set[str]:
        """In every location, and the hidden ones too."""
        return {each.dataset_id for each in self.client.list_datasets(self.project, include_all=True)}

    def table(self, relation: Relation) -> Resource:
        found: Resource = self.client.get_table(self._path(relation)).to_api_repr()
        return found

    def table_or_none(self, relation: Relation) -> Resource | None:
        with suppressing("notFound"):
            return self.table(relation)
        return None

    def routine_type(self, relation: Relation) -> str | None:
        with suppressing("notFound"):
            return str(self.client.get_routine(self._path(relation)).type_)
        return None

    def fields(self, query: str) -> list[Resource]:
        """Of a query's result, from a dry run."""
        config = import_module("google.cloud.bigquery").QueryJobConfig(dry_run=True)
        return [field.to_api_repr() for field in self.client.query(query, job_config=config).schema]

    @contextmanager
    def keeping_grants(self, old: Relation, new: Relation) -> Iterator[None]:
        """Gives a relation that is made again the grants of the one before, if it comes without them."""
        bindings = []
        with suppressing("notFound", "accessDenied"):
            bindings = self.client.get_iam_policy(self._path(old)).bindings
        yield
        if bindings and not (policy := self.client.get_iam_policy(self._path(new))).bindings:
            policy.bindings = bindings
            with suppressing("accessDenied"):
                self.client.set_iam_policy(self._path(new), policy)
                return
            lost = "; ".join(f"{each['role']} to {', '.join(sorted(each['members']))}" for each in bindings)
            raise WarehouseError(
                f"{new} was made again, and this account may not put back its grants. Grant {lost}, and run again."
            )

    def cancel(self, job_id: str) -> None:
        with suppressing("notFound"):
            self.client.cancel_job(job_id)

    def cancel_tagged(self, tag: str) -> bool:
        """Asks the unfinished jobs with a tag to stop. Tells whether there were any."""
        jobs = [job for state in ("pending", "running") for job in self.client.list_jobs(state_filter=state)]
        tagged = [job for job in jobs if job.job_id.startswith(_prefix(tag))]
        for job in tagged:
            job.cancel()
        return bool(tagged)

    def _path(self, relation: Relation) -> str:
        return f"{relation.catalog or self.project}.{relation.schema}.{relation.name}"


def new_job_id(tag: str) -> str:
    return _prefix(tag) + uuid.uuid4().hex


def _prefix(tag: str) -> str:
    return f"sqb_{digest(tag)}_"
