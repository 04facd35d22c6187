"""Airflow connections as warehouses."""
