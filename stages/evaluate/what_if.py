"""Scoring any round under any settings, without writing to the run."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from ..config.model import Config
from ..config.resolve import overridden, readers
from ..config.settings import flatten
from ..envs.processes.worker_pool import Workers
from ..errors import InputError
from ..promotion.rules import Rules
from ..promotion.screening import objections
from ..promotion.standing import same_rules
from ..store.entries import Evaluation
from ..store.results import BiasSums, Results, chained
from ..store.run import Assignment, Run
from ..store.steps import Step
from ..workers.machine import shards_at_once
from .matches import Matches
from .pooling import pooled, same_episodes


def round_and_config(
    run: Run, round: int | None, overrides: Mapping[str, Any]
) -> tuple[int, Config]:
    """By default the served round, or else the newest, under the run's present config."""
    state = run.state
    number = (state.promoted_round or state.last_trained) if round is None else round
    run.require_trained(number)
    settings = [*flatten(overrides, lambda key: "--set")]
    for setting in settings:
        if setting.key != "seed" and "evaluate" not in readers(setting.key):
            raise InputError(f"--set {setting.key} has no effect on an evaluation.")
    return number, overridden(run.config(), settings)


def what_if(run: Run, round: int | None, overrides: Mapping[str, Any]) -> tuple[Evaluation, Rules]:
    state = run.state
    number, config = round_and_config(run, round, overrides)

    def play(shard: int) -> tuple[Results, dict[str, list[BiasSums]]]:
        work = Assignment(Step("evaluate", number, shard, True, overrides), config, "", [])
        matches = Matches(run, work, workers, number)
        return matches.fixed_seeds(), matches.calibration()

    with ThreadPoolExecutor(shards_at_once()) as pool, closing(Workers()) as workers:
        parts, calibrations = zip(*pool.map(play, range(config.evaluate.shards)), strict=True)
    rules = Rules.of(config.as_json())
    results = pooled(parts)
    stored = state.rounds[number - 1].decided
    alike = stored and same_rules(state.configs[stored.config], config.as_json())
    if stored and alike and same_episodes(stored, results):
        return stored, rules
    scored = Evaluation(
        round=number,
        config="",
        inputs=[],
        seconds={},
        calibration=chained(calibrations),
        promoted=False,
        reason="; ".join(objections(results, rules)) or "it keeps the rules, but was only scored",
        **results.results(),
    )
    return scored, rules
