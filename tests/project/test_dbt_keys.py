"""Schema files that were written for dbt, and contracts in standard SQL."""

SCHEMA = """
models:
  - name: sized
    access: public
    config: {docs: {show: false}}
    columns:
      - name: id
        quote: true
        config: {tags: [key], meta: {a: b}}
        tests:
          - unique: {config: {store_failures: true}}
        data_tests:
          - relationships: {arguments: {to: "ref('orders')", field: id}}
          - accepted_values: {values: [9], config: {enabled: false}}
      - name: label
        data_tests:
          - accepted_values: {values: ["'it''s'"], quote: false}
"""


def test_harmless_keys_pass_and_the_tests_still_run(sqb, shop):
    (shop.root / "models/sized.yml").write_text(SCHEMA)
    shop.write(sized="select id, 'it''s' as label from orders")
    sqb("run")
    for wrong in ("id, 'other' as label", "1 as id, 'it''s' as label", "id + 5 as id, 'it''s' as label"):
        shop.write(sized=f"select {wrong} from orders")
        sqb("run", code=1)
    assert sorted(shop.sql("select * from analytics.sized")) == [(1, "it's"), (2, "it's")]


def test_a_contract_takes_standard_spellings(sqb, shop):
    types = ["integer array", "integer ARRAY[1]", "double precision array", "character varying(3) array"]
    types += ["timestamp with time zone array", "national character varying(3)", "dec(4,1)", "float(24)"]
    if shop.url.startswith("postgres"):
        types += ["bit varying(3)", "interval day to second", "time(3) with time zone", "numeric(4,1) array"]
    columns = ", ".join(f'c{at} "{type}"' for at, type in enumerate(types))
    values = ", ".join(f"c{at}" for at in range(len(types)))
    shop.sql(f"create table raw.typed ({columns.replace(chr(34), '')}); insert into raw.typed default values")
    shop.write(typed=f"MODEL (contract enforced, columns ({columns})); select {values} from raw.typed")
    sqb("run")
    assert shop.sql("select count(*) from analytics.typed") == [(1,)]
    shop.write(typed='MODEL (contract enforced, columns (c0 "integer array")); select 1 as c0')
    answer = sqb("run", code=1)
    assert "not integer array" in answer.out + answer.err
