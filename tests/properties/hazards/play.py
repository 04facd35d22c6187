"""Plays a history on either engine, and raises at the first thing that the product gets wrong."""

import os
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from airflow_provider_sqb import Request, SqbError, Workspace
from properties.databases import Databases
from properties.events import ByHand, Declare, Event, Load, Run, Write
from properties.hazards.subjects import Model
from properties.play import CONFIG, MissError, declare, split_plan
from properties.scratch import DRIVER_ERRORS, Contents


def play(databases: Databases, events: Sequence[Event], folder: Path) -> Counter:
    """Returns counts of what happened. Raises the driver's error if the history is invalid."""
    databases.empty()
    player = _Player(databases, _empty_project(folder / f"hazards-{os.getpid()}"))
    for event in events:
        player.play(event)
    player.check_idle()
    return player.counts


def _empty_project(root: Path) -> Path:
    """Keeps the cache of analysis, as a project does between edits."""
    for name in ("models", "functions"):
        shutil.rmtree(root / name, ignore_errors=True)
        (root / name).mkdir(parents=True)
    (root / "sqb.toml").write_text(CONFIG)
    return root


class _Player:
    def __init__(self, databases: Databases, root: Path) -> None:
        self.databases = databases
        self.root = root
        self.models: dict[str, Model] = {}
        self.counts: Counter = Counter()

    def play(self, event: Event) -> None:
        match event:
            case Write():
                for name, model in event.models.items():
                    (self.root / model.folder / f"{name}.sql").write_text(model.text, encoding="utf-8")
                self.models |= event.models
                self.counts[f"write: {event.label}"] += 1
            case Load():
                self.databases.scratch.execute(event.sql)
                self.databases.warehouse.execute(event.sql)
            case Declare():
                declare(self.root, event)
            case ByHand():
                self.databases.warehouse.execute(event.sql)
                self.counts[f"by hand: {event.label}"] += 1
            case Run():
                expected = self._build_from_scratch()
                built = self._run(event)
                if event.is_whole:
                    self._compare(expected, built)
                self.counts["run: whole" if event.is_whole else "run: partial"] += 1

    def check_idle(self) -> None:
        try:
            steps = self._open_workspace().plan().models
        except SqbError as error:
            raise MissError("failed", f"the next plan: {error}") from None
        if steps and not any(model.unobservable for model in self.models.values()):
            raise MissError("restless", "the next plan has " + ", ".join(f"{s.name} ({s.why})" for s in steps))

    def _open_workspace(self) -> Workspace:
        return Workspace(self.root, connect=lambda _: self.databases.connector)

    def _run(self, run: Run) -> list[str]:
        """Returns the planned models."""
        errors = []
        try:
            workspace = self._open_workspace()
            with workspace.connected():
                plan = workspace.prepare(Request(**run.request))
                for part in split_plan(plan, run):
                    errors += workspace.run(part, threads=1).errors
        except SqbError as error:
            errors.append(error)
        except Exception as error:
            raise MissError("crashed", repr(error)) from error
        if errors:
            raise MissError("failed", "\n".join(map(str, errors)))
        return [step.name for step in plan.models]

    def _build_from_scratch(self) -> dict[str, Contents]:
        db = self.databases.scratch
        db.execute("begin")
        try:
            path = "'analytics,main'" if self.databases.engine == "duckdb" else "analytics, public"
            db.execute(f"create schema analytics; set search_path = {path}")
            for name, model in self.models.items():
                db.execute("; ".join(_list_statements(name, model, self.databases.engine)))
            names = [name for name, model in self.models.items() if model.folder == "models"]
            return {name: self.databases.read(db, f"analytics.{name}") for name in names}
        finally:
            db.execute("rollback")
            db.execute("reset search_path")

    def _compare(self, expected: dict[str, Contents], built: list[str]) -> None:
        for name, wanted in expected.items():
            try:
                found = self.databases.read(self.databases.warehouse, f"analytics.{name}")
            except DRIVER_ERRORS as error:
                raise MissError("unreadable", f"{name}, after a run of {built}: {error}") from None
            if found != wanted:
                detail = f"{name}, after a run of {built}\n  holds  {found}\n  wanted {wanted}"
                raise MissError("stale view" if self.models[name].kind == "view" else "stale table", detail)


def _list_statements(name: str, model: Model, engine: str) -> list[str]:
    """Returns the statements that build a model or a function from nothing."""
    relation = f"analytics.{name}"
    if model.folder == "functions" and engine == "duckdb":
        return [f"create macro {relation}(n) as cast({model.query} as integer)"]
    if model.folder == "functions":
        body = model.query if model.kind == "table function" else f"select {model.query}"
        return [f"create function {relation}(n integer) returns {model.returns} language sql as $${body}$$"]
    kind = "view" if model.kind == "view" else "table"
    statements = [f"create {kind} {relation} as {model.query}", model.hook.replace("__this", relation)]
    return list(filter(None, [*statements, model.outside_view]))
