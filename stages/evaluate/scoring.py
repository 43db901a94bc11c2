"""Playing a checkpoint's evaluation episodes. This runs in a worker process."""

from ..config.model import Config, fingerprint
from ..envs.host import Host
from ..envs.play import Booking, Slot, play
from ..envs.players import Player
from ..policy.policy_file import PolicyFile
from ..seeds import evaluation_seed, generator
from ..store.entries import Scores


def basis(config: Config) -> str:
    """A hash of all that a score depends on, apart from the policy."""
    env = config.env.model_dump(mode="json", exclude={"isolate", "step_timeout"})
    return fingerprint([env, config.imports, config.seed, config.evaluate.episodes])


def score(
    host: Host, config: Config, round: int, policies: dict[str, PolicyFile], shard: int
) -> Scores:
    """A shard's share of the episodes: a fixed list, so that short ones are not favoured."""
    episodes, shards = config.evaluate.episodes, config.evaluate.shards
    numbers = range(episodes * shard // shards, episodes * (shard + 1) // shards)

    def book(played: int, steps: int) -> Booking | None:
        if played == len(numbers):
            return None
        number = numbers[played]
        rng = generator(config.seed, "evaluate", number, "actions")
        return Booking(f"evaluation-{number}", evaluation_seed(config.seed, number), rng)

    # One at a time, so that actions equal `load_policy`'s to the last bit, however it is sharded.
    slot = Slot(0, host.simulators(config, 1)[0], book)
    players = {policy_id: Player(policy, "best", 1) for policy_id, policy in policies.items()}
    returns, lengths, by_policy = [], [], {policy_id: [] for policy_id in policies}
    for episode in play([slot], players, host.heartbeat):
        returns.append(episode.total_reward)
        lengths.append(episode.length)
        for policy_id, own in by_policy.items():
            own.append(sum(r for (_, p), r in episode.agent_rewards.items() if p == policy_id))
    return Scores(
        round=round, basis=basis(config), returns=returns, lengths=lengths, policies=by_policy
    )
