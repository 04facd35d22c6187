"""Sources and models as Airflow assets."""
