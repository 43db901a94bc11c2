"""Trying a config's simulator, learner and store, before a night is spent on it."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from .batches.sample_batch import SampleBatch
from .config.builder import Source
from .config.model import Config
from .cores import usable_cores
from .envs.play import MAX_STEPS
from .envs.trial import Trial, try_simulator
from .policy.policy_file import PolicyFile
from .rollout.collect import slot_quota
from .session import Session, open_run
from .train.choice import choose, make_learner
from .train.replay import row_types
from .train.sgd import do_minibatch_sgd
from .train.stage import first_state, updates_per_epoch


@dataclass(frozen=True)
class Report:
    config: dict[str, Any]
    store: str
    spaces: dict[str, str]
    learner: str
    simulator_steps_per_second: float
    episode_length: float | None
    """None if no episode ended."""
    round_steps: int
    """What a round is expected to collect, overshoot included."""
    round_updates: int
    round_seconds: dict[str, float]
    warnings: list[str]


def check(source: Source | None, run: str | Path | None, overrides: Mapping[str, Any]) -> Report:
    """Raises what training would raise. Leaves nothing in the store."""
    opened, config = open_run(source, run, overrides)
    with Session(opened) as session:
        spaces = session.preflight(config)
        policies = {name: PolicyFile.initial(config, name, own) for name, own in spaces.items()}
        trial = session.workers.call(try_simulator, config, policies)

    length = fmean(trial.lengths) if trial.lengths else None
    at_least = length or config.env.max_episode_steps or trial.steps
    slots = config.rollout.shards * config.rollout.num_envs
    steps = round(slots * math.ceil(slot_quota(config) / at_least) * at_least)
    updates = updates_per_epoch(config.train, steps) * config.train.num_sgd_iter
    step_seconds, evaluate = trial.seconds / trial.steps, config.evaluate
    scored_steps = evaluate.episodes * at_least / evaluate.every
    return Report(
        config=config.as_json(),
        store=opened.url if run else str(Path(opened.url).parent),
        spaces={name: str(own) for name, own in spaces.items()},
        learner=str(choose(config.train)),
        simulator_steps_per_second=1 / step_seconds,
        episode_length=length,
        round_steps=steps,
        round_updates=updates,
        round_seconds={
            "rollout": steps * step_seconds / min(config.rollout.shards, usable_cores()),
            "train": updates * sum(_update_seconds(config, *item) for item in policies.items()),
            "evaluate": scored_steps * step_seconds / min(evaluate.shards, usable_cores()),
        },
        warnings=_warnings(config, trial, steps),
    )


def _update_seconds(config: Config, policy_id: str, policy: PolicyFile) -> float:
    rng, size = np.random.default_rng(0), config.train.minibatch_size
    state = first_state(config, policy_id, policy)
    learner = make_learner(choose(config.train), config.train, policy, state, rng)
    row = SampleBatch({name: np.zeros(1, kind) for name, kind in row_types(policy.spaces).items()})
    seconds = 0.0
    for updates in 1, 4, 32:  # the first is slow, and a large learner needs no more than a few
        start = time.perf_counter()
        do_minibatch_sgd(row.take(np.zeros(updates * size)), {"default": learner}, 1, size)
        seconds = (time.perf_counter() - start) / updates
        if updates > 1 and seconds > 0.05:
            break
    return seconds


def _warnings(config: Config, trial: Trial, steps: int) -> list[str]:
    warnings = []
    if not trial.repeats:
        warnings.append(
            "the simulator gave different results for the same seed and actions. Runs will not "
            "repeat, and rounds will be compared on different episodes."
        )
    if not trial.lengths and not trial.time_limited:
        warnings.append(
            f"no episode ended in {trial.steps:,} steps, and there is no time limit. Set "
            f"env.max_episode_steps, or an episode that reaches {MAX_STEPS:,} steps stops the run."
        )
    if steps > 1.5 * config.rollout.steps:
        warnings.append(
            f"a round will collect about {steps:,} steps, not rollout.steps "
            f"({config.rollout.steps:,}), because every slot plays whole episodes."
        )
    return warnings
