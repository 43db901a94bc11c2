"""An episode's signals in a few numbers, as the evidence keeps them and as a log gives them."""

import numpy as np

from ..spaces.definitions import Image, Spaces
from ..store.results import Profile

PROFILED = 150
"""So many episodes of a confirmation are profiled, if they have no more signals than this."""


def signals(spaces: Spaces, obs: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """[steps, signals], from flat rows."""
    numbers = spaces.observation.columns_of(lambda leaf: not isinstance(leaf, Image))
    return np.hstack([obs[:, numbers], actions.reshape(len(obs), -1)], dtype=float)


def signal_count(spaces: Spaces) -> int:
    return spaces.observation.without_images.size + spaces.action.size


def profile(
    episode: int, policy: str, values: np.ndarray, reward: float, inside: np.ndarray
) -> Profile:
    """`values` are `signals`, and `inside` says which values of each observation were in range."""
    readings = np.ma.masked_invalid(values)
    means, deviations = (
        [float(f"{x:.7g}") for x in each.filled(np.nan)]
        for each in (readings.mean(axis=0), readings.std(axis=0))
    )
    return Profile(
        episode=episode,
        policy=policy,
        length=len(values),
        reward=reward,
        out_of_range=float(1 - inside.all(axis=1).mean()),
        means=means,
        deviations=deviations,
    )
