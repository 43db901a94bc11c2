"""One implementation of the update, timed on request. `update_speed.py` runs this file.

Every contestant draws its minibatches from a replay of 100,000 rows, inside the timed call.
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np

OBS, ACTIONS, BATCH, ROWS, QUANTILES = 17, 6, 256, 100_000, 25
ACTOR = [256, 256]
SIZES = {"default": (2, [256, 256]), "paper": (5, [512, 512, 512])}

Train = Callable[[int], object]
rng = np.random.default_rng(0)


def normal(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def ours(name: str, size: str, threads: int) -> Train:
    from tqcflow.stages import SampleBatch, TQCConfig, do_minibatch_sgd
    from tqcflow.stages.policy.policy_file import PolicyFile
    from tqcflow.stages.spaces import Box, Spaces
    from tqcflow.stages.train.choice import Choice, Learners
    from tqcflow.stages.train.trainee import first_state

    critics, hidden = SIZES[size]
    config = TQCConfig().training(n_critics=critics, critic_hidden=hidden)
    obs, action = (Box.between(-np.ones(n), np.ones(n), np.float32) for n in (OBS, ACTIONS))
    policy = PolicyFile.initial(config, "default", Spaces(observation=obs, action=action))
    choice = Choice(("cpu",), threads, "tuned" if name == "tqcflow" else "reference")
    state = first_state(config, "default", policy)
    learner = Learners().make(choice, config.train, policy, state, None, rng)
    replay = SampleBatch(
        obs=normal(ROWS, OBS),
        actions=np.tanh(normal(ROWS, ACTIONS)),
        rewards=normal(ROWS),
        discounts=np.full(ROWS, 0.99, np.float32),
        new_obs=normal(ROWS, OBS),
    )

    def train(updates: int) -> object:
        batch = replay.take(rng.integers(ROWS, size=updates * BATCH))
        return do_minibatch_sgd(batch, {"default": learner}, 1, BATCH, rng=rng)

    return train


def peer(name: str, size: str, threads: int) -> Train:
    import gymnasium
    import torch
    from stable_baselines3.common.logger import Logger

    torch.set_num_threads(threads)
    critics, hidden = SIZES[size]
    env = gymnasium.Env()
    env.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (OBS,))
    env.action_space = gymnasium.spaces.Box(-1, 1, (ACTIONS,))
    networks = {"net_arch": {"pi": ACTOR, "qf": hidden}, "n_critics": critics}
    model = __import__(name.lower().replace("-", "_")).TQC(
        "MlpPolicy",
        env,
        buffer_size=ROWS,
        device="cpu",
        policy_kwargs={**networks, "n_quantiles": QUANTILES},
    )
    model.set_logger(Logger(None, []))
    replay = model.replay_buffer
    for column in replay.observations, replay.next_observations, replay.actions, replay.rewards:
        column[:] = normal(*column.shape)
    replay.actions[:], replay.full = np.tanh(replay.actions), True
    # Both read their losses at the end of the call, so JAX's work is finished when it returns.
    return partial(model.train, batch_size=BATCH)


def main(name: str, size: str, threads: str) -> None:
    train = (ours if name.startswith("tqcflow") else peer)(name, size, int(threads))
    for line in sys.stdin:
        start = time.perf_counter()
        train(int(line))
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
