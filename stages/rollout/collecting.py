"""How a round collects, by the config and by the plans of the round whose policy it plays."""

from dataclasses import dataclass

import numpy as np

from ..config.model import Config
from ..plan.surveyed import surveyed
from ..seeds import generator
from ..store.plan import Plan, Survey
from ..store.state import State
from .collected import Source

_RANDOM_STEPS = 1000
_HOLDS = (2, 32, 8, 4, 16, 8)  # rounds that search try them in turn


@dataclass(frozen=True)
class Collecting:
    config: Config
    """With the simulator's arguments, and no `auto` that collecting reads."""
    source: Source
    scenario: str | None
    seeds: list[int]
    """Of near misses, which a part of the episodes start from again."""

    @property
    def as_vector(self) -> bool:
        return self.config.collects_as_vector and self.source != "baseline"


def collecting(
    state: State, round: int, config: Config, survey: Survey | None = None
) -> Collecting:
    """`survey` is for the round that makes one, and has not stored it yet."""
    train = state.trained(state.order.collected_by(round))
    plans = [*train.plans.values()] if train else []
    source = _source(state, round, config)
    searching = config.rollout.random_steps == "auto" and plans and all(x.searching for x in plans)
    if source == "policy" and searching and not config.start_from:
        source = "random"
        if config.rollout.held_steps == 1:
            config = config.with_settings({"rollout.noise_repeat": _HOLDS[round % len(_HOLDS)]})
    scenario = _scenario(plans, config, round)
    config = surveyed(config, survey or state.survey_for(round - 1))
    config = config.collecting_at(state.steps_through(round - 1)).in_scenario(scenario)
    seeds = sorted({seed for plan in plans for seed in plan.seeds}) if config.learnt_limits else []
    return Collecting(config, source, scenario, seeds)


def _source(state: State, round: int, config: Config) -> Source:
    if config.start_from:
        return "baseline" if (round, config.start_from) == (1, "baseline") else "policy"
    rows = state.rows_through(state.order.collected_by(round))
    rows += sum(each.rows for each in state.imports_through(round))
    wanted = config.rollout.random_steps
    return "random" if rows < (_RANDOM_STEPS if wanted == "auto" else wanted) else "policy"


def _scenario(plans: list[Plan], config: Config, round: int) -> str | None:
    names = [*config.evaluate.scenarios] if config.learnt_limits and plans else []
    shares = [np.mean([plan.scenarios.get(name, 0) for plan in plans]) for name in names]
    place = np.searchsorted(np.cumsum(shares), generator(config.seed, "scenario", round).random())
    return names[place] if place < len(names) else None
