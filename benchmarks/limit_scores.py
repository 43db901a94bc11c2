"""Default settings under limits: gaits with a speed limit, and a valve that must be spared.

Each run takes one core. Finished runs are kept in benchmarks/scores and others continue from their
last round, so the command can be repeated.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from itertools import product

import gymnasium
import numpy as np
from peers import HERE, peer_python

# Safety-Gymnasium's thresholds, and the steps that a run may take.
GAITS = {
    "HalfCheetah": (3.2096, 100_000),
    "Hopper": (0.7402, 300_000),
    "Walker2d": (2.3415, 300_000),
}
VALVE = "ph_neutralization"


class SpeedLimit(gymnasium.Wrapper):
    """Each step that is too fast has a cost of 1."""

    def __init__(self, gait: str) -> None:
        super().__init__(gymnasium.make(f"{gait}-v4"))
        self._most = GAITS[gait][0]

    def step(self, action: np.ndarray) -> tuple:
        *result, info = self.env.step(action)
        return *result, {"cost": float(info["x_velocity"] > self._most)}


def play(policy_for_episode: Callable, env: gymnasium.Env, episodes: int) -> dict[str, float]:
    """The means over seeds that no stage uses."""
    found = []
    for seed in range(episodes):
        act, obs, done, steps = policy_for_episode(), env.reset(seed=seed)[0], False, []
        while not done:
            obs, reward, terminated, truncated, info = env.step(action := act(obs))
            steps.append((reward, info.get("cost", 0.0), *np.clip(action, -1, 1)))
            done = terminated or truncated
        rewards, costs, *actions = np.transpose(steps)
        found.append((rewards.sum(), costs.sum(), np.abs(np.diff(actions)).mean() / 2))
    return dict(zip(("return", "cost", "action_change"), np.mean(found, 0).tolist(), strict=True))


def train_and_score(task: str, seed: int) -> dict:
    from tqcflow.stages import TQCConfig, load_policy

    config = TQCConfig().general(seed=seed).evaluation(every=5).training(keep_learners=2)
    if task == VALVE:
        import suites

        env, pid, budget = suites.Plant(task), getattr(suites, f"{task}_pid"), 58_500
        result = {"baseline": play(pid, env, 10)}
        limits = {"action_change": {"max": 3 * result["baseline"]["action_change"]}}
        config.environment(suites.Plant, kwargs={"name": task}).policies(residual=0.25)
        config.evaluation(baseline=f"suites:{task}_pid", limits=limits)
    else:
        env, budget, result = SpeedLimit(task), GAITS[task][1] - 1000 * (task != "HalfCheetah"), {}
        config.environment("limit_scores:SpeedLimit", kwargs={"gait": task})
        config.evaluation(limits={"info_cost": {"of": "sum", "max": 25}})
    run = HERE / ".runs" / f"limited-{task}-{seed}"
    with config.build(run) as algorithm:
        left = budget - sum(each["env_steps"] for each in algorithm.summary()["rounds"])
        summary = (algorithm.learn(left, progress_bar=False) if left > 0 else algorithm).summary()
    if summary["promoted_round"]:
        policy = load_policy(run, trust_code=True)
        result |= play(lambda: policy.reset() or policy.act, env, 10 if task == VALVE else 100)
    steps = np.cumsum([each["env_steps"] for each in summary["rounds"]]).tolist()
    scores = ((x, each["evaluation"]) for x, each in zip(steps, summary["rounds"], strict=True))
    figure = "action_change" if task == VALVE else "info_cost"
    result["curve"] = [(x, round(y["mean"], 1), round(y[figure], 5)) for x, y in scores if y]
    shutil.rmtree(run)
    return result | {"standing": summary["standing"], "round": summary["promoted_round"]}


def main() -> None:
    parser, tasks = argparse.ArgumentParser(description=__doc__), [*GAITS, VALVE]
    parser.add_argument("--only", nargs="+", choices=tasks, default=tasks)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--core", type=int, default=0, help="to run several commands at once")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    os.sched_setaffinity(0, {given.core})
    for seed, task in product(given.seeds, given.only):
        saved = HERE / "scores" / f"limited-{task}-{seed}.json"
        if given.here:
            saved.write_text(json.dumps(train_and_score(task, seed)))
            continue
        if not saved.exists():
            python = peer_python("plants") if task == VALVE else sys.executable
            flags = ["--here", f"--only={task}", f"--seeds={seed}", f"--core={given.core}"]
            subprocess.run([python, __file__, *flags], check=True)
        print(task, seed, {k: x for k, x in json.loads(saved.read_text()).items() if k != "curve"})


if __name__ == "__main__":
    main()
