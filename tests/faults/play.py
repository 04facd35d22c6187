"""Plays a round: on one world, change after change, each with a fault in the command that carries it out."""

import random
import signal
import sys
import tempfile
import time
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

from airflow_provider_sqb import clock
from airflow_provider_sqb.execution.environments.activity import LONGEST_RUN
from airflow_provider_sqb.plan.request import Restatement
from faults import checks
from faults.checks import DamageError, require
from faults.project import BATCHED, DAYS, NAMES, SEED
from faults.worker import Aim, Worker
from faults.world import DEV, PROD, world
from support import postgres

KILL, RESTART, CUT_BEFORE, CUT_AFTER = "SIGKILL", "PostgreSQL restarted", "Cut before COMMIT", "Cut after COMMIT"
SAME, DIFFERENT = "Four runs, same code", "Four runs, different code"
FAULTS = (KILL, RESTART, CUT_BEFORE, CUT_AFTER, SAME, DIFFERENT)
BUILD, BACKFILL, ENVIRONMENT, PROMOTION = WORKS = ("build", "backfill", "environment", "promotion")
_TRIES = 10
"""For a fault to land before its command has ended."""
_NEED_A_SERVER = (RESTART, CUT_BEFORE, CUT_AFTER)


@dataclass
class Trial:
    fault: str
    work: str
    place: str | None = None
    """Where the fault landed. None if the command had ended by then."""
    left: str | None = None
    """Whether the models were then `old`, `new`, or some of each."""
    moved: int = 0
    """How many of the rivals found that state had moved."""
    damage: str | None = None


def durable_server():
    """A commit that it has acknowledged survives its crash."""
    return postgres.running(postgres.find_binaries(), synchronous_commit="on")


def play(seed, setup, server, script, folder=None):
    """`script` is a number of faults to draw, or pairs of a fault and a work. Gives every trial, up to any damage."""
    _forget_absent_modules()
    dice, trials = random.Random(seed), []
    with (
        tempfile.TemporaryDirectory(prefix="sqb-faults-", dir=folder) as name,
        world(setup, Path(name), server, dice) as w,
    ):
        game = Game(w, server, dice)
        try:
            for fault, work in _drawn(dice, setup, script) if isinstance(script, int) else script:
                for _ in range(_TRIES):
                    trials.append(Trial(fault, work))
                    game.play(trials[-1])
                    if trials[-1].place:
                        break
            game.collect()
        except DamageError as error:
            trials[-1].damage = str(error)
    return trials


def play_alone(seed, setup, script, sabotage=nullcontext):
    """With a server of its own, if it needs one."""
    with sabotage(), durable_server() if setup.has_server else nullcontext() as server:
        return play(seed, setup, server, script)


def _drawn(dice, setup, count):
    """The first is the first build."""
    faults = [fault for fault in FAULTS if setup.has_server or fault not in _NEED_A_SERVER]
    weights = [
        (4 if setup.has_server else 7) if fault == KILL else 2 if fault in _NEED_A_SERVER else 1 for fault in faults
    ]
    drawn = zip(dice.choices(faults, weights, k=count), dice.choices(WORKS, (4, 3, 1, 3), k=count), strict=True)
    return [(fault, BUILD if fault == DIFFERENT or not at else work) for at, (fault, work) in enumerate(drawn)]


def _forget_absent_modules():
    """DuckDB's client looks for these again for every bound parameter."""
    for name in ("pandas", "numpy", "pyarrow"):
        if name not in sys.modules and not find_spec(name):
            sys.modules[name] = None


