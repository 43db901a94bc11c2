"""Train SBX's TQC on a MuJoCo task at our classic settings. It runs in the peers' environment.

It prints one line of JSON: the updates made, the mean return at each point of the curve, and the
seconds that a step and its update took in the last stretch.
"""

import argparse
import json
import math
import time

import optax
from sbx import TQC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env")
    for name in "seed", "steps", "random-steps", "drop", "round", "score-every", "episodes":
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--simba", action="store_true", help="SBX's SimBa networks and optimiser")
    parser.add_argument("--seconds", type=float, default=math.inf, help="end at the next score")
    given, began = parser.parse_args(), time.perf_counter()

    env = VecNormalize(make_vec_env(given.env, seed=given.seed), norm_reward=False)
    simba = {
        "net_arch": {"pi": [128], "qf": [256, 256]},
        "optimizer_class": optax.adamw,
    }
    model = TQC(
        "SimbaPolicy" if given.simba else "MlpPolicy",
        env,
        policy_kwargs=simba if given.simba else None,
        learning_starts=given.random_steps,
        train_freq=given.round,
        gradient_steps=given.round,
        top_quantiles_to_drop_per_net=given.drop,
        seed=given.seed,
    )
    model.learn(given.random_steps)
    # We also train on the random steps, so SBX makes up for them.
    for _ in range(given.random_steps // given.round):
        model.train(given.round, model.batch_size)

    curve, judge = {}, VecNormalize(make_vec_env(given.env), training=False, norm_reward=False)
    for steps in range(given.score_every, given.steps + 1, given.score_every):
        before, stretch = time.perf_counter(), steps - model.num_timesteps
        model.learn(stretch, reset_num_timesteps=False)
        pace = (time.perf_counter() - before) / max(stretch, 1)
        judge.obs_rms = env.obs_rms
        judge.seed(2**29)
        curve[steps] = float(evaluate_policy(model, judge, given.episodes)[0])
        if time.perf_counter() - began > given.seconds:
            break
    print(json.dumps({"updates": model._n_updates, "curve": curve, "pace": pace}))


if __name__ == "__main__":
    main()
