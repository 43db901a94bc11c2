"""The figures that an episode's steps give: of its infos, and of its actions."""

from collections.abc import Mapping

import numpy as np

from ..config.model import Config
from ..config.values import ACTION_FIGURES
from ..envs.episode import Episode, actions_of, followed, info_number
from ..errors import InputError
from ..spaces.definitions import Box, Space, Spaces

_AT_A_BOUND = 0.01
"""As a share of the range. A squashed action comes close to its bound, and never reaches it."""
_OVER_STEPS = {
    "last": lambda x: x[-1],
    "sum": np.sum,
    "mean": np.mean,
    "max": np.max,
    "min": np.min,
}


class Figures:
    def __init__(self, config: Config, spaces: Mapping[str, Spaces], traced: bool = False) -> None:
        """`spaces` are by policy. With `traced`, each limit's figure is kept at every step."""
        limits = config.evaluate.limits
        self._of = dict.fromkeys(ACTION_FIGURES, "mean")
        self._of |= {name: "last" for name in limits if name.startswith("info_")}
        self._of |= {name: limit.of for name, limit in limits.items() if limit.of}
        self.names = [*self._of]
        infos = (name for name in self.names if name.startswith("info_"))
        self.followed = [x.removeprefix("info_") for x in infos if traced or self._of[x] != "last"]
        """The keys of the info that episodes must keep at every step."""
        self._actions = {
            name: _Range(spaces[name].action) for name in config.train.policies or spaces
        }

    def steps(self, episode: Episode) -> dict[str, list[np.ndarray]]:
        """Of an episode that has ended: by figure, each agent's value at each step."""
        found = {f"info_{key}": followed(episode, key) for key in self.followed}
        for agent in episode.get_agents():
            scale, actions = (
                self._actions.get(episode.policy_for(agent)),
                actions_of(episode, agent),
            )
            if scale and len(actions):
                found.setdefault("action_change", []).append(scale.changes(actions))
                found.setdefault("saturation", []).append(scale.at_a_bound(actions))
        return found

    def of(self, episode: Episode) -> dict[str, float]:
        """Several agents give their mean, or with `max` and `min` the most extreme of them."""
        steps, figures = self.steps(episode), {}
        for name, of in self._of.items():
            key, agents = name.removeprefix("info_"), steps.get(name, [])
            if name != key and of == "last":
                infos = (episode.last_info_for(agent) or {} for agent in episode.get_agents())
                agents = [np.array([info_number(info[key])]) for info in infos if key in info]
            if name != key and not (agents and all(np.isfinite(x).all() for x in agents)):
                which = "the last info" if of == "last" else "an info"
                raise InputError(
                    f"evaluate.limits has {name}, but {which} of episode {episode.id} has no "
                    f"finite number named {key}."
                )
            each = [_OVER_STEPS[of](x) for x in agents if len(x)] or [0.0]
            figures[name] = float(_OVER_STEPS[of if of in ("max", "min") else "mean"](each))
        return figures


class _Range:
    def __init__(self, space: Space) -> None:
        self._low, high = np.concatenate([leaf.bounds() for leaf in space.leaves()], axis=1)
        self._continuous = np.zeros(space.size, bool)
        self._continuous[space.columns_of(lambda leaf: isinstance(leaf, Box))] = True
        self._continuous &= high > self._low
        self._width = np.where(self._continuous, high - self._low, 1)

    def changes(self, actions: np.ndarray) -> np.ndarray:
        """From each step to the next. Another discrete action is a change of 1."""
        return np.minimum(np.abs(np.diff(actions, axis=0)) / self._width, 1).mean(axis=1)

    def at_a_bound(self, actions: np.ndarray) -> np.ndarray:
        share = (actions - self._low) / self._width
        return (self._continuous & (np.abs(share - 0.5) >= 0.5 - _AT_A_BOUND)).any(axis=1) * 1.0
