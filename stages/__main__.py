"""Runs one stage of one round: the entry point of a stage's container."""

import argparse
import json
import logging
import os
import sys
import threading
import traceback
from contextlib import closing
from typing import Any

from .config.files import parse_assignments
from .engine.preflight import Preflight, run_preflight
from .engine.runner import LocalRunner
from .envs.pool import Workers
from .errors import TqcflowError, error_to_data
from .store.news import Watcher
from .store.run import Run
from .store.steps import Step

logger = logging.getLogger("tqcflow")


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        if record.levelno >= logging.WARNING:
            return f"warning: {record.getMessage()}"
        return ("simulator: " if record.name == "tqcflow.simulator" else "") + record.getMessage()


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tqcflow.stages", description=__doc__)
    parser.add_argument("stage", choices=["rollout", "train", "evaluate"])
    parser.add_argument("--run", help="the run's folder or URL")
    parser.add_argument("--round", type=int)
    parser.add_argument("--shard", type=int, default=0)
    parser.add_argument("--rerun", action="store_true", help="run it even if it is committed")
    parser.add_argument("--set", action="append", default=[], help="KEY=VALUE, for a rerun")
    parser.add_argument("--debug", action="store_true", help="show tracebacks")
    # For the container runner: reply in JSON on stdout, and stop when stdin closes.
    parser.add_argument("--attached", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--preflight", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.preflight and None in (arguments.run, arguments.round):
        parser.error("--run and --round are required")
    if arguments.set and not arguments.rerun:
        parser.error("--set needs --rerun")
    return arguments


def _work(arguments: argparse.Namespace) -> Any:
    if arguments.preflight:
        with closing(Workers()) as workers:
            request = Preflight.model_validate_json(arguments.preflight)
            return run_preflight(request, workers).model_dump(mode="json")
    overrides = parse_assignments(arguments.set)
    step = Step(arguments.stage, arguments.round, arguments.shard, arguments.rerun, overrides)
    with LocalRunner(Run.existing(arguments.run)) as runner:
        watcher = Watcher(runner.run)
        outcome = runner.execute(step)
    if not arguments.attached:
        watcher.report()
        logger.info("%s %s.", str(step).capitalize(), outcome)
    return outcome.name


def _stop_with_runner() -> None:
    while os.read(0, 1):
        pass
    os._exit(1)


def main() -> int:
    arguments = _parse()
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    if arguments.attached:
        threading.Thread(target=_stop_with_runner, daemon=True).start()
    try:
        reply, status = {"result": _work(arguments)}, 0
    except Exception as error:
        reply = {"failure": error_to_data(error)}
        known = isinstance(error, TqcflowError)
        status = error.exit_status if known else 1
        if arguments.debug or (arguments.attached and not known):
            traceback.print_exc()
        if not arguments.attached:
            print(f"error: {error}" if known else f"error: {error!r}", file=sys.stderr)
    if arguments.attached:
        print(json.dumps(reply))
    return status


if __name__ == "__main__":
    sys.exit(main())
