"""The user's own controller, in a policy's place."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...config.model import Config
from ...model.build import action_head
from ...policy.batch_actions import to_policy_actions
from ...policy.bounds import clip_to
from ...policy.controller import Controller
from ...policy.policy_file import PolicyFile
from ...policy.seen import Given
from ...spaces.definitions import Spaces
from ...spaces.masks import NO_MASK
from .actors import Givens, Turn, baseline_for
from .episode import Episode


def baseline_actors(
    config: Config, policies: Mapping[str, PolicyFile]
) -> dict[str, "BaselineActor"]:
    """One in the place of each policy that learns."""
    names = config.train.policies or policies
    return {name: BaselineActor(config, policies[name].spaces) for name in names}


class BaselineActor:
    """Each agent gets a new controller in each episode. `policy.bounds` hold for it too."""

    def __init__(self, config: Config, spaces: Spaces) -> None:
        assert config.evaluate.baseline
        self._baseline, self._spaces = config.evaluate.baseline, spaces
        self._givens = Givens(config, spaces, residual=False)
        self._seats: dict[int, tuple[Episode, BaselineSolo]] = {}

    def solo(
        self, episode: Episode, rng: np.random.Generator, agent: str | None = None
    ) -> "BaselineSolo":
        given = partial(self._givens, episode, agent or episode.get_agents()[0])
        return BaselineSolo(
            baseline_for(self._baseline, self._spaces, episode), self._spaces, given
        )

    def finish(self, episode: Episode, agent: str) -> None:
        self._givens.finish(episode, agent)

    def act(self, turns: Sequence[Turn]) -> list[Any]:
        actions = []
        for seat, episode, agent, obs, _, rng in turns:
            if self._seats.get(seat, (None,))[0] is not episode:
                self._seats[seat] = episode, self.solo(episode, rng, agent)
            solo = self._seats[seat][1]
            actions.append(solo.act(obs, NO_MASK))
            episode.record_action(agent, **{name: x[0] for name, x in solo.decisions().items()})
        return actions


class BaselineSolo:
    def __init__(
        self, controller: Controller, spaces: Spaces, given: Callable[[np.ndarray], Given]
    ) -> None:
        self._controller, self._given = controller, given
        self._head = action_head(spaces)
        self._space = spaces.action
        self._rows = []

    def act(self, obs: np.ndarray, mask: np.ndarray) -> Any:
        row = self._controller(obs)
        bounds = self._given(obs).bounds
        self._rows.append(row if bounds is None else clip_to(row, bounds))
        return self._space.unflatten(self._rows[-1])

    def decisions(self) -> dict[str, np.ndarray]:
        """Of the steps since the last call."""
        rows, self._rows = np.array(self._rows), []
        return {
            "actions": self._head.stored_action(rows),
            "policy_actions": to_policy_actions(self._space, rows),
            "action_logp": np.full(len(rows), np.nan, np.float32),
        }
