"""Tells Airflow's OpenLineage provider what a task read and wrote."""
