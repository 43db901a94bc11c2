"""The commands that look at a run's results, choose among them, and ship them."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ...stages.errors import InputError
from .app import Assignments, MaybeWhole, app, logger, print_json


@app.command
def show(run: str, /, *, json: bool = False) -> None:
    """Show a run's rounds, scores and promoted policy.

    Args:
        run: The run's folder or URL.
        json: Print everything, as JSON.
    """
    from ...stages.report.summary import summarize
    from ...stages.store.run import Run
    from ..ui.printing import print_run

    opened = Run.existing(run)
    if json:
        print_json(summarize(opened.state))
    else:
        print_run(opened)


@app.command
def evaluate(
    run: str,
    /,
    *,
    round: MaybeWhole = None,
    episodes: MaybeWhole = None,
    assignments: Assignments = (),
    json: bool = False,
) -> None:
    """Score a round, also under other settings. It writes nothing to the run.

    Args:
        run: The run's folder or URL.
        round: The round to score. By default the promoted one, or else the newest.
        episodes: How many episodes to play, in place of evaluate.episodes.
        json: Print what `show --json` has under a round's evaluation.
    """
    from ...stages.config.files import parse_assignments
    from ...stages.evaluate.what_if import what_if
    from ...stages.report.summary import summarize_evaluation
    from ...stages.store.run import Run
    from ..ui.printing import print_evaluation

    overrides = parse_assignments(assignments)
    if episodes is not None:
        overrides["evaluate.episodes"] = episodes
    evaluation, rules = what_if(Run.existing(run), round, overrides)
    if json:
        print_json(summarize_evaluation(evaluation))
    else:
        print_evaluation(evaluation, rules)


@app.command
def certify(
    run: str, /, *, round: MaybeWhole = None, episodes: MaybeWhole = None, json: bool = False
) -> None:
    """Confirm a round on fresh episodes, and store the evidence. It exits with 0 only if it is fit.

    Args:
        run: The run's folder or URL.
        round: The round to confirm. By default the promoted one, or else the best.
        episodes: Play this many in each scenario. More give a tighter claim.
        json: Print the standing and the evidence, as JSON.
    """
    from ...stages.engine import judging
    from ...stages.engine.runner import LocalRunner
    from ...stages.promotion.announcements import Watcher
    from ...stages.promotion.verdict import verdict
    from ...stages.report.summary import summarize_confirmation
    from ...stages.store.run import Run
    from ..ui.printing import print_verdict

    if episodes is not None and episodes < 1:
        raise InputError(f"--episodes cannot be {episodes}: it should be at least 1.")
    opened = Run.existing(run)
    opened.store.check()
    watcher = Watcher(opened)
    before = opened.state.model_copy(deep=True)
    with LocalRunner(opened) as runner:
        now = judging.certify(opened, round, episodes, runner.execute_all)
    watcher.report()
    words = verdict(opened.state, opened.url, now.round)
    if json:
        print_json(
            {
                "round": now.round,
                "standing": now.standing,
                "verdict": words.statement,
                "promoted_round": opened.state.promoted_round,
                "breach": now.breach,
                "confirmation": summarize_confirmation(now),
            }
        )
    else:
        print_verdict(words)
    if verdict(before).headline != verdict(opened.state).headline:
        from ..server.embedded import is_in_use
        from ..ui.outcome import announce_change

        if is_in_use():
            announce_change(opened, before)

    if now.standing != "fit":
        sys.exit(1)


@app.command
def promote(
    run: str, /, *, round: MaybeWhole = None, auto: bool = False, reason: str | None = None
) -> None:
    """Pin the round that is served, which is also how to roll back.

    Args:
        run: The run's folder or URL.
        round: The round to pin. Nothing replaces it until --auto.
        auto: Let evaluations promote again. The pinned round stays until one beats it.
        reason: Why, for the log.
    """
    from ...stages.promotion.announcements import Watcher
    from ...stages.promotion.pin import pin
    from ...stages.store.run import Run
    from ..ui.printing import policy_line

    if auto == (round is not None):
        raise InputError("give either --round N or --auto.")
    opened = Run.existing(run)
    watcher = Watcher(opened)
    before = opened.state.model_copy(deep=True)
    entry = pin(opened, round, reason)
    watcher.report()
    logger.info("%s", policy_line(opened))
    if entry is None:
        return
    # Only now, because a rollback must not wait for Prefect, or fail with it.
    from ..ui.outcome import announce_change

    announce_change(opened, before)


@app.command
def export(
    run: str,
    /,
    *,
    out: Path,
    round: MaybeWhole = None,
    policy: str | None = None,
    action_mask: bool = False,
    without_wrappers: bool = False,
    imports: Annotated[list[str] | None, Parameter(name="--import", json_list=False)] = None,
) -> None:
    """Write the promoted policy as an ONNX model, or as C.

    Args:
        run: The run's folder or URL.
        out: The file to write. policy.c comes with policy.h and policy_test.c.
        round: Export this round instead.
        policy: Its id, if the run has several.
        action_mask: Give the model an input for a mask that is not in the observation.
        without_wrappers: Export although env.wrappers change observations or actions, because the
            target does what they do, or they model the plant.
        imports: A module that has a connector or the encoder of the policy. May be repeated.
    """

    from ...stages.policy.export import export_policy
    from ...stages.store.run import Run
    from ...stages.user_code import import_module

    for module in imports or ():
        import_module(module, "--import")
    export_policy(Run.existing(run), out, round, policy, action_mask, without_wrappers)


@app.command
def report(
    *runs: str, out: Path | None = None, csv: Path | None = None, tensorboard: Path | None = None
) -> None:
    """Write one HTML page about a run, or about several side by side.

    Args:
        runs: Runs, or folders of them. Runs that differ only in their seed are pooled.
        out: The page. By default report.html, unless another output is asked for.
        csv: Write every metric of every round to this file.
        tensorboard: Write them as TensorBoard events into this folder.
    """
    from ...stages.report.curves import read_records
    from ...stages.report.metrics import to_csv
    from ...stages.report.page import render
    from ...stages.report.tensorboard import TensorBoard
    from ...stages.store.files import save_file
    from ...stages.store.run import Run

    if not runs:
        raise InputError("name at least one run.")
    records = read_records(runs, damaged := [])
    for error in damaged:
        logger.warning("a run is left out: %s", error)
    if tensorboard:
        for record in records:
            TensorBoard(tensorboard).catch_up(Run.existing(record.url))
        logger.info("Wrote %s.", tensorboard)
    if csv:
        save_file(csv, to_csv(records).encode())
    if out or not (csv or tensorboard):
        save_file(out or Path("report.html"), render(records, damaged).encode())
