"""`demo`."""

from argparse import ArgumentParser
from pathlib import Path

from airflow_provider_sqb.cli.command import Command, Invocation
from airflow_provider_sqb.errors import UsageError


def demo(call: Invocation) -> int:
    from airflow_provider_sqb.cli.demo.sandbox import sandbox
    from airflow_provider_sqb.cli.demo.story import tell
    from airflow_provider_sqb.cli.render.demo import Narrator, scene_document

    for flag in ("project", "target", "url", "schema"):
        if getattr(call.args, flag):
            raise UsageError(f"The demo brings its own project and warehouse. Leave out --{flag}.")
    narrator = Narrator(call.output.out)
    with sandbox(call.args.keep) as box:
        scenes = tell(box, narrator)
        narrator.close(box.project if call.args.keep else None)
    if call.output.json:
        call.output.document({"runs": [scene_document(scene) for scene in scenes]})
    return 0


def _flags(parser: ArgumentParser) -> None:
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work in this new folder, and leave it to explore")


DEMO = Command("demo", "run an example project through Airflow, in a temporary folder", demo, (_flags,))
