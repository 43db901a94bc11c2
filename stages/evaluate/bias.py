"""What the critics predict, against what then happens. This runs in a worker process.

Critics estimate the discounted reward of the sampling policy, plus its entropy bonus, so the
episodes are played with noise and that bonus is added. A time limit hides the rest of an episode,
and the critics' own last prediction stands in for it. Their error then shows only in the share
1 − γᵏ of a value that was really observed, so each step weighs that much.
"""

from collections.abc import Collection, Mapping

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..config.model import Config, TrainConfig
from ..envs.host import Host
from ..policy.acting import remember
from ..policy.policy_file import PolicyFile
from ..policy.weights import Tensors, layers, memory
from ..spaces import Discrete
from ..store.entries import Calibration
from .scoring import Match, episodes

_ROWS_AT_ONCE = 4096


def calibrate(
    host: Host,
    config: Config,
    match: Match,
    skip: Collection[str],
    learners: Mapping[str, Tensors],
    train: TrainConfig,
) -> dict[str, list[Calibration]]:
    """`train` is what the critics were trained with."""
    found = {name: [] for name in learners}
    for episode in episodes(host, config, match, skip):
        for agent in episode.get_agents():
            name, rows = episode.policy_for(agent), episode.trajectory(agent)
            if name in learners and rows.count:
                predicted = predict(learners[name], match.policies[name], rows)
                # An n-step target adds the bonus only where it bootstraps.
                alpha = float(np.exp(learners[name]["log_alpha"][0])) / train.n_step
                found[name].append(compare(predicted, rows, train.gamma, alpha))
    return found


def compare(predicted: np.ndarray, rows: SampleBatch, gamma: float, alpha: float) -> Calibration:
    rewards, log_probs = rows["rewards"], rows["action_logp"].astype(float)
    ended = rows["terminateds"][-1]
    realised = np.full(rows.count, rewards[-1] if ended else predicted[-1], float)
    for t in reversed(range(rows.count - 1)):
        realised[t] = rewards[t] + gamma * (realised[t + 1] - alpha * log_probs[t + 1])
    weights = np.ones(rows.count) if ended else 1 - gamma ** np.arange(rows.count)[::-1]
    level = float(weights @ predicted)
    error = float((predicted - realised).sum())
    return Calibration(weight=float(weights.sum()), predicted=level, realised=level - error)


def predict(learner: Tensors, policy: PolicyFile, rows: SampleBatch) -> np.ndarray:
    """The mean of all atoms, for each row's observation and action."""
    x, actions = policy.encoder()(rows["obs"]), rows["policy_actions"].reshape(rows.count, -1)
    if weights := [w.T for w in memory(learner, "critics")]:
        size, gates = weights[1].shape
        state, recalled = np.zeros((1, 2 * size if gates == 4 * size else size), np.float32), []
        for features in x:
            state = remember(features[None], state, *weights)
            recalled.append(state[0, :size])
        x = np.concatenate([x, recalled], axis=1)
    space = policy.spaces.action
    if not isinstance(space, Discrete):
        return _mean_atoms(learner, np.concatenate([x, actions], axis=1), 1)[:, 0]
    joint = np.ravel_multi_index(tuple(actions.T), space.n)
    return _mean_atoms(learner, x, space.choices)[np.arange(rows.count), joint]


def _mean_atoms(learner: Tensors, inputs: np.ndarray, choices: int) -> np.ndarray:
    parts = []
    for x in np.split(inputs, range(_ROWS_AT_ONCE, len(inputs), _ROWS_AT_ONCE)):
        for i, (weight, bias) in enumerate(layers(learner, "critics")):
            x = (np.maximum(x, 0) if i else x) @ weight.mT + bias[:, None]
        parts.append(x.reshape(*x.shape[:2], choices, -1).mean(axis=(0, 3), dtype=float))
    return np.concatenate(parts)
