sources:
  - name: till
    schema: raw
    tables:
      - name: sales
        columns:
          - {name: id, data_tests: [not_null]}
models:
  - name: stg_sales
    description: One row for each sale
    columns:
      - name: bread
        data_tests:
          - relationships: {arguments: {to: "ref('breads')", field: code}}
  - name: sold
    columns:
      - {name: loaves, data_tests: [not_null]}
  - name: receipts
    columns:
      - {name: id, data_tests: [unique, not_null]}
      - name: name
        data_tests:
          - accepted_values: {arguments: {values: [rye]}, config: {severity: warn}}
      - name: day
        data_tests:
          - unique: {config: {error_if: ">5"}}
