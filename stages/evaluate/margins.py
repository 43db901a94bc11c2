"""What a confirmed round makes of a plant that is a little off, and what its actions follow."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from ..config.model import Config, Limit
from ..envs.adapters.disturbed import Disturbance
from ..envs.playing.episode import actions_of, observations_of
from ..envs.playing.profiles import named_observations, scored_agent
from ..envs.playing.scoring import Match, episodes
from ..envs.processes.simulator_process import SimulatorProcess
from ..promotion.episodes import Episodes
from ..spaces.definitions import Box, Spaces
from ..spaces.names import signal_names
from ..store.results import Played, Range, Response, Results

AS_CONFIRMED = "as confirmed"
_NOISE = 0.01  # of each signal's range
_MOST_EPISODES, _PLAYS = 30, 6  # five disturbances, and the responses
_ACTIONS, _SIGNALS, _BINS = 3, 3, 12

Columns = dict[str, np.ndarray]


def disturbances(spaces: Spaces, observed: Range | None) -> dict[str, Disturbance]:
    """None for discrete actions, which a delay could make forbidden ones."""
    if spaces.discrete:
        return {}
    found = {
        "1 more step of delay": Disturbance(delay=1),
        "2 more steps of delay": Disturbance(delay=2),
    }
    if observed:
        space = spaces.observation
        noise = np.zeros(space.size)
        noise[space.number_columns] = _NOISE * np.ptp(observed, axis=0)
        noise[space.columns_of(lambda leaf: not isinstance(leaf, Box))] = 0
        name = f"sensor noise of {_NOISE:.0%} of each range"
        found[name] = Disturbance(noise=tuple(noise.tolist()))
    return found | {"20% less gain": Disturbance(gain=0.8), "20% more gain": Disturbance(gain=1.2)}


def margin_episodes(results: Results) -> int:
    """So many that they add under half to the confirmation."""
    played = sum(each.count for each in results.sets().values())
    affordable = int(0.4 * played) // (_PLAYS * (2 if results.baseline else 1))
    return min(max(affordable, 1), _MOST_EPISODES, results.scores.count)


def metrics(played: Played, limits: Mapping[str, Limit]) -> dict[str, float]:
    """Under a limit on single episodes, those of the worst one."""
    if not played.returns:
        return {}
    found = {"return": played.mean}
    each = Episodes.beside(played)
    for name, limit in limits.items():
        worst = np.max if limit.max is not None else np.min
        on_each = limit.on_each_episode(name)
        found[name] = float(worst(each.values(name)) if on_each else each.metric(name))
    return found


def steps(
    process: SimulatorProcess, config: Config, match: Match, skip: Collection[str]
) -> tuple[Columns, Columns]:
    """The observed signals and the actions of all steps, by name. This runs in a worker."""
    (spaces,) = match.spaces.values()
    obs = [np.zeros((0, spaces.observation.size))]
    actions = [np.zeros((0, spaces.action.size))]
    for episode in episodes(process, config, match, skip):
        if agent := scored_agent(episode, config, match.spaces):
            obs.append(observations_of(episode, agent))
            actions.append(actions_of(episode, agent))
    named = zip(signal_names(spaces.action, "action"), np.concatenate(actions).T, strict=True)
    return named_observations(np.concatenate(obs), spaces), dict(named)


def responses(
    ours: tuple[Columns, Columns], theirs: tuple[Columns, Columns] | None
) -> Iterator[Response]:
    """Against the signals that explain most of each action."""
    signals, actions = ours
    for action, values in [*actions.items()][:_ACTIONS]:
        curves = {name: _binned(x, values) for name, x in signals.items() if len(x) and np.ptp(x)}
        ranked = sorted(curves, key=lambda name: -np.var([y for _, y in curves[name]]))
        for name in ranked[:_SIGNALS]:
            baseline = _binned(theirs[0][name], theirs[1][action]) if theirs else []
            yield Response(action=action, signal=name, policy=curves[name], baseline=baseline)


def _binned(signal: np.ndarray, action: np.ndarray) -> list[tuple[float, float]]:
    """Equally many steps in each bin. Equal values of the signal share one."""
    if not len(signal):
        return []
    edges = np.quantile(signal, np.linspace(0, 1, _BINS + 1)[1:-1])
    bins = np.searchsorted(edges, signal)
    means = ((signal[bins == n].mean(), action[bins == n].mean()) for n in np.unique(bins))
    return [(float(f"{x:.6g}"), float(f"{y:.6g}")) for x, y in means]
