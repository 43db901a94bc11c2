"""One shard of a vector simulator, acted on and recorded as whole arrays. It runs in a worker."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..batches.parquet import Labels, to_parquet
from ..batches.returns import add_n_step_returns
from ..batches.sample_batch import SampleBatch
from ..config.model import Config
from ..config.values import MAX_EPISODE_STEPS
from ..envs.playing.env_runner import MAX_STEPS, UNENDING
from ..envs.processes.simulator_process import SimulatorProcess
from ..errors import Place, SimulatorOutputError
from ..policy.acting import Actor
from ..policy.policy_file import PolicyFile
from ..seeds import generator, rollout_seed
from ..spaces.definitions import Discrete, Spaces
from ..spaces.masks import restricts
from ..store.steps import Step
from .collected import Collected, Rows, Source, batch_metadata


@dataclass(frozen=True)
class Recording:
    columns: dict[str, np.ndarray]
    """Each [time, simulator, …]."""
    real: np.ndarray
    """Which of those steps were not spent on a reset."""
    returns: list[float]
    time_limit: int | None


def collect_vector(
    process: SimulatorProcess,
    config: Config,
    step: Step,
    policies: dict[str, PolicyFile],
    source: Source,
) -> Collected:
    ((policy_id, policy),) = policies.items()
    recording = play_vector(process, config, step.round, step.shard, policies, source)
    batch, slots = _by_episode(recording, policy.spaces, config)
    starts = batch["t"] == 0
    episodes = np.cumsum(starts) - 1
    owners = slots[starts]
    numbers = np.arange(len(owners)) - np.searchsorted(owners, owners)
    owners = (owners + step.shard * config.rollout.num_envs).tolist()
    ids = [f"r{step.round}-s{s}-e{n}" for s, n in zip(owners, numbers.tolist(), strict=True)]
    alike = np.zeros(batch.count, np.int32)
    labels = {
        "eps_id": Labels(ids, episodes),
        "agent_id": Labels(["agent"], alike),
        "policy_id": Labels([policy_id], alike),
        "source": Labels([source], alike),
    }
    data = to_parquet(batch, batch_metadata(config, policy.spaces), labels)
    rows = Rows(data, batch.count, 0, restricts(batch))
    return Collected(
        {policy_id: rows}, batch.count, recording.returns, time_limit=recording.time_limit
    )


def play_vector(
    process: SimulatorProcess,
    config: Config,
    round: int,
    shard: int,
    policies: dict[str, PolicyFile],
    source: Source,
    rows: int | None = None,
) -> Recording:
    """From a reset of all, until there are `rows` steps, or the shard's share of the round's.

    A round also goes on until every simulator has ended an episode, or its later states would never
    be seen.
    """
    (policy,) = policies.values()
    simulator = process.vector(config)
    actor, count = Actor(policy), simulator.count
    mode = "random" if source == "random" else "sample"
    rng = generator(config.seed, "rollout", round, shard, "vector")
    seed = rollout_seed(rng)
    steps = []
    returns = []
    running = np.zeros(count)

    watch = partial(process.heartbeat.watch, f"r{round}-s{shard}", seed)

    longest = MAX_EPISODE_STEPS if simulator.time_limited else MAX_STEPS
    seen = watch(0, partial(simulator.reset, seed))
    states = actor.blank_states(count)
    noise = np.empty(0)
    missing = rows or math.ceil(config.rollout.steps / config.rollout.shards)
    ages, time_limit = np.zeros(count, np.int64), 0
    unfinished = np.full(count, rows is None)
    while missing > 0 or unfinished.any():
        if unfinished.any() and len(steps) >= longest:
            raise SimulatorOutputError(UNENDING, Place(f"r{round}-s{shard}", seed, len(steps)))
        outputs = seen.obs
        if mode == "sample":
            outputs, states = actor.forward(seen.obs, states)
        if len(steps) % config.rollout.held_steps == 0:
            noise = actor.head.draw(mode, rng, count)
        chosen, log_probs = actor.head.decide(mode, outputs, noise, seen.masks)
        actions = actor.follow(actor.to_env(chosen), states)
        result = watch(len(steps) + 1, partial(simulator.step, actions, config.learnt_infos))

        ended = result.terminateds | result.truncateds
        real = result.real
        running += result.rewards * real
        returns += running[ended].tolist()
        cut = result.truncateds | (result.interrupted & ~ended)
        ages += real
        time_limit = int(ages[result.truncateds & ~result.terminateds].max(initial=time_limit))
        running[ended | cut] = ages[ended | cut] = 0
        unfinished &= ~(ended | cut)
        if states.size:
            states[ended | cut | ~real] = 0
        outcome = (result.rewards, result.terminateds, cut, *result.infos, real)
        steps.append((*seen, *result.new, actions, chosen, log_probs, *outcome))
        seen = result.next
        missing -= np.count_nonzero(real)

    if simulator.autoreset.is_watching:
        watch(len(steps) + 1, partial(simulator.step, steps[-1][_RECORDED.index("actions")]))

    *columns, real = map(np.array, zip(*steps, strict=True))
    names = [*_RECORDED, *(f"info_{key}" for key in config.learnt_infos)]
    return Recording(dict(zip(names, columns, strict=True)), real, returns, time_limit or None)


_RECORDED = (
    *("obs", "action_mask", "new_obs", "new_action_mask", "actions", "policy_actions"),
    *("action_logp", "rewards", "terminateds", "truncateds"),
)


def _by_episode(
    recording: Recording, spaces: Spaces, config: Config
) -> tuple[SampleBatch, np.ndarray]:
    """The real steps, one simulator after another, and each row's simulator."""
    columns = dict(recording.columns)
    length, count = recording.real.shape
    columns["truncateds"][-1] |= ~columns["terminateds"][-1]
    going = ~(columns["terminateds"] | columns["truncateds"])
    rest = np.zeros(count)
    columns["discounted_return"] = np.empty((length, count))
    for time in reversed(range(length)):
        rest = columns["rewards"][time] + config.train.discount * rest * going[time]
        columns["discounted_return"][time] = rest
    if not spaces.choices:
        del columns["action_mask"], columns["new_action_mask"]
    if isinstance(spaces.action, Discrete) and not spaces.action.shape:
        columns["actions"] = columns["actions"][..., 0]

    slots, times = np.nonzero(recording.real.T)
    order = times * count + slots
    batch = SampleBatch()
    for name, column in columns.items():
        batch[name] = column.reshape(length * count, *column.shape[2:]).take(order, axis=0)
    places = np.arange(batch.count)
    starts = np.roll(batch["terminateds"] | batch["truncateds"], 1)
    batch["t"] = (places - np.maximum.accumulate(places * starts)).astype(np.int32)
    batch["train_rewards"] = batch["rewards"]
    add_n_step_returns(batch, config.train.discount, config.train.return_steps)
    return batch, slots
