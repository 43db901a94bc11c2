"""The figures that an episode's steps give: of its infos, and of its actions."""

from collections.abc import Mapping

import numpy as np

from ..config.model import Config
from ..config.values import ACTION_FIGURES, is_step_figure
from ..errors import InputError
from ..spaces.action_range import ActionRange
from ..spaces.definitions import Spaces
from .episode import Episode, actions_of, followed, info_number

OVER_STEPS = {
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
        self._of |= {k: limit.over_steps(k) for k, limit in limits.items() if is_step_figure(k)}
        self.names = [*self._of]
        infos = (name for name in self.names if name.startswith("info_"))
        self.followed = [x.removeprefix("info_") for x in infos if traced or self._of[x] != "last"]
        """The keys of the info that episodes must keep at every step."""
        self._actions = {
            name: ActionRange(spaces[name].action) for name in config.train.policies or spaces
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
            each = [OVER_STEPS[of](x) for x in agents if len(x)] or [0.0]
            figures[name] = float(OVER_STEPS[of if of in ("max", "min") else "mean"](each))
        return figures
