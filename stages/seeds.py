"""Every random stream of a run, derived from its seed and from where the stream is used."""

import zlib
from collections.abc import Collection, Mapping
from typing import Literal

import numpy as np

_NUMBERS = 2**20  # more than a score or a confirmation can have episodes
_IN_A_CONDITION = 100  # more than a trial has
RUNS = 16
# The columns of a two-level fractional factorial design with 16 runs. Up to four arguments get all
# of their corners, and among up to eight, any three meet in every combination of their ends.
_DESIGN = (1, 2, 4, 8, 7, 11, 13, 14, 3, 5, 6, 9, 10, 12, 15)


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
    """For an episode that measures the limits. It is a training seed, so rollout can repeat it."""
    found = rollout_seed(generator(seed, "trial", round, episode))
    if episode < _IN_A_CONDITION:
        return found | _NUMBERS  # not one of a corner
    kind = 8 * (episode // _IN_A_CONDITION - 1)
    return found + (kind - found // _NUMBERS % (8 * RUNS)) * _NUMBERS


def trial_numbers(count: int, corner: int | None) -> range:
    """A trial's episodes at the nth corner have numbers, and so seeds, of their own."""
    first = 0 if corner is None else (corner + 1) * _IN_A_CONDITION
    return range(first, first + count)


def judged_corner(seed: int) -> int | None:
    """One training seed in eight lies at one of the corners that are judged. This is its number."""
    run, rest = divmod(seed // _NUMBERS, 8)
    return run % RUNS if seed >= 2**30 and not rest else None


def numbered(seed: int, episode: int) -> int:
    """A seed of the same range that also holds its episode's number, which picks the case."""
    return seed - seed % _NUMBERS + episode


def episode_number(seed: int) -> int:
    return seed % _NUMBERS


def purpose(seed: int) -> Literal["train", "select", "held-out", "test"]:
    """What the episode with this seed is played for."""
    match seed.bit_length():
        case 28:
            return "test"
        case 29:
            return "held-out"
        case 30:
            return "select"
    return "train"


def corner_ends(ranges: Mapping[str, tuple[float, float]], run: int) -> dict[str, float]:
    """The arguments of one run of the design."""
    varied = sorted((key, ends) for key, ends in ranges.items() if ends[0] < ends[1])
    return {
        key: ends[(run & _DESIGN[place % len(_DESIGN)]).bit_count() % 2]
        for place, (key, ends) in enumerate(varied)
    }


def drawn_arguments(
    ranges: Mapping[str, tuple[float, float]], seed: int, whole: Collection[str] = ()
) -> dict[str, float]:
    """For the episode with this seed. Each has its own stream, so fixing one leaves the others.

    One training seed in four lies at a corner, which uniform draws would hardly ever come near.
    """
    at_a_corner = seed >= 2**30 and seed // _NUMBERS % 4 == 0
    run, drawn = judged_corner(seed), {}
    ends = {} if run is None else corner_ends(ranges, run)

    for key, (low, high) in ranges.items():
        rng = generator(seed, "randomize", key)
        if key in ends:
            value = ends[key]
        elif at_a_corner:
            value = high if rng.random() < 0.5 else low
        elif key in whole:
            value = rng.integers(int(low), int(high), endpoint=True)
        else:
            value = rng.uniform(low, high)
        drawn[key] = int(value) if key in whole else float(value)
    return drawn
