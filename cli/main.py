"""Finding the verb and running it."""

import argparse
import importlib
import importlib.metadata
import pkgutil
from collections.abc import Sequence

from dimflow.cli import commands
from dimflow.common.exits import exit_status


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="dimflow", description="Speech recognition tools that need no manager.")
    parser.add_argument("--version", action="version", version=f"dimflow {importlib.metadata.version('dimflow')}")
    verbs = parser.add_subparsers(dest="verb", required=True)
    for each in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{each.name}")
        verb = verbs.add_parser(each.name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(verb)
        verb.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)
    return exit_status(lambda: arguments.run(arguments))
