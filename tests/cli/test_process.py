"""What takes a real process: signals, pipes, a terminal and start-up."""

import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from support.cli import PROGRAM, Folder, run_program

ENDLESS = {
    "duckdb": "select sum(hash(i)) as x from range(100000000000) as numbers (i) cross join people",
    "postgresql": "select pg_sleep(120)::text as x from people",
}
SLEEPING = "select 1 from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()"


def wait_until(holds):
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def hear_ctrl_c():
    """A test run in the background would pass on its deafness to SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_a_signal_cancels_the_statement(sqb, shop, number):
    engine = shop.url.partition(":")[0]
    shop.write(slow=ENDLESS[engine])
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*PROGRAM, "run", "--select", "+slow"], preexec_fn=hear_ctrl_c, **pipes) as process:
        try:
            assert any(line.split()[:2] == ["built", "people"] for line in process.stdout)
            if engine == "postgresql":
                wait_until(lambda: shop.sql(SLEEPING))
            else:
                time.sleep(0.5)
            process.send_signal(number)
            _, err = process.communicate(timeout=30)
        finally:
            process.kill()
    assert process.returncode == 128 + number
    assert err.startswith(f"error: Stopped by {number.name}")
    assert "Traceback" not in err
    assert shop.built() == {"people"}
    assert engine != "postgresql" or not shop.sql(SLEEPING)
    assert sqb("plan", "--select", "+slow", "--json").names == {"slow"}


@pytest.mark.parametrize("words", [["run"], ["run", "--json"], ["--help"]], ids=" ".join)
def test_a_closed_pipe_ends_the_output_but_not_the_work(local_shop, words):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as closed:
        done = subprocess.run([*PROGRAM, *words], stdout=closed, stderr=subprocess.PIPE, text=True, timeout=60)
    assert done.returncode == 0
    assert "Error" not in done.stderr
    assert len(local_shop.built()) == (3 if "run" in words else 0)


def test_a_terminal_gets_a_progress_bar(local_shop):
    master, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    shown = b""
    with subprocess.Popen([*PROGRAM, "run"], stdout=terminal, stderr=terminal, env=environment) as process:
        os.close(terminal)
        with suppress(OSError):  # How Linux reports that the other end has closed.
            while chunk := os.read(master, 65536):
                shown += chunk
    os.close(master)
    assert process.returncode == 0
    assert b"3/3" in shown


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("--help", {"airflow", "sqlglot", "networkx", "sqlalchemy", "duckdb"}),
        ("graph", {"airflow", "sqlglot", "networkx", "sqlalchemy", "duckdb"}),
        ("run", {"airflow"}),
    ],
)
def test_start_up_is_lean(sqb, local_shop, command, unwanted):
    sqb("compile")
    report = run_program(sys.executable, "-X", "importtime", *PROGRAM[1:], command).err
    assert not unwanted & {line.rpartition("|")[2].strip() for line in report.splitlines()}


@pytest.mark.airflow
def test_a_target_may_name_an_airflow_connection(local_shop, postgres_url):
    (local_shop.root / "sqb.toml").write_text('[targets.default]\nconn_id = "warehouse"\nschema = "analytics"\n')
    local_shop.write(one="select 1 as x")
    environment = os.environ | {"AIRFLOW_CONN_WAREHOUSE": postgres_url.replace("postgresql:", "postgres:")}
    answer = run_program(*PROGRAM, "run", "--select", "one", "--json", env=environment)
    assert answer.json["results"][0]["status"] == "built"
    assert Folder(local_shop.root, postgres_url).sql("select x from analytics.one") == [(1,)]
