"""The `tqcflow` command. Each command imports what it needs, so that `--help` is quick."""

import dataclasses
import json as jsonlib
import logging
import os
import shlex
import sys
from collections.abc import Sequence
from importlib import metadata
from typing import Annotated, Any

from cyclopts import App, CycloptsError, Parameter

from ..stages.errors import TqcflowError
from . import terminal

app = App(
    name="tqcflow",
    help="Train control policies with TQC. Add --debug to any command for tracebacks.",
    version=lambda: metadata.version("tqcflow"),
    default_parameter=Parameter(negative=()),
    help_format="plaintext",
)
logger = logging.getLogger("tqcflow")

Assignments = Annotated[
    Sequence[str],
    Parameter(
        name="--set",
        json_list=False,
        show_default=False,
        help="KEY=VALUE, such as train.gamma=0.98, over the config. May be repeated.",
    ),
]


@app.command
def train(
    source: str | None = None,
    /,
    *,
    run: str | None = None,
    rounds: int | None = None,
    steps: int | None = None,
    more: int | None = None,
    max_time: str | None = None,
    assignments: Assignments = (),
) -> None:
    """Train a policy, or continue a run.

    Args:
        source: An environment id, or a YAML, TOML or JSON config. An existing run needs none.
        run: The run's folder or URL. By default, a new folder under runs/.
        rounds: The total of rounds to reach.
        steps: The total of environment steps to reach.
        more: Rounds to add.
        max_time: Stop between rounds, to end within this time, such as 6h.
    """
    from ..stages.config.files import parse_assignments
    from ..stages.train.choice import choose, learner_class
    from .embedded import prefect_server
    from .printing import policy_line
    from .request import Extent, prepare

    Extent(rounds, steps, more, max_time)
    overrides = parse_assignments(assignments)
    with prefect_server() as wait_for_server, prepare(source, run, overrides) as prepared:
        url, choice = prepared.session.run.url, choose(prepared.config.train)
        logger.info("Training %s into %s, with the %s.", prepared.config.env.id, url, choice)
        try:
            with terminal.progress_bar():
                learner_class(choice)  # it compiles or loads while the server starts
                from .training import training_flow

                wait_for_server()
                summary = training_flow(source, url, rounds, steps, more, max_time, overrides)
        except KeyboardInterrupt:
            if not prepared.session.run.state.current:
                raise
            totals = {"--rounds": rounds, "--steps": steps, "--more": more}
            flags = "".join(f" {flag} {count}" for flag, count in totals.items() if count)
            again = f"tqcflow train --run {shlex.quote(url)}{flags}"
            raise TqcflowError(
                f"interrupted. Finished stages are kept. Continue: {again}"
            ) from None
    terminal.stderr.print(policy_line(url, summary))


@app.command
def show(run: str, /, *, json: bool = False) -> None:
    """Show a run's rounds, scores and promoted policy.

    Args:
        run: The run's folder or URL.
        json: Print everything, as JSON.
    """
    from ..stages.store.run import Run
    from ..stages.store.summary import summarize
    from .printing import print_run

    opened = Run.existing(run)
    if json:
        _print_json(summarize(opened.state))
    else:
        print_run(opened.url, summarize(opened.state))


@app.command
def check(
    source: str | None = None,
    /,
    *,
    run: str | None = None,
    assignments: Assignments = (),
    json: bool = False,
) -> None:
    """Try a config's simulator, learner and store, and estimate a round's time.

    Args:
        source: An environment id, or a YAML, TOML or JSON config. An existing run needs none.
        run: The folder or URL that the run will have.
        json: Print the findings and the resolved config, as JSON.
    """
    from ..stages import check as checks
    from ..stages.config.files import parse_assignments
    from .printing import print_check

    report = checks.check(source, run, parse_assignments(assignments))
    if json:
        _print_json(dataclasses.asdict(report))
    else:
        print_check(report)
    for warning in report.warnings:
        logger.warning("%s", warning)


def _print_json(value: Any) -> None:
    print(jsonlib.dumps(value, indent=1))


def main() -> None:
    arguments = [argument for argument in sys.argv[1:] if argument != "--debug"]
    debug = "--debug" in sys.argv
    if not debug:  # Prefect would print every task's state, and each failure's traceback twice
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    terminal.show_logs()
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
        command(*bound.args, **bound.kwargs)
        sys.stdout.flush()
    except BrokenPipeError:  # as in `tqcflow show | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (Exception, KeyboardInterrupt) as error:
        if debug:
            sys.excepthook(type(error), error, error.__traceback__)
        sys.exit(_report(error))


def _report(error: BaseException) -> int:
    """Print the error, and return the exit status."""
    if isinstance(error, TqcflowError | CycloptsError):
        terminal.show_error(str(error))
        return getattr(error, "exit_status", 2)
    if isinstance(error, KeyboardInterrupt):
        terminal.show_error("interrupted.")
    else:
        terminal.show_error(f"{type(error).__name__}: {error}\nAdd --debug for the traceback.")
    return 1
