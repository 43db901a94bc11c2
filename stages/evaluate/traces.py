"""A typical and the worst episode of a confirmation, step by step, for the report."""

import math
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from ..config.model import Config
from ..envs.playing.episode import actions_of
from ..envs.playing.metrics import EpisodeMetrics
from ..envs.playing.profiles import named_observations, scored_agent
from ..envs.playing.scoring import Match, episodes, return_of
from ..envs.processes.simulator_process import SimulatorProcess
from ..promotion.episodes import Episodes
from ..promotion.rules import Rules
from ..spaces.names import signal_names
from ..store.results import Results, Signal

_MOST_POINTS, _MOST_COLUMNS = 150, 24


class Picked(NamedTuple):
    kind: Literal["typical", "worst"]
    scenario: str | None
    number: int
    total_reward: float


def pick(results: Results, rules: Rules) -> Iterator[Picked]:
    """The episode with the median return, and the one that is furthest out of a limit or nearest to
    one. Without a limit that tells them apart, the worst is where the baseline leads by most."""
    usual = sorted(zip(results.scores.returns, results.scores.numbers(), strict=True))
    total, number = usual[len(usual) // 2]
    yield Picked("typical", None, number, total)

    sets = {name: Episodes.beside(ours, theirs) for name, ours, theirs in results.conditions()}
    places = [
        (name, *x)
        for name, ours, _ in results.conditions()
        for x in zip(ours.numbers(), ours.returns, strict=True)
    ]
    nearness = [np.full(len(places), -np.inf)]
    for metric, limit in rules.limits.items():
        if metric != "std" and not limit.uses_baseline:
            excess = np.concatenate([each.excess(metric, limit) for each in sets.values()])
            nearness += [excess / excess.std()] if np.ptp(excess) else []
    pairs = (pair for each in sets.values() for pair in zip(each.ours, each.theirs, strict=True))
    deficits = [(theirs["return"] if theirs else 0) - ours["return"] for ours, theirs in pairs]
    yield Picked("worst", *places[np.lexsort((deficits, np.max(nearness, axis=0)))[-1]])


def trace(
    process: SimulatorProcess, config: Config, match: Match, skip: Collection[str]
) -> tuple[float, dict[str, Signal]]:
    """The return and the signals of the match's one episode, for its first agent that is scored."""
    metrics = EpisodeMetrics(config, match.spaces, traced=True)
    scored = config.train.policies or match.policies
    for episode in episodes(process, config, match, skip, metrics):
        steps, signals = metrics.steps(episode), {}
        for name, limit in config.evaluate.limits.items():
            if agents := steps.get(name):
                signals[name] = np.cumsum(agents[0]) if limit.of == "sum" else agents[0]
        agent = scored_agent(episode, config, match.spaces)
        if agent is not None and (rows := episode.trajectory(agent)).count:
            spaces = match.spaces[episode.policy_for(agent)]
            actions = zip(
                signal_names(spaces.action, "action"), actions_of(episode, agent).T, strict=True
            )
            for named in actions, named_observations(rows["obs"], spaces).items():
                signals = signals | dict(islice(named, _MOST_COLUMNS)) | signals
            signals["return so far"] = np.cumsum(rows["rewards"])
        return return_of(episode, scored), {k: _thinned(x) for k, x in signals.items() if len(x)}
    return math.nan, {}


def _thinned(values: np.ndarray) -> Signal:
    """It keeps the peaks, since those break limits."""
    values, stride = np.nan_to_num(values.astype(float)), math.ceil(len(values) / _MOST_POINTS)
    middle = np.median(values)
    parts = np.split(values, range(stride, len(values), stride))
    extremes = (part[np.abs(part - middle).argmax()] for part in parts)
    return Signal(stride=stride, values=[float(f"{x:.6g}") for x in extremes])
