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
from collections.abc import Iterable, Iterator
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


class Server:
    """`url` is its administrator's."""

    def __init__(self, binaries: Path, folder: Path, settings: dict[str, str]) -> None:
        self._binaries, self._folder, self._settings, self._account = binaries, folder, settings, _account()
        if self._account:
            os.chown(folder, self._account["user"], self._account["group"])
        _initialise(binaries, folder, self._account)
        self._start(free_port() for _ in range(START_ATTEMPTS))

    def restart(self, how: signal.Signals) -> None:
        """SIGINT is a fast shutdown. SIGQUIT is an immediate one, which the server recovers from as from a crash."""
        self.stop(how)
        self._start([self._port])

    def stop(self, how: signal.Signals = signal.SIGQUIT) -> None:
        self._process.send_signal(how)
        self._process.wait()

    def _start(self, ports: Iterable[int]) -> None:
        """Tries the next port if another process took one first."""
        log = self._folder / "server.log"
        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        for port in ports:
            command = [self._binaries / "postgres", "-D", "data", "-p", str(port), *settings]
            with log.open("ab") as output:
                self._process = subprocess.Popen(
                    command, cwd=self._folder, stdout=output, stderr=output, **self._account
                )
            if _became_ready(self._process, self._folder / "data" / "postmaster.pid"):
                self._port, self.url = port, f"postgresql://postgres@127.0.0.1:{port}/postgres"
                return
            self.stop()
        raise RuntimeError(f"PostgreSQL did not start:\n{log.read_text()}")


@contextmanager
def running(binaries: Path, **settings: str) -> Iterator[Server]:
    """Runs a new, empty server."""
    with tempfile.TemporaryDirectory(prefix="sqb-postgres-") as name:
        started = Server(binaries, Path(name), SETTINGS | settings)
        try:
            yield started
        finally:
            started.stop()


@contextmanager
def server(binaries: Path) -> Iterator[str]:
    """Runs a new, empty server and gives its administrator's URL."""
    with running(binaries) as started:
        yield started.url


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
