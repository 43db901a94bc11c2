"""The commands that run stages, or have them run."""

import dataclasses
import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ...stages.errors import InputError, TqcflowError
from ..runners import RunnerName
from ..ui import terminal
from .app import Assignments, MaybeWhole, Runner, Whole, app, logger, print_json

if TYPE_CHECKING:
    from ..execution.request import Extent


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
    seeds: str | None = None,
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
        seeds: Such as 0,1,2: train a run for each inside --run, in turn, and compare them.
    """
    from ..execution.request import Extent

    extent = Extent(rounds, steps, more, max_time)
    if seeds is None:
        _train(source, run, extent, assignments, runner)
    else:
        _train_seeds(source, run, extent, assignments, runner, seeds)


def _train_seeds(
    source: str | None,
    folder: str | None,
    extent: "Extent",
    assignments: Sequence[str],
    runner: RunnerName,
    seeds: str,
) -> None:
    from ...stages.config.durations import parse_duration
    from ...stages.config.files import parse_assignments
    from ...stages.config.given import given_settings
    from ...stages.config.resolve import resolve
    from ...stages.engine.opening import new_folder
    from ...stages.report.listing import describe_run, find_runs
    from ...stages.store.files import open_store
    from ..ui.printing import print_runs
    from .results import report

    overrides = parse_assignments(assignments)
    pieces = [each.strip() for each in seeds.split(",")]
    if not all(map(str.isdecimal, pieces)) or "seed" in overrides:
        raise InputError("--seeds takes whole numbers such as 0,1,2, in place of --set seed.")
    numbers = list(dict.fromkeys(map(int, pieces)))
    url = open_store(folder or new_folder(resolve(given_settings(source, overrides)).env.id)).url
    if url in find_runs(url, depth=0):
        raise InputError(f"{url} is a run, but with --seeds it is the folder that holds the runs.")
    if extent.max_time:
        share = parse_duration(extent.max_time) / len(numbers)
        extent = dataclasses.replace(extent, max_time=f"{share:f}s")
    runs = [f"{url}/seed-{number}" for number in numbers]
    for number, run in zip(numbers, runs, strict=True):
        _train(source, run, extent, [*assignments, f"seed={number}"], runner)
    print_runs([describe_run(run) for run in runs], url)
    report(*runs, out=Path("." if "://" in url else url, "report.html"))


def _train(
    source: str | None,
    run: str | None,
    extent: "Extent",
    assignments: Sequence[str],
    runner: RunnerName,
) -> None:
    from ...stages.config.files import parse_assignments
    from ...stages.learner.backends.selection import choose_backend
    from ..execution.request import prepare
    from ..server.embedded import prefect_server
    from ..ui.printing import policy_line

    overrides = parse_assignments(assignments)
    rounds, steps, more, _ = dataclasses.astuple(extent)
    with (
        prefect_server(embedded=runner != "pool") as wait_for_server,
        prepare(source, run, overrides, runner) as prepared,
    ):
        opened, config = prepared.runner.run, prepared.config
        url = opened.url
        targets = len(opened.state.targets)
        backend = choose_backend(config, prepared.spaces.values()) if runner == "local" else None
        how = f"the {backend}" if backend else f"the {runner} runner"
        logger.info("Training %s into %s, with %s.", config.env.id, url, how)
        try:
            with terminal.progress_bar():
                if backend:
                    backend.load()  # it compiles or loads while the server starts
                from ..training import prepared_flow

                wait_for_server()
                prepared_flow(prepared)(url, extent, list(assignments), runner)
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
    terminal.stderr.print(policy_line(opened))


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
    from ...stages.config.files import parse_assignments
    from ...stages.diagnostics import check as checks
    from ...stages.engine.opening import open_run
    from ..runners import open_runner
    from ..ui.printing import print_check

    opened, config = open_run(source, run, parse_assignments(assignments))
    with closing(open_runner(runner, opened, config)) as placed:
        report = checks.check(placed, config)
    if json:
        print_json(dataclasses.asdict(report))
    else:
        print_check(report, opened.url if run else os.path.dirname(opened.url))
    for warning in report.warnings:
        logger.warning("%s", warning)


@app.command
def rerun(
    run: str,
    stage: Literal["rollout", "train", "evaluate", "confirm"],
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
    from ...stages.config.files import parse_assignments
    from ...stages.store.run import Run
    from ..server.embedded import prefect_server
    from ..ui.printing import policy_line

    opened = Run.existing(run)
    overrides = parse_assignments(assignments)
    with prefect_server(embedded=runner != "pool") as wait_for_server:
        from ..stage import requested_steps, stage_flow

        requested_steps(opened, stage, round, True, overrides)
        wait_for_server()
        stage_flow(opened.url, stage, round, overrides=overrides, runner=runner)
    opened.log.refresh()
    terminal.stderr.print(policy_line(opened))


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
    from ...stages.config.files import parse_assignments
    from ..execution.request import Extent
    from ..schedules import scheduling

    overrides = parse_assignments(assignments)
    extent = Extent(more=more, max_time=max_time)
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


@app.command
def replay(
    run: str,
    episode: str,
    /,
    *,
    round: MaybeWhole = None,
    scenario: str | None = None,
    baseline: bool = False,
    assignments: Assignments = (),
    in_process: bool = False,
) -> None:
    """Play one episode again, to see a simulator's fault. It writes nothing.

    Args:
        run: The run's folder or URL.
        episode: Its id, as the error gives it, such as r3-s0-e2 or evaluation-4.
        round: For an evaluation's episode, the round whose policy plays. By default, the newest.
        scenario: For an evaluation's episode, its scenario.
        baseline: Let evaluate.baseline play.
        in_process: Run the simulator in this process, where breakpoint() works.
    """
    from ...stages.config.files import parse_assignments
    from ...stages.diagnostics import playback
    from ...stages.store.run import Run

    how = parse_assignments(assignments), round, scenario, baseline, in_process
    length, total = playback.play_again(Run.existing(run), episode, *how)
    terminal.stdout.print(f"Episode {episode} ended well: {length:,} steps, return {total:.9g}.")
