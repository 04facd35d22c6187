"""A project with every kind of model, taken through its changes on a stand-in that can run queries.

`engine` has `run(sql)`, which returns rows, and the name of its type for a time with no zone as `LOCAL`.
"""

from pathlib import Path

from airflow_provider_sqb import Request

_DAYS = "materialized incremental, grain day, partition_column dt"
_CURSOR = "materialized incremental, cursor seen"
_MODELS = {
    "plain": ("", "SELECT id, label, '100%% :x ? %s' AS odd FROM raw.events"),
    "recent": ("materialized view", "SELECT id, dt FROM raw.events WHERE id > 1"),
    "daily": (
        f"{_DAYS}, incremental_strategy insert_overwrite, on_schema_change sync_all_columns",
        "SELECT dt, count(*) AS n, max(ymd) AS top FROM raw.events GROUP BY dt",
    ),
    "keyed": (
        f"{_DAYS}, incremental_strategy merge, unique_key [id, label]",
        "SELECT id, label, dt FROM raw.events",
    ),
    "local": (
        "materialized incremental, incremental_strategy delete_insert, grain day, partition_column seen,"
        ' timezone "Europe/Oslo", batch_size 2',
        "SELECT id, seen FROM raw.events",
    ),
    "merged": (
        f"{_CURSOR}, incremental_strategy merge, unique_key [id], lookback 2h, on_schema_change sync_all_columns",
        "SELECT id, label, seen, ymd FROM raw.events",
    ),
    "appended": (f"{_CURSOR}, incremental_strategy append", "SELECT id, seen FROM raw.events"),
}


def row(number, day, label="'a'"):
    clock = f"2026-03-0{day} 23:30:00.00000{number}"
    return (
        f"SELECT CAST({number} AS BIGINT) AS id, DATE '2026-03-0{day}' AS dt, {{LOCAL}} '{clock}' AS ts,"
        f" TIMESTAMP '{clock}+00' AS seen, CAST({label} AS STRING) AS label, CAST(2026030{day} AS BIGINT) AS ymd"
    )


ROWS = [row(1, 1), row(2, 1, "NULL"), row(3, 2), row(4, 4, "'2026-03-04'")]


def rehearse(engine, root: Path, open_workspace):
    models = dict(_MODELS)

    def write(path, text):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)

    def settle(title, **request):
        for name, (header, query) in models.items():
            write(f"models/{name}.sql", f"MODEL ({header});\n{query} -- the end" if header else f"{query} -- the end")
        workspace = open_workspace()
        with workspace.connected():
            plan = workspace.prepare(Request(**request))
            result = workspace.run(plan)
        assert not result.errors, "\n".join(map(str, result.errors))
        for name, (_, query) in models.items():
            built, wanted = (sorted(map(repr, engine.run(each))) for each in (f"SELECT * FROM analytics.{name}", query))
            assert built == wanted, (title, name, built, wanted)
        assert not (left := open_workspace().plan(Request()).models), (title, [step.name for step in left])
        print(f"{title}: built {', '.join(step.name for step in plan.models)}", flush=True)
        return {step.name: step for step in plan.models}

    write("seeds/codes.csv", "code,share,since\n100%%${x},1.5,2026-03-01 08:00:00\nit's \\,,\n")
    settle("the first run")
    assert sorted(each[0] for each in engine.run("SELECT code FROM analytics.codes")) == ["100%%${x}", "it's \\"]

    engine.run(f"INSERT INTO raw.events {row(5, 5, 'NULL').format(LOCAL=engine.LOCAL)}")
    steps = settle("a new day")
    assert "2026-03-05" in repr(steps["daily"].unit) and "2026-03-01" not in repr(steps["daily"].unit)

    models["plain"] = ("", "SELECT id, dt FROM raw.events")
    models["recent"] = ("materialized view", "SELECT id, dt, label FROM raw.events")
    header, _ = models["daily"]
    models["daily"] = (header, "SELECT dt, CAST(count(*) AS STRING) AS n, min(id) AS low FROM raw.events GROUP BY dt")
    models["merged"] = (models["merged"][0], "SELECT id, label, seen FROM raw.events")
    settle("other columns")

    (root / "models/keyed.sql").unlink()
    header, query = models.pop("keyed")
    models["renamed"] = (f"{header}, migrate_from keyed", query)
    models["plain"] = ("materialized view", models["plain"][1])
    models["recent"] = ("", models["recent"][1])
    settle("a rename, and other kinds")
    settle("a full refresh", full_refresh=True)
