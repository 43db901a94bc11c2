"""A short config that fits a simulator, for `tqcflow init`."""

import json
import math
from collections.abc import Iterator
from contextlib import closing
from statistics import fmean
from typing import Any

from ..config.model import Config
from ..config.resolve import resolve
from ..config.settings import Setting
from ..engine.preflight import Findings, Preflight, run_preflight
from ..envs.adapters.time_step import Description
from ..envs.processes.inspection import describe_simulator
from ..envs.processes.worker_pool import Workers
from ..errors import IsVectorError, UnboundedActionsError

Line = tuple[str, Any, bool, str]
"""A key, its value, whether it is set or only shown, and a comment."""

_REMEDIES: dict[type, Line] = {
    UnboundedActionsError: (
        "env.action_bounds",
        [-1, 1],
        True,
        "a guess: its actions have no bounds",
    ),
    IsVectorError: ("env.vector", True, True, "it is a vector simulator"),
}


def starter_config(env_id: str) -> str:
    lines: list[Line] = [("env.id", env_id, True, "")]
    with closing(Workers()) as workers:
        config, description = _made(workers, lines)
        if len({str(each) for each in description.spaces.values()}) > 1:
            lines.append(
                ("env.policy_mapping", {"*": "{agent}"}, True, "its agents' spaces differ")
            )
            config = _resolved(lines)
        found = run_preflight(Preflight(stage="rollout", config=config, timed=True), workers)
    lines += _advice(config, description, found)

    spaces = [f"# {name}: {' '.join(str(x).split())[:300]}" for name, x in found.spaces.items()]
    text, section = ["# Try it with `tqcflow check`, and then `tqcflow train`.", *spaces], ""
    order = [*Config.model_fields]
    for key, value, is_set, comment in sorted(lines, key=lambda x: order.index(x[0].split(".")[0])):
        above, _, name = key.rpartition(".")
        if above != section:
            text.append(f"{(section := above)}:")
        line = f"{'  ' if above else ''}{'' if is_set else '# '}{name}: {json.dumps(value)}"
        text.append(f"{line:<34} # {comment}" if comment else line)
    return "\n".join([*text, ""])


def _resolved(lines: list[Line]) -> Config:
    return resolve([Setting(key, value) for key, value, is_set, _ in lines if is_set])


def _made(workers: Workers, lines: list[Line]) -> tuple[Config, Description]:
    """Add what the simulator cannot be made without."""
    while True:
        try:
            return (config := _resolved(lines)), workers.call(describe_simulator, config)
        except (UnboundedActionsError, IsVectorError) as error:
            if _REMEDIES[type(error)] in lines:
                raise
            lines.append(_REMEDIES[type(error)])


def _advice(config: Config, description: Description, found: Findings) -> Iterator[Line]:
    timing = found.timing
    assert timing
    endless = not (timing.lengths or timing.time_limited)
    length = round(fmean(timing.lengths)) if timing.lengths else 1000
    steps = max(config.rollout.steps, 1000 * math.ceil(length / 1000))
    yield "rounds", config.rounds, True, "each collects, trains and scores"
    yield "start_from", "runs/earlier", False, "or baseline, logs, or a Stable-Baselines3 .zip"
    yield "env.kwargs", {}, False, "the simulator's arguments"
    if not timing.time_limited:
        why = "no episode ended by itself" if endless else "it has no time limit of its own"
        yield "env.max_episode_steps", max(1000, steps), endless, why
    about = f"; an untrained episode has {length:,}" if timing.lengths else ""
    yield "rollout.steps", steps, True, f"in a round{about}"
    if timing.steps < 1000 * timing.seconds:
        yield (
            "rollout.lag",
            1,
            True,
            "the simulator is slow, so it collects while the last round trains",
        )
    if description.has_goals:
        yield "rollout.hindsight", 4, True, "it has goals, so failures can be relabelled"
    else:
        yield "policy.recurrent", "gru", False, "if one observation does not tell the whole state"
    if not (
        config.env.vector or description.has_goals or any(x.discrete for x in found.spaces.values())
    ):
        yield (
            "policy.residual",
            0.25,
            False,
            "with a baseline: only correct it, by this share of the range",
        )
    yield "evaluate.episodes", config.evaluate.episodes, True, "in a score"
    yield "evaluate.baseline", "module:function", False, "a controller that a round must beat"
    yield "evaluate.limits", {"worst_tenth": {"min": 0}}, False, "what a round must keep"
    yield "evaluate.stop_at", 0, False, "a mean return that is good enough"
