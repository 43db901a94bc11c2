"""Trying a config's simulator, learner and store, before a night is spent on it."""

import math
import time
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from ..config.model import Config
from ..engine.runner import Runner, preflight
from ..envs.processes.timing import SimulatorTiming
from ..promotion.attempts import plan_analyses, shortfall
from ..workers.machine import usable_cores


@dataclass(frozen=True)
class Report:
    config: dict[str, Any]
    spaces: dict[str, str]
    learner: str
    simulator_steps_per_second: float
    episode_length: float | None
    """None if no episode ended."""
    round_steps: int
    """What a round is expected to collect, overshoot included."""
    round_updates: int
    round_seconds: dict[str, float]
    confirmation_episodes: int | None
    """The fresh episodes in each condition that confirm a clean policy. None without rules."""
    confirmation_seconds: float | None
    warnings: list[str]


def check(runner: Runner, config: Config) -> Report:
    """Raises what training would raise. Leaves nothing in the store."""
    began = time.perf_counter()
    simulator, learner = preflight(runner, config, timed=True)
    starting = (time.perf_counter() - began - simulator.seconds - learner.seconds) / 3
    timing = simulator.timing
    assert timing

    length = fmean(timing.lengths) if timing.lengths else None
    at_least = length or config.env.max_episode_steps or timing.steps
    slots = config.rollout.shards * config.rollout.num_envs
    each = math.ceil(config.rollout.slot_steps / at_least) * at_least  # whole episodes
    if config.collects_as_vector and each:
        each = max(config.rollout.slot_steps, at_least)
    steps = round(slots * each)
    updates = config.train.updates_per_epoch(steps) * config.train.num_sgd_iter
    step_seconds = timing.seconds / timing.steps
    evaluate = config.evaluate
    row_seconds = timing.vector_row_seconds or step_seconds
    # Every condition for the policy and the baseline, then the held-out and the sampled episodes.
    matches = (1 + len(evaluate.scenarios)) * (2 if evaluate.baseline else 1)
    at_corners = 2 * bool(simulator.corners)
    episode_seconds = at_least * step_seconds / min(evaluate.shards, usable_cores())
    attempt = len(runner.run.state.attempts) + 1
    fresh = None
    warnings = []
    if evaluate.has_rules:
        analyses = plan_analyses(evaluate, attempt, simulator.test_cases)
        fresh = next((analysis.episodes for analysis in analyses if analysis.significance), None)
        warnings += [] if fresh else [shortfall(evaluate, attempt, simulator.test_cases)]
    scored = (matches + at_corners + 1.2) * evaluate.episodes
    seconds = {
        "rollout": steps * row_seconds / min(config.rollout.shards, usable_cores()),
        "train": updates * learner.update_seconds,
        "evaluate": scored * episode_seconds / evaluate.every,
    }
    starts = {"rollout": 1, "train": 1, "evaluate": 1 / evaluate.every}
    cold = sum(share for stage, share in starts.items() if not config.run_on.of(stage).keep_warm)
    if cold and not runner.local:
        seconds["starting stages"] = starting * cold
    return Report(
        config=config.as_json(),
        spaces={name: str(each) for name, each in simulator.spaces.items()},
        learner=learner.learner,
        simulator_steps_per_second=1 / row_seconds,
        episode_length=length,
        round_steps=steps,
        round_updates=updates,
        round_seconds=seconds,
        confirmation_episodes=fresh,
        confirmation_seconds=fresh and fresh * (matches + simulator.corners) * episode_seconds,
        warnings=[*warnings, *_warnings(config, timing, steps, seconds)],
    )


def _warnings(
    config: Config, timing: SimulatorTiming, steps: int, seconds: dict[str, float]
) -> list[str]:
    warnings = []
    if not timing.repeats:
        warnings.append(
            "the simulator gave different results for the same seed and actions. Runs will not "
            "repeat, and rounds will be compared on different episodes."
        )
    if not timing.lengths and not timing.time_limited:
        warnings.append(
            f"no episode ended in {timing.steps:,} steps, and there is no time limit. Set "
            f"env.max_episode_steps, or an episode that never ends stops the run."
        )
    if steps > 1.5 * config.rollout.steps > 0:
        warnings.append(
            f"a round will collect about {steps:,} steps, not rollout.steps "
            f"({config.rollout.steps:,}), because every slot plays whole episodes."
        )
    if (
        timing.terminations > 1
        and len(timing.lengths) == timing.terminations
        and len({*timing.lengths}) == 1 < timing.lengths[0]
    ):
        warnings.append(
            f"every episode terminated at step {timing.lengths[0]:,}. If that is a time limit, the "
            "learner takes it for the task's end. Return it as truncated, or set "
            f"env.max_episode_steps to {timing.lengths[0] - 1}."
        )
    starting = seconds.get("starting stages", 0)
    work = sum(seconds.values()) - starting
    if starting > work:
        warnings.append(
            f"rounds are too small for this runner: each spends about {starting:.1f} s starting "
            f"stages, and {work:.2g} s working. Raise rollout.steps to "
            f"{math.ceil(steps * 4 * starting / work / 1000) * 1000:,} or so, or keep them warm."
        )
    return warnings
