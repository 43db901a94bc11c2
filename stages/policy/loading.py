"""Loading a trained policy to use it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..config.model import Config
from ..errors import InputError
from ..spaces import Spaces
from ..store.run import Run
from .acting import Actor
from .connectors import map_leaves
from .policy_file import PolicyFile


class Policy:
    """One round's policy. `digest` is that round's, as `show` prints it."""

    def __init__(self, file: PolicyFile, round: int, digest: str) -> None:
        self.round, self.digest = round, digest
        self._actor = Actor(file)

    def act(self, obs: Any) -> Any:
        """The deterministic action for one observation, in the environment's units."""
        try:
            row = self._actor.spaces.observation.flatten(obs)
            if not np.isfinite(row).all():
                raise ValueError("it is not finite")
        except ValueError as error:
            raise InputError(f"cannot act on this observation: {error}.") from None
        action = self._actor.connect(self._actor.best(row[None])[0], 0, "agent")
        return map_leaves(np.copy, action)

    def reset(self) -> None:
        """Call this between episodes. Only a policy with memory has anything to forget."""


def policies_after(
    run: Run, round: int, config: Config, spaces: Mapping[str, Spaces]
) -> dict[str, PolicyFile]:
    """Each policy as a round's training left it. Round 0 stands for the untrained ones."""
    train = run.state.trained(round)
    if train is None:
        return {name: PolicyFile.initial(config, name, own) for name, own in spaces.items()}
    return {name: PolicyFile.from_bytes(run.load(c.policy)) for name, c in train.checkpoint.items()}


def load_policy(run: str | Path, round: int | None = None) -> Policy:
    """The promoted policy of a run, or that of a given round. It only reads the run."""
    opened = Run.existing(run)
    state = opened.state
    number = state.promoted_round if round is None else round
    train = state.trained(number or 0)
    if number is None or train is None:
        wanted = "promoted round" if number is None else f"trained round {number}"
        hint = f"Pass a round from 1 to {state.last_trained}." if state.last_trained else ""
        raise InputError(f"{opened.url} has no {wanted}. {hint}".strip())
    file = PolicyFile.from_bytes(opened.load(train.checkpoint["default"].policy))
    return Policy(file, number, train.digest)
