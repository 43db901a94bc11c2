"""One shard's episodes. This runs in a worker process."""

from dataclasses import dataclass
from functools import partial

from ..batches.sample_batch import SampleBatch
from ..config.model import Config
from ..envs.host import Host
from ..envs.play import Booking, Slot, play
from ..envs.players import Player
from ..policy.policy_file import PolicyFile
from ..seeds import generator, rollout_seed
from ..store.entries import EpisodeResult
from ..store.steps import Step
from .postprocess import postprocess


@dataclass(frozen=True)
class Collected:
    batches: dict[str, SampleBatch]
    episodes: list[EpisodeResult]


def collect(
    host: Host, config: Config, step: Step, policies: dict[str, PolicyFile], random: bool
) -> Collected:
    count = config.rollout.num_envs
    slots = [
        Slot(number, simulator, partial(_book, config, step.round, number))
        for number, simulator in enumerate(host.simulators(config, count), step.shard * count)
    ]
    mode = "random" if random else "sample"
    players = {policy_id: Player(policy, mode, count) for policy_id, policy in policies.items()}

    finished = []
    for episode in play(slots, players, host.heartbeat):
        rows = [*postprocess(episode, config, "random" if random else "policy")]
        result = EpisodeResult(
            id=episode.id, seed=episode.seed, length=episode.length, reward=episode.total_reward
        )
        finished.append((episode.env_id, result, rows))
    finished.sort(key=lambda item: item[0])  # by slot; each slot's are in order already

    trajectories: dict[str, list[SampleBatch]] = {}
    for _, _, rows in finished:
        for policy_id, batch in rows:
            trajectories.setdefault(policy_id, []).append(batch)
    return Collected(
        {name: SampleBatch.concatenate(parts) for name, parts in sorted(trajectories.items())},
        [result for _, result, _ in finished],
    )


def _book(config: Config, round: int, slot: int, episodes: int, steps: int) -> Booking | None:
    if steps >= config.rollout.slot_steps:
        return None
    rng = generator(config.seed, "rollout", round, slot, episodes)
    return Booking(f"r{round}-s{slot}-e{episodes}", rollout_seed(rng), rng)
