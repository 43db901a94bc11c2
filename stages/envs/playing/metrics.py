"""The metrics that an episode's steps give: of its infos, observations and actions."""

from collections.abc import Mapping

import numpy as np

from ...config.model import Config
from ...config.values import ACTION_METRICS, is_step_metric
from ...errors import InputError
from ...spaces.action_range import ActionRange
from ...spaces.definitions import Spaces
from ...spaces.names import observed_names, observed_signal
from .episode import (
    Episode,
    actions_of,
    describe_reading,
    followed,
    given_of,
    info_number,
    observations_of,
    unusable_reading,
)

ONE_READING = (
    "Give one number in each step that the limit is on, also in one that trips. Of an array, give "
    "its worst value."
)
OVER_STEPS = {
    "last": lambda x: x[-1],
    "sum": np.sum,
    "mean": np.mean,
    "max": np.max,
    "min": np.min,
}


class EpisodeMetrics:
    def __init__(self, config: Config, spaces: Mapping[str, Spaces], traced: bool = False) -> None:
        """`spaces` are by policy. With `traced`, each limit's metric is kept at every step."""
        limits = config.evaluate.limits
        self._of: dict[str, str] = dict.fromkeys(ACTION_METRICS, "mean")
        self._of |= {k: limit.over_steps(k) for k, limit in limits.items() if is_step_metric(k)}
        if config.policy.bounds:
            self._of["bounded"] = "mean"
        self.names = [*self._of]
        infos = (name for name in self.names if name.startswith("info_"))
        self.followed = [x.removeprefix("info_") for x in infos if traced or self._of[x] != "last"]
        """The keys of the info that episodes must keep at every step."""
        scored = {name: spaces[name] for name in config.train.policies or spaces}
        self._actions = {name: ActionRange(each.action) for name, each in scored.items()}
        self._observed = {x: _columns(x, scored) for x in self.names if x.startswith("obs_")}

    def steps(self, episode: Episode) -> dict[str, list[np.ndarray]]:
        """Of an episode that has ended: by metric, each agent's value at each step."""
        found = {
            f"info_{key}": followed(episode, key, self._is_extreme(f"info_{key}"))
            for key in self.followed
        }
        for agent in episode.get_agents():
            policy = episode.policy_for(agent)
            actions = actions_of(episode, agent)
            if policy not in self._actions or not len(actions):
                continue
            found.setdefault("action_change", []).append(self._actions[policy].changes(actions))
            found.setdefault("saturation", []).append(self._actions[policy].at_a_bound(actions))
            if "bounded" in self._of:
                bounds = np.array(
                    [each.bounds for each in given_of(episode, agent)[: len(actions)]]
                )
                found.setdefault("bounded", []).append(
                    self._actions[policy].held_by(actions, bounds)
                )
            for name, columns in self._observed.items():
                if policy in columns:
                    values = observations_of(episode, agent, with_last=True)[:, columns[policy]]
                    first = 0 if self._is_extreme(name) else 1
                    found.setdefault(name, []).append(values[first:].astype(float))
        return found

    def of(self, episode: Episode) -> dict[str, float]:
        """Several agents give their mean, or with `max` and `min` the most extreme of them."""
        steps, metrics = self.steps(episode), {}
        for name, of in self._of.items():
            agents = steps.get(name, [])
            if name.startswith("info_"):
                agents = _readings(episode, name, of, agents)
            each = [OVER_STEPS[of](x) for x in agents if len(x)] or [0.0]
            metrics[name] = float(OVER_STEPS[of if self._is_extreme(name) else "mean"](each))
        return metrics

    def _is_extreme(self, name: str) -> bool:
        """Such a limit holds at all times, so at the reset too."""
        return self._of[name] in ("max", "min")


def _readings(episode: Episode, name: str, of: str, agents: list[np.ndarray]) -> list[np.ndarray]:
    """A reading that is missing is not one that kept its limit, so it is an error."""
    key = name.removeprefix("info_")
    where = "an info"
    instead = unusable_reading(episode, key)
    if of == "last":
        infos = [episode.last_info_for(agent) or {} for agent in episode.get_agents()]
        values = [info[key] for info in infos if key in info]
        agents = [np.array([info_number(value)]) for value in values]
        where = "the last info"
        instead = describe_reading(values[0]) if values else "nothing"
    if agents and all(np.isfinite(x).all() for x in agents):
        return agents
    raise InputError(
        f"evaluate.limits has {name}, but {where} of episode {episode.id} has no finite number "
        f"named {key}: it has {instead}. {ONE_READING}"
    )


def _columns(name: str, spaces: Mapping[str, Spaces]) -> dict[str, int]:
    """By policy, where an observed signal lies in a flat observation."""
    columns = {}
    for policy, each in spaces.items():
        if (place := observed_signal(each.observation, name)) is not None:
            columns[policy] = int(each.observation.number_columns[place])
    if not columns:
        known = [f"obs_{x}" for each in spaces.values() for x in observed_names(each.observation)]
        raise InputError(
            f"evaluate.limits has {name}, but the observation has no such signal. It has "
            f"{', '.join(known[:30]) or 'only images'}."
        )
    return columns
