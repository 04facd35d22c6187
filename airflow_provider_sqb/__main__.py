"""`python -m airflow_provider_sqb` is `sqb`."""

import sys

from airflow_provider_sqb.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
