"""The `tqcflow` command. Each command imports what it needs, so that `--help` is quick."""

import dataclasses
import json as jsonlib
import logging
import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import closing
from importlib import metadata
from typing import Annotated, Any, Literal

from cyclopts import App, CycloptsError, Parameter, Token

from ..stages.errors import TqcflowError
from . import terminal
from .runners import RunnerName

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


def _whole(kind: type, tokens: Sequence[Token]) -> int:
    """1e6 and 10_000 are whole numbers too. The default would round 2.5."""
    if (number := float(tokens[0].value)) % 1:
        raise ValueError("It should be a whole number.")
    return int(number)


Whole = Annotated[int, Parameter(converter=_whole)]
MaybeWhole = Annotated[int | None, Parameter(converter=_whole)]
Runner = Annotated[RunnerName, Parameter(help="Where the stages run.")]


@app.command
def train(
    source: str | None = None,
    /,
    *,
    run: str | None = None,
    rounds: MaybeWhole = None,
    steps: MaybeWhole = None,
    more: MaybeWhole = None,
    max_time: str | None = None,
    assignments: Assignments = (),
    runner: Runner = "local",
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

    extent = dataclasses.asdict(Extent(rounds, steps, more, max_time))
    overrides = parse_assignments(assignments)
    with (
        prefect_server(embedded=runner != "pool") as wait_for_server,
        prepare(source, run, overrides, runner) as prepared,
    ):
        opened, config = prepared.runner.run, prepared.config
        url, choice = opened.url, choose(config) if runner == "local" else None
        targets = len(opened.state.targets)
        how = f"the {choice}" if choice else f"the {runner} runner"
        logger.info("Training %s into %s, with %s.", config.env.id, url, how)
        try:
            with terminal.progress_bar():
                if choice:
                    learner_class(choice)  # it compiles or loads while the server starts
                from .training import training_flow

                wait_for_server()
                summary: Any = training_flow(
                    source, url, **extent, overrides=overrides, runner=runner
                )
        except KeyboardInterrupt:
            if not opened.state.current or (more and len(opened.state.targets) == targets):
                raise
            # What --more aimed for is a total by now, and must not be added again.
            total = [*opened.state.targets.values()][-1:] if more else [rounds]
            given = {"--rounds": total and total[0], "--steps": steps, "--runner": runner}
            flags = "".join(f" {f} {x}" for f, x in given.items() if x and x != "local")
            raise TqcflowError(
                "interrupted. Finished stages are kept. "
                f"Continue: tqcflow train --run {shlex.quote(url)}{flags}"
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
    runner: Runner = "local",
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
    from ..stages.opening import open_run
    from .printing import print_check
    from .runners import open_runner

    opened, config = open_run(source, run, parse_assignments(assignments))
    with closing(open_runner(runner, opened, config)) as placed:
        report = checks.check(placed, config)
    if json:
        _print_json(dataclasses.asdict(report))
    else:
        print_check(report, opened.url if run else os.path.dirname(opened.url))
    for warning in report.warnings:
        logger.warning("%s", warning)


@app.command
def rerun(
    run: str,
    stage: Literal["rollout", "train", "evaluate"],
    /,
    *,
    round: MaybeWhole = None,
    assignments: Assignments = (),
    runner: Runner = "local",
) -> None:
    """Run a stage again, to restore its files or to try other settings.

    Args:
        run: The run's folder or URL.
        stage: The stage to run.
        round: Its round. By default, the newest.
    """
    from ..stages.config.files import parse_assignments
    from ..stages.store.run import Run
    from .embedded import prefect_server

    opened, overrides = Run.existing(run), parse_assignments(assignments)
    with prefect_server(embedded=runner != "pool") as wait_for_server:
        from .stage import requested_steps, stage_flow

        requested_steps(opened, stage, round, True, overrides)
        wait_for_server()
        stage_flow(opened.url, stage, round, overrides=overrides, runner=runner)


@app.command
def fork(run: str, /, *, round: Whole, to: str) -> None:
    """Copy a run's first rounds to a new run.

    Args:
        run: The run's folder or URL.
        round: The last round to copy.
        to: The new run's folder or URL.
    """
    from ..stages import fork as forking
    from ..stages.store.run import Run

    url = forking.fork(Run.existing(run), round, to).url
    logger.info("Copied rounds 1 to %d. Continue: tqcflow train --run %s", round, shlex.quote(url))


@app.command
def schedule(
    source: str | None = None,
    /,
    *,
    run: str,
    cron: str,
    more: Whole,
    timezone: str = "UTC",
    max_time: str | None = None,
    work_pool: str | None = None,
    notify: str | None = None,
    assignments: Assignments = (),
    runner: Runner = "local",
) -> None:
    """Add rounds to a run on a schedule.

    Args:
        source: An environment id or config file, stored in the run once.
        run: The run's folder or URL.
        cron: When to train, such as "0 2 * * *".
        more: Rounds to add each time.
        timezone: The time zone of --cron, such as Europe/Paris.
        max_time: End within this time of the scheduled start, such as 6h.
        work_pool: Deploy to this Prefect work pool. Without it, this command stays and serves.
        notify: A Prefect notification block, as TYPE/NAME, to alert when something goes wrong.
    """
    from ..stages.config.files import parse_assignments
    from . import scheduling
    from .request import Extent

    overrides, extent = parse_assignments(assignments), Extent(more=more, max_time=max_time)
    scheduling.schedule(source, run, overrides, runner, extent, cron, timezone, work_pool, notify)


@app.command
def ui(*, port: int = 4200) -> None:
    """Start a Prefect server and its UI. It also has the runs made on the embedded server.

    Args:
        port: Its port, on loopback.
    """
    address = f"http://127.0.0.1:{port}"
    logger.info("The UI will be at %s. For commands to report to it:", address)
    logger.info("  export PREFECT_API_URL=%s/api", address)
    environment = os.environ | {"PREFECT_API_URL": f"{address}/api"}
    command = ["-P", "-m", "prefect", "server", "start", "--host=127.0.0.1", f"--port={port}"]
    os.execve(sys.executable, [sys.executable, *command], environment)


def _print_json(value: Any) -> None:
    print(jsonlib.dumps(value, indent=1))


def main() -> None:
    arguments = [argument for argument in sys.argv[1:] if argument != "--debug"]
    debug = "--debug" in sys.argv
    if not debug:  # Prefect would print every task's state, and each failure's traceback twice
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    for stream in sys.stdout, sys.stderr:
        stream.reconfigure(errors="backslashreplace")  # pyright: ignore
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
