"""Playing a checkpoint's evaluation episodes. This runs in a worker process."""

from ..config.model import Config, fingerprint
from ..envs.host import Host
from ..envs.play import Arena, Booking, Slot
from ..envs.success import succeeded
from ..policy.policy_file import PolicyFile
from ..seeds import evaluation_seed, generator
from ..store.entries import Scores


def basis(config: Config) -> str:
    """A hash of all that a score depends on, apart from the policy."""
    env = config.env.model_dump(mode="json", exclude={"isolate", "step_timeout"})
    scored = config.train.policies and sorted(config.train.policies)
    return fingerprint([env, config.imports, config.seed, config.evaluate.episodes, scored])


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

    # One at a time, so that the result is the same to the last bit however it is sharded.
    slot = Slot(0, host.simulators(config, 1)[0], book)
    returns, lengths, successes, by_policy = [], [], [], {name: [] for name in policies}
    for episode in Arena(config, [slot], policies, "best", host.heartbeat).episodes():
        for name, own in by_policy.items():
            own.append(sum(r for (_, p), r in episode.agent_rewards.items() if p == name))
        # A frozen opponent's gain is not ours.
        returns.append(sum(by_policy[name][-1] for name in config.train.policies or policies))
        lengths.append(episode.length)
        successes.append(succeeded(episode, config))
    return Scores(
        round=round,
        basis=basis(config),
        returns=returns,
        lengths=lengths,
        successes=successes,
        policies=by_policy,
    )
