"""One command, run in a forked process that tells how far it has got and stops for a fault at a chosen moment."""

import multiprocessing
import threading
import time
import traceback
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from sqlalchemy import Engine, event

from airflow_provider_sqb import Request, Workspace
from airflow_provider_sqb.errors import SqbError
from airflow_provider_sqb.execution.results import Listener
from airflow_provider_sqb.plan.request import Restatement
from faults.proxy import Proxy

PATIENCE = 240


@dataclass(frozen=True)
class Command:
    """`sqb run`, `sqb restate --run` or `sqb promote`."""

    root: Path
    url: str
    state: str | None
    environment: str = "prod"
    promotes: bool = False
    restatement: Restatement | None = None
    threads: int = 2
    holds: bool = True
    """If not, others may have a DuckDB file between the plan and its steps, as in Airflow."""

    def workspace(self):
        return Workspace(self.root, url=self.url, state=self.state, environment=self.environment)

    def run(self, watch=None):
        """Gives its errors."""
        workspace = self.workspace()
        try:
            with workspace.connected() if self.holds else nullcontext():
                request = workspace.restating(self.restatement) if self.restatement else Request()
                plan = workspace.promotion() if self.promotes else workspace.prepare(request)
                if watch:
                    watch.planned(plan)
                return workspace.run(plan, threads=self.threads, listener=watch).errors
        except SqbError as error:
            return [error]


@dataclass(frozen=True)
class Aim:
    """So many moments after a batch begins. Each transaction's start and commit is a moment, and so is each write."""

    share: float | None
    """Which batch, as a share of the plan's. With None, moments count from the command's start."""
    moments: int


class _Watch(Listener):
    def __init__(self, aim, tell, strike):
        self._aim, self._tell, self._strike, self._guard = aim, tell, strike, threading.RLock()
        self._left = aim.moments if aim.share is None else None
        self._begun, self._running, self._batch, self._steps = {}, {}, None, 0
        for name in ("begin", "commit"):
            event.listen(Engine, name, lambda _: self._moment())

    def planned(self, plan):
        self._steps = len(plan.models)
        if self._aim.share is not None:  # a promotion has work left after its steps
            self._batch = int(self._aim.share * (sum(step.batches or 1 for step in plan.models) + bool(plan.promotes)))
        self._tell("place", "between steps")

    def started(self, step):
        self._begin(step, 0)

    def statement(self, step, sql):
        self._begin(step, 0)
        self._moment()

    def batch(self, step, done, total):
        if done < total:
            self._begin(step, done)

    def finished(self, step, outcome):
        with self._guard:
            self._running.pop(step.name, None)
            self._steps -= 1
            self._tell("place", max(self._running.values(), default="between steps" if self._steps else "after steps"))
            if not self._steps and self._left is None:
                self._left = self._aim.moments

    def _begin(self, step, batch):
        with self._guard:
            if (step.name, batch) not in self._begun:
                if len(self._begun) == self._batch:
                    self._left = self._aim.moments
                self._begun[step.name, batch] = True
                self._running[step.name] = "in a step, between batches" if batch else "in a step"
                self._tell("place", max(self._running.values()))

    def _moment(self):
        with self._guard:
            if self._left is not None:
                self._left -= 1
                if self._left == -1:
                    self._strike()


class Worker:
    """With `cut`, its connections to that server go through a proxy, which strikes in the parent's place."""

    def __init__(self, command, aim=None, *, cut=None, after=False, delay=0):
        context = multiprocessing.get_context("fork")
        self._pipe, theirs = context.Pipe()
        self.process = context.Process(target=_work, args=(theirs, command, aim, cut, after, delay))
        self.process.start()
        theirs.close()
        self.heard = {"place": "planning"}
        """The last that it said of `place`, `errors`, `crash`, `cut`, `began` and `ended`."""

    def reaches_aim(self):
        """It then waits for `go`."""
        return self._listen("aim")

    def go(self):
        self._pipe.send(None)

    def catch_up(self):
        while self._pipe.poll() and self._hear():
            pass

    def join(self):
        try:
            self._listen(None)
        finally:
            self.process.kill()
            self.process.join()
            self._pipe.close()

    def _listen(self, until):
        while until not in self.heard:
            if not self._pipe.poll(PATIENCE):
                self.heard["crash"] = "It hangs."
                return False
            if not self._hear():
                return False
        return True

    def _hear(self):
        with suppress(EOFError, ConnectionResetError):
            self.heard.update([self._pipe.recv()])
            return True
        return False


def _work(pipe, command, aim, cut, after, delay):
    proxy = cut and Proxy(cut, after=after)

    def tell(key, value):
        pipe.send((key, value))

    def strike():
        if proxy:
            proxy.armed = True
        else:
            tell("aim", True)
            pipe.recv()

    if proxy:
        command = replace(command, url=proxy.route(command.url), state=proxy.route(command.state))
    time.sleep(delay)
    tell("began", time.monotonic())
    try:
        errors = command.run(aim and _Watch(aim, tell, strike))
        tell("errors", [(error.exit_code, error.retryable, str(error)) for error in errors])
    except Exception:
        tell("crash", traceback.format_exc())
    tell("cut", proxy and proxy.cut)
    tell("ended", time.monotonic())
