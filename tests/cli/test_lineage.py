"""`lineage`, and the formats of `graph`."""

import re


def test_a_column_up_and_down_with_no_warehouse(sqb, local_shop):
    local_shop.write(big="select id from orders where amount > 10")
    lines = sqb("lineage", "orders.amount", "--url", "duckdb:///unopened.duckdb").lines
    assert {"└─ raw.orders.amount", "Downstream of orders.amount: 2 models"} <= set(lines)
    assert {"total.amount", "rows of big"} <= {line[3:] for line in lines}
    assert not (local_shop.root / "unopened.duckdb").exists()


def test_a_model_shows_the_columns_on_each_edge(sqb, local_shop):
    local_shop.write(big="select id from orders where amount > 10")
    answer = sqb("lineage", "big", "--up")
    assert "└─ orders values from id rows by amount" in answer.lines
    assert "Downstream" not in answer.out


def test_lineage_as_json(sqb, local_shop):
    document = sqb("lineage", "raw.orders.amount", "--down", "--json").json
    assert (document["start"], document["upstream"]) == ({"name": "raw.orders", "column": "amount"}, None)
    assert document["downstream"][-1] == {
        "input": {"name": "orders", "column": "amount"},
        "reader": {"name": "total", "column": "amount"},
        "kind": "value",
    }


def test_a_thousand_models_in_diamonds_fit_a_screen(sqb, local_shop):
    local_shop.write(m0="select amount from orders", m1="select amount from orders")
    joined = "select a.amount + b.amount as amount from m{} a, m{} b"
    local_shop.write(**{f"m{n}": joined.format(n - 1, n - 2) for n in range(2, 1000)})
    for target in ("m500", "m500.amount"):
        answer = sqb("lineage", target)
        assert len(answer.lines) < 100
        assert "--all" in answer.lines[-1]
    assert "m999" in sqb("lineage", "m900", "--down", "--all").out


def test_mermaid_keeps_names_as_text(sqb, local_shop):
    name = 'a"] --> <b>`x` #1; __end__'
    local_shop.write(**{name: "select amount from total"})
    text = sqb("graph", "--format", "mermaid", "--exclude", "total", "people").out
    head, source, orders, odd, *arrows = (line.strip() for line in text.splitlines())
    assert (head, source, orders) == ("flowchart LR", 'n0[("raw.orders")]', 'n1["orders"]')
    assert arrows == ["n0 --> n1", "n1 -.-> n2"]
    label = re.fullmatch(r'n2\["([a-z0-9#;]+)"\]', odd)[1]
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) == name


def test_format_json_is_json(sqb, local_shop):
    assert sqb("graph", "--format", "json").json == sqb("graph", "--format=json").json == sqb("graph", "--json").json
    assert sqb("graph", "--format", "mermaid", "--json", code=2).json["error"]["type"] == "UsageError"
