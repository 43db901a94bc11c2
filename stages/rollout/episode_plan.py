"""Which episodes a round plays."""

from collections.abc import Callable, Collection, Sequence
from itertools import count
from typing import NamedTuple

from ..config.model import Config
from ..envs.playing.env_runner import EpisodeSpec
from ..seeds import generator, rollout_seed
from ..store.round_order import rollout_of

_FOR_EACH, _FOR_ALL = 0.06, 0.3  # the share of the episodes that hard seeds get


class EpisodePlan(NamedTuple):
    config: Config
    round: int
    skip: Collection[str]
    """The ids of episodes that have failed."""
    hard_seeds: Sequence[int]

    def episode(self, slot: int, number: int) -> EpisodeSpec:
        """One on a hard seed still has action noise of its own."""
        rng = generator(self.config.seed, "rollout", self.round, slot, number)
        seed = rollout_seed(rng)
        if hard := self.hard_seeds:
            lot = generator(self.config.seed, "hard", self.round, slot, number)
            if lot.random() < min(_FOR_EACH * len(hard), _FOR_ALL):
                seed = int(lot.choice(hard))
        return EpisodeSpec(f"r{self.round}-s{slot}-e{number}", seed, rng)

    def of_slot(self, slot: int) -> Callable[[int, int], EpisodeSpec | None]:
        """As `Slot.next_episode`."""
        episodes = (self.episode(slot, number) for number in count())
        wanted = (each for each in episodes if each.id not in self.skip)
        enough = rollout_of(self.config, self.round).slot_steps
        return lambda played, steps: None if steps >= enough else next(wanted)
