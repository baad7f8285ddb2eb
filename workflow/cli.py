"""The `sis` command."""

import argparse
import logging
import os
import traceback
from collections.abc import Sequence

from dimflow.common.exits import exit_status
from dimflow.workflow.bootstrap import load_embedded
from dimflow.workflow.planner import State

_CONFIG_HELP = "a folder of configs, a .py file whose py() is called, or module.function (default: config.main)"


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    logging.basicConfig(level=arguments.log_level, format="%(message)s")
    return exit_status(lambda: _run(arguments), _place_in_config)


def _run(arguments: argparse.Namespace) -> int:
    load_embedded()  # This runs settings.py. The modules below import `sisyphus`, so they come after it.
    if arguments.verb == "worker":
        from dimflow.workflow.worker import run_worker

        return run_worker(arguments.job, arguments.task, arguments.task_id)
    from dimflow.workflow import commands

    if arguments.verb == "status":
        return commands.show_status(arguments.configs, as_json=arguments.json)
    clear = [State.ERROR, State.RETRY_ERROR] * arguments.clear_errors
    clear += [State.INTERRUPTED_NOT_RESUMABLE] * arguments.clear_interrupted
    return commands.run_manager(arguments.configs, ask=not arguments.run, clear=clear)


def _place_in_config(error: Exception) -> str:
    """The last line of the user's own code on the way to an error."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if os.path.isabs(frame.filename)]
    places = [f"{os.path.relpath(frame.filename)}:{frame.lineno}: " for frame in frames]
    return next((place for place in reversed(places) if place.startswith(("config", "settings.py"))), "")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="sis", description="Run a graph of cached Sisyphus jobs.")
    parser.add_argument("--log_level", type=int, default=logging.INFO, help="of Python's logging; 20 is INFO")
    verbs = parser.add_subparsers(dest="verb", required=True)

    manager = verbs.add_parser("manager", aliases=["m"], help="run all jobs that the configs' targets need")
    manager.add_argument("-r", dest="run", action="store_true", help="start without asking")
    manager.add_argument("-co", dest="clear_errors", action="store_true", help="first move failed jobs aside")
    manager.add_argument(
        "-cio", dest="clear_interrupted", action="store_true", help="first move jobs aside that cannot resume"
    )
    manager.add_argument("configs", nargs="*", metavar="CONFIG", help=_CONFIG_HELP)

    status = verbs.add_parser("status", help="show the state of each job, and change nothing")
    status.add_argument("--json", action="store_true", help="print JSON")
    status.add_argument("configs", nargs="*", metavar="CONFIG", help=_CONFIG_HELP)

    worker = verbs.add_parser("worker", help="run one task of a job; the manager calls this")
    worker.add_argument("job", help="the job's folder, work/<id>")
    worker.add_argument("task", help="the name of the task")
    worker.add_argument("task_id", type=int, nargs="?", default=1, help="which id of the task's array (default: 1)")
    return parser
