"""A loopback proxy for PostgreSQL that cuts one connection at a commit."""

import re
import selectors
import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

_WRITES = re.compile(rb"(INSERT INTO|UPDATE|DELETE FROM|CREATE|ALTER|DROP) (_sqb\.)?")


class Proxy:
    """Once `armed`, it cuts the next transaction that has written: before its COMMIT is sent, or `after` the answer.

    With `lingers`, only the client sees the cut, and the COMMIT waits for `deliver`.
    """

    def __init__(self, server_url, *, after=False, lingers=False):
        self._server, self._after, self._lingers, self._once = urlsplit(server_url), after, lingers, threading.Lock()
        self._door = socket.create_server(("127.0.0.1", 0))
        self.armed = False
        self.cut = None
        """What that transaction wrote: `tables`, or only `state`."""
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._door.shutdown(socket.SHUT_RDWR)
        self._door.close()

    def route(self, url):
        """The way through the proxy, for a URL of its server."""
        if not (url and url.startswith("postgresql")):
            return url
        address = f"{self._server.username}@127.0.0.1:{self._door.getsockname()[1]}"
        return urlsplit(url)._replace(netloc=address, query="sslmode=disable&gssencmode=disable").geturl()

    def deliver(self):
        server, commit = self._withheld
        with server, suppress(OSError):
            server.sendall(commit)
            server.recv(1 << 16)

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._door.accept()[:1], daemon=True).start()

    def _serve(self, client):
        server = socket.create_connection((self._server.hostname, self._server.port))
        with suppress(OSError), client, server, selectors.DefaultSelector() as selector:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(end, selectors.EVENT_READ)
            written = set()
            while data := (end := selector.select()[0][0].fileobj).recv(1 << 16):
                if end is client and self._cuts(data, written):
                    if self._lingers:
                        self._withheld = server.dup(), data
                    if self._after:
                        server.sendall(data)
                        server.recv(1 << 16)
                    return
                (server if end is client else client).sendall(data)

    def _cuts(self, data, written):
        if b"BEGIN\0" in data:
            written.clear()
        written |= {"state" if state else "tables" for _, state in _WRITES.findall(data)}
        if not (b"COMMIT\0" in data and written and self.armed and self._once.acquire(blocking=False)):
            return False
        self.cut = max(written)
        return True
