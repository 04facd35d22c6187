"""No ordinary mistake shows a password, stores it or makes it a file's name."""

import pytest
from sqlalchemy import make_url

from airflow_provider_sqb.errors import UsageError
from airflow_provider_sqb.project.config_file import load_config
from airflow_provider_sqb.redaction import redact
from support import postgres
from support.cli import Folder

URL = "postgresql://me:hunter2@127.0.0.1:1/shop"
LIBPQ = "host=127.0.0.1 port=1 user=me password=hunter2"
STRINGS = [
    URL,
    LIBPQ,
    "host=127.0.0.1 password = 'a hunter2'",
    "postgresql:/me:hunter2@127.0.0.1:1/shop",
    "postgresql//me:hunter2@127.0.0.1:1/shop",
    "postgersql://me:hunter2@127.0.0.1:1/shop",
    "me:hunter2@127.0.0.1:1/shop",
    "postgresql://me:hunter2",
    '{"conn_type": "postgres", "password": "hunter2"}',
    "postgresql://me:a #?:,hunter2@127.0.0.1:1/shop",
    "postgresql://me:a@hunter2/hunter2@127.0.0.1:1/shop",
    "postgresql://me:a@hunter2?hunter2@127.0.0.1:1/shop",
    "postgresql://127.0.0.1:1/shop?password=a@hunter2",
    "postgresql://me@127.0.0.1:1/shop?sslpassword=hunter2",
    "postgresql://me@127.0.0.1:1/shop&private_key=hunter2",
]


@pytest.fixture
def refuse(sqb, tmp_path):
    (tmp_path / "shop/models").mkdir()
    (tmp_path / "shop/models/one.sql").write_text("select 1 as x")

    def refuse(*words, code=2):
        answer = sqb(*words, "--json", code=code)
        assert "hunter2" not in answer.out + answer.err
        assert not [path for path in tmp_path.rglob("*") if "hunter2" in path.name]

    return refuse


@pytest.mark.parametrize("text", STRINGS)
def test_a_connection_string_in_any_argument(refuse, tmp_path, text):
    for flag in ("--state", "--url", "--project", "--target", "--env", "--schema", "--select", "--threads", "--uri"):
        refuse("run", flag, text)
    refuse(text)
    refuse("init", text)
    refuse("init", "--url", text)
    assert not (tmp_path / "shop/sqb.toml").exists()


@pytest.mark.parametrize("words", ["--password hunter2 run", "run --password hunter2", "run -phunter2"])
def test_the_value_of_an_unknown_flag(refuse, words):
    refuse(*words.split())


@pytest.mark.parametrize("text", [URL, LIBPQ])
@pytest.mark.parametrize(
    "config",
    [
        '[targets]\ndefault = "{}"',
        '[[targets]]\nurl = "{}"',
        '[targets]\npassword = "hunter2"',
        'default_target = "{}"',
        '[targets."{}"]',
        '[targets.default]\nconn_id = "{}"',
        '[targets.default]\nschema = "{}"',
        '[targets.default]\nasset_prefix = "{}"',
        "[targets.default]\nurl = {}",
        '[targets.default]\nurl = "{}',
    ],
)
def test_a_connection_string_in_any_key(refuse, tmp_path, config, text):
    (tmp_path / "shop/sqb.toml").write_text(config.format(text))
    refuse("run", code=1)


def test_a_connection_string_from_python_or_the_environment(refuse, tmp_path, monkeypatch):
    with pytest.raises(UsageError, match="`conn_id` holds"):
        load_config(tmp_path).resolve_target(conn_id=URL)
    monkeypatch.setenv("SQB_CHANGE_SET", URL)
    refuse("run")


@pytest.mark.airflow
def test_a_template_that_gives_a_url_is_hidden_before_airflow_stores_it(tmp_path):
    from airflow_provider_sqb.operators.run import SqbRunOperator

    task = SqbRunOperator(task_id="run", project_dir=tmp_path, conn_id="{{ url }}", environment="x{{ url }}")
    task.render_template_fields({"url": URL})
    assert "hunter2" not in task.conn_id + task.environment
    with pytest.raises(UsageError, match="`conn_id` holds"):
        load_config(tmp_path).resolve_target(conn_id=task.conn_id)


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://me:${PW}@db:5432/shop?user=a@b&sslpassword=${KEY}",
        "duckdb:///:memory:",
        "tag:team@corp",
        "select a::text||'@x'",
        "models/a.sql:4: `token = 5` at 12:30, says me@example.com",
        "scheme://host:5432/shop",
    ],
)
def test_other_text_is_left_alone(text):
    assert redact(text) == text


def test_a_variable_holds_a_password_as_it_is(sqb, tmp_path, monkeypatch, postgres_server):
    password = "a%41+b&c@d/e #?:"
    with postgres.running(postgres.find_binaries()) as server:
        shop = Folder(tmp_path / "shop", server.url).create()
        shop.sql(f"create role me superuser login password '{password}'")
        [(rules,)] = shop.sql("show hba_file")
        with open(rules, "w") as file:  # noqa: PTH123
            file.write("host all postgres 127.0.0.1/32 trust\nhost all me 127.0.0.1/32 scram-sha-256\n")
        shop.sql("select pg_reload_conf(), pg_sleep(0.2)")
        address = f"127.0.0.1:{make_url(server.url).port}/postgres"
        in_user = f"postgresql://me:${{PW}}@{address}"
        in_query = f"postgresql://{address}?password=${{PW}}&user=me"
        monkeypatch.setenv("PW", "wrong")
        assert "authentication failed" in sqb("run", "--url", in_user, code=2).err

        monkeypatch.setenv("PW", password)
        monkeypatch.setenv("URL", make_url(server.url).set(username="me", password=password).render_as_string(False))
        for url, state in [(in_user, in_query), (in_query, in_user), ("${URL}", "${URL}")]:
            sqb("run", "--force", "--url", url, "--state", state)
        assert shop.sql("select amount from analytics.total") == [(30,)]
