"""A throwaway PostgreSQL server on a free loopback port.

As a program, it runs a command while such a server is up, with `{url}` standing for the server:

    python tests/support/postgres.py psql {url}
"""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psycopg

MISSING = "PostgreSQL's server binaries (initdb, postgres) were not found. On Debian: apt-get install postgresql"
SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "fsync": "off",
    "full_page_writes": "off",
    "synchronous_commit": "off",
    "max_connections": "200",
    "timezone": "UTC",
}
START_ATTEMPTS = 3
START_SECONDS = 60


def find_binaries() -> Path | None:
    """The folder of `initdb` and `postgres`: on PATH, else the newest that Debian installed."""
    on_path = [Path(found).resolve().parent for found in [shutil.which("initdb")] if found]
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: float(path.parent.name), reverse=True)
    return next(
        (path for path in on_path + debian if (path / "initdb").exists() and (path / "postgres").exists()), None
    )


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def server(binaries: Path) -> Iterator[str]:
    """Runs a new, empty server and gives its administrator's URL."""
    with tempfile.TemporaryDirectory(prefix="sqb-postgres-") as name:
        folder, account = Path(name), _account()
        if account:
            os.chown(folder, account["user"], account["group"])
        _initialise(binaries, folder, account)
        process, url = _start(binaries, folder, account)
        try:
            yield url
        finally:
            _stop(process)


@contextmanager
def database(server_url: str) -> Iterator[str]:
    """Creates an empty database and gives its URL."""
    name = f"test_{uuid.uuid4().hex}"
    _administer(server_url, f"create database {name}")
    try:
        yield urlsplit(server_url)._replace(path=f"/{name}").geturl()
    finally:
        _administer(server_url, f"drop database {name} with (force)")


def _administer(url: str, statement: str) -> None:
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)


def _account() -> dict[str, Any]:
    """Arguments for `subprocess` that leave root, under which the binaries refuse to run."""
    if os.geteuid() != 0:
        return {}
    try:
        entry = pwd.getpwnam("postgres")
    except KeyError:
        entry = pwd.getpwnam("nobody")
    return {"user": entry.pw_uid, "group": entry.pw_gid, "extra_groups": []}


def _initialise(binaries: Path, folder: Path, account: dict[str, Any]) -> None:
    options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
    command = [binaries / "initdb", "--pgdata=data", *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **account)
    if done.returncode:
        raise RuntimeError(f"initdb failed:\n{done.stderr}")


def _start(binaries: Path, folder: Path, account: dict[str, Any]) -> tuple[subprocess.Popen[bytes], str]:
    """Starts the server, again if another process took the port first."""
    log = folder / "server.log"
    settings = [f"--{name}={value}" for name, value in SETTINGS.items()]
    for _ in range(START_ATTEMPTS):
        port = free_port()
        command = [binaries / "postgres", "-D", "data", "-p", str(port), *settings]
        with log.open("ab") as output:
            process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output, **account)
        if _became_ready(process, folder / "data" / "postmaster.pid"):
            return process, f"postgresql://postgres@127.0.0.1:{port}/postgres"
        _stop(process)
    raise RuntimeError(f"PostgreSQL did not start:\n{log.read_text()}")


def _became_ready(process: subprocess.Popen[bytes], pid_file: Path) -> bool:
    """Reads the server's own status line: a connection might reach whoever else has the port."""
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            if pid_file.read_text().split()[-1:] == ["ready"]:
                return True
        except FileNotFoundError:
            pass
        time.sleep(0.02)
    return False


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.send_signal(signal.SIGQUIT)  # An immediate shutdown: the data is about to be deleted.
    process.wait()


def main(command: list[str]) -> int:
    binaries = find_binaries()
    if binaries is None:
        sys.exit(MISSING)
    if not command:
        sys.exit(__doc__)
    with server(binaries) as url:
        return subprocess.run([word.replace("{url}", url) for word in command]).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
