"""The user's own controller, in a policy's place."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..config.model import Config, Plugin
from ..model.build import action_head
from ..policy.batch_actions import to_policy_actions
from ..policy.policy_file import PolicyFile
from ..spaces.definitions import Spaces
from ..spaces.masks import NO_MASK
from .actors import Turn, baseline_for
from .episode import Episode


def baseline_actors(
    config: Config, policies: Mapping[str, PolicyFile]
) -> dict[str, "BaselineActor"]:
    """One in the place of each policy that learns."""
    reference = config.evaluate.baseline
    assert reference
    names = config.train.policies or policies
    return {name: BaselineActor(reference, policies[name].spaces) for name in names}


class BaselineActor:
    """Each agent gets a new controller in each episode."""

    def __init__(self, reference: Plugin, spaces: Spaces) -> None:
        self._reference, self._spaces = reference, spaces
        self._seats: dict[int, tuple[Episode, BaselineSolo]] = {}

    def solo(self, episode: Episode, rng: np.random.Generator) -> "BaselineSolo":
        return BaselineSolo(self._reference, self._spaces, episode)

    def finish(self, episode: Episode, agent: str) -> None:
        """It has nothing to add."""

    def act(self, turns: Sequence[Turn]) -> list[Any]:
        actions = []
        for seat, episode, agent, obs, _, rng in turns:
            if self._seats.get(seat, (None,))[0] is not episode:
                self._seats[seat] = episode, self.solo(episode, rng)
            solo = self._seats[seat][1]
            actions.append(solo.act(obs, NO_MASK))
            episode.record_action(agent, **{name: x[0] for name, x in solo.decisions().items()})
        return actions


class BaselineSolo:
    def __init__(self, reference: Plugin, spaces: Spaces, episode: Episode) -> None:
        self._controller = baseline_for(reference, spaces, episode)
        self._head, self._space, self._rows = action_head(spaces), spaces.action, []

    def act(self, obs: np.ndarray, mask: np.ndarray) -> Any:
        self._rows.append(row := self._controller(obs))
        return self._space.unflatten(row)

    def decisions(self) -> dict[str, np.ndarray]:
        """Of the steps since the last call."""
        rows, self._rows = np.array(self._rows), []
        return {
            "actions": self._head.stored_action(rows),
            "policy_actions": to_policy_actions(self._space, rows),
            "action_logp": np.full(len(rows), np.nan, np.float32),
        }
