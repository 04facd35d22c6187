name: bakery
profile: bakery
flags:
  send_anonymous_usage_stats: false
vars:
  tax: 0.2
on-run-end:
  - "select 1"
models:
  bakery:
    staging:
      +tags: [staging]
    marts:
      +materialized: table
      +schema: marts
seeds:
  bakery:
    breads:
      +column_types: {code: varchar}
