"""The shop example, run through Airflow in a folder of its own."""
