"""The user's own controller, in a policy's place."""

from collections.abc import Mapping, Sequence
from functools import partial
from inspect import isclass
from typing import Any

import numpy as np

from ..config.model import Config
from ..errors import InputError
from ..model.build import action_head
from ..policy.batch_actions import to_policy_actions
from ..policy.builtin_connectors import ClipActionsConnector
from ..policy.policy_file import PolicyFile
from ..spaces.definitions import Box, Discrete, Spaces
from ..user_code import find, users_fault
from .actors import Turn
from .episode import Episode


def baseline_actors(
    config: Config, policies: Mapping[str, PolicyFile]
) -> dict[str, "BaselineActor"]:
    """One in the place of each policy that learns."""
    reference, names = config.evaluate.baseline or "", config.train.policies or policies
    return {name: BaselineActor(reference, policies[name].spaces) for name in names}


class BaselineActor:
    """A class gets a new instance for each agent in each episode, so it may keep state."""

    def __init__(self, reference: str, spaces: Spaces) -> None:
        self._name, self._spaces = f"evaluate.baseline {reference}", spaces
        self._find = partial(find, reference, "evaluate.baseline")
        self._clip = ClipActionsConnector(spaces.action) if spaces.continuous_size else None
        self._head = action_head(spaces)
        self._controllers: dict[int, tuple[Episode, Any]] = {}

    def act(self, turns: Sequence[Turn]) -> list[Any]:
        return [self._act(turn) for turn in turns]

    def _act(self, turn: Turn) -> Any:
        with users_fault(self._name):
            episode, controller = self._controllers.get(turn.seat, (None, None))
            if episode is not turn.episode:
                found = self._find()  # a notebook's instance is copied, for the same reason
                controller = found() if isclass(found) else found
                self._controllers[turn.seat] = turn.episode, controller
            action = controller(self._spaces.observation.unflatten(turn.obs))  # pyright: ignore
        space = self._spaces.action
        try:
            if isinstance(space, Box | Discrete) and space.size == np.size(action) == 1:
                action = np.reshape(action, space.shape)
            row = space.flatten(action)
            if not np.isfinite(row).all():
                raise ValueError(f"it is {action}")
        except ValueError as error:
            message = f"{self._name} gave an unusable action in {turn.episode.place()}: {error}."
            raise InputError(message) from None
        action = self._clip.transform(action, None, {})[0] if self._clip else space.unflatten(row)
        row = space.flatten(action)
        turn.episode.record_action(
            turn.agent,
            actions=self._head.stored_action(row),
            policy_actions=to_policy_actions(space, row[None])[0],
            action_logp=np.float32("nan"),
        )
        return action