class Game:
    def __init__(self, world, server, dice):
        self.world, self.server, self.dice, self.built = world, server, dice, False

    def play(self, trial):
        world, before = self.world, dict(self.world.code)
        if trial.work != BUILD and not self.built:
            self._run(world.command())
        command, schema = self._change(trial), DEV if trial.work == ENVIRONMENT else PROD
        prod = world.read()[0]
        old = world.read(DEV)[0] if schema == DEV else prod
        codes, by_day = [before, world.code], {name for name in BATCHED if before[name] == world.code[name]}
        if trial.fault == DIFFERENT:  # a reader's batches, or its inputs' days, may then come from either code
            edited = self.dice.choice(NAMES)
            codes.append(world.code | {edited: world.code[edited] + 1})
            by_day = set(NAMES) - {SEED, edited}
        heard = self._race(trial, command, codes[-1]) if trial.fault in (SAME, DIFFERENT) else self._hit(trial, command)

        found, new = world.read(schema)[0], world.data.from_scratch(world.code)
        trial.left = "new" if found == new else "old" if found == old else "some of each"
        checks.whole(found, [old, prod], world.data, codes, by_day)
        checks.truthful(heard, found, old)
        if schema == DEV:
            require(world.read()[0] == prod, "Building an environment changed prod")
        if trial.work == PROMOTION and not world.setup.state:
            checks.all_or_nothing(found, old, new)
        self._recover(trial, command, before, heard)

    def collect(self):
        """Once the runs that never ended count as dead."""
        later = clock.now() + LONGEST_RUN
        with patch.object(clock, "now", lambda: later):
            self.world.command().workspace().gc(ttl=timedelta(0))
        checks.collected(self.world)
        checks.settled(self.world)

    def _change(self, trial):
        """Gives the command that carries the change out."""
        world, dice, threads = self.world, self.dice, self.dice.choice((1, 2, 4))
        if trial.work == BACKFILL:
            first, last = dice.choice(DAYS[:2]), dice.choice(DAYS[-2:])
            world.land(world.data.new_rates(first, last))
            restatement = Restatement(models=(dice.choice(("daily", "raw.rates")),), partitions=f"{first}..{last}")
            return world.command(restatement=restatement, threads=threads)
        edits = dice.choice((0, 1, 2) if trial.work == BUILD else (1, 2, 3))
        world.code = world.code | {name: world.code[name] + 1 for name in dice.sample(NAMES, edits)}
        if not edits or dice.random() < 0.5:
            world.land(world.data.more())
        command = world.command(environment="prod" if trial.work == BUILD else "dev", threads=threads)
        if trial.work == PROMOTION:
            self._run(command)
        return replace(command, promotes=trial.work == PROMOTION)

    def _hit(self, trial, command):
        dice, cuts = self.dice, trial.fault in (CUT_BEFORE, CUT_AFTER)
        moments = dice.randrange(16 if self.world.setup.state else 5)
        aim = Aim(None, dice.randrange(16)) if dice.random() < 0.1 else Aim(dice.random(), moments)
        worker = Worker(command, aim, cut=cuts and self.server.url, after=trial.fault == CUT_AFTER)
        delay, how = dice.uniform(0, 0.01), dice.choice((signal.SIGINT, signal.SIGQUIT))
        try:
            if not cuts and worker.reaches_aim():
                worker.go()
                time.sleep(delay)
                worker.catch_up()
                place = worker.heard["place"]
                worker.process.kill() if trial.fault == KILL else self.server.restart(how)
        finally:
            worker.join()
        heard = worker.heard
        if cuts:
            trial.place = heard.get("cut") and f"a commit of {heard['cut']}"
        elif trial.fault == KILL:
            trial.place = heard["place"] if "aim" in heard and "errors" not in heard else None
        else:
            trial.place = place if "aim" in heard and heard.get("errors") else None
        checks.ended_well(heard, rivals=False)
        return heard

    def _race(self, trial, command, other):
        theirs = (
            replace(command, root=self.world.command(other, "theirs").root) if trial.fault == DIFFERENT else command
        )
        commands = [replace(each, holds=self.dice.random() < 0.3) for each in (command, theirs) * 2]
        workers = [Worker(each, delay=self.dice.choice((0, self.dice.uniform(0, 0.3)))) for each in commands]
        for worker in workers:
            worker.join()
        heard = [worker.heard for worker in workers]
        trial.place = "all four at once"
        for each in heard:
            checks.ended_well(each, rivals=True)
        if max(each["began"] for each in heard) > min(each["ended"] for each in heard):
            trial.place = None
        trial.moved = sum(bool(each["errors"]) for each in heard)
        return {}

    def _recover(self, trial, command, before, heard):
        """One more command. Before it, an edit may be taken back, and more rows may land."""
        world = self.world
        if trial.work in (BUILD, ENVIRONMENT):
            if self.dice.random() < 0.3:
                world.code = before
            if self.dice.random() < 0.3:
                world.land(world.data.more())
            command = world.command(environment=command.environment)
        if heard.get("place") != "planning":  # a restatement is then on record, and any run does the rest
            command = replace(command, restatement=None)
        self._run(command)
        if command.environment != "prod":
            checks.settled(world, DEV, promoted=command.promotes)
        if trial.work == ENVIRONMENT:
            self._run(replace(command, promotes=True))
        checks.settled(world)

    def _run(self, command):
        errors, self.built = command.run(), True
        require(not errors, f"A run with no fault failed: {'; '.join(map(str, errors))}")
