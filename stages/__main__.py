"""Runs one stage of one round: the entry point of a stage's container."""

import argparse
import json
import logging
import os
import queue
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cache, partial
from typing import Any, TextIO

from .config.files import parse_assignments
from .engine.preflight import Preflight, run_preflight
from .engine.runner import LocalRunner
from .envs.processes.worker_pool import Workers
from .errors import TqcflowError, error_to_data
from .learner.devices import require_gpus
from .promotion.announcements import Watcher
from .store.run import Run
from .store.steps import END_OF_STEP, Step

logger = logging.getLogger("tqcflow")


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        if record.levelno >= logging.WARNING:
            return f"warning: {record.getMessage()}"
        return ("simulator: " if record.name == "tqcflow.simulator" else "") + record.getMessage()


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tqcflow.stages", description=__doc__)
    parser.add_argument("stage", choices=["rollout", "train", "evaluate"])
    kinds = ["confirm", "review", "probe"]
    parser.add_argument("--step", choices=kinds, help="another step that runs where evaluate does")
    parser.add_argument("--run", help="the run's folder or URL")
    parser.add_argument("--round", type=int)
    parser.add_argument("--shard", type=int, default=0)
    parser.add_argument("--rerun", action="store_true", help="run it even if it is committed")
    parser.add_argument("--set", action="append", default=[], help="KEY=VALUE, for a rerun")
    parser.add_argument("--gpus", type=int, default=0, help="fail unless this many are usable")
    parser.add_argument("--debug", action="store_true", help="show tracebacks")
    # For the container runner: reply in JSON on stdout, and stop when stdin closes. With
    # TQCFLOW_KEEP_WARM, go on to the steps that arrive on stdin. A preflight's request comes there
    # too, since it may be too long for an argument.
    parser.add_argument("--attached", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--preflight", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.preflight and None in (arguments.run, arguments.round):
        parser.error("--run and --round are required")
    if arguments.set and not arguments.rerun:
        parser.error("--set needs --rerun")
    return arguments


def _preflight(request: bytes) -> Any:
    with closing(Workers()) as workers:
        findings = run_preflight(Preflight.model_validate_json(request), workers)
    return findings.model_dump(mode="json")


def _execute(runner: LocalRunner, step: Step, attached: bool) -> str:
    watcher = Watcher(runner.run)
    outcome = runner.execute(step)
    if not attached:
        watcher.report()
        logger.info("%s %s.", str(step).capitalize(), outcome)
    return outcome.name


@cache
def _replies() -> TextIO:
    """What was stdout. From now on, whatever the user's code prints goes to stderr."""
    ours = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    return ours


def _answer(work: Callable[[], Any], arguments: argparse.Namespace, stays: bool) -> int:
    """Do the work, report how it ended, and return the exit status."""
    try:
        reply = {"result": work(), "stays": stays}
        status = 0
    except Exception as error:
        reply = {"failure": error_to_data(error)}
        known = isinstance(error, TqcflowError)
        status = error.exit_status if known else 1
        if arguments.debug or (arguments.attached and not known):
            traceback.print_exc()
        if not arguments.attached:
            print(f"error: {error}" if known else f"error: {error!r}", file=sys.stderr)
    if arguments.attached:
        print(f"\n{json.dumps(reply)}", file=_replies(), flush=True)
    if stays and not status:
        print(f"\n{END_OF_STEP}", file=sys.stderr, flush=True)
    return status


def _listen(requests: "queue.SimpleQueue[bytes]") -> None:
    for line in open(0, "rb"):  # noqa: SIM115 (it closes when the runner is gone)
        requests.put(line)
    os._exit(1)


def main() -> int:
    arguments = _parse()
    requests = queue.SimpleQueue()
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    if arguments.attached:
        _replies()
        threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    if arguments.preflight:
        return _answer(lambda: _preflight(requests.get()), arguments, stays=False)

    stays = arguments.attached and "TQCFLOW_KEEP_WARM" in os.environ
    with ExitStack() as stack:

        @cache
        def runner() -> LocalRunner:
            require_gpus(arguments.gpus)
            return stack.enter_context(LocalRunner(Run.existing(arguments.run)))

        def first() -> str:
            place = arguments.step or arguments.stage, arguments.round, arguments.shard
            step = Step(*place, arguments.rerun, parse_assignments(arguments.set))
            return _execute(runner(), step, arguments.attached)

        status = _answer(first, arguments, stays)
        while stays and not status and (request := json.loads(requests.get())):
            status = _answer(partial(_execute, runner(), Step(**request), True), arguments, True)
        return status


if __name__ == "__main__":
    sys.exit(main())
