"""One implementation of the update, timed on request. `update_speed.py` runs this file.

Every contestant draws its minibatches from a replay of 100,000 rows, inside the timed call.
"""

import logging
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np

OBS, ACTIONS, BATCH, ROWS, QUANTILES = 17, 6, 256, 100_000, 25
ACTOR, PEERS = [256, 256], ("SBX", "sb3-contrib", "TorchRL")
SIZES = {"default": (2, [256, 256]), "paper": (5, [512, 512, 512])}

Train = Callable[[int], object]
rng = np.random.default_rng(0)


def normal(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def ours(name: str, size: str, threads: int) -> Train:
    from synthetic import random_rows, synthetic_setup

    from tqcflow.stages import TQCConfig, do_minibatch_sgd
    from tqcflow.stages.learner.backends.catalog import Reference, Tuned
    from tqcflow.stages.model.build import CRITIC_WIDTH
    from tqcflow.stages.model.heads.categorical import Categorical
    from tqcflow.stages.model.heads.gaussian import Gaussian
    from tqcflow.stages.model.heads.hybrid import Hybrid
    from tqcflow.stages.train.settings import hyperparameters

    config = TQCConfig().training(critic_hidden=[CRITIC_WIDTH])  # what `auto` is at this size
    head = Gaussian(ACTIONS)
    if "classic" in name:
        config.training(recipe="classic", n_critics=SIZES[size][0], critic_hidden=SIZES[size][1])
    if "mixed" in name:
        head = Hybrid(head, Categorical((3,)))
    policy, learning, batch = config.policy, config.train, config.train.minibatch_size
    settings, blocks = hyperparameters(learning, head), (policy.blocks, learning.critic_blocks)
    sizes = policy.hidden, learning.critic_hidden, learning.n_critics, QUANTILES
    setup = synthetic_setup(OBS, head, *sizes, settings, blocks=blocks)
    backend = (Reference if "reference" in name else Tuned)(("cpu",), threads)
    learner, replay = backend.make(setup, None, batch, rng), random_rows(setup.spec, ROWS)

    def train(updates: int) -> object:
        rows = replay.take(rng.integers(ROWS, size=updates * batch))
        return do_minibatch_sgd(rows, {"default": learner}, 1, batch, rng=rng)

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


def torchrl(name: str, size: str, threads: int) -> Train:
    logging.disable(logging.INFO)  # it logs to standard output, where our answers go
    import torch
    from tensordict import TensorDict
    from tensordict.nn import NormalParamExtractor, TensorDictModule
    from torchrl.data import Bounded, LazyTensorStorage, TensorDictReplayBuffer
    from torchrl.modules import MLP, ProbabilisticActor, TanhNormal, ValueOperator
    from torchrl.objectives import SoftUpdate, TQCLoss

    torch.set_num_threads(threads)
    critics, hidden = SIZES[size]
    mlp, keys = partial(MLP, activation_class=torch.nn.ReLU), ["loc", "scale"]
    body = torch.nn.Sequential(mlp(OBS, 2 * ACTIONS, num_cells=ACTOR), NormalParamExtractor())
    module, bounds = TensorDictModule(body, ["observation"], keys), Bounded(-1, 1, (ACTIONS,))
    actor = ProbabilisticActor(module, keys, spec=bounds, distribution_class=TanhNormal)
    critic = ValueOperator(
        mlp(OBS + ACTIONS, QUANTILES, num_cells=hidden), ["observation", "action"]
    )
    loss = TQCLoss(actor, critic, num_qvalue_nets=critics)
    loss.make_value_estimator(gamma=0.99)
    targets, adam = (
        SoftUpdate(loss, tau=0.005),
        torch.optim.Adam(loss.parameters(), 3e-4, fused=True),
    )

    never = np.zeros((ROWS, 1), bool)
    later = {
        "observation": normal(ROWS, OBS),
        "reward": normal(ROWS, 1),
        "done": never,
        "terminated": never,
    }
    rows = {
        "observation": normal(ROWS, OBS),
        "action": np.tanh(normal(ROWS, ACTIONS)),
        "next": later,
    }
    replay = TensorDictReplayBuffer(storage=LazyTensorStorage(ROWS), batch_size=BATCH)
    replay.extend(TensorDict(rows, [ROWS]))

    def train(updates: int) -> None:
        for _ in range(updates):
            losses = loss(replay.sample())
            adam.zero_grad()
            (losses["loss_actor"] + losses["loss_qvalue"] + losses["loss_alpha"]).backward()
            adam.step()
            targets.step()

    return train


def main(name: str, size: str, threads: str) -> None:
    make = torchrl if name == "TorchRL" else peer if name in PEERS else ours
    train = make(name, size, int(threads))
    for line in sys.stdin:
        start = time.perf_counter()
        train(int(line))
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
