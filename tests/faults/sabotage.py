"""Ways to break the product's promises on purpose, in workers only. The checks must see each."""

import os
import signal
from unittest.mock import patch

from airflow_provider_sqb.execution.environments import promotion
from airflow_provider_sqb.warehouses.base import Warehouse


def commits_its_delete_alone():
    def upsert(warehouse, tx, upsert):
        tx.write(warehouse.sql.upsert(upsert)[0])
        _commit_and_die(tx)

    return _in_workers(Warehouse, "upsert", upsert)


def records_what_it_did_not_write():
    return _in_workers(Warehouse, "upsert", lambda *_: None)


def leaves_its_stage():
    def stage(warehouse, tx, table, query):
        tx.write(f"create table analytics.{table.name} as {query}")
        _commit_and_die(tx)

    return _in_workers(Warehouse, "stage", stage)


def promotes_one_table_at_a_time():
    write_in_transaction = promotion.write_in_transaction

    def alone(warehouse, plan, step, tx):
        write_in_transaction(warehouse, plan, step, tx)
        _commit_and_die(tx)

    return _in_workers(promotion, "write_in_transaction", alone)


def _commit_and_die(tx):
    tx.execute("COMMIT")
    os.kill(os.getpid(), signal.SIGKILL)


def _in_workers(owner, name, broken):
    sound, parent = getattr(owner, name), os.getpid()
    return patch.object(owner, name, lambda *arguments: (sound if os.getpid() == parent else broken)(*arguments))
