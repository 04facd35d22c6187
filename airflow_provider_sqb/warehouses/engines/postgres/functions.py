"""Replaces a SQL function, even when its signature changes under the views that call it."""

from sqlalchemy.exc import DBAPIError

from airflow_provider_sqb.errors import WarehouseError
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.warehouses.engines.postgres import catalog
from airflow_provider_sqb.warehouses.engines.postgres.reshape import Reshaper

_SIGNATURE_CHANGED = "42P13"


def replace_function(reshaper: Reshaper, relation: Relation, create: str) -> None:
    tx = reshaper.tx
    old = catalog.overloads(tx, relation)
    try:
        with tx.connection.begin_nested() as attempt:
            tx.write(create)
            if not old or catalog.overloads(tx, relation) == old:
                return
            attempt.rollback()  # new argument types made a second function beside the old one
    except DBAPIError as error:
        if getattr(error.orig, "sqlstate", None) != _SIGNATURE_CHANGED:
            raise
    views = [view for overload in old for view in catalog.callers(tx, overload)]
    for view in views:
        if reshaper.own(view.relation) is None:
            raise WarehouseError(
                f"The view {view.relation} is not this project's, and calls {relation}, whose signature changes."
                " Change or drop that view, then run again."
            )
    with reshaper.setting_aside(views):
        for overload in old:
            tx.write(f"DROP FUNCTION {overload}")
        tx.write(create)
