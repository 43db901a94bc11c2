"""What the critics predict, against what then happens. This runs in a worker process.

Critics estimate the discounted reward of the sampling policy, plus its entropy bonus, so the
episodes are played with noise and that bonus is added. A time limit hides the rest of an episode,
and the critics' own last prediction stands in for it. Their error then shows only in the share
1 − γᵏ of a value that was really observed, so each step weighs that much.
"""

from collections.abc import Collection, Mapping
from functools import partial

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..config.model import Config
from ..envs.playing.episode import Episode, followed_column
from ..envs.playing.metrics import EpisodeMetrics
from ..envs.playing.scoring import Match, episodes
from ..envs.processes.simulator_process import SimulatorProcess
from ..model.ops.numpy_ops import NUMPY
from ..model.tensors import under
from ..model.value_scale import value_scale
from ..plan.charges import charges_of
from ..plan.costs import step_metric
from ..plan.shaping import Transitions
from ..policy.policy_file import LearnerFile, PolicyFile
from ..policy.seen import as_seen
from ..spaces.definitions import Spaces
from ..store.plan import Plan
from ..store.results import BiasSums

_ROWS_AT_ONCE = 4096


def measure_bias(
    process: SimulatorProcess,
    config: Config,
    match: Match,
    skip: Collection[str],
    learners: Mapping[str, LearnerFile],
    plans: Mapping[str, Plan],
    trained: Config,
) -> dict[str, list[BiasSums]]:
    """`trained` is the config that the critics were trained with, under these plans."""
    found = {name: [] for name in learners}
    metrics = EpisodeMetrics(trained, match.spaces, traced=True)
    for episode in episodes(process, config, match, skip, metrics):
        for agent in episode.get_agents():
            name = episode.policy_for(agent)
            rows = episode.trajectory(agent)
            if name in learners and rows.count:
                train = trained.with_settings(plans[name].settings).train
                charges = _charges(plans[name], episode, agent, rows, match.spaces[name])
                rows["rewards"] = rows["rewards"] - charges
                as_seen(rows, match.policies[name])
                predicted = predict(learners[name], match.policies[name], rows)
                # An n-step target adds the bonus only where it bootstraps.
                tensors = learners[name].tensors
                alpha = float(np.exp(tensors["log_alpha"][0])) / train.return_steps
                alpha *= value_scale(tensors).scale
                found[name].append(compare(predicted, rows, train.discount, alpha))
    return found


def _charges(
    plan: Plan, episode: Episode, agent: str, rows: SampleBatch, spaces: Spaces
) -> np.ndarray:
    """The critics learn the rewards less these."""
    numbers = spaces.observation.number_columns
    signals = SampleBatch({name: rows[name] for name in ("actions", "t")})
    signals["new_obs"] = rows["new_obs"][:, numbers]
    for name in {x.metric for x in plan.multipliers if x.metric.startswith("info_")}:
        signals[name] = followed_column(episode, agent, name.removeprefix("info_"), rows.count)
    metric = partial(step_metric, rows=signals, spaces=spaces)
    steps = Transitions(rows["obs"][:, numbers], rows["new_obs"][:, numbers], rows["terminateds"])
    return charges_of(plan, rows, lambda: steps, metric).amounts


def compare(predicted: np.ndarray, rows: SampleBatch, gamma: float, alpha: float) -> BiasSums:
    rewards = rows["rewards"]
    log_probs = rows["action_logp"].astype(float)
    ended = rows["terminateds"][-1]
    realised = np.full(rows.count, rewards[-1] if ended else predicted[-1], float)
    for t in reversed(range(rows.count - 1)):
        realised[t] = rewards[t] + gamma * (realised[t + 1] - alpha * log_probs[t + 1])
    weights = np.ones(rows.count) if ended else 1 - gamma ** np.arange(rows.count)[::-1]
    level = float(weights @ predicted)
    error = float((predicted - realised).sum())
    return BiasSums(weight=float(weights.sum()), predicted=level, realised=level - error)


def predict(learner: LearnerFile, policy: PolicyFile, rows: SampleBatch) -> np.ndarray:
    """The mean of all atoms, for each row of one trajectory."""
    network = learner.spec.critics
    tensors = under("critics", learner.tensors)
    observe, obs = policy.observer(), rows["obs"]
    inputs = np.concatenate([observe(obs[i : i + 64]) for i in range(0, rows.count, 64)])
    if network.memory:
        state = np.zeros((1, network.state_size), np.float32)
        steps = []
        for features in inputs:
            step, state = network.recall(NUMPY, tensors, features[None], state)
            steps.append(step)
        inputs = np.concatenate(steps)
    actions = rows["policy_actions"].reshape(rows.count, -1)
    critics = partial(network.forward, NUMPY, tensors)
    parts = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, rows.count, _ROWS_AT_ONCE))
    outputs = [learner.spec.head.values(critics, inputs[p], actions[p]) for p in parts]
    return value_scale(learner.tensors).values(np.concatenate(outputs))
