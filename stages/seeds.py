"""Every random stream of a run, derived from its seed and from where the stream is used."""

import zlib
from collections.abc import Mapping

import numpy as np


def generator(seed: int, *place: int | str) -> np.random.Generator:
    """The stream of one place in a run, such as ("rollout", round, slot, episode)."""
    key = [zlib.crc32(part.encode()) if isinstance(part, str) else part for part in place]
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


# The four ranges of simulator seeds are disjoint, fit an int32, and leave out the small numbers
# that people type when they try a policy themselves.
def rollout_seed(episode: np.random.Generator) -> int:
    """The simulator's seed for a training episode, from that episode's stream."""
    return int(episode.integers(2**30, 2**31))


def evaluation_seed(seed: int, episode: int) -> int:
    """The simulator's seed for an evaluation episode: the same in every round."""
    return int(generator(seed, "evaluate", episode).integers(2**29, 2**30))


def held_out_seed(seed: int, episode: int) -> int:
    """Likewise, for an episode that has no say in promotion."""
    return int(generator(seed, "held-out", episode).integers(2**28, 2**29))


def confirmation_seed(seed: int, attempt: int, episode: int) -> int:
    """For an episode of one attempt at confirmation, which nothing has played before."""
    return int(generator(seed, "confirm", attempt, episode).integers(2**27, 2**28))


def trial_seed(seed: int, round: int, episode: int) -> int:
    """For an episode that measures the limits for training. It is of the training seeds."""
    return rollout_seed(generator(seed, "trial", round, episode))


def drawn_arguments(ranges: Mapping[str, tuple[float, float]], seed: int) -> dict[str, float]:
    """For the episode with this seed. Each has its own stream, so fixing one leaves the others."""
    return {key: generator(seed, "randomize", key).uniform(*ends) for key, ends in ranges.items()}
