bakery:
  target: prod
  outputs:
    prod: {type: duckdb, path: dbt.duckdb, schema: analytics}
    dev: {type: duckdb, path: dbt.duckdb, schema: dev}
