"""What every source of a first policy gives."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import InputError
from ..policy.policy_file import LearnerFile, PolicyFile
from ..spaces.definitions import Box, ObservedRange, Space, Spaces


class Origin(ABC):
    name: str
    spaces: dict[str, Spaces]
    settings: dict[str, Any]
    """The keys that describe its actor and its preprocessing."""
    needs_observations = False
    """Whether it must be checked against what the simulator really gives."""

    @abstractmethod
    def policy(self, policy_id: str, blank: PolicyFile) -> PolicyFile:
        """`blank`, which was built from `settings`, with the origin's weights and statistics."""

    def sees_last_action(self, policy_id: str) -> bool:
        return False

    def learner(self, policy_id: str, policy: PolicyFile) -> LearnerFile | None:
        """Its critics and optimisers, if they fit the policy's spec."""
        return None

    def check_observations(self, observed: ObservedRange) -> None:  # noqa: B027 (most need none)
        """Refuse it, if it saw its observations in other units."""

    def require_spaces(self, spaces: Mapping[str, Spaces], simulator: str) -> None:
        """Only the observations' bounds may differ, since no policy reads them."""
        if spaces.keys() != self.spaces.keys():
            raise InputError(
                f"start_from {self.name} has the policies {', '.join(self.spaces)}, but this run "
                f"has {', '.join(spaces)}."
            )
        for name, ours in spaces.items():
            theirs = self.spaces[name]
            if not (
                ours.fits(theirs) and np.allclose(_bounds(ours.action), _bounds(theirs.action))
            ):
                raise InputError(
                    f"start_from {self.name} has {theirs}, but {simulator} has {ours}."
                )


def _bounds(space: Space) -> np.ndarray:
    return np.hstack([[], *(np.ravel(x.bounds()) for x in space.leaves() if isinstance(x, Box))])
